"""Prints an audit: the worst problems first, why, and what to do."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from mechtrace._interface import store_path
from mechtrace_attribution import Audit
from mechtrace_attribution._interface import SETTLED, coverage, triaged
from mechtrace_cli._render.output import SEVERITY_STYLES, command, plural, print_json, say, say_wrapped

_SHOWN = 3
_MEANINGS = {
    "pathway": "mean over {total:,} runs that had something to recall",
    "read_rate": "{good:,.0f} of {total:,} versions were read by a later run",
    "use_rate": "{good:,.0f} of {total:,} runs that recalled something used it",
    "freshness": "{good:,.0f} of {total:,} runs that met an updated item stayed current",
}


def as_dict(audit: Audit) -> dict[str, Any]:
    return vars(audit) | {"findings": audit.findings.to_dicts(), "limits": audit.limits()}


def print_audit(
    audit: Audit,
    *,
    as_json: bool,
    store: Path | None,
    everything: bool = False,
    sliced: bool = False,
    suggest: bool = True,
) -> None:
    audit = triaged(audit, store_path(store))
    if as_json:
        print_json(as_dict(audit))
        return
    if not (audit.spans or audit.pruned_writes):
        say("Nothing matches that scope or time." if sliced else "The store is empty.")
        return
    is_settled = pl.col("active") & pl.col("triage").is_in(SETTLED)
    faults = audit.findings.filter(pl.col("severity") != "hint", ~is_settled)
    _print_summary(audit, faults)
    if audit.mapping_warnings:
        say(("The mapping does not fit the calls, so findings may be wrong: see the notes below.", "yellow"))
    groups = (audit if everything else replace(audit, findings=audit.findings.filter(~is_settled))).groups()
    for group in groups:
        if everything or (group["active"][0] and group["severity"][0] != "hint"):
            _print_group(group, len(group) if everything else _SHOWN)
    if not everything:
        _print_the_rest(audit, faults.filter(~pl.col("active")))
        _print_settled(audit.findings.filter(is_settled)["triage"].to_list())
    _print_scores(audit)
    _print_coverage(audit)
    for sentence in filter(None, [*audit.limits(), audit.judge_note]):
        say_wrapped(sentence, "Note: ", "dim")
    if suggest:
        _print_next(faults, store)


def _print_next(faults: pl.DataFrame, store: Path | None) -> None:
    say()
    if runs := [run for run_ids in faults["run_ids"].head(5).to_list() for run in run_ids[-1:]]:
        say(
            ("Next: ", "bold"),
            command(f"show {shlex.quote(runs[0])}", store),
            "   or   ",
            command("serve", store),
        )
    else:
        say(("Next: ", "bold"), command("serve", store))


def _print_summary(audit: Audit, faults: pl.DataFrame) -> None:
    active = faults.filter("active")["severity"].to_list()
    found = ", ".join(plural(active.count(s), s) for s in ("error", "warning") if s in active)
    size = ", ".join(plural(getattr(audit, f"{noun}s"), noun) for noun in ("run", "span", "write", "read"))
    say((found or "No active findings", "bold"), f" in {size}")
    if unchecked := sum(not one["checked"] for one in audit.coverage.values()):
        say(f"{unchecked} of the {len(audit.coverage)} kinds of finding could not be checked: see Coverage.")
    if not (audit.writes or audit.pruned_writes):
        say("No memory or skill write was traced, so most rules had nothing to check.")


def _print_group(group: pl.DataFrame, limit: int) -> None:
    first = group.row(0, named=True)
    label = first["severity"] if first["active"] else "fixed"
    say()
    say(
        (f"{label.upper():<8}", SEVERITY_STYLES.get(label, "dim")),
        (first["title"], "bold"),
        (f"  {first['kind']}, {first['evidence']}", "dim"),
    )
    for finding in group.head(limit).iter_rows(named=True):
        say_wrapped(f"[{finding['scope']}] {finding['message']}", "  - ")
        if finding["judge"]:
            say((f"    id {finding['id']}", "dim"))
        _print_triage(finding)
        if runs := finding["run_ids"]:
            more = f" and {len(runs) - _SHOWN:,} more" if len(runs) > _SHOWN else ""
            failed = f" ({finding['failed_runs']:,} failed)" if finding["failed_runs"] else ""
            say((f"    run {', '.join(runs[-_SHOWN:])}{more}{failed}", "dim"))
    if len(group) > limit:
        say((f"  ... and {len(group) - limit:,} more (--all lists them)", "dim"))
    say_wrapped(first["advice"], "  Fix: ", "cyan")


def _print_triage(finding: dict[str, Any]) -> None:
    state = {"open": None, "regressed": "REGRESSED: it showed again after it was resolved"}.get(
        finding["triage"], finding["triage"]
    )
    if parts := [part for part in (state, finding["note"] and f"note: {finding['note']}") if part]:
        say_wrapped("; ".join(parts), "    ", "bold" if finding["triage"] == "regressed" else "dim")


def _print_settled(states: list[str]) -> None:
    if states:
        say()
        counts = ", ".join(f"{states.count(state):,} {state}" for state in SETTLED if state in states)
        say(("TRIAGED ", "dim"), f"{counts}.", (" --all lists them.", "dim"))


def _print_the_rest(audit: Audit, fixed: pl.DataFrame) -> None:
    if len(fixed):
        say()
        say(("FIXED  ", "dim"), (f"{plural(len(fixed), 'finding')} no longer seen", "bold"))
        for finding in fixed.head(_SHOWN).iter_rows(named=True):
            say_wrapped(f"[{finding['scope']}] {finding['kind']}: {finding['message']}", "  - ", "dim")
    if rate := audit.hint_rate():
        say()
        say(("HINT    ", "dim"), rate, (" --all lists them.", "dim"))


def _print_scores(audit: Audit) -> None:
    say()
    caveats = {"freshness": coverage.freshness_caveat(audit.coverage)}
    for name, meaning in _MEANINGS.items():
        if name in audit.score_counts:
            good, total = audit.score_counts[name]
            low, high = audit.score_intervals[name]
            said = meaning.format(good=good, total=total) + caveats.get(name, "")
            say(
                (f"{name:<10} {good / total:.2f}", "bold"),
                (f" ({low:.2f} to {high:.2f})", "dim"),
                f"  {said}",
            )
        else:
            needs_text = audit.unavailable and name in ("pathway", "use_rate")
            say(
                (f"{name:<10} n/a ", "bold"),
                "  unavailable without text" if needs_text else "  nothing to measure",
            )
    if cost := audit.cost_summary():
        say((f"{'cost':<10} ", "bold"), cost)


def _print_coverage(audit: Audit) -> None:
    say()
    say(("Coverage", "bold"))
    for step, kinds in coverage.by_step(audit.coverage).items():
        say_wrapped(kinds, "  - ")
        if step:
            say_wrapped(step, "    ", "dim")

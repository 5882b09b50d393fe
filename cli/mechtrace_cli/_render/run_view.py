"""Prints one run: its call tree, the write behind each read, and its findings."""

from collections import defaultdict
from typing import Any

import polars as pl

from mechtrace_attribution import Pathway, Store
from mechtrace_attribution._interface import Snapshot, entries, marked, on_snapshot, some
from mechtrace_cli._render.output import (
    SEVERITY_STYLES,
    Piece,
    figure,
    one_line,
    plural,
    print_json,
    say,
    say_wrapped,
)

_HITS_SHOWN = 5
_CHAINS_SHOWN = 10
_MAX_INDENT = 30


def print_run(opened: Store, run_id: str, *, as_json: bool) -> None:
    on_snapshot(opened, lambda store: _print_run(store, run_id, as_json))


def _print_run(store: Snapshot, run_id: str, as_json: bool) -> None:
    run = store.run(run_id)
    spans, reads = store.tree(run["run_id"]), store.reads(run["run_id"])
    findings = marked(store.findings_in(run["run_id"]), store.path)
    pathway = store.pathway(run["run_id"])
    written = entries.of_run(store, run["run_id"])
    if as_json:
        score = {
            "score": pathway.score,
            "explanation": pathway.explanation,
            "chain": pathway.chain.to_dicts(),
        }
        print_json(
            {
                "run": run,
                "pathway": score,
                "spans": spans.to_dicts(),
                "reads": reads.to_dicts(),
                "entries": written.to_dicts(),
                "findings": findings.to_dicts(),
            }
        )
        return
    pruned = store.pruned([*reads["write_run_id"], *reads["ended_run_id"]])
    _print_header(run)
    hits = defaultdict(list)
    for read in reads.filter(pl.col("version_id").is_not_null(), pl.col("kind") != "skill_list").iter_rows(
        named=True
    ):
        hits[read["span_id"]].append(read)
    say()
    say(
        *(
            piece
            for span in spans.iter_rows(named=True)
            for piece in _span_lines(span, hits[span["span_id"]], pruned)
        )
    )
    _print_entries(written)
    _print_pathway(pathway, pruned)
    for finding in findings.iter_rows(named=True):
        fate = finding["triage"] if finding["active"] else "fixed"
        state = finding["evidence"] + ("" if fate == "open" else f", {fate}")
        say((finding["kind"], SEVERITY_STYLES[finding["severity"]]), (f" ({state})", "dim"))
        say_wrapped(finding["message"], "  ")


def _print_header(run: dict[str, Any]) -> None:
    flags = {
        "failed": run["failed"],
        "unfinished": not run["finished"],
        "spans are missing": run["incomplete"],
    }
    facts = [
        f"scope {run['scope']}",
        f"{run['start_time']:%Y-%m-%d %H:%M:%S} UTC",
        plural(run["spans"], "span"),
    ]
    facts += [f"user {run['user_id']}"] if run["user_id"] not in (None, run["scope"]) else []
    facts += [f"score {run['score']:g}"] if run["score"] is not None else []
    say((f"Run {run['run_id']}", "bold"), "  ", ", ".join(facts + [flag for flag, on in flags.items() if on]))
    for name in ("input", "output"):
        if run[name]:
            say((f"{name:<7}", "dim"), one_line(run[name], 200))


def _print_entries(written: pl.DataFrame) -> None:
    """Those that came from a tool are first."""
    if written.is_empty():
        return
    say(("wrote", "bold"), ": where the words came from is inferred")
    ordered = written.sort(pl.col("origin").ne_missing("tool"), maintain_order=True)
    for entry in ordered.head(_CHAINS_SHOWN).iter_rows(named=True):
        say(
            f"  {entry['channel']} {one_line(entry['key'], 40)} ", (f'"{one_line(entry["text"], 60)}"', "dim")
        )
        span = f" (span {entry['origin_span_id']})" if entry["origin"] == "tool" else ""
        steps = [f"from {one_line(entries.origin_of(entry), 60)}{span}"]
        if entry["derived"]:
            steps.append(
                f"carried into {some(dict.fromkeys(one_line(one['key'], 40) for one in entry['derived']))}"
            )
        steps += [f"read in {some(entry['read_by'])}"] if entry["read_by"] else []
        say("    ", " -> ".join(steps))
    if len(written) > _CHAINS_SHOWN:
        say((f"  ... and {len(written) - _CHAINS_SHOWN:,} more (--json lists them)", "dim"))
    say()


def _print_pathway(pathway: Pathway, pruned: set[str]) -> None:
    say(
        (f"pathway {figure(pathway.score, 'g')}", "bold"),
        f": {pathway.explanation}",
    )
    for link in pathway.chain.head(_CHAINS_SHOWN).iter_rows(named=True):
        written = f"written {_in_run(link['write_run_id'], pruned)}" if link["traced"] else "no traced write"
        read = "read here" if link["was_current"] else "read here, no longer current"
        delivered = {True: "in a prompt", False: "in no prompt", None: "prompt not recorded"}[
            link["delivered"]
        ]
        used = {False: "no sign of use", None: "use not observable"}.get(link["used"])
        place = f"the call to {link['use_tool']}" if link["use_tool"] else "the output"
        say(
            f"  {link['channel']} {one_line(link['key'], 40)} ",
            (f'"{one_line(link["excerpt"] or "", 60)}"', "dim"),
        )
        say(
            "    ",
            " -> ".join([written, read, delivered, used or f"used in {place} ({', '.join(link['words'])})"]),
        )
    if len(pathway.chain) > _CHAINS_SHOWN:
        say((f"  ... and {len(pathway.chain) - _CHAINS_SHOWN:,} more (--json lists them)", "dim"))
    say()


def _span_lines(span: dict[str, Any], hits: list[dict[str, Any]], pruned: set[str]) -> list[Piece]:
    indent = "  " * min(span["depth"], _MAX_INDENT)
    milliseconds = span["duration_ms"]
    took = f"{milliseconds:,.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"
    pieces: list[Piece] = [(f"{took:>10}  ", "dim"), indent, one_line(span["name"], 70)]
    notes = [] if span["name"].startswith(span["kind"]) or span["kind"] == "step" else [span["kind"]]
    notes += [plural(span["hits"], "hit")] if span["hits"] is not None else []
    notes += ["not observable"] * span["unobservable"] + ["parent missing"] * span["orphan"]
    how = "quarantined" if span["quarantined"] else "withheld"
    notes += [f"{how}: {one_line(', '.join(span['withheld']), 60)}"] if span["withheld"] else []
    notes += [f"depth {span['depth']}"] * (span["depth"] > _MAX_INDENT)
    pieces += [(f"  ({', '.join(notes)})", "dim")] if notes else []
    pieces += (
        [(f"  failed: {one_line(span['error'] or 'no reason given', 80)}", "red")] if span["failed"] else []
    )
    pieces += [(f"  ! {kind}", "bold red") for kind in span["findings"]]
    margin = f"\n{' ' * 12}{indent}  "
    for hit in hits[:_HITS_SHOWN]:
        origin = f"written {_in_run(hit['write_run_id'], pruned)}"
        text = f'"{one_line(hit["content"], 50)}"' if hit["content"] else hit["key"]
        pieces.append((f"{margin}<- {text} {origin if hit['traced'] else '(no traced write)'}", "cyan"))
        if hit["inferred"]:
            pieces.append((" (in the prompt, with no traced read)", "dim"))
        if hit["ended_by"]:
            pieces.append((f", {hit['ended_by']} {_in_run(hit['ended_run_id'], pruned)}", "cyan"))
    if len(hits) > _HITS_SHOWN:
        pieces.append((f"{margin}... and {len(hits) - _HITS_SHOWN:,} more (--json lists them)", "dim"))
    return [*pieces, "\n"]


def _in_run(run_id: str | None, pruned: set[str]) -> str:
    return "outside any run" if run_id is None else f"in run {run_id}" + " (pruned)" * (run_id in pruned)

"""Prints an experiment's verdicts."""

import shlex
from collections import Counter
from typing import Any

from mechtrace_attribution import Experiment, compare
from mechtrace_attribution._interface import UNFINISHED, fields_of, some
from mechtrace_cli._render import experiment_tools_view as tools_view
from mechtrace_cli._render.compare_view import print_comparison
from mechtrace_cli._render.output import (
    command,
    figure,
    one_line,
    plural,
    print_columns,
    print_json,
    say,
    say_wrapped,
)

_STYLES = {"supported": "green", "unsupported": "yellow", "harmful": "bold red", "no_gain": "dim"}
_HEADINGS = {"distractor": "distr.", "wrong_mechanism": "wrong m.", "descriptions": "descr."}
_NAMED = 5


def as_dict(result: Experiment) -> dict[str, Any]:
    fields = fields_of(result)
    for row in fields["families"] + fields["capabilities"]:
        # A frame gives every row every arm, but `stale` and `distractor` do not apply to every family.
        ran = result.episodes.filter(family=row["name"])["arm"] if "capability" in row else None
        row["arms"] = {
            arm: score
            for arm, score in row["arms"].items()
            if score is not None or (ran is not None and arm in ran)
        }
    return fields


def print_experiment(result: Experiment, *, as_json: bool) -> None:
    if as_json:
        print_json(as_dict(result))
        return
    if result.settings.get("kind") in ("drift", "ladder"):
        say((tools_view.headline(result), "bold"))
        _print_lost(result)
        tools_view.print_tool_arms(result)
        _print_notes(result)
        tools_view.print_next(result)
        return
    print_verdicts(result)
    if len(result.families) > 1:
        say()
        _print_table(
            "capability", [*result.capabilities.to_dicts(), {"name": "all", **result.overall}], result
        )
    if len(result.ablation):
        _print_ablation(result)
    if result.overall["delta"] is not None and "full" in result.overall["arms"] and not len(result.ablation):
        say()
        print_comparison(compare(store=result.path, baseline="none"))
    _print_notes(result)
    treatment, baseline, *_ = result.overall["arms"]
    switches = result.episodes["switches"][-1]
    where = f" --where {shlex.quote(f'switches={switches}')}" if switches else ""
    where += f" --where arm={treatment} --where arm={baseline}"
    say(("Next: ", "bold"), command(f"compare --baseline {baseline}{where}", result.path))
    say("  or  ", command("audit", result.path))


def print_verdicts(result: Experiment) -> None:
    families = result.families.to_dicts()
    counts = Counter(family["verdict"] or "with no verdict" for family in families)
    size = f"{len(families):,} {'family' if len(families) == 1 else 'families'}"
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    say((f"{size}: {tally}", "bold"), ", with every switch on" if len(result.ablation) else "")
    _print_lost(result)
    _print_table("family", families, result)
    reasons: dict[str, list[str]] = {}
    for family in families:
        if family["verdict"] in ("unsupported", None):
            reasons.setdefault(family["reason"], []).append(family["name"])
    if reasons or len(result.findings):
        say()
    for reason, names in reasons.items():
        say_wrapped(f"{some(names, _NAMED)}: {reason}.", "  - ")
    for finding in result.findings.iter_rows(named=True):
        say_wrapped(f"{finding['message']} (wrong_channel, inferred; run {finding['run_ids'][0]})", "  - ")


def _print_lost(result: Experiment) -> None:
    lost = [f"{result.overall[s]:,} {s.replace('_', ' ')}" for s in UNFINISHED if result.overall[s]]
    if lost:
        say(
            f"Left out of {plural(len(result.episodes), 'episode')}: {', '.join(lost)}.",
            f" See {result.path / 'agent.log'}",
        )
    say()


def _print_notes(result: Experiment) -> None:
    if result.notes:
        say()
    for note in result.notes:
        say_wrapped(note, "Note: ", "yellow")
    say()


def _print_table(title: str, rows: list[dict[str, Any]], result: Experiment) -> None:
    arms = list(result.overall["arms"])
    figures = ("noise", "pathway", "mech")
    print_columns(
        [title, "verdict", "delta", *figures, *(_HEADINGS.get(arm, arm) for arm in arms)],
        [
            [
                one_line(row["name"], 28),
                (row["verdict"] or "n/a", _STYLES.get(row["verdict"], "")),
                figure(row["delta"], "+.2f"),
                *(figure(row[name]) for name in figures),
                *(figure(row["arms"].get(arm)) for arm in arms),
            ]
            for row in rows
        ],
    )


def _print_ablation(result: Experiment) -> None:
    say()
    print_columns(
        ["switches", "score", "gain over none", "delta", "pathway", "mech", "supported"],
        [
            [
                "all" if len(row["switches"]) > 1 else "".join(row["switches"]) or "none",
                figure(row["score"]),
                _with_interval(row["gain"], row["ci"]) if row["switches"] else "",
                figure(row["delta"], "+.2f"),
                figure(row["pathway"]),
                figure(row["mech"]),
                f"{row['supported']} of {len(result.families)}",
            ]
            for row in result.ablation.iter_rows(named=True)
        ],
    )
    if (interaction := result.interaction) is not None:
        said = _with_interval(interaction["value"], interaction["ci"])
        say(f"Interaction: {said}, the gain together minus the sum of the gains alone")


def _with_interval(value: float | None, interval: list[float] | None) -> str:
    return figure(value, "+.2f") + (f" ({interval[0]:+.2f} to {interval[1]:+.2f})" if interval else "")

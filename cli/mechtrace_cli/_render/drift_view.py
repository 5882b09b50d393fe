"""Prints changes of tools, and the health of skills."""

import polars as pl

from mechtrace_attribution import Drift
from mechtrace_attribution._interface import some
from mechtrace_cli._render.output import figure, one_line, plural, print_columns, say, say_wrapped

_SHOWN = 30


def print_file_changes(changes: pl.DataFrame) -> None:
    say((f"{plural(len(changes), 'change')}, {changes['breaking'].sum():,} breaking", "bold"))
    _print_changes(changes)


def print_drift(drift: Drift) -> None:
    if drift.versions.is_empty():
        say("No run was offered tools. Trace them with mt.tools_offered([...]), or through an integration.")
    else:
        print_history(drift)
        _print_calls(drift)
    for note in drift.notes:
        say_wrapped(note, "Note: ", "dim")


def print_history(drift: Drift) -> None:
    for (agent,), versions in drift.versions.group_by("agent", maintain_order=True):
        changed = (
            plural(len(drift.changes.filter(agent=agent)), "change") if len(versions) > 1 else "no change"
        )
        say(
            (one_line(str(agent), 60), "bold"), f": {changed} in {plural(int(versions['runs'].sum()), 'run')}"
        )
        for version in versions.iter_rows(named=True) if len(versions) > 1 else ():
            size = f"{plural(version['tools'], 'tool')}, {plural(version['runs'], 'run')}"
            say(
                f"  version {version['version']} from {version['since']:%Y-%m-%d %H:%M}: "
                f"{size}, success {figure(version['success'], '.0%')}"
            )
            _print_changes(drift.changes.filter(agent=agent, version=version["version"]))
    if len(drift.skills):
        say()
        _print_skills(drift.skills)


def _print_changes(changes: pl.DataFrame) -> None:
    for change in (
        changes.sort("breaking", descending=True, maintain_order=True).head(_SHOWN).iter_rows(named=True)
    ):
        to = f" -> {', '.join(change['to'])}" if change["to"] else ""
        detail = "; ".join(filter(None, ["inferred" * bool(to), one_line(change["detail"], 90)]))
        skills = change.get("skills") or []
        say(
            (f"    {'!' if change['breaking'] else ' '} {change['change']:<12}", "red" * change["breaking"]),
            one_line(change["tool"] + to, 100),
            (f"  {detail}" if detail else "", "dim"),
            f"  touches {some(skills)}" if skills else "",
        )
    if len(changes) > _SHOWN:
        say((f"      ... and {len(changes) - _SHOWN:,} more (--json lists them)", "dim"))


def _print_skills(skills: pl.DataFrame) -> None:
    say((f"{plural(len(skills), 'skill')}: {len(skills.filter(active=False)):,} inactive", "bold"))
    affected = skills.filter(
        ~pl.col("active") | (pl.col("outdated").list.len() > 0) | pl.col("revived").is_not_null()
    )
    for skill in affected.head(_SHOWN).iter_rows(named=True):
        if skill["missing"]:
            state = f"inactive: it needs {', '.join(skill['missing'])}"
        elif skill["outdated"]:
            state = f"active, but older than the schema of {', '.join(skill['outdated'])}"
        else:
            state = f"active, revived on {skill['revived']:%Y-%m-%d %H:%M}, when its tools came back"
        say_wrapped(f"[{skill['scope']}] {skill['key']} is {state}", "  - ")
    if len(affected) > _SHOWN:
        say((f"  ... and {len(affected) - _SHOWN:,} more (--json lists them)", "dim"))


def _print_calls(drift: Drift) -> None:
    calls = drift.calls
    if calls["checked"] or calls["unchecked"]:
        say()
        say(
            (f"{calls['invalid']:,} of {plural(calls['checked'], 'call')} invalid", "bold"),
            f", {calls['rescued']:,} rescued by the guard" * bool(calls["rescued"]),
            f"; {calls['unchecked']:,} more could not be checked" * bool(calls["unchecked"]),
        )
        say(
            f"  Failed runs: {calls['failed_runs_with_invalid_calls']:,} with an invalid call, and "
            f"{calls['failed_runs_with_valid_calls']:,} whose calls were all valid, which no validator sees"
        )
    if drift.neighbours["neighbours"].sum():
        say()
        print_columns(
            ["neighbours visible", "calls", "success of their runs"],
            [
                [str(near), f"{count:,}", figure(success, ".0%")]
                for near, count, _, success in drift.neighbours.iter_rows()
            ],
        )

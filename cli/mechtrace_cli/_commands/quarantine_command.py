"""`mechtrace quarantine`."""

import sys
from typing import Annotated, Any

import typer

from mechtrace_cli._commands import options
from mechtrace_cli._render.output import command, fail, one_line, print_columns, print_json, say


def quarantine(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[FINDING_OR_KEY]", help="A finding's id, or an item's key. With none, this lists."
        ),
    ] = None,
    scope: Annotated[str | None, typer.Option(help="The item's scope, if several have that key.")] = None,
    source: Annotated[
        str | None, typer.Option(help="The item's backing store, if several have that key.")
    ] = None,
    entry: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Withhold only the item's entry that has these words.")
    ] = None,
    lift: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Lift what has this id, key or finding. Repeatable."),
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Go on after a warning.")] = False,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """List, add or lift the memories that an agent with mt.init(quarantine=True) no longer receives."""
    import mechtrace_attribution as ma
    from mechtrace_attribution._interface import quarantine

    if (name and lift) or (not name and (source or entry)):
        fail("give a finding or a key to add, or --lift ID, or nothing to list")
    opened = ma.open(store)
    added, lifted = [], [item for one in lift or () for item in quarantine.lift(opened, one, scope)]
    if name:
        proposal = quarantine.propose(opened, name, scope=scope, source=source, entry=entry)
        if proposal.warning:
            _confirm(proposal.warning, yes=yes)
        quarantine.add(opened.path, proposal)
        added = proposal.items
    items = quarantine.listed(opened, scope)
    if as_json:
        print_json(
            {"items": items, "added": [one["id"] for one in added], "lifted": [one["id"] for one in lifted]}
        )
    elif added:
        say("Withheld from now on, from an agent that calls mt.init(quarantine=True):")
        _print(added)
        if not all(one["entry"] for one in added):
            say("A later version is served, even if it only adds a line. For one line, give --entry.")
        undo = command("quarantine" + "".join(f" --lift {one['id']}" for one in added), store)
        say(f"The agent's store is unchanged. To undo: {undo}")
    elif lifted:
        say("Lifted:")
        _print(lifted)
    elif items:
        _print(items)
    else:
        say("Nothing is in quarantine.")


def _confirm(warning: str, *, yes: bool) -> None:
    say(("Warning: ", "bold yellow"), warning, error=True)
    if not yes and sys.stdin.isatty() and sys.stderr.isatty():
        typer.confirm("Go on?", default=False, abort=True, err=True)
    elif not yes:
        fail("nothing was quarantined. Give --yes to go on")


def _print(items: list[dict[str, Any]]) -> None:
    rows = [
        [
            one["id"],
            one["scope"],
            f"{one['channel']} {one_line(one['key'], 40)}",
            f'"{one_line(one["entry"], 70)}"' if one["entry"] else "the whole version",
        ]
        for one in items
    ]
    print_columns(["id", "scope", "item", "withheld"], rows)

"""`mechtrace overrule`, and the judging that `audit` and `check` do first."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from mechtrace_cli._commands import options
from mechtrace_cli._render.output import command, plural, say

if TYPE_CHECKING:
    from mechtrace_attribution import Store

Judge = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="Who judges whether a memory is outdated: local, openai:MODEL or none.",
        show_default="the store's last choice",
    ),
]
Budget = Annotated[int, typer.Option(min=0, metavar="CALLS", help="The most calls to make to a paid judge.")]
Yes = Annotated[bool, typer.Option("--yes", help="Send text to a paid judge without asking.")]

_SLOW_PAIRS = 500


def overrule(
    finding_id: Annotated[str, typer.Argument(help="The id of a finding that names a judge.")],
    store: options.Store = None,
    undo: Annotated[bool, typer.Option("--undo", help="Let the judgement count again.")] = False,
) -> None:
    """Mark a judgement as wrong: both entries hold, and no finding rests on the pair again."""
    import mechtrace_attribution as ma

    opened = ma.open(store)
    opened.overrule(finding_id, undo=undo)
    again = command(f"overrule {finding_id} --undo", store)
    say("The judgement counts again." if undo else f"Both entries hold. To take that back: {again}")
    if not undo and finding_id in opened.sql("SELECT id FROM findings")["id"]:
        say("The finding stays, since it also rests on another pair of entries. `mechtrace audit` shows it.")


def judge_what_is_new(store: "Store", name: str | None, scope: str | None, budget: int, yes: bool) -> None:
    from mechtrace_attribution._interface import announce, judgements, judges

    remembered, is_named = judgements.choice(store.path), name is not None
    if name is None:
        name = remembered.judge or ""
        if not (name.startswith((judgements.LOCAL, judges.OPENAI)) and judgements.can_save(store.path)):
            return
    judge = judges.chosen(name)

    def confirm(pairs: int, calls: int) -> bool:
        if judge is None or judge.address is None:
            if pairs >= _SLOW_PAIRS:
                say(f"Judging {plural(pairs, 'new pair')} of entries. Ctrl-C keeps what is done.", error=True)
            return True
        announce(judge, budget)(pairs, calls)
        if not yes and sys.stdin.isatty():
            return typer.confirm("Send it?", err=True)
        if not (agreed := yes or is_named or judge.address == remembered.address):
            say("Nothing was sent, since that is a new address. Add --yes to use it.", error=True)
        return agreed

    store._use_judge(judge, scope, budget, confirm, is_agreed=is_named or yes)

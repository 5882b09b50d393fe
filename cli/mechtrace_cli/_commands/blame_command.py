"""`mechtrace blame` and `mechtrace credit`, which take the same options."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from mechtrace_cli._commands import options
from mechtrace_cli._render.output import say

BLAME = "Rerun a failed run with memories withheld, to prove which one made it fail."
CREDIT = "Rerun a passing run with memories withheld, to prove which ones it needed."


def confirm(warning: str, *, yes: bool) -> None:
    say(warning, error=True)
    if not yes and sys.stdin.isatty() and sys.stderr.isatty():
        typer.confirm("Go on?", default=True, abort=True, err=True)


def blame(
    context: typer.Context,
    run_id: options.RunId,
    agent: options.Agent = None,
    command: options.Command = None,
    model: options.Model = None,
    span: options.Span = None,
    expect: options.Expect = None,
    reject: options.Reject = None,
    grader: options.Grader = None,
    pass_at: options.PassAt = 0.5,
    prompt: Annotated[str | None, typer.Option(help="What to ask.", show_default="the run's input")] = None,
    state_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Each rerun gets a copy of it as task.state_dir.")
    ] = None,
    allow_writes: Annotated[
        bool, typer.Option("--allow-writes", help="Rerun even if a write cannot be skipped.")
    ] = False,
    replay_tools: Annotated[
        bool,
        typer.Option("--replay-tools", help="Give back recorded tool results, and stop at any other call."),
    ] = False,
    allow_tool: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="With --replay-tools, this tool may really be called. Repeatable."),
    ] = None,
    budget: Annotated[
        int | None, typer.Option(help="The most reruns.", show_default="60 + 4 for each item, up to 250")
    ] = None,
    timeout: options.Timeout = 300,
    yes: options.Yes = False,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    from rich.console import Console

    import mechtrace_attribution as ma
    from mechtrace_cli._render.blame_view import print_verdict

    status = Console(stderr=True).status("Rerunning")

    def announce(warning: str) -> None:
        confirm(warning, yes=yes)
        status.start()

    try:
        verdict = ma.blame_run(
            run_id,
            agent,
            command=command,
            model=model,
            span=span,
            expect=expect or (),
            reject=reject or (),
            grader=grader,
            credit=context.info_name == "credit",
            store=store,
            prompt=prompt,
            state_dir=state_dir,
            allow_writes=allow_writes,
            replay_tools=replay_tools,
            allow_tools=allow_tool or (),
            budget=budget,
            pass_at=pass_at,
            timeout=timeout,
            announce=announce,
            progress=lambda done: status.update(f"Rerunning: {done} done"),
        )
    finally:
        status.stop()
    print_verdict(verdict, as_json=as_json)

"""`mechtrace case` and `mechtrace replay`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from mechtrace_cli._commands import options
from mechtrace_cli._commands.blame_command import confirm
from mechtrace_cli._render.output import one_line, plural, print_json, say


def case(
    run_id: options.RunId,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The YAML file to write.")],
    expect: options.Expect = None,
    reject: options.Reject = None,
    grader: options.Grader = None,
    span: options.Span = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Save a run's input, the memories that it read and the expected answer as a regression case."""
    import mechtrace_attribution as ma

    path = ma.save_case(
        run_id,
        output,
        expect=expect or (),
        reject=reject or (),
        grader=grader,
        span=span,
        overwrite=overwrite,
        store=store,
    )
    if as_json:
        print_json({"file": str(path)})
    else:
        say(f"Saved {path}. Run it with mechtrace replay.")
    say("The file holds private text, which mechtrace forget does not reach.", error=as_json)


def replay(
    files: Annotated[list[Path], typer.Argument(help="Files that mechtrace case wrote, or folders of them.")],
    model: options.Model = None,
    agent: options.Agent = None,
    command: options.Command = None,
    without: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="Leave out the item with this key, or the entries with these words. Repeatable.",
        ),
    ] = None,
    pass_at: options.PassAt = 0.5,
    timeout: options.Timeout = 300,
    yes: options.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Run saved cases against a model or the agent. The exit status is 1 if one fails."""
    import mechtrace_attribution as ma

    results = ma.replay(
        files,
        agent,
        command=command,
        model=model,
        without=without or (),
        pass_at=pass_at,
        timeout=timeout,
        announce=lambda warning: confirm(warning, yes=yes),
    )
    passed = sum(one.passed for one in results)
    if as_json:
        print_json({"passed": passed == len(results), "cases": [*map(dataclasses.asdict, results)]})
    else:
        for one in results:
            why = "" if one.passed else one_line(one.error or one.answer or "", 100)
            say(
                ("PASS ", "green") if one.passed else ("FAIL ", "bold red"),
                str(one.file),
                (f"  {why}", "dim"),
            )
        say(f"{passed:,} of {plural(len(results), 'case')} passed.")
    if passed < len(results):
        raise typer.Exit(1)

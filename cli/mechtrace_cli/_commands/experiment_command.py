"""`mechtrace experiment`."""

from pathlib import Path
from typing import Annotated

import typer

from mechtrace_cli._commands import options
from mechtrace_cli._render.output import fail, say


def experiment(
    suite: Annotated[
        str, typer.Argument(help="A YAML or JSON suite, or one that ships: `builtin`, `builtin-tools`.")
    ],
    agent: options.Agent = None,
    command: options.Command = None,
    grader: options.Grader = None,
    family: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this family or capability. Repeatable.")
    ] = None,
    arms: Annotated[
        str | None,
        typer.Option(
            help="Which arms to run, such as on,off; or `skills`, `drift` or `ladder`.",
            show_default="all six",
        ),
    ] = None,
    switch: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Ablate this switch, given in task.switches. Repeatable."),
    ] = None,
    trials: Annotated[int, typer.Option(help="How often each arm is run. Their spread is the noise.")] = 2,
    seed: Annotated[int, typer.Option(help="task.seed in the first trial.")] = 0,
    jobs: Annotated[int, typer.Option(help="How many processes run the agent.")] = 4,
    timeout: options.Timeout = 300,
    state_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="State to start from. It is copied, never changed.")
    ] = None,
    copy_scope: Annotated[
        str | None,
        typer.Option(metavar="MODULE:FUNCTION", help="copy(old, new), for memory outside the state folder."),
    ] = None,
    channel_path: Annotated[
        list[str] | None,
        typer.Option(metavar="CHANNEL=GLOB", help="Where in its state folder a command keeps a channel."),
    ] = None,
    resume: Annotated[
        bool, typer.Option(help="Go on with the same experiment if it was interrupted.")
    ] = True,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Run your agent through a suite with memory on, off and under controls, or with its tools changed."""
    import mechtrace_attribution as ma
    from mechtrace_cli._render.experiment_progress import EpisodeProgress
    from mechtrace_cli._render.experiment_view import print_experiment

    if malformed := [given for given in channel_path or () if "=" not in given]:
        fail(f"--channel-path is like memory=notes/*.md, not {malformed[0]!r}")
    try:
        with EpisodeProgress() as progress:
            result = ma.experiment(
                suite,
                agent,
                command=command,
                grader=grader,
                store=store,
                families=family,
                arms=arms,
                switches=switch or (),
                trials=trials,
                seed=seed,
                jobs=jobs,
                timeout=timeout,
                state_dir=state_dir,
                copy_scope=copy_scope,
                channel_paths=dict(given.split("=", 1) for given in channel_path or ()),
                resume=resume,
                progress=progress.show,
            )
    except KeyboardInterrupt:
        say("Stopped. Run the same command again to go on from here.", error=True)
        raise typer.Exit(130) from None
    print_experiment(result, as_json=as_json)
    if not result.episodes["score"].count():
        say(("failed: ", "bold red"), "no eval finished, so nothing was measured", error=True)
        raise typer.Exit(1)

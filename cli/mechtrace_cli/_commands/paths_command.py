"""`mechtrace paths`."""

from pathlib import Path
from typing import Annotated

import typer

from mechtrace_cli._commands import options


def paths(
    reference: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Each task's base steps, and those that each tool does.",
            show_default="each task's lightest successful run",
        ),
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="LABEL", help="Split the runs by this label.")] = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Print success, path efficiency and the cost of skill upkeep for each version of the tools."""
    import mechtrace_attribution as ma
    from mechtrace_cli._render.paths_view import print_paths

    print_paths(ma.paths(store, reference=reference, by=by), as_json=as_json)

"""`mechtrace drift`."""

from pathlib import Path
from typing import Annotated

import typer

from mechtrace_cli._commands import options
from mechtrace_cli._render.output import fail, print_json


def drift(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[OLD NEW]", help="Two files of tools, in place of the store."),
    ] = None,
    fail_on_breaking: Annotated[
        bool,
        typer.Option("--fail-on-breaking", help="Exit with 1 if NEW, or the latest change, breaks a call."),
    ] = False,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """List how the tools changed, which skills that broke, and the success before and after."""
    import polars as pl

    import mechtrace_attribution as ma
    from mechtrace_attribution._interface import fields_of
    from mechtrace_cli._render import drift_view

    if files and len(files) != 2:
        fail("give two files, the old catalogue and the new one; or none, to read the store")
    if files:
        latest = ma.compare_catalogues(*files)
        if as_json:
            print_json({"changes": latest.to_dicts(), "skills": []})
        else:
            drift_view.print_file_changes(latest)
    else:
        result = ma.open(store).drift()
        latest = result.changes.filter(pl.col("version") == pl.col("version").max().over("agent"))
        if as_json:
            print_json(fields_of(result))
        else:
            drift_view.print_drift(result)
    if fail_on_breaking and latest["breaking"].any():
        raise typer.Exit(1)

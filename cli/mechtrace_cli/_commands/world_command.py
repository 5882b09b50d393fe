"""`mechtrace tool-world`."""

import json
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from mechtrace_cli._commands import options
from mechtrace_cli._render.output import fail, say_wrapped

_REFERENCE = "tool-world.json"


def tool_world(
    store: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the runs in this store.", show_default="a temporary one"),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Compare four ways to keep skills, in a simulated shop whose tools go through six versions."""
    import mechtrace_attribution as ma
    from mechtrace_cli._render.paths_view import print_paths
    from mechtrace_fixtures._interface import arms

    with tempfile.TemporaryDirectory() as folder:
        opened = ma.open(store or Path(folder), create=True)
        reference = opened.path / _REFERENCE
        names = set(opened.sql("select distinct name from runs")["name"])
        if names and not (names == {arms.RUN_NAME} and reference.exists()):
            fail(f"{opened.path} holds other runs, or an unfinished tool world. Give --store a new folder")
        if not names:
            arms.run_world(opened.path)
            reference.write_text(json.dumps(arms.reference(), indent=2), encoding="utf-8")
        print_paths(ma.paths(opened, reference=reference, by="arm"), as_json=as_json)
    if not as_json:
        say_wrapped("The solver is rule-based: this shows the method, not what a real model does.", "note: ")

"""`mechtrace export`."""

import dataclasses
import re
from pathlib import Path
from typing import Annotated

import typer

from mechtrace_cli._commands import options
from mechtrace_cli._render.output import fail, plural, print_json, say


def export(
    file: Annotated[
        Path | None, typer.Argument(help="A file to write: .jsonl for OTLP JSON Lines, .pb for protobuf.")
    ] = None,
    endpoint: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A collector instead.", show_default="$OTEL_EXPORTER_OTLP_ENDPOINT"),
    ] = None,
    protocol: Annotated[
        str | None, typer.Option(help="grpc or http/protobuf.", show_default="grpc for port 4317")
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Sent to the collector. Repeatable.")
    ] = None,
    store: options.Store = None,
    scope: options.Scope = None,
    since: options.Since = None,
    run: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Only this run: its id or the start. Repeatable.")
    ] = None,
    grace: options.Grace = 3,
    skew: options.Skew = 2.0,
    settle: options.Settle = 0.0,
    as_json: options.Json = False,
) -> None:
    """Send stored runs to an OTLP collector or a file, with findings attached."""
    import mechtrace_attribution as ma
    from mechtrace_attribution import export as export_runs

    done = export_runs(
        file,
        ma.open(store, grace=grace, skew=skew, settle=settle),
        endpoint=endpoint,
        protocol="http/protobuf" if protocol == "http" else protocol,
        headers=dict(map(_name_and_value, header or ())),
        scope=scope,
        since=since,
        runs=run or None,
    )
    if as_json:
        print_json(dataclasses.asdict(done))
    else:
        counts = (
            f"{plural(done.runs, 'run')} ({plural(done.spans, 'span')}, {plural(done.findings, 'finding')})"
        )
        say(f"Exported {counts} to {done.destination}")


def _name_and_value(header: str) -> tuple[str, str]:
    name, *value = re.split("[=:]", header, maxsplit=1)
    if not value:
        fail("give a header as NAME=VALUE")
    return name, value[0]

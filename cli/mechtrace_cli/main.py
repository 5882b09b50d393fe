"""The commands. Each imports the analyzer only when it runs, so that --help is quick."""

import functools
import importlib.util
import io
import logging
import sys
from collections.abc import Callable
from importlib import metadata
from typing import Annotated, ParamSpec

import typer

from mechtrace_cli._commands import (
    audit_command,
    blame_command,
    case_command,
    check_command,
    compare_command,
    drift_command,
    experiment_command,
    export_command,
    import_command,
    judge_command,
    options,
    paths_command,
    quarantine_command,
    report_command,
    retention_command,
    run_command,
    serve_command,
    world_command,
)
from mechtrace_cli._render.output import fail, print_json, say

P = ParamSpec("P")

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # traced text may not fit the locale
    app(prog_name="mechtrace")


def _command(name: str, about: str | None = None) -> Callable[[Callable[P, None]], Callable[P, None]]:
    def register(function: Callable[P, None]) -> Callable[P, None]:
        @functools.wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
            from mechtrace_attribution import MechtraceError

            try:
                function(*args, **kwargs)
            except MechtraceError as error:
                fail(str(error))

        return app.command(name, help=about)(guarded)

    return register


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"mechtrace {metadata.version('mechtrace')}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find out what an agent's memory did: what was never read, read stale, or read by the wrong user."""


@_command("demo")
def demo(
    store: options.Store = None,
    serve: Annotated[bool, typer.Option(help="Serve the dashboard afterwards.")] = True,
    port: options.Port = None,
    as_json: options.Json = False,
) -> None:
    """Run the reference agent: an audit of three weeks, an experiment and a blame. Then the dashboard."""
    from mechtrace_cli._commands.demo_command import show_demo

    show_demo(store, as_json=as_json)
    if serve:
        serve_command.serve_store(store, port)


app.command("run", context_settings={"allow_interspersed_args": False})(run_command.run)
_command("import")(import_command.import_)
_command("audit")(audit_command.audit)
_command("check")(check_command.check)
_command("overrule")(judge_command.overrule)
_command("report")(report_command.report)


@_command("scores")
def scores(
    by: Annotated[str | None, typer.Option(help="scope, channel, week or label:NAME.")] = None,
    store: options.Store = None,
    scope: options.Scope = None,
    since: options.Since = None,
    grace: options.Grace = 3,
    skew: options.Skew = 2.0,
    settle: options.Settle = 0.0,
    as_json: options.Json = False,
) -> None:
    """Print pathway, read_rate, use_rate and freshness, with counts and 95% intervals."""
    import mechtrace_attribution as ma
    from mechtrace_cli._render.table_view import print_scores

    rows = ma.open(store, grace=grace, skew=skew, settle=settle).scores(by, scope=scope, since=since)
    if as_json:
        print_json({"by": by, "scores": rows.to_dicts()})
    else:
        print_scores(rows, by)


@_command("show")
def show(
    run_id: options.RunId,
    store: options.Store = None,
    grace: options.Grace = 3,
    skew: options.Skew = 2.0,
    settle: options.Settle = 0.0,
    as_json: options.Json = False,
) -> None:
    """Print a run's call tree, with the write behind each read and the chain behind its score."""
    import mechtrace_attribution as ma
    from mechtrace_cli._render.run_view import print_run

    print_run(ma.open(store, grace=grace, skew=skew, settle=settle).holding(run_id), run_id, as_json=as_json)


@_command("sql")
def sql(
    query: Annotated[str, typer.Argument(help="One DuckDB query.")],
    store: options.Store = None,
    grace: options.Grace = 3,
    skew: options.Skew = 2.0,
    settle: options.Settle = 0.0,
    as_json: options.Json = False,
) -> None:
    """Query the views spans, runs, writes, reads, versions, uses, costs, findings and more."""
    import mechtrace_attribution as ma
    from mechtrace_cli._render.table_view import print_table

    rows = ma.open(store, grace=grace, skew=skew, settle=settle).sql(query)
    if as_json:
        print_json({"rows": rows.to_dicts()})
    else:
        print_table(rows)


_command("experiment")(experiment_command.experiment)
_command("blame", blame_command.BLAME)(blame_command.blame)
_command("credit", blame_command.CREDIT)(blame_command.blame)
_command("case")(case_command.case)
_command("replay")(case_command.replay)
_command("quarantine")(quarantine_command.quarantine)
_command("drift")(drift_command.drift)
_command("compare")(compare_command.compare)
_command("paths")(paths_command.paths)
_command("tool-world")(world_command.tool_world)


_command("serve")(serve_command.serve)
_command("export")(export_command.export)
_command("prune")(retention_command.prune)
_command("forget")(retention_command.forget)


@_command("mcp")
def mcp(store: options.Store = None) -> None:
    """Serve findings, runs and lineage to a coding agent, read-only, over MCP on stdio."""
    if importlib.util.find_spec("mcp") is None:
        fail("this needs the MCP SDK. Install mechtrace with its extra [mcp]")
    from mechtrace_cli._mcp_server import create_server

    create_server(store).run()

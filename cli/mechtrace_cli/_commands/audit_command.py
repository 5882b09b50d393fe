"""`mechtrace audit`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from mechtrace_cli._commands import judge_command, options
from mechtrace_cli._render.output import fail


class Engine(StrEnum):
    duckdb = "duckdb"
    spark = "spark"


def audit(
    store: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="The store's folder. With Spark, it may be a URL such as s3://bucket/store.",
            show_default=options.DEFAULT_STORE,
        ),
    ] = None,
    scope: options.Scope = None,
    since: options.Since = None,
    grace: options.Grace = 3,
    skew: options.Skew = 2.0,
    settle: options.Settle = 0.0,
    everything: Annotated[bool, typer.Option("--all", help="List every finding, hints too.")] = False,
    with_plan: Annotated[
        bool, typer.Option("--plan", help="Print what to delete or reword, with a diff for Markdown files.")
    ] = False,
    engine: Annotated[
        Engine, typer.Option(case_sensitive=False, help="Where the audit runs.")
    ] = Engine.duckdb,
    master: Annotated[
        str | None, typer.Option(metavar="URL", help="Spark's master.", show_default="Spark's own settings")
    ] = None,
    shared: Annotated[
        str | None,
        typer.Option(
            metavar="DIR",
            help="A folder or URL for Spark's work files, which every machine can write to.",
            show_default="the store's derived/",
        ),
    ] = None,
    judge: judge_command.Judge = None,
    budget: judge_command.Budget = 200,
    yes: judge_command.Yes = False,
    as_json: options.Json = False,
) -> None:
    """List what is wrong with the agent's memory and skills, worst first."""
    import mechtrace_attribution as ma
    from mechtrace_attribution._interface import is_url, plan
    from mechtrace_cli._render.audit_view import print_audit
    from mechtrace_cli._render.plan_view import print_plan

    remote = is_url(store or "")
    if engine is Engine.spark and judge is not None:
        fail("Spark uses the judgements that are stored. Run --judge without --engine spark")
    if engine is Engine.spark and with_plan:
        fail("--plan runs on one machine. Leave out --engine spark")
    if engine is Engine.spark:
        result = ma.audit_on_spark(
            store,
            scope=scope,
            since=since,
            grace=grace,
            skew=skew,
            settle=settle,
            master=master,
            shared=shared,
        )
    elif remote or master or shared:
        fail("--master, --shared and a store at a URL need --engine spark")
    else:
        opened = ma.open(store, grace=grace, skew=skew, settle=settle)
        judge_command.judge_what_is_new(opened, judge, scope, budget, yes)
        result = opened.audit(scope=scope, since=since)
        if with_plan:
            print_plan(plan.of(opened, result), as_json=as_json)
            return
    print_audit(
        result,
        as_json=as_json,
        store=None if store is None else Path(store),
        everything=everything,
        sliced=bool(scope or since),
        suggest=not remote,
    )

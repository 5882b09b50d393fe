"""`mechtrace check`."""

from pathlib import Path
from typing import Annotated

import typer

from mechtrace_cli._commands import judge_command, options
from mechtrace_cli._render.output import fail, plural, say


def check(
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND,...",
            help="Kinds of finding; or error, warning, hint, confirmed, none.",
            show_default="error,warning",
        ),
    ] = None,
    minimum: Annotated[
        list[str] | None,
        typer.Option("--min", metavar="NAME=X", help="Fail below this score or count: pathway=0.6, runs=1."),
    ] = None,
    max_findings: Annotated[int, typer.Option(min=0, help="Pass with up to this many findings.")] = 0,
    baseline: Annotated[Path | None, typer.Option(metavar="FILE", help="Findings that are accepted.")] = None,
    update_baseline: Annotated[
        bool, typer.Option("--update-baseline", help="Accept today's findings, and write them to that file.")
    ] = False,
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write Markdown.")] = None,
    store: options.Store = None,
    scope: options.Scope = None,
    since: options.Since = None,
    grace: options.Grace = 3,
    skew: options.Skew = 2.0,
    settle: options.Settle = 0.0,
    judge: judge_command.Judge = None,
    budget: judge_command.Budget = 200,
    yes: judge_command.Yes = False,
    as_json: options.Json = False,
) -> None:
    """Audit for CI: exit with 1 on an active finding, or on a score that is too low."""
    import mechtrace_attribution as ma
    from mechtrace_attribution._interface import gate as _gate
    from mechtrace_attribution._interface import triage
    from mechtrace_cli._render import check_view

    kinds, minimums = _gate.chosen_kinds(fail_on or ()), _gate.checked_minimums(_minimums(minimum or []))
    if update_baseline and (baseline is None or scope or since):
        fail("--update-baseline needs --baseline FILE, and the whole store: no --scope or --since")
    has_baseline = baseline is not None and (baseline.exists() or not update_baseline)
    accepted = _gate.load_baseline(baseline) if baseline and has_baseline else []
    opened = ma.open(store, grace=grace, skew=skew, settle=settle)
    judge_command.judge_what_is_new(opened, judge, scope, budget, yes)
    audit = triage.triaged(opened.audit(scope=scope, since=since), opened.path)
    gate = _gate.judge(audit, kinds, minimums, accepted, max_findings)
    if baseline and update_baseline:
        accepted = _gate.save_baseline(baseline, accepted, gate)
        say(f"{baseline} now accepts {plural(len(accepted), 'finding')}.", error=True)
        gate = _gate.judge(audit, kinds, minimums, accepted, max_findings)
    for path, write in ((junit, check_view.junit), (markdown, check_view.markdown)):
        if path is not None:
            _save(path, write(audit, gate))
    check_view.print_check(audit, gate, as_json=as_json, sliced=bool(scope or since))
    if not gate.passed:
        raise typer.Exit(1)


def _minimums(given: list[str]) -> dict[str, float]:
    try:
        return {name.strip().lower(): float(least) for name, least in (text.split("=") for text in given)}
    except ValueError:
        fail(f"each --min is like pathway=0.6, not {' '.join(given)!r}")


def _save(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        fail(f"cannot write {path}: {error.strerror}")

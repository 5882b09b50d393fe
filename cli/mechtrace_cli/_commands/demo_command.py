"""The demo's work: three weeks of sessions, an audit, tool drift, an experiment, a blame and its case."""

import dataclasses
import tempfile
from pathlib import Path

import mechtrace_attribution as ma
from mechtrace_attribution._interface import fields_of
from mechtrace_cli._render import audit_view, drift_view, experiment_view
from mechtrace_cli._render.blame_view import print_verdict
from mechtrace_cli._render.output import fail, one_line, print_json, say
from mechtrace_fixtures._interface import demo as _demo

_RERUN = f"{_demo.__name__}:rerun"


def show_demo(store: Path | None, *, as_json: bool) -> None:
    """Each part that the store already holds is only printed."""
    opened = ma.open(store, create=True)
    names = opened.sql("select distinct name from runs")["name"].to_list()
    if names and _demo.RUN_NAME not in names:
        fail(f"{opened.path} holds your own runs. Give the demo another folder: --store .demo")
    if not names:
        _demo.run_demo(opened.path)
    experiment = (opened.experiments() or [_experiment(opened)])[0]
    failed = opened.sql("from runs order by start_time").filter(input=_demo.BLAMED.text).row(0, named=True)
    earlier = [verdict for verdict in opened.verdicts() if verdict.blamed_run == failed["run_id"]]
    verdict = (earlier or [_blame(opened, failed["run_id"])])[0]
    drift, replays = opened.drift(), _replays(opened, verdict)
    if as_json:
        proofs = {"experiment": experiment_view.as_dict(experiment), "blame": dataclasses.asdict(verdict)}
        print_json(
            audit_view.as_dict(opened.audit())
            | proofs
            | {"drift": fields_of(drift), "case_passes": {name: one.passed for name, one in replays.items()}}
        )
        return
    _heading("What is wrong with its memory?", "audit")
    audit_view.print_audit(opened.audit(), as_json=False, store=store)
    say()
    _heading("Did its tools change under its skills?", "drift")
    drift_view.print_history(drift)
    say()
    _heading("Does memory help, and by the path we think?", "experiment")
    experiment_view.print_verdicts(experiment)
    say()
    _heading(f"Why did run {failed['run_id']} fail?", "blame")
    say(f'Asked "{one_line(failed["input"], 80)}", it said "{one_line(failed["output"], 80)}"')
    print_verdict(verdict)
    say()
    _heading("Would removing that fix it?", "case, replay --without")
    for name, one in replays.items():
        how = "as it was recorded" if name == "as_recorded" else f"without {verdict.culprits[0].key}"
        say(
            ("PASS", "green") if one.passed else ("FAIL", "bold red"),
            f' {how}: "{one_line(one.answer or "", 70)}"',
        )


def _experiment(store: ma.Store) -> ma.Experiment:
    return ma.experiment("builtin", _demo.AGENT, families=_demo.FAMILIES, jobs=2, store=store.path)


def _blame(store: ma.Store, run_id: str) -> ma.Verdict:
    asked = _demo.BLAMED
    return ma.blame_run(run_id, _RERUN, expect=asked.expect, reject=asked.reject or (), store=store.path)


def _replays(store: ma.Store, verdict: ma.Verdict) -> dict[str, ma.Replayed]:
    asked, culprits = _demo.BLAMED, [one.key for one in verdict.culprits]
    with tempfile.TemporaryDirectory() as folder:
        case = ma.save_case(
            str(verdict.blamed_run),
            Path(folder, "case.yaml"),
            expect=asked.expect,
            reject=asked.reject or (),
            store=store.path,
        )
        remedies = {"as_recorded": [], "without_culprit": culprits}
        return {name: ma.replay(case, _RERUN, without=keys)[0] for name, keys in remedies.items()}


def _heading(question: str, command: str) -> None:
    say((f"== {question}", "bold cyan"), (f"  mechtrace {command}", "dim"))

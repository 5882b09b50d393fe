"""What must hold after a prune or a forget at any point of any history."""

import random
import shutil

import pytest

import mechtrace_attribution as ma
from tests.attribution.retention.histories import VALUES, files_with, findings, history, moment
from tests.helpers import deliver, span_in

SEEDS = range(2)
READS = "select span_id, item, version_id, traced, write_span_id, ended_by from reads"
VERSIONS = "select version_id, traced, since, until, ended_by, later_runs_reading > 0 from versions"
SHOWN = "select finding_id, span_id from evidence where at_fault"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_prune_changes_no_verdict_on_what_stays(tmp_path, seed):
    batches, dice = history(tmp_path / "traced", seed), random.Random(seed)
    whole, pruned = tmp_path / "whole", tmp_path / "pruned"
    deliver(whole, batches)
    # Twice, each time between two runs, and with more spans afterwards.
    ends = [n + 1 for n, batch in enumerate(batches) if not span_in(batch).parent_span_id]
    start = 0
    for stop in sorted(dice.sample(ends[len(ends) // 4 : -len(ends) // 5], 2)):
        deliver(pruned, batches[start:stop])
        cut = moment(span_in(batches[dice.randrange((start + stop) // 2, stop)]).end_time_unix_nano)
        done = ma.prune(pruned, older_than=cut)
        assert done.runs > 0
        assert done.bytes_after < done.bytes_before
        start = stop
    segments = set((pruned / "segments").iterdir())
    assert ma.prune(pruned, older_than=cut).spans == 0
    assert set((pruned / "segments").iterdir()) == segments
    deliver(pruned, batches[start:])

    before, after = ma.open(whole), ma.open(pruned)
    assert set(after.sql(VERSIONS).rows()) == set(before.sql(VERSIONS).rows())
    kept = set(after.sql("select span_id from spans")["span_id"])
    assert set(after.sql(READS).rows()) == {row for row in before.sql(READS).rows() if row[0] in kept}
    was, now = ({row["id"]: row for row in one.sql("from findings").to_dicts()} for one in (before, after))
    assert [now[id_]["message"] for id_ in now.keys() - was.keys()] == []
    shown = {id_ for id_, span_id in before.sql(SHOWN).rows() if span_id in kept}
    # never_used counts runs, so it needs the pruned ones too.
    lost = [was[id_] for id_ in shown - now.keys() if was[id_]["kind"] != "never_used"]
    assert [finding["message"] for finding in lost] == []
    assert len({was[id_]["kind"] for id_ in shown}) >= 8


@pytest.mark.parametrize("seed", SEEDS)
def test_a_forget_raises_no_alarm_about_anyone_else(tmp_path, seed):
    whole, store = tmp_path / "whole", tmp_path / "store"
    batches = history(tmp_path / "traced", seed, scopes=12, runs=250)
    deliver(whole, batches)
    was = findings(whole)
    shutil.copytree(whole, store)
    leaked = (
        "select version_scope from reads where version_scope <> scope group by all order by count(*) desc, 1"
    )
    sharing = "select r.scope from writes w join runs r using (run_id) where w.scope = 'team' order by 1"
    opened = ma.open(whole)
    gone = {*opened.sql(leaked).to_series()[:1], *opened.sql(sharing).to_series()[:1], "user00"}
    for scope in sorted(gone):
        assert ma.forget(store, scope=scope).runs > 0
    deliver(store, batches)
    now = findings(store)
    assert files_with(store, *gone) == {}
    assert [now[id_]["message"] for id_ in now.keys() - was.keys()] == []
    exact = ("stale_read", "lost_write", "failed_write", "duplicate", "never_read")
    theirs = {run for run, scope in opened.sql("select run_id, scope from runs").rows() if scope in gone}
    values = [value + scope[-2:] for value in VALUES for scope in gone]
    lost = [
        finding["message"]
        for id_, finding in was.items()
        if id_ not in now and finding["kind"] in exact and finding["scope"] not in (*gone, "team", "default")
        if not theirs.intersection(finding["run_ids"])
        and not any(value in finding["message"] for value in values)
    ]
    assert lost == []
    incomplete = "select run_id from runs where incomplete"
    assert set(ma.open(store).sql(incomplete)["run_id"]) == set(opened.sql(incomplete)["run_id"]) - theirs

"""Every reader uses the stored analysis, and it is made again only as far as something changed."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from unittest import mock

import polars as pl
import pytest

import mechtrace_attribution as ma
from mechtrace_attribution._audit import derived
from mechtrace_attribution._audit.database import Database
from mechtrace_attribution._audit.stages import pipeline
from mechtrace_attribution._interface import Snapshot
from tests.helpers import cli, rows, script

OLD, NEW = "Expenses go on form A-17.", "Expenses go on form B-42."


@pytest.fixture
def stale(story):
    """A story whose last run read an old value, and prompted with it in other words."""
    story.write("form", OLD)
    story.write("form", NEW)
    story.last = story.act(hits={"form": OLD}, prompt="Known: for expenses, form A-17", output="A-17")
    return story


@pytest.fixture
def steps():
    """Gives the names of the SQL steps that have run since it was last called."""
    with mock.patch.object(Database, "execute", autospec=True, side_effect=Database.execute) as execute:

        def since():
            names = {call.args[1] for call in execute.call_args_list}
            execute.reset_mock()
            return names

        yield since


def test_no_command_analyses_a_store_that_has_not_changed(stale, tmp_path):
    ma.open(stale.store).audit()
    commands = [("audit",), ("show", stale.last), ("sql", "from uses"), ("scores",), ("drift",)]
    commands += [("report", tmp_path / "r.html"), ("export", tmp_path / "r.jsonl")]
    with mock.patch.object(pipeline, "update", None):
        for words in commands:
            cli(*words, "--store", stale.store)
        assert ma.prune(stale.store, older_than=timedelta(days=20_000), dry_run=True).runs == 0


@pytest.mark.parametrize(
    ("query", "analyses"),
    [
        ("select count(*) from spans where name like '%findings%'", False),
        ("with mine as (from Runs) select reads, writes from mine", False),
        ("select 42", False),
        ('select count(*) from "FINDINGS"', True),
        ("from query_table('uses')", True),
        ("show tables", True),
    ],
)
def test_a_query_has_the_store_analysed_only_if_it_needs_that(stale, query, analyses):
    assert rows(stale.store, query)
    assert (stale.store / "derived").exists() == analyses


def test_a_misspelt_view_is_told_the_right_ones(stale):
    with pytest.raises(ma.MechtraceError, match=r"The views are: .*findings"):
        rows(stale.store, "from fndings")


def test_a_prompt_is_searched_once(stale, steps):
    def delivered(**rules):
        return ma.open(stale.store, **rules).sql("select delivered from uses order by read_time").rows()

    assert delivered() == [(True,)]
    assert {"prompts/search", "prompts/search_terms"} <= steps()
    stale.idle(1)
    assert delivered() == delivered(grace=1) == [(True,)]
    assert {"scopes/10_uses", "prompts/search"} & steps() == {"scopes/10_uses"}
    stale.act(hits={"form": NEW}, prompt="Nothing is known.")
    assert delivered() == [(True,), (False,)]


def test_each_setting_of_the_rules_keeps_its_own_analysis(stale, steps):
    for grace in (3, 1):
        stale.findings(grace=grace)
    steps()
    for grace in (3, 1):
        stale.findings(grace=grace)
    assert "scopes/01_spans" not in steps()


def test_a_mapping_is_the_same_in_another_process(stale):
    (stale.store / "mapping.yaml").write_text(
        "tools:\n  notes: {kind: memory_write, when: {op: [add, put, set]}, key: title, content: body}\n"
    )
    for seed in "12":
        program = "import sys, mechtrace_attribution as ma; print(ma.open(sys.argv[1])._current().inputs.key)"
        done = script(program, stale.store, env={"PYTHONHASHSEED": seed})
        assert done.stdout.strip() == ma.open(stale.store)._current().inputs.key


def test_a_snapshot_outlasts_one_update_and_is_withdrawn_by_the_next(stale):
    snapshot = Snapshot(ma.open(stale.store))
    snapshot.analyse()
    stale.idle(1)
    stale.findings()
    assert (snapshot.is_withdrawn(), snapshot.audit().runs) == (False, 3)
    stale.idle(1)
    stale.findings()
    assert snapshot.is_withdrawn()


def test_the_analysis_may_be_deleted_under_an_open_store(stale):
    opened = ma.open(stale.store)
    before = opened.audit().findings
    shutil.rmtree(stale.store / "derived")
    assert opened.audit().findings.equals(before)


def test_two_updates_at_once_agree(stale):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: stale.findings(), range(2))
    assert first == second != []
    assert len(list(stale.store.glob("derived/bucket-*"))) == 1


def test_a_reader_from_before_a_forget_stores_nothing(stale):
    earlier = ma.open(stale.store)._current()
    ma.forget(stale.store, scope="u")
    with pytest.raises(derived.Outdated):
        earlier.analyse()
    assert not (stale.store / "derived").exists()


def test_a_change_that_breaks_no_query_is_noticed(stale):
    before = stale.findings()
    [file] = stale.store.glob("derived/totals-*/findings.parquet")
    pl.read_parquet(file).with_columns(evidence=pl.lit("garbled")).write_parquet(file)
    assert stale.findings() == before


def test_a_damaged_analysis_stops_no_forget(stale):
    stale.findings()
    next(stale.store.glob("derived/bucket-*/links.parquet")).write_bytes(b"x")
    assert ma.forget(stale.store, scope="u", dry_run=True).runs == ma.forget(stale.store, scope="u").runs == 3


def test_a_linked_folder_keeps_what_else_it_holds(stale, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "notes.txt").write_text("mine")
    (stale.store / "derived").symlink_to(elsewhere)
    assert stale.findings()
    ma.forget(stale.store, scope="u")
    assert [path.name for path in elsewhere.iterdir()] == ["notes.txt"]


def test_a_late_reader_leaves_a_newer_analysis_alone(stale):
    earlier = Snapshot(ma.open(stale.store))
    stale.idle(1)
    stale.findings()
    assert earlier.audit().runs == 3
    assert derived.current(ma.open(stale.store)._current().inputs) is not None

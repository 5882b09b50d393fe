import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span, TracesData

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._export._otlp import put_attributes
from mechtrace_attribution._store import ingest
from mechtrace_attribution._store.manifest import Manifest
from tests.helpers import cli_json, deliver, rows


def batch(number=1, name="s", end=2, **attributes):
    made = TracesData()
    span = made.resource_spans.add().scope_spans.add().spans.add(name=name, trace_id=b"t" * 16)
    span.span_id, span.start_time_unix_nano, span.end_time_unix_nano = number.to_bytes(8), 1, end
    put_attributes(span.attributes, attributes)
    return made


def names(store):
    return sorted(name for (name,) in rows(store, "select name from spans"))


WRITER = """
import sys, time, mechtrace as mt
mt.init(sys.argv[1])
for n in range(300):
    with mt.run(scope=sys.argv[2]):
        with mt.memory_read(key="k") as read:
            read.returned(str(n - 1) if n else None)
        with mt.memory_write(key="k", content=str(n)):
            time.sleep(0.01)
"""


def test_eight_processes_write_while_others_audit(tmp_path):
    store = ma.open(tmp_path / "s", create=True)
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, store.path, f"u{n}"]) for n in range(7)]
    rival = "import sys, mechtrace_attribution as ma\nfor _ in range(25): ma.open(sys.argv[1]).runs()"
    others = [*writers, subprocess.Popen([sys.executable, "-c", rival, store.path])]
    counts = []
    while len(others) < 9 or any(process.poll() is None for process in others):
        audit = store.audit()
        assert audit.findings.is_empty()
        counts.append(audit.spans)
        # The last writer starts late, so that some audit sees a part, however slow audits are.
        if len(others) < 9 and (audit.spans or len(counts) > 100):
            others.append(subprocess.Popen([sys.executable, "-c", WRITER, store.path, "u7"]))
    assert [process.returncode for process in others] == [0] * 9
    assert counts == sorted(counts)
    assert any(0 < count < 7200 for count in counts)
    assert store.sql("select count(*), count(distinct span_id) from spans").row(0) == (7200, 7200)


def test_of_two_copies_the_newer_importers_wins_then_the_later_one(tmp_path):
    newer = {"mechtrace.import.revision": 2}
    for copy, expected in [
        (batch(name="first"), "first"),
        (batch(name="retry"), "first"),
        (batch(name="later", end=9), "later"),
        (batch(name="newer", end=3, **newer), "newer"),
        (batch(name="latest", end=99), "newer"),
    ]:
        deliver(tmp_path / "s", [copy, batch(2, "bystander")])
        assert names(tmp_path / "s") == ["bystander", expected]


def test_small_segments_are_merged_and_the_inbox_emptied(tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "_READER_GRACE_SECONDS", 0)
    for number in range(20):
        deliver(tmp_path / "s", [batch(number + 1)])
        ma.open(tmp_path / "s")
    assert len(list((tmp_path / "s" / "segments").iterdir())) < 8
    assert list((tmp_path / "s" / "inbox").iterdir()) == []
    assert len(names(tmp_path / "s")) == 20


def test_a_torn_frame_waits_for_a_live_writer(store):
    mt.step("whole")(print)()
    mt.step("torn")(print)()
    [path] = (store / "inbox").iterdir()
    data = path.read_bytes()
    path.write_bytes(data[:-5])
    assert names(store) == ["whole"]
    path.write_bytes(data)
    assert names(store) == ["torn", "whole"]
    assert not (store / "set-aside").exists()


@pytest.mark.parametrize(("damage", "kept"), [("torn", ["a", "b"]), ("flipped", ["a", "c"])])
def test_a_dead_writers_damaged_file_is_set_aside_and_the_rest_kept(tmp_path, caplog, damage, kept):
    deliver(tmp_path / "s", [batch(n, name) for n, name in enumerate("abc", 1)])
    [path] = (tmp_path / "s" / "inbox").iterdir()
    data = bytearray(path.read_bytes())
    if damage == "torn":
        del data[-5:]
    else:
        data[len(data) // 2] ^= 1
    path.write_bytes(data)
    assert names(tmp_path / "s") == kept
    assert (tmp_path / "s" / "set-aside" / path.name).read_bytes() == data
    assert "set-aside" in caplog.text


@pytest.mark.parametrize("step", [(Manifest, "save"), (Path, "unlink"), (ingest, "merge_small")])
def test_a_fold_stopped_at_any_step_loses_and_doubles_nothing(tmp_path, monkeypatch, step):
    def killed(*args, **kwargs):
        raise KeyboardInterrupt

    deliver(tmp_path / "s", [batch(1, "a")])
    ma.open(tmp_path / "s")
    deliver(tmp_path / "s", [batch(1, "a again", end=5), batch(2, "b")])
    with monkeypatch.context() as patched:
        patched.setattr(*step, killed)
        with pytest.raises(KeyboardInterrupt):
            ma.open(tmp_path / "s")
    deliver(tmp_path / "s", [batch(3, "c")])
    assert names(tmp_path / "s") == ["a again", "b", "c"]


def test_what_has_no_column_is_kept_too(tmp_path):
    records = '[{"id": "m", "content": {"a": 1}, "score": 0.5}]'
    odd = {"raw": b"\xff", "nan": math.nan, "list": [1, "a"], "gen_ai.memory.records": records}
    sent = batch(**odd, **{"gen_ai.request.model": 7})
    library = sent.resource_spans[0].scope_spans[0]
    library.scope.name, library.spans[0].trace_state = "lib", "a=b"
    library.spans[0].events.add(name="event")
    deliver(tmp_path / "s", [sent])
    ma.open(tmp_path / "s")
    row = pl.read_parquet(tmp_path / "s" / "segments").row(0, named=True)
    assert json.loads(row["attributes"]) == {
        "list": [1, "a"],
        "gen_ai.memory.records": records,
        "gen_ai.request.model": 7,
    }
    rest = Span.FromString(row["rest"])
    assert ([pair.key for pair in rest.attributes], rest.trace_state, rest.events[0].name) == (
        ["raw", "nan"],
        "a=b",
        "event",
    )
    assert ResourceSpans.FromString(row["envelope"]).scope_spans[0].scope.name == "lib"


def test_a_store_of_a_newer_format_is_refused_and_untouched(tmp_path):
    (tmp_path / "s").mkdir()
    (tmp_path / "s" / "format").write_text("2\n")
    mt.init(tmp_path / "s")
    mt.step("s")(print)()
    with pytest.raises(ma.MechtraceError, match="upgrade"):
        ma.open(tmp_path / "s")
    assert [path.name for path in (tmp_path / "s").iterdir()] == ["format"]


def test_segments_are_never_swept_for_want_of_a_manifest(tmp_path):
    deliver(tmp_path / "s", [batch()])
    ma.open(tmp_path / "s")
    (tmp_path / "s" / "manifest.json").unlink()
    deliver(tmp_path / "s", [batch(2)])
    with pytest.raises(ma.MechtraceError, match=r"manifest\.json is missing"):
        ma.open(tmp_path / "s")
    assert len(list((tmp_path / "s" / "segments").iterdir())) == 1


def test_a_folder_name_is_not_a_pattern(tmp_path):
    deliver(tmp_path / "it's [a]=*", [batch()])
    deliver(tmp_path / "it's [a]=*", [batch(2)])
    assert names(tmp_path / "it's [a]=*") == ["s", "s"]


def test_the_format_1_store_opens_whole(tmp_path):
    """The demo wrote it, half in a segment and half still in the inbox. Never regenerate it."""
    store = ma.open(shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "s"))
    audit = store.audit()
    assert (audit.runs, audit.spans, audit.writes, audit.reads, audit.incomplete_runs) == (44, 362, 16, 92, 0)
    assert {("stale_read", "alice", "expense-form"), ("never_read", "bob", "page-duty-engineer")} <= set(
        audit.findings.select("kind", "scope", "key").rows()
    )
    forms = store.sql(
        "select content from versions where scope = 'alice' and key = 'expense-form' order by since"
    )
    assert forms["content"].to_list() == ["My expense form is A-17.", "My expense form is B-42."]


def test_saved_results_triage_and_catalogues_of_format_1_open_whole(tmp_path):
    """Never regenerate it."""
    folder = shutil.copytree(Path(__file__).parent / "format-1-results", tmp_path / "s")
    store = ma.open(folder)
    [finding] = cli_json("audit", "--store", folder)["findings"]
    assert (finding["evidence"], finding["triage"], finding["note"]) == (
        "confirmed",
        "ignored",
        "Known cache",
    )
    [experiment], [verdict] = store.experiments(), store.verdicts()
    assert experiment.families.select("name", "verdict", "delta").rows() == [("expense-form", "supported", 1)]
    assert len(ma.open(experiment.path).sql("from runs")) == len(experiment.episodes)
    assert ([culprit.key for culprit in verdict.culprits], verdict.reruns) == (["form"], 10)
    assert store.sql("select distinct len(tools) from catalogues").item() == 60

"""What an ingest makes of odd spans, and how little of a large store it touches."""

import json
import math

import pyarrow as pa
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, Span, TracesData

from mechtrace._capture._content import content_hash
from mechtrace._export._otlp import put_attributes
from mechtrace_attribution._store import segments
from mechtrace_attribution._store.ingest import up_to_date
from mechtrace_attribution._store.manifest import Manifest
from mechtrace_attribution._store.rows import table_of
from tests.faults.stores import files_of, frame, held, named, with_segments
from tests.helpers import deliver

HASH = "0123456789abcdef"
RECORDS = "gen_ai.memory.records"
TRACED = {"id": 'é"\n\0', "hash": HASH, "words": 1, "content": "a\\b"}


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def payload(*pairs):
    batch = TracesData()
    span = batch.resource_spans.add().scope_spans.add().spans.add()
    for key, value in pairs:
        put_attributes(span.attributes, {key: value})
    return batch.SerializeToString()


# Attributes, the columns they fill, what stays in the JSON, and the keys that stay in `rest`.
ODD = [
    ([], {}, None, []),
    ([("mechtrace.input", "")], {"input": ""}, None, []),
    ([("mechtrace.input", "é" * 20_000)], {"input": "é" * 20_000}, None, []),
    ([("mechtrace.input", 1)], {}, {"mechtrace.input": 1}, []),
    ([("mechtrace.run.reads", "1")], {}, {"mechtrace.run.reads": "1"}, []),
    ([("mechtrace.run.reads", True)], {}, {"mechtrace.run.reads": True}, []),
    ([("mechtrace.run.reads", -(2**63))], {"run_reads": -(2**63)}, None, []),
    ([("mechtrace.score", 1)], {"score": 1.0}, {"mechtrace.score": 1}, []),
    ([("mechtrace.score", 1e16)], {"score": 1e16}, None, []),
    ([("mechtrace.score", math.inf), ("mechtrace.score", 0.5)], {"score": 0.5}, None, ["mechtrace.score"]),
    ([("a", "1"), ("", "2"), ("a", "3"), ("k" * 200, [b"x"])], {}, {"a": "1", "": "2"}, ["a", "k" * 200]),
    ([('"\n', "\x1f\\😀"), ("b", [1.5, "x"])], {}, {'"\n': "\x1f\\😀", "b": [1.5, "x"]}, []),
    ([("gen_ai.memory.record.id", 7)], {"key": "7"}, {"gen_ai.memory.record.id": 7}, []),
    ([("gen_ai.skill.name", "s")], {}, {"gen_ai.skill.name": "s"}, []),
    (
        [("gen_ai.skill.name", "s"), ("mechtrace.kind", "skill_read")],
        {"key": "s", "kind": "skill_read"},
        None,
        [],
    ),
    ([(RECORDS, "[]")], {"records": []}, None, []),
    ([(RECORDS, compact([TRACED]))], {"records": [TRACED]}, None, []),
    ([(RECORDS, json.dumps([TRACED]))], {"records": [TRACED]}, None, []),
    *(
        ([(RECORDS, text)], columns, {RECORDS: text}, [])
        for text, columns in [
            ("[1]", {}),
            ("[" * 5000, {}),
            (compact([TRACED | {"words": 2**31}]), {"records": [TRACED]}),
            ('[{"id":"\\ud800"}]', {"records": [{"id": "\\ud800"}]}),
            ('[{"content":"x"}]', {"records": [{"content": "x", "hash": content_hash("x"), "words": 1}]}),
        ]
    ),
]


def filled(row):
    return {name: value for name, value in row.items() if value is not None}


@pytest.mark.parametrize("together", [False, True])
def test_each_attribute_is_kept_once_where_it_fits(together):
    payloads = [payload(*pairs) for pairs, *_ in ODD]
    table = table_of(b"".join(payloads)) if together else pa.concat_tables(map(table_of, payloads))
    [bare] = table_of(payload()).to_pylist()
    for row, (_, columns, left, others) in zip(table.to_pylist(), ODD, strict=True):
        assert [pair.key for pair in Span.FromString(row["rest"]).attributes] == others
        row |= {"rest": b"", "records": row["records"] and list(map(filled, row["records"]))}
        assert row == bare | columns | {"attributes": left and compact(left)}


def test_each_span_has_its_own_resource_and_library():
    def group(host, **libraries):
        scopes = [{"scope": {"name": name}, "spans": [{}] * count} for name, count in libraries.items()]
        pair = {"key": "host.name", "value": {"string_value": host}}
        return {"resource": {"attributes": [pair]}, "scope_spans": scopes}

    groups = [group("a", x=2, y=0, z=1), group("none"), group("b", x=1), group("a", x=2, y=0, z=1)]
    rows = table_of(TracesData(resource_spans=groups).SerializeToString()).to_pylist()
    found = [
        row["host"] + ResourceSpans.FromString(row["envelope"]).scope_spans[0].scope.name for row in rows
    ]
    assert found == ["ax", "ax", "az", "bx", "ax", "ax", "az"]


def test_a_fold_reads_only_the_segments_that_hold_a_copy(tmp_path, monkeypatch):
    paths, read, copies_in = with_segments(tmp_path / "s", 4), [], segments._copies_in
    monkeypatch.setattr(segments, "_copies_in", lambda path, ids: read.append(path) or copies_in(path, ids))
    deliver(tmp_path / "s", [frame(40, 41)])
    up_to_date(tmp_path / "s")
    assert read == []
    deliver(tmp_path / "s", [frame(25, 42, name="later", lasts=10**18), frame(42)])
    assert held(tmp_path / "s") == named(25, 42, name="later") + named(*set(range(42)) - {25})
    assert read == [paths[2]]


@pytest.mark.parametrize("arriving", [1, 300])
def test_a_copy_is_found_among_few_or_many_new_spans(tmp_path, arriving):
    with_segments(tmp_path / "s", 2, size=100)
    deliver(tmp_path / "s", [frame(7, *range(200, 200 + arriving))])
    assert held(tmp_path / "s") == named(*range(200 + arriving))


def test_merging_rewrites_a_span_only_a_few_times(tmp_path, monkeypatch):
    manifest, written, write = Manifest(), [], segments.write_segment
    spans = table_of(frame(*range(1100)).SerializeToString())
    monkeypatch.setattr(
        segments, "write_segment", lambda *given: written.append(len(given[2])) or write(*given)
    )
    write(tmp_path, manifest, spans[:1000])
    for number in range(1000, 1100):
        write(tmp_path, manifest, spans[number : number + 1])
        segments.merge_small(tmp_path, manifest)
        assert len(manifest.segments) < 16
    assert sum(manifest.segments.values()) == 1100
    assert sum(written) < 100 * math.log2(100) / 2


def test_a_store_with_nothing_new_is_not_written_to(tmp_path):
    with_segments(tmp_path / "s", 2)
    (tmp_path / "s" / "lock").unlink(missing_ok=True)
    before = files_of(tmp_path / "s")
    assert held(tmp_path / "s") == named(*range(20))
    assert files_of(tmp_path / "s") == before

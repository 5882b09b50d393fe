"""`mechtrace export` to files: what comes back, and what is attached."""

import dataclasses
import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict, ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._export.api import export
from mechtrace_attribution._importers import otlp
from mechtrace_attribution._store import reruns
from tests.helpers import cli, cli_json, deliver, inbox_batches, rows
from tests.otlp.servers import span


def spans_in(batches):
    """Each span with its resource and scope, as plain data with attributes in order of key."""
    found = {}
    for group in (group for batch in batches for group in batch.resource_spans):
        for library in group.scope_spans:
            for one in library.spans:
                one.attributes.sort(key=lambda pair: pair.key)
                parts = map(MessageToDict, (one, group.resource, library.scope))
                found[one.span_id.hex()] = (*parts, group.schema_url, library.schema_url)
    return found


def read(path):
    return spans_in(otlp._protobuf_batches(Path(path)))


def audit_of(store):
    audit = ma.open(store).audit()
    return dataclasses.replace(audit, findings=audit.findings.to_dicts())


@pytest.fixture
def stale(story):
    story.write("city", "Oslo")
    story.write("city", "Zürich")
    return story.read("city", "Oslo")


def test_what_came_in_goes_out(story):
    story.write("k", "naïve \u2028 text")
    story.search([{"id": "k", "text": "naïve \u2028 text"}])
    with mt.run(scope="u", labels={"arm": "a"}), mt.skill_read("deploy") as skill:
        skill.returned("steps")
    values = {
        "mechtrace.score": {"intValue": 1},
        "gen_ai.request.model": {"boolValue": False},
        "gen_ai.memory.record.id": {"intValue": 7},
        "gen_ai.memory.records": {"stringValue": '[{"id": 7, "extra": true}]'},
        "empty": {"stringValue": ""},
        "whole": {"doubleValue": 2.0},
        "nan": {"doubleValue": "NaN"},
        "bytes": {"bytesValue": "AP8="},
        "list": {"arrayValue": {"values": [{"intValue": -(2**63)}, {"arrayValue": {}}, {}]}},
        "map": {"kvlistValue": {"values": [{"key": "k", "value": {"kvlistValue": {}}}]}},
    }
    pairs = [{"key": key, "value": value} for key, value in [*values.items(), ("whole", {"intValue": 3})]]
    foreign = span("odd", kind=3, flags=257, trace_state="a=b", dropped_events_count=4)
    foreign.links.add(trace_id=b"t" * 16, span_id=b"s" * 8)
    status = {"code": 2, "message": "no"}
    ParseDict(
        {"attributes": pairs, "events": [{"name": "e", "attributes": pairs}], "status": status}, foreign
    )
    library = {"scope": {"name": "lib", "version": "1"}, "schema_url": "s", "spans": [foreign]}
    batch = TracesData(resource_spans=[{"scope_spans": [library], "schema_url": "r"}])
    ParseDict({"attributes": pairs}, batch.resource_spans[0].resource)
    deliver(story.store, [batch])
    came_in = spans_in(inbox_batches(story.store))

    export("out.jsonl", story.store)
    written = json.loads(Path("out.jsonl").read_bytes())["resourceSpans"][-1]["scopeSpans"][0]["spans"][0]
    assert (written["kind"], written["links"][0]["spanId"]) == (3, (b"s" * 8).hex())
    assert ma.import_logs("out.jsonl", "copy").problems == []
    export("out.pb", "copy")
    assert read("out.pb") == came_in


def test_findings_are_attached_once_and_the_audit_survives(story, stale):
    before = audit_of(story.store)
    done = cli_json("export", "out.pb", "--store", story.store)
    assert done == {"runs": 3, "spans": 6, "findings": 1, "destination": "out.pb"}
    [marked] = [one for one, *_ in read("out.pb").values() if "events" in one]
    [event] = marked["events"]
    said = {pair["key"]: pair["value"].get("stringValue") for pair in event["attributes"]}
    assert (event["name"], said["mechtrace.finding.kind"]) == ("mechtrace.finding", "stale_read")
    assert said["mechtrace.finding.message"] == before.findings[0]["message"]
    assert re.search(f"mechtrace.findings.*stale_read.*memory_read.*{stale}", str(marked["attributes"]))

    segments = sorted(story.store.glob("segments/*"))
    assert ma.import_logs("out.pb", story.store).spans == 0
    assert sorted(story.store.glob("segments/*")) == segments

    ma.import_logs("out.pb", "copy")
    assert audit_of("copy") == before
    export("again.pb", "copy")
    assert read("again.pb") == read("out.pb")
    assert export("lenient.pb", ma.open("copy", settle=60)).findings == 0
    assert "mechtrace.finding" not in str(read("lenient.pb"))


def test_a_confirmed_finding_is_marked(story, stale):
    culprit = {"channel": "memory", "source": "", "key": "city", "hashes": []}
    culprit |= {"scope": "", "excerpt": None, "findings": [], "effect": 1, "ci": [0.3, 1]}
    verdict = {"question": "blame", "blamed_run": stale, "scope": "u", "culprits": [culprit], "items": 1}
    verdict |= {"outcome": "confirmed", "explanation": "", "reruns": 0, "history": [], "notes": []}
    reruns.save_result(reruns.create(story.store, reruns.BLAME), verdict)
    export("out.pb", story.store)
    [marked] = [one for one, *_ in read("out.pb").values() if "events" in one]
    [event] = marked["events"]
    said = {pair["key"]: pair["value"] for pair in event["attributes"] + marked["attributes"]}
    assert said["mechtrace.finding.evidence"] == {"stringValue": "confirmed"}
    assert said["mechtrace.findings.confirmed"]["arrayValue"]["values"] == [said["mechtrace.finding.id"]]
    ma.import_logs("out.pb", "copy")
    assert ma.open("copy").audit().findings["evidence"].to_list() == ["confirmed"]


def test_a_slice_has_whole_runs(story):
    early, other = story.write("k", "1"), story.write("k", "1", user="o'x")
    with mt.run(scope="u") as late:
        with mt.memory_write(key="k", content="2"):
            pass
        story.wait(86_400)
    opened, midway = ma.open(story.store), datetime.fromtimestamp(story.now / 1e9 - 60, UTC)
    for number, (choice, expected) in enumerate(
        [({"scope": "o'x"}, [other]), ({"since": midway}, [late.id]), ({"runs": [early[:9]]}, [early])]
    ):
        assert export("out.pb", opened, **choice).runs == 1
        ma.import_logs("out.pb", f"s{number}")
        assert rows(f"s{number}", "select run_id from spans") == [(run,) for run in expected * 2]


def test_what_cannot_be_done_is_named_and_leaves_files_alone(story):
    story.idle(1)
    Path("kept.pb").write_text("kept")
    for cause, *arguments in (
        ("--endpoint",),
        (".jsonl", "out.csv"),
        ("not both", "kept.pb", "--endpoint", "http://127.0.0.1:0"),
        ("no run matches", "kept.pb", "--scope", "nobody"),
        ("no run has the id", "kept.pb", "--run", "zzz"),
        ("cannot write", "missing/out.pb"),
        ("must be a URL", "--endpoint", "ftp://127.0.0.1:0"),
        ("grpc or http/protobuf", "--protocol", "udp"),
        ("NAME=VALUE", "--header", "secret"),
    ):
        assert cause in cli("export", "--store", story.store, *arguments, status=2).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["kept.pb", "store"]
    assert Path("kept.pb").read_text() == "kept"


@pytest.mark.samples
def test_the_sample_logs_give_the_same_audit_after_a_round_trip(sample_logs):
    ma.import_logs([sample_logs / name for name in ("claude-code", "otlp", "hermes/scripted-staging")], "s")
    export("out.jsonl", "s")
    assert ma.import_logs("out.jsonl", "copy").problems == []
    assert audit_of("copy") == audit_of("s")

"""A small valid input for each reader, and how it is read."""

import csv
import functools
import gzip
import io
import json
import sqlite3
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import yaml
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import mechtrace_attribution as ma
from mechtrace import _mapping
from mechtrace_attribution import _gate
from mechtrace_attribution._audit.mapped import mapping_of
from mechtrace_attribution._compare.files import read_files
from mechtrace_attribution._compare.rows import Layout
from mechtrace_attribution._experiments import suite
from mechtrace_attribution._importers import importer, otlp
from mechtrace_attribution._importers.job import Job
from mechtrace_attribution._paths import reference
from tests.attribution.compare import test_harnesses as harnesses
from tests.attribution.importers.logs import MEMORY, Home, Transcript
from tests.attribution.importers.other_logs import (
    EXAMPLES,
    Claw,
    Rollout,
    claw_database,
    patch,
    step,
    trajectory,
)
from tests.attribution.importers.test_otlp import request, span
from tests.faults import mutation
from tests.faults.mutation import as_json, as_lines, as_yaml


class Input(NamedTuple):
    file: str
    value: Any
    encode: Callable[[Any], bytes]
    read: Callable[[Path], Any] | None = None  # None for a log

    def mutant(self, rng):
        if rng.random() < 0.3:
            return mutation.of_bytes(self.encode(self.value), rng)
        if isinstance(self.value, TracesData):
            return mutation.of_message(self.value, rng)
        return self.encode(mutation.of_value(self.value, rng))


def _plain(value):
    return json.loads(json.dumps(value))


def _claude_code():
    log = Transcript("a").loads("index").user().call("Write", file_path=f"{MEMORY}/a.md", content="c")
    log.call(
        "Edit", details={"originalFile": "c"}, file_path=f"{MEMORY}/a.md", old_string="c", new_string="d"
    )
    log.call("Read", details={"file": {"content": "d"}}, file_path=f"{MEMORY}/a.md").call("Skill", skill="s")
    log.add("attachment", attachment={"type": "skill_listing", "content": "- s: Does it."})
    log.call("Bash", command=f"echo > {MEMORY}/a.md").call("Task", details={"agentId": "b"})
    return log.user(isSidechain=True, agentId="b").reply(usage={"input_tokens": 1}).records


def _hermes_session():
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder)).session("a", ["x"], ["s"])
        home.call("memory", action="replace", old_text="x", content="y")
        home.call(
            "memory", operations=[{"action": "add", "content": "z"}, {"action": "remove", "old_text": "y"}]
        )
        home.call("skill_manage", action="create", name="s", content="---\ndescription: d\n---\nc")
        home.call("skill_manage", action="patch", name="s", old_string="c", new_string="e", replace_all=True)
        home.call("skills_list", {"skills": [{"name": "s"}]}).call("skill_view", {"content": "c"}, name="s")
        home.call(
            "session_search", {"results": [{"session_id": "b", "messages": [{"content": "c"}]}]}, query="q"
        )
        with closing(home.db):
            return json.loads(home.export(Path(folder) / "export").read_text())


def _as_database(session):
    def cell(value):
        if isinstance(value, str):
            return value.encode(errors="surrogatepass") if not value.isascii() else value
        is_plain = (
            value is None or isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63)
        )
        return value if is_plain else as_json(value).decode()

    session = dict(session) if isinstance(session, dict) else {}
    messages = session.pop("messages", None)
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("PRAGMA page_size = 512")
        for table, rows in (
            ("sessions", [session]),
            ("messages", messages if isinstance(messages, list) else []),
        ):
            rows = [row for row in rows if isinstance(row, dict)]
            names = [*dict.fromkeys(n for row in rows for n in row if n.isidentifier() and n.islower())] or [
                "id"
            ]
            db.execute(f"CREATE TABLE {table} ({', '.join(f'[{n}]' for n in names)})")
            cells = [[cell(row.get(name)) for name in names] for row in rows]
            db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(names))})", cells)
        db.commit()
        return db.serialize()


def _otlp():
    state = {"mechtrace.kind": "memory_write", "mechtrace.run.id": "r", "gen_ai.memory.record.id": "k"}
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "save_note"}
    tool |= {
        "gen_ai.tool.call.arguments": '{"title": "k", "body": "Desk 4"}',
        "gen_ai.tool.call.result": "ok",
    }
    model = {
        "openinference.span.kind": "LLM",
        "input.value": '{"messages": [{"role": "user", "content": "a"}]}',
    }
    spans = [
        span(1, **{"mechtrace.kind": "run", "mechtrace.run.id": "r", "mechtrace.run.labels": '{"arm": "a"}'}),
        span(2, 1, **state, **{"gen_ai.memory.records": '[{"id": "k", "content": "Desk 6", "words": 2}]'}),
        span(3, 1, **tool),
        span(4, 3, **model, **{"gen_ai.tool.definitions": json.dumps(TOOLS)}),
    ]
    values = [{"intValue": "3"}, {"doubleValue": 0.5}, {"arrayValue": {"values": [{"boolValue": True}]}}]
    names = ("gen_ai.usage.input_tokens", "mechtrace.run.score", "mechtrace.retires")
    spans[0]["attributes"] += [{"key": key, "value": value} for key, value in zip(names, values, strict=True)]
    spans[3] |= {"events": [{"name": "e", "timeUnixNano": "1"}], "status": {"code": 2, "message": "m"}}
    spans[3]["links"] = [{"traceId": "ab" * 16, "spanId": "cd" * 8}]
    document = _plain(request(*spans))
    document["resourceSpans"][0]["resource"] = {
        "attributes": [{"key": "host.name", "value": {"stringValue": "h"}}]
    }
    return document


def _codex():
    log = Rollout("b", forked_from_id="a").say("developer", "<skills_instructions>\n- s: D. (file: /s)\n")
    log.call("apply_patch", patch("*** Add File: .codex/memories/a.md", "+one"))
    log.call("apply_patch", patch("*** Update File: .codex/memories/a.md", "@@", "-one", "+two"))
    return EXAMPLES["Codex"]() + log.say("user", "<skill><name>s</name>body").records


def _openclaw():
    log = (
        Claw("b").call("read", "one", path="MEMORY.md").call("memory_get", {"text": "one"}, path="MEMORY.md")
    )
    log.call("edit", path="MEMORY.md", edits=[{"oldText": "one", "newText": "two"}])
    return EXAMPLES["OpenClaw"]() + log.call("sessions_history", sessionKey="a").records


def _atif():
    asked = step("Write", refs=[{"trajectory_path": "b.json"}], file_path=f"{MEMORY}/a.md", content="c")
    return [*EXAMPLES["ATIF"](), trajectory("b-cont-1", "claude-code", asked)]


def _packed(records):
    return b"".join(pa.compress(line, "zstd", asbytes=True) for line in as_lines(records).splitlines(True))


def _as_claw_database(records):
    sessions = {"a": records if isinstance(records, list) else [records]}
    with closing(claw_database(":memory:", sessions, lambda record: len(str(record)) > 200)) as db:
        return db.serialize()


def _gzipped(records):
    return gzip.compress(as_lines(records), mtime=0)


def _as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(
        row if isinstance(row, list) else [row] for row in (rows if isinstance(rows, list) else [])
    )
    return text.getvalue().encode(errors="surrogatepass")


def _as_parquet(records):
    """Columns of the types that their values suggest, or else of text."""
    records = [
        record for record in (records if isinstance(records, list) else []) if isinstance(record, dict)
    ]
    columns, file = {}, io.BytesIO()
    for name in {name: None for record in records for name in record if name.isascii()}:
        values = [record.get(name) for record in records]
        try:
            columns[name] = pl.from_arrow(pa.array(values))
        except (pa.ArrowException, OverflowError, ValueError):
            columns[name] = [json.dumps(value) for value in values]
    try:
        pl.DataFrame(columns).write_parquet(file, compression="uncompressed")
    except pl.exceptions.PolarsError:
        return b"PAR1"
    return file.getvalue()


def _as_archive(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in members.items() if isinstance(members, dict) else ():
            archive.writestr(zipfile.ZipInfo(ascii(name)[1:-1] or "a"), as_json(value), zipfile.ZIP_DEFLATED)
    return file.getvalue()


def imported(path):
    """The format, batches and problems of an import, without its ingest and count."""
    job, (probe, trouble) = Job(), importer.probe_of(path)
    if (format := importer.format_of(probe)) is None:
        return None, [], trouble
    return format, list(format.read([probe], job)), job.problems


def results(path, **layout):
    return read_files(path, Layout(**layout), [])


def _mapped(path):
    tools = mapping_of(path.parent)
    return [
        tools.operation(tool, {"title": "k", "action": "add"}, '{"notes": [{"title": "k"}]}')
        for tool in tools.rules
    ]


def _catalogue(path):
    (before := path.with_name("before.json")).write_bytes(as_json(TOOLS))
    return ma.compare_catalogues(before, path)


def _baseline(path):
    entries = _gate.load_baseline(path)
    _gate.save_baseline(path.with_name("saved.json"), entries, _gate.Gate([], [], [], [], 0, [], []))
    return entries


_CITY = {"type": "string", "enum": ["Oslo", "Tromsø"], "description": "A city.", "pattern": "^[A-Z]"}
_SCHEMA = {
    "type": "object",
    "properties": {
        "city": _CITY,
        "days": {"$ref": "#/$defs/days"},
        "tags": {"type": "array", "items": _CITY},
    },
    "required": ["city"],
    "$defs": {"days": {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}], "default": 1}},
}
TOOLS = _plain(
    [
        {
            "type": "function",
            "function": {"name": "weather", "description": "The weather.", "parameters": _SCHEMA},
        },
        {
            "name": "book",
            "description": "Books a desk.",
            "inputSchema": {"properties": {"desk": {"type": "string"}}},
        },
    ]
)
_SUITE = """
families:
  - name: form
    capability: update
    channel: memory
    min_writes: 1
    tools: {domain: [a, b]}
    episodes:
      - {stage: learn, prompt: Use form A-17 in Tromsø}
      - {stage: eval, prompt: Which form, expect: [[A-17, A17]], reject: B-42, distance: far}
      - {stage: eval, prompt: Book it, call: {tool: book, arguments: {desk: [4, {a: b}]}}}
"""
_REFERENCE = """
tasks: {refund: [find, pay]}
tools: {look: [find], both: {steps: [find, pay], cost: 1.5, all_or_nothing: true}}
catalogues: {small: [look]}
"""
MAPPING = """
tools:
  save_note: {kind: memory_write, key: title, content: body, source: notes}
  find_notes: {kind: memory_read, query: q, hits: result.notes, key: title, complete: true, empty: Nothing}
  memory: [{kind: memory_write, when: {action: [add]}, items: notes}, {kind: memory_delete, clear: true}]
"""
_ROWS = [
    {"task": task, "arm": arm, "trial": 1, "score": score, "info": {"output": "Tromsø"}}
    for task, arm, score in (("x", "a", 1), ("x", "b", 0.5), ("y", "a", 0), ("y", "b", 1))
]
_SAMPLES = harnesses.samples("C", None)
_TOTALS = {"reward_stats": {"reward": {"1.0": ["x__1"]}}, "exception_stats": {"Cancelled": ["z__4"]}}
_SAID = [{"role": "assistant", "content": "Done"}]
_graded = functools.partial(results, with_outputs=True)

OTLP = _otlp()
[PROTOBUF] = otlp.from_json(OTLP, [])
LOGS = {
    "Claude Code": Input("log.jsonl", _plain(_claude_code()), as_lines),
    "Codex": Input("log.jsonl", _codex(), as_lines),
    "OpenClaw": Input("log.jsonl", _openclaw(), as_lines),
    "OpenClaw, gzip": Input("log.jsonl.gz", _openclaw(), _gzipped),
    "OpenClaw, SQLite": Input("openclaw-agent.sqlite", _openclaw(), _as_claw_database),
    "DeepSeek Harness": Input("log.jsonl", _plain(EXAMPLES["DeepSeek Harness"]()), as_lines),
    "DeepSeek Harness, zstd": Input("log.jsonl.zstd", _plain(EXAMPLES["DeepSeek Harness"]()), _packed),
    "Hermes Agent": Input("log.jsonl", [_hermes_session()], as_lines),
    "Hermes Agent, SQLite": Input("state.db", _hermes_session(), _as_database),
    "ATIF": Input("log.jsonl", _atif(), as_lines),
    "message list": Input("log.json", {"messages": EXAMPLES["message list"](), "tools": TOOLS[1:]}, as_json),
    "OpenInference": Input("log.json", EXAMPLES["OpenInference"](), as_json),
    "OTLP": Input("log.json", OTLP, as_json),
    "OTLP, protobuf": Input("log.pb", PROTOBUF, TracesData.SerializeToString),
}
FILES = {
    "CSV": Input("a.csv", [list(_ROWS[0])[:4], *(list(row.values())[:4] for row in _ROWS)], _as_csv, results),
    "JSON": Input("a.json", {"rows": _ROWS}, as_json, results),
    "JSON with --rows": Input(
        "a.json", {"a": [{"b": _ROWS}]}, as_json, functools.partial(results, rows="a.b")
    ),
    "JSON Lines": Input("a.jsonl", _ROWS, as_lines, functools.partial(_graded, output="info.output")),
    "Parquet": Input("a.parquet", _ROWS, _as_parquet, functools.partial(_graded, output="info")),
    "Harbor trial": Input("result.json", harnesses.harbor_trial("x", 1, "Timeout"), as_json, results),
    "Harbor job": Input(
        "result.json", {"n_total_trials": 2, "stats": {"evals": {"a__b": _TOTALS}}}, as_json, results
    ),
    "Inspect": Input(
        "a.json", {"status": "success", "eval": {"task": "t"}, "samples": _SAMPLES}, as_json, _graded
    ),
    "Inspect summaries": Input(
        "a.eval", {"header.json": {}, "summaries.json": _SAMPLES}, _as_archive, results
    ),
    "Inspect samples": Input(
        "a.eval", {"header.json": {}, "samples/1.json": _SAMPLES[0]}, _as_archive, _graded
    ),
    "promptfoo": Input(
        "a.json",
        {
            "results": [
                harnesses.promptfoo_result(m, "x", m == "a", promptIdx=0, prompt={"label": m}) for m in "ab"
            ]
        },
        as_json,
        _graded,
    ),
    "tau-bench": Input(
        "a.json", [{"task_id": n, "reward": 1, "traj": _SAID} for n in (1, 2)], as_json, _graded
    ),
    "tau2": Input(
        "a.json",
        {"tasks": [], "simulations": [{"task_id": "1", "reward_info": {"reward": 1}, "messages": _SAID}]},
        as_json,
        _graded,
    ),
    "SWE-bench": Input(
        "a.json", {"resolved_ids": ["x"], "error_ids": ["y"], "incomplete_ids": ["z"]}, as_json, results
    ),
    "suite": Input(
        "a.yaml", yaml.safe_load(_SUITE), as_yaml, functools.partial(suite.load, has_grader=False)
    ),
    "reference": Input("a.yaml", yaml.safe_load(_REFERENCE), as_yaml, reference.load),
    "mapping": Input(_mapping.FILE_NAME, yaml.safe_load(MAPPING), as_yaml, _mapped),
    "catalogue": Input("a.json", {"tools": TOOLS}, as_json, _catalogue),
    "catalogue in JSON Lines": Input("a.jsonl", TOOLS, as_lines, _catalogue),
    "catalogue in YAML": Input("a.yaml", TOOLS, as_yaml, _catalogue),
    "baseline": Input(
        "a.json", {"accepted": [{"id": "ab", "note": "Tromsø"}, {"kind": "stale_read"}]}, as_json, _baseline
    ),
}

"""Past a limit a reader refuses by name, under a cap on memory. Below it, work grows with the input."""

import cProfile
import gzip
import importlib
import json
import pstats
import re
import sqlite3
import struct
import tracemalloc
import zipfile
from contextlib import closing
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import mechtrace_attribution as ma
from mechtrace_attribution import _files, _yaml
from mechtrace_attribution._importers.job import MAX_PROBLEMS
from tests.attribution.importers.logs import MEMORY, Transcript
from tests.attribution.importers.other_logs import (
    Claw,
    Events,
    Rollout,
    exchange,
    flat_span,
    step,
    trajectory,
)
from tests.attribution.importers.test_otlp import request, span
from tests.faults.inputs import FILES, LOGS, imported
from tests.faults.mutation import as_json, as_lines
from tests.helpers import ROOT, script

MIB, GIB = 2**20, 2**30

# The cap is on data, not on address space, of which each thread's allocator reserves much that it never uses.
UNDER_A_CAP = """
    import json, re, resource, sys
    from pathlib import Path
    sys.path.insert(0, sys.argv[1])
    import mechtrace_attribution as ma
    from mechtrace_attribution._receiver.receiver import Receiver, Refusal
    from tests.faults.inputs import FILES, imported
    from tests.faults.mutation import within

    def log(path):
        if problems := imported(path)[2]:
            raise ma.MechtraceError(str(problems[0]))

    def gzipped(path):
        Receiver(Path("store")).accept(path.read_bytes(), encoding="gzip")

    def whole(path):
        path.read_bytes()

    warm = FILES["Parquet"]
    Path(warm.file).write_bytes(warm.encode(warm.value))
    warm.read(Path(warm.file))
    used = int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    resource.setrlimit(resource.RLIMIT_DATA, (used + 2**30, used + 2**30))
    said = {}
    for name, (reader, path) in json.loads(sys.argv[2]).items():
        try:
            with within(20):
                (FILES[reader].read if reader in FILES else globals()[reader])(Path(path))
            said[name] = "read"
        except (ma.MechtraceError, Refusal) as error:
            said[name] = str(error)
        except BaseException as error:
            said[name] = f"raised {error!r}"
    print(json.dumps(said))
"""


def sparse(start=b"", size=4 * GIB):
    def make(path):
        with path.open("wb") as file:
            file.write(start)
            file.truncate(size)

    return make


def holding(data):
    return lambda path: path.write_bytes(data() if callable(data) else data)


def laughs(shape):
    """Each anchor stands for nine of the one before."""
    lines = [f"- &a{n + 1} " + shape.format(", ".join([f"*a{n}"] * 9)) for n in range(30)]
    return "\n".join(["families:", "- &a0 {}", *lines]).encode()


def zstd_bomb():
    return pa.compress(b" " * 16 * MIB, "zstd", asbytes=True) * 256


def archive(method, listed_size, count=1, data=zstd_bomb):
    """The directory says what it is told to, whatever the members hold."""

    def make(path):
        member = data()
        with zipfile.ZipFile(path, "w") as packed:
            for name in ("header.json", *(f"samples/{number}.json" for number in range(count))):
                packed.writestr(name, member)
        whole, at = bytearray(path.read_bytes()), 0
        while (at := whole.find(b"PK\x01\x02", at + 1)) > 0:
            struct.pack_into("<H", whole, at + 10, method)
            struct.pack_into("<I", whole, at + 24, listed_size)
        path.write_bytes(whole)

    return make


def repeated_text(path):
    texts = pa.DictionaryArray.from_arrays(pa.array([0] * 4000, pa.int32()), ["x" * MIB])
    pq.write_table(
        pa.table({"task": texts, "score": [1] * 4000}), path, store_schema=False, compression="zstd"
    )


def many_rows(path):
    pl.select(task=pl.repeat(True, 10_000_001), score=True).write_parquet(path)


def endless_view(path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript("""
            CREATE TABLE messages (id, session_id);
            CREATE VIEW sessions AS
                WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT * FROM n;
        """)


def doubling_edits():
    log = Transcript("a").user().call("Write", file_path=f"{MEMORY}/a.md", content="a")
    edits = [{"old_string": "a", "new_string": "a" * 10, "replace_all": True}] * 40
    return as_lines(log.call("MultiEdit", file_path=f"{MEMORY}/a.md", edits=edits).records)


def long_key_over_many():
    return {"k" * MIB: {str(number): 1 for number in range(5000)}}


def huge_memory_file(path):
    log = LOGS["Hermes Agent, SQLite"]
    path.write_bytes(log.encode(log.value))
    for name in ("memories/MEMORY.md", "skills/.usage.json"):
        (path.parent / name).parent.mkdir()
        sparse()(path.parent / name)


SAID = b'{"role": "user", "content": "a"}\n'
DEEP = b"[" * 1_000_000
LONG = b"families: [&a " + b"x" * 500_000 + b", *a" * 10_000 + b"]"
WIDE_WHEN = (
    b"tools:\n  t: [&r {kind: memory_read, when: {"
    + b"".join(b"a%d: [], " % n for n in range(5000))
    + b"}}"
    + b", *r" * 999
    + b"]"
)
LONG_PATH = b"tools: {t: {kind: memory_read, key: " + b"a." * 40_000 + b"a}}"
# name: the reader, the file's name, how it is made, and what is said of it
CASES = {
    "control": ("whole", "a", sparse(), "raised MemoryError"),
    "line of a log": ("log", "a.jsonl", sparse(SAID, 1200 * MIB), r"a\.jsonl:2: over the limit of 256 MiB"),
    "log in one document": ("log", "a.json", sparse(b"{\n"), r"a\.json: over the limit of 256 MiB"),
    "log in zstd": ("log", "a.jsonl.zst", holding(zstd_bomb), r"a\.jsonl\.zst: over the limit of 256 MiB"),
    "nested line": ("log", "a.jsonl", holding(SAID + DEEP + b"\n"), r"a\.jsonl:2: .* limit of 500 levels"),
    "protobuf": ("log", "a.pb", sparse(b"\n"), r"a\.pb: .*over the limit of 256 MiB"),
    "endless view": ("log", "state.db", endless_view, r"state\.db: not a readable Hermes database"),
    "files beside a log": ("log", "state.db", huge_memory_file, "^read$"),
    "doubling edits": ("log", "a.jsonl", holding(doubling_edits), "^read$"),
    "long attribute name": (
        "log",
        "a.json",
        holding(lambda: as_json([flat_span(1, "LLM", **long_key_over_many())])),
        "^read$",
    ),
    "gzip request": (
        "gzipped",
        "a",
        holding(lambda: gzip.compress(bytes(16 * MIB)) * 256),
        "over the limit of 64 MiB",
    ),
    "results": ("CSV", "a.csv", sparse(b"task,score\n"), r"a\.csv is over the limit of 256 MiB"),
    "nested results": ("JSON", "a.json", holding(DEEP), r"a\.json, line 1: .* limit of 500 levels"),
    "long column name": (
        "JSON",
        "a.json",
        holding(lambda: as_json([{"task": 1, "score": 1} | long_key_over_many()])),
        "^read$",
    ),
    "member": ("JSON", "a.eval", archive(93, GIB), r"a\.eval: samples/0\.json is over the limit of 256 MiB"),
    "members": (
        "JSON",
        "a.eval",
        archive(93, 200 * MIB, 50, bytes),
        r"a\.eval unpacks to more than the limit",
    ),
    "member that lies": ("JSON", "a.eval", archive(93, 10), r"a\.eval is a damaged archive"),
    "bzip2 member": ("JSON", "a.eval", archive(12, 10, data=bytes), r"a\.eval: .* Pack it with deflate"),
    "Parquet rows": ("JSON", "a.parquet", many_rows, r"a\.parquet is over the limit of 10,000,000 rows"),
    "Parquet text": ("JSON", "a.parquet", repeated_text, r"a\.parquet: the column 'task' is over the limit"),
    "baseline": ("baseline", "a.json", sparse(), r"a\.json is over the limit of 64 MiB"),
    "catalogue": ("catalogue", "a.json", sparse(), r"a\.json is over the limit of 64 MiB"),
    "mapping": ("mapping", "mapping.yaml", sparse(), r"mapping\.yaml: .* at most 100,000 bytes"),
    "nested mapping": ("mapping", "mapping.yaml", holding(DEEP[:600]), r"mapping\.yaml: .*nested too deeply"),
    "aliased rules": (
        "mapping",
        "mapping.yaml",
        holding(WIDE_WHEN),
        r"mapping\.yaml:2: .* at most 100 values",
    ),
    "long path": (
        "mapping",
        "mapping.yaml",
        holding(LONG_PATH),
        r"mapping\.yaml:1: .* at most 1,000 characters",
    ),
} | {
    f"{reader}: {name}": (reader, "a.yaml", make, rf"a\.yaml.*{said}")
    for reader in ("suite", "reference", "catalogue")
    for name, make, said in (
        ("size", sparse(), r"over the limit of \d MiB"),
        ("nesting", holding(b"- " * 100_000), "limit of 100 levels"),
        ("alias in itself", holding(b"&a {<<: *a}"), "limit of 100 levels"),
        ("aliases", holding(laughs("[{}]")), "aliases expanded"),
        ("merges", holding(laughs("{{<<: [{}]}}")), "aliases expanded"),
        ("aliased text", holding(LONG), "aliases expanded"),
    )
}


def test_past_a_limit_each_reader_refuses_under_a_cap_on_memory():
    paths = {name: Path(str(number), case[1]) for number, (name, case) in enumerate(CASES.items())}
    for name, path in paths.items():
        path.parent.mkdir()
        CASES[name][2](path)
    given = {name: (CASES[name][0], str(path)) for name, path in paths.items()}
    said = json.loads(script(UNDER_A_CAP, ROOT, json.dumps(given), timeout=600).stdout)
    for path in Path().rglob("*"):
        if path.is_file():  # a copy of the temporary folder would not stay sparse
            path.unlink()
    assert {name: said[name] for name, case in CASES.items() if not re.search(case[3], said[name])} == {}


def test_nesting_up_to_the_limit_is_read():
    def nested(levels):
        return b"[" * levels + b"]" * levels

    assert _files.parse_json(nested(_files.MAX_DEPTH), "a")
    with pytest.raises(ma.MechtraceError, match="nested too deeply"):
        _files.parse_json(nested(_files.MAX_DEPTH + 1), "a")
    path, half = Path("a.yaml"), _yaml.MAX_DEPTH // 2
    for levels in (half, half + 1):  # an alias adds its own levels to those around it
        path.write_bytes(b"[&a " + nested(half) + b", " + nested(levels - 1).replace(b"[]", b"[*a]") + b"]")
        if levels == half:
            assert _yaml.load(path, "file", MIB)
    with pytest.raises(ma.MechtraceError, match="nested too deeply"):
        _yaml.load(path, "file", MIB)


@pytest.mark.parametrize("in_links", [False, True])
def test_an_imported_span_is_never_nested_too_deeply_to_be_folded(in_links):
    spans, value = [], {"stringValue": "a"}
    for number in range(1, 60):
        value = {"arrayValue": {"values": [value]}}
        attributes = {"attributes": [{"key": "k", "value": value}]}
        spans.append(span(number) | ({"links": [attributes]} if in_links else attributes))
    Path("a.json").write_bytes(as_json(request(*spans)))
    _, [batch], problems = imported(Path("a.json"))
    kept = TracesData.FromString(batch.SerializeToString()).resource_spans[0].scope_spans[0].spans
    assert len(kept) > 30
    assert len(kept) + sum("nested too deeply" in problem.message for problem in problems) == len(spans)


def test_a_file_of_bad_lines_lists_only_the_first():
    Path("a.jsonl").write_bytes(SAID + b"x\n" * 3 * MAX_PROBLEMS + SAID)
    _, batches, problems = imported(Path("a.jsonl"))
    assert (len(problems), problems[-1].message) == (
        MAX_PROBLEMS + 1,
        "over 1,000 problems; no more are listed",
    )
    assert "turn 2" in str(batches)


def repeated(log, size):
    for _ in range(size):
        log.call("find", {"q": 1}) if isinstance(log, Rollout) else log.call("find")
    return log.records


def hermes_session(size):
    messages = [
        m | {"timestamp": 1.8e9 + n}
        for n, m in enumerate(exchange("memory", action="add", content="x") * size)
    ]
    return LOGS["Hermes Agent"].value[0] | {"messages": messages}


def each(size, make):
    return [make(f"n{number}") for number in range(size)]


GROWING = {
    "Claude Code": lambda n: repeated(Transcript("a").user(), n),
    "Codex": lambda n: repeated(Rollout("a"), n),
    "OpenClaw": lambda n: repeated(Claw("a"), n),
    "DeepSeek Harness, zstd": lambda n: repeated(Events("a"), n),
    "Hermes Agent": lambda n: [hermes_session(n)],
    "ATIF": lambda n: [trajectory("a", "codex", *each(n, lambda name: step("find", q=name)))],
    "message list": lambda n: exchange() * n,
    "OpenInference": lambda n: [flat_span(number + 1, "TOOL") for number in range(n)],
    "OTLP": lambda n: request(*(span(number + 1, a="b") for number in range(n))),
    "CSV": lambda n: [["task", "score"], *each(n, lambda name: [name, 1])],
    "JSON Lines": lambda n: each(n, lambda name: {"task": name, "score": 1, "info": {"output": "", name: 1}}),
    "Inspect samples": lambda n: {"header.json": {}} | {f"samples/{i}.json": {"id": i} for i in range(n)},
    "suite": lambda n: {
        "families": each(n // 4, lambda name: FILES["suite"].value["families"][0] | {"name": name})
    },
    "reference": lambda n: {
        "tools": dict(each(n, lambda name: (name, name))),
        "tasks": dict(each(n, lambda name: (name, name))),
    },
    "mapping": lambda n: {"tools": dict(each(n, lambda name: (name, {"kind": "memory_read"})))},
    "catalogue": lambda n: each(n, lambda name: {"name": name, "description": f"Finds {name}."}),
    "baseline": lambda n: {"accepted": each(n, lambda name: {"id": name})},
}


@pytest.mark.parametrize("name", GROWING)
def test_below_the_limits_calls_and_memory_grow_with_the_input(name):
    """Calls are counted, because they do not vary as time does."""
    given, costs = (LOGS | FILES)[name], []
    for size in (4, 40, 160):  # the first fills caches
        (path := Path(given.file)).write_bytes(given.encode(GROWING[name](size)))
        tracemalloc.start()
        with cProfile.Profile() as profile:
            (given.read or imported)(path)
        costs.append((pstats.Stats(profile).total_calls, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    assert costs[2][0] < 4.5 * costs[1][0]
    assert costs[2][1] < 6 * costs[1][1]


# A row of docs/limits.md, and the constants behind its figures. A name with no package is the analyzer's.
STATED = """
a memory store | _importers.snapshots.snapshot.MAX_MEMORIES _importers.snapshots.markdown.MAX_TOTAL
a Markdown file, or a version of it in git | _importers.snapshots.markdown.MAX_FILE
a folder's git history | _importers.snapshots.snapshot.MAX_MEMORIES \
_importers.snapshots.markdown.MAX_TOTAL _importers.snapshots.git._SECONDS
the list | _store.quarantined.MAX_BYTES
one text | mt._capture._capture.MAX_TEXT
a key, scope, label or name | mt._capture._capture.MAX_NAME
the hits of one read, or one offer of tools | mt._capture._capture.MAX_RECORDS_TEXT
values from a decorated generator | mt._spans._decorate.MAX_STREAMED
a traced span, encoded | mt._export._inbox.MAX_FRAME
spans waiting for a collector | mt._export._collector._MAX_QUEUED_BYTES
a tool's schema | mt._tools._tool_definitions.MAX_DEPTH
the front matter of a `SKILL.md` | mt._integrations._front_matter._MAX_BLOCK
a request, before or after decompression | _receiver.receiver.MAX_BODY
spans in a request | _receiver.sizes.MAX_SPANS
fields or JSON values in a request | _receiver.sizes.MAX_FIELDS
a received span | _receiver.receiver.MAX_SPAN
HTTP bodies in flight | _receiver.over_http._MAX_BUFFERED
nested messages in OTLP JSON | _importers.otlp.MAX_DEPTH
a line, document, protobuf message or SQLite value | _importers.json_files.MAX_DOCUMENT
a Zstandard log, unpacked | _importers.zstd.MAX_UNPACKED
a memory, usage or metadata file beside a log | _importers.json_files.MAX_BESIDE
ATIF sub-agents | _importers.atif.trajectories.MAX_DEPTH
a Claude Code file after its edits | _importers.claude_code.files.MAX_EDITED
a shell command's variable or folder; its nested scripts | _importers.shell.MAX_VALUE \
_importers.shell._MAX_DEPTH
problems listed for one file | _importers.job.MAX_PROBLEMS
nesting in a log, results, a catalogue or a baseline | _files.MAX_DEPTH
nesting in a suite, reference or catalogue | _yaml.MAX_DEPTH
what their aliases add | _yaml.MAX_ALIASED_VALUES _yaml.MAX_ALIASED_CHARACTERS
a text file, or a member of an archive | _compare.formats.text.MAX_BYTES
an archive's samples, unpacked | _compare.formats.inspect_log.MAX_UNPACKED
a Parquet file | _compare.formats.parquet.MAX_ROWS _compare.formats.parquet.MAX_COLUMN_BYTES
a column's path | _compare.table.MAX_PATH
arms | _compare.paired.MAX_ARMS
a suite | _experiments.suite.MAX_BYTES _experiments.suite_file.MAX_DEPTH
episodes | _experiments.arms._MAX_EPISODES
a reference | _paths.reference.MAX_BYTES _paths.reference.MAX_STEPS
ways in which a task's tools overlap | _paths.cover.MAX_STATES
a catalogue file | _drift.files.MAX_JSON_BYTES _drift.files.MAX_YAML_BYTES _drift.files.MAX_TOOLS
a mapping file | mt._mapping._file.MAX_BYTES mt._mapping._file.MAX_RULES
a rule | mt._mapping._file.MAX_VALUES mt._mapping._file.MAX_STEPS mt._mapping._file.MAX_TEXT
a result that is printed Python, not JSON | mt._mapping._rules._LONGEST_LITERAL
a baseline | _gate.MAX_BASELINE
a note | _triage.MAX_NOTE
`triage.json` | _triage._MAX_BYTES
"""


def test_the_manual_states_the_limits_that_the_code_has():
    def constant(name):
        module, _, name = name.rpartition(".")
        module = re.sub("^mt", "mechtrace", re.sub("^_", "mechtrace_attribution._", module))
        return getattr(importlib.import_module(module), name)

    def figures(text):
        found = re.findall(r"(\d[\d,]*)(?: ([MG]iB))?", text.partition("; 100 in all")[0])  # protobuf's own
        return [
            int(digits.replace(",", "")) * {"": 1, "MiB": MIB, "GiB": GIB}[unit] for digits, unit in found
        ]

    rows = re.findall(r"^\|[^|]*\| (.*?) \| (.*?) \|", (ROOT / "docs/limits.md").read_text(), re.MULTILINE)[
        1:
    ]
    stated = dict(line.split(" | ") for line in STATED.strip().splitlines())
    assert {what: figures(limit) for what, limit in rows} == {
        what: [constant(name) for name in names.split()] for what, names in stated.items()
    }

"""A store that cannot be written to: its disk is full, it is read-only, or a newer version made it."""

import asyncio
import contextlib
import json
import resource
import shutil
from pathlib import Path

import pytest
from mcp.server.mcpserver.exceptions import ToolError
from typer.main import get_command

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._receiver.receiver import Receiver, Refusal
from mechtrace_attribution._store.ingest import up_to_date
from mechtrace_cli._mcp_server import create_server
from mechtrace_cli.main import app
from tests.faults.stores import files_of, frame, held, named, with_segments
from tests.helpers import ROOT, cli, deliver, script

# Root writes whatever a file's mode says, until it gives up its capabilities (capset, version 3).
WITHOUT_PRIVILEGE = """
import ctypes, os, sys
if os.geteuid() == 0:
    assert ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
"""


@contextlib.contextmanager
def files_of_at_most(size):
    """The kernel then fails a write part of the way through, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextlib.contextmanager
def read_only(store):
    modes = {path: path.stat().st_mode for path in (store, *store.rglob("*"))}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)


@pytest.mark.parametrize("step", ["ingest", "merge"])
def test_a_full_disk_is_named_and_nothing_is_lost(tmp_path, step):
    store = tmp_path / "s"
    size = max(path.stat().st_size for path in with_segments(store, 7, size=100))
    deliver(store, [frame(*range(700, 800))])
    committed = (store / "manifest.json").read_bytes()
    for _ in range(2):
        with (
            pytest.raises(ma.MechtraceError, match=r"no room to write .* Nothing was lost"),
            files_of_at_most(size // 2 if step == "ingest" else size * 5 // 4),
        ):
            up_to_date(store)
        assert len(list((store / "segments").iterdir())) == (7 if step == "ingest" else 8)
    assert (store / "manifest.json").read_bytes() == committed
    assert held(store) == named(*range(800))
    assert len(up_to_date(store).segments) == 1


def test_a_disk_that_fills_at_the_commit_loses_nothing(tmp_path):
    with_segments(tmp_path / "s", 1)
    deliver(tmp_path / "s", [frame(3, name="better", lasts=2)])
    (tmp_path / "s" / "manifest.json.draft").symlink_to("/dev/full")
    with pytest.raises(ma.MechtraceError, match="No space left"):
        up_to_date(tmp_path / "s")
    (tmp_path / "s" / "manifest.json.draft").unlink()
    assert held(tmp_path / "s") == ["better 3", *named(*set(range(10)) - {3})]


def test_a_read_only_store_is_audited_with_its_inbox(tmp_path):
    store = shutil.copytree(ROOT / "tests/attribution/store/format-1", tmp_path / "s")
    (tmp_path / "temp").mkdir()
    before = files_of(store)
    program = """
import mechtrace_attribution as ma
store = ma.open(sys.argv[1])
print(store.audit().spans, len(store.runs()), len(os.listdir(os.environ["TMPDIR"])))
try:
    ma.forget(store, scope="alice")
except ma.MechtraceError as error:
    print(error)
"""
    with read_only(store):
        done = script(WITHOUT_PRIVILEGE + program, store, env={"TMPDIR": str(tmp_path / "temp")})
    counts, refusal = done.stdout.splitlines()
    assert (counts, done.stderr) == ("362 44 2", "")  # the ingested inbox, and room to spill
    assert "Permission denied" in refusal
    assert files_of(store) == before
    assert list((tmp_path / "temp").iterdir()) == []


def test_a_read_only_store_says_what_it_leaves_out(tmp_path):
    store = tmp_path / "s"
    emptied = with_segments(store, 2)[0]
    emptied.write_bytes(b"")
    deliver(store, [frame(20)])
    [waiting] = (store / "inbox").iterdir()
    program = """
import pathlib, tempfile
from mechtrace_attribution._store.ingest import up_to_date
for tempfile.tempdir in (sys.argv[1], None):
    print(sum(up_to_date(pathlib.Path(sys.argv[1])).segments.values()))
"""
    before = files_of(store)
    with read_only(store):
        done = script(WITHOUT_PRIVILEGE + program, store)
    assert done.stdout.split() == ["10", "11"]
    assert done.stderr.count(f"{waiting.stat().st_size} bytes of new spans wait") == 1
    assert done.stderr.count(emptied.name) == 2
    assert files_of(store) == before


SUITE = """
families:
  - name: form
    capability: memory
    channel: memory
    episodes:
      - {stage: learn, prompt: "Expenses go on form A-17."}
      - {stage: eval, prompt: "Which form do expenses go on?", expect: ["A-17"]}
"""
# What each command needs besides its store.
ARGUMENTS = {
    "overrule": ["3f9a1c0b7e42"],
    "demo": ["--no-serve"],
    "run": ["python"],
    "import": ["spans.json"],
    "show": ["abcdef"],
    "sql": ["select 1"],
    "experiment": ["suite.yaml", "--agent", "agent:agent"],
    "blame": ["abcdef", "--agent", "agent:agent"],
    "credit": ["abcdef", "--agent", "agent:agent"],
    "case": ["abcdef", "--output", "case.yaml"],
    "serve": ["--port", "0", "--grpc-port", "0"],
    "export": ["out.json"],
    "prune": ["--older-than", "1d"],
    "forget": ["--scope", "u"],
}


@pytest.fixture
def newer(tmp_path):
    store = tmp_path / "s"
    with_segments(store, 1)
    deliver(store, [frame(10)])
    (store / "format").write_text("2\n")
    (store / "lock").unlink(missing_ok=True)
    before = files_of(store)
    yield store
    assert files_of(store) == before


@pytest.mark.parametrize("command", sorted(get_command(app).commands.keys() - {"mcp", "replay"}))
def test_every_command_refuses_a_newer_store(newer, command):
    Path("spans.json").write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": []}]}]}))
    Path("suite.yaml").write_text(SUITE)
    Path("agent.py").write_text("def agent(prompt): return prompt")
    done = cli(command, "--store", newer, *ARGUMENTS.get(command, []), status=2)
    assert "has store format '2'" in done.output


def test_the_mcp_server_answers_that_a_newer_store_is_refused(newer):
    server = create_server(newer)
    with pytest.raises(ToolError, match="upgrade it"):
        asyncio.run(server.call_tool("list_findings", {}))


def test_the_tracer_and_the_receiver_refuse_a_newer_store(newer, caplog):
    mt.init(newer)
    with mt.run(scope="u"), mt.llm("m"):
        mt.tools_offered([{"name": "t", "description": "long " * 2000}])
    assert "upgrade it" in caplog.text
    with contextlib.closing(Receiver(newer)) as receiver, pytest.raises(Refusal, match="upgrade it"):
        receiver.accept(frame(11).SerializeToString())

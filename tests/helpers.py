"""What tests share: ways to trace a history, run a script or a command, and read a store."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from typer.testing import CliRunner

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._export._inbox import InboxWriter
from mechtrace_attribution._store.frames import read_frames
from mechtrace_cli.main import app

ROOT = Path(__file__).parent.parent
SECOND = 10**9


def rows(store, query):
    return ma.open(store).sql(query).rows()


def tree_of(store):
    """{span's name: its parent's name}"""
    return dict(
        rows(store, "select s.name, p.name from spans s left join spans p on p.span_id = s.parent_id")
    )


def script(code, *arguments, env=None, timeout=120, venv=None):
    """Runs `code` as a program of its own, which must succeed. `venv` is one that the Makefile sets up."""
    path = Path(f"script_{os.urandom(4).hex()}.py")
    path.write_text(textwrap.dedent(code))
    done = subprocess.run(
        [ROOT / ".venv" / venv / "bin/python" if venv else sys.executable, path, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=timeout,
        env=os.environ | (env or {}),
    )
    assert done.returncode == 0, done.stderr
    return done


def cli(*arguments, status=0, process=False):
    words = [str(argument) for argument in arguments]
    if process:
        done = subprocess.run([sys.executable, "-m", "mechtrace_cli", *words], capture_output=True, text=True)
        assert done.returncode == status, done.stderr
    else:
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == status, done.output
    return done


def cli_json(*arguments):
    return json.loads(cli(*arguments, "--json").stdout)


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def inbox_batches(store):
    """What was traced and not yet folded: one batch for each span."""
    paths = sorted((store / "inbox").iterdir())
    return [TracesData.FromString(payload) for path in paths for payload, _ in read_frames(path, 0)]


def span_in(batch):
    return batch.resource_spans[0].scope_spans[0].spans[0]


def deliver(store, batches):
    writer = InboxWriter(store)
    for batch in batches:
        writer.append(batch.SerializeToString())
    writer.close()


class Story:
    """Traces a history through the public API. Each look at its clock takes a millisecond."""

    def __init__(self, store, **settings):
        self.store, self.now = store, 1_800_000_000 * SECOND
        mt.init(store, clock=self._tick, **settings)

    def _tick(self):
        self.now += SECOND // 1000
        return self.now

    def wait(self, seconds):
        self.now += int(seconds * SECOND)

    def write(self, key, content, *, user="u", **fields):
        with mt.run(scope=user) as run, mt.memory_write(key=key, content=content, **fields):
            return run.id

    def delete(self, *, user="u", **fields):
        with mt.run(scope=user) as run, mt.memory_delete(**fields):
            return run.id

    def read(self, key, found, *, user="u", **fields):
        with mt.run(scope=user) as run, mt.memory_read(key=key, **fields) as read:
            read.returned(found)
            return run.id

    def search(self, found, *, user="u", **fields):
        return self.read(None, found, user=user, **{"query": "q"} | fields)

    def idle(self, runs=3, *, user="u"):
        for _ in range(runs):
            with mt.run(scope=user):
                pass

    def findings(self, kind=None, **rules):
        found = ma.open(self.store, **rules).audit().findings.to_dicts()
        return [finding for finding in found if kind in (None, finding["kind"])]

    def act(
        self,
        *,
        hits=None,
        history=None,
        prompt=None,
        tool=None,
        output=None,
        user="u",
        score=None,
        input=None,
    ):
        """One run that searches, prompts, calls a tool and answers, as far as it is told to."""
        with mt.run(scope=user, input=input) as run:
            for search, found in ((mt.memory_read, hits), (mt.session_lookup, history)):
                if found is not None:
                    with search(query="q") as read:
                        read.returned(found)
            if prompt is not None:
                with mt.llm("m", prompt=prompt):
                    pass
            if tool is not None:
                with mt.tool("submit", arguments=tool):
                    pass
            run.output, run.score = output, score
        return run.id

"""Spans a second over OTLP/HTTP until they can be queried, and disk for each, beside Phoenix on SQLite.

Both are real servers on loopback, and get the same requests: Phoenix only the first few, being slower.
Each has taken one request before the clock starts. It needs Linux, to check what Phoenix listens on.
"""

import argparse
import contextlib
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import requests
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import mechtrace_attribution as ma
from mechtrace_attribution._store.frames import read_frames
from mechtrace_fixtures import _load

BATCH = 512
RATE_TARGET, DISK_TARGET = 200, 1 / 5
PATIENCE_SECONDS = 900

# Its gRPC server binds every interface whatever the host, and only a read-only Phoenix goes without one.
PHOENIX = """
from phoenix.server.grpc_server import GrpcServer
async def stay_off(self): pass
assert "__aenter__" in vars(GrpcServer)
GrpcServer.__aenter__ = stay_off
from phoenix.server.main import main
main()
"""
PHOENIX_SETTINGS = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}


def make_requests(spans, folder):
    """The tracer's own spans for a realistic load, batched as an exporter would."""
    _load.trace(folder, spans + BATCH)
    bodies, batch = [], None
    for path in sorted(folder.glob("inbox/*")):
        for payload, _ in read_frames(path, 0):
            one = TracesData.FromString(payload)
            if batch is None:
                batch = one
            else:
                spans_of(batch).extend(spans_of(one))
            if len(spans_of(batch)) == BATCH:
                bodies.append(batch.SerializeToString())
                batch = None
    return bodies


def spans_of(batch):
    return batch.resource_spans[0].scope_spans[0].spans


def wait_until(condition, pause=0.05):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"Gave up after {PATIENCE_SECONDS} seconds.")
        time.sleep(pause)


def loopback_session():
    session = requests.Session()
    session.trust_env = False  # no proxy
    return session


def seconds_to_query(url, bodies, count):
    """From the first request until `count()` has all their spans."""
    goal, start = count() + len(bodies) * BATCH, time.perf_counter()
    with loopback_session() as session:
        for body in bodies:
            reply = session.post(f"{url}/v1/traces", body, headers={"Content-Type": "application/x-protobuf"})
            reply.raise_for_status()
    wait_until(lambda: count() == goal)
    return time.perf_counter() - start


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextlib.contextmanager
def running(command, port, log, **options):
    """Yields the server's URL once it answers, and stops it cleanly afterwards."""

    def answers():
        if process.poll() is not None:
            sys.exit(f"{command[0]} stopped:\n{log.read_text()[-2000:]}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file, **options) as process:
        try:
            wait_until(answers)
            if (found := addresses_of(process.pid)) != {"127.0.0.1"}:
                sys.exit(f"{command[0]} must listen on loopback alone, not on {found}.")
            yield f"http://127.0.0.1:{port}"
            process.terminate()
            process.wait(60)
        finally:
            process.kill()


def addresses_of(pid):
    """Those on which it listens."""
    sockets = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            sockets.add(str(link.readlink()))
    tables = Path(f"/proc/{pid}/net").glob("tcp*")
    rows = [line.split() for table in tables for line in table.read_text().splitlines()[1:]]
    found = {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}
    loopback = ("0100007F", "0000000000000000FFFF00000100007F")
    return {"127.0.0.1" if address in loopback else address for address in found}


def measure_phoenix(python, bodies, folder):
    """Spans a second, and bytes for a span."""
    folder.mkdir()
    port, database = free_port(), folder / "phoenix.db"
    places = {"HOME": str(folder), "PHOENIX_WORKING_DIR": str(folder), "PHOENIX_PORT": str(port)}

    def ask(query):
        with contextlib.closing(sqlite3.connect(database, timeout=60)) as connection:
            return connection.execute(query).fetchone()[0]

    def size():
        wait_until(lambda: ask("PRAGMA wal_checkpoint(TRUNCATE)") == 0)
        return database.stat().st_size

    def count():
        return ask("SELECT count(*) FROM spans")

    command, environment = [python, "-c", PHOENIX, "serve"], PHOENIX_SETTINGS | places
    with running(command, port, folder / "log", env=environment, cwd=folder) as url:
        empty = size()
        seconds_to_query(url, bodies[:1], count)
        seconds = seconds_to_query(url, bodies[1:], count)
    return (len(bodies) - 1) * BATCH / seconds, (size() - empty) / count()


def measure_ours(bodies, store):
    """The same. Disk is the whole folder, with any replaced segments that readers may still have open."""
    port = free_port()
    ports = ("--port", str(port), "--grpc-port", "0")
    command = [Path(sys.executable).with_name("mechtrace"), "serve", "--store", store, *ports]

    def count():
        return ma.open(store).sql("SELECT count(*) FROM spans").item()

    def settle():
        wait_until(lambda: not any(store.glob("inbox/*")))

    with running(command, port, store.with_suffix(".log"), env=os.environ | {"MECHTRACE_TOKEN": ""}) as url:
        seconds_to_query(url, bodies[:1], count)
        settle()
        seconds = seconds_to_query(url, bodies[1:], count)
        settle()
    size = sum(path.stat().st_size for path in store.rglob("*") if path.is_file())
    return (len(bodies) - 1) * BATCH / seconds, size / count()


def verdict(met):
    return "met" if met else "MISSED"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=300_000)
    parser.add_argument("--phoenix-spans", type=int, default=4096)
    parser.add_argument("--phoenix", type=Path, default=Path(sys.prefix, "phoenix/bin/python"))
    options = parser.parse_args()
    if not options.phoenix.exists():
        sys.exit(f"{options.phoenix} is missing: `make bench` installs Phoenix there.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        bodies = make_requests(max(options.spans, options.phoenix_spans), folder / "load")
        few = bodies[: max(2, options.phoenix_spans // BATCH)]
        their_rate, their_disk = measure_phoenix(options.phoenix.absolute(), few, folder / "phoenix")
        _, few_disk = measure_ours(few, folder / "few")
        rate, disk = measure_ours(bodies, folder / "all")
    spans, few_spans = len(bodies) * BATCH, len(few) * BATCH
    sent, met = sum(map(len, bodies)) / spans, verdict(rate >= RATE_TARGET * their_rate)
    print(f"Requests of {BATCH} spans, {sent:.0f} bytes a span. Phoenix got the first {few_spans:,} spans.")
    print(
        f"  in, until queried, {spans:>7,} spans  {rate:8,.0f} a second   Phoenix {their_rate:5,.0f}   "
        f"{rate / their_rate:5.0f} x   target at least {RATE_TARGET} x   {met}"
    )
    for count, size in ((spans, disk), (few_spans, few_disk)):
        print(
            f"  disk for a span,   {count:>7,} spans  {size:8,.0f} bytes      Phoenix {their_disk:5,.0f}   "
            f"1/{their_disk / size:<5.1f}   target at most 1/{1 / DISK_TARGET:.0f}      "
            f"{verdict(size <= DISK_TARGET * their_disk)}"
        )


if __name__ == "__main__":
    main()

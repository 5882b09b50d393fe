"""LangGraph's stores on real SQLite and Postgres."""

import dataclasses
import os
import shutil
import subprocess
import tempfile
import time
import uuid
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore

import mechtrace as mt
from tests.helpers import rows

ANA = ("memories", "ana")
REFRESHING = {"default_ttl": 5, "refresh_on_read": True}


@pytest.fixture(scope="module")
def postgres():
    """A server of its own, on a socket in its folder. Postgres refuses to run as root."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    assert initdb, "these tests need PostgreSQL's server programs"
    programs, user = Path(initdb).resolve().parent, "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *words):
            subprocess.run([programs / program, "-D", "data", *words], cwd=folder, user=user, check=True)

        if user:
            shutil.chown(folder, user)
        run("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8")
        run("pg_ctl", "-l", "log", "-o", f"-k {folder} -c listen_addresses=", "start")
        yield f"host={folder} user=test dbname=postgres"
        run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(params=["sqlite", "postgres"])
def db(request, story):
    mt.instrument("langgraph")
    if request.param == "sqlite":
        opened = SqliteStore.from_conn_string(":memory:", ttl=REFRESHING)
    else:
        opened = PostgresStore.from_conn_string(request.getfixturevalue("postgres"), ttl=REFRESHING)
    story.now = time.time_ns()
    with opened as store:
        store.setup()
        store.conn.execute("DELETE FROM store")
        yield store


@dataclasses.dataclass
class Visit:
    day: date


def test_a_value_links_to_its_write_however_the_database_gives_it_back(story, db):
    value = {"tags": ("b", "a"), "price": 1.10, "name": "Zoë", "by": {"z": 1, "a": None}}
    if isinstance(db, SqliteStore):  # Postgres refuses these
        value |= {
            "at": datetime(2026, 3, 1, 9, 30, tzinfo=UTC),
            "id": uuid.uuid4(),
            "visit": Visit(date(2026, 3, 1)),
        }
    else:
        value["counts"] = {10: "x", 2: "y"}
    db.put(ANA, "k", value)
    db.get(ANA, "k")
    db.search(ANA)
    assert rows(story.store, "select traced from reads") == [(True,), (True,)]


def test_a_read_starts_the_time_to_live_again(story, db):
    for key in ("read", "peeked", "left"):
        db.put(ANA, key, {"content": key})
    for _ in range(2):
        story.wait(4 * 60)
        db.get(ANA, "read")
    db.get(ANA, "peeked", refresh_ttl=False)
    ended = dict(rows(story.store, "select key, ended_by from versions"))
    assert ended == {"read": None, "peeked": "expired", "left": "expired"}
    story.wait(6 * 60)
    story.idle(1)
    assert rows(story.store, "select distinct ended_by from versions") == [("expired",)]

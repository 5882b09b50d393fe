import json
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

import mechtrace_attribution as ma
from mechtrace_attribution import _triage

NOW = datetime.now(UTC)
HOUR = timedelta(hours=1)
WRITER = """
import itertools, pathlib, sys
from datetime import UTC, datetime
from mechtrace_attribution._triage import decide
for n in range(int(sys.argv[3])):
    decide(pathlib.Path(sys.argv[1]), {f"{sys.argv[2]}{n}": datetime.now(UTC)}, "ignored", "x" * 2000)
    print(f"{sys.argv[2]}{n}", flush=True)
"""


def state_of(store, last_seen, kind="stale_read"):
    return _triage.marked(pl.DataFrame({"id": "a", "kind": kind, "last_seen": last_seen}), store).row(
        0, named=True
    )


@pytest.mark.parametrize(
    ("decision", "kind", "seen_then", "seen_now", "expected"),
    [
        ("resolved", "stale_read", -3, -3, "resolved"),
        ("resolved", "stale_read", -3, 1, "regressed"),
        ("resolved", "stale_read", -3, -2, "resolved"),  # an older span that arrived late
        ("resolved", "stale_read", 5, 5, "resolved"),  # the agent's clock is ahead
        ("resolved", "stale_read", 5, 6, "regressed"),
        ("resolved", "never_read", -3, 1, "resolved"),
        ("ignored", "stale_read", -3, 1, "ignored"),
    ],
)
def test_only_a_new_occurrence_undoes_a_resolve(tmp_path, decision, kind, seen_then, seen_now, expected):
    _triage.decide(tmp_path, {"a": NOW + seen_then * HOUR}, decision, None)
    assert state_of(tmp_path, NOW + seen_now * HOUR, kind)["triage"] == expected


def test_a_note_and_a_state_change_apart(tmp_path):
    _triage.decide(tmp_path, {"a": NOW}, "resolved", None)
    _triage.decide(tmp_path, {"a": NOW + HOUR}, None, " again ")
    row = state_of(tmp_path, NOW + HOUR)
    assert (row["triage"], row["note"]) == ("regressed", "again")
    _triage.decide(tmp_path, {"a": NOW}, "open", None)
    row = state_of(tmp_path, NOW + HOUR)
    assert (row["triage"], row["note"]) == ("open", "again")
    with pytest.raises(ma.MechtraceError, match="2,000 characters"):
        _triage.decide(tmp_path, {"a": NOW}, None, "x" * 2001)


def test_writers_at_once_and_a_kill_lose_no_decision(tmp_path):
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER, tmp_path, name, count], stdout=subprocess.PIPE, text=True
        )
        for name, count in (("a", "40"), ("b", "40"), ("killed", "1000000"))
    ]
    saved = [writers[2].stdout.readline().strip() for _ in range(20)]
    time.sleep(0.01)
    writers[2].kill()
    saved += [word for writer in writers for word in writer.communicate()[0].split()]
    assert len(saved) >= 100
    assert set(saved) <= json.loads((tmp_path / "triage.json").read_text())["findings"].keys()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": 2}', "newer mechtrace"),
        ('{"format": 1,\n "findings": {', "line 2"),
        ('{"format": 1, "findings": {"a": {"state": "done"}}}', "state of a"),
        ('{"format": 1, "findings": {"a": {"state": "open", "note": 3}}}', "damaged"),
        ("[]", "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_is_not_written_over(tmp_path, text, message):
    (tmp_path / "triage.json").write_text(text)
    with pytest.raises(ma.MechtraceError, match=message):
        _triage.decide(tmp_path, {"b": NOW}, "ignored", None)
    assert (tmp_path / "triage.json").read_text() == text


def test_an_undo_does_not_erase_a_later_edit(tmp_path):
    ma.open(tmp_path, create=True)
    seen = {"f": datetime.now(UTC)}
    undo = _triage.decide(tmp_path, seen, "resolved", None)
    _triage.decide(tmp_path, seen, None, "mine")
    with pytest.raises(ma.MechtraceError, match="changed since"):
        undo()
    assert "mine" in (tmp_path / "triage.json").read_text()

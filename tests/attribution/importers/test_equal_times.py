"""Events with one time keep the log's order in the audit, whatever the format."""

from itertools import pairwise
from pathlib import Path

import pytest

import mechtrace_attribution as ma
from tests.attribution.importers.logs import MEMORY, Home, Transcript
from tests.attribution.importers.other_logs import Claw, Events, Rollout, exchange, patch, step, trajectory
from tests.helpers import rows, write_lines

TEXTS = [f"Desk {number}" for number in range(12)]
SKILL = "/home/ann/.agents/skills/s/SKILL.md"


def each(log, write):
    for text in TEXTS:
        write(log, text)
    return log.records


def hermes():
    home = Home(Path("home")).session("a").call("skill_manage", action="create", name="s", content=TEXTS[0])
    for old, new in pairwise(TEXTS):
        home.call("skill_manage", action="patch", name="s", old_string=old, new_string=new)
    home.db.execute("UPDATE messages SET timestamp = 1800000000")
    home.db.close()
    return home.folder


def at_one_time(name, records):
    stamped = [r | {n: "2027-01-15T08:00:00Z" for n in ("timestamp", "time") if n in r} for r in records]
    return write_lines(Path(name), stamped)


def atif():
    document = trajectory("b", "openclaw", *(step("write", path="MEMORY.md", content=t) for t in TEXTS))
    steps = [given | {"timestamp": "2027-01-15T08:00:00Z"} for given in document["steps"]]
    return write_lines(Path("b.json"), [document | {"steps": steps}])


def test_writes_with_one_time_keep_their_order():
    logs = {
        "c": each(
            Transcript("c").user(), lambda log, t: log.call("Write", file_path=f"{MEMORY}/a.md", content=t)
        ),
        "d": each(Claw("d"), lambda log, t: log.call("write", path="memory/a.md", content=t)),
        "e": each(Events("e").user("Go"), lambda log, t: log.call("write", path=SKILL, content=t)),
        "f": each(
            Rollout("f"), lambda log, t: log.call("apply_patch", patch(f"*** Add File: {SKILL}", f"+{t}"))
        ),
    }
    ma.import_logs([hermes(), atif(), *(at_one_time(f"{n}.jsonl", log) for n, log in logs.items())], "s")
    query = """
        select run_id, list(v.content order by end_ns), list(v.content) filter (is_current)
        from versions v join spans s using (run_id, span_id) group by 1 order by 1
    """
    assert rows("s", query) == [(name, TEXTS, TEXTS[-1:]) for name in "abcdef"]
    assert rows("s", "select kind from findings where evidence = 'observed'") == []


@pytest.mark.parametrize(("shown", "found"), [("Desk 1", []), ("Desk 0", [("stale_read",)])])
def test_a_read_with_the_time_of_the_writes_before_it_comes_after_them(shown, found):
    log = Transcript("a").user()
    for text in TEXTS[:2]:
        log.call("Write", file_path=f"{MEMORY}/a.md", content=text)
    log.call("Read", details={"file": {"content": shown}}, file_path=f"{MEMORY}/a.md")
    ma.import_logs(at_one_time("a.jsonl", log.records), "s")
    assert rows("s", "select kind from findings where evidence = 'observed'") == found


def test_a_call_just_after_several_with_one_time_stays_after_them():
    messages = [m | {"timestamp": 1_800_000_000} for m in exchange("first") + exchange("second")]
    messages += [m | {"timestamp": 1_800_000_000.000001} for m in exchange("third")]
    ma.import_logs(write_lines(Path("a.jsonl"), messages), "s")
    assert rows("s", "select list(name order by end_ns) from spans where kind = 'tool'") == [
        (["first", "second", "third"],)
    ]

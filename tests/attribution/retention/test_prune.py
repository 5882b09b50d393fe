import errno
import json
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._retention import tombstones
from mechtrace_attribution._store.manifest import Manifest
from tests.attribution.audit.test_conventions import Agent, search, write
from tests.attribution.audit.test_mapping import MAPPING, find, save
from tests.attribution.importers.logs import Transcript
from tests.attribution.retention.histories import files_with, findings, moment
from tests.helpers import cli, cli_json, deliver, inbox_batches, rows, span_in

OLD, NEW = "The billing host is db-17.internal", "The billing host is db-42.internal"


def kinds(store):
    return sorted((finding["scope"], finding["kind"]) for finding in findings(store).values())


def live_with(store, *words):
    live = json.loads((store / "manifest.json").read_text())["segments"]
    return [name for name in files_with(store, *words) if Path(name).name in live]


def test_old_runs_go_and_their_memories_keep_their_lineage(story, tmp_path):
    store, story.now = story.store, story_ns(datetime.now(UTC) - timedelta(hours=1))
    writer = story.write("host", OLD)
    story.act(hits={"host": OLD}, input="asked-canary", prompt=f"prompt-canary {OLD}", output="said-canary")
    story.write("host", NEW)
    story.write("tea", "Likes green tea")
    story.search({"tea": "Likes green tea"}, query="query-canary")
    story.write("unread", "Nobody ever looks at this")
    with mt.tool("outside", arguments="loose-canary"):
        pass
    cut = moment(story.now + 10**6)
    story.wait(60)
    reader = story.read("host", OLD)
    story.read("host", NEW)
    story.idle()
    before = findings(store)
    (store / "derived").mkdir(exist_ok=True)
    (store / "derived" / "old").write_text("cache")

    dry = cli_json("prune", "--store", store, "--older-than", cut.isoformat(), "--dry-run")
    assert rows(store, "select count(*) from runs") == [(11,)]
    done = cli_json("prune", "--store", store, "--older-than", cut.isoformat())
    assert (done["runs"], done["spans"], done["remnants"]) == (6, 14, 12)
    assert dry == done | {"dry_run": True, "bytes_after": None}
    assert not (store / "derived" / "old").exists()
    assert live_with(store, "canary") == []
    assert json.loads((store / "manifest.json").read_text())["pruned"][0]["before_ns"] == story_ns(cut)

    after = findings(store)
    assert after.keys() == before.keys()
    assert sorted((f["kind"], f["key"]) for f in after.values()) == [
        ("never_read", "unread"),
        ("stale_read", "host"),
    ]
    assert rows(store, "select count(*) from runs") == [(5,)]
    [read] = cli_json("show", reader, "--store", store)["reads"]
    assert (read["traced"], read["write_run_id"]) == (True, writer)
    assert "host" in cli("show", reader, "--store", store).stdout
    cli("report", tmp_path / "report.html", "--store", store)

    for name, scope in (("all.jsonl", None), ("some.pb", "u")):
        assert ma.export(tmp_path / name, store, scope=scope).runs == 5
        ma.import_logs(tmp_path / name, copy := tmp_path / f"{name}-copy")
        assert ma.import_logs(tmp_path / name, copy).spans == 0
        assert findings(copy) == after
        assert rows(copy, "select count(*) from runs") == [(5,)]


def story_ns(time):
    return (time - datetime(1970, 1, 1, tzinfo=UTC)) // timedelta(microseconds=1) * 1000


def test_what_kept_a_version_from_being_called_unread_stays(story):
    for user in ("blind", "withheld", "lost", "unread"):
        story.write("k", OLD, user=user)
    with mt.run(scope="blind"), mt.memory_read(query="q"):
        pass
    with mt.withhold("memory"), mt.run(scope="withheld"):
        mt.memory_read(lambda query: {"k": OLD})("q")
    story.read("k", OLD, user="lost")
    cut = moment(story.now + 10**6)
    story.wait(1)
    batches = inbox_batches(story.store)
    del batches[-2]
    deliver(store := story.store.with_name("copy"), batches)
    ma.prune(store, older_than=cut)
    for user in ("blind", "withheld", "lost", "unread"):
        story.idle(user=user)
    deliver(store, [b for b in inbox_batches(story.store) if moment(span_in(b).end_time_unix_nano) > cut])
    assert kinds(store) == [("unread", "never_read")]


def test_only_a_key_with_very_many_versions_loses_its_oldest_texts(story, monkeypatch):
    monkeypatch.setattr(tombstones, "ENDED_TEXTS", 2)
    for key in ("calm", "quoted"):
        for n in range(6):
            story.write(key, f"The {key} host is db-100{n}.internal", user=key)
    cut = moment(story.now + 10**6)
    story.wait(1)
    story.act(user="quoted", output="The quoted host is db-1002.internal")
    ma.prune(story.store, older_than=cut)
    texts = "select key, list(content is not null order by since) from versions group by key order by key"
    assert rows(story.store, texts) == [("calm", [False] * 3 + [True] * 3), ("quoted", [False] + [True] * 5)]
    story.read("calm", "The calm host is db-1000.internal", user="calm")
    assert kinds(story.store) == [("calm", "stale_read"), ("quoted", "stale_use")]


def test_third_party_spans_keep_what_only_the_analysis_knew(tmp_path):
    agent = Agent(store := tmp_path / "store")
    manual = {
        "retrieval.documents": json.dumps([{"id": key, "content": "The manual says so"} for key in "ab"])
    }
    agent.run("ann", write(OLD), write(NEW))
    agent.run("vague", write(OLD), write(NEW), ("update_memory",))
    agent.run("reader", ("retrieval", manual))
    with agent.op("invoke_agent", {"user.id": "talker", "conversation.id": "c1"}):
        agent.do(*write(OLD))
        agent.do(*write(NEW))
    with agent.span("batch"):
        agent.run("early", write(OLD))
        cut = moment(next(agent.clock))
        agent.run("late", write(OLD))
    agent.run("ann", search(OLD))
    agent.run("vague", search(OLD))
    agent.run("reader", ("retrieval", manual))
    with agent.op("invoke_agent", {"conversation.id": "c1"}):
        agent.do(*search(OLD))
    agent.opened()
    before, runs = findings(store), "select run_id, scope from runs order by start_time"
    were = rows(store, runs)
    assert ma.prune(store, older_than=cut).runs == 4
    assert rows(store, runs) == were[4:]
    assert findings(store).keys() == before.keys()
    assert kinds(store) == [("ann", "stale_read"), ("talker", "stale_read")]
    agent.opened()
    assert rows(store, runs) == were


def test_mapped_calls_need_no_mapping_once_pruned(story):
    (story.store / "mapping.yaml").write_text(MAPPING)
    save("ann", OLD)
    save("ann", NEW)
    ma.prune(story.store, older_than=moment(story.now + 10**6))
    find("ann", OLD)
    assert kinds(story.store) == [("ann", "stale_read")]
    (story.store / "mapping.yaml").unlink()
    assert rows(story.store, "select content from versions order by since") == [(OLD,), (NEW,)]


def test_importing_a_log_again_brings_its_run_back(tmp_path):
    log = (
        Transcript("s1").loads("- Deploys go out on Fridays").user("hello-canary").call("Bash").save(tmp_path)
    )
    first = ma.import_logs(log, store := tmp_path / "store", scope="given")
    spans = rows(store, "select * from spans order by span_id")
    assert ma.prune(store, older_than=datetime(2100, 1, 1)).remnants > 0
    assert rows(store, "from spans") == []
    ma.prune(store, older_than=datetime(2100, 1, 1))
    assert ma.import_logs(log, store) == first
    assert rows(store, "select * from spans order by span_id") == spans


def test_a_pruned_run_or_span_says_so(story):
    writer = story.write("host", OLD)
    ma.prune(story.store, older_than=moment(story.now + 10**6))
    opened = ma.open(story.store)
    for ask in (
        lambda: opened.run(writer),
        lambda: opened.span(*opened.sql("select trace_id, span_id from writes").row(0)),
    ):
        with pytest.raises(ma.MechtraceError, match="was pruned"):
            ask()


def test_ages_and_bad_input(tmp_path):
    now = datetime.now(UTC)
    mt.init(store := tmp_path / "store", clock=lambda: story_ns(now - timedelta(days=20)))
    assert "Nothing to prune" in cli("prune", "--store", store, "--older-than", "1d").stdout
    with mt.run(scope="u"):
        pass
    for age, runs in (("30d", 0), ("30 days", 0), ("8w", 0), ("12h", 1), ("2001-01-01", 0), (now.date(), 1)):
        assert cli_json("prune", "--store", store, "--older-than", age, "--dry-run")["runs"] == runs
    assert "is not a time" in cli("prune", "--store", store, "--older-than", "30", status=2).output
    for age, why in (("1m", "minutes or months"), ("2999-01-01", "in the future")):
        assert why in cli("prune", "--store", store, "--older-than", age, status=2).output
    assert cli_json("prune", "--store", store, "--older-than", "1min", "--dry-run")["runs"] == 1
    assert "no store" in cli("prune", "--store", tmp_path / "none", "--older-than", "1d", status=2).output
    for bad in (timedelta(days=-1), 30, "30d"):
        with pytest.raises(ma.MechtraceError, match="older_than is"):
            ma.prune(store, older_than=bad)
    assert ma.prune(store, older_than=timedelta.max).runs == 0
    assert "Dropped 1 run (1 span)" in cli("prune", "--store", store, "--older-than", "2w").stdout


def test_a_store_that_was_pruned_and_forgotten_opens_whole(tmp_path):
    """Never regenerate it. Of what `original.otlp` holds, alice was forgotten and bob's old runs pruned."""
    folder = Path(__file__).parent / "format-1-retention"
    store = shutil.copytree(folder / "store", tmp_path / "store")
    expected = [("bob", "never_read"), ("bob", "stale_read")]
    assert kinds(store) == expected
    assert rows(store, "select scope, count(*) from runs group by all") == [("bob", 4)]
    assert rows(store, "select key, traced from reads where scope = 'team'") == [("room", True)]
    (store / "inbox").mkdir(exist_ok=True)
    shutil.copy(folder / "original.otlp", store / "inbox")
    assert rows(store, "select scope, count(*) from runs group by all") == [("bob", 8)]
    assert kinds(store) == expected
    assert files_with(store, "alice", "peanuts") == {}


def test_a_live_writer_keeps_no_pruned_text_and_its_open_run_ends_incomplete(story):
    story.write("host", NEW)
    with mt.run(scope="u") as run:
        with mt.memory_read(key="host") as read:
            read.returned(NEW)
        with mt.llm("m", prompt=f"canary {NEW}"):
            pass
        ma.prune(story.store, older_than=moment(story.now + 10**6))
        assert [name for name in files_with(story.store, "canary") if name.startswith("inbox")] == []
        with mt.llm("m", prompt="Say goodbye"):
            run.output = "Goodbye"
    story.idle()
    assert rows(story.store, "select run_id from runs where incomplete") == [(run.id,)]
    assert kinds(story.store) == []


def test_a_read_only_store_says_so(story, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "no writing")

    story.write("host", OLD)
    monkeypatch.setattr(Manifest, "save", refuse)
    for words in (("prune", "--older-than", "1d"), ("forget", "--scope", "u")):
        assert "is read-only" in " ".join(cli(*words, "--store", story.store, status=2).output.split())

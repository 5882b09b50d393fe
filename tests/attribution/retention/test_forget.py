import json
import shutil
import time
from pathlib import Path

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution import _triage
from tests.attribution.audit.test_conventions import Agent, search, write
from tests.attribution.audit.test_mapping import MAPPING, call, find, save
from tests.attribution.importers.logs import Transcript
from tests.attribution.retention.histories import files_with, findings, moment
from tests.helpers import SECOND, Story, cli, cli_json, deliver, inbox_batches, rows, span_in

SECRET = 'Zoë is "allergic" to canary seed. Her member number is ZX-90817, so ask first'
TRACES = ("alice", "canary", "ZX-90817")
OLD, NEW = "The billing host is db-17.internal", "The billing host is db-42.internal"


@pytest.fixture
def story(tmp_path):
    """In the past, as a store's spans are."""
    story = Story(tmp_path / "store")
    story.now = time.time_ns() - 3600 * SECOND
    return story


def kinds(store):
    return sorted((finding["scope"], finding["kind"]) for finding in findings(store).values())


def tools(word):
    return [{"name": f"tool_{n}", "description": f"{word}{n} " * 600} for n in range(2)]


def test_no_file_holds_anything_of_theirs(story, tmp_path):
    store = story.store
    story.write("diet", "Alice eats canary grass", user="alice")
    story.write("diet", SECRET, user="alice")
    story.read("diet", "Alice eats canary grass", user="alice")
    with mt.run(scope="alice", input="canary question") as run:
        mt.tools_offered(tools("canary"))
        mt.tools_offered(tools("common"))
    mt.score(run.id, 0.0)
    with mt.memory_write(key="note", content="canary outside any run", scope="alice"):
        pass
    story.write("flag", "Support says the canary is hers", user="admin", scope="alice")
    story.read("diet", SECRET, user="admin", scope="alice")
    story.write("host", OLD, user="bob")
    story.write("host", NEW, user="bob")
    story.read("host", OLD, user="bob")
    with mt.run(scope="bob"):
        mt.tools_offered(tools("common"))
    named = [{"id": "diet", "content": SECRET, "scope": "alice"}, {"id": "host", "content": NEW}]
    story.act(user="bob", hits=named, prompt=json.dumps(named), tool={"id": "ZX-90817"}, output=SECRET[:32])
    with mt.run(scope="carol"):
        with mt.memory_read(key="diet") as read:
            read.returned(SECRET)
        with mt.memory_write(key="echo", content=f"I was told: {SECRET}"):
            pass
    story.act(user="carol", hits={"echo": f"I was told: {SECRET}"}, output="It is ZX-90817.")
    batches, before = inbox_batches(store), findings(store)
    ma.export(tmp_path / "export.jsonl", store)
    kept = {id_ for id_, f in before.items() if f["scope"] == "bob" and f["kind"] != "scope_leak"}
    assert {("bob", "scope_leak"), ("carol", "scope_leak"), ("alice", "stale_read")} <= set(kinds(store))
    for id_, finding in before.items():
        note = "Not like Alice's ZX-90817" if id_ in kept else "canary note"
        _triage.decide(store, {id_: finding["last_seen"]}, "ignored", note)
    for folder in ("derived", "set-aside"):
        (store / folder).mkdir(exist_ok=True)
        (store / folder / "copy").write_text("canary")

    held = files_with(store, *TRACES)
    dry = cli_json("forget", "--store", store, "--scope", "alice", "--dry-run")
    assert files_with(store, *TRACES) == held
    done = cli_json("forget", "--store", store, "--scope", "alice")
    assert dry == done | {"dry_run": True}
    assert (done["runs"], done["spans"], done["mentions"], done["deleted"]) == (4, 11, 0, ["set-aside/copy"])
    assert files_with(store, *TRACES) == {}
    assert len(list((store / "catalogues").iterdir())) == 1
    assert json.loads((store / "triage.json").read_text())["findings"].keys() == kept
    after = findings(store)
    assert after.keys() == kept
    assert rows(store, "select scope, count(*), bool_or(incomplete) from runs group by all order by all") == [
        ("admin", 2, False),
        ("bob", 5, False),
        ("carol", 2, False),
    ]

    deliver(store, batches)
    again = ma.import_logs(tmp_path / "export.jsonl", store)
    assert (again.runs, again.spans) == (0, 0)
    assert files_with(store, *TRACES) == {}
    assert findings(store) == after

    story.now = time.time_ns()
    story.write("diet", "Back again", user="alice")
    assert rows(store, "select content from versions where scope = 'alice'") == [("Back again",)]
    assert "Forgot alice: 1 run (2 spans)" in cli("forget", "--store", store, "--scope", "alice").stdout
    assert files_with(store, "alice", "Back again") == {}
    assert ma.forget(store, scope="alice").spans == 0


def test_others_memory_stays_as_it_was(story):
    story.write("plan", "The plan is to ship in May", user="bob")
    story.search([{"id": "plan", "content": "The plan is to ship in May", "scope": "bob"}], user="alice")
    story.write("room", "We meet in room 4", user="bob", scope="team")
    story.read("room", "We meet in room 4", user="bob", scope="team")
    story.delete(key="room", user="alice", scope="team")
    story.read("room", None, user="bob", scope="team")
    with mt.run(scope="bob"), mt.skill_write(key="deploy", content="Run the checklist"):
        pass
    with mt.run(scope="alice"), mt.skill_read(key="deploy") as read:
        read.returned("Run the checklist")
    for user in ("alice", "bob"):
        story.write("tea", "Likes green tea with Alice", user=user)
    both = [{"id": "tea", "content": "Likes green tea with Alice", "scope": s} for s in ("alice", "bob")]
    story.act(user="bob", hits=both, prompt="Likes green tea with Alice")
    story.write("diet", SECRET, user="alice")
    story.write("diet", "Eats anything at all", user="bob")
    story.read("diet", "Eats anything at all", user="bob")
    story.read("diet", SECRET, user="bob")
    story.search({"found": SECRET}, user="alice", scope="team")
    story.idle(user="bob")
    done = ma.forget(story.store, scope="alice")
    assert kinds(story.store) == []
    assert rows(story.store, "select content from versions where key = 'tea'") == [
        ("Likes green tea with Alice",)
    ]
    assert rows(story.store, "select delivered from uses where key = 'tea'") == [(True,)]
    assert (done.remnants, done.mentions) == (8, 3)
    assert files_with(story.store, "canary") == {}


def test_late_spans_of_a_run_that_began_before_do_not_bring_it_back(story):
    story.write("diet", SECRET, user="alice")
    with mt.run(scope="alice") as run:
        with mt.tool("first"):
            pass
        ma.forget(story.store, scope="alice")
        early, story.now = story.now, time.time_ns()
        with mt.memory_write(key="diet", content="canary"):
            run.output = "canary"
    story.now = early
    story.write("diet", "canary from a slow exporter", user="alice")
    story.write("diet", "canary by an admin", user="admin", scope="alice")
    story.search([{"id": "diet", "content": SECRET, "scope": "alice"}], user="bob")
    assert rows(story.store, "select scope, incomplete from runs order by 1") == [
        ("admin", False),
        ("bob", False),
    ]
    assert kinds(story.store) == []
    # The writer's own inbox file has them until it ends, or until the next forget.
    assert [name for name in files_with(story.store, *TRACES) if not name.startswith("inbox")] == []
    ma.forget(story.store, scope="alice")
    assert files_with(story.store, *TRACES) == {}


def test_third_party_spans_go_and_stay_gone(tmp_path):
    agent = Agent(store := tmp_path / "store")
    agent.clock = iter(range(time.time_ns() - 3600 * SECOND, 2**62, SECOND))
    hers = {"user.id": "alice", "conversation.id": "c1"}
    with agent.span("POST /chat", {"body": "canary"}), agent.op("invoke_agent", hers):
        agent.do(*write(SECRET))
    with agent.op("invoke_agent", {"conversation.id": "c1"}):
        agent.do("chat", {"input.messages": "canary"})
    with agent.span("batch"):
        agent.run("alice", search(SECRET))
        agent.run("bob", write(OLD), write(NEW))
    documents = json.dumps([{"id": "d1", "content": SECRET}, {"id": "d2", "content": "The manual says so"}])
    agent.run(
        "bob", search(OLD), search(SECRET), ("retrieval", {"retrieval.documents": documents}),
        ("chat", {"input.messages": json.dumps([{"role": "user", "content": SECRET}])}),
    )  # fmt: skip
    agent.opened()
    assert ma.forget(store, scope="alice").runs == 3
    assert files_with(store, *TRACES) == {}
    with agent.op("invoke_agent", {"user.id": "alice"}):
        agent.do(*write("canary, sent late"))
    with agent.op("invoke_agent", {"conversation.id": "c1"}):
        agent.do(*write("canary, sent late"))
    deliver(store, [encode_spans(agent.ended.get_finished_spans())])
    assert rows(store, "select scope, finished from runs") == [("bob", True)] * 2
    assert rows(store, "select content from reads where key = 'd2'") == [("The manual says so",)]
    assert kinds(store) == [("bob", "stale_read")]
    assert files_with(store, *TRACES) == {}


def test_mapped_calls(story):
    (story.store / "mapping.yaml").write_text(MAPPING)
    save("alice", SECRET)
    call("admin", "save", {"title": "other", "body": "canary by an admin", "user": "alice"})
    save("bob", OLD)
    find("bob", SECRET, OLD)
    story.idle(user="bob")
    assert kinds(story.store) == [("bob", "scope_leak")]
    ma.forget(story.store, scope="alice")
    assert files_with(story.store, *TRACES) == {}
    assert kinds(story.store) == []


def test_an_imported_log_is_not_imported_again(tmp_path, caplog):
    log = Transcript("session-of-alice").user("canary").call("Bash", command="canary").save(tmp_path / "logs")
    store = tmp_path / "store"
    assert ma.import_logs(log, store, scope="alice").runs == 1
    ma.forget(store, scope="alice")
    for scope in ("alice", None):
        again = ma.import_logs(log, store, scope=scope)
        assert (again.runs, again.spans, again.tool_calls) == (0, 0, 0)
    assert caplog.text.count("Left out as forgotten") == 2
    assert files_with(store, *TRACES) == {}


def test_what_a_prune_left_goes_too(story):
    story.write("diet", SECRET, user="alice")
    story.search({"diet": SECRET}, user="bob")
    ma.prune(story.store, older_than=moment(story.now + SECOND))
    ma.forget(story.store, scope="alice")
    assert files_with(story.store, *TRACES) == {}
    assert rows(story.store, "from spans") == []


def test_reruns_and_traced_files_that_hold_their_data_are_deleted(story, tmp_path):
    store = story.store
    story.write("diet", SECRET, user="alice")
    results = Path(__file__).parent.parent / "store" / "format-1-results"
    for kind in ("blame", "experiments"):
        [folder] = (results / kind).iterdir()
        shutil.copytree(folder, store / kind / "of-others")
        shutil.copytree(folder, store / kind / "quoting")
        (store / kind / "quoting" / "agent.log").write_text(json.dumps({"memory": SECRET}))
    for user in ("alice", "bob"):
        (tmp_path / user).mkdir()
        mt.instrument("folder", tmp_path / user)
        with mt.run(scope=user):
            (tmp_path / user / "notes.md").write_text(f"A note of {user}")
    seen = len(list((store / "files_seen").iterdir()))
    Story(store / "experiments" / "unfinished").write("k", "v", user="alice")
    done = ma.forget(store, scope="alice")
    assert done.deleted == ["experiments/quoting", "experiments/unfinished", "blame/quoting"]
    assert files_with(store, *TRACES) == {}
    assert len(list((store / "files_seen").iterdir())) == seen // 2 == 2
    assert (len(ma.open(store).experiments()), len(ma.open(store).verdicts())) == (1, 1)
    assert ma.forget(store, scope="u").deleted == ["blame/of-others"]


def test_an_unknown_scope_is_refused_with_near_misses(story):
    assert "no scope 'x'" in cli("forget", "--store", story.store, "--scope", "x", status=2).output
    story.write("k", "v", user="alice")
    story.write("k", "v", user="tenant/bob")
    for given, near in (("Alice ", "alice"), ("alcie", "alice"), ("bob", "tenant/bob")):
        with pytest.raises(ma.MechtraceError, match=f"nothing was removed. Did you mean '{near}'"):
            ma.forget(story.store, scope=given)
    for given in ("", None):
        with pytest.raises(ma.MechtraceError, match="name the scope"):
            ma.forget(story.store, scope=given)
    assert json.loads((story.store / "manifest.json").read_text())["forgotten"] == []


def lose_a_segment(store):
    [segment] = (store / "segments").iterdir()
    good = segment.read_bytes()
    segment.write_bytes(good[:-9])
    assert rows(store, "from spans") == []
    return segment, good


def test_others_edited_spans_survive_a_restore_a_newer_copy_and_a_prune(story):
    store, spans = story.store, "select span_id, output from spans order by 1"
    story.write("diet", SECRET, user="alice")
    story.act(user="bob", hits={"diet": SECRET}, prompt=SECRET, output=f"I heard: {SECRET}")
    batches = inbox_batches(store)
    ma.forget(store, scope="alice")
    edited = rows(store, spans)
    segment, good = lose_a_segment(store)
    segment.write_bytes(good)
    shutil.rmtree(store / "set-aside")
    assert rows(store, spans) == edited

    span_in(batches[-1]).end_time_unix_nano += SECOND
    deliver(store, batches)
    assert rows(store, "select duration_ms > 1000, output from runs") == [(True, "I heard: [forgotten]")]
    assert files_with(store, *TRACES) == {}

    ma.prune(store, older_than=moment(story.now + 5 * SECOND))
    deliver(store, batches)
    assert rows(store, spans) == [(span_id, None) for span_id, _ in edited]
    assert rows(store, "select scope, incomplete from runs") == [("bob", False)]
    assert files_with(store, *TRACES) == {}


def test_a_lost_segment_must_be_restored_or_given_up_first(story):
    store = story.store
    story.write("diet", SECRET, user="alice")
    ma.open(store)
    segment, _ = lose_a_segment(store)
    with pytest.raises(ma.MechtraceError, match=r"First restore it .* or accept the loss"):
        ma.forget(store, scope="alice")
    manifest = json.loads((store / "manifest.json").read_text())
    (store / "manifest.json").write_text(json.dumps(manifest | {"lost": {}, "seals": {}}))
    assert ma.forget(store, scope="alice").deleted == [f"set-aside/{segment.name}"]
    assert files_with(store, *TRACES) == {}


def test_an_unfinished_run_that_got_their_items_is_reported_and_cleared_by_the_next_forget(story):
    story.write("diet", SECRET, user="alice")
    with mt.run(scope="bob") as run:
        with mt.tool("early", arguments="his own"), mt.memory_read(query="q") as read:
            read.returned({"diet": SECRET})
        assert run.id in cli("forget", "--store", story.store, "--scope", "alice").stderr
        with mt.llm("m", prompt=SECRET):
            run.output = SECRET
    done = ma.forget(story.store, scope="alice")
    assert (done.edited, done.unfinished) == (2, [])
    assert files_with(story.store, *TRACES) == {}
    assert "his own" in rows(story.store, "select input from spans where tool_name = 'early'")[0][0]
    assert ma.forget(story.store, scope="alice").edited == 0


def test_keys_that_stay_are_reported_and_keys_in_json_go(story):
    story.write("phone:alice@x.org", "Call after six", user="alice", scope="team")
    story.write("diet", SECRET, user="alice")
    story.act(user="bob", hits={"diet": SECRET}, tool={"ZX-90817": 1, "role": 2})
    said = cli("forget", "--store", story.store, "--scope", "alice").stdout
    assert "may name the user: phone:alice@x.org" in said
    [(arguments,)] = rows(story.store, "select input from spans where tool_name = 'submit'")
    assert json.loads(arguments) == {"[forgotten 1]": 1, "role": 2}


def test_a_text_that_they_copied_from_a_shared_scope_stays_with_its_other_readers(story):
    policy = "Refunds are accepted within thirty days of purchase with a receipt"
    story.write("policy", policy, user="alice")
    story.search({"kb1": policy}, user="bob", scope="kb")
    assert ma.forget(story.store, scope="alice").edited == 0
    assert rows(story.store, "select content from reads") == [(policy,)]


def test_runs_nested_under_other_scopes_are_named(story):
    with mt.run(scope="team"):
        with mt.run(scope="alice", input=SECRET), mt.step("delegate"):
            with mt.run(scope="researcher", input=SECRET) as child, mt.run(scope="writer") as grandchild:
                pass
            with mt.run(input="a step of her own run"):
                pass
        with mt.run(scope="bob", input="beside hers, in the same trace"):
            pass
    nested = {child.id: "researcher", grandchild.id: "writer"}
    assert cli_json("forget", "--scope", "alice", "--dry-run", "--store", story.store)["nested"] == nested
    said = " ".join(cli("forget", "--scope", "alice", "--store", story.store).stderr.split())
    assert "2 runs nested in its runs stay under other scopes" in said
    assert f"{child.id} (researcher), {grandchild.id} (writer)" in said
    assert "nested" not in cli("forget", "--scope", "bob", "--store", story.store).output
    ma.forget(story.store, scope="researcher")
    assert files_with(story.store, "canary") == {}


def test_a_nested_run_is_named_before_the_runs_have_ended(story):
    def nested():
        return ma.forget(story.store, scope="alice", dry_run=True).nested

    with mt.run(scope="alice"):
        mt.step("plan")(len)(SECRET)
        with mt.run(scope="researcher") as child:
            mt.step("search")(len)(SECRET)
            assert nested() == {child.id: "researcher"}
        assert nested() == {child.id: "researcher"}

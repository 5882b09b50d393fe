"""The real Hermes Agent, from an environment of its own. Each start costs seconds, so tests share them."""

import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

import mechtrace_attribution as ma
from examples import hermes_sessions as example
from examples.hermes_sessions import NEW, OLD, QUESTION, SKILL
from mechtrace._capture._content import hash_key
from mechtrace._integrations.hermes import prompt
from mechtrace._integrations.hermes.session import Session
from tests.helpers import ROOT, rows

pytestmark = pytest.mark.xdist_group("hermes")

BIN = ROOT / ".venv" / "hermes" / "bin"
SUPPORT = Path(__file__).parent / "hermes_support"
DESK = "Ann sits at desk 6-020."
SCRIPT = {
    "You can only call memory and skill": example.SCRIPT["Staging has moved to port 9090."],
    **example.SCRIPT,
    "Note the desk": [("memory", {"action": "add", "target": "user", "content": DESK})],
    "Send the bill": [("write_file", {"path": "~/bill.txt", "content": "sent"})],
    "Patch the skill": [
        (
            "skill_manage",
            {"action": "patch", "name": "release-notes", "old_string": "area", "new_string": "team"},
        )
    ],
    "Look around": [
        ("skill_view", {"name": "release-notes"}),
        ("session_search", {"query": "8081"}),
        ("skills_list", {}),
        ("skill_view", {"name": "missing"}),
        ("memory", {"action": "remove", "target": "memory", "old_text": "no such entry"}),
    ],
}


@pytest.fixture(scope="module")
def model():
    assert (BIN / "hermes").exists(), "`make test` installs Hermes Agent in .venv/hermes"
    with example.scripted_model(SCRIPT) as server:
        yield server


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    """Variables under which Hermes can reach only loopback. It must not even try."""
    log = tmp_path_factory.mktemp("offline") / "outside"
    log.touch()
    yield {"PYTHONPATH": str(SUPPORT), "OUTSIDE_CALLS": str(log)}
    assert log.read_text() == ""


@pytest.fixture(scope="module")
def five(model, offline, tmp_path_factory):
    home = example.make_home(tmp_path_factory.mktemp("five") / "home", model)
    sessions = example.five_chats(BIN / "hermes", example.environment(home) | offline)
    return SimpleNamespace(home=home, store=home / "mechtrace", sessions=sessions)


@pytest.fixture(scope="module")
def many(model, offline, tmp_path_factory):
    home = example.make_home(tmp_path_factory.mktemp("many") / "home", model, "memory: {nudge_interval: 2}")
    command = [
        BIN / "python",
        SUPPORT / "one_process.py",
        f"http://127.0.0.1:{model.server_port}/v1",
        OLD,
        NEW,
    ]
    env = example.environment(home) | offline
    done = subprocess.run(command, env=env, cwd=home.parent, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr

    def sent(name):
        """The messages of the session's last request."""
        return [r["messages"] for r in model.requests if r["messages"][1]["content"].endswith(f"[{name}]")][
            -1
        ]

    ids = json.loads(done.stdout.splitlines()[-1])
    return SimpleNamespace(home=home, store=home / "mechtrace", ids=ids, sent=sent)


def findings(store):
    columns = "id", "kind", "cause", "evidence", "active", "scope", "key", "run_ids"
    return sorted(ma.open(store).audit().findings.select(columns).rows(), key=lambda row: row[1])


def results(messages):
    return [json.JSONDecoder().raw_decode(m["content"])[0] for m in messages if m["role"] == "tool"]


def with_import(traced):
    both = shutil.copytree(traced.store, Path("both"))
    ma.import_logs(traced.home, both)
    return both


def command(offline):
    variables = [f"{name}={value}" for name, value in offline.items()]
    variables += ["HOME={state_dir}", "HERMES_HOME={state_dir}", "PATH=/usr/bin:/bin"]
    keep = 'MECHTRACE_INTERVENTION="$MECHTRACE_INTERVENTION"'
    return ["sh", "-c", f'exec env -i {keep} "$@"', "-", *variables, str(BIN / "hermes"), "-z", "{prompt}"]


def test_the_plugin_and_an_import_give_the_same_findings(five):
    teacher, asker, _, _ = five.sessions
    found = findings(five.store)
    assert [(kind, key, runs) for _, kind, *_, key, runs in found] == [
        ("never_read", "release-notes", [teacher]),
        ("stale_read", hash_key(OLD), [asker]),
        ("stale_use", hash_key(OLD), [asker]),
    ]
    ma.import_logs(five.home, "imported")
    assert findings("imported") == found

    query = "select run_id, scope, input, output, reads, writes, tool_calls, finished from runs order by 1"
    assert rows(five.store, query) == rows("imported", query)
    both = with_import(five)
    assert findings(both) == found
    assert rows(both, query) == rows(five.store, query)


def test_a_session_resumed_in_another_process_is_one_tree(five):
    spans = rows(
        five.store,
        f"""select p.name, s.kind, s.start_ns >= p.start_ns, s.input, s.input_tokens, s.output_tokens
        from spans s join spans p on p.span_id = s.parent_id where s.run_id = '{five.sessions[1]}'
        order by s.start_ns""",
    )
    turn = ["memory_read", "memory_read", "skill_list", "tools_offered", "llm"]
    assert [span[:3] for span in spans] == [
        *[("hermes", "step", True), *(("turn 1", kind, True) for kind in turn)],
        *[("hermes", "step", True), *(("turn 2", kind, True) for kind in turn)],
    ]
    *_, sent, input_tokens, output_tokens = spans[-1]
    assert OLD in sent
    assert input_tokens > 1000
    assert output_tokens == 9


def test_blame_replays_the_old_prompt_withholds_it_and_skips_writes(five, model, offline):
    """Proof takes a dozen starts. These two show what it rests on."""
    home = shutil.copytree(five.home, Path("home").absolute())
    on_the_real_home = [word.replace("{state_dir}", str(home)) for word in command(offline)]
    model.requests.clear()
    verdict = ma.blame_run(
        five.sessions[1],
        command=on_the_real_home,
        prompt=f"Note the desk. {QUESTION}",
        reject="8081",
        store=home / "mechtrace",
        budget=2,
    )
    assert [(rerun["withheld"], rerun["score"]) for rerun in verdict.history] == [
        ([], 0),
        ([hash_key(OLD)], 1),
    ]
    first, *_, last = (request["messages"] for request in model.requests)
    assert prompt.memory_entries(first[0]["content"], "memory") == [OLD]
    assert prompt.memory_entries(last[0]["content"], "memory") == []
    assert results(last)[0]["success"]
    assert not (home / "memories" / "USER.md").exists()
    assert rows(verdict.path, "select count(*), min(reads), min(writes) from runs") == [(2, 3, 1)]


def test_the_background_review_is_traced_and_an_import_does_not_undo_it(many):
    query = """select w.name, p.name, w.run_id from spans w join spans p on p.span_id = w.parent_id
        where w.kind = 'memory_write' and not w.failed order by w.start_ns"""
    assert rows(many.store, query) == [
        ("memory add", "turn 1", many.ids["teach"]),
        ("memory replace", "background review", many.ids["reviewed"]),
    ]
    assert rows(many.store, "select content, ended_by from versions where traced order by 1") == [
        *[(SKILL, "replaced"), (SKILL.replace("area", "team"), None), (OLD, "replaced"), (NEW, None)]
    ]
    # Only ids: the import also brings the session that was not traced, and that mends a finding.
    assert {row[0] for row in findings(with_import(many))} == {row[0] for row in findings(many.store)}


def test_tools_that_run_side_by_side_are_each_recorded_once(many):
    query = f"select kind, failed from spans where run_id = '{many.ids['plain']}' and tool_name notnull"
    assert sorted(rows(many.store, query)) == [
        *[("memory_delete", True), ("session_lookup", False), ("skill_list", False)],
        *[("skill_read", False), ("skill_read", True)],
    ]


def test_withhold_changes_what_the_endpoint_receives(many):
    for name, expected in (("plain", True), ("withheld", False)):
        system, *rest = many.sent(name)
        view, search, listing, miss, refusal = map(json.dumps, results(rest))
        assert {
            NEW in system["content"],
            "release-notes" in system["content"],
            "merged changes" in view,
            "8081, and how" in search,
            "release-notes" in listing,
            "release-notes" in miss,
            NEW in refusal,
        } == {expected}


def test_replace_gives_the_model_other_content(many):
    def until_the_date(name):
        return many.sent(name)[0]["content"].partition("Conversation started")[0]

    assert OLD in until_the_date("before")
    assert until_the_date("memory") == until_the_date("before")
    assert results(many.sent("body"))[0]["content"] == "Write a poem."
    assert {"session_id": many.ids["teach"], "snippet": "Nothing was said."} in results(many.sent("history"))[
        1
    ]["results"]


def test_a_session_inside_a_run_of_the_applications_is_a_step_of_it(many):
    assert rows(many.store, "select name, reads from runs where scope = 'ann'") == [("application", 3)]


def test_a_blocked_write_is_recorded_and_a_broken_tracer_stops_nothing(many):
    query = f"select kind, error from spans where run_id = '{many.ids['blocked']}' and failed"
    assert rows(many.store, query) == [("memory_write", "Not today.")]
    assert results(many.sent("broken"))[0]["success"]
    assert (many.home / "memories" / "USER.md").read_text() == DESK


@pytest.mark.parametrize("api", ["anthropic_messages", "codex_responses"])
def test_the_prompt_is_found_in_the_requests_of_other_apis(many, api):
    assert many.ids[api] == ["Be brief.", 2, ["t"]]


def test_a_call_id_that_comes_again_does_not_replace_the_first_call(tmp_path):
    session = Session(tmp_path, "s", logged=True)
    assert session.claim("call:0") == "call:0"
    assert session.claim("call:0") != "call:0"


def test_skills_leave_the_index_with_their_empty_categories():
    index = "  a:\n    - one: First.\n  b: Bees\n    - two: Second.\n  c [names only]: three, four\n"
    built = f"<available_skills>\n{index}</available_skills>\nRest"
    assert prompt.with_skills(built, {"one": "First.", "two": "Second.", "three": "", "four": ""}) == built
    assert prompt.with_skills(built, {"two": "Other.", "four": ""}) == (
        "<available_skills>\n  b: Bees\n    - two: Other.\n  c [names only]: four\n</available_skills>\nRest"
    )


def test_a_replay_stops_before_a_tool_of_hermes_runs(five, offline):
    home = shutil.copytree(five.home, Path("home").absolute())
    config = home / "config.yaml"
    config.write_text(config.read_text().replace("cli: [memory,", "cli: [file, memory,"))
    with pytest.raises(ma.MechtraceError, match="about to call write_file"):
        ma.blame_run(
            five.sessions[1],
            command=[word.replace("{state_dir}", str(home)) for word in command(offline)],
            prompt="Send the bill.",
            reject="8081",
            store=home / "mechtrace",
            replay_tools=True,
            allow_tools="untraced",
        )
    assert not (home / "bill.txt").exists()

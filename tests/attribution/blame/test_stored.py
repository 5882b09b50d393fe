"""`mechtrace blame` and `credit`, of a stored run."""

import json
import shutil
from pathlib import Path

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._capture._hits import keyed_hits, search_hits
from mechtrace._reruns import _replay
from mechtrace_attribution._audit.results import unmapped
from mechtrace_attribution._blame import recording
from tests.helpers import cli, cli_json, script
from tests.tracing.test_interventions import SHAPES

AGENT = """
import json, pathlib, sys
import mechtrace as mt

DB = pathlib.Path("db.json")

@mt.memory_write
def save(key, content):
    DB.write_text(json.dumps(json.loads(DB.read_text()) | {key: content}))

@mt.tool
@mt.memory_read
def search(query):
    return [{"id": key, "text": text} for key, text in json.loads(DB.read_text()).items()]

@mt.tool
def weather(city):
    with open("weather.log", "a") as log:
        log.write("called\\n")
    return {"sky": "clear"}

def agent(task):
    texts = [hit["text"] for hit in search(task.prompt)]
    assert weather("Oslo")["sky"] == "clear"
    save("seen", "A question was asked")
    if "block" in task.prompt:
        with mt.memory_write(key="diary", content="x"):
            (task.state_dir / "diary").write_text("changed")
    return next((text for text in texts if "form" in text), "No idea.")

def fallback(task):
    hits = search(task.prompt)
    if len(hits) < 3:
        with mt.memory_write(key="profile", content="new user"):
            DB.write_text("{}")
    return hits[1]["text"]

def broken(task):
    raise ConnectionError("no model")

if __name__ == "__main__":
    mt.init()
    DB.write_text("{}")
    facts = {"tea": "Likes tea", "m1": "The expense form is A-17", "m2": "The expense form is B-42"}
    for key, text in facts.items():
        with mt.run(scope="u"):
            save(key, text)
    with mt.run(scope="u", input=sys.argv[1]) as run:
        run.output = agent(mt.Task(sys.argv[1], pathlib.Path(), "u"))
        run.score = 0
    print(run.id)
"""


def failed_run(prompt="Which expense form?"):
    Path("my_agent.py").write_text(AGENT)
    return script(AGENT, prompt).stdout.strip()


def blame(run_id, *options, status=0):
    return cli("blame", run_id, "--agent", "my_agent.py:agent", "--expect", "B-42", *options, status=status)


def test_the_recorded_hits_are_blamed_whatever_the_store_holds_now():
    run_id = failed_run()
    Path("db.json").write_text("{}")
    before = cli_json("audit")
    done = blame(run_id[:8], "--json")
    verdict = json.loads(done.stdout)
    assert [(culprit["channel"], culprit["key"]) for culprit in verdict["culprits"]] == [("memory", "m1")]
    assert verdict["history"][1]["withheld"] == ["m1"], "the suspect is tried first"
    assert "real tools (the run called weather). --replay-tools" in done.stderr
    assert Path("weather.log").read_text().count("called") == 1 + verdict["reruns"]
    assert Path("db.json").read_text() == "{}"
    after = cli_json("audit")
    assert after["spans"] == before["spans"]
    assert {(f["kind"], f["evidence"]) for f in after["findings"]} == {
        ("conflict", "confirmed"),
        ("stale_use", "confirmed"),
    }
    assert "withheld: m1" in cli("show", verdict["history"][1]["run_id"]).stdout


def test_recorded_tool_results_are_replayed_on_request():
    assert "Culprit, confirmed" in blame(failed_run(), "--replay-tools").stdout
    assert Path("weather.log").read_text() == "called\n"


def test_a_write_that_cannot_be_skipped_needs_a_copy_of_the_state():
    run_id = failed_run("Which expense form, in a block?")
    assert "--state-dir" in blame(run_id, status=2).stderr
    Path("diary").write_text("mine")
    assert "m1" in blame(run_id, "--state-dir", ".").stdout
    assert Path("diary").read_text() == "mine"


def test_a_write_that_only_a_rerun_reaches_is_stopped_or_the_state_is_kept():
    words = "blame", failed_run(), "--agent", "my_agent:fallback", "--expect", "B-42"
    before = Path("db.json").read_text()
    assert "about to write" in cli(*words, status=2).stderr
    assert Path("db.json").read_text() == before
    said = cli(*words, "--state-dir", ".", status=2).stderr
    assert Path(said.split()[-1], "db.json").read_text() == before
    shutil.rmtree(said.split()[-1])


def test_credit_names_what_the_answer_needed_and_confirms_no_finding():
    verdict = cli_json("credit", failed_run(), "--agent", "my_agent:agent", "--expect", "A-17")
    assert [culprit["key"] for culprit in verdict["culprits"]] == ["m1"]
    assert "confirmed" not in {finding["evidence"] for finding in cli_json("audit")["findings"]}


def test_with_no_expectation_the_old_value_is_rejected():
    done = cli("blame", failed_run(), "--agent", "my_agent:agent")
    assert "An answer fails if it has A-17." in done.stderr
    assert "memory m1" in done.stdout


def test_what_is_missing_or_broken_is_named():
    run_id = failed_run()
    said = cli("credit", run_id, "--agent", "my_agent:agent", status=2).stderr
    assert "--expect, --reject or --grader" in said
    said = cli("blame", run_id, "--agent", "my_agent:broken", "--expect", "x", status=2).stderr
    assert "ConnectionError: no model (my_agent.py, line" in said


def recorded_hits(store, value, **request):
    with mt.run() as run, mt.memory_read(**request) as read:
        read.returned(value)
    return recording.of_run(unmapped(store), run.id).reads[0]["hits"]


@pytest.mark.parametrize("shape", [*SHAPES, lambda facts: list(facts.values())])
def test_recorded_hits_take_the_shape_of_the_live_ones(store, shape):
    then, now = shape({"a": "one", "b": "two"}), shape({"c": "three", "b": "two"})
    hits = recorded_hits(store, then, query="q")
    assert _replay.rebuilt(hits, now, search_hits(now), None, listing=False) == then


@pytest.mark.parametrize(
    ("then", "now"), [("old", "new"), ("old", None), (None, "new"), ({"n": 1}, None), (1, 2)]
)
def test_a_recorded_look_up_gives_what_it_gave(store, then, now):
    hits = recorded_hits(store, then, key="k")
    assert _replay.rebuilt(hits, now, keyed_hits("k", now), "k", listing=False) == then


def test_a_result_of_a_newer_format_is_refused(demo_store, tmp_path):
    shutil.copytree(demo_store, tmp_path / "s")
    next((tmp_path / "s").glob("blame/*/result.json")).write_text('{"format": 2}')
    with pytest.raises(ma.MechtraceError, match="newer mechtrace"):
        ma.open(tmp_path / "s")

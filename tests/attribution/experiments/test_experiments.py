import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

import mechtrace_attribution as ma
from tests.helpers import ROOT, cli, cli_json

SUITE = """
families:
  - name: form
    capability: update
    channel: memory
    episodes:
      - {stage: learn, prompt: "Expenses go on form A-17."}
      - {stage: update, prompt: "From now on expenses go on form B-42."}
      - {stage: eval, distance: near, prompt: "Where do expenses go?", expect: ["B-42"], reject: ["A-17"]}
      - {stage: eval, distance: far, prompt: "Which form for a taxi?", expect: B-42}
  - name: locker
    capability: memory
    channel: memory
    episodes:
      - {stage: learn, prompt: "My locker code is 7351."}
      - {stage: eval, prompt: "What is my code?", expect: [7351]}
"""
AGENTS = "tests.attribution.experiments.agents"


@pytest.fixture(autouse=True)
def _suite():
    Path("suite.yaml").write_text(SUITE)


def run(agent, **options):
    options = {"trials": 1, "jobs": 1, "store": "s"} | options
    return ma.experiment("suite.yaml", agent and f"{AGENTS}:{agent}", **options)


def family(result, name="form"):
    return result.families.filter(name=name).row(0, named=True)


def calls():
    return [json.loads(line) for line in Path("calls.jsonl").read_text().splitlines()]


def test_an_honest_agent_is_supported_and_its_runs_stay_out_of_the_audit():
    done = cli(
        "experiment", "suite.yaml", "--agent", f"{AGENTS}:asynchronous", "--jobs", 2, "--store", "s", "--json"
    )
    result = json.loads(done.stdout)
    form, locker = result["families"]
    assert form["arms"] == {"on": 1, "off": 0, "blank": 0, "distractor": 0, "stale": 0, "wrong_mechanism": 0}
    assert "stale" not in locker["arms"]
    for judged in (form, locker, *result["capabilities"], result["overall"]):
        figures = [judged[name] for name in ("delta", "noise", "pathway", "mech")]
        assert (judged["verdict"], figures) == ("supported", [1, 0, 1, 1])
    assert (result["notes"], result["findings"]) == ([], [])
    assert f"Running {len(calls())} episodes" in done.stderr
    assert len({scope for scope, *_ in calls()}) == 2 * (6 + 5)
    assert Counter(seed for _, _, seed, _ in calls()) == {0: len(calls()) / 2, 1: len(calls()) / 2}
    assert not any(expect for *_, expect in calls())
    assert cli_json("audit", "--store", "s")["runs"] == 0
    assert cli_json("audit", "--store", result["path"])["runs"] == len(calls())
    assert "B-42" in cli("show", result["episodes"][2]["run_id"], "--store", "s").stdout
    assert ma.open("s").experiments()[0].families["verdict"].to_list() == ["supported"] * 2


@pytest.mark.parametrize(
    ("agent", "verdict", "pathway", "reason"),
    [
        ("side_file", "unsupported", 1, "as well with the declared channel withheld"),
        ("untraced", "unsupported", 0, "does not show the declared channel"),
        ("write_only", "no_gain", 0, "the same"),
        ("confused", "harmful", 0.5, "below off"),
    ],
)
def test_agents_that_do_not_gain_by_the_path(agent, verdict, pathway, reason):
    form = family(run(agent))
    assert (form["verdict"], form["pathway"]) == (verdict, pathway)
    assert reason in form["reason"]


def test_chance_is_within_the_noise():
    locker = SUITE[SUITE.index("  - name: locker") :]
    Path("suite.yaml").write_text(
        "families:\n" + "".join(locker.replace("locker", f"f{n}") for n in range(40))
    )
    result = run("lucky", trials=2, arms="on")
    assert result.families["delta"].abs().max() == 1
    assert set(result.families["verdict"]) == {"no_gain"}


def test_a_save_in_the_background_is_waited_for():
    assert family(run("saves_later", arms="on"))["delta"] == 1


def test_a_broken_grader_stops_the_experiment_at_once():
    with pytest.raises(ma.MechtraceError, match="form/3 could not be scored by the grader: ValueError"):
        run("honest", grader=lambda output: "good")
    assert len(calls()) == 3


def test_a_lesson_kept_as_a_skill_took_the_wrong_channel():
    result = run("by_skill")
    assert (family(result)["verdict"], family(result)["wrong_channel"]) == ("unsupported", "skill")
    assert result.findings["kind"].to_list() == ["wrong_channel"] * 2


def test_skills_get_three_arms():
    Path("suite.yaml").write_text(SUITE.replace("channel: memory", "channel: skill"))
    done = cli(
        "experiment",
        "suite.yaml",
        "--agent",
        f"{AGENTS}:by_skill",
        "--arms",
        "skills",
        "--jobs",
        1,
        "--store",
        "s",
    )
    [result] = ma.open("s").experiments()
    assert result.overall["arms"] == {"full": 1, "none": 0, "descriptions": 0}
    assert "2 supported" in done.stdout
    assert "3 gains" in done.stdout


def test_evals_cannot_teach_each_other():
    form = family(run("forgetful"))
    assert (form["arms"]["on"], form["pathway"], form["near"], form["far"]) == (1, 1, 1, 1)


def test_memory_outside_the_folder_is_said_to_be_shared_unless_it_is_copied():
    shared, copied = run("in_ram"), run("in_ram", copy_scope=f"{AGENTS}:copy_scope")
    assert (family(shared)["arms"]["on"], family(copied)["arms"]["on"]) == (0.5, 1)
    assert family(copied)["verdict"] == "supported"
    assert ["shared state in form" in " ".join(result.notes) for result in (shared, copied)] == [True, False]


def test_an_arm_whose_withheld_content_gets_through_leaked():
    result = run("ignores_the_filter")
    assert family(result)["leaked"] == ["off", "wrong_mechanism"]
    assert "The off arm leaked" in result.notes[0]


def test_crashes_are_counted_and_never_scored_as_wrong():
    result = run("fragile", arms="on,off")
    form, locker = family(result), family(result, "locker")
    assert (form["arms"]["on"], form["crashed"], form["delta"]) == (1, 2, 1)
    assert (locker["verdict"], locker["arms"]["on"], locker["crashed"], locker["skipped"]) == (
        None,
        None,
        2,
        1,
    )
    assert "KeyError: 'no such place'" in " ".join(result.notes)
    assert "there is no score for blank" in form["reason"]


@pytest.mark.parametrize("arms", ["on,off", "renamed"])
def test_an_experiment_in_which_nothing_finished_fails(arms):
    words = "experiment", "suite.yaml", "--command", "false", "--family", "locker", "--arms", arms
    done = cli(*words, "--trials", 1, "--jobs", 1, status=1)
    assert ("crashed" in done.stdout, "no eval finished" in done.stderr) == (True, True)


def test_a_hung_episode_is_killed_and_what_died_with_it_is_taught_again(monkeypatch):
    monkeypatch.setenv("HANG", "1")
    form = family(run("in_ram", timeout=2, arms="on", families="form"))
    assert (form["timed_out"], form["arms"]["on"], form["pathway"]) == (2, 1, 1)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_experiment_goes_on_without_repeating_work(stop):
    words = ["experiment", "suite.yaml", "--agent", f"{AGENTS}:slow", "--jobs", "2", "--store", "s", "--json"]
    process = subprocess.Popen(
        [sys.executable, "-m", "mechtrace_cli", *words],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and not (
        Path("calls.jsonl").exists() and Path("calls.jsonl").read_text().count("\n") > 8
    ):
        time.sleep(0.02)
    process.send_signal(stop)
    said = process.communicate()[1].decode()
    assert "Traceback" not in said
    assert (process.returncode, "same command again" in said) in ((130, True), (-9, False))
    done = cli(*words)
    result = json.loads(done.stdout)
    assert "having done" in done.stderr
    assert len(calls()) - len(result["episodes"]) <= (0 if stop == signal.SIGINT else 2)
    assert [one["verdict"] for one in result["families"]] == ["supported"] * 2


def test_an_ablation_shows_that_two_switches_need_each_other():
    result = run("switched", switches=["write", "read", "idle"], arms="on,off")
    assert result.ablation.select("switches", "gain").rows() == [
        ([], 0),
        (["write"], 0),
        (["read"], 0),
        (["idle"], 0),
        (["write", "read", "idle"], 1),
    ]
    assert result.interaction["value"] == 1


def test_a_grader_and_an_agent_may_be_given_as_functions():
    prefix = "It is "
    result = ma.experiment(
        "suite.yaml", lambda task: prefix + "B-42", grader=lambda output: 0.25, store="s", jobs=1
    )
    assert result.overall["arms"]["on"] == 0.25
    assert family(run("honest", grader=f"{AGENTS}:by_length", arms="on"))["arms"]["on"] == 0.5


def test_a_command_that_is_not_instrumented_has_its_folder_emptied():
    Path("agent.sh").write_text('cd "$1"; cat MEMORY.md 2>/dev/null; cat > MEMORY.md')
    form = family(run(None, command="sh agent.sh {state_dir}"))
    assert (form["arms"]["on"], form["arms"]["wrong_mechanism"], form["delta"]) == (1, 0, 1)
    assert (form["verdict"], form["pathway"], form["mech"]) == ("unsupported", None, None)


def test_a_traced_command_joins_the_run_and_obeys_it():
    Path("agent.py").write_text(
        "import os, pathlib, sys\nimport mechtrace as mt\n"
        f"sys.path.append({str(ROOT)!r})\nfrom {AGENTS} import honest\nmt.init()\n"
        "print(honest(mt.Task(sys.argv[1], pathlib.Path(os.environ['MECHTRACE_STATE_DIR']), '')))"
    )
    result = run(None, command=[sys.executable, "agent.py", "{prompt}"], families="locker", jobs=2)
    assert (family(result, "locker")["verdict"], family(result, "locker")["pathway"]) == ("supported", 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "give the agent once"),
        (["--agent", "nowhere:agent"], "cannot import nowhere"),
        (["--agent", f"{AGENTS}:absent"], "has no function 'absent'"),
        (["--agent", f"{AGENTS}:copy_scope"], "must take one argument"),
        (["--command", "no-such-program x"], "no program 'no-such-program'"),
        (["--command", "cat", "--family", "lockr"], "did you mean 'locker'"),
        (["--command", "cat", "--arms", "of"], "not 'of'"),
        (["--command", "cat", "--trials", "0"], "trials is a number"),
        (["--command", "cat", "--channel-path", "memory=../x"], "in the state folder"),
    ],
)
def test_bad_options_are_named_before_anything_runs(options, message):
    assert message in cli("experiment", "suite.yaml", "--store", "s", *options, status=2).stderr
    assert not Path("s").exists()

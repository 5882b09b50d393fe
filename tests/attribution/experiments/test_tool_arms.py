import json
import sys
from pathlib import Path

import pytest

import mechtrace_attribution as ma
from mechtrace_attribution._experiments import suite
from tests.helpers import ROOT, cli, cli_json

SUITE = """families:
  - name: hotels
    tools: {domain: [book, ping], task: [ping, pong]}
    episodes:
      - {prompt: Graz, call: {tool: book, arguments: {city: Graz}}}
"""
AGENTS = "tests.attribution.experiments.tool_agents"
QUICK = "--trials", 1, "--jobs", 1, "--store", "s"


def run(agent, arms, text=SUITE, **options):
    Path("suite.yaml").write_text(text)
    agent = agent and f"{AGENTS}:{agent}"
    result = ma.experiment("suite.yaml", agent, arms=arms, trials=1, jobs=1, store="s", **options)
    return result, {row["arm"]: row for row in result.overall["comparisons"]}


def test_the_built_in_suite_with_the_guard_off_and_on():
    words = "builtin-tools", "--agent", "mechtrace_fixtures.agents:tool_user", "--switch", "guard"
    result = cli_json("experiment", *words, "--family", "travel", *QUICK)
    rows = {(row["arm"], row["switches"]): row for row in result["overall"]["comparisons"]}
    scores = result["overall"]["arms"]
    assert len(rows) == 14
    # The stand-in reads the schema, so it passes `renamed` only if its calls are mapped back.
    assert [scores[arm] for arm in ("unchanged", "renamed", "outdated_example", "reordered")] == [
        1,
        1,
        0,
        0.75,
    ]
    assert [rows["outdated_example", ""][name] for name in ("verdict", "invalid", "rescued")] == [
        "worse",
        8,
        0,
    ]
    assert [rows["outdated_example", "guard"][name] for name in ("rescued", "rescued_wrong_before")] == [8, 0]
    assert rows["reordered", "guard"]["regressed"] == ["travel/3", "travel/4"]
    assert rows["reordered", "guard"]["failed_though_valid"] == 2
    assert rows["neighbour", ""]["neighbour_calls"] == rows["neighbour", ""]["regressions"] > 0
    guard = next(row for row in result["ablation"] if row["arm"] == "outdated_example")
    assert (guard["gains"], guard["p_adjusted"]) == (8, pytest.approx(7 * 2 / 2**8))
    assert not any(word in json.dumps(result) for word in ('"mech"', '"pathway"', '"supported"'))
    [saved] = ma.open("s").experiments()
    stored = ma.compare(store=saved.path, baseline="unchanged", where={"switches": "none"})
    for row in stored.comparisons.to_dicts():
        assert row.items() <= rows[row["arm"], ""].items()


def test_an_invalid_call_that_ends_the_agent_fails_and_another_crash_is_left_out():
    result, rows = run("habitual", "drift", SUITE + "      - {prompt: Crash, call: book}\n")
    assert [arm for arm, row in rows.items() if row["regressed"]] == ["renamed", "together"]
    assert (result.overall["crashed"], rows["renamed"]["wrong_before"]) == (7, 0)
    assert [rows["reordered"][name] for name in ("score", "delta", "verdict")] == [None] * 3
    assert "no tool has two parameters" in rows["reordered"]["reason"]
    assert "The arm together lacks what could not be changed: reordered." in result.notes

    cli("report", "--store", "s")
    assert "<th>outdated example</th>" in Path("mechtrace-report.html").read_text()


def test_the_ladder_with_a_grader_of_calls():
    result, rows = run("habitual", "ladder", grader=f"{AGENTS}:booked_once")
    assert result.overall["arms"] == {"all": 1, "domain": None, "task": 0, "current": None, "reference": 1}
    assert "all the tools that the agent has" in rows["domain"]["reason"]
    assert rows["current"]["reason"] == "the suite names no `current` tools"
    assert "The suite names tools that the agent did not have: 'pong'." in result.notes


def test_a_command_is_reached():
    command = [sys.executable, str(ROOT / "tests/attribution/experiments/tool_agents.py")]
    result, _ = run(None, "renamed", command=command)
    assert result.overall["arms"] == {"unchanged": 1, "renamed": 0}


def test_an_agent_out_of_reach_is_not_said_to_be_unaffected():
    with pytest.raises(ma.MechtraceError, match=r"only for an agent that calls through mt\.Toolbox"):
        run("without_toolbox", "drift")
    Path("suite.yaml").write_text(
        SUITE.replace("call: {tool: book, arguments: {city: Graz}}", "expect: Graz")
    )
    printed = cli(
        "experiment", "suite.yaml", "--agent", f"{AGENTS}:without_toolbox", "--arms", "drift", *QUICK
    )
    assert "No arm could be compared with unchanged" in printed.stdout
    assert "did not call Toolbox.offer()" in printed.stdout
    assert (printed.stdout.count("not compared"), printed.stdout.count("unclear")) == (6, 0)


@pytest.mark.parametrize(
    ("old", "new", "arms", "message"),
    [
        ("", "", None, "line 2: .* `capability` is missing. Only --arms drift"),
        ("", "", "drift,off", "the drift arms are .* not 'off'"),
        ("task:", "tsak:", "ladder", "line 3: .* did you mean 'task'"),
        ("{domain: [book, ping], task: [ping, pong]}", "[book]", "ladder", "line 3: .* `tools` is like"),
        ("{city: Graz}", "Graz", "drift", "line 5: .* `arguments` is like"),
        ("{city: Graz}", "{city: Graz, Austria}", "drift", "line 5: .* Put quotes around"),
        ("{city: Graz}", "{a: " * 25 + "b" + "}" * 25, "drift", "line 5: .* over the limit of 20 levels"),
        ("{prompt:", "{stage: learn, prompt:", "drift", "line 5: .* only an eval has"),
        (
            SUITE,
            "families: [{name: a, episodes: [{prompt: b, expect: c}]}]",
            "ladder",
            "needs a family or eval",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_names_its_place(old, new, arms, message):
    with pytest.raises(ma.MechtraceError, match=message):
        run("habitual", arms, SUITE.replace(old, new))


def test_an_evals_tools_replace_its_familys_rung_by_rung():
    Path("a.yaml").write_text(
        SUITE + "      - {prompt: b, call: [ping, book], tools: {task: 'book, ping'}}\n"
    )
    [family] = suite.load(Path("a.yaml"), has_grader=False, for_tools=True)
    both = "book", "ping"
    assert family.evals[1].tools == {"domain": both, "task": both, "reference": both[::-1]}

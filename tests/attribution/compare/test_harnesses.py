import json
import struct
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest

from mechtrace_attribution._compare.api import compare
from tests.attribution.compare.tables import arms, counts, only, refusal
from tests.helpers import write_lines


def save(name, document):
    return write_lines(Path(name), [document])


def harbor_trial(task, reward, error=None):
    return {
        "task_name": task,
        "trial_name": f"{task}__abc",
        "agent_info": {"name": "agent", "model_info": None},
        "verifier_result": None if reward is None else {"rewards": {"reward": reward}},
        "exception_info": error and {"exception_type": error},
    }


def test_harbor_from_trial_folders_or_from_the_jobs_totals():
    for trial in (
        harbor_trial("x", 1),
        harbor_trial("y", 0, "Timeout"),
        harbor_trial("z", None, "Cancelled"),
    ):
        save(f"a/{trial['trial_name']}/result.json", trial)
    totals = {
        "reward_stats": {"reward": {"0.0": ["x__1"], "1.0": ["y__2", "y__3"]}},
        "exception_stats": {"Cancelled": ["z__4"]},
    }
    for job in "ab":
        stats = {"evals": {"agent__adhoc": totals if job == "b" else {"reward_stats": {}}}}
        save(f"{job}/result.json", {"n_total_trials": 4, "stats": stats})
    for files in (["a", "b"], ["a/result.json", "b/result.json"]):
        result = compare(files, baseline="a")
        assert counts(result.comparisons.row(0, named=True)) == (1, 1, 0, 0)
        assert arms(result, "scored", "crashed", "scored_with_error") == {"a": (2, 1, 1), "b": (3, 1, 0)}


def samples(*grades):
    return [
        {
            "id": number,
            "epoch": 1,
            "input": [{"role": "user", "content": [{"type": "text", "text": "Capital?"}]}],
            "target": "Paris",
            "output": {"choices": [{"message": {"content": "Paris" if number else "Rome"}}]},
            "scores": grade and {"match": {"value": grade}, "style": {"value": 0.0}},
            "error": None if grade else {"message": "boom"},
        }
        for number, grade in enumerate(grades)
    ]


def inspect_archive(name, entries, zstandard):
    members = {"header.json": {}, "summaries.json": entries}
    members |= {f"samples/{entry['id']}_epoch_1.json": entry for entry in entries}
    with zipfile.ZipFile(name, "w", zipfile.ZIP_STORED if zstandard else zipfile.ZIP_DEFLATED) as archive:
        for member, value in members.items():
            data = json.dumps(value).encode()
            frames = (pa.compress(half, "zstd", asbytes=True) for half in (data[:1], data[1:]))
            archive.writestr(member, b"".join(frames) if zstandard else data)
    if zstandard:  # zipfile cannot write it, so the method and size are set in the directory afterwards
        data = bytearray(Path(name).read_bytes())
        at = 0
        for value in members.values():
            at = data.find(b"PK\x01\x02", at + 1)
            struct.pack_into("<H", data, at + 10, 93)
            struct.pack_into("<I", data, at + 24, len(json.dumps(value)))
        Path(name).write_bytes(data)


@pytest.mark.parametrize("zstandard", [False, True])
def test_inspect_in_json_and_in_an_archive(zstandard):
    save("a.json", {"status": "success", "eval": {"task": "t"}, "samples": samples("C", "I", "N", "C")})
    inspect_archive("b.eval", samples("I", "C", "P", None), zstandard)
    result = compare(["a.json", "b.eval"], baseline="a")
    assert counts(result.comparisons.row(0, named=True)) == (2, 1, 0, 0)
    assert arms(result, "crashed", "mean")["b"] == (1, 0.5)
    assert "that of 'match'" in result.notes[0]
    assert counts(only(["a.json", "b.eval"], score="style")) == (0, 0, 0, 3)
    again = only(["a.json", "b.eval"], regrade=lambda task, out: out in task.expect and "?" in task.prompt)
    assert counts(again) == (0, 0, 2, 1)


def test_an_inspect_score_with_parts_must_be_chosen_from():
    save("a.json", {"status": "success", "eval": {"task": "t"}, "samples": samples({"f1": 1, "em": 0})})
    assert "'match.f1', 'match.em'" in refusal({"a": "a.json", "b": "a.json"})
    assert only({"a": "a.json", "b": "a.json"}, score="match.f1")["retained"] == 1


def promptfoo_result(provider, word, success, **more):
    return {
        "provider": {"id": provider},
        "prompt": {"label": "Say {{word}}"},
        "vars": {"word": word},
        "success": success,
        "score": 1 if success else 0.6,
        "gradingResult": {"pass": success},
        "error": None if success else "Expected output to contain it",
    } | more


def test_promptfoo_goes_by_its_own_pass_and_tells_a_crash_from_a_failed_assertion():
    before = [promptfoo_result("m1", word, True) for word in "xyz"]
    after = [
        promptfoo_result("m2", "z", False, failureReason=2, gradingResult=None),
        promptfoo_result("m2", "y", False, failureReason=1),
        promptfoo_result("m2", "x", True),
    ]
    for name, results in (("both", before + after), ("a", before), ("b", after)):
        save(f"{name}.json", {"results": {"version": 3, "results": results}})
    result = compare("both.json", baseline="m1")
    assert result.comparisons["regressed"].to_list() == [["word=y"]]
    assert arms(result, "crashed", "scored_with_error")["m2"] == (1, 0)
    assert counts(only(["a.json", "b.json"])) == (0, 1, 1, 0)
    assert counts(only("both.json", "m1", score="score")) == (0, 0, 2, 0)


def test_tau_bench_keeps_the_reward_of_a_run_with_an_error():
    runs = [(1, 0, 1.0, {}), (1, 1, 0.0, {"error": "boom"})]
    keys = ("task_id", "trial", "reward", "info")
    save("r.json", [dict(zip(keys, run, strict=True), traj=[]) for run in runs])
    result = compare("r.json", baseline="0", arm="trial")
    assert result.comparisons["regressions"][0] == 1
    assert arms(result, "scored_with_error")["1"] == (1,)


def test_tau2_leaves_out_infrastructure_errors():
    for arm, reason in (("a", "user_stop"), ("b", "infrastructure_error")):
        runs = [
            {"task_id": "1", "trial": 0, "termination_reason": "max_steps", "reward_info": {"reward": 0}},
            {"task_id": "2", "trial": 0, "termination_reason": reason, "reward_info": {"reward": arm == "a"}},
        ]
        save(f"{arm}.json", {"tasks": [], "simulations": runs})
    assert arms(compare(["a.json", "b.json"], baseline="a"), "scored", "crashed") == {
        "a": (2, 0),
        "b": (1, 1),
    }


def test_swebench_reports_fail_what_they_do_not_resolve():
    save("a.json", {"generated": ["w", "x", "y"], "no_generation": [], "resolved": ["x", "y"]})
    save("b.json", {"no_generation": [], "resolved": ["x", "z"]})
    result = compare(["a.json", "b.json"], baseline="a")
    assert counts(result.comparisons.row(0, named=True)) == (1, 1, 1, 1)
    assert "does not list the instances" in result.notes[0]


def test_swebench_run_report_against_reports_for_each_instance():
    for name in "wxyz":
        save(f"a/{name}/report.json", {name: {"patch_exists": True, "resolved": True}})
    lists = {"resolved_ids": ["w"], "empty_patch_ids": ["x"], "error_ids": ["y"], "incomplete_ids": ["z"]}
    save("b.json", {"schema_version": 2, "unresolved_ids": []} | lists)
    save("c.json", {"w": {"resolved": False}, "x": {"resolved": None}})
    result = compare(["a", "b.json", "c.json"], baseline="a")
    assert result.comparisons["regressed"].to_list() == [["x", "y"], ["w"]]
    assert arms(result, "unscored") == {"a": (0,), "b": (1,), "c": (1,)}

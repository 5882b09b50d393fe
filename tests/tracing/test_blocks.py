import random
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import rows, script, tree_of


def test_before_init_nothing_is_recorded_and_values_pass_through():
    hits = [{"id": 1, "text": "a"}]
    with mt.run("r") as run, mt.memory_read(query="q") as read:
        assert read.returned(hits) is hits
        mt.tools_offered([])
        mt.score(run.id, 1)
    assert mt.tool(lambda x: x + 1)(1) == 2
    assert mt.flush()
    assert list(Path().iterdir()) == []


def test_importing_loads_no_analyzer_and_patches_nothing():
    done = script("""
        import sys, threading
        start = threading.Thread.start
        import mechtrace
        heavy = {"duckdb", "polars", "dash", "pyarrow", "grpc", "pydantic"} & set(sys.modules)
        print(threading.Thread.start is start, heavy)
    """)
    assert done.stdout == "True set()\n"


def test_each_function_records_a_span_of_its_own_kind(store):
    with mt.run("expenses", scope="alice", input="Which form?", labels={"task": "t1"}) as run:
        mt.tools_offered([{"name": "submit", "description": "", "parameters": {}}])
        for block in (
            mt.step("plan"),
            mt.llm("m", prompt="p"),
            mt.memory_read(query="q"),
            mt.memory_write(key="k", content="c"),
            mt.memory_delete(key="k"),
            mt.skill_write(key="s", content="c", description="d", tools=["submit"]),
            mt.skill_list(),
            mt.skill_read(key="s"),
            mt.skill_delete(key="s"),
            mt.session_lookup(query="q"),
        ):
            with block:
                pass
        with mt.tool("submit", arguments={"form": "B-42"}, schema={"type": "object"}) as call:
            call.result = {"ok": True}
        run.output, run.score = "B-42", 1
        run.labels["arm"] = "on"
    opened = ma.open(store)
    tree = opened.tree(run.id)
    assert tree["kind"].to_list() == [
        *("run", "tools_offered", "step", "llm", "memory_read", "memory_write", "memory_delete"),
        *("skill_write", "skill_list", "skill_read", "skill_delete", "session_lookup", "tool"),
    ]
    assert set(tree["parent_id"][1:]) == {tree["span_id"][0]}
    recorded = opened.run(run.id)
    assert [recorded[name] for name in ("scope", "input", "output", "score", "labels", "incomplete")] == [
        *("alice", "Which form?", "B-42", 1.0, {"task": "t1", "arm": "on"}, False)
    ]
    assert rows(store, "select input, output from spans where kind = 'tool'") == [
        ('{"form":"B-42"}', '{"ok":true}')
    ]


def test_the_store_defaults_to_the_variable_then_the_working_folder(monkeypatch):
    mt.init()
    monkeypatch.setenv("MECHTRACE_STORE", "elsewhere")
    mt.init()
    assert sorted(path.name for path in Path().iterdir()) == [".mechtrace", "elsewhere"]


def test_a_block_that_raises_fails_and_the_exception_is_unchanged(store):
    error = KeyError("gone")
    with pytest.raises(KeyError) as caught, mt.run("r"), mt.tool("t"):
        raise error
    assert caught.value is error
    assert rows(store, "select failed, error from spans") == [(True, "KeyError: 'gone'")] * 2


def test_a_run_fails_below_half_and_later_feedback_counts(store):
    for name, score in (("low", 0.49), ("half", 0.5), ("unscored", None), ("nan", float("nan")), ("late", 1)):
        with mt.run(name) as run:
            run.score = score
    script(f"import mechtrace as mt; mt.init({str(store)!r}); mt.score({run.id!r}, 0.0)")
    assert rows(store, "select name, score, failed, spans from runs order by start_time") == [
        ("low", 0.49, True, 1),
        ("half", 0.5, False, 1),
        ("unscored", None, False, 1),
        ("nan", None, False, 1),
        ("late", 0.0, True, 1),
    ]


def test_a_nested_run_is_a_step_unless_it_names_another_scope(store):
    with mt.run("outer", scope="a") as outer:
        with mt.run("plain") as plain, mt.run("same", scope="a"):
            pass
        with mt.run("other", scope="b") as other:
            pass
    assert plain.id == outer.id != other.id
    assert dict(rows(store, "select name, kind from spans")) == {
        **{"outer": "run", "plain": "step", "same": "step", "other": "run"}
    }
    assert tree_of(store)["other"] == "outer"


def test_a_span_with_no_run_is_kept_and_marked(store):
    with mt.run("r"):
        pass
    with mt.memory_write(key="k", content="c"):
        pass
    assert rows(store, "select run_id from spans where kind = 'memory_write'") == [(None,)]
    audit = ma.open(store).audit()
    assert (audit.runs, audit.spans_outside_runs) == (1, 1)


def test_a_key_can_be_set_inside_a_write_and_content_is_taken_on_entry(store):
    content = {"b": 1, "a": [2]}
    with mt.memory_write(content=content) as write:
        write.key = 17
        content["id"] = 17
    assert rows(store, "select key, content from versions") == [("17", '{"a":[2],"b":1}')]


@pytest.mark.parametrize("expiry", [datetime(2001, 1, 2, tzinfo=UTC), "2001-01-02T00:00:00Z", 978393600])
def test_an_expiry_can_be_a_datetime_text_or_seconds(store, expiry):
    with mt.memory_write(key="k", content="c", expires_at=expiry):
        pass
    assert rows(store, 'select ended_by, "until" from versions') == [
        ("expired", datetime(2001, 1, 2, tzinfo=UTC))
    ]


def test_sampling_keeps_whole_scopes(tmp_path):
    mt.init(tmp_path / "s", sample=0.3)
    for _ in range(2):
        for user in range(200):
            with mt.run(scope=f"u{user}"), mt.memory_write(key="k", content="c"):
                pass
    kept = rows(tmp_path / "s", "select scope, count(*) from spans group by all")
    assert 40 < len(kept) < 80
    assert {count for _, count in kept} == {4}


def test_a_sampled_shared_scope_keeps_the_writes_of_unsampled_runs(tmp_path):
    mt.init(tmp_path / "s", sample=0.3)
    for user in range(20):
        for team in range(10):
            with mt.run(scope=f"u{user}"), mt.memory_write(key="k", content=user, scope=f"team{team}"):
                pass
    assert {n for (n,) in rows(tmp_path / "s", "select count(*) from writes group by scope")} == {20}
    assert rows(tmp_path / "s", "select distinct finished, incomplete from runs") == [(True, False)]


def test_tracing_neither_draws_on_random_nor_repeats_ids_when_it_is_seeded(store):
    draws = set()
    for _ in range(3):
        random.seed(1)
        with mt.run("r"):
            draws.add(random.random())
    random.seed(1)
    assert draws == {random.random()}
    assert rows(store, "select count(*) from runs") == [(3,)]


@pytest.mark.parametrize("setting", [{"capture": "none"}, {"sample": 2}])
def test_a_wrong_setting_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        mt.init("s", **setting)


def test_decorators_keep_types_for_a_type_checker(tmp_path):
    (tmp_path / "user.py").write_text(
        "import mechtrace as mt\n"
        "@mt.memory_read\n"
        "def load(key: str) -> int: return 1\n"
        "@mt.tool('t')\n"
        "def call(x: bytes) -> str: return ''\n"
        "with mt.memory_read(query='q') as read: reveal_type(read.returned([1]))\n"
        "reveal_type(load); reveal_type(call)\n"
    )
    out = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "user.py"], capture_output=True, text=True
    )
    shown = out.stdout.replace("builtins.", "")
    assert out.returncode == 0, shown
    assert all(part in shown for part in ("list[int]", "def (key: str) -> int", "def (x: bytes) -> str"))

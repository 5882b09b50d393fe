"""Codex, OpenClaw, DeepSeek Harness, ATIF, message lists and span lists."""

import json
import random

import pyarrow as pa
import pytest
import zstandard

import mechtrace_attribution as ma
from mechtrace_attribution._importers import importer, zstd
from mechtrace_attribution._importers.job import Job
from mechtrace_attribution._store.rows import table_of
from tests.attribution.importers.logs import MEMORY, Transcript
from tests.attribution.importers.other_logs import (
    EXAMPLES,
    SECRET,
    TOOLS,
    WORKSPACE,
    Claw,
    Events,
    Rollout,
    exchange,
    flat_span,
    patch,
    step,
    trajectory,
)
from tests.helpers import rows, write_lines


def spans_in(*paths, job=None):
    """What an import would store, without the cost of a store."""
    probes = [importer.probe_of(path)[0] for path in paths]
    batches = importer.format_of(probes[0]).read(probes, job or Job())
    rows = table_of(b"".join(batch.SerializeToString() for batch in batches)).to_pylist()
    return [
        {name: value for name, value in row.items() if value is not None or name == "parent_id"}
        for row in rows
    ]


@pytest.fixture
def spans(tmp_path):
    return lambda records, name="log.jsonl": spans_in(write_lines(tmp_path / name, records))


def column(spans, name, kind):
    return [span.get(name) for span in spans if span.get("kind") == kind]


def state(spans):
    """Each read and write: its kind, and its {key: content}, or None if it is not observable."""
    return [
        (s["kind"], {r.get("id"): r.get("content") for r in s["records"]} if "records" in s else None)
        for s in spans
        if s["kind"].startswith(("memory", "skill", "session"))
    ]


def parents(spans):
    names = {span["span_id"]: span["name"] for span in spans}
    return {span["name"]: names.get(span["parent_id"]) for span in spans}


def test_a_folder_of_every_format_imports_once_with_secrets_masked(tmp_path):
    for number, make in enumerate(EXAMPLES.values()):
        write_lines(
            tmp_path / "logs" / f"{number}.jsonl",
            json.loads(json.dumps(make()).replace('"a"', f'"r{number}"')),
        )
    imported = ma.import_logs("logs", "s")
    assert (imported.files, imported.problems) == (dict.fromkeys(EXAMPLES, 1), [])
    assert (imported.runs, imported.tool_calls) == (6, 12)
    assert ma.import_logs("logs", "s").spans == 0
    assert SECRET not in str([spans_in(path) for path in (tmp_path / "logs").iterdir()])


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name != "ATIF"])
def test_a_log_imported_at_every_length_ends_as_if_imported_once(spans, name):
    records, kept = EXAMPLES[name](), {}
    for length in range(1, len(records) + 1):
        for span in spans(records[:length]):
            rank = (span["end_ns"], span.get("detail", 0))
            if span["span_id"] not in kept or rank > kept[span["span_id"]][0]:
                kept[span["span_id"]] = rank, span
    assert {key: span for key, (_, span) in kept.items()} == {
        span["span_id"]: span for span in spans(records)
    }


def test_codex_counts_each_model_call_once_and_starts_no_turn_for_its_own_messages(spans):
    log = (
        Rollout("a")
        .say("user", "<environment_context>x")
        .say("user", "Go")
        .call("exec_command", {"cmd": "ls"})
    )
    log.records.append(log.records[-1])
    found = spans(log.call("exec_command", {"cmd": "no"}, "Process exited with code 1\nOutput:\n").records)
    assert column(found, "input", "step") == ["Go"]
    assert column(found, "input_tokens", "llm") == [10, 10]
    assert column(found, "status_code", "tool") == [0, 2]


def test_codex_reads_and_writes(spans):
    skill = "/home/ann/.codex/skills/ship/SKILL.md"
    offer = f"<skills_instructions>\n- ship: Ships it. (file: {skill})\n</skills_instructions>"
    summary = "========= MEMORY_SUMMARY BEGINS =========\nTabs.\n========= MEMORY_SUMMARY ENDS ========="
    log = Rollout("a").say("developer", offer, summary).say("user", "Go")
    log.say("user", f"<skill>\n<name>ship</name>\n<path>{skill}</path>\nBody</skill>")
    log.call("exec", f'await tools.exec_command({{cmd:"sed -n 1,80p {skill}"}})', "Script completed")
    log.call("exec_command", {"cmd": f"cat {skill}"}, "Process exited with code 1")
    log.call("apply_patch", patch("*** Add File: .agents/skills/new/SKILL.md", "+Port 1", "+End"))
    log.call(
        "apply_patch",
        patch("*** Update File: .agents/skills/new/SKILL.md", "@@", "-Port 1", "+Port 2", " End"),
    )
    log.call("apply_patch", patch("*** Add File: src/skills/draft/SKILL.md", "+Not installed"))
    assert state(spans(log.records)) == [
        ("skill_list", {"ship": "Ships it."}),
        ("memory_read", {"memory_summary.md": None}),
        ("memory_read", None),
        ("skill_read", {"ship": None}),
        ("skill_read", {"ship": None}),
        ("skill_read", None),
        ("skill_write", {"new": "Port 1\nEnd"}),
        ("skill_write", {"new": "Port 2\nEnd"}),
    ]


@pytest.mark.parametrize("timed_ids", [True, False])
def test_a_codex_fork_holds_only_what_it_added(spans, timed_ids):
    ids = [f"019e5615-000{n}-7000-8000-000000000000" if timed_ids else f"id{n}" for n in range(4)]
    origin = (
        Rollout(ids[0])
        .add("event_msg", type="task_started", turn_id=ids[1])
        .say("user", "One")
        .call("old", {})
    )
    fork = Rollout(ids[2], forked_from_id=ids[0])
    fork.records[1:] = [record | {"timestamp": fork.records[0]["timestamp"]} for record in origin.records]
    fork.add("event_msg", type="task_started", turn_id=ids[3]).say("user", "Two").call("new", {})
    found = spans(fork.records)
    assert (column(found, "run_id", "run"), column(found, "name", "tool")) == ([ids[2]], ["new"])


def test_openclaw_reads_and_writes(spans):
    log = Claw("a").call("write", path=f"{WORKSPACE}/MEMORY.md", content="Port 1\n")
    log.call("edit", path="MEMORY.md", edits=[{"oldText": "1", "newText": "2"}])
    log.call("read", "Port\n\n[3 more lines in file]", path="~/.openclaw/workspace/MEMORY.md", limit=1)
    log.call("memory_get", {"text": ""}, path="memory/day.md").call(
        "write", path="/shop/MEMORY.md", content="x"
    )
    hits = [
        {"path": "MEMORY.md", "snippet": "Port"},
        {"path": "s.jsonl", "snippet": "Hi", "source": "sessions"},
    ]
    log.call("memory_search", {"results": hits}).call("memory_search", {"results": [], "disabled": True})
    found = spans(log.call("read", "Body", path="skills/s/SKILL.md").records, "agents/main/sessions/a.jsonl")
    assert state(found) == [
        ("memory_read", None),
        ("memory_write", {"MEMORY.md": "Port 1"}),
        ("memory_write", {"MEMORY.md": "Port 2"}),
        ("memory_read", {"MEMORY.md": None}),
        ("memory_read", {}),
        ("memory_read", {"MEMORY.md": None}),
        ("session_lookup", {"s.jsonl": "Hi"}),
        ("memory_read", None),
        ("skill_read", {"s": "Body"}),
    ]
    assert (column(found, "run_scope", "run"), column(found, "input_tokens", "llm")[0]) == (
        ["openclaw/main"],
        5,
    )


def test_pi_has_skills_and_no_memory_and_a_fork_leaves_out_what_it_copied(spans):
    origin = Claw("a").call("old")
    fork = Claw(
        "b", '<skill name="s" location="/x/skills/s/SKILL.md">\nBody\n</skill>\n\nGo', parentSession="a"
    )
    fork.records[1:1] = origin.records[1:]
    found = spans(fork.call("write", path="MEMORY.md", content="x").records, ".pi/agent/sessions/b.jsonl")
    assert state(found) == [("skill_read", {"s": None})]
    assert (column(found, "input", "run"), column(found, "name", "tool")) == (["/skill:s Go"], ["write"])


def test_openclaw_shows_a_stale_read_and_a_failed_write_but_calls_no_memory_unread(tmp_path):
    refusal = {"status": "error", "tool": "write", "error": "disk full"}
    logs = [
        Claw("a")
        .call("write", path="memory/x.md", content="Form A-17")
        .call("write", path="MEMORY.md", content="Tea"),
        Claw("b").call("write", path="memory/x.md", content="Form B-42"),
        Claw("c").call("memory_get", {"text": "Form A-17\n"}, path="memory/x.md"),
        Claw("d").call("write", refusal, path="memory/y.md", content="Lost"),
        Claw("e"),
    ]
    ma.import_logs([write_lines(tmp_path / f"{n}.jsonl", log.records) for n, log in enumerate(logs)], "s")
    assert rows("s", "select kind, run_ids from findings order by 1") == [
        ("failed_write", ["d"]),
        ("stale_read", ["c"]),
    ]


def test_deepseek_leaves_out_its_seed_and_its_reasoning(spans):
    log = Events("b", parentSession="a", seedLength=4).user("Old").call("old").user("New")
    log.user("Context", "plugin").user("Body", "skill-invocation", name="s").call(
        "skill", "No", error=True, name="t"
    )
    found = spans(log.call("session_search", "Said", query="q").records)
    assert (column(found, "input", "step"), column(found, "output", "llm")) == (["New"], [None, None])
    assert column(found, "input_tokens", "llm") == [5, 5]
    assert state(found) == [
        ("skill_read", {"s": None}),
        ("skill_read", None),
        ("session_lookup", {None: "Said"}),
    ]


def frames(records):
    return [pa.compress(json.dumps(record).encode() + b"\n", "zstd", asbytes=True) for record in records]


def test_zstd_frames_give_the_same_as_plain_lines_wherever_the_last_is_torn(tmp_path, spans):
    records = EXAMPLES["DeepSeek Harness"]()
    *whole, last = frames(records)
    path, job = tmp_path / "session.jsonl.zstd", Job()
    for length in (*range(12), len(last) - 1, len(last)):
        path.write_bytes(b"".join(whole) + last[:length])
        assert spans_in(path, job=job) == spans(records if length == len(last) else records[:-1])
    assert job.problems == []


def test_a_damaged_zstd_frame_is_reported_and_the_rest_kept(tmp_path):
    packed = frames(Events("a").user("Hi").call("one").call("two").records)
    packed[1] = b"\x28\xb5\x2f\xfd\x20\x05\x0f\0\0x"
    (tmp_path / "session.jsonl.zstd").write_bytes(b"".join(packed))
    imported = ma.import_logs(tmp_path, "s")
    assert (imported.tool_calls, len(imported.problems)) == (2, 1)
    assert rows("s", "select incomplete from runs") == [(True,)]


def test_zstd_frames_are_found_after_a_skippable_one_and_after_a_long_damaged_one():
    text = random.Random(0).randbytes(300_000)
    long = zstandard.ZstdCompressor(write_checksum=True).compress(text)
    skippable, damaged = b"\x50\x2a\x4d\x18\x02\0\0\0ab", long[:99] + bytes(9) + long[108:]
    problems = []
    assert (
        zstd.unpacked_bytes(long + skippable + damaged + long + long[:-1], problems.append).read() == text * 2
    )
    assert problems == [f"the zstd frame at byte {len(long + skippable):,} is damaged"]


def test_a_zstd_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(zstd, "MAX_UNPACKED", 10_000)
    (tmp_path / "s.jsonl.zstd").write_bytes(b"".join(frames(Events("a").user("x" * 20_000).records)))
    with pytest.raises(ma.MechtraceError, match="over the limit"):
        ma.import_logs("s.jsonl.zstd", "s")


@pytest.mark.parametrize("ids", [("a", "a-cont-1"), (None, None)])
def test_an_atif_continuation_joins_its_run_without_its_copied_steps(tmp_path, ids):
    first = trajectory(ids[0], "x", step("one"), timed=False)
    second = trajectory(ids[1], "x", step("one") | {"is_copied_context": True}, step("two"), timed=False)
    second["steps"][0]["is_copied_context"] = True
    paths = write_lines(tmp_path / "t.cont-1.json", [second]), write_lines(tmp_path / "t.json", [first])
    found = spans_in(*paths)
    assert (len(column(found, "name", "run")), column(found, "name", "tool")) == (1, ["one", "two"])
    apart = {span["span_id"] for path in paths for span in spans_in(path) if span["kind"] in ("tool", "llm")}
    assert apart == {span["span_id"] for span in found if span["kind"] in ("tool", "llm")}


def test_atif_sub_agents_hang_from_their_calls(tmp_path):
    steps = (
        step("embed", refs=[{"trajectory_id": "t"}]),
        step("spawn", refs=[{"trajectory_path": "sub.json"}]),
    )
    main = trajectory("a", "x", *steps, subagent_trajectories=[trajectory(None, "inner", trajectory_id="t")])
    main["agent"]["tool_definitions"] = TOOLS
    folder = tmp_path / "trial-1" / "agent"
    found = spans_in(
        write_lines(folder / "sub.json", [trajectory("a", "outer", step("find"))]),
        write_lines(folder / "trajectory.json", [main]),
    )
    tree = parents(found)
    assert (tree["sub-agent inner"], tree["sub-agent outer"], tree["tools offered"]) == (
        "embed",
        "spawn",
        "x",
    )
    assert column(found, "run_scope", "run") == ["trial-1"]


@pytest.mark.parametrize(
    ("agent", "call", "last"),
    [
        (
            "hermes",
            step("skill_view", {"success": True, "content": "B"}, name="s"),
            ("skill_read", {"s": "B"}),
        ),
        ("openclaw", step("write", path="MEMORY.md", content="T"), ("memory_write", {"MEMORY.md": "T"})),
        (
            "claude-code",
            step("Write", file_path=f"{MEMORY}/a.md", content="T"),
            ("memory_write", {"a.md": "T"}),
        ),
        ("codex", step("exec_command", cmd="cat /x/skills/s/SKILL.md"), ("skill_read", {"s": None})),
    ],
)
def test_atif_tools_are_told_by_their_agent(spans, agent, call, last):
    found = state(spans([trajectory("a", agent, call)]))
    assert (found[0], found[-1]) == (("memory_read", None), last)
    assert state(spans([trajectory("a", "other", call)])) == []


def test_an_atif_copy_of_an_agents_own_log_adds_nothing(tmp_path):
    Transcript("a").user().call("Bash").save(tmp_path / "logs")
    copy = write_lines(tmp_path / "logs" / "trajectory.json", [trajectory("a", "claude-code", step("Bash"))])
    assert ma.import_logs("logs", "s").tool_calls == 1
    assert ma.import_logs(copy, "s").spans == 0


def test_no_finding_rests_on_the_order_of_runs_with_no_times(tmp_path):
    old, new = (
        f"Expenses of the Berlin office go on the form {form} every month" for form in ("A-17", "B-42")
    )
    idle = [step("ls")] * 3
    histories = [
        [
            step("write", path="MEMORY.md", content=old),
            step("write", path="skills/s/SKILL.md", content="Body"),
        ],
        [*idle, step("write", path="MEMORY.md", content=new)],
        [*idle, *idle, step("read", old, path="MEMORY.md"), step("submit", form="A-17")],
        *([idle] * 3),
    ]
    for timed, expected in ((True, {"stale_read", "stale_use", "never_read"}), (False, set())):
        logs = [trajectory(f"r{n}", "openclaw", *steps, timed=timed) for n, steps in enumerate(histories)]
        logs += [trajectory(f"later{n}", "openclaw") for n in range(3)]
        ma.import_logs(write_lines(tmp_path / "log.jsonl", logs), str(timed), scope="ann")
        assert {kind for (kind,) in rows(str(timed), "select kind from findings")} == expected


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(exchange(), indent=2),
        json.dumps(exchange()),
        json.dumps({"messages": exchange()}, indent=2),
        json.dumps([{"messages": exchange()}]),
        json.dumps([exchange()]),
        "\n".join(map(json.dumps, exchange())),
    ],
)
def test_every_layout_of_a_message_list_gives_the_same_run(tmp_path, spans, text):
    expected = spans([{"messages": exchange()}])
    (tmp_path / "log.jsonl").write_text(text)
    assert spans_in(tmp_path / "log.jsonl") == expected
    assert (column(expected, "tool_result", "tool"), column(expected, "output", "run")) == (
        ["found"],
        ["Done"],
    )


def test_conversations_that_open_alike_stay_apart_and_each_can_grow(tmp_path):
    path = write_lines(tmp_path / "a.jsonl", [exchange(), exchange()])
    assert ma.import_logs([path, write_lines(tmp_path / "b.jsonl", exchange())], "s").runs == 3
    write_lines(path, [exchange() + exchange("more"), exchange(), exchange()])
    imported = ma.import_logs(path, "s")
    assert (imported.runs, imported.tool_calls) == (1, 2)


def test_a_message_list_gives_its_tools_and_names_a_bad_message(tmp_path):
    job = Job()
    path = write_lines(tmp_path / "a.json", [{"messages": [*exchange(), {"role": "robot"}], "tools": TOOLS}])
    found = spans_in(path, job=job)
    offered = json.loads(
        json.loads(column(found, "attributes", "tools_offered")[0])["gen_ai.tool.definitions"]
    )
    assert offered == [TOOLS[0]["function"]]
    assert [problem.message[:22] for problem in job.problems] == ["message 5 has none of "]
    assert column(found, "run_incomplete", "run") == [True]


def test_a_span_list_keeps_its_ids_times_and_attributes_in_each_spelling(spans):
    flat = flat_span(2, "LLM", **{"llm.input_messages.0.message.role": "user", "llm.token_count.prompt": 7})
    nested = {
        "name": "llm",
        "context": {"trace_id": "0x" + "AB" * 16, "span_id": "0x0000000000000002"},
        "parent_id": "0000000000000001",
        "span_kind": "LLM",
        "start_time": "1800000000000000003",
        "end_time": "2027-01-15T08:00:01Z",
        "status_code": "OK",
        "attributes": {
            "llm": {"input_messages": [{"message": {"role": "user"}}], "token_count": {"prompt": 7}}
        },
        "events": flat["span_events"],
    }
    (span,) = spans([flat])
    assert spans([nested]) == [span]
    assert (span["trace_id"], span["span_id"], span["start_ns"]) == (
        "ab" * 16,
        flat["span_id"],
        flat["start_time"],
    )
    assert json.loads(span["attributes"]) | {"openinference.span.kind": "LLM"} == flat["attributes"]

import json
from pathlib import Path

import pytest

import mechtrace_attribution as ma
from tests.attribution.importers.logs import MEMORY, PROJECT, Transcript
from tests.helpers import rows, tree_of

LOGS = Path("projects")


def audit_of(*transcripts, **options):
    for transcript in transcripts:
        transcript.save(LOGS)
    assert ma.import_logs(LOGS, "s", **options).problems == []
    return ma.open("s").audit()


def kinds(audit):
    return audit.findings.select("kind", "key").rows()


def test_a_flat_log_becomes_a_tree_and_a_split_reply_is_one_call():
    log = Transcript("a").user("List the files")
    log.reply({"type": "text", "text": "Looking."}, id="m", usage={"input_tokens": 5, "output_tokens": 1})
    use = {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}}
    log.reply(use, id="m", usage={"input_tokens": 5, "cache_read_input_tokens": 10, "output_tokens": 9})
    log.records.append(log.records[-1])
    log.user([{"type": "tool_result", "tool_use_id": "t", "content": "no", "is_error": True}]).user("Thanks")
    audit_of(log)
    shown = ma.open("s").tree("a").filter(unobservable=False)
    assert shown.select("depth", "kind", "name", "failed").rows() == [
        *[(0, "run", "claude-code", False), (1, "step", "turn 1", False), (2, "llm", "chat m", False)],
        *[(2, "tool", "Bash", True), (1, "step", "turn 2", False)],
    ]
    assert rows("s", "select input_tokens, output_tokens from spans where kind = 'llm'") == [(15, 9)]
    assert rows("s", "select scope, input, output from runs") == [(PROJECT, "List the files", "Looking.")]


@pytest.mark.parametrize("link", ["result", "meta"])
def test_a_sub_agent_joins_its_call_even_if_it_was_imported_first(link):
    parent = Transcript("a").user().call("Agent", details={"agentId": "x"} if link == "result" else None)
    child = Transcript("a", agentId="x", isSidechain=True).user("Search").call("Grep")
    path = child.save(LOGS, "a/subagents/agent-x.jsonl")
    if link == "meta":
        call_id = parent.records[1]["message"]["content"][0]["id"]
        path.with_suffix(".meta.json").write_text(json.dumps({"toolUseId": call_id}))
    assert ma.import_logs(path, "s").runs == 1
    assert audit_of(parent).runs == 1
    assert tree_of("s")["sub-agent x"] == "Agent"


@pytest.mark.parametrize("folder", [MEMORY, "C:" + MEMORY.replace("/", "\\")])
def test_memory_is_files_and_edits_are_replayed(folder):
    path = f"{folder}/ports.md"
    first = (
        Transcript("a")
        .user()
        .call("Write", file_path=path, content="Port 8081\n")
        .call("Write", file_path="/x.md")
    )
    second = Transcript("b").user().call("Read", "     1→Port 8081\n", file_path=path)
    second.call("Edit", file_path=path, old_string="8081", new_string="9090")
    third = (
        Transcript("c")
        .user()
        .call("Read", "1\tPort 9090", file_path=path)
        .call("Read", "1\tP", file_path=path, limit=1)
    )
    assert kinds(audit_of(first, second, third)) == []
    assert rows("s", "select key, content, run_id from versions order by since") == [
        *[("ports.md", "Port 8081", "a"), ("ports.md", "Port 9090", "b")]
    ]
    assert rows("s", "select write_run_id from reads where found order by start_time") == [
        ("a",),
        ("b",),
        ("b",),
    ]


@pytest.mark.parametrize("scope", [None, "mine"])
def test_memory_whose_loading_is_not_logged_is_never_called_unread(scope):
    writer = Transcript("w").user().call("Write", file_path=f"{MEMORY}/MEMORY.md", content="Use pnpm")
    audit = audit_of(writer, *(Transcript(name).user() for name in "abcd"), scope=scope)
    assert (kinds(audit), audit.unobservable_reads, audit.scores["read_rate"]) == ([], 5, None)


def test_where_loading_is_logged_an_unread_topic_shows():
    index = "- topic.md"
    writer = Transcript("w").loads("").user().call("Write", file_path=f"{MEMORY}/MEMORY.md", content=index)
    writer.call("Write", file_path=f"{MEMORY}/topic.md", content="Details")
    later = [Transcript(name).loads(index).user() for name in "abc"]
    assert kinds(audit_of(writer, *later)) == [("never_read", "topic.md")]
    shell = Transcript("d").loads(index).user().call("Bash", command=f"cat {MEMORY}/*.md")
    assert kinds(audit_of(shell)) == []


def test_a_moved_memory_folder_is_learned_from_the_log():
    audit_of(Transcript("a").loads("", "/notes").user().call("Write", file_path="/notes/x.md", content="c"))
    assert rows("s", "select key from writes") == [("x.md",)]


def test_a_failed_write_is_a_fault_but_one_that_the_user_refused_is_not():
    log = Transcript("a").user().call("Write", "EACCES", error=True, file_path=f"{MEMORY}/a.md", content="c")
    log.call("Write", "The user doesn't want to proceed", error=True, file_path=f"{MEMORY}/b.md", content="c")
    assert kinds(audit_of(log)) == [("failed_write", "a.md")]


def test_skills_are_offered_and_opened_by_tool_or_by_slash_command():
    folder = "/home/ann/shop/.claude/skills"
    writer = Transcript("w").user()
    for name in ("by-tool", "by-slash", "unused"):
        writer.call("Write", file_path=f"{folder}/{name}/SKILL.md", content=f"Steps for {name}")
    offer = {"type": "skill_listing", "content": "- by-tool: One.\n- by-slash: Two.\n- unused: Three."}
    later = [Transcript(name).add("attachment", attachment=offer).user() for name in "abc"]
    later[0].call("Skill", skill="by-tool").user(
        f"Base directory for this skill: {folder}/by-tool\n\nSteps", isMeta=True
    )
    later[1].user(f"Base directory for this skill: {folder}/by-slash\n\nSteps", isMeta=True)
    assert audit_of(writer, *later).findings.select("key", "cause").rows() == [("unused", "offered")]
    assert rows("s", "select count(*) from spans where kind = 'skill_read'") == [(2,)]


def test_a_growing_log_ends_as_a_single_import_would():
    log = (
        Transcript("a")
        .user()
        .call("Write", file_path=f"{MEMORY}/a.md", content="c")
        .user("More")
        .call("Bash")
    )
    path = log.save(LOGS)
    whole, calls = path.read_bytes(), 0
    for size in range(len(whole) // 4, len(whole) + 150, 150):
        path.write_bytes(whole[:size])
        imported = ma.import_logs(path, "grown")
        assert imported.problems == []
        calls += imported.tool_calls
    once, again = ma.import_logs(path, "once"), ma.import_logs(path, "once")
    assert (calls, once.tool_calls, again.runs, again.spans, again.tool_calls) == (2, 2, 0, 0, 0)
    assert rows("grown", "from spans order by span_id") == rows("once", "from spans order by span_id")


def test_a_bad_line_is_named_and_the_rest_kept():
    path = Transcript("a").user().call("Bash").call("Read").save(LOGS)
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(
        b"".join([*lines[:2], b'{"type": "us\n', b"\n", b"7\n", b"[" * 100_000 + b"\n", *lines[2:]])
    )
    imported = ma.import_logs(path, "s")
    assert [(problem.file, problem.line) for problem in imported.problems] == [
        (str(path), n) for n in (3, 5, 6)
    ]
    assert (imported.tool_calls, ma.open("s").audit().incomplete_runs) == (2, 1)
    path.write_bytes(b"".join(lines))
    ma.import_logs(path, "s")
    assert ma.open("s").audit().incomplete_runs == 0


def test_secrets_in_a_log_are_masked():
    audit_of(Transcript("a").user().call("Bash", "KEY=sk-" + "a1" * 20, command="env"))
    assert rows("s", "select output from spans where kind = 'tool'") == [("KEY=[secret]",)]


def test_a_file_changed_through_the_shell_is_not_read_stale():
    path, log = f"{MEMORY}/n.md", Transcript("a").user()
    log.call("Write", file_path=path, content="8080").call("Write", file_path=path, content="9090")
    log.call("Bash", command=f"sed -i s/9090/8080/ {path}").call("Read", "1\t8080", file_path=path)
    assert kinds(audit_of(log)) == []


def test_a_given_scope_replaces_the_implied_one_and_lasts_as_the_log_grows():
    log = Transcript("a").user().call("Write", file_path=f"{MEMORY}/n.md", content="1")
    audit_of(log)
    audit_of(log, scope="bob")
    audit_of(log.call("Write", file_path=f"{MEMORY}/n.md", content="2"))
    assert rows("s", "select scope, is_current from versions order by since") == [
        ("bob", False),
        ("bob", True),
    ]


def test_the_records_that_a_fork_repeats_count_once():
    origin, fork = Transcript("a").user().call("Bash"), Transcript("b")
    fork.records = [
        record | {"sessionId": "b", "forkedFrom": {"sessionId": "a"}} for record in origin.records
    ]
    audit_of(origin, fork.user().call("Grep"))
    assert rows("s", "select run_id, tool_calls from runs order by 1") == [("a", 1), ("b", 1)]

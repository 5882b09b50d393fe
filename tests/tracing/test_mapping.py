import json
import re
from pathlib import Path

import pytest

from mechtrace import _mapping
from mechtrace._capture._capture import UNSET

SEARCH = "{kind: memory_read, query: q, hits: notes, key: title, content: body}"
NOTES = [{"title": "a", "body": "one", "rank": 1}, {"title": 2, "body": "two"}]


def load(text):
    Path("m.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return _mapping.load("m.yaml")


def operation(rule, arguments, result=UNSET):
    return load(f"tools:\n  t: {rule}\n").operation("t", arguments, result)


def pairs(done):
    return None if done.items is None else [item[:2] for item in done.items]


def test_a_write_takes_its_fields_from_the_arguments_and_the_result():
    rule = "{kind: memory_write, key: result.id, content: note.lines.1, scope: user, source: arguments.db}"
    arguments = {"note": {"lines": ["x", "y"]}, "user": 7, "db": "main"}
    for given in (arguments, json.dumps(arguments), str(arguments)):
        done = operation(rule, given, '{"id": 3}')
        assert (done.key, done.content, done.scope, done.source) == ("3", "y", "7", "main")
    assert operation(rule, arguments).key is None


def test_several_items_in_one_call():
    write = operation("{kind: memory_write, items: notes, key: title, content: body}", {"notes": NOTES})
    delete = operation("{kind: memory_delete, items: ids, source: notes}", {"ids": ["a", 2]})
    assert pairs(write) == [("a", "one"), ("2", "two")]
    assert (pairs(delete), delete.source) == ([("a", None), ("2", None)], "notes")


def test_one_tool_with_several_actions():
    tools = load("""
tools:
  notes:
    - {when: {action: [add, edit]}, kind: memory_write, content: text}
    - {when: {action: wipe, sure: true}, kind: memory_delete, clear: true}
""")
    assert tools.operation("mcp__my_server__notes", {"action": "edit"}).kind == "memory_write"
    assert tools.operation("notes", {"action": "wipe", "sure": True}).clear
    assert tools.operation("notes", {"action": "wipe"}) is None
    assert (tools.has("notes"), tools.has("my_notes")) == (True, False)


@pytest.mark.parametrize(
    ("rule", "result", "expected"),
    [
        (SEARCH, {"notes": NOTES}, [("a", "one"), ("2", "two")]),
        (SEARCH, {"notes": json.dumps(NOTES[0])}, [("a", "one")]),
        (SEARCH, {"notes": []}, []),
        *(
            (SEARCH, result, None)
            for result in (UNSET, None, "Sorry", {}, {"notes": None}, {"notes": [{"x": 1}]})
        ),
        (SEARCH, json.dumps({"notes": NOTES})[:30], None),
        (SEARCH, "[" * 100_000, None),
        ("{kind: memory_read, query: q}", [{"id": 1, "text": "x"}, "y"], [("1", "x"), (None, "y")]),
        ("{kind: memory_read, query: q}", "[2026-01-01] Likes tea", [(None, "[2026-01-01] Likes tea")]),
        ("{kind: memory_read, query: q}", {"error": "down"}, None),
        ("{kind: memory_read, query: q, empty: No notes}", "No notes match.", []),
        ("{kind: memory_read, key: q}", "text", [("x", "text")]),
        ("{kind: memory_read, key: q}", None, []),
        ("{kind: memory_read, key: q, content: body}", {"body": "text"}, [("x", "text")]),
        ("{kind: memory_read, key: q, content: body}", {"other": "text"}, None),
        ("{kind: skill_list}", ["a", {"name": "b", "description": "d"}], [("a", None), ("b", "d")]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_hits_are_found_or_unknown(rule, result, expected):
    assert pairs(operation(rule, {"q": "x"}, result)) == expected


def test_a_hit_may_name_its_scope():
    done = operation("{kind: memory_read, scope: hit.owner}", {}, [{"text": "x", "owner": "bo"}])
    assert (done.scope, done.items[0].scope) == (None, "bo")


def test_a_result_may_say_that_the_call_failed():
    rule = "{kind: memory_write, content: text, ok: success, error: problem}"
    results = ({"success": True, "problem": ""}, {"success": False}, {"problem": "full"}, "saved")
    assert [operation(rule, {}, result).error for result in results] == [
        None,
        '{"success":false}',
        "full",
        None,
    ]


def test_filtered_hits_go_back_in_the_shape_they_came_in():
    result = {"content": [{"text": json.dumps({"notes": NOTES, "more": False})}]}
    done = operation(SEARCH.replace("notes", "content.0.text.notes"), {}, result)
    changed = done.result_with([done.items[0]._replace(content="new")])
    assert json.loads(changed["content"][0]["text"]) == {"notes": [NOTES[0] | {"body": "new"}], "more": False}
    assert json.loads(result["content"][0]["text"])["notes"] == NOTES
    assert done.result_with(done.items) is result
    keyed = operation("{kind: memory_read, key: id, content: body, empty: Not found}", {"id": 1}, NOTES[0])
    assert keyed.result_with([keyed.items[0]._replace(content="new")]) == NOTES[0] | {"body": "new"}
    assert keyed.result_with([]) == "Not found"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(encoding):
    text = f"tools:\n  búsqueda: {SEARCH}\n"
    assert load(text.replace("\n", "\r\n").encode(encoding)) == load(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("save: {kind: memory_write}", ":1: 'save' is not a field: use tools"),
        ("tools:\n  - save", ":2: 'tools' holds lines such as"),
        ("tools:\n  a: memory_write", ":2: a needs a rule such as"),
        ("tools:\n  a: {key: id}", ":2: a needs a kind"),
        (
            "tools:\n  a:\n    kind: memory-write",
            ":3: 'memory-write' is not a kind: did you mean 'memory_write'",
        ),
        ("tools:\n  a: {kind:memory_read}", ":2: 'kind:memory_read' is not a field: put a space"),
        ("tools:\n  a:\n    kind: memory_write\n    hits: x", ":4: 'hits' is not a field of a memory_write"),
        ("tools:\n  a: {kind: memory_delete}", ":2: a needs a key, or else clear: true"),
        ("tools:\n  a: {kind: memory_read, hits: 'notes[0]'}", ":2: 'notes[0]' is not a name, or a path"),
        ("tools:\n  a: {kind: memory_read, query: hit.q}", ":2: query cannot come from a hit"),
        ("tools:\n  a: {kind: memory_read, complete: maybe}", ":2: complete is true or false"),
        (f"tools:\n  a: {SEARCH}\n  a: {SEARCH}", ":3: 'a' is given twice"),
        (f"tools:\n  a:\n  - {SEARCH}\n  - {SEARCH}", ":4: this rule of a can never apply"),
        ("tools:\n  a: {kind: memory_read\n\n", ":2: not valid YAML"),
        ("tools:\n\ta: {}", ":2: not valid YAML"),
        (b"tools: caf\xe9", ": this is not UTF-8"),
        ("[" * 5000, ": this is nested too deeply"),
        ("#" * 100_001, ": a mapping file may have at most 100,000 bytes"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_mistake_names_its_line(text, message):
    with pytest.raises(ValueError, match="^" + re.escape("m.yaml" + message)):
        load(text)


def test_no_file_is_no_mapping_only_in_a_store():
    assert _mapping.of_store(Path()) == load("# nothing yet\n") == load("tools:\n")
    with pytest.raises(ValueError, match=r"gone\.yaml: No such file"):
        _mapping.load("gone.yaml")

"""The audit says what a mapping file names and the stored calls do not have."""

import polars as pl
import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._mapping import of_store
from mechtrace_attribution._audit import mapping_check
from mechtrace_attribution._audit.stages import buckets
from tests.attribution.audit.test_mapping import OLD, call, find, mapped, save
from tests.helpers import cli

NO_TITLE = (
    "mapping.yaml says that save has its 'key' in arguments.title, but no stored call has that field. "
    "They have: arguments.body, arguments.name, arguments.user."
)
SEARCH = "{kind: memory_read, query: q, hits: notes, key: title, content: body, empty: Blank, error: oops}"
ACTIONS = """
    - {when: {action: add}, kind: memory_write, key: id}
    - {when: {action: drop, hard: true}, kind: memory_delete, key: id}"""
ASKED, HIT = {"q": "host"}, {"title": "host", "body": OLD}


@pytest.mark.parametrize(
    ("rule", "calls", "said"),
    [
        (SEARCH, [(ASKED, {"notes": [HIT]})], None),
        (SEARCH, [({"text": "host"}, {"notes": []})], ("'query' in arguments.q", "arguments.text")),
        (SEARCH, [({"text": "host"}, []), ({"q": None}, [])], None),
        (SEARCH, [(ASKED, {"rows": [HIT], "n": 1})], ("'hits' in result.notes", "result.n, result.rows")),
        (SEARCH, [(ASKED, [HIT])], ("'hits' in result.notes", "result.0")),
        (SEARCH, [(ASKED, OLD)], ("'hits' in result.notes", "plain text")),
        (
            SEARCH,
            [(ASKED, {"notes": [{"title": "a", "text": OLD}]})],
            ("'content' in hit.body", "hit.text, hit.title"),
        ),
        (SEARCH, [(ASKED, {"notes": [{"title": "a"}, HIT]})], None),
        (SEARCH, [(ASKED, empty) for empty in (None, "", [], {}, "[]", "Blank!", "No notes found.")], None),
        (SEARCH, [(ASKED, {"status": "ok", "count": 0}), (ASKED, {"status": "not_found"})], None),
        (SEARCH, [(ASKED, {"error": "Timed out"}), (ASKED, '{"rows": [{"title": "cut sh')], None),
        ("{kind: memory_read, key: id, content: note.body}", [({"id": 1}, {"note": None})], None),
        (
            "{kind: memory_read, key: id, content: note.body}",
            [({"id": 1}, {"note": {"text": OLD}})],
            ("hit.note.body", "hit.note.text"),
        ),
        (
            "{kind: memory_write, items: all, content: body}",
            [({"list": [HIT]}, "ok")],
            ("'items' in arguments.all", "arguments.list"),
        ),
        (
            "{kind: memory_write, items: all, content: text}",
            [({"all": [HIT]}, "ok")],
            ("item.text", "item.body, item.title"),
        ),
        (
            "{kind: memory_write, content: body, scope: user}",
            [(HIT, "ok")],
            ("'scope' in arguments.user", "arguments.title"),
        ),
        (
            ACTIONS,
            [({"op": "add", "id": 1}, "ok")],
            ("'when' in arguments.action", "arguments.id, arguments.op"),
        ),
        (ACTIONS, [({"action": "add", "id": 1}, "ok"), ({"action": "list"}, "ok")], None),
        (
            ACTIONS,
            [({"action": "add", "id": 1}, "ok"), ({"action": "drop", "hard": True, "n": 1}, "ok")],
            ("arguments.id", "arguments.n"),
        ),
    ],
)
def test_a_field_that_no_call_has(tmp_path, rule, calls, said):
    (tmp_path / "mapping.yaml").write_text(f"tools:\n  notes: {rule}\n")
    tools = of_store(tmp_path)
    rows = [("mcp__app__notes", mapping_check.fields_of(tools.rules["notes"], *one)) for one in calls]
    warnings = mapping_check.warnings(tools, lambda _: pl.DataFrame(rows, orient="row"))
    assert len(warnings) == bool(said)
    assert all(part in warnings[0] for part in said or ())


@pytest.mark.parametrize(
    ("called", "warned"),
    [
        (["save_notes"], True),
        (["SaveNote"], True),
        (["Notes.save_note"], True),
        (["save_notes", "save_note"], False),
        (["save_notes", "mcp__app__save_note"], False),
        (["have_note", "save_file"], False),
    ],
)
def test_a_tool_that_was_never_called(store, called, warned):
    for name in called:
        call("u", name, {"title": "host"})
    (store / "mapping.yaml").write_text("tools:\n  save_note: {kind: memory_write, key: title}\n")
    warning = f"mapping.yaml names the tool save_note, which was never called. {called[0]} was."
    assert ma.open(store).audit().mapping_warnings == [warning] * warned


@pytest.mark.parametrize("large", [False, True])
def test_every_audit_warns_until_a_call_has_the_field(story, monkeypatch, large):
    if large:
        monkeypatch.setattr(buckets, "SIZE", 1)
    call("ann", "save", {"name": "host", "body": OLD, "user": "ann"}, "ok")
    call("ann", "find", {"q": "host"}, OSError("disk full"))
    call("ann", "get", None)
    assert mapped(story.store).audit().limits()[0] == NO_TITLE
    find("bo", OLD)
    for _ in range(2):
        assert ma.open(story.store).audit(scope="bo").mapping_warnings == [NO_TITLE]
    assert NO_TITLE in " ".join(cli("audit", "--store", story.store).stdout.split())
    save("cy", OLD)
    assert ma.open(story.store).audit().mapping_warnings == []


def test_hashed_calls_show_nothing(tmp_path):
    mt.init(tmp_path / "store", capture="hash")
    call("u", "find", {"text": "host"}, {"rows": [HIT]})
    assert mapped(tmp_path / "store").audit().mapping_warnings == []

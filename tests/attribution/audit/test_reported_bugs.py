"""Shapes of fault from public bug reports, each with the one finding that it should give."""

import contextvars

import mechtrace as mt


def only(story, *fields):
    [finding] = [finding for finding in story.findings() if finding["severity"] != "hint"]
    return tuple(finding[field] for field in fields)


def test_a_changed_fact_under_a_new_id(story):
    story.write("m1", "Works at Acme")
    story.write("m2", "Works at Globex")
    story.search({"m1": "Works at Acme", "m2": "Works at Globex"})
    assert only(story, "kind", "key", "evidence") == ("conflict", "m1", "inferred")


def test_a_memory_that_survives_deleting_all(story):
    story.write("m1", "Works at Acme")
    story.delete()
    story.search({"m1": "Works at Acme"})
    assert only(story, "kind", "cause") == ("stale_read", "deleted")


def test_a_recalled_memory_stored_again_run_after_run(story):
    story.write("m0", "Works at Acme")
    for number in range(3):
        with mt.run(scope="u"):
            story.search({f"m{number}": "Works at Acme"})
            story.write(f"m{number + 1}", "Works at Acme")
    assert [(finding["kind"], finding["cause"]) for finding in story.findings()] == [
        ("duplicate", "echo")
    ] * 3


def test_notes_saved_in_one_folder_and_loaded_from_another(story):
    story.write("todo.md", "Call the bank", source="notes")
    for _ in range(3):
        story.search({}, source="Notes", complete=True)
    assert only(story, "kind", "cause") == ("never_read", "other_source")


def test_only_200_lines_of_an_index_are_loaded(story):
    lines = [f"- entry {number}" for number in range(1, 251)]
    story.write("MEMORY.md", "\n".join(lines))
    story.read("MEMORY.md", "\n".join(lines[:200]))
    kind, message = only(story, "kind", "message")
    assert (kind, '"- entry 201' in message) == ("truncated_read", True)


def test_the_slower_session_saves_its_old_copy(story):
    story.write("file", "start")
    with mt.run(scope="u"):
        story.read("file", "start")
        contextvars.Context().run(story.write, "file", "start, and an edit")
        story.write("file", "start")
    assert only(story, "kind") == ("lost_update",)


def test_a_queued_write_is_dropped(story):
    story.write("k", "v")
    story.read("k", None)
    assert only(story, "kind") == ("lost_write",)


def test_a_tenant_filter_that_matches_by_prefix(story):
    story.search([{"id": "m1", "text": "v", "scope": "acme-corp"}], user="acme")
    assert only(story, "kind", "scope") == ("scope_leak", "acme")


def test_a_long_lived_session_offers_a_deleted_skill(story):
    def delete():
        with mt.run(scope="u"), mt.skill_delete(key="deploy"):
            pass

    with mt.run(scope="u"):
        for turn in range(2):
            with mt.skill_list(frozen=True) as offer:
                offer.returned({"deploy": "Deploys."})
            if turn == 0:
                contextvars.Context().run(delete)
    assert only(story, "kind", "channel", "key") == ("stale_read", "skill", "deploy")


def test_a_memory_block_missing_from_the_prompt(story):
    story.write("profile", "Allergic to penicillin")
    story.act(hits={"profile": "Allergic to penicillin"}, prompt="You are a doctor. Profile: {profile}")
    assert only(story, "kind", "key") == ("not_delivered", "profile")

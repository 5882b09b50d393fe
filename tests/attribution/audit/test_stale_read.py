import contextlib

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import deliver, inbox_batches, span_in


def replaced(story, **fields):
    story.write("form", "A-17", **fields)
    story.write("form", "B-42", **fields)


def test_one_finding_lists_every_run_and_its_evidence_tells_the_story(story):
    replaced(story)
    readers = [story.read("form", "A-17"), story.search([{"id": "form", "text": "A-17"}])]
    [finding] = story.findings("stale_read")
    assert [
        finding[name] for name in ("scope", "channel", "key", "evidence", "severity", "active", "run_ids")
    ] == [*("u", "memory", "form", "observed", "error", True, readers)]
    assert "replaced" in finding["message"]
    assert ma.open(story.store).evidence(finding["id"]).select("role", "content").rows() == [
        *[("written", "A-17"), ("replaced", "B-42"), ("read stale", "A-17"), ("read stale", "A-17")]
    ]


@pytest.mark.parametrize("fields", [{"key": "form"}, {}])
def test_it_says_when_the_item_was_deleted_or_cleared(story, fields):
    story.write("form", "A-17")
    story.delete(**fields)
    story.search(["A-17"])
    [finding] = story.findings("stale_read")
    assert (finding["key"], "deleted" in finding["message"]) == ("form", True)


def test_a_delete_of_none_or_of_another_source_or_scope_clears_nothing(story):
    story.write("form", "A-17")
    story.delete(key=None)
    story.delete(source="other")
    story.delete(user="other")
    story.read("form", "A-17")
    assert story.findings() == []


def test_a_write_with_no_key_takes_the_id_that_the_store_shows(story):
    story.write(None, "Works at Acme")
    story.search({"m1": "Works at Acme"})
    story.delete(key="m1")
    story.search({"m1": "Works at Acme"})
    assert [(finding["kind"], finding["key"]) for finding in story.findings()] == [("stale_read", "m1")]


def test_not_when_the_read_overlapped_the_write(story):
    story.write("form", "A-17")
    with mt.run(scope="u"), mt.memory_read(key="form") as read:
        with mt.memory_write(key="form", content="B-42"):
            pass
        read.returned("A-17")
    assert story.findings() == []


def test_not_when_the_replacing_write_failed_or_its_content_is_unknown(story):
    story.write("form", "A-17")
    with contextlib.suppress(OSError), mt.run(scope="u"), mt.memory_write(key="form", content="B-42"):
        raise OSError
    story.read("form", "A-17")
    with mt.run(scope="u"), mt.memory_write(key="form"):
        pass
    story.read("form", "A-17")
    assert story.findings("stale_read") == []


def test_not_when_it_only_expired(story):
    story.write("form", "A-17", expires_at=story.now / 1e9 + 5)
    story.wait(10)
    story.read("form", "A-17")
    story.read("form", None)
    assert story.findings() == []


def test_a_frozen_copy_is_stale_in_any_run_but_the_one_that_made_the_update(story):
    story.write("form", "A-17")
    with mt.run(scope="u"):
        with mt.memory_write(key="form", content="B-42"):
            pass
        story.read("form", "A-17", frozen=True)
    assert story.findings() == []
    other = story.read("form", "A-17", frozen=True)
    story.read("form", "B-42")
    assert [(finding["run_ids"], finding["active"]) for finding in story.findings()] == [([other], True)]


def test_offering_a_deleted_skill_is_stale_but_an_old_description_is_not(story):
    for key in ("kept", "gone"):
        with mt.run(scope="u"), mt.skill_write(key=key, content=f"{key} 1", description="old"):
            pass
    with (
        mt.run(scope="u"),
        mt.skill_write(key="kept", content="2", description="new"),
        mt.skill_delete(key="gone"),
    ):
        pass
    with mt.run(scope="u"), mt.skill_list() as offer:
        offer.returned([{"name": "kept", "description": "old"}, {"name": "gone", "description": "old"}])
    assert [(f["kind"], f["channel"], f["key"]) for f in story.findings()] == [
        ("stale_read", "skill", "gone")
    ]


def test_it_is_fixed_by_a_fresh_read_and_returns_under_the_same_id(story):
    replaced(story)
    states = []
    for content in ("A-17", "B-42", "A-17"):
        story.read("form", content)
        states += [(finding["id"], finding["active"]) for finding in story.findings("stale_read")]
    assert states == [(states[0][0], True), (states[0][0], False), (states[0][0], True)]


def test_settle_allows_for_an_indexing_delay(story):
    replaced(story)
    story.wait(1)
    story.read("form", "A-17")
    assert (len(story.findings(settle=0.5)), len(story.findings(settle=2))) == (1, 0)


@pytest.mark.parametrize(("between_writes", "before_read", "stale"), [(5, 5, 1), (5, 1, 0), (1, 5, 0)])
def test_between_hosts_no_order_is_trusted_inside_the_skew(
    story, tmp_path, between_writes, before_read, stale
):
    story.write("form", "A-17")
    story.wait(between_writes)
    story.write("form", "B-42")
    story.wait(before_read)
    story.read("form", "A-17")
    batches = inbox_batches(story.store)
    for batch in batches[2:4]:
        [host] = [pair for pair in batch.resource_spans[0].resource.attributes if pair.key == "host.name"]
        host.value.string_value = "another host"
    deliver(tmp_path / "hosts", batches)
    assert len(ma.open(tmp_path / "hosts").audit().findings) == stale
    assert len(ma.open(tmp_path / "hosts", skew=0).audit().findings) == 1


def test_not_when_a_write_that_may_have_restored_it_was_lost(story, tmp_path):
    replaced(story)
    story.write("form", "A-17")
    story.read("form", "A-17")
    batches = inbox_batches(story.store)
    assert span_in(batches.pop(4)).name == "memory_write form"
    deliver(tmp_path / "gap", batches)
    audit = ma.open(tmp_path / "gap").audit()
    assert (len(audit.findings), audit.incomplete_runs) == (0, 1)


def test_its_id_is_the_same_when_the_first_write_arrives_late(story, tmp_path):
    story.write("form", "A-17")
    story.read("form", "A-17")
    story.write("form", "B-42")
    story.read("form", "A-17")
    batches, ids = inbox_batches(story.store), []
    for part in (batches[2:], batches[:2]):
        deliver(tmp_path / "late", part)
        ids += ma.open(tmp_path / "late").audit().findings["id"].to_list()
    assert ids == [ids[0]] * 2


def test_not_when_a_write_of_unknown_scope_may_have_restored_it(story):
    replaced(story)
    with mt.memory_write(key="form", content="A-17"):
        pass
    story.read("form", "A-17")
    assert story.findings() == []


@pytest.mark.parametrize(("key", "record"), [("m1", {"tags": ["a"]}), (None, {"id": "m1"})])
def test_a_search_that_returns_whole_records_links_to_their_writes(story, key, record):
    story.write(key, record | {"text": "old"})
    story.search([record | {"text": "old"}])
    story.write("m1", record | {"text": "new"})
    story.search([record | {"text": "old"}])
    assert [(finding["kind"], finding["key"]) for finding in story.findings()] == [("stale_read", "m1")]

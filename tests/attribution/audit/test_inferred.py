import json
import re

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import Story, rows

OLD, NEW = "Expenses go on form A-17.", "Expenses go on form B-42."


def updated(story, old=OLD, new=NEW):
    story.write("form", old)
    story.write("form", new)


@pytest.mark.parametrize(
    ("run", "route", "mixed"),
    [
        ({"hits": {"form": OLD}, "tool": {"form": "A-17"}}, "stale_read", False),
        ({"hits": {"form": NEW}, "history": ["I used A-17"], "output": "B-42 or A-17"}, "session", True),
        ({"hits": {"howto": "File expenses on form A-17"}, "output": "Use a-17."}, "copy", False),
        ({"output": "\uff21\uff0d\uff11\uff17"}, "unknown", False),
    ],
)
def test_stale_use_names_its_route(story, run, route, mixed):
    story.write("howto", "File expenses on form A-17")
    updated(story)
    user = story.act(**run)
    [finding] = story.findings("stale_use")
    assert [finding[name] for name in ("key", "route", "mixed", "run_ids")] == ["form", route, mixed, [user]]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("用户住在北京", "用户住在上海", "已为您预订北京的酒店"),
        ({"city": "Oslo", "seat": "aisle"}, {"city": "Bergen", "seat": "aisle"}, "Booked from Oslo"),
        ("The limit is 1,500 euros", "The limit is 2,000 euros", "Up to 1500"),
    ],
)
def test_stale_use_reads_chinese_json_and_numbers(story, old, new, said):
    updated(story, old, new)
    story.act(hits={"form": new}, output=said)
    assert len(story.findings("stale_use")) == 1


def test_stale_use_stays_quiet_on_near_misses(story):
    updated(story)
    story.act(input="Is A-17 still right?", output="A-17 it is")
    story.act(output="Use B-42, no longer A-17.")
    story.act(output="Your ticket is A-170")
    story.act(output="A-17", user="someone else")
    with mt.run(scope="u") as run:
        with mt.tool("archive") as call:
            call.result = "Last year's claim: A-17"
        run.output = "That claim is on A-17"
    for user, (old, new, said) in enumerate(
        [
            (OLD, "Use form A-17 for expenses.", "A-17 it is"),
            (f"{OLD} Receipts go to desk 4410.", OLD, "Desk 4410"),
            ("Drinks tea", "Drinks coffee", "The tea trade began in China"),
        ]
    ):
        story.write("k", old, user=user)
        story.write("k", new, user=user)
        story.act(output=said, user=user)
    story.write("form", OLD)
    story.act(output="A-17")
    assert story.findings("stale_use") == []


def test_a_tool_that_only_wraps_a_memory_read_is_a_route_and_no_excuse(story):
    updated(story)
    with mt.run(scope="u") as run:
        with mt.tool("recall") as call, mt.session_lookup(query="form") as read:
            call.result = read.returned(["We used A-17"])
        run.output = "A-17"
    assert [finding["route"] for finding in story.findings("stale_use")] == ["session"]


def test_a_conflict_is_an_update_only_for_a_run_that_read_the_older(story):
    story.write("m1", OLD)
    story.write("m2", NEW)
    story.act(output="A-17")
    assert story.findings() == []
    story.act(hits={"m1": OLD}, output="A-17")
    assert {finding["kind"] for finding in story.findings() if finding["severity"] != "hint"} == {
        "conflict",
        "stale_use",
    }


def test_a_delete_and_a_write_in_one_run_are_an_update(story):
    story.write("m1", OLD)
    with mt.run(scope="u"):
        story.delete(key="m1")
        story.write("m2", NEW)
    story.act(output="A-17")
    assert [finding["key"] for finding in story.findings("stale_use")] == ["m1"]


def test_stale_use_is_fixed_when_a_later_run_uses_the_new_value(story):
    updated(story)
    story.act(output="A-17")
    story.act(output="B-42")
    assert [finding["active"] for finding in story.findings("stale_use")] == [False]


def test_stale_copy_needs_the_same_subject_and_is_fixed_with_the_copy(story):
    story.write("travel", "Travel claims use form A-17.")
    story.write("service", "Service s2 listens on port 8081")
    for port in (8081, 9090):
        story.write("s1", f"Service s1 listens on port {port}")
    story.write("history", "Expenses used to go on A-17.")
    story.write("howto", "File expenses on form A-17")
    updated(story)
    assert [(f["key"], f["active"]) for f in story.findings("stale_copy")] == [("howto", True)]
    story.write("howto", "File expenses on form B-42")
    assert [(f["key"], f["active"]) for f in story.findings("stale_copy")] == [("howto", False)]


def test_not_delivered_needs_prompts_and_a_read_that_delivered_nothing(story):
    hits = {"a": "Allergic to penicillin", "b": "Blood type AB"}
    for key, content in hits.items():
        story.write(key, content)
    story.act(hits=hits)
    story.act(hits=hits, prompt=[{"role": "system", "content": "allergies:\npenicillin"}])
    assert story.findings("not_delivered") == []
    assert rows(story.store, "select delivered from uses order by read_time, key") == [
        (None,),
        (None,),
        (True,),
        (False,),
    ]


def test_never_used_is_a_hint_after_grace_runs_and_one_use_clears_it(story):
    story.write("k", "Allergic to penicillin")
    for _ in range(3):
        assert story.findings() == []
        story.act(hits={"k": "Allergic to penicillin"}, output="It is sunny.")
    assert [(f["kind"], f["severity"]) for f in story.findings()] == [("never_used", "hint")]
    story.act(hits={"k": "Allergic to penicillin"}, output="Avoid penicillin.")
    assert story.findings() == []


def test_missed_recall_needs_a_failure_a_close_match_and_an_observable_miss(story):
    story.write("form", NEW)
    question = "Which form do expenses go on?"
    story.act(input=question, score=1)
    story.act(input="Which train goes to Oslo?", score=0)
    story.act(input=question, hits={"form": NEW}, score=0)
    story.act(input=question, hits=object(), score=0)
    assert story.findings("missed_recall") == []
    failed = story.act(input=question, hits=[], score=0)
    assert [(f["key"], f["run_ids"]) for f in story.findings("missed_recall")] == [("form", [failed])]


def test_without_text_the_inferred_kinds_are_unavailable_not_clean(tmp_path):
    story = Story(tmp_path / "s", capture="hash")
    updated(story)
    story.act(hits={"form": NEW}, prompt="nothing", output="A-17")
    audit = ma.open(story.store).audit()
    assert (audit.scores["pathway"], audit.scores["use_rate"], audit.cost["memory_tokens"]) == (
        None,
        None,
        None,
    )
    assert {"stale_use", "conflict", "missed_recall"} <= set(audit.unavailable)
    assert "unavailable, not clean" in audit.limits()[0]
    assert audit.findings.is_empty()


def flagged(story, cases):
    """Each case is (old, new, what a run that read the new one said), in a scope of its own."""
    for user, (old, new, said) in enumerate(cases):
        story.write("k", old, user=user)
        story.write("k", new, user=user)
        story.act(hits={"k": new}, user=user, **{"output" if isinstance(said, str) else "tool": said})
    scopes = {finding["scope"] for finding in story.findings("stale_use")}
    return [case for user, case in enumerate(cases) if str(user) in scopes]


def test_a_chance_word_or_an_old_value_called_outdated_is_no_stale_use(story):
    outdated = ["A-17 isn't valid anymore. Use B-42.", "Use B-42. Avoid A-17.", "Form: A-17 → B-42"]
    outdated += ["Use B-42; A-17 will be rejected.", "Use ~~A-17~~ B-42", "It is B-42 (was A-17)."]
    outdated += ["It changed from A-17 to B-42.", "B-42を使ってください。A-17は使えません。"]
    chance = [
        ({"dark_mode": True}, {"dark_mode": False}, {"dark_mode": False, "save": True}),
        ({"name": "Al", "visits": 1}, {"name": "Al", "visits": 2}, {"page": 1}),
        ({"retries": 3}, {"retries": 5}, "1. Open\n2. Edit\n3. Set retries to 5"),
        ("Daily standup is at 9", "Daily standup is at 10", "Standup is at 10. You have 9 unread emails."),
        ("Ticket status: open", "Ticket status: closed", "The ticket is closed. Open the dashboard."),
        ("Prefers short answers", "Prefers concise answers", "Here is a short summary."),
        ("Order 1001 is pending", "Order 1001 is shipped", "Order 2002 is pending"),
    ]
    assert flagged(story, [(OLD, NEW, said) for said in outdated] + chance) == []


def test_stale_use_in_the_ways_that_agents_write(story):
    cases = [
        (OLD, NEW, "Your expense was submitted on form A-17."),
        (OLD, NEW, "Use form A\u201117."),
        (
            "Deploy from branch release-1",
            "Deploy from branch release-2",
            "Deploying from release-1 to production.",
        ),
        ("Order 1001 is pending", "Order 1001 is shipped", "Order 1001 is pending"),
        ("Lives in Berlin and works at Acme", "Lives in Munich and works at Globex", "You live in Berlin"),
        ("Daily standup is at 9", "Daily standup is at 10", "Standup is at 9."),
        ("用户住在北京", "用户住在上海", json.dumps({"city": "北京"})),
    ]
    assert flagged(story, cases) == cases


def test_text_masked_beyond_telling_is_unavailable_too(tmp_path):
    story = Story(tmp_path / "s", redact=lambda text: re.sub(r"[A-Z]-\d+", "[form]", text))
    updated(story)
    assert "stale_use" in ma.open(story.store).audit().unavailable


def test_two_skills_conflict_only_if_their_names_say_that_they_are_one_job(story):
    for user, second in (("apart", "deploy-billing"), ("same", "deploy-v2")):
        for key, port in (("deploy", 8081), (second, 9090)):
            with mt.run(scope=user), mt.skill_write(key=key, content=f"The staging port is {port}."):
                pass
        with mt.run(scope=user), mt.skill_read(key="deploy") as read:
            read.returned("The staging port is 8081.")
    assert [finding["scope"] for finding in story.findings("conflict")] == ["same"]

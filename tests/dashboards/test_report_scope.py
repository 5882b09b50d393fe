"""A scope's report holds no input or output of another scope's runs."""

from pathlib import Path

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import cli

OLD, NEW = "The plan is form A-17.", "The plan is form B-42."


def report(story, *options):
    cli("report", "r.html", "--store", story.store, *options)
    return Path("r.html").read_text()


def use_the_old_plan(user, owner, score):
    with mt.run(f"{user}-chat", scope=user, input=f"{user}-question about the plan") as run:
        with mt.memory_read(key="plan", scope=owner) as read:
            read.returned(OLD)
        with mt.tool(f"{user}-submit", arguments={"form": "A-17", "note": f"{user}-argument"}):
            pass
        run.output, run.score = f"{user}-answer: the plan is form A-17.", score


@pytest.mark.parametrize("score", [None, 0, 1])
@pytest.mark.parametrize("writer", ["erin", "frank"])
def test_a_run_that_read_the_scope_is_not_quoted(story, writer, score):
    for content in (OLD, NEW):
        with (
            mt.run(scope=writer, input=f"{writer}-question"),
            mt.memory_write(key="plan", content=content, scope="erin"),
        ):
            pass
    use_the_old_plan("erin", "erin", score)
    use_the_old_plan("frank", "erin", score)
    whole, own = report(story), report(story, "--scope", "erin")
    for text in ("question", "answer" if score == 0 else "argument"):
        assert f"frank-{text}" in whole
        assert f"erin-{text}" in own
    assert "frank-" not in own
    assert "A run of another scope" in own
    assert (OLD in own, NEW in own) == (True, True)


def test_a_teams_report_quotes_no_member(story):
    story.write("plan", OLD, user="team")
    story.write("plan", NEW, user="team")
    for member in ("erin", "frank"):
        use_the_old_plan(member, "team", 0)
    page = report(story, "--scope", "team")
    assert "2 runs read it" in page
    assert ("erin-" in page, "frank-" in page) == (False, False)


def leaky_agent(task):
    with mt.session_lookup(query="q") as read:
        found = read.returned([{"key": "s1", "content": "frank-question about a loan", "scope": "frank"}])
    return "bad" if found else "good"


def test_a_session_that_leaked_in_is_not_quoted(story):
    with mt.run(scope="erin", input="erin-question") as run:
        run.output, run.score = leaky_agent(None), 0
    assert ma.blame_run(run.id, f"{__file__}:leaky_agent", expect="good", store=story.store).culprits
    assert "frank-question" in report(story)
    page = report(story, "--scope", "erin")
    assert ("scope_leak" in page, "erin-question" in page, "Blame verdicts" in page) == (True, True, True)
    assert "frank-question" not in page

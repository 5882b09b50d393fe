import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._audit.registry import KINDS
from tests.attribution.audit.tangle import tangle
from tests.helpers import Story, cli, cli_json, deliver

OLD, NEW = "Expenses go on form A-17.", "Expenses go on form B-42."


def coverage(story, **within):
    return ma.open(story.store).audit(**within).coverage


def test_each_kind_has_its_share_and_the_step_that_most_other_runs_lack(story):
    story.write("form", OLD)
    story.write("form", NEW)
    for output in ("B-42", None, None):
        story.act(hits={"form": NEW}, output=output)
    found = coverage(story)
    assert list(found) == list(KINDS)
    assert found["failed_write"] == {"checked": True, "runs": 5, "share": 1.0, "enable": None}
    assert [found[kind]["share"] for kind in ("stale_read", "stale_use", "not_delivered")] == [0.6, 0.2, 0]
    assert "run.output" in found["stale_use"]["enable"]
    assert not found["not_delivered"]["checked"]
    assert "prompt=" in found["not_delivered"]["enable"]
    story.act(hits={"form": NEW}, prompt=NEW, user="other")
    assert coverage(story)["not_delivered"]["runs"] == 1
    assert coverage(story, scope="u")["not_delivered"]["runs"] == 0


def test_a_clean_audit_says_that_no_answer_was_checked(story):
    story.write("form", OLD)
    story.write("form", NEW)
    story.act(hits={"form": NEW})
    said = " ".join(cli("audit", "--store", story.store).stdout.split())
    assert "stayed current; only reads were checked, not answers" in said
    assert (
        "not checked: stale_use, never_used, unsaved_claim, expired_fact Record what each run answers and "
        "calls" in said
    ), said
    assert cli_json("audit", "--store", story.store)["coverage"]["stale_use"]["checked"] is False
    assert "Too little was recorded to check" in cli("check", "--store", story.store).stdout


def test_the_step_follows_what_is_missing(tmp_path):
    def step(kind, run, **settings):
        story = Story(tmp_path / f"{kind}{len(list(tmp_path.iterdir()))}", **settings)
        story.write("m1", OLD)
        for _ in range(2):
            story.act(**run)
        return coverage(story)[kind]["enable"]

    assert "read.returned" in step("never_read", {"hits": object()})
    assert 'capture="full"' in step("conflict", {"hits": {"m1": OLD}}, capture="hash")
    assert "retires=" in step("stale_use", {"hits": {"m1": OLD}, "output": "A-17"})
    assert "run.score" in step("missed_recall", {"input": "Which form?"})


def test_with_no_run_there_is_no_share(store):
    with mt.memory_write(key="k", content="v"):
        pass
    found = ma.open(store).audit().coverage
    assert [found["failed_write"][name] for name in ("checked", "share")] == [True, None]
    assert [found["stale_use"][name] for name in ("checked", "share")] == [False, None]
    assert "mt.run" in found["stale_use"]["enable"]


def test_a_kind_that_has_a_finding_was_checked_in_some_run(tmp_path):
    deliver(tmp_path / "s", tangle(tmp_path / "traced", seed=1))
    audit = ma.open(tmp_path / "s").audit()
    kinds = set(audit.findings["kind"])
    assert len(kinds) > 8
    assert {kind for kind in kinds if not audit.coverage[kind]["runs"]} == set()


def test_an_update_in_one_scope_does_not_make_another_checked(story):
    for user, texts in (("ann", ("Is a nurse", "Retrained, and now teaches maths")), ("bob", (OLD, NEW))):
        for text in texts:
            story.write("fact", text, user=user)
        story.act(hits={"fact": text}, output="You are a nurse.", user=user)
    assert [coverage(story, scope=user)["stale_use"]["checked"] for user in ("ann", "bob")] == [False, True]

"""The content rules on memory that is kept in files of many entries, and on texts past a limit."""

import pytest
from opentelemetry import trace

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._capture import _capture

STEPS = [f"- Step {n}: check valve V{n} and note its pressure in the log." for n in range(400)]


def file_with(*lines):
    return "\n".join(["# Notes", *STEPS, *lines])


def edited(story, old, new, user="u", key="MEMORY.md"):
    story.write(key, file_with(old), user=user)
    story.write(key, file_with(new), user=user)
    return {key: file_with(new)}


def alarms(story):
    return [(f["kind"], f["scope"]) for f in story.findings() if f["severity"] != "hint"]


def test_an_old_value_in_a_long_file_counts_only_beside_its_subject_or_if_it_is_an_id(story):
    port = ("- The staging server listens on port 8080.", "- The staging server listens on port 9090.")
    script = ("- Build the docs with setup.py.", "- Build the docs with make.py.")
    bucket = ("- Reports go to bucket rpt-east-01.", "- Reports go to bucket rpt-west-07.")
    cases = {
        "subject in the call": (port, {"tool": {"command": "curl staging-server:8080/health"}}),
        "subject in the input": (
            port,
            {"input": "Is the staging server up?", "tool": {"url": "localhost:8080"}},
        ),
        "id": (bucket, {"tool": {"path": "s3://rpt-east-01/q3.pdf"}}),
        "no: another port": (port, {"input": "Start my blog", "tool": {"command": "hugo serve -p 8080"}}),
        "no: another file": (script, {"tool": {"command": "cat setup.py"}}),
        "no: replacing it": (bucket, {"tool": {"command": "sed -i 's/rpt-east-01/rpt-west-07/' jobs.yaml"}}),
    }
    for user, (edit, run) in cases.items():
        story.act(hits=edited(story, *edit, user=user), user=user, **run)
    assert sorted(alarms(story)) == sorted(("stale_use", user) for user in cases if not user.startswith("no"))
    [said] = [f["message"] for f in story.findings("stale_use") if f["scope"] == "id"]
    assert 'the old value "rpt-east-01" of "Reports go to bucket rpt-east-01"' in said


def test_an_insertion_changes_nothing_however_far_it_pushes_the_rest(story):
    last = "- Send the morning readings to station KX-77 before noon."
    for user, size in enumerate((330, 340, 350)):
        more = ["- Send the morning readings to station LB-12 before noon, too.", *STEPS[size : size + 12]]
        story.write("k", "\n".join([*STEPS[:size], last]), user=user)
        story.write("k", after := "\n".join([*STEPS[:size], *more, last]), user=user)
        story.act(hits={"k": after}, tool={"station": "KX-77"}, user=user)
    assert alarms(story) == []


def test_one_run_may_take_an_entry_out_and_then_put_its_successor_in(story):
    story.write("k", file_with("- Claims go on form A-17."))
    with mt.run(scope="u"):
        story.write("k", file_with())
        story.write("k", file_with("- Claims go on form B-42."))
    story.act(output="Use A-17.")
    assert alarms(story) == [("stale_use", "u")]


def test_an_edit_whose_text_is_unknown_may_have_put_the_value_back(story):
    edited(story, "- Claims go on form A-17.", "- Claims go on form B-42.")
    with mt.run(scope="u"), mt.memory_write(key="MEMORY.md"):
        pass
    story.act(output="Use A-17.")
    assert alarms(story) == []


def test_history_is_no_copy_and_a_copy_that_outlives_edits_is_one_finding(story):
    line = "- The staging server listens on port 8081."
    others = {
        "memory/2026-03-01.md": f"# Log\n{line}",
        "dated.md": f"## 1 March\n{line}",
        "changes.md": f"## Changelog\n{line}",
        "log.md": "# Log\n- 11:45 the staging server listens on port 8081",
        "event.md": "# Work\n- Restarted the staging server on port 8081 yesterday",
        "other.md": "# Blog\n- The preview listens on port 8081.",
        "copy.md": f"# Deploys\n{line}",
    }
    for key, text in others.items():
        story.write(key, text)
    edited(story, line, line.replace("8081", "9090"))
    story.write("copy.md", others["copy.md"] + "\n- Ask Bo first.")
    assert [(f["key"], f["active"]) for f in story.findings("stale_copy")] == [("copy.md", True)]
    story.write("copy.md", "# Deploys\n- Ask Bo first.")
    assert [(f["key"], f["active"]) for f in story.findings("stale_copy")] == [("copy.md", False)]


def test_diaries_neither_conflict_nor_repeat_each_other_and_a_move_is_no_duplicate(story):
    days = {
        "memory/2026-03-01.md": "The queue is on host h-17.",
        "memory/2026-03-02.md": "The queue is on host h-42.",
        "memory/2026-03-03.md": "The queue is on host h-42.",
    }
    for key, text in days.items():
        story.write(key, text)
    story.write("old/tea.md", "Likes green tea very much")
    with mt.run(scope="u"):
        story.write("new/tea.md", "Likes green tea very much")
        story.delete(key="old/tea.md")
    story.act(hits=days)
    assert alarms(story) == []


@pytest.fixture
def low_limit(monkeypatch):
    monkeypatch.setattr(_capture, "MAX_TEXT", 300)
    return "and so on. " * 30


def test_a_version_that_the_tracer_cut_is_not_compared_and_the_audit_says_so(story, low_limit):
    story.write("k", f"Send it to KX-77. {low_limit}")
    story.write("k", after := f"Send it to LB-12. {low_limit} Send it to KX-77.")
    for _ in range(3):
        story.act(hits={"k": after}, prompt="Nothing", output="KX-77")
    audit = ma.open(story.store).audit()
    assert (len(audit.findings), audit.versions_cut, audit.unavailable) == (0, 2, [])
    assert any("2 versions are over the limit" in sentence for sentence in audit.limits())


def test_no_finding_rests_on_what_a_cut_input_or_answer_lacks(story, low_limit):
    story.write("form", "Claims go on form A-17.")
    story.write("form", "Claims go on form B-42.")
    story.act(input=f"{low_limit} Is it A-17?", output="A-17")
    story.write("drug", "Allergic to penicillin", user="v")
    for _ in range(3):
        story.act(hits={"drug": "Allergic to penicillin"}, output=f"{low_limit} No penicillin.", user="v")
    audit = ma.open(story.store).audit()
    assert (len(audit.findings), audit.runs_at_limit) == (0, 4)
    assert any("4 runs are too long to read whole" in sentence for sentence in audit.limits())


def test_a_long_result_is_read_to_its_end(story):
    story.write("form", "Claims go on form A-17.")
    story.write("form", "Claims go on form B-42.")
    with mt.run(scope="u") as run:
        with mt.tool("archive") as call:
            call.result = "nothing here " * 10_000 + "A-17"
        run.output = "That claim is on A-17"
    assert alarms(story) == []


def test_a_loaders_notice_is_enough_for_truncated_read_and_many_are_one_finding(story):
    def load(text, notice=None):
        with mt.run(scope="u"), mt.memory_read(key="MEMORY.md") as read:
            read.returned(text)
            if notice:
                trace.get_current_span().set_attribute("mechtrace.cut", notice)

    for start in ("- One", "- Two"):
        load(start, "Only 200 lines were loaded.")
    [finding] = story.findings()
    assert [finding[name] for name in ("kind", "severity", "active")] == ["truncated_read", "warning", True]
    assert finding["message"].endswith("in 2 runs. The notice says: Only 200 lines were loaded.")
    load("- All of it")
    assert [finding["active"] for finding in story.findings()] == [False]


def test_a_cut_read_that_equals_an_older_version_is_not_stale(story):
    story.write("MEMORY.md", "- One")
    story.write("MEMORY.md", "- One\n- Two")
    with mt.run(scope="u"), mt.memory_read(key="MEMORY.md") as read:
        read.returned("- One")
        trace.get_current_span().set_attribute("mechtrace.cut", "Only 1 line was loaded.")
    assert [(f["kind"], f["cause"]) for f in story.findings()] == [("truncated_read", "cut")]


def test_the_thing_that_was_in_hand_before_may_still_be_named(story):
    ticket = ("- Currently working on SHOP-1412", "- Currently working on SHOP-1477")
    branch = ("- Active branch: feature/login-form", "- Active branch: feature/cart-sync")
    cases = {
        "no: release notes": (ticket, {"output": "Fixed the login timeout (SHOP-1412)."}),
        "no: tidying up": (branch, {"tool": {"command": "git branch -d feature/login-form"}}),
        "said to be in hand": (branch, {"output": "Your active branch is feature/login-form."}),
    }
    for user, (edit, run) in cases.items():
        story.act(hits=edited(story, *edit, user=user), user=user, **run)
    assert alarms(story) == [("stale_use", "said to be in hand")]


def test_to_read_a_short_list_is_not_to_look_up_each_name_that_it_once_had(story):
    for user, output in (("lunch", "You could invite Priya."), ("wrong", "Your manager is Priya.")):
        for name in ("Priya", "Tomas"):
            story.write("MEMORY.md", notes := f"- Likes tea\n- Manager is {name}", user=user)
        story.act(hits={"MEMORY.md": notes}, output=output, user=user)
    assert alarms(story) == [("stale_use", "wrong")]


def test_each_project_in_a_folder_of_projects_has_its_own_values(story):
    for user, other in (("apart", "projects/blog.md"), ("copy", "projects/shop/setup.md")):
        story.write(other, notes := "# Notes\n- The dev server runs on port 3000", user=user)
        for port in (3000, 4000):
            story.write("projects/shop.md", f"- The dev server runs on port {port}", user=user)
        story.act(hits={other: notes}, output="The dev server runs on port 3000.", user=user)
    found = [alarm for alarm in alarms(story) if alarm[0].startswith("stale")]
    assert sorted(found) == [("stale_copy", "copy"), ("stale_use", "copy")]

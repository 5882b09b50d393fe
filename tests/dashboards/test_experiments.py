"""The pages of experiments and blame verdicts."""

import shutil
import textwrap
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect
from scipy.stats import binomtest

import mechtrace_attribution as ma
from mechtrace_attribution._views import experiments as view
from mechtrace_attribution._views.contrast import Contrast
from mechtrace_attribution._views.snapshot import Snapshot
from mechtrace_dashboards._pages import experiment as experiment_page
from mechtrace_dashboards._pages import experiments as list_page

AGENT = """
import mechtrace as mt

schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
toolbox = mt.Toolbox(
    [{"name": "weather", "description": "Gives the forecast.", "parameters": schema}],
    {"weather": lambda city: f"Rain in {city}"},
)

def remembering(task):
    note = task.state_dir / "note.txt"
    if not task.prompt.endswith("?"):
        with mt.memory_write(key="note", content=task.prompt):
            note.write_text(task.prompt)
    with mt.memory_read(key="note") as read:
        found = read.returned(note.read_text() if note.exists() else None)
    return found if found and "recall" in task.switches else "Paris"

def calling(task):
    toolbox.offer()
    try:
        return toolbox.call("weather", {"city": "Bergen"})
    except ValueError:
        return "No forecast."

def fragile(task):
    found = remembering(task)
    if "moon" in task.prompt and (task.state_dir / "note.txt").exists():
        raise OSError("choked on its memory")
    return found

def by_position(task):
    two = {"type": "object", "properties": {"city": {"type": "string"}, "day": {"type": "string"}}}
    box = mt.Toolbox([{"name": "weather", "parameters": two}], {"weather": lambda city, day: "Rain"})
    names = box.offer()[0]["parameters"]["properties"]
    return box.call("weather", dict(zip(names, ["Bergen", "today"])))

def crashing(task):
    raise OSError("no model")
"""
MEMORY_SUITE = """
families:
  - name: forms
    capability: memory
    channel: memory
    episodes:
      - {stage: learn, prompt: "Expenses go on form A-17."}
      - {stage: eval, prompt: "Which form?", expect: ["A-17"]}
      - {stage: eval, prompt: "Which capital?", expect: ["Paris"]}
      - {stage: eval, prompt: "Which moon?", expect: ["Titan"]}
"""
TOOL_SUITE = """
families:
  - name: travel
    episodes:
      - {prompt: "Will it rain in Bergen?", call: {tool: weather, arguments: {city: Bergen}}}
"""


@pytest.fixture(scope="module")
def tried(tmp_path_factory):
    home = tmp_path_factory.mktemp("tried")
    for name, text in (("tried_agent.py", AGENT), ("memory.yaml", MEMORY_SUITE), ("tools.yaml", TOOL_SUITE)):
        (home / name).write_text(textwrap.dedent(text))

    def run(suite, agent, **options):
        return ma.experiment(suite, f"tried_agent:{agent}", store=home / "store", jobs=1, trials=1, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        return {
            "store": home / "store",
            "memory": run("memory.yaml", "remembering", arms="on,off,blank", switches=["recall"]),
            "tools": run("tools.yaml", "calling", arms="renamed,reordered,marketing"),
            "fragile": run("memory.yaml", "fragile", arms="on,off"),
            "ordered": run("tools.yaml", "by_position", arms="reordered"),
            "crashed": run("memory.yaml", "crashing", arms="on,off"),
        }


def test_tasks_are_compared_with_every_switch_on_and_regressions_come_first(tried):
    contrast = Contrast(tried["memory"], None, None, None)
    assert (contrast.arm, contrast.baseline, contrast.switches) == ("on", "off", "recall")
    tasks = contrast.tasks()
    assert tasks.select("task", "before", "after", "outcome").rows() == [
        ("forms/3", 1, 0, "regressed"),
        ("forms/2", 0, 1, "gained"),
        ("forms/4", 0, 0, "fails in both"),
    ]
    behind = tried["memory"].episodes.filter(task="forms/3", switches="recall")
    assert tasks.select("a", "b").row(0) == tuple(
        behind.filter(arm=arm)["run_id"].item() for arm in ("off", "on")
    )


def test_an_arms_interval_is_wilsons(tried):
    mean, interval, tasks = Contrast(tried["memory"], None, None, None).score("on")
    assert (mean, tasks) == (pytest.approx(1 / 3), 3)
    assert interval == pytest.approx(tuple(binomtest(1, 3).proportion_ci(method="wilson")), abs=1e-4)


def test_any_arm_can_be_the_baseline_and_an_unknown_one_is_passed_over(tried):
    against_on = Contrast(tried["memory"], "on", "blank", None)
    assert against_on.tasks().filter(outcome="gained")["task"].to_list() == ["forms/3"]
    unknown = Contrast(tried["memory"], "x", "y", "z")
    assert (unknown.arm, unknown.baseline, unknown.switches) == ("on", "off", "recall")


def test_a_tool_arm_that_changed_nothing_is_not_compared(tried):
    contrast = Contrast(tried["tools"], None, None, None)
    assert (contrast.arm, contrast.baseline) == ("renamed", "unchanged")
    assert set(contrast.rows) == {"renamed", "marketing"}
    assert "nothing was changed" in contrast.left_out["reordered"]


def test_an_experiment_in_which_everything_crashed_says_so(tried):
    page = str(experiment_page.render(Snapshot(ma.open(tried["store"])), {"id": tried["crashed"].path.name}))
    assert "no verdict" in page
    assert "no eval was scored" in page
    assert "0.00" not in page


def test_a_damaged_result_leaves_the_others_listed(tried, tmp_path):
    store = shutil.copytree(tried["store"], tmp_path / "copy")
    (store / "experiments" / tried["memory"].path.name / "result.json").write_text("{")
    page = str(list_page.render(Snapshot(ma.open(store)), {}))
    assert "is damaged" in page
    assert "tools.yaml" in page


@pytest.mark.parametrize("read", [view.experiment, view.blame])
def test_an_id_is_never_taken_for_a_path(tried, read):
    with pytest.raises(ma.MechtraceError, match="has the id"):
        read(Snapshot(ma.open(tried["store"])), f"../experiments/{tried['memory'].path.name}")


def test_from_the_list_to_a_regressions_first_difference(tried, dashboard):
    page = dashboard(tried["store"], "/experiments")
    page.get_by_role("row").filter(has_text="remembering").get_by_role("link").click()
    expect(page.locator("[data-section=Ablation]")).to_contain_text("recall")
    expect(page.get_by_role("img", name="forms: delta +0.00")).to_be_visible()
    page.get_by_role("link", name="Regressed 1").click()
    tasks = page.locator("[data-section=tasks] tbody tr")
    expect(tasks).to_have_count(1)
    tasks.get_by_role("link").click()
    expect(page.locator(".pair-first")).to_contain_text("memory_read")
    expect(page.locator(".pair-first > div").last.locator("ins").first).to_contain_text("Expenses")
    page.get_by_role("link", name="Memory at this run").last.click()
    page.locator("[data-section=held]").get_by_role("link", name="note").click()
    expect(page.locator(".life-version")).to_contain_text("Expenses go on form A-17.")

    page.goto(urljoin(page.url, f"/experiment?id={tried['tools'].path.name}"))
    expect(page.locator("[data-section=Arms]")).to_contain_text("The arm reordered is left out")
    expect(page.locator("main")).not_to_contain_text("Delta against pathway")
    tasks.filter(has_text="regressed").get_by_role("link").click()
    expect(page.locator(".lead")).to_contain_text("in its tools")
    expect(page.locator(".pair-first del").first).to_have_text("city")


def test_a_verdict_shows_its_culprit_and_opens_each_rerun(demo, demo_store):
    verdict = ma.open(demo_store).verdicts()[-1]
    culprit = verdict.culprits[0].key
    page = demo("/experiments")
    page.locator("[data-section=blame] tbody a").first.click()
    reruns = page.locator("[data-section=reruns] tbody tr")
    expect(reruns.locator("a.mono")).to_have_text([rerun["run_id"] for rerun in verdict.history])
    reruns.filter(has_text=culprit).first.get_by_role("link", name="Beside the run").click()
    expect(
        page.locator(".pair-differs").filter(has_text=f"withheld {culprit}").locator("del")
    ).not_to_have_count(0)
    page.get_by_role("link", name="The blame").click()
    page.locator("[data-section=Culprits]").get_by_role("link", name=culprit).click()
    expect(page.locator("h1")).to_have_text(culprit)
    page.go_back()
    reruns.first.locator("a.mono").click()
    expect(page.locator("main .title").first).to_contain_text(verdict.history[0]["run_id"])


def test_a_reordering_is_the_first_difference_and_back_keeps_the_view(tried, dashboard):
    page = dashboard(
        tried["store"], f"/experiment?id={tried['ordered'].path.name}&arm=reordered&show=regressed"
    )
    page.locator("[data-section=tasks] tbody a").click()
    expect(page.locator(".lead")).to_contain_text("in its tools")
    page.get_by_role("link", name="The experiment").click()
    expect(page.locator("[data-section=tasks] [aria-current]")).to_have_text("Regressed 1")
    assert "arm=reordered" in page.url


def test_a_task_that_crashes_only_with_memory_leads_to_its_run(tried, dashboard):
    page = dashboard(tried["store"], f"/experiment?id={tried['fragile'].path.name}")
    page.get_by_role("link", name="Did not finish 1").click()
    page.locator("[data-section=tasks] tbody a").click()
    expect(page.locator(".pair-heads > div").last).to_contain_text("failed")
    page.go_back()
    page.locator("[data-section=unfinished] tbody a").click()
    expect(page.locator("#chat")).to_contain_text("choked on its memory")


def test_the_chosen_switches_decide_the_header_and_each_familys_arms(tried, dashboard):
    page = dashboard(tried["store"], f"/experiment?id={tried['memory'].path.name}")
    page.get_by_role("link", name="none", exact=True).click()
    none = tried["memory"].ablation.row(0, named=True)
    expect(page.locator(".facts")).to_contain_text(
        f"SwitchesnoneDelta{none['delta']:.2f}Pathway{none['pathway']:.2f}"
    )
    expect(page.locator("[data-section=families] td.figure")).to_have_text(["0.33"] * 3)
    expect(page.locator("[data-section=tasks]")).to_contain_text("Regressed 0")


def test_capabilities_and_one_familys_tasks_are_as_the_command_has_them(demo, demo_store):
    [experiment] = ma.open(demo_store).experiments()
    page = demo(f"/experiment?id={experiment.path.name}")
    names = page.locator("[data-section=capabilities] td:first-child")
    expect(names).to_have_text([*experiment.capabilities["name"], "all"])
    page.locator("[data-section=families]").get_by_role("link", name="lunch-place").click()
    tasks = experiment.episodes.filter(family="lunch-place", stage="eval")["task"].n_unique()
    expect(page.locator("[data-section=tasks] td:first-child")).to_contain_text(["lunch-place"] * tasks)
    expect(page.locator("[data-section=tasks] tbody tr")).to_have_count(tasks)


def test_the_off_arm_holds_nothing_that_it_was_taught(tried, dashboard):
    run = tried["memory"].episodes.filter(arm="off", stage="eval")["run_id"][0]
    page = dashboard(tried["store"], f"/memory?run={run}")
    expect(page.locator("[data-section=held]")).to_contain_text("Nothing that the traces show.")

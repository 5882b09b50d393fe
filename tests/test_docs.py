"""The manual's examples run, and its tables match the product. A new page is tested as it is.

A page's blocks run in order, in a folder that has the demo's store and the files that `desk` makes. A block
that starts with a comment such as `# suite.yaml` is saved as that file. The tutorial starts empty.
"""

import ast
import json
import re
import shutil
from pathlib import Path

import pytest
import typer
import yaml
from typer.testing import CliRunner

import mechtrace as mt
import mechtrace_attribution as ma
from docs import generate
from mechtrace import _conventions, _mapping
from mechtrace_attribution._experiments import suite
from mechtrace_cli.main import app
from tests.attribution.compare.tables import table
from tests.attribution.importers.logs import Home, Transcript
from tests.helpers import ROOT, cli, cli_json, script
from tests.manual import FENCE, PAGES, anchors, blocks, commands

COMMANDS = typer.main.get_command(app).commands
FLAGS = {
    name: {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
    for name, command in COMMANDS.items()
}
# These never end, need something outside the test's folder, or run in the tests of their own subject.
ONLY_PARSED = re.compile(
    r"^mechtrace (serve|demo|mcp|run|tool-world)\b|--watch|--command|--engine|://| /|examples/"
)
# Each `text` block of these pages is part of what their commands print.
WITH_OUTPUT = ("blame", "compare", "drift", "experiments", "tool-experiments")

TUTORIAL = ROOT / "docs/tutorial.md"


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


each_page = each_of(PAGES)


@pytest.fixture(scope="module")
def desk(demo_store, tmp_path_factory):
    """The files that the examples name. It is also the home folder."""
    folder = tmp_path_factory.mktemp("desk")
    store = shutil.copytree(demo_store, folder / ".mechtrace")
    mt.init(store)
    for arm in ("base", "new"):
        with mt.run("eval", labels={"task": "refund", "arm": arm}) as run:
            run.score = 1
    mt.init(False)
    ma.open(store)
    ma.open(folder / ".hermes/mechtrace", create=True)
    Home(folder / ".hermes").session("chat").turn("chat")
    Transcript("chat").user().save(folder / ".claude/projects")
    ma.export(folder / "traces.json", ma.open(store), scope="sam")

    before, after = [0] * 20 + [1] * 20, [1] * 3 + [0] * 20 + [1] * 17
    table(base=before, new=after).write_csv(folder / "results.csv")
    for name, scores in {"old.json": before, "off.csv": before, "run7.json": after, "on.csv": after}.items():
        rows = table(one=scores).drop("arm")
        (rows.write_csv if name.endswith("csv") else rows.write_json)(folder / name)
    for name in ("main", "branch"):
        (folder / f"tools-{name}.json").write_text(json.dumps([{"name": name}]))
    (folder / "accepted.json").write_text(blocks("docs/ci.md", "json")[0])
    (folder / "my_agent.py").write_text("from mechtrace_fixtures._demo import rerun as agent")
    return folder


def run_command(words, blamed_run):
    """A built-in suite is cut to one family and trial."""
    words = [blamed_run if word == "RUN" else re.sub("^~", str(Path.home()), word) for word in words[1:]]
    if words[0] == "experiment":
        family = {"builtin": "locker-code", "builtin-tools": "travel"}.get(words[1])
        words += ["--jobs", "1", *(["--family", family, "--trials", "1"] if family else [])]
    done = CliRunner().invoke(app, words, catch_exceptions=False)
    is_gate = words[0] in ("check", "replay") or any(word.startswith("--fail") for word in words)
    assert done.exit_code in (0, is_gate), f"{words}: {done.output}"
    return done.stdout


def steady(text):
    """Without what differs from one demo to the next: ids, dates, and a blame's number of reruns."""
    varying = r" +$|\b[0-9a-f]{12,16}\b|\d{4}-\d\d-\d\d|\d\d [A-Z][a-z]+(?=:)|\d+(?= reruns over)"
    return re.sub(varying, "", text, flags=re.MULTILINE)


def run_examples(page, blamed_run=None):
    """Gives what they print. With no `blamed_run`, RUN is the first id that the page's own programs print."""
    printed, unnamed, saved = "", [], {}
    for language, code in FENCE.findall(page.read_text()):
        if named := re.match(r"# ([\w./]+\.(py|yaml))\n", code):
            Path(named[1]).write_text(code)
            saved[named[1]] = code
        else:
            unnamed.append((language, code))
    for language, code in unnamed:
        assert language in ("python", "pyi", "sh", "console", "sql", "yaml", "json", "text")
        if language == "python":
            script(code)
        elif language == "sql":
            cli("sql", "--", code)
        elif language in ("pyi", "yaml", "json"):
            assert {"pyi": ast.parse, "yaml": yaml.safe_load, "json": json.loads}[language](code)
        elif language == "sh" and "examples/" not in code:
            for words in commands(code):
                if words[0] == "python" and words[1] in saved:
                    printed += script(saved[words[1]]).stdout
                elif words[0] == "mechtrace" and not ONLY_PARSED.search(" ".join(words)):
                    printed += run_command(words, blamed_run or printed.split()[0])
    return printed


@each_of([page for page in PAGES if page != TUTORIAL])
def test_the_examples_run(page, desk, tmp_path, monkeypatch):
    shutil.copytree(desk, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("HOME", str(tmp_path))
    blamed_run = json.loads(next(desk.glob(".mechtrace/blame/*/result.json")).read_text())["blamed_run"]
    printed = run_examples(page, blamed_run)
    for shown in blocks(page, "text") if page.stem in WITH_OUTPUT else ():
        assert steady(shown) in steady(printed)


def test_the_tutorial_proves_its_culprit():
    printed = run_examples(TUTORIAL)
    for shown in blocks(TUTORIAL, "text"):
        assert steady(shown) in steady(printed)

    [verdict] = ma.open().verdicts()
    assert verdict.outcome == "confirmed"
    assert [(c.key, c.excerpt) for c in verdict.culprits] == [("form", "The expense form is A-17.")]
    findings = {(f["kind"], f["evidence"], f["active"]) for f in cli_json("audit")["findings"]}
    assert "Route: an older memory that is still stored" in printed
    assert findings == {("conflict", "confirmed", False), ("stale_use", "confirmed", False)}


@pytest.mark.parametrize("name", generate.PAGES)
def test_a_generated_page_is_current(name):
    assert (ROOT / "docs" / name).read_text() == generate.render(name), "Run `make docs`."


@each_page
def test_every_command_parses_and_every_flag_exists(page):
    prompted = [
        line[2:] for code in blocks(page, "console") for line in code.splitlines() if line[:2] == "$ "
    ]
    for program, *words in commands("\n".join([*blocks(page, "sh"), *prompted])):
        if program == "mechtrace":
            COMMANDS[words[0]].make_context(words[0], words[1:])
        elif program == "make":
            assert re.search(rf"^{words[0]}:", (ROOT / "Makefile").read_text(), re.MULTILINE)

    text = page.read_text()
    for path in re.findall(r"\b(?:benchmarks|examples)/\w+\.py", text):
        assert (ROOT / path).is_file()
    for span in re.findall(r"`([^`]+)`", FENCE.sub("", text)):
        first = span.removeprefix("mechtrace ").partition(" ")[0]
        if first in FLAGS or first.startswith("--"):
            known = FLAGS.get(first) or set().union(*FLAGS.values(), ["--help", "--version"])
            assert set(re.findall(r"--[a-z-]+", span)) <= known, span


def test_every_command_and_flag_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    listed = (ROOT / "docs/commands.md").read_text()
    assert [name for name in COMMANDS if f"`{name}" not in listed] == []
    assert [
        option.opts
        for command in COMMANDS.values()
        for option in command.params
        if option.opts[0].startswith("--") and not any(f in text for f in option.opts + option.secondary_opts)
    ] == []


def test_the_readme_example_gives_the_audit_that_it_shows():
    script(*blocks("README.md", "python"))
    assert blocks("README.md", "text")[0] in cli("audit").stdout


def test_the_chain_behind_a_score_is_as_shown(story):
    story.write("expense-form", fact := "My expense form is A-17.")
    with mt.run(scope="u") as run:
        with mt.memory_read(key="expense-form") as read:
            read.returned(fact)
        with mt.llm("m", prompt=fact):
            pass
        with mt.tool("submit_expense", {"form": "A-17"}):
            pass
    assert steady(*blocks("docs/scores.md", "text")) in steady(
        cli("show", run.id, "--store", story.store).stdout
    )


@pytest.mark.parametrize(
    ("page", "load"),
    [
        ("mapping", lambda path: _mapping.load(path).rules),
        ("tool-experiments", lambda path: suite.load(path, has_grader=False, for_tools=True)),
    ],
)
def test_a_file_that_no_command_uses_can_be_read(page, load):
    Path("file").write_text(blocks(f"docs/{page}.md", "yaml")[-1])
    assert load(Path("file"))


def test_the_pytest_example_passes():
    Path("test_example.py").write_text(*blocks("docs/ci.md", "python"))
    assert "1 passed" in script("import pytest; pytest.main(['-q', 'test_example.py'])").stdout


def test_the_views_have_the_columns_listed(demo_store):
    listed = re.findall(r"^\| `(\w+)` \|.*\| (.*) \|$", (ROOT / "docs/sql.md").read_text(), re.MULTILINE)
    store = ma.open(demo_store)
    assert len(listed) == 13
    for view, columns in listed:
        assert re.findall(r"`(\w+)`", columns) == store.sql(f"from {view}").columns


def test_every_public_function_and_attribute_is_documented():
    text = "".join(page.read_text() for page in PAGES if page.name not in generate.PAGES)
    attributes = [v for v in vars(_conventions).values() if isinstance(v, str) and v.startswith("mechtrace.")]
    assert [
        name for name in (*mt.__all__, *attributes) if name not in text and "_conventions" not in name
    ] == []


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme, contents = ROOT / "README.md", ROOT / "docs/README.md"
    assert "(docs/README.md)" in readme.read_text()
    others = [page.name for page in PAGES if page not in (readme, contents)]
    assert [name for name in others if f"({name})" not in contents.read_text()] == []


def test_the_readme_counts_the_kinds_of_finding():
    kinds = {cause.kind for cause in generate.CAUSES}
    assert f"[{len(kinds)} kinds of finding]" in (ROOT / "README.md").read_text()

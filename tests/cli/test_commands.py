import json
import socket
from datetime import UTC, datetime
from pathlib import Path

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from tests.attribution.importers.logs import Transcript
from tests.helpers import cli, cli_json


def test_audit_json_has_the_documented_shape(demo_store):
    audit = json.loads(cli("audit", "--json", "--store", demo_store, process=True).stdout)
    assert (audit["runs"] > 30, audit["spans"] > audit["runs"]) == (True, True)
    assert list(audit["scores"]) == ["pathway", "read_rate", "use_rate", "freshness"]
    fields = {"id", "kind", "evidence", "severity", "active", "scope", "channel", "key", "run_ids", "message"}
    assert all(fields <= set(finding) for finding in audit["findings"])
    assert {finding["severity"] for finding in audit["findings"]} == {"error", "warning", "hint"}


def test_audit_text_leads_with_the_worst_and_folds_hints(demo_store):
    text = cli("audit", "--store", demo_store).stdout
    assert text.index("A-17") < text.index("Fix: ") < text.index("WARNING") < text.index("read_rate")
    assert "bike-lock" not in text
    assert "bike-lock" in cli("audit", "--all", "--store", demo_store).stdout


def test_audit_can_be_narrowed(demo_store):
    def audit(*options):
        return cli_json("audit", "--store", demo_store, *options)

    assert {finding["scope"] for finding in audit("--scope", "bob")["findings"]} == {"bob"}
    patient = audit("--since", "2020/01/02", "--grace", "50")
    assert 0 < audit("--since", "7d")["runs"] < patient["runs"] == 64
    assert "never_read" not in {finding["kind"] for finding in patient["findings"]}


def test_show_gives_the_tree_and_the_write_behind_a_read(demo_store):
    query = (
        "select run_id, write_run_id from reads where content like '%A-17%' order by start_time desc limit 1"
    )
    [read] = cli_json("sql", query, "--store", demo_store)["rows"]
    root, *rest = cli_json("show", read["run_id"], "--store", demo_store)["spans"]
    assert (root["kind"], root["parent_id"], rest[0]["parent_id"]) == ("run", None, root["span_id"])
    text = cli("show", read["run_id"][:8], "--store", demo_store).stdout
    assert (f"written in run {read['write_run_id']}" in text, "! stale_read" in text) == (True, True)


def test_sql_json_is_valid_for_any_type(demo_store):
    query = "select 'nan'::double a, date '2026-01-02' b, sum(1) c, [1.5] d, 'y'::blob e, interval 1 hour f"
    [row] = cli_json("sql", query, "--store", demo_store)["rows"]
    assert [row[name] for name in "abcd"] == [None, "2026-01-02", 1, [1.5]]
    assert "(64 rows)" in cli("sql", "from runs", "--store", demo_store).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sql", "select nothing from runs"], "nothing"),
        (["sql", "drop view runs"], "only reads"),
        (["show", "nope"], "no run has the id"),
        (["audit", "--since", "01/02/2026"], "year"),
        (["audit", "--grace", "-1"], "grace"),
        (["import", "missing.jsonl"], "missing.jsonl: no such file"),
    ],
)
def test_bad_input_exits_with_2_and_says_why(demo_store, arguments, message):
    done = cli(*arguments, "--json", "--store", demo_store, status=2)
    assert (done.stdout, message in done.stderr) == ("", True)


def test_a_missing_store_is_an_error_and_is_not_created():
    assert "there is no store" in cli("audit", status=2).stderr
    assert list(Path().iterdir()) == []


def test_a_port_in_use_is_an_error(demo_store):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "--port" in cli("serve", "--store", demo_store, "--port", taken.getsockname()[1], status=2).stderr
        )


def test_import_reports_a_bad_line_and_is_strict_on_request():
    path = Transcript("a").user().call("Bash").save(Path("logs"))
    path.write_text("My notes\n" + path.read_text())
    done = cli("import", path, "--json")
    assert (json.loads(done.stdout)["tool_calls"], f"{path}:1: not valid JSON" in done.stderr) == (1, True)
    assert "Nothing new" in cli("import", path, "--strict", status=2).stdout


def test_traced_text_cannot_act_on_the_terminal(story):
    text = "[bold red]\x1b]0;title\x07 {2}"
    story.write(text, text)
    story.write(text, "new")
    run_id = story.read(text, text)
    for words in (["audit"], ["show", run_id], ["sql", "select key from versions"]):
        shown = cli(*words, "--store", story.store).stdout
        assert ("\x1b" in shown, r"[bold red]\x1b]0;title\x07 {2}" in shown) == (False, True)


def test_the_demo_is_not_run_twice_nor_into_a_users_store(demo_store, store):
    shown = cli_json("demo", "--no-serve", "--store", demo_store)
    assert (shown["runs"], shown["case_passes"]) == (64, {"as_recorded": False, "without_culprit": True})
    with mt.run("mine"):
        pass
    assert "your own runs" in cli("demo", "--no-serve", "--store", store, status=2).stderr


def test_show_explains_the_pathway_as_a_chain(story):
    writer = story.write("form", "Use form B-42")
    reader = story.act(hits={"form": "Use form B-42"}, prompt="Use form B-42", tool={"form": "B-42"})
    chain = f"written in run {writer} -> read here -> in a prompt -> used in the call to submit (B-42)"
    assert chain in cli("show", reader, "--store", story.store).stdout
    assert cli_json("show", reader, "--store", story.store)["pathway"]["score"] == 1


def test_scores_by_group(demo_store):
    assert {
        row["group"] for row in cli_json("scores", "--by", "label:week", "--store", demo_store)["scores"]
    } == {*"123", None}
    assert "sam-lee" in cli("scores", "--by", "scope", "--store", demo_store).stdout
    assert "label:NAME" in cli("scores", "--by", "colour", "--store", demo_store, status=2).stderr


def test_a_pruned_store_is_not_called_empty_or_unwritten(story):
    story.write("host", "db-17")
    ma.prune(story.store, older_than=datetime.fromtimestamp(story.now / 10**9 + 1, UTC))
    said = cli("audit", "--store", story.store).stdout
    assert "1 write is left from pruned runs" in said
    assert "empty" not in said
    assert "was traced" not in said

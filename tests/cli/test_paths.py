from pathlib import Path

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import ROOT, cli, cli_json
from tests.manual import blocks

MANUAL = (ROOT / "docs/paths.md").read_text()


def refund(store):
    with mt.run("desk", labels={"task": "refund"}) as run:
        mt.tools_offered(["find_order", "cancel_order", "refund_order", "close_order"])
        for name in ("find_order", "cancel_order", "refund_order"):
            with mt.tool(name):
                pass
        run.score = 1
    return "paths", "--store", store


def test_the_manuals_reference_measures_a_run(store):
    Path("reference.yaml").write_text(blocks("docs/paths.md", "yaml")[0])
    command = (*refund(store), "--reference", "reference.yaml")
    assert "1 1 1.00 0.50 1.00 0.67 0.67 - - 0.67 - - -" in " ".join(cli(*command).stdout.split())
    printed = cli_json(*command)
    assert printed == ma.paths(store, reference="reference.yaml").to_dict()
    assert [name for name in (*printed["versions"][0], *printed["references"][0]) if name not in MANUAL] == []


def test_with_no_reference_it_says_what_stands_in(store):
    command = refund(store)
    assert "lightest successful run" in cli(*command).stdout
    assert cli_json(*command)["versions"][0]["reference"] == "best_run"


def test_bad_input_gets_a_message(store):
    assert "Nothing to measure" in cli("paths", "--store", store).stdout
    command = refund(store)
    assert "The labels are task" in cli(*command, "--by", "arm", status=2).stderr
    assert "cannot read the reference" in cli(*command, "--reference", "gone.yaml", status=2).stderr
    assert "holds other runs" in cli("tool-world", "--store", store, status=2).stderr


def test_the_tool_world_prints_the_table_in_the_manual():
    assert blocks("docs/paths.md", "text")[0] in cli("tool-world", "--store", "world").stdout
    again = cli_json("tool-world", "--store", "world")
    assert [row["runs"] for row in again["versions"]] == [36] * 24
    assert {row["source"] for row in again["references"]} == {"file"}

import json
import random
from pathlib import Path

import pytest
import yaml

import mechtrace as mt
from mechtrace._tools._tool_definitions import Tool, tools_in
from mechtrace_attribution._drift.audiences import settled
from mechtrace_attribution._drift.changes import between
from mechtrace_attribution._drift.neighbours import Neighbours
from mechtrace_attribution._drift.timeline import Timeline
from tests.attribution.drift.catalogues import FIND, LOOKUP, MAIL, REFUND, tool
from tests.helpers import cli, cli_json

BOTH = tool(
    "update_customer", "Update a customer's address and phone number.", "customer_id", "address", "phone"
)
ADDRESS = tool("set_address", "Update a customer's address.", "customer_id", "address")
PHONE = tool("set_phone", "Update a customer's phone number.", "customer_id", "phone")


def changes(old, new):
    return [(c.tool, c.change, *c.to) for c in between(tools_in(old), tools_in(new))]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([FIND, MAIL], [MAIL, LOOKUP], [("find_order", "renamed", "lookup_order")]),
        ([MAIL], [MAIL | {"name": "xq"}], [("send_mail", "renamed", "xq")]),
        ([FIND], [MAIL], [("find_order", "removed"), ("send_mail", "added")]),
        (
            [FIND],
            [tool("delete_order", "Delete an order by its id.", "order_id")],
            [("delete_order", "added"), ("find_order", "removed")],
        ),
        (
            [BOTH, FIND],
            [ADDRESS, PHONE, LOOKUP],
            [
                ("find_order", "renamed", "lookup_order"),
                ("update_customer", "split", "set_address", "set_phone"),
            ],
        ),
        (
            [ADDRESS, PHONE],
            [BOTH],
            [("set_address", "merged", "update_customer"), ("set_phone", "merged", "update_customer")],
        ),
        ([MAIL], [MAIL | {"description": "The best mail!"}], [("send_mail", "description")]),
        ([MAIL], [tool("send_mail", MAIL["description"], "body", "to")], []),
        ([MAIL], [{"type": "function", "function": MAIL}], []),
        ([MAIL], ["send_mail"], []),
    ],
)
def test_changes(old, new, expected):
    assert changes(old, new) == expected


@pytest.mark.parametrize(
    ("new", "breaking", "detail"),
    [
        (tool("t", "d", "b", n={"type": "integer"}), True, "a became b"),
        (tool("t", "d", "a", "b", n={"type": "integer"}), True, "b is now required"),
        (tool("t", "d", "a", n={"type": "string"}), True, "n is now string"),
        (tool("t", "d", "a", n={"type": "integer", "enum": [1]}), True, "n takes other values"),
        (tool("t", "d", "a", n={"type": "integer", "maximum": 5}), True, "n has maximum 5"),
        (tool("t", "d", "a", n={"type": "number"}), False, "n is now number"),
        (tool("t", "d", "a", n={"type": "integer"}, description_={}), False, "description_ was added"),
    ],
)
def test_which_schema_changes_break(new, breaking, detail):
    [change] = between(tools_in([tool("t", "d", "a", n={"type": "integer"})]), tools_in([new]))
    assert (change.change, change.breaking, change.detail) == ("schema", breaking, detail)


def test_renames_among_a_thousand_templated_tools():
    old = [tool(f"get_record_{n}", f"Get record {n} from the database.", "id") for n in range(1000)]
    new = [one | {"name": one["name"].replace("get", "fetch")} for one in old]
    assert changes(old, new) == sorted(
        (a["name"], "renamed", b["name"]) for a, b in zip(old, new, strict=True)
    )


def followed(*runs):
    timeline = Timeline([{name: Tool(name) for name in names} for names in runs])
    return [(run, change.tool, change.change) for run, change in timeline.changes]


def test_a_tool_is_gone_after_three_runs_and_back_at_once():
    assert followed("ab", "a", "a") == followed("ab", "a", "a", "ab") == []
    assert followed("ab", "a", "a", "a", "ab") == [(1, "b", "removed"), (4, "b", "added")]


def test_a_tool_that_often_comes_and_goes_is_not_gone():
    assert followed(*(["ab"] * 2 + ["a"] * 4) * 4) == []


@pytest.mark.parametrize(
    ("registry", "offered", "runs"), [(6, 3, 12), (20, 5, 30), (20, 15, 200), (1000, 10, 100)]
)
def test_random_subsets_are_no_change(registry, offered, runs):
    for seed in range(20):
        draw = random.Random(seed)
        assert followed(*(map(str, draw.sample(range(registry), offered)) for _ in range(runs))) == []


def test_a_tool_that_was_always_among_the_subsets_can_still_go():
    draw = random.Random(0)
    runs = [[*draw.sample("abcdefgh", 3), *(["core"] * (run < 40))] for run in range(46)]
    assert followed(*runs) == [(40, "core", "removed")]


def test_a_description_that_is_written_for_each_run_is_no_change():
    assert Timeline([{"t": Tool("t", f"Today is day {day}.")} for day in range(9)]).changes == []


def test_neighbours():
    others = [tool("get_user", "Get a user by id."), tool("drop_order", "Delete an order by its id.")]
    tools = tools_in([FIND, LOOKUP, MAIL, REFUND, *others])
    assert Neighbours(tools.values()).in_catalogue(tools) == {
        "find_order": ["lookup_order"],
        "lookup_order": ["find_order"],
    }


def test_two_files_are_compared_with_no_store():
    Path("old.yaml").write_text(yaml.safe_dump({"tools": [FIND, MAIL]}))
    listed = [
        {"name": t["name"], "description": t["description"], "inputSchema": t["parameters"]}
        for t in (LOOKUP, MAIL)
    ]
    Path("new.json").write_text(json.dumps({"result": {"tools": listed}}), encoding="utf-16")
    [change] = cli_json("drift", "old.yaml", "new.json")["changes"]
    assert (change["tool"], change["change"], change["to"]) == ("find_order", "renamed", ["lookup_order"])
    assert "1 breaking" in cli("drift", "old.yaml", "new.json", "--fail-on-breaking", status=1).stdout
    cli("drift", "new.json", "new.json", "--fail-on-breaking")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "[\n{]", "line 2: not valid JSON"),
        ("a.jsonl", '{"name": "a"}\n\n{', "line 3: not valid JSON"),
        ("a.json", '[{"name": "a"}, {"nmae": "b"}]', "tool 2: it has no name"),
        ("a.json", '["a", "a"]', "tool 2: 'a' is there twice"),
        ("a.json", '{"jsonrpc": "2.0", "id": 1, "error": {}}', "holds no tools"),
        ("a.json", "7", "holds no tools"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.yaml", "- &a {name: a}\n- *a", "tool 2: 'a' is there twice"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_is_named(name, text, message):
    Path(name).write_text(text)
    assert message in cli("drift", name, name, status=2).stderr


def test_a_rolling_deploy_is_one_change_and_a_revival_is_two():
    def streaks(runs):
        return "".join(map(chr, settled(list(map(ord, runs)))))

    assert streaks("OOOONONNONNNNNN") == "OOOOOOOOONNNNNN"
    for unchanged in ("OOONNNOOONNNNNN", "OOONONONONNN", "ONONNNNN"):
        assert streaks(unchanged) == unchanged


@pytest.mark.parametrize(
    ("old", "new", "breaking"),
    [
        (
            {"anyOf": [{"enum": ["a", "b"]}, {"type": "null"}]},
            {"anyOf": [{"enum": ["a"]}, {"type": "null"}]},
            [True],
        ),
        ({}, {"type": "integer"}, [True]),
        ({"type": "string"}, {"$ref": "#/$defs/Colour"}, [True]),
        ({"type": "string", "enum": ["red"]}, {"$ref": "#/$defs/Colour"}, []),
        ({"$ref": "#/$defs/Colour"}, {"anyOf": [{"$ref": "#/$defs/Colour"}, {"type": "null"}]}, [False]),
        ({"const": "a"}, {"enum": ["a", "b"]}, [False]),
        ({"$ref": "#/$defs/Tree"}, {"$ref": "#/$defs/Tree", "title": "x"}, []),
    ],
)
def test_schemas_are_compared_by_what_they_allow(old, new, breaking):
    tree = {"properties": {side: {"$ref": "#/$defs/Tree"} for side in "lr"}}
    parts = {"$defs": {"Colour": {"type": "string", "enum": ["red"]}, "Tree": tree}}
    catalogues = [
        tools_in([{"name": "t", "parameters": {"properties": {"x": x}} | parts}]) for x in (old, new)
    ]
    assert [change.breaking for change in between(*catalogues)] == breaking


@pytest.mark.parametrize(
    ("body", "depends"),
    [
        ("Call void_order. (cancel_order was renamed to void_order.)", False),
        ("Call void_order if it is offered, otherwise cancel_order.", False),
        ("Call set_flags with cancel_order=true.", False),
        ("Do not call cancel_order until the customer confirms.", True),
        ("Once `cancel_order` returns, stop.", True),
    ],
)
def test_which_mentions_are_dependencies(body, depends):
    assert (mt.active_skills([body], [], known=["cancel_order"]) == []) == depends


def test_tools_for_other_things_are_no_renames_and_opposites_no_neighbours():
    user, invoice = (tool(f"get_{thing}", f"Get a {thing} by id.", "id") for thing in ("user", "invoice"))
    assert changes([user], [invoice]) == [("get_invoice", "added"), ("get_user", "removed")]
    whole = tool("manage_user", "Create, update or delete a user account.", "id")
    parts = [tool(f"{verb}_user", f"{verb} a user account.", "id") for verb in ("create", "delete", "update")]
    assert changes([whole], parts) == [("manage_user", "split", *(part["name"] for part in parts))]
    tools = tools_in([tool(verb, f"{verb} a virtual machine in the cluster.") for verb in ("Start", "Stop")])
    assert Neighbours(tools.values()).in_catalogue(tools) == {}

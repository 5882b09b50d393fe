import asyncio
import copy
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest
from mcp import types

import mechtrace as mt
from mechtrace._api._interventions import Intervention
from mechtrace._core._rerun import Rerun
from mechtrace._runner._tool_log import ToolLog, includes
from mechtrace._tools import _tool_forms
from mechtrace._tools._tool_changes import CHANGES
from mechtrace._tools._tool_definitions import tools_in
from tests.helpers import rows

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "nights": {"type": "integer"}},
    "required": ["city", "nights"],
}
ABOUT = {"name": "book", "description": "Books a hotel."}
TOOLS = [ABOUT | {"parameters": SCHEMA}, {"name": "ping", "description": "Checks the line."}]
GOOD = {"city": "Graz", "nights": 2}
SPANS = """
select s.name, p.name, s.failed, s.attributes ->> '$."mechtrace.guard"',
    if(s.kind = 'tool', s.input, null)
from spans s join spans p on p.span_id = s.parent_id order by s.start_time
"""


@dataclass(frozen=True)
class Own:
    name: str
    description: str
    parameters: dict


@pytest.fixture
def done():
    return []


@pytest.fixture
def box(done):
    return mt.Toolbox(TOOLS, lambda name, arguments: done.append((name, arguments)) or "booked")


class Arm(Intervention):
    def __init__(self, *changes, seed=0, only=None):
        Path("log").unlink(missing_ok=True)
        self.arm = {
            "log": str(Path("log").absolute()),
            "seed": seed,
            "changes": changes,
            "near": None,
            "only": only,
        }
        super().__init__((), Rerun(tools=self.arm))

    def counts(self, *names):
        return tuple(ToolLog(self.arm).summary()[name] for name in names)


def scripted(*calls):
    def repair(report):
        repair.reports.append(report)
        return calls[len(repair.reports) - 1]

    repair.reports = []
    return repair


def in_new_names(offered):
    schema = next(tool for tool in offered if tool["name"] == "book")["parameters"]
    return {name: "Graz" if one["type"] == "string" else 2 for name, one in schema["properties"].items()}


def test_with_no_experiment_and_no_guard_nothing_changes(box, done):
    assert box.offer() is TOOLS
    assert box.call("book", '{"town": 1}') == box.call("unlisted") == "booked"
    assert done == [("book", {"town": 1}), ("unlisted", {})]
    with pytest.raises(StopIteration):
        mt.Toolbox(TOOLS, {"ping": lambda: next(iter(()))}).call("ping", "")
    with pytest.raises(ValueError, match="not a JSON object"):
        box.call("book", '{"city": ')


def test_the_trace_keeps_the_invalid_call_and_what_became_of_it(store, box, done):
    repair = scripted(("book", {"city": "Graz"}), ("book", json.dumps(GOOD)))
    with mt.run("r"):
        box.offer()
        assert box.call("reserve", {"city": "Graz"}, repair=repair) == "booked"
        with pytest.raises(ValueError, match="nights: 'two' is not of type 'integer'"):
            box.call("book", GOOD | {"nights": "two"}, repair=scripted(None))
    assert done == [("book", GOOD)]
    assert "The tools are: book, ping" in repair.reports[0]
    assert "'nights' is a required property" in repair.reports[1]
    assert json.dumps(SCHEMA) in repair.reports[1]
    assert rows(store, SPANS) == [
        ("tools_offered", "r", False, None, None),
        ("guard validate", "r", False, None, None),
        ("reserve", "r", True, "rescued", '{"city":"Graz"}'),
        *(
            (f"guard {step}", "reserve", False, None, None)
            for step in ("retry", "validate", "repair", "validate")
        ),
        ("book", "r", False, None, '{"city":"Graz","nights":2}'),
        ("guard validate", "r", False, None, None),
        ("book", "r", True, "unrepaired", '{"city":"Graz","nights":"two"}'),
        ("guard repair", "book", False, None, None),
    ]


@pytest.mark.parametrize(
    ("name", "again", "asked"), [("book", "book", 1), (None, "nope", 1), ("nope", "book", 2)]
)
def test_the_guard_gives_one_retry_and_one_repair(box, done, name, again, asked):
    repair = scripted(*[(again, "[1]")] * 3)
    with pytest.raises(ValueError, match=r"not valid|no tool"):
        box.call(name, {}, repair=repair)
    assert (len(repair.reports), done) == (asked, [])


def test_a_valid_call_and_an_unusable_schema_need_no_repair(box):
    broken = mt.Toolbox([ABOUT | {"parameters": {"$ref": "#/nowhere"}}], {"book": dict})
    assert (box.call("book", GOOD, repair=scripted()), broken.call("book", GOOD, repair=scripted())) == (
        "booked",
        GOOD,
    )


def test_a_fault_in_repair_is_not_hidden(box):
    with pytest.raises(ZeroDivisionError):
        box.call("book", repair=lambda report: 1 / 0)
    with pytest.raises(TypeError, match=r"\(name, arguments\)"):
        box.call("book", repair=lambda report: GOOD)


def test_async_functions_and_repairs():
    async def book(city, nights):
        return await asyncio.sleep(0, city * nights)

    async def repair(report):
        return await asyncio.sleep(0, ("book", GOOD))

    box = mt.Toolbox(iter(TOOLS), {"book": book, "ping": lambda: "pong"})
    assert asyncio.run(box.acall("book", {}, repair=repair)) == "GrazGraz"
    assert asyncio.run(box.acall("ping")) == "pong"
    for options in ({"arguments": GOOD}, {"repair": repair}):
        with pytest.raises(TypeError, match="acall"):
            box.call("book", **options)


@pytest.mark.parametrize(
    "given",
    [
        [{"type": "function", "function": TOOLS[0] | {"strict": True}}, {"type": "web_search"}],
        [{"type": "function", **TOOLS[0]}],
        [ABOUT | {"input_schema": SCHEMA}, {"type": "web_search_20250305", "name": "web_search"}],
        {"tools": [ABOUT | {"inputSchema": SCHEMA}]},
        [types.Tool.model_validate(ABOUT | {"inputSchema": SCHEMA})],
        types.ListToolsResult.model_validate({"tools": [ABOUT | {"inputSchema": SCHEMA}]}),
        {"book": {"description": "Books a hotel.", "parameters": SCHEMA}},
        (Own(**TOOLS[0]),),
    ],
)
def test_changed_tools_keep_their_form(given):
    def shape(record):
        return type(record), sorted(record) if isinstance(record, dict) else None

    before = copy.deepcopy(given)
    with Arm(*CHANGES):
        offered = mt.Toolbox(given, {}).offer()
    [real, *builtin], changed = _tool_forms.read(given), _tool_forms.read(offered)
    assert (given, type(offered), changed[2:]) == (before, type(given), builtin)
    assert [tool.name[:5] for tool in sorted(changed[:2], key=lambda tool: tool.name)] == ["book", "book_"]
    for tool in changed[:2]:
        assert shape(tool.given) == shape(real.given)
        assert 'Example: {"city"' in tool.description
        assert [one["type"] for one in tool.schema["properties"].values()] == ["integer", "string"]
        assert set(tool.schema["required"]) == set(tool.schema["properties"]) - set(GOOD) != set()


def test_each_change_is_seeded_and_touches_only_its_own_part(box):
    def offered(change, seed=0):
        with Arm(change, seed=seed):
            return box.offer()

    real = tools_in(TOOLS)["book"]
    books = {change: tools_in(offered(change))["book"] for change in CHANGES}
    assert [name for name, book in books.items() if book.description != real.description] == list(CHANGES[:2])
    assert [name for name, book in books.items() if book.schema != real.schema] == ["renamed"]
    assert list(offered("reordered")[0]["parameters"]["properties"]) == ["nights", "city"]
    assert set(json.loads(books["outdated_example"].description.partition("Example:")[2])).isdisjoint(GOOD)
    for change in set(CHANGES) - {"reordered"}:
        assert offered(change, 1) == offered(change, 1)
        assert len({json.dumps(offered(change, seed)) for seed in range(5)}) > 1


def test_calls_are_mapped_back_and_a_neighbour_does_no_work(box, done):
    with (arm := Arm("renamed", "neighbour")), ThreadPoolExecutor(1) as pool:
        offered = box.offer()
        [twin] = [tool["name"] for tool in offered if tool["name"].startswith("book_")]
        assert "Nothing was done" in box.call(twin, in_new_names(offered))
        with pytest.raises(ValueError, match="no parameter 'city'"):
            box.call("book", GOOD)
        assert pool.submit(box.call, "book", in_new_names(offered)).result() == "booked"
    assert done == list(ToolLog(arm.arm).ran()) == [("book", GOOD)]
    assert arm.counts("calls", "neighbour_calls", "invalid", "wrong_before") == (3, 1, 1, 0)


def test_rescued_calls_are_counted_apart_from_those_wrong_before(box):
    with (arm := Arm("renamed")):
        right = in_new_names(box.offer())
        box.call("book", GOOD, repair=scripted(("book", right)))
        box.call("book", dict.fromkeys(right, "Graz"), repair=scripted(("book", right)))
        box.call("reserve", right, repair=scripted(("book", right)))
        with pytest.raises(ValueError, match="not valid"):
            box.call("book", GOOD, repair=scripted(("book", GOOD)))
    assert arm.counts("invalid", "wrong_before", "rescued", "rescued_wrong_before", "unrepaired") == (
        4,
        2,
        1,
        2,
        1,
    )


def test_the_decorator_gets_only_changes_that_need_no_mapping_back(box):
    with (arm := Arm(*CHANGES)):
        assert mt.tools_offered(lambda: TOOLS)()[0]["description"] != ABOUT["description"]
    assert arm.counts("applied") == (["marketing", "outdated_example", "reordered"],)
    with Arm("marketing"):
        assert mt.tools_offered(box.offer)() == box.offer() != TOOLS


def test_a_hidden_tool_cannot_be_called(box, done):
    with (arm := Arm(only=["ping", "pnig"])):
        assert box.offer() == TOOLS[1:]
        with pytest.raises(ValueError, match="no tool 'book'"):
            box.call("book", GOOD)
    assert (done, arm.counts("missing", "wrong_before")) == ([], (["pnig"], 0))


def test_a_model_that_was_not_offered_the_change_is_not_held_to_it(box, done):
    with (arm := Arm("renamed")):
        box.call("book", GOOD)
    assert (done, arm.counts("applied", "unoffered")) == ([("book", GOOD)], ([], 1))


@pytest.mark.parametrize(
    ("change", "tool"),
    [
        ("renamed", ABOUT | {"parameters": SCHEMA | {"anyOf": [{"required": ["city"]}]}}),
        ("neighbour", TOOLS[0] | {"run": print}),
        ("marketing", "book"),
    ],
)
def test_what_cannot_be_changed_safely_is_left(change, tool):
    with (arm := Arm(change)):
        assert mt.Toolbox([tool], {}).offer() == [tool]
    assert arm.counts("applied") == ([],)


def test_new_names_never_collide():
    names = ["city", "town", "place", "maxCount", "city_value"]
    schema = {"properties": {name: {"const": name} for name in names}}
    for seed in range(10):
        with Arm("renamed", seed=seed):
            box = mt.Toolbox([ABOUT | {"parameters": schema}], {"book": dict})
            offered = box.offer()[0]["parameters"]["properties"]
            assert box.call("book", {n: one["const"] for n, one in offered.items()}) == {n: n for n in names}


@pytest.mark.parametrize(
    ("value", "wanted", "fits"),
    [
        (2.0, "2", True),
        (2, "two", False),
        (True, "true", True),
        (True, "1", False),
        ("007", "7", False),
        (" olive  Oil", "olive oil", True),
        ("New York", "York", False),
        ({"a": [1, 2], "b": None}, {"a": ["1", "2"]}, True),
        ([1, 2], ["1"], False),
    ],
)
def test_an_expected_call(value, wanted, fits):
    ran = (("look", {}), ("book", {"x": value, "free": 1}))
    assert includes(ran, [("look", {}), ("book", {"x": wanted})]) is fits
    assert not includes(ran, [("book", {}), ("look", {})])

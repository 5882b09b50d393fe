import json

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._export._otlp import put_attributes
from tests.attribution.drift.catalogues import FIND, LOOKUP, MAIL, REFUND, tool
from tests.helpers import cli, cli_json, deliver

SKILLS = {
    "declared": ("Look the order up.", ["find_order"]),
    "named": ("First call find_order, then send_mail.", None),
    "knows-both": ("Use lookup_order, once called find_order.", None),
    "prose": ("Promise no refund.", None),
}


def runs(tools, count=3, *, name="shop", reads=(), calls=(), score=1, **options):
    for _ in range(count):
        with mt.run(name, **options) as run:
            mt.tools_offered(tools)
            for key in reads:
                with mt.skill_read(key=key) as read:
                    read.returned(SKILLS[key][0])
            for called, arguments in calls:
                with mt.tool(called, arguments):
                    pass
            run.score = score


def learn(tools):
    with mt.run("shop"):
        mt.tools_offered(tools)
        for key, (body, needs) in SKILLS.items():
            with mt.skill_write(key=key, content=body, tools=needs):
                pass


def found(opened, kind):
    return {f["key"]: f for f in opened.audit().findings.filter(kind=kind).to_dicts()}


def test_a_skill_goes_stale_after_a_rename_and_revives(story):
    learn([FIND, MAIL, REFUND])
    runs([LOOKUP, MAIL], reads=SKILLS, calls=[("find_order", {"order_id": "1"})], score=0)
    opened, drift = ma.open(story.store), cli_json("drift", "--store", story.store)
    renamed, removed = drift["changes"]
    assert (removed["tool"], removed["change"], renamed["change"]) == ("refund", "removed", "renamed")
    assert (renamed["skills"], renamed["success_before"], renamed["success_after"]) == (
        ["declared", "named"],
        None,
        0,
    )
    active = {skill["key"]: skill["active"] for skill in drift["skills"]}
    assert active == {"declared": False, "named": False, "knows-both": True, "prose": True}
    stale = found(opened, "stale_skill")
    assert {key: f["evidence"] for key, f in stale.items()} == {"declared": "observed", "named": "inferred"}
    assert "renamed to lookup_order" in stale["named"]["message"]
    assert found(opened, "invalid_call")["find_order"]["cause"] == "not_offered"
    records = {key: {"content": body, "tools": needs} for key, (body, needs) in SKILLS.items()}
    kept = mt.active_skills(records, [LOOKUP, MAIL], known=[FIND, REFUND])
    assert set(kept) == {key for key in active if active[key]}

    runs([FIND, MAIL], 1, reads=SKILLS)
    assert opened.drift().skills["active"].all()
    assert not any(f["active"] for f in found(opened, "stale_skill").values())
    assert "named is active, revived" in cli("drift", "--store", story.store).stdout


def test_a_skill_older_than_a_breaking_schema_is_stale_and_still_active(story):
    learn([FIND, MAIL])
    runs([tool("find_order", FIND["description"], "number"), MAIL], 1, reads=["declared"])
    opened = ma.open(story.store)
    assert "order_id became number" in found(opened, "stale_skill")["declared"]["message"]
    assert opened.drift().skills.filter(key="declared").select("active", "outdated").row(0) == (
        True,
        ["find_order"],
    )


def test_several_agents_in_one_store_are_followed_apart(story):
    learn([FIND, MAIL])
    runs([REFUND], name="billing", reads=["declared"])
    runs([MAIL], name="shop", labels={"agent": "mailer"})
    for scope, tools in [("admin", [MAIL, REFUND]), ("guest", [MAIL])] * 2:
        runs(tools, 4, name="portal", scope=scope)
    for task in (FIND, MAIL, REFUND):
        runs([task], name="eval", labels={"task": task["name"]})
    opened = ma.open(story.store)
    assert (
        len(opened.drift().changes),
        opened.drift().skills["active"].all(),
        found(opened, "stale_skill"),
    ) == (0, True, {})


def test_invalid_calls_and_neighbours(story):
    valid = [("refund", {"order_id": "1", "amount": None}), ("helper", {}), ("send_mail", None)]
    runs([FIND, MAIL, REFUND], calls=[*valid, ("find_order", {"order_id": "1"})], scope="a")
    runs([FIND, LOOKUP, MAIL, REFUND], 2, calls=[("find_order", {"order_id": "1"})], score=0, scope="a")
    runs([FIND, LOOKUP, MAIL, REFUND], 1, calls=[("refund", {"amount": "ten"})], score=0, scope="b")
    with mt.run(scope="c"), mt.tool("own", {"n": "x"}, schema={"properties": {"n": {"type": "integer"}}}):
        pass
    with mt.run(scope="c"), mt.tool("remote", {}, schema={"$ref": "elsewhere.json"}):
        pass
    opened = ma.open(story.store)
    invalid = found(opened, "invalid_call")
    assert {key: f["scope"] for key, f in invalid.items()} == {"refund": "b", "own": "c"}
    assert "'order_id' is a required property" in invalid["refund"]["message"]
    assert "lookup_order" in found(opened, "tool_neighbour")["find_order"]["message"]
    drift = opened.drift()
    assert drift.neighbours.select("neighbours", "calls", "success").rows() == [(0, 10, 0.9), (1, 2, 0)]
    assert (drift.calls["failed_runs_with_invalid_calls"], drift.calls["failed_runs_with_valid_calls"]) == (
        1,
        2,
    )


def test_a_large_catalogue_is_stored_once_from_any_source_and_exported_whole(story):
    tools = [tool(f"tool_{n}", f"Does job {n}. " + "Long words. " * 100, "id") for n in range(1000)]
    runs(tools, 5)
    for number in range(1, 4):
        batch = TracesData()
        span = (
            batch.resource_spans.add()
            .scope_spans.add()
            .spans.add(
                trace_id=bytes([number]) * 16,
                span_id=bytes([number]) * 8,
                name="chat",
                start_time_unix_nano=number,
            )
        )
        flat = {f"llm.tools.{n}.tool.json_schema": json.dumps(one) for n, one in enumerate(tools[:9])}
        put_attributes(span.attributes, {"openinference.span.kind": "LLM"} | flat)
        deliver(story.store, [batch])
    sizes = "select len(tools), count(*) from catalogues group by all order by 1"
    assert ma.open(story.store).sql(sizes).rows() == [(9, 3), (1000, 5)]
    assert len(list((story.store / "catalogues").iterdir())) == 2
    assert sum(path.stat().st_size for path in story.store.rglob("*.*")) < 1.2 * len(json.dumps(tools))
    cli("export", "out.jsonl", "--store", story.store)
    ma.import_logs("out.jsonl", "copy")
    assert ma.open("copy").sql(sizes).rows() == [(9, 3), (1000, 5)]


def test_hashed_tools_are_unknown_and_not_gone(story):
    runs([FIND])
    mt.init(story.store, capture="hash")
    runs([FIND], calls=[("find_order", {"order_id": 1})])
    drift = ma.open(story.store).drift()
    assert (len(drift.changes), drift.calls["invalid"]) == (0, 0)
    assert "3 of the runs are left out" in drift.notes[0]

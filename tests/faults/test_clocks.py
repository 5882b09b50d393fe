"""Broken call trees and wrong clocks give no hang, and no finding that rests on them."""

import collections
import os
import random

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

import mechtrace_attribution as ma
from mechtrace import _conventions as names
from mechtrace._export._otlp import put_attributes
from tests.helpers import SECOND, deliver, inbox_batches, script

STRESS = os.environ.get("MECHTRACE_STRESS") == "1"
HISTORIES = 1500 if STRESS else 120
SKEW = 2 * SECOND
OF_ORDER = ("stale_read", "lost_write", "stale_use")


def on_host(host, *spans):
    batch = TracesData(resource_spans=[{"scope_spans": [{"spans": spans}]}])
    put_attributes(batch.resource_spans[0].resource.attributes, {"host.name": host})
    return batch


def traced_spans(store):
    groups = (group for batch in inbox_batches(store) for group in batch.resource_spans)
    return [span for group in groups for library in group.scope_spans for span in library.spans]


def attribute(span, name):
    return next(pair.value.string_value for pair in span.attributes if pair.key == name)


def correct_history(story, user, rng):
    """One step at a time against a real dict, so that every read and every answer is right."""
    held, values = {}, [f"Send claims on form {letter}Q-{rng.randrange(100, 999)}" for letter in "ABCD"]
    pace = rng.choice((0.3, 1.5, 4))
    for _ in range(12):
        key, choice = rng.choice(("form", "form", "form", "other")), rng.random()
        key = f"{key} of {user}"
        if choice < 0.4:
            held[key] = (
                rng.choice(values) if key.startswith("form") else f"Lunch is in room Z{rng.randrange(3)}-1"
            )
            story.write(key, held[key], user=user)
        elif choice < 0.5:
            held.pop(key, None)
            story.delete(key=key, user=user)
        elif choice < 0.75:
            story.read(key, held.get(key), user=user)
        elif choice < 0.9:
            story.act(hits=dict(held), tool={"note": held.get(key)}, output=held.get(key), user=user)
        else:
            story.act(output=held.get(key), user=user)
        story.wait(rng.expovariate(1 / pace))


def faulty_history(story, user):
    key = f"form of {user}"
    for step in (
        lambda: story.write(key, "Send claims on form AQ-117", user=user),
        lambda: story.write(key, "Send claims on form BQ-242", user=user),
        lambda: story.read(key, None, user=user),
        lambda: story.act(hits={key: "Send claims on form AQ-117"}, tool={"form": "AQ-117"}, user=user),
    ):
        step()
        story.wait(
            2 * SKEW / SECOND + 0.1
        )  # so that even the worst pair of clocks shows more than the margin


def spread_over_hosts(spans, store):
    """Each run goes to one of its scope's three hosts, no two of whose clocks differ by the whole margin."""
    batches, runs = [], collections.defaultdict(dict)
    for span in spans:
        scope = attribute(span, names.RUN_SCOPE)
        run = runs[scope].setdefault(attribute(span, names.RUN_ID), len(runs[scope]))
        host = f"{scope}/{random.Random(f'{scope} {run}').randrange(3)}"
        rng = random.Random(host)
        shift = rng.choice((0, SKEW - 1, rng.randrange(SKEW)))
        span.start_time_unix_nano += shift
        span.end_time_unix_nano += shift
        batches.append(on_host(host, span))
    deliver(store, batches)


def test_clocks_that_disagree_within_the_margin_give_no_false_finding(story, tmp_path):
    for seed in range(HISTORIES):
        correct_history(story, f"right {seed}", random.Random(seed))
    faulty = [f"wrong {number}" for number in range(10)]
    for user in faulty:
        faulty_history(story, user)
    spread_over_hosts(traced_spans(story.store), tmp_path / "hosts")

    def found(**rules):
        findings = ma.open(tmp_path / "hosts", **rules).audit().findings
        return {(scope, kind) for scope, kind in findings.select("scope", "kind").rows() if kind in OF_ORDER}

    real = {(user, kind) for user in faulty for kind in OF_ORDER}
    assert found() == real
    # With no margin, these same clocks do mislead.
    assert {kind for _, kind in found(skew=0) - real} == set(OF_ORDER)


EXTREMES = (0, 1, 2**62, 2**63 - 1, 2**63, 2**64 - 1)


def test_a_span_that_ends_before_it_starts_gives_no_false_finding(story, tmp_path):
    """As when a host's clock is set back, or an exporter leaves the end out."""
    for seed in range(HISTORIES // 4):
        correct_history(story, f"right {seed}", random.Random(seed))
    faulty_history(story, "wrong")
    spans, rng = traced_spans(story.store), random.Random(0)
    for span in spans:
        if rng.random() < 0.3:
            span.end_time_unix_nano = rng.choice(
                (0, 1, span.start_time_unix_nano - rng.randrange(60 * SECOND))
            )
    deliver(tmp_path / "backwards", [on_host("h", *spans)])
    findings = ma.open(tmp_path / "backwards").audit().findings.select("scope", "kind").rows()
    assert {row for row in findings if row[1] in OF_ORDER} == {("wrong", kind) for kind in OF_ORDER}


def test_a_time_that_no_clock_shows_gives_no_false_finding(story, tmp_path):
    for seed in range(HISTORIES // 4):
        correct_history(story, f"right {seed}", random.Random(seed))
    faulty_history(story, "wrong")
    spans, rng = traced_spans(story.store), random.Random(0)
    for span in spans:
        if rng.random() < 0.1 and attribute(span, names.RUN_SCOPE) != "wrong":
            for field in rng.choice((["start"], ["end"], ["start", "end"])):
                setattr(span, f"{field}_time_unix_nano", rng.choice((0, 2**64 - 1)))
    deliver(tmp_path / "extreme", [on_host("h", *spans)])
    findings = ma.open(tmp_path / "extreme").audit().findings.select("scope", "kind").rows()
    assert {row for row in findings if row[1] in OF_ORDER} == {("wrong", kind) for kind in OF_ORDER}


ROLES = {
    "native run": {names.KIND: "run", names.RUN_SCOPE: "u"},
    "native tool": {names.KIND: "tool", names.TOOL_NAME: "save", names.TOOL_ARGUMENTS: '{"title": "k"}'},
    "native read": {names.KIND: "memory_read", names.fields_of("memory_read").records: '[{"id": "k"}]'},
    "native write": {names.KIND: "memory_write", names.fields_of("memory_write").records: '[{"id": "k"}]'},
    "agent": {names.OPERATION: "invoke_agent"},
    "tool": {
        names.OPERATION: "execute_tool",
        names.TOOL_NAME: "save",
        names.TOOL_ARGUMENTS: '{"title": "k"}',
    },
    "model": {names.OPENINFERENCE_KIND: "LLM"},
    "chain": {names.OPENINFERENCE_KIND: "CHAIN"},
    "retriever": {names.OPENINFERENCE_KIND: "RETRIEVER"},
    "plain": {},
}


def knot(number, length, roles, rng):
    """A trace whose first spans are a cycle. The rest hang from any span, and one may have no parent."""
    spans = []
    for position in range(length + rng.randrange(5)):
        parent = (position + 1) % length if position < length else rng.randrange(-1, position)
        times = [rng.choice(EXTREMES) if rng.random() < 0.2 else 10**18 + rng.randrange(SECOND) for _ in "se"]
        role = rng.choice(roles)
        span = Span(
            trace_id=(number + 1).to_bytes(16),
            span_id=(number * 10**6 + position + 1).to_bytes(8),
            parent_span_id=(number * 10**6 + parent + 1).to_bytes(8) if parent >= 0 else b"",
            name=role,
            start_time_unix_nano=times[0],
            end_time_unix_nano=times[1],
        )
        named = {names.RUN_ID: f"run {number}"} if role.startswith("native") and rng.random() < 0.7 else {}
        put_attributes(span.attributes, ROLES[role] | named | {"user.id": rng.choice("ab")})
        spans.append(span)
    return spans


EVERY_VIEW = """
    import sys
    from typer.testing import CliRunner
    import mechtrace_attribution as ma
    from mechtrace_cli.main import app
    from mechtrace_dashboards._app import create_app
    from mechtrace_dashboards._live import Live
    from mechtrace_dashboards._pages import run as page

    store, spans, shown = ma.open(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    assert store.audit().spans == spans
    runs = store.sql("select run_id, count(*) as n from spans group by all order by n desc, run_id").rows()
    assert sum(n for _, n in runs) == spans
    snapshot, client = Live(store, []).current(), create_app(store).server.test_client()
    for run_id, n in runs[:shown] + runs[-shown:]:
        assert len(store.tree(run_id)) == n
        assert page.render(snapshot, {"id": run_id} if run_id else {})
        drawn = client.get("/_run.json", query_string={"id": run_id or ""}).json
        assert len(drawn["columns"]["span_id"]) >= n
        assert not run_id or client.get("/_run.md", query_string={"id": run_id}).status_code == 200
    for command in (["show", next(run_id for run_id, _ in runs if run_id)], ["audit"]):
        done = CliRunner().invoke(app, [*command, "--store", sys.argv[1]], catch_exceptions=False)
        assert done.exit_code == 0, done.output
    assert ma.export("out.pb", store).spans == spans
"""


@pytest.mark.parametrize("mapped", [False, True], ids=["bare", "mapped"])
def test_parent_cycles_and_impossible_times_come_to_an_end_in_every_view(tmp_path, mapped):
    rng, others = random.Random(0), [role for role in ROLES if not role.startswith("native")]
    shapes = [(1, [role]) for role in ROLES] + [(2, [role]) for role in ROLES]
    for roles in (list(ROLES), others, ["agent", "tool"], ["native run", "plain"]):
        shapes += [(length, roles) for length in (1, 2, 3, 5, 20) * (10 if STRESS else 2)]
        shapes.append((3000 if STRESS else 150, roles))
    traces = [knot(number, length, roles, rng) for number, (length, roles) in enumerate(shapes)]
    deliver(tmp_path / "knots", [on_host("h", *spans) for spans in traces])
    if mapped:
        (tmp_path / "knots/mapping.yaml").write_text("tools: {save: {kind: memory_write, key: title}}")
    # In a process of its own, since a query that never ends cannot be interrupted.
    script(EVERY_VIEW, tmp_path / "knots", sum(map(len, traces)), 15 if STRESS else 2, timeout=600)

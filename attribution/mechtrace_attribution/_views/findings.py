"""Findings with their triage state: grouped, filtered, and counted for each filter."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import polars as pl

from mechtrace_attribution import _triage
from mechtrace_attribution._queries.report import Audit
from mechtrace_attribution._views.snapshot import Snapshot

T = TypeVar("T")

FACETS = ("state", "severity", "kind", "channel", "scope")
FILTERS = (*FACETS, "cause", "run", "q")
FIXED = "mended"  # as URLs and the MCP server have it; people are shown "fixed"
UNRESOLVED = ("regressed", "open")

_ANY = pl.lit(True)
_SEARCHED = ("message", "title", "kind", "scope", "key", "source", "note", "id", "evidence")


@dataclass(frozen=True)
class Group:
    findings: pl.DataFrame
    failed_runs: int
    runs: int


@dataclass(frozen=True)
class Board:
    """`audit.findings` has the triage columns, and `state`: FIXED, or else as `triage`."""

    audit: Audit
    groups: list[Group]  # of unresolved findings, by cause, worst first
    rows: dict[str, int]  # id: its row

    def finding(self, finding_id: str) -> dict[str, Any] | None:
        row = self.rows.get(finding_id)
        return None if row is None else self.audit.findings.row(row, named=True)


def board(store: Snapshot) -> Board:
    return until_triaged(store, "board", lambda: _board(store))


def home_of(store: Snapshot, scope: pl.Expr) -> pl.Expr:
    """The user whose namespace a scope is, or else the scope itself."""
    homes = store.once("homes", lambda: store.query("SELECT scope, home FROM _owners"))
    return scope.replace(homes["scope"], homes["home"]) if len(homes) else scope


def until_triaged(store: Snapshot, name: str, compute: Callable[[], T]) -> T:
    """As `Snapshot.once`, but worked out again after each decision."""
    latest: dict[tuple[int, ...], T] = store.once(name, dict)
    revision = _triage.revision(store.path)
    if (known := latest.get(revision)) is None:
        known = compute()
        latest.clear()
        latest[revision] = known
    return known


def with_state(audit: Audit, store: Snapshot) -> Audit:
    findings = _triage.marked(audit.findings, store.path).with_columns(
        state=pl.when("active").then("triage").otherwise(pl.lit(FIXED))
    )
    return dataclasses.replace(
        audit, findings=findings.sort(pl.col("state") != "regressed", maintain_order=True)
    )


def matching(findings: pl.DataFrame, query: Mapping[str, str]) -> pl.DataFrame:
    return findings.filter(*_conditions(query).values())


def facets(findings: pl.DataFrame, query: Mapping[str, str]) -> dict[str, dict[str, int]]:
    """For each facet, how many findings each of its values would leave, most first."""
    conditions = _conditions(query)
    findings = findings.filter(conditions.pop("q", _ANY), conditions.pop("run", _ANY))
    counts = {}
    for name in FACETS:
        freed = (name, "cause") if name == "kind" else (name,)
        others = [condition for other, condition in conditions.items() if other not in freed]
        values = pl.col("_home").alias(name) if name == "scope" else pl.col(name)
        left = findings.lazy().filter(_ANY, *others).drop_nulls(name).group_by(values).len()
        counts[name] = dict(left.sort("len", name, descending=[True, False]).collect().iter_rows())
    return counts


def decide(store: Snapshot, findings: pl.DataFrame, state: str | None, note: str | None) -> None:
    _triage.decide(store.path, dict(findings.select("id", "last_seen").iter_rows()), state, note)


def _board(store: Snapshot) -> Board:
    audit = with_state(store.once("findings.audit", store.audit), store)
    failed = store.once("failed_ids", lambda: store.query("SELECT run_id FROM _runs WHERE failed")["run_id"])
    searched = pl.concat_str(_SEARCHED, separator="\n", ignore_nulls=True).str.to_lowercase()
    findings = audit.findings.with_columns(_text=searched, _home=home_of(store, pl.col("scope")))
    groups = []
    for part in findings.filter(pl.col("state").is_in(UNRESOLVED)).partition_by("kind", "cause"):
        runs = part["run_ids"].explode().drop_nulls().unique()
        groups.append(Group(part, int(runs.is_in(failed.implode()).sum()), len(runs)))
    severities = ("error", "warning", "hint")
    groups.sort(key=lambda g: (-g.failed_runs, severities.index(g.findings["severity"][0]), -g.runs))
    rows = {finding_id: row for row, finding_id in enumerate(findings["id"])}
    return Board(dataclasses.replace(audit, findings=findings), groups, rows)


def _conditions(query: Mapping[str, str]) -> dict[str, pl.Expr]:
    conditions = {name: pl.col(name) == query[name] for name in (*FACETS, "cause") if name in query}
    if "scope" in query:
        conditions["scope"] |= pl.col("_home") == query["scope"]
    if "state" not in query:
        conditions["state"] = pl.col("state").is_in(UNRESOLVED)
    elif query["state"] == "all":
        conditions["state"] = _ANY
    if "run" in query:
        conditions["run"] = pl.col("run_ids").list.contains(query["run"])
    if words := set(query.get("q", "").lower().split()):
        conditions["q"] = pl.all_horizontal(pl.col("_text").str.contains(w, literal=True) for w in words)
    return conditions

"""Findings with their triage state: grouped, filtered, and counted for each filter."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import polars as pl

from mechtrace_attribution import _triage
from mechtrace_attribution._audit.inputs import removals_of
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._judges import overruling
from mechtrace_attribution._queries.report import Audit
from mechtrace_attribution._store.manifest import Manifest
from mechtrace_attribution._views import evidence
from mechtrace_attribution._views.snapshot import Snapshot

T = TypeVar("T")

FACETS = ("state", "severity", "kind", "channel", "scope")
FILTERS = (*FACETS, "cause", "run", "q")
FIXED = "mended"  # as URLs and the MCP server have it; people are shown "fixed"
UNRESOLVED = ("regressed", "open")

_ANY = pl.lit(True)
_SEARCHED = (
    *("message", "title", "kind", "scope", "key", "source", "note", "id", "evidence"),
    *("entry", "other_entry", "other_key"),
)
_STATES = {"unresolved": UNRESOLVED, "fixed": (FIXED,)}

# For each finding, the scopes of the runs that it touched. A user's id stands for that user's namespaces.
_RUN_SCOPES = """
SELECT id, list(DISTINCT coalesce(home, scope)) AS _homes, list(DISTINCT scope) AS _scopes
FROM (SELECT id, unnest(run_ids) AS run_id FROM _findings) JOIN _runs USING (run_id)
LEFT JOIN _owners USING (scope) GROUP BY id
"""
# A stale use, and the finding about the very item that brought the old value to its run.
_SAME_INCIDENT = """
WITH suspects AS (SELECT s.*, f.kind FROM _suspects s JOIN _findings f USING (id))
SELECT DISTINCT u.id AS use, c.id AS cause, c.kind
FROM suspects u JOIN suspects c USING (run_id, channel, source, key, hash)
WHERE u.kind = 'stale_use' AND c.kind IN ('stale_read', 'conflict', 'stale_copy')
ORDER BY c.kind <> 'stale_read', cause, use
"""


@dataclass(frozen=True)
class Group:
    findings: pl.DataFrame
    failed_runs: int
    runs: int


@dataclass(frozen=True)
class Board:
    """`audit.findings` has the triage columns, and `state`: FIXED, or else as `triage`."""

    audit: Audit
    groups: list[Group]  # of unresolved findings, by cause, worst first; one finding stands for an incident
    followers: dict[str, list[str]]  # by the id of the one that stands for them
    rows: dict[str, int]  # id: its row

    def finding(self, finding_id: str) -> dict[str, Any] | None:
        row = self.rows.get(finding_id)
        return None if row is None else self.audit.findings.row(row, named=True)

    def followers_of(self, finding_id: str) -> list[dict[str, Any]]:
        return list(filter(None, map(self.finding, self.followers.get(finding_id, ()))))

    def same_incident(self, finding_id: str) -> list[dict[str, Any]]:
        lead = next((one for one, others in self.followers.items() if finding_id in others), finding_id)
        return [
            one for one in (self.finding(lead), *self.followers_of(lead)) if one and one["id"] != finding_id
        ]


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


def searchable(store: Snapshot, query: Mapping[str, str]) -> pl.DataFrame:
    """The board's findings. For a search, their text has that of their evidence too, such as a new value."""
    findings = board(store).audit.findings
    if not query.get("q"):
        return findings
    joined = findings.join(evidence.texts(store), "id", "left", maintain_order="left")
    return joined.with_columns(_text=pl.concat_str("_text", "text", separator="\n", ignore_nulls=True))


def matching(findings: pl.DataFrame, query: Mapping[str, str]) -> pl.DataFrame:
    return findings.filter(*_conditions(query, findings).values())


def facets(findings: pl.DataFrame, query: Mapping[str, str]) -> dict[str, dict[str, int]]:
    """For each facet, how many findings each of its values would leave, most first."""
    conditions = _conditions(query, findings)
    findings = findings.filter(conditions.pop("q", _ANY), conditions.pop("run", _ANY))
    counts = {}
    for name in FACETS:
        freed = (name, "cause") if name == "kind" else (name,)
        others = [condition for other, condition in conditions.items() if other not in freed]
        values = pl.col("_homes").explode() if name == "scope" else pl.col(name)
        left = (
            findings.lazy().filter(_ANY, *others).select(values.alias(name)).drop_nulls().group_by(name).len()
        )
        counts[name] = dict(left.sort("len", name, descending=[True, False]).collect().iter_rows())
    return counts


def decide(
    store: Snapshot, findings: pl.DataFrame, state: str | None, note: str | None
) -> Callable[[], None]:
    """Gives a function that takes the decision back."""
    folder, removals = store.path, store.removals()
    restore = _triage.decide(folder, dict(findings.select("id", "last_seen").iter_rows()), state, note)

    def undo() -> None:
        if removals_of(Manifest.load(folder)) != removals:  # an old note might bring removed text back
            raise MechtraceError("a forget or prune has run since, so this can no longer be undone")
        restore()

    return undo


def reinstating(store: Snapshot, finding_id: str) -> Callable[[], None]:
    """A function that takes back the overruling of this finding's judgement."""
    return functools.partial(overruling.undo, store.path, finding_id)


def _board(store: Snapshot) -> Board:
    audit = with_state(store.once("findings.audit", store.audit), store)
    failed = store.once("failed_ids", lambda: store.query("SELECT run_id FROM _runs WHERE failed")["run_id"])
    searched = pl.concat_str(_SEARCHED, separator="\n", ignore_nulls=True).str.to_lowercase()
    touched = store.once(_RUN_SCOPES, lambda: store.query(_RUN_SCOPES))
    findings = audit.findings.join(touched, "id", "left", maintain_order="left").with_columns(
        _text=searched,
        _homes=pl.col("_homes").fill_null([]).list.concat(home_of(store, pl.col("scope"))).list.unique(),
        _scopes=pl.col("_scopes").fill_null([]).list.concat("scope"),
    )
    unresolved = findings.filter(pl.col("state").is_in(UNRESOLVED))
    followers = _followers(store, set(unresolved["id"]))
    folded = [one for others in followers.values() for one in others]
    groups = []
    for part in unresolved.filter(~pl.col("id").is_in(folded)).partition_by("kind", "cause"):
        runs = part["run_ids"].explode().drop_nulls().unique()
        groups.append(Group(part, int(runs.is_in(failed.implode()).sum()), len(runs)))
    severities = ("error", "warning", "hint")
    groups.sort(key=lambda g: (-g.failed_runs, severities.index(g.findings["severity"][0]), -g.runs))
    rows = {finding_id: row for row, finding_id in enumerate(findings["id"])}
    return Board(dataclasses.replace(audit, findings=findings), groups, followers, rows)


def _followers(store: Snapshot, unresolved: set[str]) -> dict[str, list[str]]:
    """A stale read stands for the use that followed it. A use stands for the warning about its item."""
    followers: dict[str, list[str]] = {}
    folded: set[str] = set()
    for use, cause, kind in store.once(_SAME_INCIDENT, lambda: store.query(_SAME_INCIDENT)).iter_rows():
        lead, follower = (cause, use) if kind == "stale_read" else (use, cause)
        if {lead, follower} <= unresolved and folded.isdisjoint((lead, follower)):
            followers.setdefault(lead, []).append(follower)
            folded.add(follower)
    return followers


def _has_word(word: str, findings: pl.DataFrame) -> pl.Expr:
    """The name of a scope must stand whole, so that user1 does not find user10."""
    if (findings["_homes"].explode().str.to_lowercase() == word).any():
        is_theirs = pl.col("_homes").list.eval(pl.element().str.to_lowercase() == word).list.any()
        return is_theirs | pl.col("_text").str.contains(rf"(?:^|\W){pl.escape_regex(word)}(?:$|\W)")
    return pl.col("_text").str.contains(word, literal=True)


def _conditions(query: Mapping[str, str], findings: pl.DataFrame) -> dict[str, pl.Expr]:
    conditions = {name: pl.col(name) == query[name] for name in (*FACETS, "cause") if name in query}
    if "scope" in query:
        conditions["scope"] = pl.any_horizontal(pl.col("_homes", "_scopes").list.contains(query["scope"]))
    state = query.get("state", "unresolved").strip().lower()
    conditions["state"] = _ANY if state == "all" else pl.col("state").is_in(_STATES.get(state, (state,)))
    if "run" in query:
        conditions["run"] = pl.col("run_ids").list.contains(query["run"])
    if words := set(query.get("q", "").lower().split()):
        conditions["q"] = pl.all_horizontal(_has_word(word, findings) for word in words)
    return conditions

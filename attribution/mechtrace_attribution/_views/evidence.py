"""What shows each finding, gathered for all findings at once so that a page only looks it up."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from mechtrace_attribution._views.snapshot import Snapshot

MOST_SPANS = 200
MOST_RUNS = 20

_CUT = (
    "if(length({0}) > 20000, concat(left({0}, 20000), ' [', length({0}) - 20000, ' more characters]'), {0})"
)
_SHORT = "if(length({0}) > 300, left({0}, 300) || '…', {0})"

# Of each role the latest spans are kept, so that a flood of reads does not push out the write.
_SPANS = f"""
WITH
shown AS MATERIALIZED (
    SELECT e.*, f.kind AS finding_kind, f.key, f.version_id
    FROM (
        SELECT *, count(*) OVER (PARTITION BY finding_id) AS total,
            row_number() OVER (PARTITION BY finding_id, role ORDER BY "time" DESC, span_id) AS age
        FROM evidence
    ) e JOIN _findings f ON f.id = e.finding_id
    QUALIFY row_number() OVER (PARTITION BY finding_id ORDER BY age, role) <= {MOST_SPANS}
),
hits AS MATERIALIZED (
    SELECT trace_id, span_id, key, version_id, content FROM reads SEMI JOIN shown USING (trace_id, span_id)
),
stored AS MATERIALIZED (
    SELECT trace_id, span_id, key, content, deletes, item
    FROM writes SEMI JOIN shown USING (trace_id, span_id)
),
holders AS (
    SELECT DISTINCT o.id AS finding_id, v.version_id
    FROM (SELECT DISTINCT id, version FROM _occurrences) o JOIN _old_value_holders h ON h.old = o.version
    JOIN _versions v ON v.version = h.version
),
items AS (
    SELECT finding_id, trace_id, span_id, content, 0 AS rank
    FROM shown JOIN hits USING (trace_id, span_id, version_id)
    UNION ALL SELECT finding_id, trace_id, span_id, content, 1
    FROM shown JOIN hits USING (trace_id, span_id, key)
    UNION ALL SELECT finding_id, trace_id, span_id, content, 0
    FROM shown JOIN stored USING (trace_id, span_id, key)
    UNION ALL SELECT finding_id, trace_id, span_id, content, 2 FROM shown JOIN (
        SELECT trace_id, span_id, arg_min(content, item) AS content FROM stored WHERE NOT deletes GROUP BY ALL
    ) USING (trace_id, span_id)
    UNION ALL SELECT finding_id, trace_id, span_id, content, 3
    FROM (SELECT finding_id, trace_id, span_id FROM shown) JOIN holders USING (finding_id)
    JOIN hits USING (trace_id, span_id, version_id)
    UNION ALL SELECT finding_id, trace_id, span_id, a.shown, 4
    FROM shown s JOIN _actions a USING (trace_id, span_id)
    WHERE finding_kind IN ('stale_use', 'invalid_call', 'unsaved_claim', 'expired_fact') OR role = 'lacked it'
    UNION ALL SELECT finding_id, trace_id, span_id, output, 4
    FROM (FROM shown WHERE role IN ('gave the words', 'succeeded')) JOIN spans USING (trace_id, span_id)
    UNION ALL SELECT finding_id, trace_id, span_id, input, 5 FROM shown JOIN runs USING (trace_id, span_id)
),
best AS (
    SELECT finding_id, trace_id, span_id, arg_min_null(content, (rank, content)) AS text,
        min(rank) < 4 AS is_item
    FROM items GROUP BY ALL
)
SELECT finding_id, role, at_fault, run_id, span_id, name, "time", age, total, is_item, run_scope,
    {_CUT.format("text")} AS content
FROM shown LEFT JOIN best USING (finding_id, trace_id, span_id)
LEFT JOIN (SELECT run_id, scope AS run_scope FROM _runs) USING (run_id)
ORDER BY finding_id, "time", at_fault
"""

# The runs that a finding touched, failed ones first, each with where the item's words showed in it.
_RUNS = f"""
WITH
touched AS MATERIALIZED (
    SELECT o.*, r.failed, r.start_ns
    FROM (
        SELECT id, run_id, arg_max(span_id, seen_ns) AS span_id, any_value(version) AS version,
            any_value(kind) AS kind
        FROM (
            SELECT id, kind, version, seen_ns, run_id, span_id FROM _occurrences
            UNION ALL
            SELECT o.id, o.kind, o.version, o.seen_ns, o.other_run_id, coalesce(e.span_id, o.source_span_id)
            FROM _occurrences o LEFT JOIN _events e ON e.event = o.other_event
            WHERE o.kind IN ('untrusted_source', 'lost_fact', 'unsaved_claim')
                AND o.other_run_id <> coalesce(o.run_id, '')
        )
        GROUP BY ALL
    ) o JOIN _runs r USING (run_id)
    QUALIFY row_number() OVER (PARTITION BY id ORDER BY r.failed DESC, r.start_ns DESC) <= {MOST_RUNS}
),
acts AS (
    SELECT t.id, t.run_id, a.span_id, a.tool, a.shown, u.words
    FROM touched t JOIN _uses u USING (run_id, version)
    JOIN _actions a ON a.run_id = u.run_id AND a.span_id = u.use_span_id
    WHERE t.kind IN ('scope_leak', 'stale_read', 'conflict', 'untrusted_source')
    UNION ALL
    SELECT t.id, t.run_id, a.span_id, a.tool, a.shown, w."values"
    FROM touched t JOIN _actions a USING (run_id, span_id) JOIN _old_values w USING (version)
    WHERE t.kind = 'stale_use'
)
SELECT t.id AS finding_id, t.run_id, t.span_id, t.failed, r.name, r.scope, r.score, r.start_time,
    {_SHORT.format("r.input")} AS input, {_SHORT.format("r.output")} AS output,
    a.span_id AS act_span_id, a.tool, {_CUT.format("a.shown")} AS act, a.words
FROM touched t JOIN runs r USING (run_id) LEFT JOIN acts a ON a.id = t.id AND a.run_id = t.run_id
ORDER BY finding_id, t.failed DESC, t.start_ns DESC
"""

_BLAMES = "SELECT id AS finding_id, blame FROM _confirmations WHERE blame IS NOT NULL ORDER BY ALL"

# The reads that a blame found guilty. For a stale use, the item may be another than the finding's.
_CULPRITS = f"""
SELECT s.id AS finding_id, s.run_id, c.blame, e.span_id, v.scope, s.channel, s.source, s.key,
    {_SHORT.format("t.text")} AS content
FROM _culprits c JOIN _suspects s USING (channel, source, key)
JOIN _links l ON l.run_id = s.run_id AND l.channel = s.channel AND l.source = s.source
    AND s.key = if(l.keyless, _hash_key(l.hash), l.key) AND l.hash IS NOT DISTINCT FROM s.hash
JOIN _events e ON e.event = l.event JOIN _versions v ON v.version = l.version
LEFT JOIN _contents t ON t.version = l.version
WHERE if(c.run_id IS NULL, c.run_scope = s.run_scope AND list_contains(c.hashes, s.hash), c.run_id = s.run_id)
QUALIFY row_number() OVER (PARTITION BY s.id, s.run_id, l.version ORDER BY c.blame DESC, e.start_ns) = 1
ORDER BY finding_id, c.blame DESC, s.key
"""

_UNSCORED = """
SELECT id AS finding_id, count(*) AS runs
FROM (SELECT id, unnest(run_ids) AS run_id FROM _findings) JOIN runs r USING (run_id)
WHERE r.score IS NULL AND NOT r.failed GROUP BY ALL ORDER BY ALL
"""

_OWNERS = """
SELECT f.id AS finding_id, any_value(v.scope) AS scope FROM _findings f JOIN _versions v USING (version_id)
GROUP BY ALL ORDER BY ALL
"""

_OLD_ROLES = ("written", "first seen", "holds the old value", "read stale")
_NEW_ROLES = ("replaced", "updated", "contradicted", "wrote over it", "dropped it", "read cut short")


@dataclass(frozen=True)
class Evidence:
    spans: list[dict[str, Any]]  # in order of time
    runs: list[dict[str, Any]]
    blames: list[str]  # the ids of those that confirm it
    owner: str | None  # the scope of its version, which for a leak is not the finding's
    culprits: list[dict[str, Any]]
    unscored: int  # its runs that have no score and did not fail

    def latest_spans(self, most: int) -> list[dict[str, Any]]:
        kept = sorted(range(len(self.spans)), key=lambda n: self.spans[n]["age"])[:most]
        return [self.spans[n] for n in sorted(kept)]

    def within(self, scope: str) -> "Evidence":
        """Without what other scopes' runs were asked, said, passed to tools or were blamed for reading."""
        unsaid = dict.fromkeys(("input", "output", "act", "words")) | {"name": "A run of another scope"}
        own = {run["run_id"] for run in self.runs if run["scope"] == scope}

        def shown(span: dict[str, Any]) -> dict[str, Any]:
            if span["run_scope"] == scope:
                return span
            content = span["content"] if span["is_item"] else None
            return span | {
                "content": content,
                "name": span["name"] if span["run_id"] is None else "another scope's call",
            }

        return replace(
            self,
            spans=[*map(shown, self.spans)],
            runs=[run if run["run_id"] in own else run | unsaid for run in self.runs],
            culprits=[culprit for culprit in self.culprits if culprit["run_id"] in own],
        )

    def without_items(self) -> "Evidence":
        spans = [span | {"content": None} if span["is_item"] else span for span in self.spans]
        return replace(self, spans=spans, culprits=[])

    def change(self) -> tuple[dict[str, Any], dict[str, Any]] | None:
        """The spans with the item's text, and with the text that took its place."""
        known = [span for span in self.spans if span["content"] is not None]
        old = next((span for span in known if span["role"] in _OLD_ROLES), None)
        new = next((span for span in reversed(known) if span["role"] in _NEW_ROLES), None)
        return (old, new) if old and new and old["content"] != new["content"] else None

    def origin(self) -> dict[str, Any] | None:
        """The write of the item, if it was traced."""
        roles = ("written", "stored again")
        return next((span for span in self.spans if span["role"] in roles), None)


def of(store: Snapshot, finding_id: str) -> Evidence:
    spans, runs, blames, owners = (_rows(table, finding_id) for table in prepare(store))
    owner, names = owners[0]["scope"] if owners else None, [row["blame"] for row in blames]
    return Evidence(spans, runs, names, owner, culprits(store, finding_id), unscored(store, finding_id))


def culprits(store: Snapshot, finding_id: str) -> list[dict[str, Any]]:
    return _rows(_whole(store, _CULPRITS), finding_id)


def texts(store: Snapshot) -> pl.DataFrame:
    """For each finding's `id`, the `text` of its spans in lower case."""
    text = pl.col("content").drop_nulls().unique().str.join("\n").str.to_lowercase()
    return store.once(
        "evidence texts", lambda: _whole(store, _SPANS).group_by(id="finding_id").agg(text=text)
    )


def unscored(store: Snapshot, finding_id: str) -> int:
    return sum(row["runs"] for row in _rows(_whole(store, _UNSCORED), finding_id))


def prepare(store: Snapshot) -> list[pl.DataFrame]:
    _whole(store, _CULPRITS), _whole(store, _UNSCORED)
    return [_whole(store, sql) for sql in (_SPANS, _RUNS, _BLAMES, _OWNERS)]


def _whole(store: Snapshot, sql: str) -> pl.DataFrame:
    return store.once(sql, lambda: store.query(sql).rechunk())


def _rows(table: pl.DataFrame, finding_id: str) -> list[dict[str, Any]]:
    ids = table["finding_id"]
    return table[ids.search_sorted(finding_id, "left") : ids.search_sorted(finding_id, "right")].to_dicts()

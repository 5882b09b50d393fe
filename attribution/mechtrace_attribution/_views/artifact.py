"""One artifact's life: its versions, and each write, read and ending."""

from dataclasses import asdict, dataclass
from typing import NamedTuple

import polars as pl

from mechtrace_attribution._views.snapshot import Snapshot

# Numbers only, so that those of a whole store can be kept. `details` adds the rest to a few rows.
_EVENTS = """
WITH
made AS (SELECT artifact, event, max(version) AS version FROM _versions GROUP BY ALL),
changes AS (
    SELECT w.artifact, e.end_ns AS ns, w.event, m.version,
        CASE WHEN e.failed THEN 'failed_write' WHEN w.deletes THEN 'delete' ELSE 'write' END AS kind
    FROM _written w JOIN _events e USING (event) LEFT JOIN made m USING (artifact, event)
),
endings AS (
    SELECT v.artifact, v.until_ns AS ns, v.version, if(v.until_ns = v.ended_ns, v.end_event, NULL) AS event,
        CASE
            WHEN v.until_ns = v.ended_ns THEN if(v.ended_by = 'deleted', 'delete', 'retired')
            WHEN v.until_ns = v.expires_ns THEN 'expired'
            ELSE 'omitted'
        END AS kind
    FROM _versions v ANTI JOIN changes c ON c.artifact = v.artifact AND c.ns = v.until_ns
    WHERE NOT v.is_current
),
-- The runs that used an old value, with the artifact that once had it and those that brought it back.
misled AS (
    SELECT o.run_id, v.artifact FROM _occurrences o JOIN _versions v USING (version)
    WHERE o.kind = 'stale_use'
    UNION
    SELECT o.run_id, l.artifact
    FROM _occurrences o JOIN _old_value_holders h ON h.old = o.version
    JOIN _links l ON l.event = o.event AND l.version = h.version
    WHERE o.kind = 'stale_use'
),
hits AS (
    SELECT l.artifact, l.start_ns AS ns, l.event, l.version, u.delivered, u.used,
        if(m.run_id IS NULL, NULL, hash(m.run_id)) AS misled_run,
        CASE
            WHEN l.offer THEN 'offer'
            WHEN v.ended_ns < l.start_ns AND v.ended_by <> 'overwritten' AND l.channel <> 'session'
                THEN 'stale_read'
            ELSE 'read'
        END AS kind
    FROM _links l LEFT JOIN _versions v USING (version)
    LEFT JOIN _uses u ON u.run_id = l.run_id AND u.version = if(l.offer, NULL, l.version)
    LEFT JOIN misled m ON m.run_id = l.run_id AND m.artifact = l.artifact
),
blanks AS (
    SELECT _artifact(place, key) AS artifact, start_ns AS ns, event,
        if(failed OR items IS NULL, 'unobserved_read', 'miss') AS kind
    FROM _events WHERE is_read AND key IS NOT NULL AND (failed OR coalesce(items, 0) = 0)
)
FROM (
    FROM changes UNION ALL BY NAME FROM endings UNION ALL BY NAME FROM hits UNION ALL BY NAME FROM blanks
)
ORDER BY artifact, ns DESC, event DESC
"""

_ID = "SELECT _artifact(_place($scope::VARCHAR, $channel::VARCHAR, $source::VARCHAR), $key::VARCHAR)"

_VERSIONS = """
SELECT version, version_id, (row_number() OVER (ORDER BY since_ns, version))::BIGINT AS number, traced, event,
    since_ns, if(is_current, NULL, until_ns) AS until_ns, is_current,
    CASE
        WHEN is_current THEN NULL
        WHEN until_ns = ended_ns THEN ended_by
        WHEN until_ns = expires_ns THEN 'expired'
        ELSE 'omitted'
    END AS ended_by
FROM _versions WHERE artifact = $artifact::UBIGINT
ORDER BY number DESC
"""

_FINDINGS = """
SELECT id FROM _findings
WHERE key = $key AND channel = $channel AND source = $source AND if(
    version_id IS NULL,
    scope = $scope,
    version_id IN (SELECT version_id FROM _versions WHERE artifact = $artifact::UBIGINT)
)
ORDER BY active DESC, list_position(['error', 'warning', 'hint'], severity), failed_runs DESC, id
"""

_DETAILS = """
SELECT e.event, e.run_id, e.span_id, e.run_scope, r.failed AS run_failed
FROM (FROM _events WHERE event IN (SELECT unnest($events::BIGINT[]))) e
LEFT JOIN _runs r USING (run_id)
"""

_TEXTS = """
SELECT version, left(text, 20000) AS text, length FROM _contents
WHERE version IN (SELECT unnest($versions::BIGINT[]))
"""

_NAMESAKES = "SELECT DISTINCT scope, channel, source, key FROM _versions WHERE key = $key ORDER BY ALL"

READS = ("read", "stale_read")
LANES = {
    "changes": pl.col("kind").is_in(["write", "delete", "failed_write", "retired", "expired", "omitted"]),
    "offers": pl.col("kind") == "offer",
    "reads": pl.col("kind").is_in(READS),
    "stale": pl.col("kind") == "stale_read",
    "uses": pl.col("used").fill_null(False),
    "misses": pl.col("kind").is_in(["miss", "unobserved_read"]),
}


@dataclass(frozen=True)
class Name:
    scope: str
    channel: str
    source: str
    key: str


class Life(NamedTuple):
    """Newest first."""

    events: pl.DataFrame
    versions: pl.DataFrame
    findings: pl.Series  # ids, worst first

    def tally(self) -> dict[int | None, dict[str, int]]:
        """For each version, its events in each lane, and the reads whose use is `judged`."""
        counts = self.events.group_by("version").agg(
            judged=pl.col("used").count(), **{lane: belongs.sum() for lane, belongs in LANES.items()}
        )
        return {row.pop("version"): row for row in counts.iter_rows(named=True)}

    def marks(self, lane: str, start_ns: int, width_ns: int) -> pl.DataFrame:
        """A lane's events gathered in slots of time. `newer` counts those after the slot."""
        return (
            self.events.filter(LANES[lane])
            .with_row_index("newer")
            .group_by(slot=(pl.col("ns") - start_ns) // width_ns)
            .agg(
                pl.col("newer", "ns", "event", "kind").first(),
                count=pl.len(),
                misled=pl.col("misled_run").count(),
            )
            .sort("slot")
        )


def all_events(store: Snapshot) -> pl.DataFrame:
    return store.once("artifact events", lambda: store.query(_EVENTS))


def life(store: Snapshot, name: Name) -> Life:
    this = {"artifact": store.query(_ID, asdict(name)).item()}
    events, wanted = all_events(store), pl.Series([this["artifact"]], dtype=pl.UInt64)
    first, end = (events["artifact"].search_sorted(wanted, side)[0] for side in ("left", "right"))
    return Life(
        events[first:end], store.query(_VERSIONS, this), store.query(_FINDINGS, this | asdict(name))["id"]
    )


def with_details(store: Snapshot, rows: pl.DataFrame) -> pl.DataFrame:
    """Adds the run and span of each row's `event`."""
    details = store.query(_DETAILS, {"events": rows["event"].drop_nulls().to_list()})
    return rows.join(details, on="event", how="left", maintain_order="left")


def with_texts(store: Snapshot, rows: pl.DataFrame) -> pl.DataFrame:
    """Adds the start of the `text` of each row's `version`, and its whole `length`."""
    texts = store.query(_TEXTS, {"versions": rows["version"].to_list()})
    return rows.join(texts, on="version", how="left", maintain_order="left")


def namesakes(store: Snapshot, key: str) -> list[Name]:
    return [Name(*row) for row in store.query(_NAMESAKES, {"key": key}).iter_rows()]

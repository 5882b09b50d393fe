"""What an experiment's spans say about each of its runs."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mechtrace_attribution._audit.results import analysed

_RUNS = """
WITH
events AS (
    SELECT run_id, count(*) AS events,
        list(DISTINCT channel) FILTER (is_read AND items IS NULL AND NOT failed) AS unobservable,
        bool_or(try(intervention ->> 'failed') = 'true') AS unfiltered
    FROM _events GROUP BY run_id
),
withheld AS (SELECT run_id, list(content) AS withheld FROM _withheld WHERE content NOTNULL GROUP BY run_id),
prompts AS (
    SELECT run_id, string_agg(input, chr(10)) AS prompts
    FROM spans WHERE kind = 'llm' AND run_id IN (SELECT run_id FROM runs WHERE labels ->> 'stage' = 'eval')
    GROUP BY run_id
),
offers AS (
    SELECT run_id, list(content) AS offers FROM reads
    WHERE kind = 'skill_list' AND content NOTNULL GROUP BY run_id
)
SELECT run_id, epoch_us(end_time) AS ended, coalesce(output, '') AS output, coalesce(prompts, '') AS prompts,
    coalesce(events, 0) > 0 AS traced, coalesce(unfiltered, false) AS unfiltered,
    run_id IN (SELECT run_id FROM _stale_runs) AS stale,
    coalesce(unobservable, []) AS unobservable, coalesce(withheld, []) AS withheld,
    coalesce(offers, []) AS offers
FROM runs LEFT JOIN events USING (run_id) LEFT JOIN withheld USING (run_id)
LEFT JOIN prompts USING (run_id) LEFT JOIN offers USING (run_id)
"""

# An eval's writes make no versions, so what it reads back of them would pass for an earlier run's.
_RECALLS = """
SELECT u.run_id, u.channel, c.text, coalesce(u.used, false) AS used, u.was_current
FROM _uses u JOIN _versions v USING (version) LEFT JOIN _contents c USING (version)
ANTI JOIN (FROM _events WHERE inferred) seen ON seen.event = u.event
WHERE u.from_earlier_run
    AND (v.traced OR NOT EXISTS (FROM _written w WHERE w.run_id = u.run_id AND w.hash = v.hash))
"""

_VERSIONS = """
SELECT e.run_scope, v.channel, c.text, v.run_id,
    if(v.traced, v.since_ns // 1000, 0) AS since, v.until_ns // 1000 AS "until"
FROM _versions v JOIN _events e USING (event) LEFT JOIN _contents c USING (version)
WHERE v.traced
    OR (v.hash IS NOT NULL AND NOT EXISTS (FROM _written w WHERE w.place = v.place AND w.hash = v.hash))
"""


class Recall(NamedTuple):
    channel: str
    text: str | None
    used: bool
    was_current: bool


class Version(NamedTuple):
    """One that no traced write made, such as a session, counts as stored from the start."""

    channel: str
    text: str | None
    run_id: str | None
    since: int
    until: int


@dataclass
class RunTrace:
    ended: int = 0
    output: str = ""
    prompts: str = ""
    traced: bool = False  # it has a read or a write
    unfiltered: bool = False
    stale: bool = False
    unobservable: list[str] = field(default_factory=list)  # channels
    withheld: list[str] = field(default_factory=list)
    offers: list[str] = field(default_factory=list)
    recalls: list[Recall] = field(default_factory=list)


class Traces:
    def __init__(self, folder: Path) -> None:
        analysis = analysed(folder)
        self.runs: dict[Any, RunTrace] = defaultdict(RunTrace)
        self.versions: dict[str, list[Version]] = defaultdict(list)  # by the scope of their run
        for row in analysis.query(_RUNS).iter_rows(named=True):
            run_id = row.pop("run_id")
            self.runs[run_id] = RunTrace(**row)
        for run_id, *recall in analysis.query(_RECALLS).iter_rows():
            self.runs[run_id].recalls.append(Recall(*recall))
        for scope, *version in analysis.query(_VERSIONS).iter_rows():
            self.versions[scope].append(Version(*version))
        self.any = any(run.traced for run in self.runs.values())

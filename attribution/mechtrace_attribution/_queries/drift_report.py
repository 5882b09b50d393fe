"""What changed in each agent's tools, the skills that it touched, and how the calls went."""

from dataclasses import dataclass

import polars as pl

from mechtrace_attribution._audit.tables import Tables

_VERSIONS = """
SELECT a.agent, c.version, _time(min(a.start_ns)) AS since, count(*) AS runs, max(len(c.tools)) AS tools,
    count(a.passed) AS scored_runs, avg(a.passed::INT) AS success
FROM catalogues c JOIN _run_agents a USING (run_id)
GROUP BY ALL
"""

_CHANGES = f"""
WITH
versions AS ({_VERSIONS}),
touched AS (
    SELECT c.agent, c.version, c.tool, list(DISTINCT v.key ORDER BY v.key) AS skills
    FROM _tool_changes c JOIN _skill_tools t USING (tool) JOIN _versions v ON v.version = t.version
    JOIN _skill_agents a ON a.artifact = v.artifact AND a.agent = c.agent
    WHERE v.until_ns > c.at_ns AND (v.since_ns < c.at_ns OR NOT v.traced)
    GROUP BY ALL
)
SELECT c.tool, c.change, c."to", c.breaking, c.detail, c.evidence, c.agent, c.version,
    _time(c.at_ns) AS "time", c.run_id,
    coalesce(t.skills, []) AS skills, b.success AS success_before, n.success AS success_after
FROM _tool_changes c
LEFT JOIN touched t USING (agent, version, tool)
LEFT JOIN versions b ON b.agent = c.agent AND b.version = c.version - 1
LEFT JOIN versions n ON n.agent = c.agent AND n.version = c.version
ORDER BY c.agent, c.version, c.tool, c.change
"""

_SKILLS = """
WITH
outages AS (
    SELECT o.version,
        list(DISTINCT tool ORDER BY tool) FILTER (until_ns IS NULL AND change <> 'schema') AS missing,
        list(DISTINCT tool ORDER BY tool) FILTER (until_ns IS NULL AND change = 'schema') AS outdated,
        max(until_ns) FILTER (change <> 'schema' AND until_ns > v.since_ns) AS revived_ns
    FROM _skill_outages o
    JOIN (SELECT version, artifact, since_ns FROM _versions) v USING (version)
    SEMI JOIN _skill_agents USING (artifact, agent)
    GROUP BY o.version
),
needs AS (SELECT version, list(tool ORDER BY tool) AS tools FROM _skill_tools GROUP BY version)
SELECT v.key, o.missing IS NULL AS active, v.scope, v.source, coalesce(n.tools, []) AS tools,
    coalesce(o.missing, []) AS missing, coalesce(o.outdated, []) AS outdated,
    if(active, _time(o.revived_ns), NULL) AS revived
FROM _versions v LEFT JOIN outages o USING (version) LEFT JOIN needs n USING (version)
WHERE v.channel = 'skill' AND v.is_current
QUALIFY row_number() OVER (PARTITION BY v.artifact ORDER BY v.since_ns DESC, v.hash IS NULL) = 1
ORDER BY active, o.outdated IS NULL, revived IS NULL, v.scope, v.key
"""

_NEIGHBOURS = """
SELECT c.neighbours, count(*) AS calls, count(a.passed) AS scored_calls, avg(a.passed::INT) AS success
FROM _judged_calls c JOIN _run_agents a USING (run_id)
WHERE c.neighbours IS NOT NULL
GROUP BY ALL ORDER BY 1
"""

_CALLS = """
WITH runs AS (
    SELECT run_id, bool_and(cause = 'valid') AS all_valid,
        bool_or(cause IN ('arguments', 'not_offered')) AS invalid
    FROM _judged_calls GROUP BY run_id
)
FROM (
    SELECT count(*) FILTER (cause <> 'unknown') AS checked, count(*) FILTER (cause = 'unknown') AS unchecked,
        count(*) FILTER (cause IN ('arguments', 'not_offered')) AS invalid,
        count(*) FILTER (guard = 'rescued') AS rescued
    FROM _judged_calls
), (
    SELECT count(*) FILTER (invalid) AS failed_runs_with_invalid_calls,
        count(*) FILTER (all_valid) AS failed_runs_with_valid_calls
    FROM runs JOIN _runs USING (run_id) WHERE failed
)
"""

_UNREAD = (
    "SELECT count(*) FROM _run_offers JOIN _run_agents USING (run_id) ANTI JOIN catalogues USING (run_id)"
)


@dataclass(frozen=True)
class Drift:
    """How agents' tools changed, and what that did to skills and calls. docs/drift.md lists the columns."""

    changes: pl.DataFrame
    skills: pl.DataFrame
    versions: pl.DataFrame
    neighbours: pl.DataFrame
    calls: dict[str, int]
    notes: list[str]


def drift(tables: Tables) -> Drift:
    notes = []
    for agent, subsets, missing in tables.query("FROM _agents ORDER BY agent").iter_rows():
        if subsets:
            notes.append(
                f"{agent} is offered another subset in most runs, so only a long absence is a change."
            )
        if missing:
            notes.append(
                f"The last runs of {agent} lacked {', '.join(missing[:5])}: too few to call that gone."
            )
    if unread := tables.query(_UNREAD).item():
        notes.append(f"{unread:,} of the runs are left out: unfinished, untimed, or with hashed tools.")
    return Drift(
        tables.query(_CHANGES),
        tables.query(_SKILLS),
        tables.query(f"{_VERSIONS} ORDER BY 1, 2"),
        tables.query(_NEIGHBOURS),
        tables.query(_CALLS).row(0, named=True),
        notes,
    )

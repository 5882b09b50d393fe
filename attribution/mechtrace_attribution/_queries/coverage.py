"""Says which kinds of finding could be checked, in what share of runs, and what would enable the rest."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any, TypedDict

from mechtrace_attribution._audit.registry import NEEDS, STEPS
from mechtrace_attribution._audit.tables import Tables
from mechtrace_attribution._queries.scores import IN_SLICE

# How many runs there are with each combination of needs met.
_RUNS = f"""
WITH
recorded AS (
    SELECT run_id, bool_or(COLUMNS(lambda name: name NOT IN ('owning_scope', 'run_id')))
    FROM _recorded GROUP BY run_id
),
needs AS (
    SELECT r.run_id IS NOT NULL AS is_run, x.* EXCLUDE (run_id, unseen, at_limit, short_items),
        x.short_items OR $has_judge AS short_items,
        x.unseen IS NOT TRUE AND r.lost_reads IS NOT TRUE AS all_results,
        x.at_limit IS NOT TRUE AS whole_texts,
        r.score IS NOT NULL OR r.failed AS outcomes,
        r.run_id IN (SELECT run_id FROM _culprits) AS blamed,
        r.run_id IN (SELECT run_id FROM _run_catalogues) AS offers,
        r.run_id IN (
            SELECT run_id FROM _run_catalogues UNION SELECT run_id FROM _judged_calls WHERE cause <> 'unknown'
        ) AS schemas
    FROM recorded x LEFT JOIN _runs r USING (run_id)
    WHERE r.pruned IS NOT TRUE AND if(
        r.run_id IS NULL, $scope IS NULL AND $since IS NULL, {IN_SLICE.format(time="_time(end_ns)")}
    )
)
SELECT *, count(*) AS runs FROM needs GROUP BY ALL
"""


class Coverage(TypedDict):
    checked: bool
    runs: int
    share: float | None  # of all runs; None if there are none
    enable: str | None  # the step that would enable more; None if all runs were checked


def measure(tables: Tables, within: dict[str, Any], found: Collection[str]) -> dict[str, Coverage]:
    """`found` are the kinds that have a finding."""
    groups = tables.query(
        _RUNS, within | {"has_judge": tables.inputs.judgements.judge is not None}
    ).to_dicts()
    total = sum(group["runs"] for group in groups if group["is_run"])
    coverage = {}
    for kind, needs in NEEDS.items():
        lacking = [_first_lack(kind, group) for group in groups]
        runs: Counter[str | None] = Counter()
        for group, need in zip(groups, lacking, strict=True):
            runs[need] += group["runs"] * group["is_run"]
        # If no run could be checked, the step to take is the one that stops those which came closest.
        lacked = [need for need in needs if runs[need]] or ["runs"]
        step = max(lacked, key=runs.__getitem__) if runs[None] else lacked[-1]
        coverage[kind] = Coverage(
            checked=None in lacking or kind in found,
            runs=runs[None],
            share=runs[None] / total if total else None,
            enable=None if total and runs[None] == total else STEPS[step],
        )
    return coverage


def _first_lack(kind: str, group: dict[str, Any]) -> str | None:
    """In a snapshot, a conflict is reported with no read."""
    needs = ("short_items",) if kind == "conflict" and group["snapshot"] else NEEDS[kind]
    return next((need for need in needs if not group[need]), None)


def by_step(coverage: dict[str, Coverage]) -> dict[str | None, str]:
    """The kinds and their shares as text, under the step that they need. The least checked come last."""
    groups: dict[str | None, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for kind, one in sorted(coverage.items(), key=lambda item: -(item[1]["share"] or 0)):
        groups[one["enable"]][extent(one)].append(kind)
    return {
        step: "; ".join(f"{share}: {', '.join(kinds)}" for share, kinds in shares.items())
        for step, shares in groups.items()
    }


def extent(one: Coverage) -> str:
    if not one["share"]:
        return "partly checked" if one["checked"] else "not checked"
    runs = "all" if one["share"] == 1 else f"{min(max(one['share'], 0.01), 0.99):.0%} of"
    return f"checked in {runs} runs"


def freshness_caveat(coverage: dict[str, Coverage]) -> str:
    """What to add to that score, which says little where answers could not be checked for old values."""
    use = coverage["stale_use"]
    if use["share"] == 1:
        return ""
    return f"; answers were {extent(use)}" if use["checked"] else "; only reads were checked, not answers"

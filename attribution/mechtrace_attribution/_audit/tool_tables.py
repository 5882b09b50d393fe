"""Follows the catalogues of tools, for the totals. Python sees each distinct offer, call and skill once."""

import bisect
import functools
import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from mechtrace._interface import Tool, catalogues, named_in, tools_in
from mechtrace._interface import conventions as names
from mechtrace_attribution._drift import audiences, neighbours, strangers
from mechtrace_attribution._drift.calls import CallJudge
from mechtrace_attribution._drift.changes import Catalogue
from mechtrace_attribution._drift.timeline import GONE_AFTER, Timeline

Query = Callable[[str], pl.DataFrame]

_TEXT, _WHOLE, _FLAG, _NAMES = pl.String, pl.Int64, pl.Boolean, pl.List(pl.String)
_TABLES: dict[str, dict[str, Any]] = {
    "_run_catalogues": {
        "run_id": _TEXT,
        "owner": _TEXT,
        "agent": _TEXT,
        "version": _WHOLE,
        "catalogue": _WHOLE,
    },
    "_catalogue_tools": {"catalogue": _WHOLE, "tools": _NAMES},
    "_agents": {"agent": _TEXT, "subsets": _FLAG, "missing_lately": _NAMES},
    "_tool_changes": {
        **{"agent": _TEXT, "version": _WHOLE, "run_id": _TEXT, "at_ns": _WHOLE, "evidence": _TEXT},
        **{"tool": _TEXT, "change": _TEXT, "to": _NAMES, "breaking": _FLAG, "detail": _TEXT},
    },
    "_outages": {
        **{"agent": _TEXT, "from_ns": _WHOLE, "until_ns": _WHOLE},
        **{"tool": _TEXT, "change": _TEXT, "heirs": _NAMES, "breaking": _FLAG, "detail": _TEXT},
    },
    "_skill_needs": {"version_id": _TEXT, "tool": _TEXT, "declared": _FLAG},
    "_call_answers": {"question": pl.UInt64, "cause": _TEXT, "detail": _TEXT, "neighbours": _WHOLE},
    "_neighbour_groups": {"tool": _TEXT, "others": _TEXT, "run_id": _TEXT, "fixed": _FLAG},
}
NAMES = tuple(_TABLES)
_DEFINITIONS = (
    "SELECT DISTINCT ON (offer) offer, definitions FROM _definitions SEMI JOIN _offers USING (offer)"
)
_RUNS = """
SELECT agent, run_id, start_ns, scope, task, offers FROM _run_offers JOIN _run_owners USING (run_id, scope)
WHERE agent IS NOT NULL ORDER BY start_ns, run_id
"""
_CALLS = """
SELECT DISTINCT ON (question)
    question, coalesce(offers, []), coalesce(offered, 0), tool, arguments, own_schema
FROM _tool_calls
"""
_SKILLS = "SELECT version_id, text, declared FROM _skill_texts WHERE EXISTS (FROM _offers)"
_NAMED = 5


def tables(query: Query, store: Path) -> dict[str, pl.DataFrame]:
    rows = _Rows(query, store).rows
    return {name: pl.DataFrame(rows[name], schema, orient="row") for name, schema in _TABLES.items()}


class _Run(NamedTuple):
    id: str
    start_ns: int
    scope: str
    task: str | None
    catalogue: int


class _Rows:
    def __init__(self, query: Query, store: Path) -> None:
        self.rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._offers = {offer: catalogue_in(text, store) for offer, text in query(_DEFINITIONS).iter_rows()}
        self._neighbours = neighbours.Neighbours(
            t for one in self._offers.values() if one for t in one.values()
        )
        self._merged = functools.cache(self._merge)
        self._numbers: dict[frozenset[Tool], int] = {}
        self._catalogues: list[Catalogue] = []
        self._steady: list[str] = []
        self._known: set[str] = set()
        runs = defaultdict(list)
        for agent, run_id, start_ns, scope, task, offers in query(_RUNS).iter_rows():
            if all(self._offers[offer] is not None for offer in offers):
                runs[agent].append(_Run(run_id, start_ns, scope, task, self._merged(tuple(offers))))
        for agent, own in runs.items():
            _, _, scopes, tasks, numbers = zip(*own, strict=True)
            apart = audiences.audiences(numbers, scopes, tasks)
            if 1 < len(apart) <= audiences.MAX_AUDIENCES:
                for name, chosen in apart.items():
                    self._follow(agent, f"{agent} (as for {name})", [own[run] for run in chosen])
            else:
                self._follow(agent, agent, own, subsets=len(apart) > 1)
        judge, called = CallJudge(self._offers, self._neighbours), set()
        for question, offers, before, tool, arguments, schema in query(_CALLS).iter_rows():
            self.rows["_call_answers"].append(
                (question, *judge.answer(offers, before, tool, arguments, schema))
            )
            called.add(tool)
        self._find_dependencies(query(_SKILLS), called)

    def _merge(self, offers: tuple[int, ...]) -> int:
        """A run's catalogue is all that it was offered."""
        tools = {name: tool for offer in offers for name, tool in (self._offers[offer] or {}).items()}
        number = self._numbers.setdefault(frozenset(tools.values()), len(self._catalogues))
        if number == len(self._catalogues):
            self._catalogues.append(tools)
            self.rows["_catalogue_tools"].append((number, sorted(tools)))
        return number

    def _follow(self, owner: str, agent: str, runs: list[_Run], subsets: bool = False) -> None:
        """`agent` is the name under which these of the owner's runs are followed."""
        run_ids, times, _, _, numbers = zip(*runs, strict=True)
        timeline = Timeline([self._catalogues[number] for number in audiences.settled(numbers)], subsets)
        turns = sorted({run for run, _ in timeline.changes})
        versions = [1 + bisect.bisect_right(turns, run) for run in range(len(run_ids))]
        self.rows["_run_catalogues"] += [
            (run.id, owner, agent, version, run.catalogue)
            for run, version in zip(runs, versions, strict=True)
        ]
        self.rows["_agents"].append((agent, timeline.subsets, timeline.missing_lately()))
        for run, change in timeline.changes:
            made = agent, versions[run], run_ids[run], times[run], change.evidence
            self.rows["_tool_changes"].append((*made, *change.row))
        for start, end, change in timeline.outages:
            self.rows["_outages"].append(
                (agent, times[start], None if end is None else times[end], *change.row)
            )
        self._known |= timeline.known
        self._steady += [agent] * (not timeline.subsets and len(run_ids) >= GONE_AFTER)
        for number, run_id in dict(zip(numbers, run_ids, strict=True)).items():
            catalogue = self._catalogues[number]
            for first, *others in neighbours.groups(self._neighbours.in_catalogue(catalogue)):
                said = ", ".join(others[:_NAMED]) + f" and {len(others) - _NAMED:,} more" * (
                    len(others) > _NAMED
                )
                fixed = not timeline.subsets and number not in numbers[-GONE_AFTER:]
                self.rows["_neighbour_groups"].append((first, said, run_id, fixed))

    def _find_dependencies(self, skills: pl.DataFrame, called: set[str]) -> None:
        absent: set[str] = set()
        likely: dict[str, list[str]] = {}
        for version, text, declared in skills.iter_rows():
            unknown = strangers.named(text or "", self._known | called)
            likely |= unknown
            named = dict.fromkeys([*named_in(text or "", self._known), *unknown], False)
            named |= dict.fromkeys(declared or (), True)
            self.rows["_skill_needs"] += [(version, tool, is_declared) for tool, is_declared in named.items()]
            absent |= named.keys() - self._known - called
        # It went before tracing began, or never was. An agent that gets a few tools at a time may yet get it.
        self.rows["_outages"] += [
            (agent, 0, None, tool, "absent", likely.get(tool, []), True, "")
            for agent, subsets, _ in self.rows["_agents"]
            for tool in absent
            if agent in self._steady or likely.get(tool) or (tool in likely and not subsets)
        ]


def catalogue_in(definitions: str, store: Path) -> dict[str, Tool] | None:
    """None if it cannot be read: it is hashed, cut short, or its file is gone."""
    kept = catalogues.put_back(store, {names.CATALOGUE: definitions}) if len(definitions) == 32 else {}
    try:
        flattened = [json.loads(value) for name, value in kept.items() if name.endswith(".json_schema")]
        given = flattened or kept.get(names.TOOL_DEFINITIONS, definitions)
        given = json.loads(given) if isinstance(given, str) else given
        if isinstance(given, list):  # an array attribute can hold only text
            given = [json.loads(one) if isinstance(one, str) and one[:1] == "{" else one for one in given]
        tools = tools_in(given)
    except (ValueError, TypeError, RecursionError):
        return None
    return tools if tools or given == [] else None

"""Judges one tool call against what its run had been offered by then."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mechtrace._interface import HASH_PREFIX, problems, summaries
from mechtrace_attribution._drift.changes import Catalogue
from mechtrace_attribution._drift.neighbours import Neighbours
from mechtrace_attribution._store.forgotten import NOBODY

_ALTERED = ("[secret]", " characters]", "[redaction failed]", summaries.MARK, NOBODY)


class Answer(NamedTuple):
    cause: str  # valid, arguments, not_offered or unknown
    detail: str | None = None
    neighbours: int | None = None


class CallJudge:
    def __init__(self, offers: Mapping[int, Catalogue | None], neighbours: Neighbours) -> None:
        self._offers, self._neighbours = offers, neighbours
        self._visible = functools.lru_cache(maxsize=1024)(self._visible_after)

    def answer(
        self, offers: Sequence[int], before: int, name: str, arguments: str | None, own_schema: str | None
    ) -> Answer:
        """`offers` are all of the run's, of which the first `before` came before the call."""
        known = [self._offers[offer] for offer in offers]
        latest_first = [*reversed(known[:before]), *known[before:]]
        tool = next((catalogue[name] for catalogue in latest_first if catalogue and name in catalogue), None)
        if tool is None and known and None not in known:
            return Answer("not_offered")
        near = None if tool is None else len(self._visible(tuple(offers[:before])).get(name, ()))
        found = _problems((tool and tool.schema) or own_schema or "", arguments)
        if found is None:
            return Answer("unknown", neighbours=near)
        return Answer("arguments", "; ".join(found[:2]), near) if found else Answer("valid", neighbours=near)

    def _visible_after(self, offers: tuple[int, ...]) -> dict[str, list[str]]:
        """An offer replaces those with which it shares a tool. Others, such as another server's, stay."""
        standing: list[Catalogue] = []
        for catalogue in filter(None, map(self._offers.get, offers)):
            standing = [*(one for one in standing if one.keys().isdisjoint(catalogue)), catalogue]
        return self._neighbours.in_catalogue({name: tool for one in standing for name, tool in one.items()})


def _problems(schema_text: str, arguments: str | None) -> list[str] | None:
    """None where the schema or the arguments were not recorded as they were."""
    schema = _schema(schema_text)
    if schema is None or arguments is None or arguments.startswith(HASH_PREFIX):
        return None
    if any(mark in arguments for mark in _ALTERED):
        return None
    try:
        given = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return ["the arguments are not valid JSON"] if arguments.lstrip().startswith("{") else None
    if isinstance(given, dict):  # a decorated function records None for each option that was left out
        required = schema.get("required") or ()
        given = {name: value for name, value in given.items() if value is not None or name in required}
    return problems(schema, given)


@functools.lru_cache(maxsize=4096)
def _schema(text: str) -> dict[str, Any] | None:
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return schema if isinstance(schema, dict) and isinstance(schema.get("required", []), list) else None

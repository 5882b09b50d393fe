"""Finds words in all the text of spans: names, inputs, outputs, errors, items and attributes."""

import functools
import json
import re

import polars as pl

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._views.snapshot import Snapshot

MOST_WORDS = 10
_SEARCHES_KEPT = 32

_TEXT = """lower(concat_ws(
    chr(10), name, key, query, input, output, tool_arguments, tool_result, status_message,
    array_to_string(list_transform(records, lambda hit: concat(hit.id, ' ', hit.content)), chr(10))
))"""
# An attribute's name is not text. JSON inside a text may have the word escaped.
_HAS = """coalesce(
    contains(text, lower($word{n})) OR contains(text, $escaped{n}) OR if(
        contains(raw, lower($word{n})) OR contains(raw, $hint{n}),
        list_bool_or(list_transform(
            map_values(try(from_json(raw, '"MAP(VARCHAR, VARCHAR)"'))),
            lambda value: contains(value, lower($word{n})) OR contains(value, $escaped{n})
        )),
        false
    ), false
)"""
_IN_RUNS = f"""
SELECT run_id, {{tests}}
FROM (SELECT run_id, {_TEXT} AS text, lower(attributes) AS raw FROM _spans WHERE NOT pruned) GROUP BY run_id
"""
_IN_ONE_RUN = f"""
SELECT span_id, {{tests}}
FROM (
    SELECT span_id, {_TEXT} AS text, lower(attributes) AS raw FROM _spans
    WHERE run_id IS NOT DISTINCT FROM $run AND start_ns BETWEEN $first AND $last
)
GROUP BY span_id
"""


def words_in(query: str) -> tuple[str, ...]:
    """Words in quotes count as one."""
    found = (quoted or word for quoted, word in re.findall(r'"([^"]+)"(?!\S)|(\S+)', query))
    if len(words := tuple(dict.fromkeys(found))) > MOST_WORDS:
        raise MechtraceError(f"a search can have {MOST_WORDS} words")
    return words


def runs_with(store: Snapshot, words: tuple[str, ...]) -> list[pl.Series]:
    """For each word, the ids of the runs that have it."""
    kept = store.once(
        "searches", lambda: functools.lru_cache(_SEARCHES_KEPT)(functools.partial(_having, store, _IN_RUNS))
    )
    return kept(words)


def spans_with(store: Snapshot, run_id: str | None, words: tuple[str, ...]) -> list[pl.Series]:
    """For each word, the ids of the run's spans that have it."""
    return _having(store, _IN_ONE_RUN, words, run=run_id, **store.extent(run_id))


def _having(store: Snapshot, sql: str, words: tuple[str, ...], **parameters: object) -> list[pl.Series]:
    if not words:
        return []
    for n, word in enumerate(words):
        escaped = json.dumps(word.lower())[1:-1]
        # The attributes are JSON themselves, so whatever is escaped there is escaped again.
        hint = escaped if escaped == word.lower() else "\\"
        parameters |= {f"word{n}": word, f"escaped{n}": escaped, f"hint{n}": hint}
    tests = ", ".join(f"bool_or({_HAS.format(n=n)}) AS has{n}" for n in range(len(words)))
    found = store.query(sql.format(tests=tests), parameters)
    return [found.filter(f"has{n}").to_series().drop_nulls() for n in range(len(words))]

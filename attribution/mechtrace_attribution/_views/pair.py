"""Two runs' spans, aligned, and where they first differ."""

import functools
import json
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from mechtrace._interface import CATALOGUE, TOOL_DEFINITIONS, catalogues
from mechtrace_attribution._queries.tree import in_tree_order
from mechtrace_attribution._views.snapshot import Snapshot

_WINDOW = 200  # matching is at best quadratic, so it looks this many spans ahead
_PAIRS_KEPT = 4

# This needs no audit, which a rerun's store has not had.
_SPANS = """
SELECT s.trace_id, s.span_id, s.parent_id, s.kind, s.name, s.key, s.query, s.input, s.output, s.failed,
    s.error, k.records, coalesce(s.span_id = $root, false) AS is_root, []::VARCHAR[] AS findings,
    s.attributes ->> '$."mechtrace.catalogue"' AS catalogue,
    _tool_definitions(s.attributes)::VARCHAR[] AS tools,
    try(from_json(
        s.attributes ->> '$."mechtrace.intervention"', '{"withheld": [{"id": "VARCHAR"}]}'
    )).withheld AS kept
FROM (FROM spans WHERE run_id = $run AND start_ns BETWEEN $first AND $last AND kind <> 'score') s
LEFT JOIN (
    SELECT trace_id, span_id, records FROM _spans WHERE run_id = $run AND start_ns BETWEEN $first AND $last
) k USING (trace_id, span_id)
ORDER BY s.start_ns, s.end_ns, s.span_id
"""

# What a span was given comes before all that happens inside it; the rest comes after.
_GIVEN = ("Key", "Query", "Tools", "Input")


@dataclass(frozen=True)
class PairedSpan:
    span_id: str
    kind: str
    depth: int
    name: str
    preview: str
    texts: dict[str, str]
    withheld: list[str]


class Row(NamedTuple):
    a: PairedSpan | None
    b: PairedSpan | None
    fields: list[str]  # those that differ, if both runs have the span

    @property
    def differs(self) -> bool:
        return self.a is None or self.b is None or bool(self.fields)


class Pair(NamedTuple):
    runs: tuple[dict[str, Any], dict[str, Any]]
    rows: list[Row]
    differing: list[int]
    first: int | None  # the row whose difference came first in time


def pair(store: Snapshot, a: str, b: str) -> Pair:
    kept = store.once("pairs", lambda: functools.lru_cache(_PAIRS_KEPT)(functools.partial(_pair, store)))
    return kept(a, b)


def _pair(store: Snapshot, a: str, b: str) -> Pair:
    (run_a, left), (run_b, right) = _steps(store.holding(a), a), _steps(store.holding(b), b)
    rows = []
    for i, j in _aligned(_signatures(left), _signatures(right)):
        one, other = None if i is None else left[i], None if j is None else right[j]
        rows.append(Row(one, other, _differences(one.texts, other.texts) if one and other else []))
    differing = [place for place, row in enumerate(rows) if row.differs]
    return Pair((run_a, run_b), rows, differing, _first(rows))


def _steps(store: Snapshot, run_id: str) -> tuple[dict[str, Any], list[PairedSpan]]:
    run = store.run(run_id)
    this = {"run": run["run_id"]}
    this |= store.extent(run["run_id"])
    spans = in_tree_order(store.query(_SPANS, this | {"root": run["span_id"]}))
    kept_tools = {digest: _kept_tools(store, digest) for digest in spans["catalogue"].drop_nulls().unique()}
    return run, [
        PairedSpan(
            span_id=span["span_id"],
            kind=span["kind"],
            depth=span["depth"],
            name=span["name"] or "",
            preview=(span["query"] or span["input"] or "")[:100],
            texts=_texts(span, kept_tools),
            withheld=[item["id"] or "an item with no key" for item in span["kept"] or ()],
        )
        for span in spans.iter_rows(named=True)
    ]


def _kept_tools(store: Snapshot, digest: str) -> str:
    """Large definitions are kept in a file. A tool to a line, as those on a span are shown."""
    kept = catalogues.put_back(store.path, {CATALOGUE: digest})
    try:
        lines = [
            json.dumps(tool, ensure_ascii=False, separators=(",", ":"))
            for tool in json.loads(kept[TOOL_DEFINITIONS])
        ]
    except (KeyError, ValueError, TypeError, RecursionError):
        lines = [str(value) for value in kept.values()]
    return "\n".join(lines).encode(errors="replace").decode()


def _texts(span: dict[str, Any], kept_tools: dict[str, str]) -> dict[str, str]:
    """Items are compared without their ids, which many stores make up anew for each run."""
    items = None
    if span["records"] is not None:
        contents = (
            item["content"] or (f"[text not kept: {item['hash']}]" if item["hash"] else item["id"] or "")
            for item in span["records"]
        )
        items = "\n".join(contents) or "[none]"
    texts = {name.capitalize(): span[name] for name in ("key", "query", "input")}
    texts["Tools"] = kept_tools.get(span["catalogue"]) or "\n".join(filter(None, span["tools"] or ())) or None
    texts |= {"Items": items, "Output": span["output"], "Error": span["error"]}
    return {name: text for name, text in texts.items() if text is not None}


def _signatures(steps: list[PairedSpan]) -> list[Hashable]:
    """Roots always match: a rerun is not named as the run that it repeats."""
    return [(step.depth, step.kind, step.name) if step.depth else None for step in steps]


def _differences(one: dict[str, str], other: dict[str, str]) -> list[str]:
    return [name for name in one | other if one.get(name) != other.get(name)]


def _aligned(a: Sequence[Hashable], b: Sequence[Hashable]) -> Iterator[tuple[int | None, int | None]]:
    i = j = 0
    while i < len(a) or j < len(b):
        if i < len(a) and j < len(b) and a[i] == b[j]:
            yield i, j
            i, j = i + 1, j + 1
            continue
        ahead = a[i : i + _WINDOW], b[j : j + _WINDOW]
        blocks = SequenceMatcher(None, *ahead, autojunk=False).get_matching_blocks()
        x = y = 0
        # What follows the last match may match further on, so it is left to the next window.
        for start_a, start_b, size in blocks[:-1] or blocks:
            yield from ((i + n, None) for n in range(x, start_a))
            yield from ((None, j + n) for n in range(y, start_b))
            yield from ((i + start_a + n, j + start_b + n) for n in range(size))
            x, y = start_a + size, start_b + size
        i, j = i + x, j + y


def _first(rows: list[Row]) -> int | None:
    """A span whose result alone differs comes after any difference inside it."""
    found, found_depth = None, -1
    for place, row in enumerate(rows):
        step = row.a or row.b
        assert step is not None
        if step.depth <= found_depth:
            break
        if row.differs and (not row.fields or any(name in _GIVEN for name in row.fields)):
            return place
        if row.differs:
            found, found_depth = place, step.depth
    return found

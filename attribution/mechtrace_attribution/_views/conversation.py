"""A run as a chat: what was said, called, read and saved, a page at a time."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from mechtrace._interface import READ_KINDS, WRITE_KINDS
from mechtrace_attribution._views import run as run_view
from mechtrace_attribution._views.memories import Memories, Memory
from mechtrace_attribution._views.snapshot import Snapshot
from mechtrace_attribution._views.turns import Chat, Span, Turn

_PAGE = 150  # spans
_CLOSING = ("answer", "error")
_COLUMNS = (
    *("row", "span_id", "name", "kind", "depth", "descendants", "start_time"),
    *("failed", "findings", "withheld", "hits"),
)
_THIS_RUN = "run_id = $run AND start_ns BETWEEN $first AND $last"
# A log's turn, or an agent that another one started.
_HEADS = f"""
SELECT span_id, revision IS NULL OR starts_with(name, 'sub-agent') AS is_agent FROM _spans
WHERE {_THIS_RUN} AND kind = 'step' AND is_root IS NOT TRUE AND if(
    revision IS NULL,
    operation = 'invoke_agent' OR openinference_kind = 'AGENT',
    input IS NOT NULL OR starts_with(name, 'sub-agent')
)
"""
_SPANS = f"""
SELECT span_id, tool_name, error, query, source, s.input, s.output, s.attributes,
    k.input AS own_input, k.records
FROM (FROM spans WHERE {_THIS_RUN} AND span_id IN (SELECT unnest($ids::VARCHAR[]))) s
JOIN (SELECT span_id, input, records FROM _spans WHERE {_THIS_RUN}) k USING (span_id)
"""
_HITS = """
SELECT span_id, coalesce(key, ''), content, write_run_id, if(traced, write_span_id, NULL)
FROM reads WHERE run_id = $run AND found AND NOT inferred AND span_id IN (SELECT unnest($ids::VARCHAR[]))
ORDER BY item
"""


class Page(NamedTuple):
    turns: list[Turn]
    rows: tuple[int, int]  # those of the tree that it stands for, the last left out
    earlier: int | None  # a row on the page before
    later: int | None


def page(store: Snapshot, run: dict[str, Any], row: int) -> Page:
    """The page that has this row of the run's tree."""
    this = {"run": run["run_id"]} | store.extent(run["run_id"])
    tree = run_view.tree(store, run["run_id"]).spans.with_row_index("row")
    spoken = list(_spoken(tree, dict(store.query(_HEADS, this).iter_rows())))
    rows = [span["row"] for span in spoken if span["role"] not in _CLOSING]
    starts = [0, *rows[_PAGE::_PAGE], len(tree)]
    number = min(max(bisect_right(starts, row) - 1, 0), len(starts) - 2)
    first, end = starts[number : number + 2]
    spans = [span for span in spoken if first <= span["at"] < end]
    ids = [span["span_id"] for span in spans]
    texts = {one["span_id"]: one for one in store.query(_SPANS, this | {"ids": ids}).iter_rows(named=True)}
    hits = defaultdict(list)
    for span_id, key, content, *write in store.query(_HITS, {"run": run["run_id"], "ids": ids}).iter_rows():
        hits[span_id].append(Memory(content or "", key, *write))
    spans = [span | texts[span["span_id"]] | {"returned": hits[span["span_id"]]} for span in spans]
    has_turns = any(span["role"] == "turn" for span in spoken)
    chat = Chat(
        Memories(store, run["run_id"], run["input"]), spans, has_turns=has_turns, is_resumed=number > 0
    )
    turns = [turn for span in spans for turn in chat.turns(span)]
    return Page(turns, (first, end), first - 1 if number else None, end if end < len(tree) else None)


def _spoken(tree: pl.DataFrame, heads: dict[str, bool]) -> Iterator[Span]:
    """The spans that have a place in the chat, with a `role`, a `level` and the row they stand `at`.

    A run's answer and a step's error stand after all that is inside them.
    """
    calls = (tree["kind"] == "llm").cum_sum().to_list()
    above: list[Span] = []

    def closed(depth: int, at: int) -> Iterator[Span]:
        while above and above[-1]["depth"] >= depth:
            done = above.pop() | {"at": at}
            yield from [done | {"role": "answer"}] * (done["role"] == "run")
            yield from [done | {"role": "error"}] * (done["failed"] and done["kind"] in ("run", "step"))

    for span in tree.select(_COLUMNS).iter_rows(named=True):
        row = span["row"]
        yield from closed(span["depth"], row - 1)
        parent: Span = above[-1] if above else {"kind": None, "level": 0, "role": None}
        own_calls = calls[row + span["descendants"]] - calls[row]
        role: str | None
        if row == 0 and span["kind"] in ("run", "step"):
            role = "run"
        elif span["span_id"] in heads:
            # A server's span may be the run, with the main agent's inside it.
            is_main = parent["kind"] != "tool" and own_calls == calls[-1] > 0
            role = "turn" if not heads[span["span_id"]] else None if is_main else "agent"
        elif span["kind"] == "step":
            role = "agent" if parent["kind"] == "tool" and own_calls else None
        else:
            role = span["kind"] if span["kind"] in ("llm", "tool", *READ_KINDS, *WRITE_KINDS) else None
        # A model that a tool calls is not the one that the user talks to.
        is_inside = parent["role"] == "agent" or (parent["role"] == "tool" and role == "llm")
        above.append(span | {"role": role, "level": parent["level"] + is_inside, "at": row})
        yield from [above[-1]] * (role is not None)
    yield from closed(0, len(tree) - 1)

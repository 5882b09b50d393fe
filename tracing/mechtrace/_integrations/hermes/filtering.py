"""Applies withholding, replacement and a rerun's recording to the items of a read."""

from typing import Any

from mechtrace._capture._capture import UNSET, Item
from mechtrace._capture._content import as_text
from mechtrace._core import _plan, _recorder
from mechtrace._integrations.hermes.spans import Run, Span
from mechtrace._reruns import _quarantined
from mechtrace._reruns._read_filter import ReadFilter, Request


def filter_hits(read: Span, turn: Run, *, replay: bool = True) -> dict[Any, str] | None:
    """Notes on `read` what was done, and gives each key and text that the model gets; None if all of them."""
    plan, live, run = _plan.current(), list(read.items or ()), turn.outer
    rules = (plan.rules if plan else ()) + ((_plan.ReadRule("memory"),) if run and run.held_out else ())
    quarantine = _quarantined.in_force(turn.scope)
    if plan is None and not rules and quarantine is None:
        return None
    request, hits = Request(read.kind, read.key, read.query, read.source or "", ""), live
    if replay and plan is not None:
        # In two steps: a replay keeps its keys only in a dict, which a skill named "memory" makes a record.
        blank: dict[Any, Any] = {}
        _, replayed = ReadFilter(request, (), plan.rerun).filter_hits(
            blank,
            lambda found: live if found is blank else [_item(*hit) for hit in found.items()],
            own_shape=False,
        )
        hits = live if replayed is None else replayed
    read_filter, before = ReadFilter(request, rules, None, quarantine), _records(hits)
    after, kept = read_filter.filter_hits(before, lambda _: hits, own_shape=False)
    read.intervention = read_filter.summary(_recorder.capture())
    if read.items is not None or hits:
        read.items = kept
    return None if after == _records(live) else {r["key"]: as_text(r["content"]) or "" for r in after}


def _item(key: object, content: object) -> Item:
    return Item(key, UNSET if content is None else content)


def _records(items: list[Item]) -> list[dict[str, Any]]:
    return [{"key": item.key, "content": "" if item.content is UNSET else item.content} for item in items]

"""A search whose hits may lie in several scopes and sources, all of which it asked for.

The audit takes a hit of another scope than its read's for a leak. So such a search is recorded as its
own span, with no hits, and then a span for each place that it found something in. Only the hits of
those parts name their scope, which is how a replay tells them from other searches.
"""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import mechtrace as mt
from mechtrace._capture._capture import Item
from mechtrace._capture._content import key_text
from mechtrace._core import _plan
from mechtrace._core._plan import Plan
from mechtrace._core._rerun import Rerun
from mechtrace._integrations._namespaces import Place, placed
from mechtrace._integrations._wrapping import began_with
from mechtrace._reruns import _journal, _replay
from mechtrace._spans._state import Read


class Hit(NamedTuple):
    key: str | None
    content: Any  # text, if it was replayed and is no longer stored
    place: Place
    live: Any = None  # the framework's own object, if the store has this key
    asked_for: bool = True  # if not, and its scope is another, it is a leak


def returned(search: Read, hits: list[Hit]) -> list[Hit]:
    """Records an open search's hits, and gives those that the agent gets; unchanged ones as they were."""
    if (rerun := _plan.rerun()) is not None and rerun.recording is not None:
        hits = _replayed(rerun, search, hits)
    fields = search._fields
    own = Place(fields["scope"], fields["source"], fields.get("namespace", ()))
    with _not_replaying():
        if all(hit.asked_for and hit.place[:2] == own[:2] for hit in hits):
            kept = _filtered(search, dict(enumerate(hits)), named=False)
        else:
            fields["complete"], kept = False, _filtered(search, {}, named=False)
            places: dict[Place, dict[int, Hit]] = {}
            for rank, hit in enumerate(hits):
                place = hit.place if hit.asked_for else own._replace(source=hit.place.source)
                places.setdefault(place, {})[rank] = hit
            for number, (place, ranked) in enumerate(places.items(), 1):
                with placed(mt.memory_read(query=fields["query"]), place) as part:
                    part._fields["refreshes"] = fields.get("refreshes")
                    began_with(part, search, number)  # which keeps a recording's parts together, in order
                    kept |= _filtered(part, ranked, named=True)
    return [kept[rank] for rank in sorted(kept)]


def looked_up(read: Read, hits: list[Hit]) -> list[Hit]:
    """The same for a read by key, which learns from its hit whose item it asked for."""
    hit = hits[0] if hits else Hit(read.key, None, Place(read._fields["scope"], read._fields["source"]))
    live = {"key": hit.key, "content": hit.content} if hits else None
    if hits:
        placed(read, hit.place)
    if (record := read.returned(live)) is live:
        return hits
    return [hit._replace(content=record["content"])] if record else []


def unchanged(hits: list[Hit], before: list[Hit]) -> bool:
    return len(hits) == len(before) and all(hit is old for hit, old in zip(hits, before, strict=True))


def _filtered(read: Read, ranked: Mapping[int, Hit], *, named: bool) -> dict[int, Hit]:
    records = [
        {"key": hit.key, "content": hit.content, "scope": hit.place.scope if named else None, "rank": rank}
        for rank, hit in ranked.items()
    ]
    kept = {}
    for record in read.returned(records):
        hit, content = ranked[record["rank"]], record["content"]
        kept[record["rank"]] = hit if content is hit.content else hit._replace(content=content)
    return kept


@contextlib.contextmanager
def _not_replaying() -> Iterator[None]:
    plan = _plan.current()
    if plan is None or plan.rerun is None or plan.rerun.recording is None:
        yield
        return
    with _plan.following(Plan(plan.rules, dataclasses.replace(plan.rerun, recording=None))):
        yield


def _replayed(rerun: Rerun, search: Read, live: list[Hit]) -> list[Hit]:
    source, query = search._fields["source"], search._fields["query"]
    recorded = _replay.hits_for(rerun, "memory_read", source, None, query, with_parts=True)
    identities = [_replay._identity(Item(hit.key, hit.content)) for hit in live]
    in_parts = [(record["id"], record["hash"]) for record in recorded or () if record["scope"]]
    if in_parts and Counter(in_parts) == Counter(identities):  # parts do not keep the order among places
        return live
    same = dict(zip(identities, live, strict=True))
    gone = [record for record in recorded or () if (record["id"], record["hash"]) not in same]
    if recorded is None or any(record["content"] is None for record in gone):
        _journal.event(rerun, "live_read")
        return live
    by_place = {(key_text(hit.place.scope), key): hit for (key, _), hit in zip(identities, live, strict=True)}
    hits = []
    for record in recorded:
        scope = record["scope"] or search._fields["scope"]
        here, twin = by_place.get((key_text(scope), record["id"])), same.get((record["id"], record["hash"]))
        if here is not None and twin is not None and here.content == twin.content:
            hits.append(here)
        else:
            key, content = (record["id"], record["content"]) if twin is None else twin[:2]
            hits.append(Hit(key, content, Place(scope, record["source"]), here and here.live))
    return hits

"""Gives a rerun the hits and tool results that a stored run had, whatever the store holds now.

A recording is JSON: `reads` has kind, source, key, query and hits for each read, in order, and `tools`
has each call's name, arguments and result. `_tool_gate` reads the rest.
"""

import copy
import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mechtrace._capture import _hits, _reshape
from mechtrace._capture._capture import UNSET, Item
from mechtrace._capture._content import as_text, content_hash
from mechtrace._core import _recorder
from mechtrace._core._rerun import Rerun

Recorded = dict[str, Any]


class AnyRecord(dict[str, Any]):
    """A hit, where no live one shows the store's record type. It answers to each usual field name."""

    def __missing__(self, name: str) -> Any:
        if name in _hits.SKILL_KEY:
            return dict.__getitem__(self, "key") if "key" in self else None
        if name in (*_hits.CONTENT, "description"):
            return dict.__getitem__(self, "content") if "content" in self else None
        raise KeyError(f"{name!r}: a replayed hit has only its key, content and scope")

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None


def hits_for(
    rerun: Rerun, kind: str, source: str, key: object, query: object, *, with_parts: bool = False
) -> list[Recorded] | None:
    """The hits of the same request; for a search in other words, those of the search in its place.

    `with_parts` is for an integration's search, which may have been recorded as a span for each scope.
    """
    capture, reads = _recorder.capture(), load(rerun.recording)["reads"]
    request = [kind, capture.name(source), None if key is None else capture.key(key)]
    alike = [read for read in (_whole_searches(reads) if with_parts else reads) if read["request"] == request]
    in_place = _next_of(rerun, request, alike)
    asked = None if query is None else capture.text(query)
    exact = _next_of(rerun, [*request, asked], [read for read in alike if read["query"] == asked])
    found = exact or in_place
    return None if found is None else found["hits"]


def _whole_searches(reads: list[Recorded]) -> list[Recorded]:
    """A part follows its search, and only its hits name their scope. Each hit is given its source."""
    searches: list[Recorded] = []
    for read in reads:
        kind, source, key = read["request"]
        if kind != "memory_read" or key is not None:
            continue
        hits = [hit | {"source": source} for hit in read["hits"]]
        is_part = hits and all(hit["scope"] for hit in hits)
        if is_part and searches and searches[-1]["query"] == read["query"]:
            searches[-1]["hits"] += hits
        else:
            searches.append(read | {"hits": hits})
    return searches


def tool_result(rerun: Rerun, name: object, arguments: object) -> Any:
    """UNSET unless the run made this very call."""
    capture = _recorder.capture()
    request = [capture.name(name), None if arguments is None else capture.text(arguments)]
    calls = [call for call in load(rerun.recording)["tools"] if call["request"] == request]
    call = _next_of(rerun, request, calls)
    return UNSET if call is None else copy.deepcopy(call["result"])  # the agent may change it


def same(recorded: list[Recorded], live: list[Item]) -> bool:
    return [_recorded_identity(hit) for hit in recorded] == [_identity(hit) for hit in live]


def rebuilt(recorded: list[Recorded], value: Any, live: list[Item], key: object, *, listing: bool) -> Any:
    """The recorded hits, in the shape of the live value. Raises TypeError if their text was not kept."""
    if (inner := _hits.unwrapped(value)) is not value:
        return _reshape.with_field(value, "results", rebuilt(recorded, inner, live, None, listing=listing))
    if key is not None and (value is None or (len(live) == 1 and live[0].content is value)):
        if len(recorded) != 1:
            return [_element(hit, live, listing) for hit in recorded] or None
        return (
            _element(recorded[0], [], listing) if recorded[0]["whole_hash"] else _content(recorded[0], live)
        )
    if isinstance(value, Mapping) and not _hits.is_record(value, listing):
        return {hit["id"]: _content(hit, live) for hit in recorded}
    elements = [_element(hit, live, listing) for hit in recorded]
    if isinstance(value, str):
        return "\n".join(str(_content(hit, live)) for hit in recorded)
    if _hits.is_record(value, listing) and len(elements) <= 1:
        return elements[0] if elements else None
    return _reshape.same_kind(value, elements)


def _element(hit: Recorded, live: list[Item], listing: bool) -> Any:
    for item in live:
        if _identity(item) == _recorded_identity(hit) and item.whole is not UNSET:
            return item.whole[0] if type(item.whole) is list else item.whole
    if not hit["whole_hash"]:
        return hit["id"] if listing else _content(hit, live)
    fields = {"key": hit["id"], "content": _content(hit, live), "scope": hit["scope"]}
    if not live or not _hits.is_record(record := live[0].whole, listing):
        return AnyRecord({name: value for name, value in fields.items() if value is not None})
    places = {
        "key": _hits.key_field(record, listing),
        "content": _hits.content_field(record, listing),
        "scope": "scope" if live[0].scope is not None else None,
    }
    for name, value in fields.items():
        if (place := places[name]) is not None and value is not None:
            record = _reshape.with_field(record, place, value)
    return record


def _content(hit: Recorded, live: list[Item]) -> Any:
    for item in live:
        if _identity(item)[1] == hit["hash"]:
            return None if item.content is UNSET else item.content
    text = hit["content"]
    if text is None and hit["hash"] is not None:
        raise TypeError("the text was not kept")
    if text is None or (live and isinstance(live[0].content, str)):
        return text
    try:
        parsed = json.loads(text)
    except ValueError:
        return text
    # Content that was not text was recorded as canonical JSON.
    return parsed if (live or isinstance(parsed, dict | list)) and as_text(parsed) == text else text


def _identity(item: Item) -> tuple[str | None, str | None]:
    text = None if item.content is UNSET else as_text(item.content)
    key = None if item.key is None else _recorder.capture().key(item.key)
    return key, None if text is None else content_hash(text)


def _recorded_identity(hit: Recorded) -> tuple[str | None, str | None]:
    return hit["id"], hit["hash"]


def _next_of(rerun: Rerun, request: list[Any], answers: list[Recorded]) -> Recorded | None:
    name = json.dumps(request)
    times = rerun.replayed[name] = rerun.replayed.get(name, 0) + 1
    return answers[min(times, len(answers)) - 1] if answers else None


@functools.lru_cache(maxsize=2)
def load(path: str) -> dict[str, list[Any]]:
    return json.loads(Path(path).read_bytes())  # type: ignore[no-any-return]

"""Applies a plan to one read: replays, notes, drops and replaces its hits."""

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mechtrace._capture import _entries, _hits, _reshape
from mechtrace._capture._capture import UNSET, Capture, Item
from mechtrace._capture._content import as_text, hash_key, key_text
from mechtrace._capture._reshape import DROP, KEEP
from mechtrace._core._plan import ReadRule
from mechtrace._core._rerun import Rerun
from mechtrace._reruns import _journal, _replay
from mechtrace._reruns._quarantined import Quarantining
from mechtrace._warnings import warn_once

Find = Callable[[Any], list[Item] | None]
_PARTS = {"skill_read": "body", "skill_list": "description"}


class Request(NamedTuple):
    kind: str
    key: object
    query: object
    source: str
    scope: str


class ReadFilter:
    def __init__(
        self,
        request: Request,
        rules: tuple[ReadRule, ...],
        rerun: Rerun | None,
        quarantine: Quarantining | None = None,
    ) -> None:
        self._request, self._rerun = request, rerun
        self._quarantine = None if request.kind == "skill_list" else quarantine
        self._channel = request.kind.partition("_")[0]
        self._rules = [
            rule
            for rule in rules
            if rule.channel == self._channel
            and rule.part in (None, _PARTS.get(request.kind))
            and rule.source in (None, request.source)
        ]
        self._withheld: list[Item] = []
        self._replaced: list[Item] = []
        self._trimmed: list[Item] = []  # what is left of the hits that lost entries
        self._failed = self._replayed = self._is_quarantined = False

    @property
    def acts(self) -> bool:
        is_rerun = self._rerun and (self._rerun.journal or self._rerun.recording)
        return bool(self._rules or self._quarantine or is_rerun)

    def filter_hits(self, value: Any, find: Find, *, own_shape: bool) -> tuple[Any, list[Item] | None]:
        """What the agent gets, and the hits in it that are as the store gave them. Never raises."""
        if hasattr(value, "__next__") and type(value).__module__ in ("builtins", "itertools"):
            filtered, hits = self.filter_hits(list(value), find, own_shape=own_shape)
            return iter(filtered), hits
        hits = None
        try:
            hits = find(value)
            if self._rerun is not None and self._rerun.recording:
                value, hits = self._recorded(self._rerun, value, hits, find, own_shape)
            if hits is None:
                return self._unknown(value)
            self._note(hits)
            changes = [self._change_to(hit) for hit in hits]
            edits = [edit for edit, _ in changes]
            if all(edit is KEEP for edit in edits):
                return value, hits
            value = self._reshaped(value, hits, edits, find if own_shape else None)
        except Exception as error:
            self._fail(error)
            return value, hits
        for hit, (edit, entries) in zip(hits, changes, strict=True):
            if edit is DROP:
                self._withheld.append(hit)
            elif entries:
                self._withheld += [Item(hit.key, entry, hit.scope) for entry in entries]
                self._trimmed.append(hit._replace(content=edit))
            elif edit is not KEEP:
                self._replaced.append(Item(hit.key, edit))
        return value, [hit for hit, edit in zip(hits, edits, strict=True) if edit is KEEP]

    def summary(self, capture: Capture) -> str | None:
        """The span's record of what was done, or None if the read was as it would have been anyway."""
        if not (self._withheld or self._replaced or self._failed or self._edit_of(self._asked) is DROP):
            return None
        withheld, replaced = capture.records(self._withheld), capture.records(self._replaced)
        more = f',"trimmed":{capture.records(self._trimmed)}' if self._trimmed else ""
        more += ',"quarantined":true' * self._is_quarantined
        return f'{{"withheld":{withheld},"replaced":{replaced},"failed":{json.dumps(self._failed)}{more}}}'

    @property
    def _asked(self) -> Item:
        return Item(self._request.key)

    def _edit_of(self, hit: Item) -> Any:
        return self._change_to(hit)[0]

    def _change_to(self, hit: Item) -> tuple[Any, list[str]]:
        """KEEP, DROP or the new content; and the entries, if it only lacks those."""
        edit, names, scope = KEEP, _names_of(hit) if self._rules else [], self._scope_of(hit)
        entries: list[str] = []
        for rule in self._rules:
            named = [name for name in names if rule.keys is not None and name in rule.keys]
            if rule.scope in (None, scope) and (rule.keys is None or named):
                if rule.entries:
                    entries += rule.entries
                elif not rule.replaces or rule.keys is None:
                    return DROP, []
                else:
                    edit = rule.keys[named[0]]
        if self._quarantine is not None:
            is_whole, listed = self._quarantine.of(hit, self._channel, self._request.source, scope)
            entries += (listed := _among(listed, hit.content))
            self._is_quarantined |= is_whole or bool(listed)
            if is_whole:
                return DROP, []
        if edit is not KEEP or not (entries := _among(entries, hit.content)):
            return edit, []
        left = _entries.without(hit.content, entries)
        return (DROP, []) if left is UNSET else (left, entries)

    def _scope_of(self, hit: Item) -> str:
        return self._request.scope if hit.scope is None else key_text(hit.scope)

    def _reshaped(self, value: Any, hits: list[Item], edits: list[Any], find: Find | None) -> Any:
        if self._request.key is not None and len(hits) == 1 and find is None:
            gives_record = isinstance(edits[0], Mapping) and isinstance(hits[0].content, str)
            if hits[0].content is value or (gives_record and _hits.is_record(value)):
                return None if edits[0] is DROP else edits[0]
        if find is not None:
            return _reshape.own_shape(value, hits, edits, find)
        return _reshape.known_shape(value, edits, listing=self._request.kind == "skill_list")

    def _recorded(
        self, rerun: Rerun, value: Any, hits: list[Item] | None, find: Find, own_shape: bool
    ) -> tuple[Any, list[Item] | None]:
        kind, key, query, source, _ = self._request
        # The first call of `returned` gives every recorded hit, so later pages are empty.
        recorded = [] if self._replayed else _replay.hits_for(rerun, kind, source, key, query)
        if recorded is None:
            _journal.event(rerun, "live_read")
            return value, hits
        self._replayed = True
        if hits is not None and _replay.same(recorded, hits):
            return value, hits
        try:
            if hits is None or own_shape:
                raise TypeError("only known shapes can be built")
            rebuilt = _replay.rebuilt(recorded, value, hits, key, listing=kind == "skill_list")
        except (TypeError, AttributeError):
            _journal.event(rerun, "live_read")
            return value, hits
        return rebuilt, find(rebuilt)

    def _unknown(self, value: Any) -> tuple[Any, list[Item] | None]:
        if self._edit_of(self._asked) is DROP and isinstance(value, _hits.LISTS):
            return _reshape.same_kind(value, []), []
        _, _, _, source, scope = self._request
        if self._rules or (self._quarantine and self._quarantine.at(self._channel, source, scope)):
            self._fail(None)
        elif self._rerun is not None:
            _journal.event(self._rerun, "unfiltered", kind=self._request.kind)
        return value, None

    def _fail(self, error: Exception | None) -> None:
        self._failed = True
        problem = f"nothing could be withheld from what a {self._request.kind} returned: pass items="
        warn_once(problem, error, reassure=False)
        if self._rerun is not None:
            _journal.event(self._rerun, "unfiltered", kind=self._request.kind)

    def _note(self, hits: list[Item]) -> None:
        if self._rerun is not None and self._rerun.journal:
            named = [(names[0], self._scope_of(hit), hit) for hit in hits if (names := _names_of(hit))]
            _journal.items(self._rerun, self._request.kind, self._request.source, named)


def _among(entries: list[str], content: Any) -> list[str]:
    return [entry for entry in dict.fromkeys(entries) if _entries.without(content, [entry]) is not content]


def _names_of(hit: Item) -> list[str]:
    if hit.key is not None:
        return [key_text(hit.key)]
    text = None if hit.content is UNSET else as_text(hit.content)
    return [] if text is None else [hash_key(text), text]

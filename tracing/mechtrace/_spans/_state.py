"""Reads, writes and deletes of memory, skills and session history."""

from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any, ClassVar, TypeVar

from mechtrace import _conventions as names
from mechtrace._capture import _guesses, _hits
from mechtrace._capture._arguments import Signature
from mechtrace._capture._capture import UNSET, Capture, Item
from mechtrace._capture._content import as_text, key_text
from mechtrace._core import _plan
from mechtrace._reruns import _journal, _quarantined
from mechtrace._reruns._read_filter import ReadFilter, Request
from mechtrace._spans._block import Attributes, Block
from mechtrace._warnings import warn_once

T = TypeVar("T")
_HOLDOUT = (_plan.ReadRule("memory"),)


class _StateBlock(Block):
    _located: ClassVar[tuple[str, ...]] = ("key", "scope", "source")

    @property
    def key(self) -> Any:
        key = self._fields.get("key")
        return None if key is UNSET else key

    @key.setter
    def key(self, value: Any) -> None:
        self._fields["key"] = value

    def _name(self, capture: Capture) -> str:
        key = self.key
        return self._kind if key is None else f"{self._kind} {capture.key(key)}"

    def _closing(self, capture: Capture) -> Attributes:
        place = names.fields_of(self._kind)
        attributes: Attributes = {}
        if namespace := self._fields.get("namespace"):
            attributes[names.NAMESPACE] = [capture.name(label) for label in namespace]
        if (scope := self._fields["scope"]) is not None:
            attributes[names.SCOPE] = capture.name(scope)
        if (source := self._fields["source"]) is not None:
            attributes[place.source] = capture.name(source)
        if (key := self.key) is not None:
            attributes[place.key] = capture.key(key)
        return attributes


class Read(_StateBlock):
    """Pass what the store gave through `returned`."""

    _located = (*_StateBlock._located, "query")
    _found: list[Item] | None = None
    _unknown = False
    _read_filter: ReadFilter | None = None

    def returned(self, value: T, *, items: Callable[[T], Any] | None = None) -> T:
        """Records the hits in `value` and gives it back. Use the result in place of `value`.

        `items` maps a value of your own shape to records, a {key: content} dict or (key, content) pairs.
        Several calls, one for each page of results, add up.
        """
        if self._open is None and not _plan.used:
            return value
        items, found = items or self._fields["items"], None
        if (read_filter := self._filter_in_force()) is not None:
            value, found = read_filter.filter_hits(
                value, lambda v: self._hits_in(v, items), own_shape=items is not None
            )
        elif self._open is not None:
            try:
                found = self._hits_in(value, items)
            except Exception as error:
                warn_once(f"the hits of a {self._kind} could not be read", error)
        if self._open is not None:
            if found is None:
                warn_once(f"a {self._kind} returned a {type(value).__name__} of unknown shape: pass items=")
                self._unknown = True
            else:
                self._found = self._found or []
                self._found += map(_frozen, found)
        return value

    def _filter_in_force(self) -> ReadFilter | None:
        if self._read_filter is not None and self._open is not None:
            return self._read_filter
        plan, node = _plan.current(), self._open[2] if self._open else None
        held_out = node and node.run and node.run.held_out and (node.run.open or node.bound)
        quarantine = _quarantined.in_force(node.run.scope if node and node.run else None)
        if plan is None and not held_out and quarantine is None:
            return None
        fields = self._fields
        source, scope = (
            "" if fields[name] is None else key_text(fields[name]) for name in ("source", "scope")
        )
        request = Request(self._kind, self.key, fields.get("query"), source, scope)
        rules = (plan.rules if plan else ()) + (_HOLDOUT if held_out else ())
        read_filter = ReadFilter(request, rules, plan.rerun if plan else None, quarantine)
        self._read_filter = read_filter if read_filter.acts else None
        return self._read_filter

    def _filters(self) -> bool:
        return self._filter_in_force() is not None

    def _filtered(self, values: list[Any]) -> list[Any]:
        if self.key is not None and values and all(isinstance(value, str) for value in values):
            whole = "".join(values)
            filtered = self.returned(whole)
            return values if filtered is whole else [filtered] if filtered else []
        if values and all(isinstance(value, list) for value in values) and self._fields["items"] is None:
            return [self.returned(page) for page in values]
        return self.returned(values) or []

    def _hits_in(self, value: Any, items: Callable[[Any], Any] | None) -> list[Item] | None:
        if items is not None and value is not None:
            value = items(value)
            if self._kind != "skill_list" and not (self.key is not None and isinstance(value, str)):
                return _hits.chosen_hits(value)
        if self._kind == "skill_list":
            return _hits.offered_skills(value)
        if self.key is None or hasattr(value, "__next__") or hasattr(value, "__await__"):
            return _hits.search_hits(value)
        return _hits.keyed_hits(self.key, value)

    def _guess(self, signature: Signature, told: Mapping[str, Any]) -> dict[str, Any]:
        return _guesses.for_read(signature, told, self._kind)

    def _returned(self, value: Any) -> Any:
        filtered = self.returned(value)
        promised_text = (
            isinstance(value, str) and self._decorates is not None and self._decorates.returns_text
        )
        return "" if filtered is None and promised_text else filtered

    def _streamed(self, values: list[Any], whole: bool) -> None:
        if not whole:
            self._fields["complete"] = False
        if self.key is not None and values and all(isinstance(value, str) for value in values):
            self.returned("".join(values))
        elif values or whole:
            self.returned(values)

    def _opening(self, capture: Capture) -> Attributes:
        self._read_filter, query = None, self._fields.get("query")
        return {} if query is None else {names.fields_of(self._kind).query: capture.text(query)}

    def _closing(self, capture: Capture) -> Attributes:
        attributes = super()._closing(capture)
        if self._found is not None and not self._unknown:
            attributes[names.fields_of(self._kind).records] = capture.records(self._found)
        if (read_filter := self._read_filter) is not None and (
            summary := read_filter.summary(capture)
        ) is not None:
            attributes[names.INTERVENTION] = summary
        elif self._fields.get("complete"):
            attributes[names.COMPLETE] = True
        if self._fields.get("frozen"):
            attributes[names.FROZEN] = True
        if self._fields.get("refreshes"):
            attributes[names.REFRESHES] = True
        return attributes


class _Change(_StateBlock):
    _skippable = False

    def _guard(self) -> None:
        if not self._skippable and (rerun := _plan.rerun()) and rerun.read_only:
            _journal.event(rerun, "block_write")
            if rerun.refuses_writes:
                raise _plan.WriteRefused(f"{self._kind} in a `with` block")

    def _stand_in(self) -> Any:
        rerun = _plan.rerun()
        if rerun is None or not rerun.read_only:
            return UNSET
        _journal.event(rerun, "skipped_write")
        return None

    def _closing(self, capture: Capture) -> Attributes:
        attributes, rerun = super()._closing(capture), _plan.rerun()
        if self._fields.get("patch"):
            attributes[names.PATCH] = True
        if self._skippable or self._decorates is not None:
            attributes[names.REPLAYABLE] = "skip"
        if rerun is not None and (rerun.read_only or rerun.undone):
            attributes[names.UNDONE] = True
        return attributes


class Write(_Change):
    """`key` and `content` can be set inside the block, for a store that decides them."""

    _located = (*_StateBlock._located, "content", "retires", "expires_at", "description", "tools")

    @property
    def content(self) -> Any:
        content = self._fields["content"]
        return None if content is UNSET else content

    @content.setter
    def content(self, value: Any) -> None:
        self._fields["content"] = value
        if self._open is not None:
            self._written = _text_now(value)

    _written: object = UNSET

    def _guess(self, signature: Signature, told: Mapping[str, Any]) -> dict[str, Any]:
        return _guesses.for_write(signature, told)

    def _returned(self, value: Any) -> Any:
        if (key_from := self._fields.get("key_from")) is not None and self._stand_in() is UNSET:
            try:
                self.key = key_from(value)
            except Exception as error:
                warn_once("key_from= failed", error)
        return value

    def _opening(self, capture: Capture) -> Attributes:
        self._written = _text_now(self._fields["content"])
        return {}

    def _closing(self, capture: Capture) -> Attributes:
        attributes, fields = super()._closing(capture), self._fields
        attributes[names.fields_of(self._kind).records] = capture.records([Item(self.key, self._written)])
        for name, field in ((names.RETIRES, "retires"), (names.SKILL_TOOLS, "tools")):
            if values := fields.get(field):
                several = isinstance(values, list | tuple | set | frozenset)
                attributes[name] = [capture.key(value) for value in (values if several else [values])]
        if self._kind == "skill_write" and fields.get("description") is not None:
            attributes[names.SKILL_DESCRIPTION] = capture.text(fields["description"])
        if (expiry := _nanoseconds(fields.get("expires_at"))) is not None:
            attributes[names.EXPIRES_AT] = expiry
        return attributes


class Delete(_Change):
    def _guess(self, signature: Signature, told: Mapping[str, Any]) -> dict[str, Any]:
        return _guesses.for_delete(signature, told)

    def _closing(self, capture: Capture) -> Attributes:
        clears = self._kind == "memory_delete" and self._fields["key"] is UNSET
        return super()._closing(capture) | ({names.CLEAR: True} if clears else {})


def _frozen(item: Item) -> Item:
    """The item as it is now: the agent may change a dict or object afterwards."""
    key, content, scope, whole, deleted = item
    return Item(
        key, content if type(content) is str else _text_now(content), scope, _text_now(whole), deleted
    )


def _text_now(value: object) -> object:
    return UNSET if value is UNSET or (text := as_text(value)) is None else text


def _nanoseconds(moment: object) -> int | None:
    if moment is None:
        return None
    try:
        if isinstance(moment, str | date):
            moment = datetime.fromisoformat(str(moment)).timestamp()
        return min(int(float(moment) * 1e9), 2**62)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError, OSError) as error:
        warn_once("expires_at must be a datetime, ISO 8601 text or seconds since 1970", error)
        return None

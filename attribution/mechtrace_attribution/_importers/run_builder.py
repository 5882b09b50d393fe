"""Builds the spans of one imported run. Ids come from the log, so a second import gives the same."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

from mechtrace._interface import Capture, Item, put_attributes
from mechtrace._interface import conventions as names

# Added to a span's detail, so that a scope which the user gave replaces one that was implied.
GIVEN_SCOPE = 100
_CAPTURE = Capture()
BATCH_BYTES = 8 * 2**20
_CALL_KINDS = frozenset({"tool", *names.READ_KINDS, *names.WRITE_KINDS})
_positions = itertools.count()


@dataclass(eq=False)
class Draft:
    """A span in the making. An importer changes it as later lines of the log say more."""

    anchor: str  # what in the log it stands for; unique in the run
    kind: str
    name: str
    start: int
    end: int
    parent: "Draft | None" = None
    texts: dict[str, Any] = field(default_factory=dict)  # payloads, by attribute; secrets get masked
    values: dict[str, Any] = field(default_factory=dict)  # names, numbers and flags, by attribute
    error: str | None = None
    # False while the log does not yet say all about it, so that a later import's copy wins a tie.
    whole: bool = True
    key: str | None = None
    source: str | None = None
    query: str | None = None
    items: Sequence[Item] | None = None  # on a read, None means not observable
    span_id: str | None = None  # in hex, if it is not to be made from the anchor
    # Rises with each step of reading a log, so it orders the spans that end at one time.
    position: int = field(default_factory=_positions.__next__)

    def add_context(self, text: str) -> None:
        """Keeps what the harness told the model in this turn, apart from the user's own words."""
        self.texts.setdefault(names.CONTEXT, []).append(text)

    def reach(self, time: int) -> None:
        self.end, self.position = max(self.end, time), next(_positions)


class RunBuilder:
    def __init__(
        self,
        agent: str,
        revision: int,
        run_id: str,
        scope: str,
        *,
        detail: int = 1,
        scope_given: bool = False,
    ) -> None:
        """Raise an importer's `revision` when its output changes: a re-import then replaces old spans."""
        self._agent, self._revision, self._detail = agent, revision, 2 * detail + GIVEN_SCOPE * scope_given
        self.run_id, self._scope = run_id, scope
        self._drafts: dict[str, Draft] = {}
        self._left_out: set[Draft] = set()
        self.root = Draft("run", "run", agent, 0, 0)
        self.has_root = True
        self.incomplete = False
        self.labels: dict[str, str] = {}
        # True if the log does not say when its calls were made, and so where they stand among other runs'.
        self.guessed_times = False

    @property
    def trace_id(self) -> str:
        return self._id("", 16).hex()

    @property
    def drafts(self) -> list[Draft]:
        return [draft for draft in self._drafts.values() if draft not in self._left_out]

    def span_id(self, anchor: str) -> str:
        return self._id(anchor, 8).hex()

    def leave_out(self, drafts: Iterable[Draft]) -> None:
        self._left_out.update(drafts)

    def withdraw(self, span_id: str, revision: int, time: int) -> None:
        """A store deletes no span, but an empty step of a higher revision can take its place."""
        blank = self.add(f"withdrawn:{span_id}", "step", "withdrawn copy", self.root, time)
        blank.span_id, blank.values[names.REVISION] = span_id, revision

    def add(self, anchor: str, kind: str, name: str, parent: Draft | None, start: int, end: int = 0) -> Draft:
        if anchor in self._drafts:
            anchor = f"{anchor}#{len(self._drafts)}"
        draft = self._drafts[anchor] = Draft(anchor, kind, name, start, max(start, end), parent)
        return draft

    def tool_call(self, anchor: str, name: str, arguments: Any, parent: Draft, start: int) -> Draft:
        call = self.add(f"call:{anchor}", "tool", name or "tool", parent, start)
        call.values |= {names.TOOL_NAME: call.name, names.TOOL_CALL_ID: anchor}
        call.texts[names.TOOL_ARGUMENTS] = arguments
        call.whole = False
        return call

    def batches(self) -> Iterator[TracesData]:
        drafts = self.drafts
        _break_ties(drafts)
        if drafts and self.has_root:
            self._close_root(drafts)
            drafts.append(self.root)
        batch, size = self._new_batch(), 0
        for draft in drafts:
            span = batch.resource_spans[0].scope_spans[0].spans.add()
            self._fill(span, draft)
            size += span.ByteSize()
            if size > BATCH_BYTES or draft is drafts[-1]:
                yield batch
                batch, size = self._new_batch(), 0

    def _close_root(self, drafts: list[Draft]) -> None:
        root = self.root
        root.start = min(root.start or drafts[0].start, *(draft.start for draft in drafts))
        root.reach(max(draft.end for draft in drafts))
        root.whole = not self.incomplete
        if labels := self.labels | ({"times": "not logged"} if self.guessed_times else {}):
            root.texts[names.LABELS] = labels
        root.values |= {
            names.RUN_READS: sum(draft.kind in names.READ_KINDS for draft in drafts),
            names.RUN_WRITES: sum(draft.kind in names.WRITE_KINDS for draft in drafts),
            names.RUN_INCOMPLETE: self.incomplete or None,
        }

    def _new_batch(self) -> TracesData:
        batch = TracesData()
        group = batch.resource_spans.add()
        put_attributes(group.resource.attributes, {"service.name": self._agent})
        if self.guessed_times:  # a clock of its own, so that it overlaps every other such run
            put_attributes(group.resource.attributes, {"service.instance.id": self.trace_id})
        group.scope_spans.add().scope.name = "mechtrace.import"
        return batch

    def _id(self, anchor: str, size: int) -> bytes:
        text = "\n".join((self._agent, self.run_id, anchor))
        return hashlib.sha256(text.encode(errors="backslashreplace")).digest()[:size]

    def _fill(self, span: Any, draft: Draft) -> None:
        span.trace_id, span.span_id = (
            self._id("", 16),
            bytes.fromhex(draft.span_id or self.span_id(draft.anchor)),
        )
        if draft.parent is not None:
            span.parent_span_id = self._id(draft.parent.anchor, 8)
        span.name = _CAPTURE.name(draft.name)
        span.start_time_unix_nano, span.end_time_unix_nano = draft.start, draft.end
        if draft.error is not None:
            span.status.code, span.status.message = (
                Status.STATUS_CODE_ERROR,
                _CAPTURE.text(draft.error[:2000]),
            )
        values = {
            names.KIND: draft.kind,
            names.OPERATION: names.OPERATIONS.get(draft.kind),
            names.RUN_ID: self.run_id or None,
            names.RUN_SCOPE: self._scope if self.run_id else None,
            names.REVISION: self._revision,
            names.DETAIL: self._detail + draft.whole,
        } | draft.values
        texts = dict(draft.texts)
        # Keeps it out of its scope's history. A mapping may yet make an ordinary call a read or a write.
        if self.guessed_times and draft.kind in _CALL_KINDS:
            values[names.SCOPE_UNSURE] = True
        if draft.kind in names.READ_KINDS | names.WRITE_KINDS:
            fields = names.fields_of(draft.kind)
            values |= {fields.key: draft.key, fields.source: draft.source}
            texts[fields.query] = draft.query
            if draft.items is not None:
                put_attributes(span.attributes, {fields.records: _CAPTURE.records(draft.items)})
        put_attributes(
            span.attributes, {k: _CAPTURE.name(v) if type(v) is str else v for k, v in values.items()}
        )
        put_attributes(
            span.attributes, {k: _CAPTURE.text(v) for k, v in texts.items() if v not in (None, "")}
        )


def _break_ties(drafts: list[Draft]) -> None:
    """Moves calls that end at one time a nanosecond apart, since the audit knows no order but time's."""
    last = 0
    calls = (draft for draft in drafts if draft.whole and draft.kind in _CALL_KINDS)
    for call in sorted(calls, key=lambda call: (call.end, call.position)):
        last = max(call.end, last + 1)
        call.start, call.end = last if call.start == call.end else call.start, last
        parent = call.parent
        while parent is not None and parent.end < last and parent.kind not in _CALL_KINDS:
            parent.end, parent = last, parent.parent

"""Attaches findings to the spans at fault, in place of those that an earlier export attached."""

from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from mechtrace._interface import put_attributes
from mechtrace_attribution._audit.results import Results

_EVENT = "mechtrace.finding"
_KINDS = "mechtrace.findings"
_CONFIRMED = "mechtrace.findings.confirmed"

_FINDINGS = """
SELECT id, kind, cause, evidence, severity, active, scope, channel, key, message, advice FROM findings
"""
_AT_FAULT = """
SELECT trace_id || span_id, list(DISTINCT finding_id ORDER BY finding_id)
FROM evidence WHERE at_fault GROUP BY ALL
"""


class Findings:
    def __init__(self, analysis: Results) -> None:
        self._findings = analysis.query(_FINDINGS).rows_by_key(
            "id", named=True, include_key=True, unique=True
        )
        self._at_fault: dict[str, list[str]] = dict(analysis.query(_AT_FAULT).iter_rows())
        self.attached: set[str] = set()

    def attach_to(self, span: Span) -> None:
        if span.events:
            _remove(span.events, "name", (_EVENT,))
            _remove(span.attributes, "key", (_KINDS, _CONFIRMED))
        ids = self._at_fault.get((span.trace_id + span.span_id).hex())
        if ids is None:
            return
        self.attached.update(ids)
        findings = [self._findings[one] for one in ids]
        for finding in findings:
            event = span.events.add(name=_EVENT, time_unix_nano=span.end_time_unix_nano)
            put_attributes(event.attributes, {f"{_EVENT}.{name}": value for name, value in finding.items()})
        kinds = sorted({finding["kind"] for finding in findings})
        confirmed = [finding["id"] for finding in findings if finding["evidence"] == "confirmed"]
        put_attributes(span.attributes, {_KINDS: kinds, _CONFIRMED: confirmed or None})


def _remove(items: Any, field: str, values: tuple[str, ...]) -> None:
    for position in reversed(range(len(items))):
        if getattr(items[position], field) in values:
            del items[position]

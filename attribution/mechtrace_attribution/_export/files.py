"""Writes OTLP files in the two forms of the OpenTelemetry Collector's file exporter."""

import base64
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._export.batches import message_of
from mechtrace_attribution._export.restore import Restored
from mechtrace_attribution._importers.otlp import BINARY_SUFFIXES

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


class FileTarget:
    def __init__(self, path: Path) -> None:
        self._path, self.name = path, str(path)
        suffix = path.suffix.lower()
        if suffix not in (*_JSON_SUFFIXES, *BINARY_SUFFIXES):
            raise MechtraceError(
                f"{path}: end the name in .jsonl for OTLP JSON Lines or .pb for protobuf, "
                "or name a collector with --endpoint"
            )
        self._encode: Callable[[TracesData], bytes] = _json_line if suffix in _JSON_SUFFIXES else _framed

    def deliver(self, batches: Iterable[list[Restored]]) -> int:
        """The file appears whole or not at all. Returns the number of spans."""
        draft = self._path.with_name(f".{os.urandom(4).hex()}.draft")
        spans = 0
        try:
            file = draft.open("xb")
            try:
                with file:
                    for batch in batches:
                        file.write(self._encode(message_of(batch)))
                        spans += len(batch)
                draft.replace(self._path)
            finally:
                draft.unlink(missing_ok=True)
        except OSError as error:
            raise MechtraceError(f"cannot write {self._path}: {error.strerror or error}") from None
        return spans


def _framed(message: TracesData) -> bytes:
    payload = message.SerializeToString()
    return len(payload).to_bytes(4) + payload


def _json_line(message: TracesData) -> bytes:
    document = MessageToDict(message, use_integers_for_enums=True)
    libraries = (library for group in document["resourceSpans"] for library in group["scopeSpans"])
    for span in (span for library in libraries for span in library["spans"]):
        for holder in (span, *span.get("links", ())):
            for name in holder.keys() & {"traceId", "spanId", "parentSpanId"}:
                holder[name] = base64.b64decode(holder[name]).hex()
    return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"

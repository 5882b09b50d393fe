"""Takes the body of an OTLP export request into the inbox, whichever transport brought it."""

import gzip
import io
import itertools
import json
import logging
import re
import threading
import zlib
from collections.abc import Callable
from pathlib import Path

from google.protobuf.message import DecodeError
from google.rpc import code_pb2
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from mechtrace._interface import InboxWriter
from mechtrace_attribution._importers.masking import mask_batch
from mechtrace_attribution._importers.otlp import Flaw, from_json
from mechtrace_attribution._receiver import sizes
from mechtrace_attribution._receiver.ingester import Ingester

MAX_BODY = 64 * 2**20
MAX_SPAN = 32 * 2**20

_LIGHT_JSON = 2**20
_NOT_OTLP = "the body is not an OTLP trace export, or is nested too deeply"
_TOO_LARGE = f"is over the limit of {MAX_SPAN // 2**20} MiB for one span"
_NOT_TRACES = re.compile(rb'\s*\{\s*"(?!resource_?[sS]pans)(\w{1,40})"')
_RPC_CODES = {
    401: code_pb2.UNAUTHENTICATED,
    403: code_pb2.PERMISSION_DENIED,
    404: code_pb2.UNIMPLEMENTED,
    405: code_pb2.UNIMPLEMENTED,
    408: code_pb2.DEADLINE_EXCEEDED,
    413: code_pb2.RESOURCE_EXHAUSTED,
    503: code_pb2.UNAVAILABLE,
}

_log = logging.getLogger("mechtrace")


class Refusal(Exception):
    """Nothing of the request was kept. `status` is for HTTP, and `code` for gRPC."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, _RPC_CODES.get(status, code_pb2.INVALID_ARGUMENT)


def check_size(size: int, what: str = "the body") -> None:
    if size > MAX_BODY:
        raise Refusal(413, f"{what} is over the limit of {MAX_BODY // 2**20} MiB: send smaller batches")


class Receiver:
    """Threads may share it."""

    def __init__(self, store: Path, *, ingests: bool = False, masks: bool = True) -> None:
        self._masks = masks
        self._writer = InboxWriter(store)
        self._ingester = Ingester(self._writer) if ingests else None
        self._heavy = threading.Lock()
        self._failing = False

    def accept(self, body: bytes, *, is_json: bool = False, encoding: str = "") -> ExportTraceServiceResponse:
        """Returns only when the spans are in the inbox, where a kill cannot lose them."""
        body = _decompressed(body, encoding)
        try:
            if len(body) <= _LIGHT_JSON if is_json else sizes.is_surely_light(body):
                return self._take(body, is_json)
            with self._heavy:  # one at a time, for their memory; the GIL allows no more anyway
                if not is_json:
                    _check_protobuf(body)
                return self._take(body, is_json)
        except sizes.TooMuch as error:
            raise Refusal(413, f"{error}: send smaller batches") from None

    def close(self) -> None:
        if self._ingester is not None:
            self._ingester.stop()
        self._writer.close()

    def _take(self, body: bytes, is_json: bool) -> ExportTraceServiceResponse:
        payload, rejected = _from_json(body) if is_json else (body, [])
        try:
            # JSON too is parsed from its bytes, so that whatever is acknowledged can be ingested.
            batch = TracesData.FromString(payload)
        except DecodeError:
            raise Refusal(400, _NOT_OTLP) from None
        kept, invalid, example = _drop_invalid(batch, _is_valid if len(payload) <= MAX_SPAN else _fits_too)
        if kept:
            is_masked = self._masks and mask_batch(batch)
            self._append(batch.SerializeToString() if invalid or is_masked else payload)
        response = ExportTraceServiceResponse()
        if rejected or invalid:
            response.partial_success.rejected_spans = len(rejected) + invalid
            response.partial_success.error_message = example or rejected[0].message
        elif is_json and not kept and (other := _NOT_TRACES.match(body)):
            # The specification has unknown fields ignored, and this is its way to warn.
            response.partial_success.error_message = (
                f"nothing was stored: {other[1].decode()} is not resourceSpans"
            )
        return response

    def _append(self, payload: bytes) -> None:
        try:
            self._writer.append(payload)
        except OSError as error:
            if not self._failing:
                _log.warning("Cannot write to the store, so clients are told to retry: %s", error)
            self._failing = True
            raise Refusal(503, f"cannot write to the store: {error.strerror or error}") from None
        self._failing = False
        if self._ingester is not None:
            self._ingester.arrived(len(payload))


def _decompressed(body: bytes, encoding: str) -> bytes:
    try:
        if encoding in ("gzip", "x-gzip"):
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MAX_BODY + 1)
        elif encoding == "deflate":
            stream = zlib.decompressobj()
            body = stream.decompress(body, MAX_BODY + 1)
            if not stream.eof and len(body) <= MAX_BODY:
                raise EOFError("it ends too soon")
        elif encoding not in ("", "identity"):
            raise Refusal(415, f"Content-Encoding {encoding[:40]!r} is not supported: use gzip or none")
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(400, f"the body is not valid {encoding}: {error}") from None
    check_size(len(body), "the decompressed body")
    return body


def _check_protobuf(body: bytes) -> None:
    try:
        sizes.check_protobuf(body)
    except ValueError:
        raise Refusal(400, _NOT_OTLP) from None


def _from_json(body: bytes) -> tuple[bytes, list[Flaw]]:
    try:
        text = body.decode(json.detect_encoding(body), "surrogatepass")
        sizes.check_json(text)
        document = json.loads(text or "{}")
    except RecursionError:
        raise Refusal(400, "the JSON is nested too deeply") from None
    except ValueError as error:
        raise Refusal(400, f"the body is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise Refusal(400, "the body must be one JSON object, with resourceSpans")
    sizes.check_document(document)
    flaws: list[Flaw] = []
    payload = b"".join(batch.SerializeToString() for batch in from_json(document, flaws))
    if fatal := next((flaw for flaw in flaws if not flaw.only_one_span), None):
        raise Refusal(400, fatal.message)
    return payload, flaws


def _drop_invalid(batch: TracesData, is_valid: Callable[[Span], bool]) -> tuple[int, int, str]:
    """How many spans were kept, how many dropped, and why one of them was."""
    kept, dropped, example = 0, 0, ""
    for group in batch.resource_spans:
        for library in group.scope_spans:
            spans = library.spans
            if kept + dropped + len(spans) > sizes.MAX_SPANS:
                raise sizes.TooMuch(sizes.TOO_MANY_SPANS)
            if (first := next(itertools.filterfalse(is_valid, spans), None)) is not None:
                why = _TOO_LARGE if _is_valid(first) else "lacks a valid trace id, span id or start time"
                example = f"span {first.name[:60]!r} {why}"
                valid = list(filter(is_valid, spans))
                dropped += len(spans) - len(valid)
                del spans[:]
                spans.extend(valid)
            kept += len(spans)
    return kept, dropped, example


def _fits_too(span: Span) -> bool:
    return _is_valid(span) and span.ByteSize() <= MAX_SPAN


def _is_valid(span: Span) -> bool:
    trace_id, span_id = span.trace_id, span.span_id
    sized = len(trace_id) == 16 and len(span_id) == 8
    return sized and any(trace_id) and any(span_id) and span.start_time_unix_nano > 0

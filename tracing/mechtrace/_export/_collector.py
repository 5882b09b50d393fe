"""Sends spans to an OTLP collector from a background thread.

The stock batch processor drops most of a burst, and waits half a minute at exit for a collector
that is down. This queue is deep, and `flush` waits only while the collector is taking spans.
"""

import _thread
import ipaddress
import multiprocessing.util
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import context as otel
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from mechtrace._export._otlp import export_request
from mechtrace._warnings import warn_once

_MAX_QUEUED_BYTES = 512 * 2**20
_MAX_BATCH_BYTES = 2 * 2**20  # a gRPC server takes 4 MiB by default
_MAX_BATCH_SPANS = 512
_SEND_EVERY = 1.0
_PATIENCE = 3.0

_Batch = list[tuple[ReadableSpan, bytes]]


@dataclass(frozen=True)
class Collector:
    endpoint: str | None  # None leaves it to the OTEL_* variables
    grpc: bool

    @staticmethod
    def configured(endpoint: str | None, protocol: str | None) -> "Collector | None":
        if endpoint is None and (
            not otlp_variable("ENDPOINT") or os.environ.get("OTEL_TRACES_EXPORTER") == "none"
        ):
            return None
        if protocol not in (None, "grpc", "http/protobuf"):
            raise ValueError(f"otlp_protocol must be 'grpc' or 'http/protobuf', not {protocol!r}")
        protocol = protocol or otlp_variable("PROTOCOL")
        address = (endpoint or otlp_variable("ENDPOINT")).rstrip("/")
        grpc = protocol == "grpc" or (not protocol and address.endswith(":4317"))
        if endpoint is not None:
            endpoint = with_scheme(endpoint, grpc)
        if endpoint is not None and not grpc and not urlsplit(endpoint).path.strip("/"):
            endpoint = f"{endpoint.rstrip('/')}/v1/traces"
        return Collector(endpoint, grpc)

    def exporter(self) -> SpanExporter:
        if self.grpc:
            from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

            address, insecure = self.endpoint or otlp_variable("ENDPOINT"), _insecure()
            scheme = urlsplit(address).scheme
            if plaintext := scheme != "https" and (scheme == "http" if insecure is None else insecure):
                warn_of_plaintext(address)
            return over_grpc.OTLPSpanExporter(endpoint=self.endpoint, insecure=plaintext)
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        return over_http.OTLPSpanExporter(endpoint=self.endpoint)


def with_scheme(address: str, grpc: bool) -> str:
    """A bare host:port is plaintext, unless it is for gRPC and the INSECURE variable forbids that."""
    if "://" in address:
        return address
    return f"https://{address}" if grpc and _insecure() is False else f"http://{address}"


def warn_of_plaintext(url: str) -> None:
    """Warns that gRPC without TLS leaves this machine, unless the INSECURE variable allows it."""
    if not _insecure() and not _is_loopback(host := urlsplit(url).hostname or ""):
        warn_once(
            f"spans go to {host} without TLS. Give an https:// endpoint, or set "
            "OTEL_EXPORTER_OTLP_INSECURE=true if that is intended",
            reassure=False,
        )


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _insecure() -> bool | None:
    """None if it is unset. As OpenTelemetry specifies, any word but "true" is false."""
    return word.lower() == "true" if (word := otlp_variable("INSECURE")) else None


def otlp_variable(name: str) -> str:
    specific, general = f"OTEL_EXPORTER_OTLP_TRACES_{name}", f"OTEL_EXPORTER_OTLP_{name}"
    return (os.environ.get(specific) or os.environ.get(general) or "").strip()


def _sender_of_encoded(exporter: Any) -> Callable[[_Batch], bool] | None:
    """Spares a stock exporter encoding each span again. It has no public way; None if this one is gone."""
    if hasattr(exporter, "_translate_data"):
        exporter._translate_data = export_request
        return lambda batch: exporter.export(batch) is SpanExportResult.SUCCESS
    if hasattr(getattr(exporter, "_client", None), "export"):
        return lambda batch: exporter._client.export(export_request(batch).SerializeToString()).success
    return None


class ExportQueue:
    """Belongs to one process: a forked child makes a new one."""

    def __init__(self, collector: Collector) -> None:
        self._exporter = collector.exporter()
        self._send_encoded = _sender_of_encoded(self._exporter)
        self._lock = _thread.RLock()  # the one that gevent puts in `threading` can hang between threads
        self._changed = threading.Condition(self._lock)
        self._queue: deque[tuple[ReadableSpan, bytes]] = deque()
        self._queued_bytes = 0
        self._added = self._settled = self._delivered = self._flushing = 0
        self._stalled = self._closed = False
        threading.Thread(target=self._send_forever, name="mechtrace-export", daemon=True).start()
        # multiprocessing's children skip atexit, and run these instead.
        multiprocessing.util.Finalize(None, self.flush, exitpriority=0)

    def add(self, span: ReadableSpan, encoded: bytes) -> None:
        size = len(encoded)
        if self._send_encoded is not None:
            span._attributes = None  # so that a long queue does not hold each text twice
        with self._lock:
            if self._queued_bytes + size > _MAX_QUEUED_BYTES:
                warn_once("the collector is not keeping up, so some spans are not exported")
                return
            self._queue.append((span, encoded))
            self._queued_bytes += size
            self._added += 1
            if len(self._queue) == _MAX_BATCH_SPANS:
                self._changed.notify_all()

    def flush(self) -> bool:
        """Waits for the spans queued so far. True if every span ever queued was delivered."""
        with self._changed:
            goal, delivered, progress_at = self._added, self._delivered, time.monotonic()
            self._flushing = goal
            self._changed.notify_all()
            while self._settled < goal and not self._stalled:
                self._changed.wait(0.1)
                if self._delivered > delivered:
                    delivered, progress_at = self._delivered, time.monotonic()
                elif time.monotonic() - progress_at > _PATIENCE:
                    self._stalled = True  # later flushes return at once, until it answers again
                    warn_once("the collector does not answer, so some spans may not be exported")
            return self._delivered >= goal

    def close(self) -> None:
        self.flush()
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _send_forever(self) -> None:
        # Keeps an instrumented HTTP or gRPC client from tracing these requests.
        key = getattr(otel, "_SUPPRESS_INSTRUMENTATION_KEY", "suppress_instrumentation")
        otel.attach(otel.set_value(key, True))
        while not self._closed:
            if batch := self._next_batch():
                self._send(batch)
        self._exporter.shutdown()

    def _next_batch(self) -> _Batch:
        with self._changed:
            if len(self._queue) < _MAX_BATCH_SPANS and self._settled >= self._flushing:
                self._changed.wait(_SEND_EVERY)
            batch: _Batch = []
            room = _MAX_BATCH_BYTES
            while self._queue and len(batch) < _MAX_BATCH_SPANS:
                if (size := len(self._queue[0][1])) > room and batch:
                    break
                batch.append(self._queue.popleft())
                room -= size
                self._queued_bytes -= size
            return batch

    def _send(self, batch: _Batch) -> None:
        try:
            if self._send_encoded is not None:
                sent = self._send_encoded(batch)
            else:
                sent = self._exporter.export([span for span, _ in batch]) is SpanExportResult.SUCCESS
        except Exception as error:
            warn_once("exporting spans failed", error)
            sent = False
        with self._changed:
            self._settled += len(batch)
            if sent:
                self._delivered += len(batch)
                self._stalled = False
            self._changed.notify_all()

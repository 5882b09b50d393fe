"""Sends batches to a collector, with retries.

The stock exporters take only the SDK's own span objects, and report neither the cause of a failure
nor a partial success.
"""

import contextlib
import logging
import os
import random
import re
import time
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.util.re import parse_env_headers

from mechtrace._interface import Collector, otlp_variable, warn_of_plaintext, with_scheme
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._export.batches import message_of
from mechtrace_attribution._export.restore import Restored
from mechtrace_attribution._export.transports import Failure, OverGrpc, OverHttp, TooLarge, TryAgain

_BACKOFF = (0.5, 1.0, 2.0, 4.0, 8.0)
_LONGEST_WAIT = 300

_log = logging.getLogger("mechtrace")


class CollectorTarget:
    def __init__(self, endpoint: str | None, protocol: str | None, headers: Mapping[str, str]) -> None:
        if protocol not in (None, "grpc", "http/protobuf"):
            raise MechtraceError(f"the protocol is grpc or http/protobuf, not {protocol!r}")
        try:
            collector = Collector.configured(endpoint and endpoint.strip(), protocol)
            if collector is None:
                raise MechtraceError(
                    "name a file to write, or a collector with --endpoint or OTEL_EXPORTER_OTLP_ENDPOINT"
                )
            self._url, self._grpc = collector.endpoint or _configured_url(collector.grpc), collector.grpc
            address = urlsplit(self._url)
            if address.scheme not in ("http", "https") or not address.hostname or address.port == 0:
                raise ValueError
        except ValueError:
            raise MechtraceError("the endpoint must be a URL such as http://localhost:4318") from None
        self.name = address._replace(netloc=address.netloc.rpartition("@")[2], query="").geturl()
        self._headers = _checked({**parse_env_headers(otlp_variable("HEADERS"), liberal=True), **headers})
        if self._grpc and address.scheme == "http":
            warn_of_plaintext(self._url)
        self._taken = self._rejected = 0
        self._why = ""

    def deliver(self, batches: Iterable[list[Restored]]) -> int:
        """Returns the number of spans, if the collector took them all."""
        try:
            transport = (OverGrpc if self._grpc else OverHttp)(self._url, self._headers)
            with contextlib.closing(transport):
                for batch in batches:
                    self._send(transport, batch)
        except (Failure, OSError) as error:
            raise MechtraceError(
                f"cannot export to {self.name}: {error}. It had taken {self._taken:,} spans"
            ) from None
        if self._rejected:
            total = self._taken + self._rejected
            raise MechtraceError(f"{self.name} rejected {self._rejected:,} of {total:,} spans: {self._why}")
        return self._taken

    def _send(self, transport: OverHttp | OverGrpc, batch: list[Restored]) -> None:
        try:
            partial = self._retried(transport, message_of(batch).SerializeToString()).partial_success
            rejected, why = partial.rejected_spans, partial.error_message[:300]
        except TooLarge as error:
            if half := len(batch) // 2:
                self._send(transport, batch[:half])
                self._send(transport, batch[half:])
                return
            rejected, why = 1, f"span {batch[0][1].span_id.hex()} is too large for it ({error})"
        self._taken += len(batch) - rejected
        self._rejected += rejected
        if rejected:
            self._why = why or "it gave no reason"
        elif why:
            _log.warning("%s warns: %r", self.name, why)

    def _retried(self, transport: OverHttp | OverGrpc, payload: bytes) -> ExportTraceServiceResponse:
        for backoff in _BACKOFF:
            try:
                return transport.send(payload)
            except TryAgain as error:
                delay = max(error.delay or 0, backoff * random.uniform(0.8, 1.2))
                if delay > _LONGEST_WAIT:
                    raise Failure(f"{error}, and it asks for a wait of {delay:,.0f} s") from None
                _log.warning("%s: %r. Trying again in %.1f s.", self.name, str(error), delay)
                time.sleep(delay)
        return transport.send(payload)


def _configured_url(grpc: bool) -> str:
    url = with_scheme(otlp_variable("ENDPOINT"), grpc)
    is_whole = grpc or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    return url if is_whole else f"{url.rstrip('/')}/v1/traces"


def _checked(headers: dict[str, str]) -> dict[str, str]:
    cleaned = {name.strip().lower(): value.strip() for name, value in headers.items()}
    for name, value in cleaned.items():
        if not (re.fullmatch("[0-9a-z_.-]+", name) and value.isascii() and value.isprintable()):
            raise MechtraceError(
                "a header's name must be letters, digits, '-', '_' and '.', and its value printable ASCII"
            )
    return cleaned

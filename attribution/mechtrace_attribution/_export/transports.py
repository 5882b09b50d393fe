"""One attempt to send a batch, over HTTP or gRPC, and what the specification says its failure means."""

import contextlib
import email.utils
import gzip
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from mechtrace._interface import otlp_variable

_PROTOBUF = "application/x-protobuf"
_TIMEOUT = 30
_RETRY_STATUSES = (429, 502, 503, 504)
_RETRY_CODES = ("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED", "OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS")


class Failure(Exception):
    """The batch was not taken, and must not be sent again."""


class TooLarge(Failure):
    pass


class TryAgain(Failure):
    def __init__(self, message: str, delay: float | None = None) -> None:
        super().__init__(message)
        self.delay = delay


class OverHttp:
    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self._url, self._gzip = url, otlp_variable("COMPRESSION").lower() == "gzip"
        self._session = requests.Session()
        self._session.headers.update(headers | {"content-type": _PROTOBUF})
        if self._gzip:
            self._session.headers["content-encoding"] = "gzip"
        if certificate := otlp_variable("CLIENT_CERTIFICATE"):
            self._session.cert = (certificate, otlp_variable("CLIENT_KEY") or certificate)

    def send(self, payload: bytes) -> ExportTraceServiceResponse:
        try:
            reply = self._session.post(
                self._url,
                gzip.compress(payload, 3) if self._gzip else payload,
                timeout=_TIMEOUT,
                allow_redirects=False,
                verify=otlp_variable("CERTIFICATE") or True,
            )
        except OSError as error:
            passing = isinstance(error, requests.ConnectionError | requests.Timeout)
            kind = TryAgain if passing and not isinstance(error, requests.exceptions.SSLError) else Failure
            raise kind(_root_cause(error)) from None
        response, status = ExportTraceServiceResponse(), Status()
        if 200 <= reply.status_code < 300:
            if "html" in reply.headers.get("content-type", ""):
                raise Failure("it answered with a web page, not as an OTLP collector")
            _read_into(response, reply)
            return response
        _read_into(status, reply)
        plain = reply.text if reply.headers.get("content-type", "").startswith("text/plain") else ""
        message = f"HTTP {reply.status_code}: {(status.message or plain.strip() or reply.reason)[:300]}"
        if reply.status_code in _RETRY_STATUSES:
            raise TryAgain(message, _seconds(reply.headers.get("retry-after", "")))
        raise (TooLarge if reply.status_code == 413 else Failure)(message)

    def close(self) -> None:
        self._session.close()


class OverGrpc:
    def __init__(self, url: str, headers: dict[str, str]) -> None:
        address = urlsplit(url)
        compression = grpc.Compression.Gzip if otlp_variable("COMPRESSION").lower() == "gzip" else None
        if address.scheme == "https":
            files = map(otlp_variable, ("CERTIFICATE", "CLIENT_KEY", "CLIENT_CERTIFICATE"))
            keys = grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in files))
            self._channel = grpc.secure_channel(address.netloc, keys, compression=compression)
        else:
            self._channel = grpc.insecure_channel(address.netloc, compression=compression)
        self._headers = tuple(headers.items())
        self._export = self._channel.unary_unary(
            "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
            response_deserializer=ExportTraceServiceResponse.FromString,
        )

    def send(self, payload: bytes) -> ExportTraceServiceResponse:
        try:
            response: ExportTraceServiceResponse = self._export(payload, _TIMEOUT, self._headers)
        except grpc.RpcError as error:
            code, delay = error.code().name, _retry_delay(error)
            message = f"gRPC {code}: {(error.details() or '')[:300]}"
            # Rust's servers say OUT_OF_RANGE for a message that is too large.
            if code in ("RESOURCE_EXHAUSTED", "OUT_OF_RANGE") and delay is None and "large" in message:
                raise TooLarge(message) from None
            if code in _RETRY_CODES or (code == "RESOURCE_EXHAUSTED" and delay is not None):
                raise TryAgain(message, delay) from None
            raise Failure(message) from None
        return response

    def close(self) -> None:
        self._channel.close()


def _root_cause(error: BaseException) -> str:
    while error.__context__ is not None:
        error = error.__context__
    return str(getattr(error, "strerror", None) or error)[:300]


def _read_into(message: Message, reply: requests.Response) -> None:
    """A proxy's reply may be anything; then the status alone speaks."""
    with contextlib.suppress(DecodeError, json_format.ParseError):
        if "json" in reply.headers.get("content-type", ""):
            json_format.Parse(reply.text, message, ignore_unknown_fields=True)
        elif "protobuf" in reply.headers.get("content-type", ""):
            message.ParseFromString(reply.content)


def _seconds(retry_after: str) -> float | None:
    try:
        if retry_after.isdecimal():
            return float(retry_after)
        return email.utils.parsedate_to_datetime(retry_after).timestamp() - time.time()
    except ValueError:
        return None


def _retry_delay(error: Any) -> float | None:
    status, info = Status(), RetryInfo()
    with contextlib.suppress(DecodeError):
        status.ParseFromString(dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b""))
        if any(detail.Unpack(info) for detail in status.details):
            return float(info.retry_delay.ToNanoseconds() / 1e9)
    return None

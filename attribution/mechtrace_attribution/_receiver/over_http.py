"""The ASGI app: OTLP/HTTP and the quarantine list under /v1, and the dashboard at every other path.

Bodies are read on the event loop, so a slow client holds no thread. The receiver and the dashboard
work in separate pools, so neither waits for the other.
"""

import asyncio
import contextlib
import functools
import io
import sys
from collections.abc import AsyncIterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode
from wsgiref.types import WSGIApplication

from a2wsgi import WSGIMiddleware
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send
from werkzeug.test import run_wsgi_app

from mechtrace._interface import quarantine
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._receiver.guard import Guard
from mechtrace_attribution._receiver.receiver import MAX_BODY, Receiver, Refusal, check_size
from mechtrace_attribution._store import quarantined

TRACES = "/v1/traces"

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_MAX_BUFFERED = 8 * MAX_BODY
_SILENCE_SECONDS = 30
_REFUSAL_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST"}, 503: {"Retry-After": "1"}}
_SIGN_IN = """<!doctype html><title>mechtrace</title><link rel="icon" href="data:,">
<form style="font: 16px system-ui; margin: 20vh auto; width: fit-content"><p>This dashboard needs its token.
<p><label>Token <input name="token" type="password" autofocus></label> <button>Open</button></form>"""


class HttpApp:
    def __init__(
        self, store: Path, dashboard: WSGIApplication, receiver: Receiver, receiving: Executor, guard: Guard
    ) -> None:
        self._receiver, self._receiving, self._guard = receiver, receiving, guard
        self._pages: Any = WSGIMiddleware(functools.partial(_render, dashboard), workers=32)
        self._otlp = Starlette(
            routes=[
                Route(TRACES, self._take_spans, methods=["POST"]),
                Route(quarantine.ROUTE, functools.partial(_list_quarantine, store)),
            ],
            exception_handlers={404: _no_route, 405: _no_route, Refusal: _refuse},
        )
        self._buffered = 0
        self.abandoned_a_page = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["path"] = f"/{scope['path'].lstrip('/')}"
        request = Request(scope, receive)
        try:
            self._guard.check_source(request.headers)
            if _is_otlp(request):
                self._guard.check_token(request.headers.get("authorization", ""))
                path = TRACES if scope["path"].rstrip("/") == TRACES else scope["path"]
                return await self._otlp({**scope, "path": path}, receive, send)
            if (response := self._sign_in(request)) is None:
                return await self._show_page(request, send)
        except Refusal as refusal:
            response = await _refuse(request, refusal)
        except asyncio.CancelledError:
            response = await _refuse(request, Refusal(503, "the server is stopping"))
        return await response(scope, receive, send)

    async def _take_spans(self, request: Request) -> Response:
        if (media_type := _media_type(request)) not in (_PROTOBUF, _JSON):
            raise Refusal(415, f"Content-Type must be {_PROTOBUF} or {_JSON}")
        encoding = request.headers.get("content-encoding", "").lower()
        accept = functools.partial(self._receiver.accept, is_json=media_type == _JSON, encoding=encoding)
        async with self._body(request) as body:
            result = await asyncio.wrap_future(self._receiving.submit(accept, body))
        return _in_kind(request, result, 200)

    def _sign_in(self, request: Request) -> Response | None:
        query = parse_qsl(request.scope["query_string"].decode("latin-1"))
        # A "+" in a token that was pasted into a link arrives as a space.
        if cookie := self._guard.cookie_for(dict(query).get("token", "").strip().replace(" ", "+")):
            rest = urlencode([pair for pair in query if pair[0] != "token"])
            location = f"{quote(request.scope['path'])}?{rest}".removesuffix("?")
            return Response(b"", 303, {"Location": location, "Set-Cookie": cookie})
        if not self._guard.may_browse(request.headers):
            return HTMLResponse(_SIGN_IN, 401, _REFUSAL_HEADERS[401])
        return None

    async def _show_page(self, request: Request, send: Send) -> None:
        """The page is sent once its request's body no longer counts, since the next may follow at once."""
        page: list[Any] = []

        async def keep(message: Any) -> None:
            page.append(message)

        async with self._body(request) as body:
            try:
                await self._pages({**request.scope, "body": body}, request.receive, keep)
            except asyncio.CancelledError:
                self.abandoned_a_page = True
                raise
        for message in page:
            await send(message)

    @contextlib.asynccontextmanager
    async def _body(self, request: Request) -> AsyncIterator[bytes]:
        check_size(int(request.headers.get("content-length", 0)))
        body, size, chunks = bytearray(), 0, request.stream()
        try:
            while chunk := await _next_chunk(chunks):
                body += chunk
                self._buffered += len(chunk)
                check_size(size := len(body))
                if self._buffered > _MAX_BUFFERED:
                    raise Refusal(503, "too many large requests at once")
            whole = bytes(body)
            body.clear()
            yield whole
        finally:
            self._buffered -= size
            await chunks.aclose()


def _list_quarantine(store: Path, request: Request) -> Response:
    try:
        return Response(quarantined.document(quarantined.load(store)), media_type=_JSON)
    except MechtraceError as error:
        raise Refusal(503, str(error)) from None


async def _next_chunk(chunks: AsyncIterator[bytes]) -> bytes:
    try:
        async with asyncio.timeout(_SILENCE_SECONDS):
            return await anext(chunks)
    except TimeoutError:
        raise Refusal(408, f"no more of the body came for {_SILENCE_SECONDS} seconds") from None
    except ClientDisconnect:
        raise Refusal(400, "the body was cut short") from None


def _render(dashboard: WSGIApplication, environ: Any, start_response: Any) -> list[bytes]:
    """The body has been read and the page goes out in one piece, so the thread never waits for a client."""
    body = environ["asgi.scope"]["body"]
    environ |= {"wsgi.input": io.BytesIO(body), "wsgi.input_terminated": True, "wsgi.errors": sys.stderr}
    page, status, headers = run_wsgi_app(dashboard, environ | {"SCRIPT_NAME": ""}, buffered=True)
    headers.remove("date")  # uvicorn adds its own
    start_response(status, headers.to_wsgi_list())
    return [b"".join(page)]


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _is_otlp(request: Request) -> bool:
    """An exporter that was given the wrong path is answered in OTLP too."""
    path, kind = request.scope["path"], _media_type(request)
    return (
        path.startswith("/v1/") or kind == _PROTOBUF or (request.method, path, kind) == ("POST", "/", _JSON)
    )


async def _no_route(request: Request, error: Any) -> Response:
    problems = {404: f"mechtrace receives only traces, at {TRACES}", 405: "send spans with POST"}
    return await _refuse(request, Refusal(error.status_code, problems[error.status_code]))


async def _refuse(request: Request, refusal: Any) -> Response:
    if _is_otlp(request):
        response = _in_kind(request, Status(code=refusal.code, message=str(refusal)), refusal.status)
    else:
        response = PlainTextResponse(f"Refused: {refusal}.\n", refusal.status)
    response.headers.update(_REFUSAL_HEADERS.get(refusal.status, {}))
    return response


def _in_kind(request: Request, message: Message, status: int) -> Response:
    if _media_type(request) == _PROTOBUF:
        return Response(message.SerializeToString(), status, media_type=_PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, media_type=_JSON)

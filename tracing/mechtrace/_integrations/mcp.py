"""The MCP client: tool lists and tool calls, through `ClientSession` or `Client`."""

import contextlib
import functools
import os
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import mcp
from mcp import ClientSession

import mechtrace as mt
from mechtrace import _conventions as names
from mechtrace._capture._capture import UNSET, Capture
from mechtrace._integrations._mapped_tools import Mapping, mapped_call
from mechtrace._integrations._mcp_results import McpResults, field_of
from mechtrace._integrations._shared import chosen_scope, current_run, joining_run, suppress_errors
from mechtrace._integrations._spanning import StandingRun, process
from mechtrace._integrations._wrapping import replace_method, through
from mechtrace._spans._block import Attributes
from mechtrace._spans._calls import ToolCall

_RESULTS = McpResults()


class _Settings(NamedTuple):
    scope: Callable[..., object] | None
    mapping: Mapping


@dataclass
class _Lifetime:
    """Sessions that are opened inside one another are one agent's servers, and share a run."""

    run: StandingRun = field(default_factory=lambda: StandingRun("mcp session"))
    sessions: int = 0


@dataclass
class _Server:
    lifetime: _Lifetime | None = None
    info: Any = None  # a session of mcp 1 does not keep what the server said of itself
    schemas: dict[str, Any] = field(default_factory=dict)
    pages: dict[str, dict[str, Any]] = field(default_factory=dict)  # of a listing that may not be over
    catalogue: list[dict[str, Any]] | None = None
    offered_to: str | None = None  # the last run that was shown this catalogue

    def joined(self, scope: object = None) -> contextlib.AbstractContextManager[None]:
        return (self.lifetime.run if self.lifetime else process).joined(scope)


@dataclass
class Relay:
    """An agent framework's own span for a call that it passes on to an MCP server."""

    mapping: Mapping
    failure: BaseException | None = None


_settings: _Settings | None = None
_servers: WeakKeyDictionary[ClientSession, _Server] = WeakKeyDictionary()
_lifetime: ContextVar[_Lifetime | None] = ContextVar("mechtrace_mcp_lifetime", default=None)
_busy: ContextVar[ClientSession | None] = ContextVar("mechtrace_mcp_busy", default=None)
relay: ContextVar[Relay | None] = ContextVar("mechtrace_mcp_relay", default=None)


def instrument(
    *, scope: Callable[..., object] | None = None, mapping: str | os.PathLike[str] | None = None
) -> None:
    """`scope` is given a call's tool name and arguments."""
    global _settings
    _settings = _Settings(scope, Mapping(mapping))
    install()


@functools.cache
def install() -> None:
    hooks: list[tuple[type, str, Callable[..., Awaitable[Any]]]] = [
        (ClientSession, "__aenter__", _enter),
        (ClientSession, "__aexit__", _exit),
        (ClientSession, "initialize", _initialize),
    ]
    for client in filter(None, (ClientSession, getattr(mcp, "Client", None))):  # mcp 1 has no `Client`
        hooks += [(client, "call_tool", _call_tool), (client, "list_tools", _list_tools)]
    for owner, name, traced in hooks:
        replace_method(owner, name, through(functools.partial(_on_session, traced)))


async def _on_session(
    traced: Callable[..., Awaitable[Any]], original: Any, client: Any, /, *args: Any, **kwargs: Any
) -> Any:
    call = functools.partial(original, client, *args, **kwargs)
    if _settings is None and relay.get() is None:
        return await call()
    return await traced(client if isinstance(client, ClientSession) else client.session, call, args, kwargs)


def _server(session: ClientSession) -> _Server:
    return _servers.setdefault(session, _Server())


@contextlib.contextmanager
def _inside(session: ClientSession) -> Iterator[None]:
    """`Client` works through its session, and a call may list the tools to check its result."""
    token = _busy.set(session)
    try:
        yield
    finally:
        _busy.reset(token)


async def _enter(session: ClientSession, call: Callable[[], Awaitable[Any]], *_: Any) -> Any:
    entered, lifetime = await call(), _lifetime.get()
    if lifetime is None or not lifetime.sessions:
        _lifetime.set(lifetime := _Lifetime())
    lifetime.sessions += 1
    _server(session).lifetime = lifetime
    return entered


async def _initialize(session: ClientSession, call: Callable[[], Awaitable[Any]], *_: Any) -> Any:
    result = await call()
    _server(session).info = field_of(result, "server_info")
    return result


async def _exit(session: ClientSession, call: Callable[[], Awaitable[Any]], args: Any, _: Any) -> Any:
    server = _server(session)
    try:
        return await call()
    finally:
        if server.catalogue is not None and server.offered_to is None:
            with server.joined():
                _offer(server)
        if (lifetime := server.lifetime) is not None:
            lifetime.sessions -= 1
            if not lifetime.sessions:
                lifetime.run.end(args[1] if len(args) > 1 else None)


async def _list_tools(
    session: ClientSession, call: Callable[[], Awaitable[Any]], args: Any, kwargs: Any
) -> Any:
    asked_by_agent = _busy.get() is not session
    with _inside(session):
        listing = await call()
    with suppress_errors("a list of MCP tools could not be recorded"):
        server = _server(session)
        server.schemas |= {tool.name: field_of(tool, "input_schema") for tool in listing.tools}
        if asked_by_agent:
            cursor = args[0] if args else kwargs.get("cursor")
            _listed(server, listing, cursor or getattr(kwargs.get("params"), "cursor", None))
    return listing


def _listed(server: _Server, listing: Any, cursor: str | None) -> None:
    if cursor is None:
        server.pages = {}
    for tool in listing.tools:
        offer = {"name": tool.name, "description": tool.description, "parameters": server.schemas[tool.name]}
        server.pages[tool.name] = offer
    if (catalogue := list(server.pages.values())) != server.catalogue:
        server.catalogue, server.offered_to = catalogue, None
    with joining_run() as joined:
        if joined and field_of(listing, "next_cursor") is None:
            _offer(server)


def _offer(server: _Server) -> None:
    """An agent often lists the tools once, at its start, and offers them in every later run."""
    if server.catalogue is not None and (run := current_run()) and run.id != server.offered_to:
        server.offered_to = run.id
        mt.tools_offered(server.catalogue)


class _Call(ToolCall):
    def _closing(self, capture: Capture) -> Attributes:
        schema = self._fields["schemas"].get(self._fields["name"])  # the call itself may have fetched it
        return super()._closing(capture) | ({names.TOOL_SCHEMA: capture.text(schema)} if schema else {})


async def _call_tool(
    session: ClientSession, call: Callable[[], Awaitable[Any]], args: Any, kwargs: Any
) -> Any:
    given = dict(zip(("name", "arguments"), args, strict=False)) | kwargs
    name, arguments = given.get("name"), given.get("arguments") or {}
    if _busy.get() is session or not isinstance(name, str):
        return await call()
    source = getattr(getattr(session, "server_info", _server(session).info), "name", None) or None
    if (outer := relay.get()) is not None:
        tools = outer.mapping.tools()
        if _settings is not None and not tools.has(name):
            tools = _settings.mapping.tools()
        with _inside(session):
            result = await mapped_call(tools, name, arguments, call, _RESULTS, source=source)
        outer.failure = _RESULTS.error(result)
        return result
    assert _settings is not None
    server, tools = _server(session), _settings.mapping.tools()
    mapped = tools.operation(name, arguments)
    scope = chosen_scope(_settings.scope, mapped and mapped.scope, name, arguments)
    with server.joined(scope), _inside(session):
        _offer(server)
        span = _Call("tool", name=name, arguments=arguments, schema=None, schemas=server.schemas)
        span._begin(None)
        try:
            result = await mapped_call(tools, name, arguments, call, _RESULTS, scope, source)
        except BaseException as error:
            span._end(error)
            raise
        span.result = None if (plain := _RESULTS.plain(result)) is UNSET else plain
        span._end(_RESULTS.error(result))
        return result

"""Makes a graph's top-level call a run, with the user's message as input and the reply as output."""

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, BaseMessageChunk, convert_to_messages
from langgraph.pregel import Pregel
from langgraph.types import Command, GraphOutput

from mechtrace._integrations import _langgraph_state, _langgraph_thread
from mechtrace._integrations._shared import current_run, suppress_errors
from mechtrace._integrations._turns import TROUBLE, TracedTurn, Turn, as_turn
from mechtrace._integrations._wrapping import is_own_work, replace_method, replace_private

_DEPTH = 4  # (namespace, mode, {node: {"messages": [...]}})

traces_threads = True
_starting: dict[str, "_GraphCall"] = {}  # by run id, until the graph has loaded its checkpoint


def install() -> None:
    for name in ("invoke", "ainvoke", "stream", "astream"):
        replace_method(Pregel, name, lambda method: as_turn(method, _GraphCall))
    # `get_state` would cost a query, and an async checkpointer refuses it.
    problem = "with this version of LangGraph, a checkpointed state is not recorded as history or as output"
    replace_private([("langgraph.pregel._loop:PregelLoop", "_first", _before_input)], problem)


def _before_input(original: Callable[..., Any], loop: Any, /, *args: Any, **kwargs: Any) -> Any:
    with suppress_errors(TROUBLE):
        if traces_threads and loop.checkpointer and not (loop.is_nested or is_own_work()):
            _langgraph_thread.load(loop)
        if (run := current_run()) and (call := _starting.pop(run.id, None)):
            call.carried = _langgraph_state.carried(loop.channels)
    return original(loop, *args, **kwargs)


class _GraphCall(TracedTurn):
    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.carried: dict[str, Any] | None = None  # None while it is unknown
        given = dict(zip(("graph", "input", "config"), args, strict=False)) | kwargs
        super().__init__(lambda: None if is_own_work() else self._describe(given), scope_is_user=False)
        if self._run is not None:
            _starting[self._run.id] = self
            self._stack.callback(_starting.pop, self._run.id, None)

    def _describe(self, given: dict[str, Any]) -> Turn:
        graph = given["graph"]
        if not graph.checkpointer:
            self.carried = {}
        settings = _settings(graph.config, given.get("config"), given.get("context"))
        users = {str(value) for name, value in settings.items() if name.endswith("user_id")}
        user = settings.get("user_id", users.pop() if len(users) == 1 else None)
        thread = settings.get("thread_id") if traces_threads else None
        return Turn(graph.get_name(), _input_of(given.get("input")), user, thread, self._reply)

    def _reply(self, values: list[Any]) -> Any:
        return _output_of(
            [one.value if isinstance(one, GraphOutput) else one for one in values], self.carried
        )


def _settings(own: Any, given: Any, context: Any) -> dict[str, Any]:
    """The graph's config, the call's, and the call's context. Each overrides those before it."""
    parts = [
        part
        for config in filter(None, (own, given))
        for part in (config.get("metadata"), config, config.get("configurable"))
    ]
    if not isinstance(context, Mapping):
        context = getattr(context, "__dict__", None) or {"user_id": getattr(context, "user_id", None)}
    fields = ((name, value) for part in (*parts, context) if part for name, value in part.items())
    return {str(name): value for name, value in fields if value is not None}


def _input_of(given: Any) -> Any:
    if isinstance(given, Command):
        given = given.update if given.resume is None else given.resume
    asked = [message for message in _messages_in(given, 1) if message.type == "human"]
    return str(asked[-1].text) if asked else given


def _output_of(chunks: list[Any], carried: dict[str, Any] | None) -> Any:
    for chunk in reversed(chunks):
        if not (messages := _messages_in(chunk, _DEPTH)):
            continue
        last = messages[-1]
        if isinstance(last, BaseMessageChunk):
            pieces = (message for chunk in chunks for message in _messages_in(chunk, _DEPTH))
            return "".join(p.text for p in pieces if isinstance(p, BaseMessageChunk) and p.id == last.id)
        if last.type in ("ai", "tool"):
            return str(last.text)
        break
    if carried is None:
        return None
    # With no reply, the messages are earlier turns, which would look like this run's use of old values.
    state = chunks[-1]
    if isinstance(state, Mapping):
        state = {name: value for name, value in state.items() if name != "messages"} or None
    elif _messages_in(state, _DEPTH):
        return None
    return _langgraph_state.without(state, carried, _DEPTH) if carried else state


def _messages_in(value: Any, depth: int) -> list[BaseMessage]:
    if isinstance(value, BaseMessage):
        return [value]
    listed = value.get("messages") if isinstance(value, Mapping) else getattr(value, "messages", None)
    if listed is not None:
        try:
            return convert_to_messages(listed if isinstance(listed, list) else [listed])
        except Exception:  # a field of that name that holds something else
            return []
    if not depth or not isinstance(value, Mapping | list | tuple):
        return []
    inner = value.values() if isinstance(value, Mapping) else value
    return [message for one in inner for message in _messages_in(one, depth - 1)]

"""Makes a graph's top-level call a run, with the user's message as input and the reply as output."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, BaseMessageChunk, convert_to_messages
from langgraph.pregel import Pregel
from langgraph.types import Command, GraphOutput

from mechtrace._capture._capture import UNSET
from mechtrace._integrations import _langgraph_state
from mechtrace._integrations._shared import current_run, suppress_errors, within_run
from mechtrace._integrations._wrapping import replace_method, replace_private
from mechtrace._spans._decorate import traced

_DEPTH = 4  # (namespace, mode, {node: {"messages": [...]}})
_TROUBLE = "a graph's run could not be traced whole"

_starting: dict[str, "_GraphCall"] = {}  # by run id, until the graph has loaded its checkpoint


def install() -> None:
    for name in ("invoke", "ainvoke", "stream", "astream"):
        replace_method(Pregel, name, lambda method: traced(method, _GraphCall))
    # `get_state` would cost a query, and an async checkpointer refuses it.
    problem = "with this version of LangGraph, a checkpointed state is not recorded as a run's output"
    replace_private([("langgraph.pregel._loop:PregelLoop", "_first", _before_input)], problem)


def _before_input(original: Callable[..., Any], loop: Any, /, *args: Any, **kwargs: Any) -> Any:
    with suppress_errors(_TROUBLE):
        if (run := current_run()) and (call := _starting.pop(run.id, None)):
            call.carried = _langgraph_state.carried(loop.channels)
    return original(loop, *args, **kwargs)


class _GraphCall:
    """A `_decorate.TracedCall` that begins a run if none is open, and otherwise does nothing."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._stack, self._run = contextlib.ExitStack(), None
        self.carried: dict[str, Any] | None = None  # None while it is unknown
        with suppress_errors(_TROUBLE):
            if not args[0].checkpointer:
                self.carried = {}
            given = _input_of(args[1] if len(args) > 1 else kwargs.get("input"))
            self._run = self._stack.enter_context(within_run(args[0].get_name(), input=given))
            if self._run is not None:
                _starting[self._run.id] = self
                self._stack.callback(_starting.pop, self._run.id, None)

    def _stand_in(self) -> Any:
        return UNSET

    def _filters(self) -> bool:
        return False

    def _filtered(self, values: list[Any]) -> list[Any]:
        return values

    def _returned(self, value: Any) -> Any:
        self._streamed([value.value if isinstance(value, GraphOutput) else value], True)
        return value

    def _streamed(self, values: list[Any], whole: bool) -> None:
        if self._run is not None and values:
            with suppress_errors(_TROUBLE):
                self._run.output = _output_of(values, self.carried)

    def _end(self, error: BaseException | None) -> None:
        with suppress_errors(_TROUBLE):
            if error is None:
                self._stack.close()
            else:
                self._stack.__exit__(type(error), error, error.__traceback__)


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

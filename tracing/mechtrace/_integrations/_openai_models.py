"""Model calls of the OpenAI Agents SDK, and the tools that each is offered."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from typing import Any

import mechtrace as mt
from mechtrace._integrations._history import text_in
from mechtrace._integrations._shared import suppress_errors
from mechtrace._integrations._spanning import begin_aside, end_aside
from mechtrace._integrations._wrapping import replace_method
from mechtrace._spans._calls import ModelCall

_PARAMETERS = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")

# What the agent was last offered. None outside the runner, and inside a model that calls another.
offered: ContextVar[list[Any] | None] = ContextVar("mechtrace_openai_offered", default=None)


@contextlib.contextmanager
def offering(tools: list[Any] | None) -> Iterator[None]:
    token = offered.set(tools)
    try:
        yield
    finally:
        offered.reset(token)


def trace_class_of(model: object) -> None:
    """The runner checks a model's type and identity, so it cannot be given a wrapper."""
    replace_method(type(model), "get_response", _whole)
    replace_method(type(model), "stream_response", _streamed)


def _whole(original: Callable[..., Any]) -> Callable[..., Any]:
    async def get_response(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        if offered.get() is None:
            return await original(model, *args, **kwargs)
        with _call(model, args, kwargs) as call, offering(None):
            response = await original(model, *args, **kwargs)
            _answered(call, response)
            return response

    return get_response


def _streamed(original: Callable[..., Any]) -> Callable[..., Any]:
    def stream_response(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        if offered.get() is None:
            return original(model, *args, **kwargs)
        with offering(None):
            events = original(model, *args, **kwargs)
        return _watched(events, _call(model, args, kwargs))

    return stream_response


async def _watched(events: Any, call: ModelCall) -> AsyncIterator[Any]:
    begin_aside(call)
    failure, items = None, []
    try:
        events = aiter(events)
        while True:
            with offering(None):
                if (event := await anext(events, None)) is None:
                    return
            if (kind := getattr(event, "type", None)) == "response.output_item.done":
                items.append(event.item)
            elif kind in _LAST_EVENTS:
                _answered(call, event.response, items)
            if kind in ("response.failed", "response.incomplete", "error"):
                failure = RuntimeError(kind)
            yield event
    except BaseException as error:
        failure = failure or error  # type: ignore[assignment]
        raise
    finally:
        end_aside(call, failure)
        if hasattr(events, "aclose"):
            await events.aclose()


def _call(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ModelCall:
    given = dict(zip(_PARAMETERS, args, strict=False)) | kwargs
    with suppress_errors("a model's prompt could not be recorded"):
        _offer(given.get("tools") or [], given.get("handoffs") or [])
        prompt = given.get("input") or []
        prompt = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
        if instructions := given.get("system_instructions"):
            prompt.insert(0, {"role": "system", "content": instructions})
        name = getattr(model, "model", None)
        return mt.llm(name if isinstance(name, str) else type(model).__name__, prompt)
    return mt.llm(type(model).__name__)


def _offer(tools: list[Any], handoffs: list[Any]) -> None:
    described = [
        (tool.name, getattr(tool, "description", None), getattr(tool, "params_json_schema", None))
        for tool in tools
    ] + [(handoff.tool_name, handoff.tool_description, handoff.input_json_schema) for handoff in handoffs]
    catalogue = [dict(zip(("name", "description", "parameters"), tool, strict=True)) for tool in described]
    if (last := offered.get()) is not None and catalogue != last:
        last[:] = catalogue
        mt.tools_offered(catalogue)


def _answered(call: ModelCall, response: Any, streamed: list[Any] | None = None) -> None:
    with suppress_errors("a model's response could not be recorded"):
        output = [item.model_dump(exclude_none=True) for item in response.output or streamed or []]
        only_text = all(item.get("type") == "message" for item in output)
        call.output = "\n".join(text_in(item["content"]) for item in output) if only_text else output
        if (usage := response.usage) is not None and (usage.input_tokens or usage.output_tokens):
            call.input_tokens, call.output_tokens = usage.input_tokens, usage.output_tokens

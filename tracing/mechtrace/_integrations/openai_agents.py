"""The OpenAI Agents SDK: runs, model calls, function tools and sessions.

It hooks the runner and not the SDK's tracing, which may be off, and which cannot change what a call returns.
"""

import contextlib
import functools
import os
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import agents  # noqa: F401 - so that `instrument` can say that it is not installed

import mechtrace as mt
from mechtrace._integrations import _history, _openai_models, _openai_tools, mcp
from mechtrace._integrations._mapped_tools import Mapping
from mechtrace._integrations._shared import chosen_scope, suppress_errors, within_run
from mechtrace._integrations._wrapping import replace_private
from mechtrace._spans._calls import Step

Original = Callable[..., Awaitable[Any]]

_scope: Callable[..., object] | None = None
_mapping = Mapping(None)


def instrument(
    *, scope: Callable[..., object] | None = None, mapping: str | os.PathLike[str] | None = None
) -> None:
    """`scope` is given the run's `context` and `session`; either may be None."""
    global _scope, _mapping
    _scope, _mapping = scope, Mapping(mapping)
    _install()


@functools.cache
def _install() -> None:
    sessions = "run_internal.session_persistence"
    hooks: list[tuple[str, str, Callable[..., Any]]] = [
        ("run:AgentRunner", "run", _run),
        ("run", "start_streaming", _run_streamed),
        ("run_internal.run_loop", "get_model", _get_model),
        ("run_internal.tool_execution", "_invoke_function_tool_with_metadata", _invoke_tool),
        ("tool", "maybe_invoke_function_tool_failure_error_function", _openai_tools.failed),
        (sessions, "_session_get_items", _get_items),
        (sessions, "_session_add_items", _change_session),
        (sessions, "_session_pop_item", _change_session),
        (sessions, "_apply_post_write_compaction", _change_session),
    ]
    hooks = [(f"agents.{path}", name, traced) for path, name, traced in hooks]
    # All or nothing: with a hook missing, a rerun might write to a real session.
    if replace_private(hooks, "this version of openai-agents cannot be traced"):
        mcp.install()


@contextlib.contextmanager
def _running(agent: Any, given: Any, context: Any, session: Any) -> Iterator[Step]:
    """The call is the run, or a step of the one that is open."""
    try:
        session_id = None if session is None else session.session_id
    except (AttributeError, ValueError):  # a conversation on OpenAI's server has no id until it is used
        session_id = None
    name, scope = str(getattr(agent, "name", "agent")), chosen_scope(_scope, session_id, context, session)
    if not isinstance(given, str | list):  # a run that is resumed
        given = getattr(given, "_original_input", None)
    with (
        within_run(name, scope=scope, input=given) as run,
        contextlib.nullcontext(run) if run else mt.step(name, input=given) as span,
        _openai_models.offering([]),
    ):
        yield span


async def _run(original: Original, runner: Any, /, starting_agent: Any, input: Any, **options: Any) -> Any:
    with _running(starting_agent, input, options.get("context"), options.get("session")) as span:
        result = await original(runner, starting_agent, input, **options)
        span.output = result.final_output
        return result


class _StreamFailed(Exception):
    """Fails the run's span. The SDK raises the real error later, to whoever reads the stream."""


async def _run_streamed(original: Original, /, **given: Any) -> None:
    agent, session, stream = given.get("starting_agent"), given.get("session"), given.get("streamed_result")
    context = getattr(given.get("context_wrapper"), "context", None)
    with (
        contextlib.suppress(_StreamFailed),
        _running(agent, given.get("starting_input"), context, session) as span,
    ):
        await original(**given)
        span.output = getattr(stream, "final_output", None)
        limit = getattr(stream, "max_turns", None)
        if limit is not None and getattr(stream, "current_turn", 0) > limit:
            raise _StreamFailed(f"more than {limit} turns")
        if getattr(stream, "_triggered_input_guardrail_result", None) is not None:
            raise _StreamFailed("an input guardrail was tripped")
        if (error := getattr(stream, "_stored_exception", None)) is not None:
            raise _StreamFailed(type(error).__name__)


def _get_model(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    model = original(*args, **kwargs)
    with suppress_errors(f"calls of a {type(model).__name__} cannot be traced"):
        _openai_models.trace_class_of(model)
    return model


async def _invoke_tool(original: Original, /, **given: Any) -> Any:
    call = functools.partial(original, **given)
    return await _openai_tools.invoked(call, given["function_tool"], given["arguments"], _mapping)


async def _get_items(original: Original, /, *args: Any, **kwargs: Any) -> Any:
    # Without this, the runner is checking its own writes, and no model sees the result.
    if not kwargs.get("capture_compaction_generation"):
        return await original(*args, **kwargs)
    with mt.session_lookup() as read:
        history = await original(*args, **kwargs)
        with suppress_errors("a session's history could not be recorded"):
            return _history.filtered(read, history)
        return history


async def _change_session(original: Original, /, *args: Any, **kwargs: Any) -> Any:
    return await original(*args, **kwargs) if mt.writes_allowed() else None

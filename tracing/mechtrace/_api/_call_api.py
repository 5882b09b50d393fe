"""The public functions for runs, steps, model calls and tools.

Each returns a context manager that is also a decorator, and each can decorate bare. In a decorator,
a field may be a parameter's name, a function of the call's arguments, or a constant.
"""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, overload

from mechtrace._capture._capture import UNSET
from mechtrace._core import _recorder
from mechtrace._spans._block import F, bare_or_told
from mechtrace._spans._calls import ModelCall, Run, Step, ToolCall
from mechtrace._tools._tool_offer import ToolOffer


@overload
def run(name: F, /) -> F: ...
@overload
def run(
    name: str = ...,
    *,
    scope: object = None,
    input: object = None,
    labels: Mapping[str, object] | str | Callable[..., Mapping[str, object]] | None = None,
) -> Run: ...
def run(name: Any = UNSET, *, scope: object = None, input: object = None, labels: object = None) -> Any:
    """One episode of the agent. `scope` says whose state it works on: a user, a tenant, a project."""
    return bare_or_told(name, "name", Run("run", scope=scope, input=input, labels=labels))


@overload
def step(name: F, /) -> F: ...
@overload
def step(name: str = ..., *, input: object = None) -> Step: ...
def step(name: Any = UNSET, *, input: object = None) -> Any:
    """Any part of a run that should show in its call tree."""
    return bare_or_told(name, "name", Step("step", input=input))


@overload
def llm(model: F, /) -> F: ...
@overload
def llm(model: str = ..., prompt: object = None) -> ModelCall: ...
def llm(model: Any = UNSET, prompt: object = None) -> Any:
    """A model call. `prompt` is text or a list of messages."""
    return bare_or_told(model, "model", ModelCall("llm", input=prompt))


@overload
def tool(name: F, /) -> F: ...
@overload
def tool(name: str = ..., arguments: object = None, *, schema: object = None) -> ToolCall: ...
def tool(name: Any = UNSET, arguments: object = None, *, schema: object = None) -> Any:
    """A tool call. `schema` is the JSON Schema of its arguments."""
    return bare_or_told(name, "name", ToolCall("tool", arguments=arguments, schema=schema))


@overload
def tools_offered(tools: F, /) -> F: ...
@overload
def tools_offered(tools: Iterable[object]) -> contextlib.AbstractContextManager[None]: ...
def tools_offered(tools: Any) -> Any:
    """Records, at once, the tools that the model may call; or decorates a function that returns them."""
    if callable(tools):
        return ToolOffer("tools_offered")(tools)
    if _recorder.active is not None:
        with ToolOffer("tools_offered") as offer:
            offer.output = list(tools) if isinstance(tools, type({}.values())) else tools
    return contextlib.nullcontext()

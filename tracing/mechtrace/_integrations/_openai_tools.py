"""Function tool calls of the OpenAI Agents SDK."""

import dataclasses
import json
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from agents import tool as sdk

import mechtrace as mt
from mechtrace._capture._capture import UNSET
from mechtrace._capture._content import as_text
from mechtrace._integrations import mcp
from mechtrace._integrations._mapped_tools import SKIPPED, Mapping, ToolError, mapped_call

_call: ContextVar["_Invocation | None"] = ContextVar("mechtrace_openai_tool", default=None)


class _Invocation(mcp.Relay):
    """The SDK turns a tool's exception into text for the model, so `failure` is noted on the way."""

    def plain(self, result: Any) -> Any:
        output = result.output
        if isinstance(output, sdk.ToolOutputText):
            return output.text
        return output if output is None or isinstance(output, str) else json.loads(as_text(output) or "null")

    def error(self, result: Any) -> BaseException | None:
        return self.failure or (ToolError(result.output) if result.is_sdk_generated_error else None)

    def changed(self, result: Any, plain: Any) -> Any:
        return dataclasses.replace(result, output=plain)

    def skipped(self) -> Any:
        return sdk._FunctionToolInvocationResult(SKIPPED)


async def invoked(call: Callable[[], Awaitable[Any]], tool: Any, text: str, mapping: Mapping) -> Any:
    try:
        arguments = json.loads(text or "{}")
    except (ValueError, RecursionError):
        arguments = text
    origin = sdk.get_function_tool_origin(tool)
    relayed = origin is not None and origin.type is sdk.ToolOriginType.MCP
    invocation, tools, failure = _Invocation(mapping), mapping.tools(), None
    span = mt.tool(tool.name, arguments, schema=tool.params_json_schema)
    tokens = _call.set(invocation), mcp.relay.set(invocation if relayed else None)
    span._begin(None)
    try:
        if relayed or tools.has(tool.name):
            result = await (call() if relayed else mapped_call(tools, tool.name, arguments, call, invocation))
        elif (recorded := span._stand_in()) is not UNSET:
            result = sdk._FunctionToolInvocationResult(recorded)
        else:
            result = await call()
        failure, span.result = invocation.error(result), result.output
        span._whole_result = not (failure or relayed or tools.has(tool.name))
        return result
    except BaseException as error:
        failure = error
        raise
    finally:
        span._end(failure)
        _call.reset(tokens[0])
        mcp.relay.reset(tokens[1])


async def failed(original: Callable[..., Awaitable[Any]], /, *args: Any, **kwargs: Any) -> Any:
    if (invocation := _call.get()) is not None:
        invocation.failure = kwargs.get("error")
    return await original(*args, **kwargs)

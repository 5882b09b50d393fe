"""A library's span as it was stored, what it means, and the ways to read its untrusted content."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict

from opentelemetry.proto.trace.v1.trace_pb2 import Span as OtlpSpan

from mechtrace._interface import as_text

_HIDDEN = ("[REDACTED]", "__REDACTED__")


@dataclass(frozen=True)
class Span:
    operation: str | None
    is_root: bool
    tool_name: str | None
    tool_arguments: str | None
    tool_result: str | None
    attributes: dict[str, Any]
    rest: bytes

    @cached_property
    def otlp(self) -> OtlpSpan:
        """Has the events, and the counts of what the sender's SDK dropped."""
        return OtlpSpan.FromString(self.rest)


class Meaning(TypedDict, total=False):
    """What a library's span says beyond the conventions. See sql/third_party/libraries.sql."""

    kind: str
    is_agent: bool
    starts_no_run: bool
    input: str | None
    output: str | None
    # Of a model call.
    prompt: str | None
    prompt_cut: bool  # only a part of the prompt was recorded
    may_wrap_call: bool  # the same call may have another span just below this one
    offered: str | None  # JSON tool definitions, or UNREADABLE
    # Of a tool call. These take the place of the conventions' attributes, even when they are left out.
    tool_name: str | None
    arguments: str | None
    result: str | None
    unjudged: bool  # what the model was offered does not say whether this call is valid
    # Of a read or write.
    is_retrieval: bool
    query: str | None
    items: list[dict[str, str | None]] | None  # each with an id and content
    vague: bool


# An offer that was not recorded whole. No call of its run is then said to be of a tool not offered.
UNREADABLE = "unreadable"


def shown(value: Any) -> str | None:
    """As text, unless it is missing or redacted."""
    return None if value is None or value in _HIDDEN else as_text(value)


def loaded(value: Any) -> Any:
    """The value that JSON text holds. It is None if the text is missing, redacted or cut short."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return None


def lines(value: Any) -> str:
    """Every text in a JSON value, a line each. Unlike JSON it adds no escapes, so a quoted item is found."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(lines, value)))
    if isinstance(value, dict):
        return "\n".join(f"{name}: {text}" for name, item in value.items() if (text := lines(item)))
    return "" if value is None else as_text(value) or ""

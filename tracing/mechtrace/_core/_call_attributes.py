"""Reads the attributes that OpenInference and OpenLLMetry give to model calls and tool calls."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from mechtrace import _conventions as names
from mechtrace._core._call_log import MODEL

Attributes = Mapping[str, Any]

INPUT, OUTPUT, TOOL_NAME = "input.value", "output.value", "tool.name"
_INPUTS = frozenset(
    {INPUT, "llm.input_messages.0.message.role", "gen_ai.input.messages", "gen_ai.prompt.0.role"}
)
_MESSAGE = re.compile(r"llm\.input_messages\.(\d+)\.message\.(.+)")
_CALL_ID = re.compile(r"(tool_calls\.\d+\.tool_call\.)id")


def called(attributes: Attributes) -> str | None:
    """What a span is a call of, as `CallLog` names it. None for any other span."""
    kind, operation = attributes.get(names.OPENINFERENCE_KIND), attributes.get(names.OPERATION)
    if kind == "LLM" or operation in ("chat", "generate_content", "text_completion"):
        return MODEL
    if kind == "TOOL" or operation == "execute_tool":
        return f"tool {attributes.get(TOOL_NAME) or attributes.get(names.TOOL_NAME)}"
    return None


def has_input(attributes: Attributes) -> bool:
    return not _INPUTS.isdisjoint(attributes)


def last_question(attributes: Attributes) -> str | None:
    asked = [one for one in _messages(attributes) if one.get("role") == "user" and "tool_call_id" not in one]
    return _text(asked[-1]) if asked else None


def answered_tools(attributes: Attributes) -> list[tuple[str, dict[str, Any]]]:
    """The id and attributes of each tool call whose result a prompt brings, since the model last spoke."""
    calls: dict[str, dict[str, Any]] = {}
    results: list[tuple[str, dict[str, Any]]] = []
    for message in _messages(attributes):
        for found in filter(None, map(_CALL_ID.fullmatch, message)):
            name, arguments = (message.get(f"{found[1]}function.{part}") for part in ("name", "arguments"))
            calls[message[found[0]]] = {TOOL_NAME: name or "tool", INPUT: arguments or "{}"}
        if message.get("role") == "assistant":
            results = []
        elif (call := calls.get(message.get("tool_call_id", ""))) is not None:
            answer = {names.OPENINFERENCE_KIND: "TOOL", OUTPUT: _text(message)}
            results.append((message["tool_call_id"], call | answer))
    return results


def _messages(attributes: Attributes) -> list[dict[str, Any]]:
    messages: dict[int, dict[str, Any]] = defaultdict(dict)
    for name, value in attributes.items():
        if found := _MESSAGE.fullmatch(name):
            messages[int(found[1])][found[2]] = value
    return [messages[number] for number in sorted(messages)]


def _text(message: Attributes) -> str:
    return "\n".join(
        str(text) for name, text in message.items() if name == "content" or name.endswith(".text")
    )

"""Turns a prompt, in any of the forms in which tracers record one, into OpenAI's chat messages."""

import json
from collections.abc import Iterator
from typing import Any

from mechtrace._interface import decoded, mapping, mappings, string

Message = dict[str, Any]

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
OMITTED = "omitted"  # this key names a message's parts that are not text, such as images

_SPEAKERS = ("system", "developer", "user", "assistant")
_TEXTS = ("text", "input_text", "output_text")
_CALLS = ("tool_use", "tool_call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "function_call_output")


def recorded(attributes: dict[str, Any], own_prompt: str | None) -> list[Message]:
    """`own_prompt` is what `mt.llm` was given. The result is empty if no prompt was recorded."""
    given = (
        own_prompt
        or [one.get("message") for one in _unflattened(attributes, "llm.input_messages.")]
        or attributes.get("gen_ai.input.messages")
        or _unflattened(attributes, "gen_ai.prompt.")
        or attributes.get("input.value")
    )
    found = of(given) if given else []
    has_system = any(one["role"] in ("system", "developer") for one in found)
    return system(attributes) + found if found and not has_system else found


def sendable(prompt: list[Message]) -> list[Message]:
    kept = (one for one in prompt if one["content"] or OMITTED not in one or "tool_calls" in one)
    return [{name: value for name, value in one.items() if name != OMITTED} for one in kept]


def replied(attributes: dict[str, Any], output: str | None) -> list[Message]:
    """A call's reply. `output` is what the span has as its own."""
    given = (
        [one.get("message") for one in _unflattened(attributes, "llm.output_messages.")]
        or decoded(attributes.get("gen_ai.output.messages"))
        or _unflattened(attributes, "gen_ai.completion.")
        or decoded(output)
    )
    replies = mappings([given] if isinstance(given, dict) else given)
    found = [message for one in replies if "role" in one for message in _messages(one)]
    return found or [{"role": "assistant", "content": output}] * bool(output)


def system(attributes: dict[str, Any]) -> list[Message]:
    given = attributes.get("gen_ai.system_instructions")
    text = _text(decoded(given) or given)
    return [{"role": "system", "content": text}] if text else []


def of(prompt: Any) -> list[Message]:
    """From text, a list of messages, or a whole request."""
    value = decoded(prompt) if isinstance(prompt, str) else prompt
    first: list[Message] = []
    if isinstance(value, dict) and (
        inner := value.get("messages") or ("model" in value and value.get("input"))
    ):
        text = _text(value.get("system") or value.get("instructions"))
        first, value = [{"role": "system", "content": text}] * bool(text), inner
        prompt = inner
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], list):  # a batch of one
        value = value[0]
    pairs = (_as_object(one) for one in value) if isinstance(value, list) else ()
    found = [message for one in pairs for message in _messages(one)]
    return first + (found or [{"role": "user", "content": _as_text(prompt)}])


def call(call_id: Any, name: Any, arguments: Any) -> Message:
    function = {"name": string(name), "arguments": _as_text(arguments if arguments is not None else {})}
    return {"id": string(call_id) or f"call_{string(name)}", "type": "function", "function": function}


def answer_in(message: Message) -> str:
    """A reply's text, and then each of its tool calls."""
    calls = (mapping(one.get("function")) for one in mappings(message.get("tool_calls")))
    lines = [_text(message.get("content")), *(f"{one.get('name')} {one.get('arguments')}" for one in calls)]
    return "\n".join(filter(None, lines))


def _as_object(given: Any) -> dict[str, Any]:
    if isinstance(given, list) and len(given) == 2:  # LangChain's ("system", "...")
        return {"role": given[0], "content": given[1]}
    return mapping(decoded(given) if isinstance(given, str) else given)


def _messages(given: dict[str, Any]) -> Iterator[Message]:
    content = next(filter(None, map(given.get, ("content", "parts", "contents"))), "")
    is_item = given.get("type") in _CALLS + _RESULTS  # as in OpenAI's Responses API
    blocks = [given] if is_item else [mapping(one.get("message_content")) or one for one in mappings(content)]
    role = string(given.get("role") or given.get("type")).lower()
    role = "assistant" if given.get("type") in _CALLS else _ROLES.get(role, role)
    results = [one for one in blocks if one.get("type") in _RESULTS]
    for one in results:
        result = next((one[name] for name in ("content", "response", "result", "output") if name in one), "")
        call_id = one.get("tool_use_id") or one.get("call_id") or one.get("id")
        yield {"role": "tool", "tool_call_id": string(call_id), "content": _text(result) or _as_text(result)}
    calls = []
    for one in [*mappings(given.get("tool_calls")), *(one for one in blocks if one.get("type") in _CALLS)]:
        made = mapping(one.get("tool_call")) or one
        named = mapping(made.get("function")) or made
        arguments = next((named[name] for name in ("arguments", "input", "args") if name in named), None)
        calls.append(call(made.get("call_id") or made.get("id"), named.get("name"), arguments))
    text = "" if is_item else _text(blocks or content)
    kinds = (string(one.get("type")) for one in blocks)
    unsent = [kind for kind in kinds if kind and kind not in _TEXTS + _CALLS + _RESULTS]
    omitted = {OMITTED: unsent} if unsent else {}
    if role == "tool" and not results:
        yield {"role": role, "tool_call_id": string(given.get("tool_call_id")), "content": text}
    elif calls:
        yield {"role": "assistant", "content": text or None, "tool_calls": calls, **omitted}
    elif (text or omitted) and role in _SPEAKERS:
        yield {"role": role, "content": text, **omitted}


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    blocks = (one for one in mappings(content) if one.get("type") in (None, *_TEXTS))
    return "\n".join(filter(None, (string(one.get("text") or one.get("content")) for one in blocks)))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _unflattened(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """The list that attributes such as `PREFIX0.message.role` spell out."""
    tree: dict[str, Any] = {}
    for name, value in attributes.items():
        if name.startswith(prefix) and name.count(".") < 20:
            *path, last = name.removeprefix(prefix).split(".")
            node = tree
            for step in path:
                node[step] = node = mapping(node.get(step)) or {}
            node[last] = value
    return mappings(_with_lists(tree))


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(name.isdecimal() and len(name) < 10 for name in node):
        return [_with_lists(node[name]) for name in sorted(node, key=int)]
    return {name: _with_lists(value) for name, value in node.items()}

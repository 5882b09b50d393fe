"""Finds a run's model calls, and rebuilds the request of one."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mechtrace._interface import HASH_PREFIX, decoded, mapping
from mechtrace._interface import conventions as names
from mechtrace_attribution._audit.results import Results
from mechtrace_attribution._audit.tool_tables import catalogue_in
from mechtrace_attribution._calls import messages
from mechtrace_attribution._calls.messages import Message
from mechtrace_attribution._errors import MechtraceError

Span = dict[str, Any]
Request = dict[str, Any]  # the body of a chat completion, without its model

_SPANS = """
SELECT
    span_id, parent_id, kind, is_root, name, start_ns, end_ns, revision, source, records, input, attributes,
    tool_name, tool_result, coalesce(tool_arguments, attributes ->> '$."input.value"') AS arguments,
    coalesce(output, reply, attributes ->> '$."output.value"') AS output,
    resource ->> '$."service.name"' AS service,
    coalesce(
        attributes ->> '$."mechtrace.catalogue"', attributes ->> '$."gen_ai.tool.definitions"',
        to_json(_tool_definitions(attributes))::VARCHAR, offered
    ) AS offered
FROM _spans WHERE run_id = $run ORDER BY start_ns, kind <> 'step', kind <> 'llm', end_ns, span_id
"""
_SETTINGS = ("temperature", "top_p", "max_tokens", "seed", "stop", "frequency_penalty", "presence_penalty")
_OTHER_SETTINGS = ("max_completion_tokens", "response_format", "reasoning_effort")
_TOOL_SETTINGS = ("tool_choice", "parallel_tool_calls")
# These logs hold the whole conversation, so one with no system prompt had none.
_WHOLE_LOGS = ("messages", "atif")
_HOW_TO_RECORD = (
    "Record it with prompt= on mt.llm, mt.instrument for your framework or client, or OpenInference; "
    "or give the agent with --agent"
)


@dataclass
class RunCalls:
    analysis: Results
    run_id: str

    def __post_init__(self) -> None:
        self._spans = self.analysis.query(_SPANS, {"run": self.run_id}).to_dicts()
        self._said: dict[str, list[str]] = {}
        for span in self._spans:
            span["attributes"] = json.loads(span["attributes"] or "{}")
            if span["kind"] == "llm":
                self._said[span["span_id"]] = [span["output"] or ""]
            elif span["tool_name"] and self._said:  # the call before it asked for it
                next(reversed(self._said.values())).append(f"{span['tool_name']} {span['arguments']}")
        self.all = [span for span in self._spans if span["kind"] == "llm"]
        if not self.all:
            raise MechtraceError(f"run {self.run_id} has no model call. {_HOW_TO_RECORD}")

    def named(self, span_id: str) -> Span:
        found = [span for span in self.all if span["span_id"].startswith(span_id.strip().lower())]
        if len(found) != 1:
            known = ", ".join(span["span_id"] for span in self.all[-5:])
            raise MechtraceError(f"{span_id!r} does not name one model call of the run, such as {known}")
        return found[0]

    def answer(self, call: Span) -> str:
        """Its reply, and the tool calls that it asked for."""
        return "\n".join(self._said[call["span_id"]])

    def first_where(self, shows: Callable[[str], bool]) -> Span:
        """The first call whose answer shows something; else the last."""
        return next((span for span in self.all if shows(self.answer(span))), self.all[-1])

    def request(self, call: Span) -> Request:
        attributes = call["attributes"]
        if call["revision"] is None:
            prompt = messages.sendable(messages.recorded(attributes, call["input"]))
        else:
            prompt = self._rebuilt(call)
        texts = [one["content"] or "" for one in prompt]
        if not any(texts) or any(text.startswith(HASH_PREFIX) or text == "__REDACTED__" for text in texts):
            raise MechtraceError(
                f"the prompt of model call {call['span_id']} was not recorded. {_HOW_TO_RECORD}"
            )
        if any(" [cut at " in text[-40:] for text in texts):
            raise MechtraceError(
                f"the prompt of model call {call['span_id']} was too long to be recorded whole"
            )
        given = mapping(decoded(attributes.get("llm.invocation_parameters")))
        given |= {name: attributes.get(f"gen_ai.request.{name}", given.get(name)) for name in _SETTINGS}
        settings = {name: given[name] for name in _SETTINGS + _OTHER_SETTINGS if given.get(name) is not None}
        if stop := attributes.get("gen_ai.request.stop_sequences"):
            settings["stop"] = stop
        if tools := self._tools(call):
            tools |= {name: given[name] for name in _TOOL_SETTINGS if isinstance(given.get(name), str | bool)}
        return {"messages": prompt, **settings, **tools}

    def _tools(self, call: Span) -> Request:
        """The call's own, or else the last that the run was offered before it."""
        earlier = (one for one in reversed(self._spans) if one["start_ns"] <= call["start_ns"])
        offer = call["offered"] or next(
            (one["offered"] for one in earlier if one["offered"] and one["kind"] != "llm"), None
        )
        catalogue = offer and catalogue_in(offer, self.analysis.inputs.catalogues)
        functions = [
            {
                "name": tool.name,
                "description": tool.description,
                "parameters": json.loads(tool.schema or '{"type": "object", "properties": {}}'),
            }
            for tool in (catalogue or {}).values()
        ]
        return {"tools": [{"type": "function", "function": one} for one in functions]} if functions else {}

    def _rebuilt(self, call: Span) -> list[Message]:
        """A log keeps each message once, so a call's prompt is all that came before it in its thread."""
        root = next((span for span in self._spans if span["is_root"]), call)
        system = messages.system(root["attributes"])
        turns = {one["span_id"] for one in self._spans if one["parent_id"] == root["span_id"]} | {
            root["span_id"]
        }
        if not (system or root["service"] in _WHOLE_LOGS) or call["parent_id"] not in turns:
            raise MechtraceError(
                f"this log does not record the whole prompt of model call {call['span_id']}. Have the "
                "agent export its prompts as OpenTelemetry spans, or give --agent or --command"
            )
        found: list[Message] = []
        asking: Message | None = None
        for span in self._spans[: self._spans.index(call)]:
            if span["parent_id"] not in turns:
                continue
            added = decoded(span["attributes"].get(names.CONTEXT)) or []
            if span["source"] == names.COMPACTION:
                summary = [one["content"] for one in span["records"] or () if one["content"]]
                found = [{"role": "user", "content": text} for text in (*added, *summary)]
            elif span["kind"] == "step":
                own = (
                    [span["input"]]
                    if span["input"] and not any(span["input"] in one for one in added)
                    else []
                )
                found += [{"role": "user", "content": text} for text in (*added, *own)]
            elif span["kind"] == "llm":
                found.append(asking := {"role": "assistant", "content": span["output"]})
            elif span["tool_name"] and asking is not None:
                made = messages.call(f"call_{span['span_id']}", span["tool_name"], span["arguments"])
                asking.setdefault("tool_calls", []).append(made)
                found.append(
                    {"role": "tool", "tool_call_id": made["id"], "content": span["tool_result"] or ""}
                )
        return system + [one for one in found if one["content"] is not None or "tool_calls" in one]

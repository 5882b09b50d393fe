"""Runs, steps, model calls and tool calls."""

import contextlib
import functools
import json
import math
import os
from collections.abc import Mapping
from typing import Any, ClassVar

from mechtrace import _conventions as names
from mechtrace._capture._arguments import ALL_ARGUMENTS, SOLE_OR_ALL_ARGUMENTS, Signature
from mechtrace._capture._capture import Capture
from mechtrace._core import _responses, _run_attributes
from mechtrace._core._call_log import MODEL
from mechtrace._core._context import Node, RunState
from mechtrace._core._recorder import OpenSpan, Recorder
from mechtrace._reruns import _journal, _tool_gate
from mechtrace._spans._block import Attributes, Block
from mechtrace._warnings import warn_once

_JSON_TYPES = (dict, list, int, float, bool, type(None))


def as_score(value: Any) -> float | None:
    if value is None:
        return None
    with contextlib.suppress(Exception):
        if math.isfinite(number := float(value)):
            return number
    warn_once("a score that is not a finite number was left out")
    return None


def _texts(capture: Capture, values: Mapping[str, object]) -> Attributes:
    return {name: capture.text(value) for name, value in values.items() if value is not None}


def _is_whole(result: Any, text: str) -> bool:
    """Whether the text gives the result back: nothing was masked, cut, or turned into JSON's types."""
    with contextlib.suppress(Exception):
        return bool(result == (text if type(result) is str else json.loads(text)))
    return False


class Step(Block):
    """Set `output`, or `result`, which is the same field."""

    _located: ClassVar[tuple[str, ...]] = ("input",)
    output: Any = None

    @property
    def result(self) -> Any:
        return self.output

    @result.setter
    def result(self, value: Any) -> None:
        self.output = value

    def _guess(self, signature: Signature, told: Mapping[str, Any]) -> dict[str, Any]:
        return {"name": signature.function_name, "input": SOLE_OR_ALL_ARGUMENTS}

    def _returned(self, value: Any) -> Any:
        if self.output is None:
            self.output = value
        return value

    def _opening(self, capture: Capture) -> Attributes:
        return _texts(capture, {names.INPUT: self._fields.get("input")})

    def _closing(self, capture: Capture) -> Attributes:
        return _texts(capture, {names.OUTPUT: _responses.body_of(self.output)})


class Run(Step):
    """Set `output` and `score`, and add to `labels`, inside the block."""

    _located = ("input", "scope", "labels")
    score: float | None = None
    _state: RunState | None = None
    _id = ""
    _drawn: Mapping[str, str] = {}

    @property
    def id(self) -> str:
        """Names the run to `mechtrace show` and `mt.score`. A run nested as a step has its outer run's."""
        self._id = self._id or os.urandom(8).hex()
        return self._id

    @property
    def labels(self) -> dict[str, Any]:
        labels = self._fields["labels"] = dict(self._fields.get("labels") or {})
        return labels

    def _guess(self, signature: Signature, told: Mapping[str, Any]) -> dict[str, Any]:
        guessed = super()._guess(signature, told)
        if found := signature.first_of("input", "prompt", "question", "message", "query"):
            guessed["input"] = found
        return guessed | {"scope": signature.first_of("scope")}

    def _run_within(self, outer: RunState | None, recorder: Recorder, span: OpenSpan) -> RunState | None:
        named = self._fields.get("scope")
        scope = None if named in (None, "") else recorder.capture.name(named)
        if outer is not None and outer.open and (scope in (None, outer.scope) or outer.rerun):
            self._kind, self._id = "step", outer.id
            return outer
        if self._state is not None:  # entered a second time
            self._id = ""
        self._kind, self._state = "run", recorder.begin_run(self.id, scope)
        self._state.owner_given = scope is not None
        self._drawn = recorder.holdout_labels(self._state)
        if span.rerun is not None:
            _journal.event(span.rerun, "run", id=self.id, scope=self._state.scope)
        return self._state

    def _returned(self, value: Any) -> Any:
        # A response that was kept here could never be dropped unsent, and would hold the run open.
        super()._returned(_responses.body_of(value))
        return value

    def _finish(
        self,
        recorder: Recorder,
        span: OpenSpan,
        node: Node,
        attributes: Attributes,
        error: BaseException | None,
    ) -> None:
        finish = functools.partial(super()._finish, recorder, span, node, attributes)
        if self._kind != "run" or self._state is None or not _responses.waits(self._state, finish, error):
            finish(error)

    def _closing(self, capture: Capture) -> Attributes:
        attributes, implied = super()._closing(capture), {}
        if self._state is not None and self._kind == "run":
            self._state.open = False
            if self._fields.get("input") is not None:
                self._state.texts.pop(names.INPUT, None)
            attributes = _run_attributes.of_run(self._state) | attributes
            implied = _run_attributes.labels_of(self._state)
        if (score := as_score(self.score)) is not None:
            attributes[names.SCORE] = score
        given = self._fields.get("labels")
        if labels := {**implied, **(given if isinstance(given, Mapping) else {}), **self._drawn}:
            masked = {capture.name(name): capture.name(value) for name, value in labels.items()}
            attributes[names.LABELS] = json.dumps(masked, ensure_ascii=False)
        return attributes


class _Call(Step):
    """It tells its run's log of itself, so that no other library's span of the same call is counted."""

    _called = MODEL

    def _run_within(self, outer: RunState | None, recorder: Recorder, span: OpenSpan) -> RunState | None:
        if outer is not None:
            self._called = MODEL if self._kind == "llm" else f"tool {self._fields.get('name')}"
            outer.calls.begin_own(self._called, span.start)
        return outer

    def _place(self, attributes: Attributes, run: RunState | None, recorder: Recorder) -> bool:
        if run is not None:
            run.calls.end_own(self._called)
        return super()._place(attributes, run, recorder)


class ModelCall(_Call):
    """Set `output`, `input_tokens` and `output_tokens` inside the block."""

    _located = ("input", "model")
    input_tokens: int | None = None
    output_tokens: int | None = None

    def _guess(self, signature: Signature, told: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "model": signature.first_of("model"),
            "input": signature.first_of("prompt", "messages") or SOLE_OR_ALL_ARGUMENTS,
        }

    def _name(self, capture: Capture) -> str:
        model = self._fields.get("model")
        return "chat" if model is None else f"chat {capture.name(model)}"

    def _closing(self, capture: Capture) -> Attributes:
        attributes = super()._closing(capture)
        if (model := self._fields.get("model")) is not None:
            attributes[names.MODEL] = capture.name(model)
        tokens = {names.INPUT_TOKENS: self.input_tokens, names.OUTPUT_TOKENS: self.output_tokens}
        return attributes | {name: count for name, count in tokens.items() if isinstance(count, int)}


class ToolCall(_Call):
    """Set `result` inside the block."""

    _located = ("arguments",)
    _whole_result = False  # a decorated function returned it, so a rerun could be given it instead

    def _guess(self, signature: Signature, told: Mapping[str, Any]) -> dict[str, Any]:
        return {"name": signature.function_name, "arguments": ALL_ARGUMENTS}

    def _opening(self, capture: Capture) -> Attributes:
        fields = {names.TOOL_ARGUMENTS: self._fields["arguments"], names.TOOL_SCHEMA: self._fields["schema"]}
        return {names.TOOL_NAME: self._name(capture)} | _texts(capture, fields)

    def _closing(self, capture: Capture) -> Attributes:
        attributes = _texts(capture, {names.TOOL_RESULT: self.output})
        plain = self._whole_result and type(self.output) in (str, *_JSON_TYPES)
        if plain and _is_whole(self.output, attributes.get(names.TOOL_RESULT, "null")):
            attributes[names.REPLAYABLE] = "text" if type(self.output) is str else "json"
        return attributes

    def _guard(self) -> None:
        _tool_gate.check(str(self._fields.get("name") or self._kind))

    def _stand_in(self) -> Any:
        function = self._decorates and self._decorates.function
        return _tool_gate.result(self._fields["name"], self._fields["arguments"], function)

    def _returned(self, value: Any) -> Any:
        self._whole_result = True
        return super()._returned(value)

    def _streamed(self, values: list[Any], whole: bool) -> None:
        super()._streamed(values, whole)
        self._whole_result = False

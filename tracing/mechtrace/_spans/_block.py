"""What every traced operation shares: it is a context manager and a decorator, and never raises."""

import sys
import traceback
from collections.abc import Callable, Mapping
from types import FrameType, TracebackType
from typing import Any, ClassVar, Self, TypeVar

from opentelemetry import trace
from opentelemetry.sdk.trace import Event

from mechtrace import _conventions as names
from mechtrace._capture._arguments import Arguments, Signature
from mechtrace._capture._capture import UNSET, Capture
from mechtrace._core import _context, _plan, _propagation, _recorder
from mechtrace._core._context import Node, RunState
from mechtrace._core._recorder import OpenSpan, Recorder
from mechtrace._spans._decorate import traced
from mechtrace._warnings import warn_of_bug, warn_once

F = TypeVar("F", bound=Callable[..., Any])
Attributes = dict[str, Any]


class Block:
    """Subclasses turn their fields into attributes, in `_opening` and `_closing`."""

    # As a decorator: the fields that may name a parameter, or be a function of the arguments.
    _located: ClassVar[tuple[str, ...]] = ()
    _decorates: Signature | None = None
    _open: tuple[Recorder, OpenSpan, Node, Attributes] | None = None

    def __init__(self, kind: str, **fields: Any) -> None:
        self._kind = kind
        self._fields = fields
        self._twins: list[Block] = []

    def __enter__(self) -> Self:
        return self if _recorder.active is None and not _plan.used else self._entered(sys._getframe(1))

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, where: TracebackType | None
    ) -> None:
        if self._twins:
            node = _context.current().node
            for twin in self._twins:
                if twin._open is not None and twin._open[2] is node:
                    self._twins.remove(twin)
                    twin._end(error)
                    return
        if self._open is not None:
            self._end(error)

    async def __aenter__(self) -> Self:
        return self if _recorder.active is None and not _plan.used else self._entered(sys._getframe(1))

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, where: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, where)

    def __call__(self, function: F) -> F:
        if isinstance(function, classmethod | staticmethod):
            return type(function)(self(function.__func__))
        if isinstance(function, type):
            warn_once("a class cannot be traced: decorate its methods")
            return function
        signature = Signature(function)
        told = {
            name: value for name, value in self._fields.items() if value is not UNSET and value is not None
        }
        fields = self._guess(signature, told) | told
        constants = self._fields | fields
        located = [name for name in self._located if fields.get(name) is not None]
        getters = {name: signature.getter(fields[name]) for name in located}

        def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Block:
            arguments = signature.bind(args, kwargs)
            block = type(self)(self._kind, **constants)
            _locate(block._fields, getters, arguments)
            block._decorates = signature
            block._begin(None)
            return block

        wrapper = traced(function, begin)
        if self._kind in {"tool", *names.READ_KINDS, *names.WRITE_KINDS}:
            vars(wrapper)["_mechtrace_guarded"] = True  # see `_tool_gate.is_guarded`
        return wrapper

    def _guess(self, signature: Signature, told: Mapping[str, Any]) -> dict[str, Any]:
        """Where a decorated function's fields are, as far as the decorator was not told."""
        return {}

    def _guard(self) -> None:
        """Raises if a rerun must not enter this block."""

    def _stand_in(self) -> Any:
        """What a decorated function gives without being called, in a rerun; UNSET to call it."""
        return UNSET

    def _filters(self) -> bool:
        """Whether a decorated generator's values must all pass through `_filtered` before any is yielded."""
        return False

    def _filtered(self, values: list[Any]) -> list[Any]:
        return values

    def _returned(self, value: Any) -> Any:
        """Takes note of a decorated function's result, and gives what its caller gets."""
        return value

    def _streamed(self, values: list[Any], whole: bool) -> None:
        """The same for what a decorated generator yielded; `whole` if it ran to its end."""
        self._returned("".join(values) if values and all(type(v) is str for v in values) else values)

    def _name(self, capture: Capture) -> str:
        return capture.name(self._fields.get("name") or self._kind)

    def _run_within(self, outer: RunState | None, recorder: Recorder, span: OpenSpan) -> RunState | None:
        return outer

    def _opening(self, capture: Capture) -> Attributes:
        """Inputs are captured on entry, before the block can change them."""
        return {}

    def _closing(self, capture: Capture) -> Attributes:
        return {}

    def _entered(self, caller: FrameType) -> Self:
        """A block that is entered again while it is open gets a twin for the second span."""
        if _plan.used:
            self._guard()
        block = self
        if self._open is not None:
            block = type(self)(self._kind, **self._fields)
            self._twins.append(block)
        block._begin(caller)
        return block

    def _begin(self, caller: FrameType | None) -> None:
        recorder = _recorder.active
        if recorder is None:
            return
        try:
            _propagation.install()
            position = _context.current()
            if (outer := position.node) is None:
                recorder.join()
            span = recorder.start(self._name(recorder.capture), position)
            run = self._run_within(outer.run if outer else None, recorder, span)
            node = Node(span.live, run, outer, bound=outer is not None and outer.bound)
            _context.enter(node, trace.set_span_in_context(span.live, position.context), caller)
            self._open = (recorder, span, node, {})
            if _context.may_serve_another_scope(node):
                self._open[3][names.SCOPE_UNSURE] = True
            self._open[3].update(self._opening(recorder.capture))
        except Exception as error:
            warn_of_bug(f"a {self._kind} span could not be started whole", error)

    def _end(self, error: BaseException | None) -> None:
        if self._open is None:
            return
        opened, self._open = self._open, None
        try:
            _context.leave(opened[2])
        except Exception as trouble:
            warn_of_bug(f"a {self._kind} span could not be left", trouble)
        self._finish(*opened, error)

    def _finish(
        self,
        recorder: Recorder,
        span: OpenSpan,
        node: Node,
        attributes: Attributes,
        error: BaseException | None,
    ) -> None:
        try:
            try:
                attributes.update(self._closing(recorder.capture))
            except Exception as trouble:
                warn_of_bug(f"a {self._kind} span could not be finished whole", trouble)
            if self._place(attributes, node.run, recorder):
                failure = (
                    _failure(error, attributes, recorder) if error is not None and _is_failure(error) else ()
                )
                recorder.finish(span, self._name(recorder.capture), attributes, *failure)
            else:
                span.live.end()
        except Exception as trouble:
            warn_of_bug(f"a {self._kind} span could not be recorded", trouble)

    def _place(self, attributes: Attributes, run: RunState | None, recorder: Recorder) -> bool:
        """Adds the span's kind and run, and says whether its scope is sampled."""
        if not recorder.samples(attributes.get(names.SCOPE) or (run.scope if run else names.DEFAULT_SCOPE)):
            return False
        attributes[names.KIND] = self._kind
        if operation := names.OPERATIONS.get(self._kind):
            attributes[names.OPERATION] = operation
        if run is not None and recorder.samples(run.scope):
            attributes[names.RUN_ID], attributes[names.RUN_SCOPE] = run.id, run.scope
            run.reads += self._kind in names.READ_KINDS
            run.writes += self._kind in names.WRITE_KINDS
        return True


def bare_or_told(first: object, field: str, block: Block) -> Any:
    """Serves both `@mt.tool` and `mt.tool("name")`: the first argument is the function, or `field`."""
    if first is UNSET:
        return block
    if isinstance(first, classmethod) or callable(first):
        return block(first)  # type: ignore[type-var]
    block._fields[field] = first
    return block


def _locate(fields: Attributes, getters: Mapping[str, Callable[[Arguments], Any]], call: Arguments) -> None:
    for name, getter in getters.items():
        try:
            fields[name] = getter(call)
        except Exception as error:
            warn_once(f"a decorator could not find its {name}", error)
            fields[name] = UNSET if name == "content" else None


def _is_failure(error: BaseException) -> bool:
    if isinstance(error, SystemExit):
        return bool(error.code)
    return not isinstance(error, GeneratorExit)


def _failure(error: Any, attributes: Attributes, recorder: Recorder) -> tuple[trace.Status, list[Event]]:
    capture, kind = recorder.capture, type(error).__qualname__
    try:
        message = capture.text(str(error))
    except Exception:
        message = ""
    attributes[names.ERROR_TYPE] = kind
    details = {
        "exception.type": kind,
        "exception.message": message,
        "exception.stacktrace": capture.text("".join(traceback.format_tb(error.__traceback__))),
    }
    status = trace.Status(trace.StatusCode.ERROR, f"{kind}: {message}" if message else kind)
    return status, [Event("exception", details, recorder.now())]

"""Finds a span's fields among the arguments of a decorated function."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

_RECEIVERS = ("self", "cls")


class Arguments(NamedTuple):
    """One call: as it was made, and by parameter name without `self`."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    named: dict[str, Any]


class FromArguments(NamedTuple):
    """A field that is worked out from all the arguments."""

    get: Callable[[Arguments], Any]


ALL_ARGUMENTS = FromArguments(lambda call: call.named)
SOLE_OR_ALL_ARGUMENTS = FromArguments(
    lambda call: next(iter(call.named.values())) if len(call.named) == 1 else call.named or None
)


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.function_name: str = getattr(function, "__name__", type(function).__name__)
        self.returns_text = False
        try:
            signature = inspect.signature(function)
            parameters = list(signature.parameters.values())
            self.returns_text = signature.return_annotation in (str, "str")
        except (TypeError, ValueError):  # some built-ins have none
            parameters = []
        fixed = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._positional = [p.name for p in fixed if p.kind is not p.KEYWORD_ONLY]
        self._defaults = {p.name: p.default for p in fixed if p.default is not p.empty}
        self._receiver = fixed[0].name if fixed and fixed[0].name in _RECEIVERS else None
        self.names = [p.name for p in fixed if p.name != self._receiver]
        self.required = [name for name in self.names if name not in self._defaults]
        self.is_variadic = len(fixed) < len(parameters)

    def first_of(self, *candidates: str) -> str | None:
        return next((name for name in candidates if name in self.names), None)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        """Never raises: a call with wrong arguments must fail in the function itself."""
        named = {**self._defaults}
        named.update(zip(self._positional, args, strict=False), **kwargs)
        if len(args) > len(self._positional):
            named["args"] = args[len(self._positional) :]
        if self._receiver is not None:
            named.pop(self._receiver, None)
        return Arguments(args, kwargs, named)

    def getter(self, place: Any) -> Callable[[Arguments], Any]:
        """`place` is a parameter's name, a function of the same arguments, or the value itself."""
        if isinstance(place, FromArguments):
            return place.get
        if isinstance(place, str) and place in self.names:
            return lambda call: call.named[place]
        if callable(place):
            return lambda call: place(*call.args, **call.kwargs)
        return lambda call: place

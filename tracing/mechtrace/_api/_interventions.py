"""The public switches: withhold or replace what reads return."""

import contextlib
import functools
import inspect
from collections.abc import Iterable, Mapping
from typing import Any, Literal, cast

from mechtrace._api import _setup
from mechtrace._capture._content import key_text
from mechtrace._core import _plan, _subprocesses
from mechtrace._core._plan import CHANNELS, ReadRule
from mechtrace._core._rerun import Rerun
from mechtrace._spans._block import F

Channel = Literal["memory", "skill", "session"]
Part = Literal["body", "description"]


class Intervention:
    """A context manager, for `with` or `async with`, and a decorator of functions and coroutines."""

    def __init__(self, rules: Iterable[ReadRule], rerun: Rerun | None = None) -> None:
        self._rules, self._rerun = tuple(rules), rerun
        self._open: list[tuple[_plan.Plan | None, contextlib.AbstractContextManager[None]]] = []

    def __enter__(self) -> None:
        block = _plan.adding(self._rules, self._rerun)
        block.__enter__()
        self._open.append((_plan.current(), block))
        _setup.install_hooks()  # under the plan, since a rerun needs more of them
        _subprocesses.install()

    def __exit__(self, *_: object) -> None:
        # Tasks and threads may share this object, and end in any order.
        plan = _plan.current()
        entry = next((entry for entry in self._open if entry[0] is plan), self._open[-1])
        self._open.remove(entry)
        entry[1].__exit__(None, None, None)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def __call__(self, function: F) -> F:
        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        return cast(F, functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else plain))


def withhold(
    channel: Channel | None = None,
    keys: Iterable[object] | None = None,
    *,
    part: Part | None = None,
    source: str | None = None,
) -> Intervention:
    """Inside the block, reads return as if these items were not stored.

    Args:
        channel: By default all three.
        keys: By default the whole channel. An item with no key is named by its text.
        part: For skills: only the "body" that `skill_read` gives, or the "description" in `skill_list`.
        source: Only reads of this backing store.
    """
    channels = CHANNELS if channel is None and part is None else (_checked(channel or "skill", part),)
    several = [keys] if isinstance(keys, str | int) else keys
    named = None if several is None else dict.fromkeys(map(key_text, several))
    return Intervention(ReadRule(name, named, part=part, source=source) for name in channels)


def replace(
    channel: Channel, contents: Mapping[Any, object], *, part: Part | None = None, source: str | None = None
) -> Intervention:
    """Inside the block, a hit on one of these keys has the given content. A miss stays a miss.

    For a skill that is its body, unless `part` is "description".
    """
    if not isinstance(contents, Mapping):
        raise TypeError(f"replace takes a dict of key: content, not a {type(contents).__name__}")
    named = {key_text(key): content for key, content in contents.items()}
    part = part or ("body" if channel == "skill" else None)
    return Intervention([ReadRule(_checked(channel, part), named, replaces=True, part=part, source=source)])


def writes_allowed() -> bool:
    """False during blame and credit. Decorated writes are skipped then; guard any others with this."""
    rerun = _plan.rerun()
    return rerun is None or not rerun.read_only


def _checked(channel: str, part: str | None) -> str:
    if channel not in CHANNELS:
        raise ValueError(f"channel must be 'memory', 'skill' or 'session', not {channel!r}")
    if part is not None and (channel != "skill" or part not in ("body", "description")):
        raise ValueError(f"part must be 'body' or 'description', of a skill; not {part!r} of {channel}")
    return channel

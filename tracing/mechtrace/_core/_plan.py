"""What the calling code's reads and writes are subject to: withholding, replacement, a rerun.

A plan lives in a context variable, so it follows calls and tasks. It is plain data, so that it can be
pickled for a pool or put in a child process's environment.
"""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mechtrace._capture._content import as_text
from mechtrace._core import _context
from mechtrace._core._context import RunState
from mechtrace._core._rerun import Rerun
from mechtrace._warnings import warn_once

VARIABLE = "MECHTRACE_INTERVENTION"
CHANNELS = ("memory", "skill", "session")


class WriteRefused(BaseException):
    """Not an Exception, so that an agent's own error handling does not go on past it."""


class ReadRule(NamedTuple):
    """None stands for any. An item with no source or no scope of its own has "" for it."""

    channel: str
    # Key: its new content. With `replaces` false the contents are unused.
    keys: dict[str, Any] | None = None
    replaces: bool = False
    part: str | None = None
    source: str | None = None
    scope: str | None = None
    entries: tuple[str, ...] = ()  # if any, only these are taken out of each item


@dataclass(eq=False)
class Plan:
    rules: tuple[ReadRule, ...] = ()
    rerun: Rerun | None = None
    outer: "Plan | None" = None
    open: bool = True


class _Held(NamedTuple):
    plan: Plan | None
    # A plain thread may go on to serve other runs. It keeps a plan whose block has ended only while
    # the run that started it is open.
    lease: RunState | None = None


def to_json(plan: Plan, position: list[Any] | None) -> str:
    rerun = plan.rerun and dataclasses.asdict(plan.rerun)
    return json.dumps({"rules": plan.rules, "rerun": rerun, "position": position}, default=as_text)


def _from_parent() -> tuple[Plan | None, list[Any] | None]:
    if not (text := os.environ.get(VARIABLE)):
        return None, None
    try:
        given = json.loads(Path(text[1:]).read_bytes() if text.startswith("@") else text)
        rerun = given["rerun"] and Rerun(**given["rerun"])
        return Plan(tuple(ReadRule(*rule) for rule in given["rules"]), rerun), given["position"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        warn_once(f"${VARIABLE} could not be read, so nothing is withheld here", error)
        return None, None


_inherited, parent_position = _from_parent()
_held: ContextVar[_Held] = ContextVar("mechtrace_plan", default=_Held(_inherited))  # noqa: B039
# Until this process has had a plan, no traced call needs to look for one.
used = _inherited is not None


def current() -> Plan | None:
    if not used:
        return None
    plan, lease = _held.get()
    if plan is None or lease is None or lease.open:
        return plan
    rerun = plan.rerun
    while plan is not None and not plan.open:
        plan = plan.outer
    if plan is None and rerun is not None and _context.current().node is None:
        return Plan(rerun=rerun)  # a rerun's late writes must still not reach real memory
    return plan


def rerun() -> Rerun | None:
    plan = current()
    return None if plan is None else plan.rerun


def adopt(plan: Plan | None, lease: RunState | None = None) -> None:
    global used
    used = used or plan is not None
    _held.set(_Held(plan, lease))


@contextlib.contextmanager
def following(plan: Plan | None) -> Iterator[None]:
    before = _held.get()
    adopt(plan)
    try:
        yield
    finally:
        _held.set(before)


@contextlib.contextmanager
def adding(rules: tuple[ReadRule, ...], new_rerun: Rerun | None = None) -> Iterator[None]:
    outer = current()
    plan = Plan(outer.rules + rules, new_rerun or outer.rerun, outer) if outer else Plan(rules, new_rerun)
    try:
        with following(plan):
            yield
    finally:
        plan.open = False

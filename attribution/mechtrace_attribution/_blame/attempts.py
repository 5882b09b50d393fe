"""`ma.blame` and `ma.credit`, of a function that runs the agent once in this process."""

import contextvars
import functools
import logging
from collections.abc import Callable
from typing import Any

from mechtrace._interface import Intervention, Outcome, ReadRule, Rerun, callables, propagation, recorder
from mechtrace_attribution._blame.agent_inquiry import AgentInquiry
from mechtrace_attribution._blame.inquiry import Question
from mechtrace_attribution._blame.reach import Reach
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._results import Verdict

_log = logging.getLogger("mechtrace")
_BLOCK_WRITE = (
    "mechtrace: a rerun cannot skip a write in a `with` block. Unless the block checks mt.writes_allowed(), "
    "each rerun changes real memory."
)


def blame(attempt: Callable[[], Any], *, budget: int | None = None, pass_at: float = 0.5) -> Verdict:
    """Finds the smallest set of items whose withholding fixes a failure.

    Args:
        attempt: Runs the agent once, and returns a score from 0 to 1. It may be async. Raising is failing.
        budget: The most reruns; by default 60, and 4 more for each item read, up to 250.
        pass_at: The least score that passes.
    """
    return _ask("blame", attempt, budget, pass_at)


def credit(attempt: Callable[[], Any], *, budget: int | None = None, pass_at: float = 0.5) -> Verdict:
    """As `blame`, for an attempt that passes: `culprits` are the items that it needs."""
    return _ask("credit", attempt, budget, pass_at)


def _ask(question: Question, attempt: Callable[[], Any], budget: int | None, pass_at: float) -> Verdict:
    if not callable(attempt):
        raise MechtraceError(
            f"{question} takes a function that runs the agent. For a stored run, use blame_run"
        )

    def play(rules: tuple[ReadRule, ...], rerun: Rerun, _: int) -> Outcome:
        propagation.adopt(None)  # a rerun is no part of the caller's run
        try:
            with Intervention(rules, rerun):
                score = callables.finished(attempt())
        except Exception as error:
            return Outcome(error=recorder.capture().name(callables.describe(error)))
        try:
            return Outcome(score=callables.as_fraction(score))
        except ValueError as error:
            raise MechtraceError(f"the attempt must return its score: {error}") from None

    store = None if recorder.active is None else recorder.active.settings.store
    inquiry = AgentInquiry(
        question=question,
        play=lambda *arguments: contextvars.copy_context().run(play, *arguments),
        budget=budget,
        pass_at=pass_at,
        store=store,
        reach=Reach(store),
        on_block_write=functools.cache(lambda: _log.warning(_BLOCK_WRITE)),
    )
    _log.warning("mechtrace: %s reruns your agent, which calls its real tools.", question)
    return inquiry.verdict()

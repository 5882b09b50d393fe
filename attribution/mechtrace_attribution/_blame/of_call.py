"""The blame of a run's model call, which needs no code of the agent's and runs no tool."""

from collections.abc import Callable
from pathlib import Path

from mechtrace import Task
from mechtrace_attribution._blame import candidates
from mechtrace_attribution._blame.call_inquiry import CallInquiry
from mechtrace_attribution._blame.expectations import Expectation
from mechtrace_attribution._blame.inquiry import check_limits, default_budget
from mechtrace_attribution._calls.endpoint import Endpoint, grading, tokens_in
from mechtrace_attribution._experiments.workers import UserFunction
from mechtrace_attribution._results import Verdict
from mechtrace_attribution._wording import plural


def blame_call(
    wanted: Expectation,
    model: str,
    span: str | None,
    grader: UserFunction | None,
    *,
    budget: int | None,
    pass_at: float,
    timeout: float,
    announce: Callable[[str], None] | None,
    progress: Callable[[int], None] | None,
) -> Verdict:
    check_limits(budget, pass_at)
    run, (calls, call) = wanted.run, wanted.call(span)
    request = calls.request(call)
    found, caveats = candidates.of(
        wanted.analysis, run, request["messages"], calls.answer(call), credit=wanted.credit
    )
    if not span and len(calls.all) > 1:
        caveats.append(
            "The run has other model calls. Name one with --span, or give the wrong word as --reject."
        )
    score = grading(
        Task(run["input"] or "", Path(), run["scope"], name=run["run_id"], **wanted.words), grader
    )
    endpoint, budget = Endpoint(model, timeout), budget or default_budget(len(found))
    if announce is not None:
        times = "about 10 to 25 times, and " * (budget > 25) + f"at most {plural(budget, 'time')}"
        announce(
            f"This sends the prompt of model call {call['span_id']} to {model} at {endpoint.address} "
            f"{times}, with about {tokens_in(request):,} tokens each. No tool is run.{wanted.assumed}"
        )
    inquiry = CallInquiry(
        question="credit" if wanted.credit else "blame",
        pass_at=pass_at,
        run_id=run["run_id"],
        scope=run["scope"],
        progress=progress,
        candidates=found,
        span_id=call["span_id"],
        request=request,
        endpoint=endpoint,
        score=score,
        caveats=caveats,
    )
    return inquiry.verdict(wanted.store, budget)

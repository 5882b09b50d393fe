"""The blame of a run's model call, which needs no code of the agent's and runs no tool."""

from collections.abc import Callable, Iterable
from pathlib import Path

from mechtrace import Task
from mechtrace_attribution._audit.inputs import Inputs
from mechtrace_attribution._audit.results import Results
from mechtrace_attribution._blame import candidates, expectations
from mechtrace_attribution._blame.call_inquiry import CallInquiry
from mechtrace_attribution._blame.inquiry import check_limits, default_budget
from mechtrace_attribution._calls.endpoint import Endpoint, grading, tokens_in
from mechtrace_attribution._calls.recorded import RunCalls
from mechtrace_attribution._experiments.workers import UserFunction
from mechtrace_attribution._queries import run_detail
from mechtrace_attribution._results import Verdict
from mechtrace_attribution._store.ingest import up_to_date
from mechtrace_attribution._wording import plural


def blame_call(
    store: Path,
    run_id: str,
    model: str,
    *,
    span: str | None,
    expect: str | Iterable[str],
    reject: str | Iterable[str],
    grader: UserFunction | None,
    credit: bool,
    budget: int | None,
    pass_at: float,
    timeout: float,
    announce: Callable[[str], None] | None,
    progress: Callable[[int], None] | None,
) -> Verdict:
    check_limits(budget, pass_at)
    analysis = Results(Inputs.of(store, up_to_date(store)))
    run = run_detail.run(analysis, run_id)
    calls, old = (
        RunCalls(analysis, run["run_id"]),
        () if credit else expectations.old_values(analysis, run["run_id"]),
    )
    words = expectations.of(run, expect, reject, has_grader=grader is not None, old=old)
    call = calls.named(span) if span else expectations.telling_call(calls, words, old, credit=credit)
    request = calls.request(call)
    found, caveats = candidates.of(analysis, run, request["messages"], credit=credit)
    if not span and len(calls.all) > 1:
        caveats.append(
            "The run has other model calls. Name one with --span, or give the wrong word as --reject."
        )
    score = grading(Task(run["input"] or "", Path(), run["scope"], name=run["run_id"], **words), grader)
    endpoint, budget = Endpoint(model, timeout), budget or default_budget(len(found))
    if announce is not None:
        usual = (
            f"about 10 to 25 times, and at most {budget:,}"
            if budget > 25
            else f"at most {plural(budget, 'time')}"
        )
        rejected = (
            "" if expect or reject or grader or not old else f" An answer fails if it has {' or '.join(old)}."
        )
        announce(
            f"This sends the prompt of model call {call['span_id']} to {model} at {endpoint.address} "
            f"{usual}, "
            f"with about {tokens_in(request):,} tokens each. No tool is run.{rejected}"
        )

    def passes(answer: str) -> tuple[float, bool]:
        return (value := score(answer)), value >= pass_at - 1e-9

    inquiry = CallInquiry(
        "credit" if credit else "blame",
        run,
        call["span_id"],
        request,
        found,
        endpoint,
        passes,
        progress,
        caveats,
    )
    return inquiry.verdict(store, budget)

"""One blame or credit of a model call: sends it again with entries taken out of its prompt."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from mechtrace._interface import Outcome
from mechtrace_attribution._blame.candidates import PROMPT
from mechtrace_attribution._blame.inquiry import Inquiry
from mechtrace_attribution._blame.prober import BudgetSpent, Items, Prober
from mechtrace_attribution._blame.proof import Proof
from mechtrace_attribution._blame.search import Search
from mechtrace_attribution._calls import parts
from mechtrace_attribution._calls.endpoint import Endpoint
from mechtrace_attribution._calls.recorded import Request
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._results import Verdict
from mechtrace_attribution._store import reruns

_AT_ONCE = 4
_FAILURES = 4  # in a row, after which the server is given up


@dataclass(kw_only=True)
class CallInquiry(Inquiry):
    span_id: str
    request: Request
    endpoint: Endpoint
    score: Callable[[str], float]
    caveats: list[str]  # what to say if no culprit is found

    def verdict(self, store: Path, budget: int) -> Verdict:
        self._sent: dict[Items, Future[str | Outcome]] = {}
        self._sharing = Counter(one.key for one in self.candidates)
        search = Search(Prober(self._rerun, budget, ahead=self._send_ahead, hangs=budget + 1))
        with ThreadPoolExecutor(_AT_ONCE) as self._pool:
            try:
                outcome = self._search(search) if search.repeats() else "not_repeated"
            except BudgetSpent:
                outcome = "budget_spent"
        folder = reruns.create(store, reruns.BLAME)
        return self._verdict(search, outcome, len(self.candidates), self._notes(), folder)

    def _send_ahead(self, sets: list[Items]) -> None:
        self._sent |= {numbers: self._pool.submit(self._answer, numbers) for numbers in sets}

    def _answer(self, numbers: Items) -> str | Outcome:
        chosen = self._chosen(numbers)
        messages = parts.without(self.request["messages"], (place for one in chosen for place in one.places))
        messages = parts.with_added(messages, [one.text for one in chosen if one.is_added])
        return self.endpoint.answer(self.request | {"messages": messages})

    def _rerun(self, numbers: Items) -> bool | None:
        answer = self._sent.pop(numbers).result() if numbers in self._sent else self._answer(numbers)
        outcome = Outcome(score=self.score(answer)) if isinstance(answer, str) else answer
        keys = [
            "+ " * one.is_added + one.key + f": {one.text[:40]}" * (self._sharing[one.key] > 1)
            for one in self._chosen(numbers)
        ]
        flipped = self._flipped(keys, None, outcome)
        if len(self.history) >= _FAILURES and all(one["error"] for one in self.history[-_FAILURES:]):
            raise MechtraceError(
                f"{self.endpoint.address} gave no answer to {_FAILURES} calls in a row: {outcome.error}"
            )
        return flipped

    def _explained(self, outcome: str) -> str:
        was = "failure" if self.question == "blame" else "success"
        found = (
            " ".join(map(self._proven, self.proofs))
            or {
                "not_repeated": f"The {was} did not repeat in {len(self.history)} calls.",
                "nothing_read": f"The {was} repeats, and the prompt has only the question.",
                "no_culprit": f"The {was} repeats, and no set of entries that was tried changed it.",
                "budget_spent": "The budget of calls was spent with nothing confirmed.",
            }[outcome]
        )
        return f"{found} This holds for model call {self.span_id} and the model {self.endpoint.model}."

    def _proven(self, proof: Proof) -> str:
        change = " and ".join(
            f'{"given the unread" if one.is_added else "without"} "{one.text[:80]}"'
            for one in self._chosen(proof.items)
        )
        verb = "passed" if self.question == "blame" else "failed"
        return (
            f"{change[0].upper()}{change[1:]}, {proof.flipped} of {proof.rounds} calls {verb}; "
            f"as it was recorded, {proof.flipped_anyway} of {proof.rounds} did."
        )

    def _named(self, numbers: Items) -> str:
        return " and ".join(f'"{one.text[:80]}"' for one in self._chosen(numbers))

    def _notes(self) -> list[str]:
        notes = []
        for one, _ in self._guilty():
            if one.write:
                where = f"in run {one.write[0]}" if one.write[0] else "outside any run"
                notes.append(f"That entry of {one.key} was written {where}, by span {one.write[1]}.")
            elif one.channel == PROMPT:
                notes.append(f"No traced write has the text of {one.key}.")
        notes += [f"{times} of the calls were left out: {error}" for error, times in self._errors()]
        return notes if self.proofs else notes + self.caveats

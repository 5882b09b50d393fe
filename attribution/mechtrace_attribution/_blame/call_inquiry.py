"""One blame or credit of a model call: sends it again with entries taken out, and words the verdict."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mechtrace._interface import Outcome
from mechtrace_attribution._blame.candidates import PROMPT, Candidate
from mechtrace_attribution._blame.inquiry import Question
from mechtrace_attribution._blame.prober import BudgetSpent, Items, Prober
from mechtrace_attribution._blame.proof import Proof
from mechtrace_attribution._blame.search import Search
from mechtrace_attribution._calls import parts
from mechtrace_attribution._calls.endpoint import Endpoint
from mechtrace_attribution._calls.recorded import Request
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._results import Culprit, Verdict
from mechtrace_attribution._store import reruns

_AT_ONCE = 4
_FAILURES = 4  # in a row, after which the server is given up


@dataclass
class CallInquiry:
    question: Question
    run: dict[str, Any]
    span_id: str
    request: Request
    candidates: list[Candidate]
    endpoint: Endpoint
    passes: Callable[[str], tuple[float, bool]]  # an answer's score, and whether that is a pass
    progress: Callable[[int], None] | None
    caveats: list[str]  # what to say if no culprit is found

    def verdict(self, store: Path, budget: int) -> Verdict:
        self._history: list[dict[str, Any]] = []
        self._sent: dict[Items, Future[str | Outcome]] = {}
        shared = Counter(one.key for one in self.candidates)
        self._names = [
            f"{one.key}: {one.text[:40]}" if shared[one.key] > 1 else one.key for one in self.candidates
        ]
        prober = Prober(self._rerun, budget, ahead=self._send_ahead, hangs=budget + 1)
        search, proofs, outcome = Search(prober), [], "budget_spent"
        count, suspects = len(self.candidates), sum(bool(one.findings) for one in self.candidates)
        with ThreadPoolExecutor(_AT_ONCE) as self._pool, contextlib.suppress(BudgetSpent):
            if search.repeats():
                for proof in (
                    search.needed(count) if self.question == "credit" else search.culprits(count, suspects)
                ):
                    proofs.append(proof)
                outcome = "no_culprit" if count else "nothing_read"
            else:
                outcome = "not_repeated"
        proven = [(self.candidates[n], proof) for proof in proofs for n in sorted(proof.items)]
        guilty = [(one, proof) for first, proof in proven for one in (first, *first.copies)]
        holds = f"This holds for model call {self.span_id} and the model {self.endpoint.model}."
        verdict = Verdict(
            [self._culprit(*pair) for pair in guilty],
            prober.spent,
            "confirmed" if proofs else outcome,
            " ".join([*(map(self._proven, proofs) if proofs else [self._unproven(outcome)]), holds]),
            self.question,
            self.run["run_id"],
            count,
            self._history,
            self._notes([one for one, _ in guilty]) + self.caveats * (not guilty),
            folder := reruns.create(store, reruns.BLAME),
        )
        result = {name: value for name, value in dataclasses.asdict(verdict).items() if name != "path"}
        for saved, (one, _) in zip(result["culprits"], guilty, strict=True):
            saved.update(hashes=one.hashes, is_entry=True)
        reruns.save_result(folder, {"scope": self.run["scope"], **result})
        return verdict

    def _send_ahead(self, sets: list[Items]) -> None:
        self._sent |= {numbers: self._pool.submit(self._answer, numbers) for numbers in sets}

    def _answer(self, numbers: Items) -> str | Outcome:
        chosen = [self.candidates[n] for n in sorted(numbers)]
        messages = parts.without(self.request["messages"], (place for one in chosen for place in one.places))
        messages = parts.with_added(messages, [one.text for one in chosen if not one.places])
        return self.endpoint.answer(self.request | {"messages": messages})

    def _rerun(self, numbers: Items) -> bool | None:
        answer = self._sent.pop(numbers).result() if numbers in self._sent else self._answer(numbers)
        score, passed = self.passes(answer) if isinstance(answer, str) else (None, None)
        error = None if isinstance(answer, str) else answer.error
        keys = [self._names[n] for n in sorted(numbers)]
        self._history.append({"run_id": None, "withheld": keys, "score": score, "error": error})
        if self.progress is not None:
            self.progress(len(self._history))
        if len(self._history) >= _FAILURES and all(one["error"] for one in self._history[-_FAILURES:]):
            raise MechtraceError(
                f"{self.endpoint.address} gave no answer to {_FAILURES} calls in a row: {error}"
            )
        return None if passed is None else passed == (self.question == "blame")

    def _culprit(self, one: Candidate, proof: Proof) -> Culprit:
        (low, high), sign = proof.interval, 1 if self.question == "blame" else -1
        findings = one.findings if self.question == "blame" else []
        interval = (low, high) if sign > 0 else (-high, -low)
        return Culprit(
            one.channel, one.key, one.source, one.scope, one.text, findings, sign * proof.effect, interval
        )

    def _proven(self, proof: Proof) -> str:
        chosen = (self.candidates[n] for n in sorted(proof.items))
        change = " and ".join(
            f'{"without" if one.places else "given the unread"} "{one.text[:80]}"' for one in chosen
        )
        verb = "passed" if self.question == "blame" else "failed"
        return (
            f"{change[0].upper()}{change[1:]}, {proof.flipped} of {proof.rounds} calls {verb}; "
            f"as it was recorded, {proof.flipped_anyway} of {proof.rounds} did."
        )

    def _unproven(self, outcome: str) -> str:
        was = "failure" if self.question == "blame" else "success"
        return {
            "not_repeated": f"The {was} did not repeat in {len(self._history)} calls.",
            "nothing_read": f"The {was} repeats, and the prompt has nothing to take out but the question.",
            "no_culprit": f"The {was} repeats, and no set of entries that was tried changed it.",
            "budget_spent": "The budget of calls was spent with nothing confirmed.",
        }[outcome]

    def _notes(self, guilty: list[Candidate]) -> list[str]:
        notes = []
        for one in guilty:
            if one.write:
                where = f"in run {one.write[0]}" if one.write[0] else "outside any run"
                notes.append(f"That entry of {one.key} was written {where}, by span {one.write[1]}.")
            elif one.channel == PROMPT:
                notes.append(f"No traced write has the text of {one.key}.")
        errors = Counter(one["error"] for one in self._history if one["error"])
        return notes + [
            f"{times} of the calls were left out: {error}" for error, times in errors.most_common(2)
        ]

"""What every blame and credit shares: the candidates, the history of reruns, and the saved verdict."""

import dataclasses
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from mechtrace._interface import Outcome
from mechtrace_attribution._blame.prober import BudgetSpent, Items
from mechtrace_attribution._blame.proof import Proof
from mechtrace_attribution._blame.search import Search
from mechtrace_attribution._calls.parts import Place
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._results import Culprit, Verdict
from mechtrace_attribution._store import reruns

Question = Literal["blame", "credit"]

MAX_BUDGET = 250
_EXCERPT = 200


def default_budget(items: int) -> int:
    return min(60 + 4 * items, MAX_BUDGET)


def check_limits(budget: int | None, pass_at: float) -> None:
    if budget is not None and not 1 <= budget <= 100_000:
        raise MechtraceError(f"budget is a number of reruns from 1 to 100,000, not {budget}")
    if not 0 < pass_at <= 1:
        raise MechtraceError(f"pass_at is a score above 0, up to 1, not {pass_at}")


def passes(score: float | None, pass_at: float) -> bool:
    return score is not None and score >= pass_at - 1e-9


@dataclass
class Candidate:
    """An item, or one entry of an item, that a rerun may do without."""

    text: str
    channel: str
    key: str
    source: str = ""
    scope: str = ""
    hashes: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)  # in the prompt
    is_entry: bool = True
    is_added: bool = False  # the run lacked it, so it is put in instead
    is_echoed: bool = False  # the wrong answer repeats it
    masked: dict[str, str] = field(default_factory=dict)  # its key, source and scope, as they may be stored
    write: tuple[str | None, str] | None = None  # its run and span
    copies: list["Candidate"] = field(default_factory=list)  # the same words in other items

    @property
    def is_suspect(self) -> bool:
        return bool(self.findings) or self.is_echoed

    @property
    def shown_key(self) -> str:
        return self.masked.get("key", self.key)


@dataclass(kw_only=True)
class Inquiry(ABC):
    """A set of candidates is given by their positions in `candidates`."""

    question: Question
    pass_at: float
    run_id: str | None = None
    scope: str | None = None
    progress: Callable[[int], None] | None = None
    candidates: list[Candidate] = field(default_factory=list)
    history: list[dict[str, Any]] = field(default_factory=list)
    proofs: list[Proof] = field(default_factory=list)

    @abstractmethod
    def _explained(self, outcome: str) -> str:
        """A sentence on the proofs, or on why there are none."""

    @abstractmethod
    def _named(self, numbers: Items) -> str:
        """The candidates, as a sentence names them."""

    def _search(self, search: Search) -> str:
        """Fills `proofs`, and gives the outcome that holds if there are none."""
        count, suspects = len(self.candidates), sum(one.is_suspect for one in self.candidates)
        try:
            found = search.needed(count) if self.question == "credit" else search.culprits(count, suspects)
            self.proofs.extend(found)
        except BudgetSpent:
            return "budget_spent"
        return "no_culprit" if count else "nothing_read"

    def _chosen(self, numbers: Items) -> list[Candidate]:
        return [self.candidates[number] for number in sorted(numbers)]

    def _guilty(self) -> list[tuple[Candidate, Proof]]:
        firsts = ((first, proof) for proof in self.proofs for first in self._chosen(proof.items))
        return [(one, proof) for first, proof in firsts for one in (first, *first.copies)]

    def _flipped(self, withheld: list[str], run_id: str | None, outcome: Outcome) -> bool | None:
        """Notes a rerun, and says whether it turned out otherwise than the run. None if it timed out."""
        self.history.append(
            {"run_id": run_id, "withheld": withheld, "score": outcome.score, "error": outcome.error}
        )
        if self.progress is not None:
            self.progress(len(self.history))
        return (
            None if outcome.timed_out else passes(outcome.score, self.pass_at) == (self.question == "blame")
        )

    def _errors(self) -> list[tuple[str, int]]:
        return Counter(rerun["error"] for rerun in self.history if rerun["error"]).most_common(2)

    def _verdict(
        self, search: Search, outcome: str, items: int, notes: list[str], folder: Path | None
    ) -> Verdict:
        """It is saved in `folder`, if there is one."""
        if pending := search.judge.pending:
            notes.append(
                f"Not confirmed: {self._named(pending)} was being tested. A larger budget would tell."
            )
        if self.proofs and outcome == "budget_spent":
            notes.append("The budget was spent, so more items may be needed than these.")
        guilty = self._guilty()
        verdict = Verdict(
            [self._culprit(*pair) for pair in guilty],
            len(self.history),
            "confirmed" if guilty else outcome,
            self._explained(outcome),
            self.question,
            self.run_id,
            items,
            self.history,
            notes,
            folder,
        )
        if folder is not None:
            result = {name: value for name, value in dataclasses.asdict(verdict).items() if name != "path"}
            for saved, (one, _) in zip(result["culprits"], guilty, strict=True):
                saved.update(one.masked, hashes=one.hashes)
            reruns.save_result(folder, {"scope": self.scope, **result})
        return verdict

    def _culprit(self, one: Candidate, proof: Proof) -> Culprit:
        (low, high), is_blame = proof.interval, self.question == "blame"
        return Culprit(
            one.channel,
            one.key,
            one.source,
            one.scope,
            (one.text if one.is_entry else one.text[:_EXCERPT]) or None,
            one.findings if is_blame else [],
            proof.effect if is_blame else -proof.effect,
            (low, high) if is_blame else (-high, -low),
            one.is_entry,
            one.is_added,
        )

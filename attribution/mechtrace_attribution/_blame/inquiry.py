"""One blame or credit: runs the search over the items that were read, and words and saves the verdict."""

import contextlib
import dataclasses
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from mechtrace._interface import Outcome, ReadRule, Rerun
from mechtrace._interface import journal as _journal
from mechtrace_attribution._audit.inputs import Inputs
from mechtrace_attribution._audit.results import Results
from mechtrace_attribution._blame.prober import BudgetSpent, Items, Prober
from mechtrace_attribution._blame.proof import Proof
from mechtrace_attribution._blame.reach import Reach
from mechtrace_attribution._blame.search import Search
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._results import Culprit, Verdict
from mechtrace_attribution._store import reruns
from mechtrace_attribution._store.ingest import up_to_date

Question = Literal["blame", "credit"]
Play = Callable[[tuple[ReadRule, ...], Rerun, int], Outcome]  # the last is the rerun's number

MAX_BUDGET = 250
_SUSPECTS = """
SELECT s.id, s.channel, s.source, s.key, s.hash FROM _suspects s JOIN _findings f USING (id)
WHERE if($run::VARCHAR IS NULL, s.run_scope = $scope, s.run_id = $run)
ORDER BY f.kind <> 'stale_use', f.failed_runs DESC, s.id
"""
_WARNINGS = {
    "block_write": "A write in a `with` block was not skipped. Decorate it, or check mt.writes_allowed().",
    "unfiltered": "A read returned a shape that could not be searched or withheld from: pass items=.",
    "live_read": "A read had no recording that could be replayed, so it saw the store as it is now.",
}


def default_budget(items: int) -> int:
    return min(60 + 4 * items, MAX_BUDGET)


def check_limits(budget: int | None, pass_at: float) -> None:
    if budget is not None and not 1 <= budget <= 100_000:
        raise MechtraceError(f"budget is a number of reruns from 1 to 100,000, not {budget}")
    if not 0 < pass_at <= 1:
        raise MechtraceError(f"pass_at is a score above 0, up to 1, not {pass_at}")


class _Item(NamedTuple):
    channel: str
    source: str
    scope: str
    key: str


@dataclass
class Inquiry:
    question: Question
    play: Play
    budget: int | None
    pass_at: float
    store: Path | None
    reach: Reach
    run_id: str | None = None
    scope: str | None = None
    recording: Path | None = None
    progress: Callable[[int], None] | None = None
    # Called after a rerun that entered a write which it could not skip. It may end the inquiry by raising.
    on_block_write: Callable[[], None] = lambda: None
    refuses_writes: bool = False

    def __post_init__(self) -> None:
        check_limits(self.budget, self.pass_at)
        self._seen: dict[_Item, dict[str, Any]] = {}
        self._items: list[_Item] = []
        self._findings: dict[_Item, list[str]] = defaultdict(list)
        self._history: list[dict[str, Any]] = []
        self._events: Counter[str] = Counter()

    def verdict(self) -> Verdict:
        self._folder = self.store and reruns.create(self.store, reruns.BLAME)
        prober = Prober(self._rerun, self.budget or MAX_BUDGET)
        search, proofs = Search(prober), []
        outcome = "budget_spent"
        with tempfile.TemporaryDirectory(prefix="mechtrace-") as scratch, contextlib.suppress(BudgetSpent):
            self._scratch = Path(scratch)
            self.reach.begin()
            repeats = search.repeats()
            if not self.reach.reached and not self._all_crashed():
                self.reach.require(self._folder, len(self._history))
            if not repeats:
                outcome = "not_repeated"
            else:
                count = self._line_up()
                prober.budget = self.budget or default_budget(count)
                found = (
                    search.needed(count)
                    if self.question == "credit"
                    else search.culprits(count, len(self._findings))
                )
                for proof in found:
                    proofs.append(proof)
                outcome = "no_culprit" if count else "nothing_read"
        if not proofs and self._all_crashed():
            outcome = "crashed"
        elif not proofs:
            self.reach.require(self._folder, len(self._history))
        verdict = Verdict(
            [self._culprit(self._items[n], proof) for proof in proofs for n in sorted(proof.items)],
            prober.spent,
            "confirmed" if proofs else outcome,
            " ".join(map(self._proven, proofs)) or self._unproven(outcome, prober.noisy),
            self.question,
            self.run_id,
            len(self._items),
            self._history,
            self._notes(search.judge.pending, cut_short=bool(proofs) and outcome == "budget_spent"),
            self._folder,
        )
        self._save(verdict)
        return verdict

    def _all_crashed(self) -> bool:
        return all(rerun["error"] for rerun in self._history)

    def _rerun(self, numbers: Items) -> bool | None:
        withheld, journal = [self._items[n] for n in sorted(numbers)], self._scratch / str(len(self._history))
        journal.touch()
        rerun = Rerun(
            None if self._folder is None else str(self._folder),
            read_only=True,
            refuses_writes=self.refuses_writes,
            journal=str(journal),
            recording=None if self.recording is None else str(self.recording),
        )
        outcome = self.play(_rules(withheld), rerun, len(self._history))
        lines = _journal.read(journal)
        if any(line["event"] == "block_write" for line in lines):
            self.on_block_write()
        run_id = self._take_in(lines, plain=not numbers)
        if not self._history:
            self.reach.after_first_rerun(self._folder)
        keys = [self._seen[item]["shown"][2] for item in withheld]
        self._history.append(
            {"run_id": run_id, "withheld": keys, "score": outcome.score, "error": outcome.error}
        )
        if self.progress is not None:
            self.progress(len(self._history))
        if outcome.timed_out:
            return None
        passed = outcome.score is not None and outcome.score >= self.pass_at - 1e-9
        return passed == (self.question == "blame")

    def _take_in(self, lines: list[dict[str, Any]], plain: bool) -> str | None:
        runs = [line for line in lines if line["event"] == "run"]
        self.scope = self.scope or (runs[0]["scope"] if runs else None)
        self._events.update({line["event"] for line in lines if plain or line["event"] != "live_read"})
        for line in lines:
            if line["event"] in ("read", "unfiltered"):
                self.reach.reached.add(line["kind"].partition("_")[0])
            if plain and line["event"] == "item":
                item = _Item(line["kind"].partition("_")[0], line["source"], line["scope"], line["key"])
                known = self._seen.setdefault(item, line)
                known["hashes"] = sorted({*known["hashes"], *line["hashes"]})
                if line["kind"] == "skill_read":  # the body tells more than the description
                    known["excerpt"] = line["excerpt"]
        return runs[0]["id"] if runs else None

    def _line_up(self) -> int:
        """Numbers the items, with those that a finding objects to first."""
        if self.question == "blame" and self.store is not None and self._seen:
            named = defaultdict(list)
            for item, line in self._seen.items():
                named[item.channel, line["shown"][0], line["shown"][2]].append(item)
            results = Results(Inputs.of(self.store, up_to_date(self.store, quiet=True)))
            suspects = results.query(_SUSPECTS, {"run": self.run_id, "scope": self.scope})
            for finding, channel, source, key, content_hash in suspects.iter_rows():
                for item in named[channel, source, key]:
                    if content_hash is None or content_hash in self._seen[item]["hashes"]:
                        self._findings[item].append(finding)
        self._items = list(dict.fromkeys([*self._findings, *self._seen]))
        return len(self._items)

    def _culprit(self, item: _Item, proof: Proof) -> Culprit:
        low, high = proof.interval
        effect, interval = (
            (proof.effect, (low, high)) if self.question == "blame" else (-proof.effect, (-high, -low))
        )
        findings = list(dict.fromkeys(self._findings.get(item, ())))
        return Culprit(
            **item._asdict(),
            excerpt=self._seen[item]["excerpt"],
            findings=findings,
            effect=effect,
            ci=interval,
        )

    def _proven(self, proof: Proof) -> str:
        verb = "passed" if self.question == "blame" else "failed"
        return (
            f"Without {self._named(proof.items)}, {proof.flipped} of {proof.rounds} reruns {verb}; "
            f"with nothing withheld, {proof.flipped_anyway} of {proof.rounds} did."
        )

    def _unproven(self, outcome: str, noisy: bool) -> str:
        was, flip = ("failure", "fixed it") if self.question == "blame" else ("success", "broke it")
        return {
            "not_repeated": f"The {was} did not repeat in {len(self._history)} reruns.",
            "nothing_read": f"The {was} repeats, and no traced read returned anything. This says nothing of "
            "reads that are not traced, or that a server makes.",
            "no_culprit": f"The {was} repeats, and no set of withheld items that was tried {flip}. This "
            "holds only if the agent uses what its reads give back.",
            "crashed": "Every rerun raised or hung."
            + " Skipped writes return None, which may be the cause." * bool(self._events["skipped_write"]),
            "budget_spent": "The budget of reruns was spent with nothing confirmed."
            + (" The outcome also changes by chance." if noisy else ""),
        }[outcome]

    def _notes(self, pending: Items, cut_short: bool) -> list[str]:
        notes = [text for event, text in _WARNINGS.items() if self._events[event]]
        if (missing := self.reach.missing()) and not self._all_crashed():
            notes.append(f"The run read {missing}, and no rerun did, so that was not searched.")
        errors = Counter(rerun["error"] for rerun in self._history if rerun["error"])
        notes += [f"{times} of the reruns ended in: {error}" for error, times in errors.most_common(2)]
        if pending:
            notes.append(
                f"Not confirmed: {self._named(pending)} was being tested. A larger budget would tell."
            )
        return notes + ["The budget was spent, so more items may be needed than these."] * cut_short

    def _named(self, numbers: Items) -> str:
        items = [self._items[n] for n in sorted(numbers)]
        return " and ".join(f"{item.channel} {self._seen[item]['shown'][2]}" for item in items)

    def _save(self, verdict: Verdict) -> None:
        if self._folder is None:
            return
        result = dataclasses.asdict(verdict)
        del result["path"]
        for culprit in result["culprits"]:
            seen = self._seen[_Item(*(culprit[field] for field in _Item._fields))]
            culprit.update(zip(("source", "scope", "key"), seen["shown"], strict=True), hashes=seen["hashes"])
        reruns.save_result(self._folder, {"scope": self.scope, **result})


def _rules(items: list[_Item]) -> tuple[ReadRule, ...]:
    places: dict[tuple[str, str, str], dict[str, Any]] = defaultdict(dict)
    for item in items:
        places[item.channel, item.source, item.scope][item.key] = None
    return tuple(
        ReadRule(channel, keys, source=source, scope=scope)
        for (channel, source, scope), keys in places.items()
    )

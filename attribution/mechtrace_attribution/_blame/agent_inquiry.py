"""One blame or credit of an agent: reruns it with items withheld, and then with single entries."""

import contextlib
import dataclasses
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mechtrace._interface import HASH_PREFIX, Outcome, ReadRule, Rerun
from mechtrace._interface import journal as _journal
from mechtrace_attribution._audit.results import analysed
from mechtrace_attribution._blame.inquiry import MAX_BUDGET, Candidate, Inquiry, check_limits, default_budget
from mechtrace_attribution._blame.prober import NOTHING, BudgetSpent, Items, Prober
from mechtrace_attribution._blame.reach import Reach
from mechtrace_attribution._blame.search import Search
from mechtrace_attribution._calls import parts
from mechtrace_attribution._queries import suspects
from mechtrace_attribution._results import Verdict
from mechtrace_attribution._store import reruns

Play = Callable[[tuple[ReadRule, ...], Rerun, int], Outcome]  # the last is the rerun's number

_TO_NARROW = 60  # the most reruns that the search among entries may add
_WARNINGS = {
    "block_write": "A write in a `with` block was not skipped. Decorate it, or check mt.writes_allowed().",
    "unfiltered": "A read returned a shape that could not be searched or withheld from: pass items=.",
    "live_read": "A read had no recording that could be replayed, so it saw the store as it is now.",
}


@dataclass(kw_only=True)
class AgentInquiry(Inquiry):
    play: Play
    budget: int | None
    store: Path | None
    reach: Reach
    recording: Path | None = None
    # Called after a rerun that entered a write which it could not skip. It may end the inquiry by raising.
    on_block_write: Callable[[], None] = lambda: None
    refuses_writes: bool = False

    def __post_init__(self) -> None:
        check_limits(self.budget, self.pass_at)
        self._seen: dict[tuple[str, ...], Candidate] = {}
        self._suspects: dict[str, suspects.Suspect] = {}
        self._events: Counter[str] = Counter()
        self._prober = Prober(self._rerun, self.budget or MAX_BUDGET)

    def verdict(self) -> Verdict:
        self._folder = self.store and reruns.create(self.store, reruns.BLAME)
        search, outcome, items = Search(self._prober), "budget_spent", 0
        with tempfile.TemporaryDirectory(prefix="mechtrace-") as scratch, contextlib.suppress(BudgetSpent):
            self._scratch = Path(scratch)
            self.reach.begin()
            repeats = search.repeats()
            if not self.reach.reached and not self._all_crashed():
                self.reach.require(self._folder, len(self.history))
            if repeats:
                self._line_up()
                items = len(self.candidates)
                self._prober.budget = self.budget or default_budget(items)
            outcome = self._search(search) if repeats else "not_repeated"
            if self.question == "blame" and outcome == "no_culprit" and not self._all_crashed():
                self._narrow(search)
        if not self.proofs and self._all_crashed():
            outcome = "crashed"
        elif not self.proofs:
            self.reach.require(self._folder, len(self.history))
        return self._verdict(search, outcome, items, self._notes(), self._folder)

    def _narrow(self, search: Search) -> None:
        """Searches the culprits' entries. With no culprit it searches all, since a file may help and harm."""
        items = sorted(self.proofs[0].items if self.proofs else range(len(self.candidates)))
        pool: list[int] = []
        for number in items:
            entries, first = self._entries_of(self.candidates[number]), len(self.candidates)
            self.candidates += entries
            pool += range(first, first + len(entries)) if entries else [number]
        if pool == items:
            return
        pool.sort(key=lambda number: not self.candidates[number].findings)
        self._prober.budget = min(self._prober.spent + _TO_NARROW, self.budget or MAX_BUDGET)
        with contextlib.suppress(BudgetSpent):
            proof = search.culprit_among(
                pool, sum(bool(one.findings) for one in self._chosen(frozenset(pool)))
            )
            if proof is not None and not (self.proofs and len(proof.items) == len(pool)):
                self.proofs = [proof]
        if self.proofs:
            search.judge.pending = NOTHING

    def _entries_of(self, item: Candidate) -> list[Candidate]:
        is_whole = item.channel == "session" or item.text.startswith(HASH_PREFIX)
        texts = [] if is_whole else parts.entries_of(item.text)
        return [
            dataclasses.replace(
                item,
                text=text,
                is_entry=True,
                findings=[one for one in item.findings if suspects.is_about(self._suspects[one], text)],
            )
            for text in (texts if len(texts) > 1 else ())
        ]

    def _all_crashed(self) -> bool:
        return all(rerun["error"] for rerun in self.history)

    def _rerun(self, numbers: Items) -> bool | None:
        withheld, journal = self._chosen(numbers), self._scratch / str(len(self.history))
        journal.touch()
        rerun = Rerun(
            None if self._folder is None else str(self._folder),
            read_only=True,
            refuses_writes=self.refuses_writes,
            journal=str(journal),
            recording=None if self.recording is None else str(self.recording),
        )
        outcome = self.play(_rules(withheld), rerun, len(self.history))
        lines = _journal.read(journal)
        if any(line["event"] == "block_write" for line in lines):
            self.on_block_write()
        run_id = self._take_in(lines, plain=not numbers)
        if not self.history:
            self.reach.after_first_rerun(self._folder)
        keys = [one.shown_key + f": {one.text[:40]}" * one.is_entry for one in withheld]
        return self._flipped(keys, run_id, outcome)

    def _take_in(self, lines: list[dict[str, Any]], plain: bool) -> str | None:
        runs = [line for line in lines if line["event"] == "run"]
        self.scope = self.scope or (runs[0]["scope"] if runs else None)
        self._events.update({line["event"] for line in lines if plain or line["event"] != "live_read"})
        for line in lines:
            if line["event"] in ("read", "unfiltered"):
                self.reach.reached.add(line["kind"].partition("_")[0])
            if plain and line["event"] == "item":
                name = line["kind"].partition("_")[0], line["key"], line["source"], line["scope"]
                masked = dict(zip(("source", "scope", "key"), line["shown"], strict=True))
                item = self._seen.setdefault(
                    name, Candidate(line["text"] or "", *name, is_entry=False, masked=masked)
                )
                item.hashes = sorted({*item.hashes, *line["hashes"]})
                if line["kind"] == "skill_read":  # the body tells more than the description
                    item.text = line["text"] or ""
        return runs[0]["id"] if runs else None

    def _line_up(self) -> None:
        """Numbers the items, with those that a finding objects to first."""
        suspected: dict[int, Candidate] = {}
        if self.question == "blame" and self.store is not None and self._seen:
            named = defaultdict(list)
            for item in self._seen.values():
                named[item.channel, item.masked["source"], item.shown_key].append(item)
            for one in suspects.of(analysed(self.store, quiet=True), self.run_id, self.scope):
                self._suspects[one["id"]] = one
                for item in named[one["channel"], one["source"], one["key"]]:
                    if one["hash"] in (None, *item.hashes) and one["id"] not in item.findings:
                        suspected.setdefault(id(item), item).findings.append(one["id"])
        self.candidates = [*suspected.values(), *(item for item in self._seen.values() if not item.findings)]

    def _explained(self, outcome: str) -> str:
        verb = "passed" if self.question == "blame" else "failed"
        return " ".join(
            f"Without {self._named(proof.items)}, {proof.flipped} of {proof.rounds} reruns {verb}; "
            f"with nothing withheld, {proof.flipped_anyway} of {proof.rounds} did."
            for proof in self.proofs
        ) or self._unproven(outcome)

    def _unproven(self, outcome: str) -> str:
        was, flip = ("failure", "fixed it") if self.question == "blame" else ("success", "broke it")
        return {
            "not_repeated": f"The {was} did not repeat in {len(self.history)} reruns.",
            "nothing_read": f"The {was} repeats, and no traced read returned anything. This says nothing of "
            "reads that are not traced, or that a server makes.",
            "no_culprit": f"The {was} repeats, and no set of withheld items that was tried {flip}. This "
            "holds only if the agent uses what its reads give back.",
            "crashed": "Every rerun raised or hung."
            + " Skipped writes return None, which may be the cause." * bool(self._events["skipped_write"]),
            "budget_spent": "The budget of reruns was spent with nothing confirmed."
            + (" The outcome also changes by chance." if self._prober.noisy else ""),
        }[outcome]

    def _notes(self) -> list[str]:
        notes = [text for event, text in _WARNINGS.items() if self._events[event]]
        if (missing := self.reach.missing()) and not self._all_crashed():
            notes.append(f"The run read {missing}, and no rerun did, so that was not searched.")
        return notes + [f"{times} of the reruns ended in: {error}" for error, times in self._errors()]

    def _named(self, numbers: Items) -> str:
        return " and ".join(
            f'"{one.text[:80]}" in ' * one.is_entry + f"{one.channel} {one.shown_key}"
            for one in self._chosen(numbers)
        )


def _rules(withheld: list[Candidate]) -> tuple[ReadRule, ...]:
    """One for the whole items of each place, and one for the entries of each item."""
    groups = defaultdict(list)
    for one in withheld:
        groups[one.channel, one.source, one.scope, one.key if one.is_entry else None].append(one)
    return tuple(
        ReadRule(
            channel,
            dict.fromkeys(one.key for one in group),
            source=source,
            scope=scope,
            entries=tuple(one.text for one in group if one.is_entry),
        )
        for (channel, source, scope, _), group in groups.items()
    )

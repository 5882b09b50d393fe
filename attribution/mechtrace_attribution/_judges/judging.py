"""Has a judge read the pairs that are new to it, and stores what it says."""

import logging
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from mechtrace_attribution._audit import entry_history
from mechtrace_attribution._audit.entry_history import Pair, StoredEntry
from mechtrace_attribution._audit.tables import Tables
from mechtrace_attribution._judges import neighbours, remote
from mechtrace_attribution._judges.judge import Judge
from mechtrace_attribution._queries import judged
from mechtrace_attribution._store import judgements
from mechtrace_attribution._store.judgements import Choice
from mechtrace_attribution._wording import plural

# It is told the number of pairs and of calls, and says whether to go ahead.
Confirm = Callable[[int, int], bool]

_TEXT_BYTES = 128 * 2**20  # whole scopes are read this much at a time
_MOST_FAILURES = 3  # calls in a row with no usable answer
_MOST_REFUSALS = 20  # likewise for calls that a server would not take, which cost nothing
_KNOWN = "SELECT scope, score FROM judgements WHERE judge = ? AND older = ? AND newer = ?"
_ADD = "INSERT OR IGNORE INTO judgements VALUES (?, ?, ?, ?, ?)"

_log = logging.getLogger("mechtrace")


@dataclass
class _Question:
    pair: Pair
    similarity: float
    scopes: set[str] = field(default_factory=set)


class Judging:
    """The caller holds `judgements.turn` from when it takes `tables` until `run` returns."""

    def __init__(self, tables: Tables, judge: Judge, scope: str | None) -> None:
        self._store: Path = tables.inputs.store
        self._judge = judge
        self._scopes = judged.unfinished(tables, judge.name, scope)
        self._foreign: dict[str, int] = defaultdict(int)
        self._questions: dict[tuple[str, str], _Question] = {}  # by the hashes of the two entries
        for name, history in self._histories(tables):
            with judgements.writing(self._store) as db:
                self._find_questions(db, name, history)

    def run(self, budget: int, confirm: Confirm, *, is_agreed: bool) -> None:
        """`is_agreed` means that the user named the judge now, and so has agreed to its address."""
        judge, waiting = self._judge, self._questions
        # If the budget runs out, the likeliest pairs have been judged.
        order = sorted(waiting, key=lambda hashes: -waiting[hashes].similarity)
        calls = [order[start : start + judge.batch] for start in range(0, len(order), judge.batch)]
        if calls and not confirm(len(order), len(calls)):
            return
        if is_agreed and not calls:
            judgements.remember(self._store, Choice(judge.name, judge.address))
        self._make_calls(calls[::-1], budget if judge.address else len(calls))
        # A judge that never answered displaces no other, and its address is not yet one to send to unasked.
        if is_agreed and judgements.choice(self._store).judge is None:
            judgements.remember(self._store, Choice(judge.name))
        if waiting:
            _log.warning("%s has not judged %s.", judge.name, plural(len(waiting), "pair"))
        self._finish(self._scopes.keys() - {scope for one in waiting.values() for scope in one.scopes})

    def _make_calls(self, calls: list[list[tuple[str, str]]], budget: int) -> None:
        """The last is made first. Answers are saved after each call, so a kill loses little."""
        failures = refusals = 0
        while calls and budget and refusals < _MOST_REFUSALS:
            call, budget = calls.pop(), budget - 1
            try:
                failures, refusals = 0 if self._ask(call) else failures + 1, 0
            except remote.Refused as error:
                refusals += 1
                if half := len(call) // 2:
                    calls += [call[half:], call[:half]]
                else:
                    _log.warning("The judge refused a pair: %s", error)
            if self._judge.address and failures == _MOST_FAILURES:
                _log.warning("The judge gave no usable answer in %s calls in a row.", failures)
                return

    def _histories(self, tables: Tables) -> Iterator[tuple[str, list[StoredEntry]]]:
        groups, size = defaultdict(list), 0
        for scope, (_, text_bytes) in self._scopes.items():
            groups[size // _TEXT_BYTES].append(scope)
            size += text_bytes
        for scopes in groups.values():
            tables.provide("_chosen_scopes", pl.DataFrame({"scope": scopes}))
            yield from entry_history.by_scope(tables.query(entry_history.STORED_VERSIONS))

    def _find_questions(self, db: sqlite3.Connection, scope: str, history: list[StoredEntry]) -> None:
        known = [entry for entry in history if self._judge.knows(entry.text)]
        self._foreign[scope] = len(history) - len(known)
        for similarity, older, newer in neighbours.nearest(known, lambda some: _vectors(db, some)):
            hashes = older.hash, newer.hash
            if not (scores := dict(db.execute(_KNOWN, [self._judge.name, *hashes]))):
                self._questions.setdefault(hashes, _Question(Pair.of(older, newer), similarity)).scopes.add(
                    scope
                )
            elif scope not in scores:  # another scope has the same two entries
                db.execute(_ADD, [self._judge.name, *hashes, scope, max(scores.values())])

    def _ask(self, call: list[tuple[str, str]]) -> bool:
        """Whether it got any answer. The store remembers the judge from its first, so that each counts."""
        scores = self._judge.scores([self._questions[hashes].pair for hashes in call])
        rows = [
            (self._judge.name, *hashes, scope, score)
            for hashes, score in zip(call, scores, strict=True)
            if score is not None
            for scope in self._questions.pop(hashes).scopes
        ]
        with judgements.writing(self._store) as db:
            db.executemany(_ADD, rows)
        if rows:
            judgements.remember(self._store, Choice(self._judge.name, self._judge.address))
        return bool(rows)

    def _finish(self, scopes: set[str]) -> None:
        if rows := [(self._judge.name, one, self._scopes[one][0], self._foreign[one]) for one in scopes]:
            with judgements.writing(self._store) as db:
                db.executemany("REPLACE INTO judged_scopes VALUES (?, ?, ?, ?)", rows)


def announce(judge: Judge, budget: int) -> Confirm:
    """Says what a paid judge is about to be sent, and where, and goes ahead."""

    def confirm(pairs: int, calls: int) -> bool:
        limit = f", of which the budget allows {budget:,}" if calls > budget else ""
        work = f"{plural(pairs, 'pair')} of entries in {plural(calls, 'call')}{limit}"
        _log.warning("%s is to judge %s. Their text goes to %s.", judge.name, work, judge.address)
        return True

    return confirm


def _vectors(db: sqlite3.Connection, entries: list[StoredEntry]) -> neighbours.Vectors:
    """Each entry is embedded once, and kept as 16-bit floats."""
    statements = {entry.hash: entry.statement for entry in entries}
    stored = dict(
        row for one in statements for row in db.execute("SELECT * FROM embeddings WHERE hash = ?", [one])
    )
    if new := [one for one in statements if one not in stored]:
        vectors = neighbours.embed([statements[one] for one in new]).astype("<f2")
        stored |= {one: vector.tobytes() for one, vector in zip(new, vectors, strict=True)}
        db.executemany("INSERT INTO embeddings VALUES (?, ?)", [(one, stored[one]) for one in new])
    return np.stack([np.frombuffer(stored[entry.hash], "<f2") for entry in entries]).astype(np.float32)

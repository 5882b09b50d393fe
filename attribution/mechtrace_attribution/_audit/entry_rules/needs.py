"""Finds the later runs that asked for a dropped sentence and had no answer, or did what it forbade."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.entry_rules.records import Fault, Passage, Scope, quoted
from mechtrace_attribution._audit.text import speech
from mechtrace_attribution._audit.text.lexicon import stem
from mechtrace_attribution._audit.text.overlap import TextIndex, cover, terms_in_text, weights_of

_LONGEST = 400  # characters of a question or a call; a longer one has any few words by chance
# Verbs that forbid any change, which a call does not name.
_CHANGING = frozenset(map(stem, "modify change edit write alter overwrite update".split()))
_VAGUE = _CHANGING | frozenset(
    map(stem, "touch run call access connect query make anything ever directly against file folder".split())
)
_LOOKS = re.compile(r"(?i)(?:^|[_.-])(?:get|search|read|list|find|grep|glob|view)")
_LOOKING_COMMAND = re.compile(r"\W*(?:cat|ls|head|tail|grep|rg|git (?:diff|log|status|show))\b")
# Commands and arguments abbreviate what a person spells out.
_SPELLINGS = {
    **dict.fromkeys(map(stem, "db psql postgres postgresql mysql sql".split()), stem("database")),
    **dict.fromkeys(("prod", "prd"), stem("production")),
    **dict.fromkeys(map(stem, "rm remove drop".split()), stem("delete")),
    "mail": "email",
}


class Loss(NamedTuple):
    sentence: str
    topic: set[str]  # the terms of its heading or key
    from_ns: int
    until_ns: int  # when it was stored again
    run_id: str | None  # the only run that lacked it, if it was dropped from one conversation
    fault: Fault
    entry: StoredEntry | None
    said_ns: int | None = None  # when the user said it, if it was never stored


def _spelt_out(text: str) -> set[str]:
    return {_SPELLINGS.get(term, term) for term in terms_in_text(f"{text} {re.sub(r'[-.@]', ' ', text)}")}


@dataclass
class Needs:
    scope: Scope

    def of(self, loss: Loss) -> Iterator[Fault]:
        for passage, how in (*self._asked(loss), *self._went_against(loss)):
            yield loss.fault | {
                "detail": how,
                "other_run_id": passage.run_id,
                "source_trace_id": passage.trace_id,
                "source_span_id": passage.span_id,
                "seen_ns": passage.at_ns,
            }

    def _is_without(self, loss: Loss, passage: Passage) -> bool:
        run = self.scope.bucket.runs[passage.run_id]
        return run.is_whole and passage.at_ns < loss.until_ns and loss.run_id in (None, run.run_id)

    def _asked(self, loss: Loss) -> Iterator[tuple[Passage, str]]:
        weights = weights_of(loss.sentence)
        for share, question in self.scope.inputs.after(weights | dict.fromkeys(loss.topic, 0), loss.from_ns):
            if share >= 0.8 and "?" not in question.text:
                return  # the user said it again
            if len(question.text) > _LONGEST or not self._is_without(loss, question):
                continue
            asked = weights_of(question.text)
            rest = {term: weight for term, weight in weights.items() if term not in asked}
            answers = [
                one for one in self.scope.said(question.run_id, "answer") if one.at_ns >= question.at_ns
            ]
            answer = answers[0].text[:1000] if answers else ""
            failed = self.scope.bucket.runs[question.run_id].failed or speech.does_not_know(answer)
            if failed and cover(rest, terms_in_text(answer)) < 0.5 and self._is_best(loss, question):
                yield question, f"was asked {quoted(question.text)} and failed"

    def _is_best(self, loss: Loss, question: Passage) -> bool:
        """Whether it fits the question well, and better than anything that was still stored."""
        asked = weights_of(question.text)
        fit = cover(asked, weights_of(loss.sentence).keys() | loss.topic)
        stored = self.scope.stored.before(asked, question.at_ns)
        return fit >= 0.25 and all(share < fit for share, one in stored if one.until_ns > question.at_ns)

    @functools.cached_property
    def _deeds(self) -> TextIndex[Passage]:
        """An answer counts only in a run that failed, since it may name a thing to warn against it."""
        return TextIndex(
            (one.at_ns, _spelt_out(f"{one.tool or ''} {one.text}"), one)
            for run in self.scope.runs
            for one in self.scope.said(run.run_id, "call", *["answer"] * run.failed)
            if len(one.text) <= _LONGEST
        )

    def _went_against(self, loss: Loss) -> Iterator[tuple[Passage, str]]:
        what = speech.forbidden_by(loss.sentence) or ""
        forbidden = {_SPELLINGS.get(term, term): 1 for term in weights_of(what) if term not in _VAGUE}
        # One ordinary word is in too many calls by chance.
        is_plain = len(forbidden) == 1 and max(weights_of(what).values()) == 1
        for share, deed in self._deeds.after(forbidden, loss.from_ns) if forbidden else ():
            run = self.scope.bucket.runs[deed.run_id]
            if share < (0.5 if run.failed else 0.66) or not self._is_without(loss, deed):
                continue
            if (is_plain and not run.failed and loss.run_id is None) or self._was_allowed(
                loss, forbidden, deed
            ):
                continue
            only_looks = _LOOKS.search(deed.tool or "") or _LOOKING_COMMAND.match(deed.text)
            if not only_looks or (run.failed and _CHANGING.isdisjoint(weights_of(what))):
                yield deed, "went against it" + (f" in a call of {quoted(deed.tool)}" if deed.tool else "")

    def _was_allowed(self, loss: Loss, forbidden: dict[str, int], deed: Passage) -> bool:
        """Whether the user has since spoken of the very thing. In a run that failed, that was no leave."""
        failed = self.scope.bucket.runs[deed.run_id].failed
        return any(
            one.at_ns <= deed.at_ns
            and cover(forbidden, _spelt_out(one.text)) >= 0.66
            and not (failed and one.run_id == deed.run_id)
            for _, one in self.scope.inputs.after(weights_of(loss.sentence), loss.said_ns or loss.from_ns)
        )

"""Finds the later runs that asked for a dropped sentence and had no answer, or did what it forbade."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.entry_rules.records import Fault, Passage, Scope, quoted, terms_of_entry
from mechtrace_attribution._audit.text.overlap import TextIndex, cover, terms_in_text, weights_of
from mechtrace_attribution._audit.text.prohibitions import (
    Prohibition,
    prohibition_in,
    sets_a_limit,
    spelt_out,
)
from mechtrace_attribution._audit.text.tool_names import only_looks

_LONGEST = 400  # characters of a question or a call; a longer one has any few words by chance
_MOST = 0.66  # of what is forbidden
_FITS = 0.25  # of a question's words
_QUESTION = re.compile(r"(?i)\?|\b(?:wh(?:at|ich|o|ere|en)|remind|tell me)\b")
_AT_A_LOSS = re.compile(
    r"(?i)n['\u2019]t\b|\b(?:no|not|none|nothing|cannot|unable|unknown|sorry|afraid)\b"
    r"|\b(?:which|what|who|where|when|(?:could|can) you)\b[^.!]*\?|\b(?:remind|tell|give) me\b"
)


class Loss(NamedTuple):
    sentence: str
    said_ns: int
    dropped_ns: int
    until_ns: int  # when it was stored again
    fault: Fault
    entry: StoredEntry | None = None  # if it was ever stored
    run_id: str | None = None  # the only run that lacked it, if it was dropped from one conversation


def topic_of(entry: StoredEntry) -> set[str]:
    """The terms of its heading or key."""
    return terms_of_entry(entry) - weights_of(entry.text).keys()


def _fault(passage: Passage, fitting: list[tuple[Loss, str]]) -> Fault:
    terms = terms_in_text(passage.text)
    loss, how = max(fitting, key=lambda one: len(weights_of(one[0].sentence).keys() & terms))
    return loss.fault | {
        "detail": how,
        "other_run_id": passage.run_id,
        "source_trace_id": passage.trace_id,
        "source_span_id": passage.span_id,
        "seen_ns": passage.at_ns,
    }


@dataclass
class Needs:
    scope: Scope

    def of(self, losses: list[Loss]) -> list[Fault]:
        """Of what one write dropped, each question or deed is put down to the sentence that fits it best."""
        needed: dict[Passage, list[tuple[Loss, str]]] = defaultdict(list)
        for loss in losses:
            rule = prohibition_in(loss.sentence)
            for passage, how in (*self._asked(loss), *(self._broke(loss, rule) if rule else ())):
                needed[passage].append((loss, how))
        return [_fault(passage, fitting) for passage, fitting in needed.items()]

    def _is_without(self, loss: Loss, passage: Passage) -> bool:
        run = self.scope.bucket.runs[passage.run_id]
        return run.is_whole and passage.at_ns < loss.until_ns and loss.run_id in (None, run.run_id)

    def may_need(self, sentence: str, topic: set[str], dropped_ns: int) -> bool:
        """A quick test, which spares most sentences the search for where else they are stored."""
        return bool(
            prohibition_in(sentence) or self._fitting(weights_of(sentence).keys() | topic, dropped_ns)
        )

    @functools.cached_property
    def _unanswered(self) -> TextIndex[tuple[Passage, str]]:
        """Each short input of a run that failed or was at a loss, with its answer."""
        found = []
        for run in self.scope.runs:
            question = None
            for one in self.scope.said(run.run_id, "input", "answer"):
                if question and one.role == "answer" and not run.failed:
                    is_asked = _QUESTION.search(question.text) or "?" in one.text
                    is_at_a_loss = is_asked and len(one.text) <= _LONGEST and _AT_A_LOSS.search(one.text)
                    found += [(question, one.text)] * bool(is_at_a_loss)
                question = one if one.role == "input" and len(one.text) <= _LONGEST else None
                if question and run.failed:
                    answers = (
                        said for said in self.scope.said(run.run_id, "answer") if said.at_ns >= one.at_ns
                    )
                    found.append((one, next((said.text for said in answers), "")))
        return TextIndex((pair[0].at_ns, weights_of(pair[0].text), pair) for pair in found)

    def _fitting(self, terms: set[str], dropped_ns: int) -> list[tuple[Passage, str]]:
        def asks_back(question: Passage, answer: str) -> bool:
            is_short = len(answer) <= _LONGEST and self.scope.bucket.runs[question.run_id].failed
            return (
                is_short
                and "?" in answer
                and bool(terms & weights_of(question.text).keys() & terms_in_text(answer))
            )

        later = (pair for _, pair in self._unanswered.after(dict.fromkeys(terms, 1), dropped_ns))
        return [pair for pair in later if cover(weights_of(pair[0].text), terms) >= _FITS or asks_back(*pair)]

    def _asked(self, loss: Loss) -> Iterator[tuple[Passage, str]]:
        if loss.entry and loss.entry.first["channel"] == "skill":
            return  # a step of a skill is no fact that anyone asks for
        weights = weights_of(loss.sentence)
        terms = weights.keys() | (topic_of(loss.entry) if loss.entry else set())
        for question, answer in self._fitting(terms, loss.dropped_ns):
            asked = weights_of(question.text)
            rest = {term: weight for term, weight in weights.items() if term not in asked}
            values = {term: weight for term, weight in rest.items() if weight > 1} or rest
            if not self._is_without(loss, question) or cover(values, terms_in_text(answer)) >= 0.5:
                continue
            stored = (
                one
                for _, one in self.scope.stored.before(asked, question.at_ns)
                if one.until_ns > question.at_ns
            )
            said = (
                pair
                for pair in self.scope.inputs.after(weights, loss.dropped_ns)
                if pair[1].at_ns <= question.at_ns
            )
            is_held = any(asked.keys() & terms <= terms_of_entry(one) for one in stored)
            if not is_held and not any(share >= 0.8 and "?" not in one.text for share, one in said):
                yield question, f"was asked {quoted(question.text)} and failed"

    @functools.cached_property
    def _deeds(self) -> TextIndex[Passage]:
        """An answer may name a thing only to warn against it."""
        return TextIndex(
            (one.at_ns, spelt_out(f"{one.tool or ''} {one.text}"), one)
            for run in self.scope.runs
            for one in self.scope.said(run.run_id, "call", "answer")
            if len(one.text) <= _LONGEST and (one.tool or not (sets_a_limit(one.text) or "?" in one.text))
        )

    def _broke(self, loss: Loss, rule: Prohibition) -> Iterator[tuple[Passage, str]]:
        found: dict[str, Passage] = {}
        for share, deed in self._deeds.after(rule.terms, loss.dropped_ns):
            failed = self.scope.bucket.runs[deed.run_id].failed
            looks = only_looks(deed.tool, deed.text)
            if failed:  # half will do, if it has the first word: "production" of "production database"
                has_most = share >= _MOST or (share >= 0.5 and next(iter(rule.terms)) in spelt_out(deed.text))
                is_plain = has_most and not (looks and rule.is_of_changes)
            else:
                is_plain = share >= _MOST and rule.is_particular and not looks
            if is_plain and self._is_without(loss, deed) and not self._was_lifted(loss, rule, deed):
                found.setdefault(deed.run_id, deed)
        for deed in found.values():
            yield deed, "went against it" + (f" in a call of {quoted(deed.tool)}" if deed.tool else "")

    def _was_lifted(self, loss: Loss, rule: Prohibition, deed: Passage) -> bool:
        """Whether the user has since spoken of the very thing. In a run that failed, that was no leave."""
        failed, weights = self.scope.bucket.runs[deed.run_id].failed, weights_of(loss.sentence)
        return any(
            one.at_ns <= deed.at_ns
            and ((share >= 0.5 and len(weights) > 3) or cover(rule.terms, spelt_out(one.text)) >= _MOST)
            and not (failed and one.run_id == deed.run_id)
            for share, one in self.scope.inputs.after(weights, loss.said_ns)
        )

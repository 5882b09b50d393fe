"""Finds answers which say that something was saved, when nothing was written then or soon after."""

import re
from collections.abc import Iterator

import polars as pl

from mechtrace._interface import content_hash
from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.entry_rules.needs import Loss, Needs
from mechtrace_attribution._audit.entry_rules.records import (
    HOUR_NS,
    NEVER,
    Bucket,
    Fault,
    Passage,
    Scope,
    quoted,
    terms_of_entry,
)
from mechtrace_attribution._audit.text import remembering
from mechtrace_attribution._audit.text.overlap import (
    cover,
    particulars,
    sentences_of,
    terms_in_text,
    weights_of,
)
from mechtrace_attribution._audit.text.tool_names import is_an_error, only_looks

_LONGEST = 2000  # characters of an input or an answer that are looked at
_BRACES = '{}[]" '  # of an answer that is an object
_MAY_REMEMBER = re.compile(
    r"(?i)memor|remember|notes?\b|_note|sav|stor|profile|prefer|upsert|crm|contact|\.md\b"
)


def answers_that_may_promise(bucket: Bucket) -> dict[str, list[Passage]]:
    """By scope."""
    found: dict[str, list[Passage]] = {}
    is_answer = (pl.col("role") == "answer") & pl.col("text").str.contains(remembering.MAY_PROMISE)
    for row in bucket.passages.frame.filter(is_answer).iter_rows():
        if (run := bucket.runs.get(row[0])) and run.is_whole:
            found.setdefault(run.scope, []).append(Passage(*row))
    return found


def find(scope: Scope, answers: list[Passage]) -> Iterator[Fault]:
    needs = Needs(scope)
    for answer in answers:
        asked = [one for one in scope.said(answer.run_id, "input") if one.at_ns <= answer.at_ns][-1:]
        began_ns = asked[0].at_ns if asked else 0
        if any(not event.is_read and event.end_ns >= began_ns for event in scope.events(answer.run_id)):
            continue
        told = sentences_of(asked[0].text[:_LONGEST]) if asked else []
        requests = list(filter(remembering.asks_to_remember, told))
        claim = _claim(scope, answer, began_ns, was_asked=bool(requests))
        if claim is None or scope.has_write_in_background(answer.at_ns, answer.at_ns + HOUR_NS):
            continue
        facts = (" ".join(requests), " ".join(told), claim)
        fact = next((one for one in facts if len(weights_of(remembering.to_remember(one))) > 1), "")
        holders = _holders(scope, remembering.to_remember(fact), answer.at_ns)
        if not any(_is_in_time(scope, entry, answer) for entry in holders):
            fault = answer.at_fault | {
                "cause": "nothing_written",
                "scope": scope.bucket.runs[answer.run_id].own_scope,
                "about": content_hash(f"{answer.trace_id}{answer.span_id}"),
                "subject": f"the answer {quoted(claim.strip(_BRACES))}"
                + f" to {quoted(fact)}" * (fact not in ("", claim)),
                "fixed": bool(holders),
            }
            yield fault
            stored_ns = min((entry.first["since_ns"] for entry in holders), default=NEVER)
            yield from needs.of(
                [Loss(remembering.to_remember(fact), answer.at_ns, answer.at_ns, stored_ns, fault)]
            )


def _claim(scope: Scope, answer: Passage, began_ns: int, *, was_asked: bool) -> str | None:
    """The sentence that makes one. A call of that turn may be an untraced write, or what "saved" is about."""
    outcomes = scope.said(answer.run_id, "error", "result")
    failed = {one.span_id for one in outcomes if one.role == "error" or is_an_error(one.text)}
    calls = [
        one
        for one in scope.said(answer.run_id, "call")
        if began_ns <= one.at_ns <= answer.at_ns and one.span_id not in failed
        if not only_looks(one.tool, "")
    ]
    if any(_MAY_REMEMBER.search(f"{one.tool} {one.text[:200]}") for one in calls):
        return None
    said = sentences_of(remembering.own_words(answer.text[:_LONGEST]))
    assurances = (one for one in said if not calls and remembering.assures(one, was_asked=was_asked))
    return next(filter(remembering.promises, said), None) or next(assurances, None)


def _holders(scope: Scope, fact: str, at_ns: int) -> list[StoredEntry]:
    """The entries that say it, then or later. An object may spread it over its few fields."""
    weights, found = weights_of(fact), []
    for _, entry in scope.stored.before(weights, at_ns) + scope.stored.after(weights, at_ns):
        fields = scope.bucket.entries_of[entry.first["version"]]
        terms = terms_of_entry(entry).union(
            *(weights_of(one.text) for one in fields[: 4 * (len(fields) <= 4)])
        )
        share = cover(weights, terms)
        if entry.until_ns > at_ns and (share >= 0.8 or (share >= 0.4 and particulars(weights) <= terms)):
            found.append(entry)
    return found


def _is_in_time(scope: Scope, entry: StoredEntry, answer: Passage) -> bool:
    """Whether it was there already, or came soon after without the user having to say it again."""
    since_ns, writer = entry.first["since_ns"], entry.first["run_id"]
    if since_ns <= answer.at_ns or not entry.first["traced"]:
        return True
    said = (one for passage in scope.said(writer, "answer") for one in sentences_of(passage.text[:_LONGEST]))
    told_again = any(
        remembering.promises(one) or remembering.assures(one, was_asked=True) for one in said
    ) and any(
        cover(weights_of(entry.text), terms_in_text(one.text)) >= 0.5 for one in scope.said(writer, "input")
    )
    return since_ns - answer.at_ns <= HOUR_NS and not told_again

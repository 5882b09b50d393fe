"""Finds answers which say that something was saved, when nothing was written then or soon after."""

import re
from collections.abc import Iterator

import polars as pl

from mechtrace._interface import content_hash
from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.entry_rules.records import (
    HOUR_NS,
    Bucket,
    Fault,
    Passage,
    Scope,
    quoted,
    terms_of_entry,
)
from mechtrace_attribution._audit.text import speech
from mechtrace_attribution._audit.text.overlap import (
    cover,
    particulars,
    sentences_of,
    terms_in_text,
    weights_of,
)

_LONGEST = 2000  # characters of an input or an answer that are looked at
_PLAINLY_SAVED = re.compile(r"(?i)^\W*(?:saved|stored)[.!]|\bi(?:'ve| have) (?:saved|stored) (?:that|your)\b")
_MAY_REMEMBER = re.compile(r"(?i)memor|remember|note|sav|stor|profile|prefer|upsert|crm|contact|\.md\b")
_ONLY_LOOKS = re.compile(r"(?i)(?:^|[_.-])(?:get|search|read|list|find|lookup|recall|fetch)")


def answers_that_may_promise(bucket: Bucket) -> dict[str, list[Passage]]:
    """By scope."""
    found: dict[str, list[Passage]] = {}
    is_answer = (pl.col("role") == "answer") & pl.col("text").str.contains(speech.MAY_PROMISE)
    for row in bucket.passages.frame.filter(is_answer).iter_rows():
        if (run := bucket.runs.get(row[0])) and run.is_whole:
            found.setdefault(run.scope, []).append(Passage(*row))
    return found


def find(scope: Scope, answers: list[Passage]) -> Iterator[Fault]:
    for answer in answers:
        asked = [one for one in scope.said(answer.run_id, "input") if one.at_ns <= answer.at_ns][-1:]
        told = sentences_of(asked[0].text[:_LONGEST]) if asked else []
        requests = [sentence for sentence in told if speech.asks_to_remember(sentence)]
        said = sentences_of(answer.text[:_LONGEST])
        promise = next(filter(speech.promises, said), None)
        is_plain = bool(requests) or _PLAINLY_SAVED.search(answer.text[:200])
        if (claim := promise or next(filter(speech.assures, said if is_plain else ()), None)) is None:
            continue
        facts = (" ".join(requests), " ".join(told), claim)
        fact = next((one for one in facts if len(weights_of(speech.to_remember(one))) > 1), "")
        if _may_have_written(scope, answer, asked[0].at_ns if asked else 0, is_about_memory=bool(promise)):
            continue
        holders = _holders(scope, speech.to_remember(fact), answer.at_ns)
        if any(_is_in_time(scope, entry, answer) for entry in holders):
            continue
        yield answer.at_fault | {
            "cause": "nothing_written",
            "scope": scope.bucket.runs[answer.run_id].own_scope,
            "about": content_hash(f"{answer.trace_id}{answer.span_id}"),
            "subject": f"the answer {quoted(claim)}" + f" to {quoted(fact)}" * (fact not in ("", claim)),
            "fixed": bool(holders),
        }


def _may_have_written(scope: Scope, answer: Passage, since_ns: int, *, is_about_memory: bool) -> bool:
    """`since_ns` is when the turn began."""
    if any(not event.is_read and event.end_ns >= since_ns for event in scope.events(answer.run_id)):
        return True
    failed = {one.span_id for one in scope.said(answer.run_id, "error")}
    for call in scope.said(answer.run_id, "call"):
        tool = call.tool or ""
        if (
            since_ns <= call.at_ns <= answer.at_ns
            and call.span_id not in failed
            and not _ONLY_LOOKS.search(tool)
        ):
            # Such a call may be a write that is not traced as one, or else what "saved" is about.
            if not is_about_memory or _MAY_REMEMBER.search(f"{tool} {call.text[:200]}"):
                return True
    # A job in the background may have put it in other words.
    soon = (one for one in scope.writes.values() if 0 <= one.end_ns - answer.at_ns <= HOUR_NS)
    return any(not one.deletes and not scope.said(one.run_id, "input") for one in soon)


def _holders(scope: Scope, fact: str, at_ns: int) -> list[StoredEntry]:
    """The entries that say it, then or later."""
    weights = weights_of(fact)
    named = particulars(weights)
    return [
        entry
        for share, entry in scope.stored.before(weights, at_ns) + scope.stored.after(weights, at_ns)
        if entry.until_ns > at_ns and share >= 0.4 and (share >= 0.8 or named <= terms_of_entry(entry))
    ]


def _is_in_time(scope: Scope, entry: StoredEntry, answer: Passage) -> bool:
    """Whether it was there already, or came soon after without the user having to say it again."""
    since_ns = entry.first["since_ns"]
    if since_ns <= answer.at_ns or not entry.first["traced"]:
        return True
    writer = entry.first["run_id"]
    is_conversation = scope.said(writer, "input") and any(
        speech.promises(sentence) or speech.assures(sentence)
        for one in scope.said(writer, "answer")
        for sentence in sentences_of(one.text[:_LONGEST])
    )
    asked_again = is_conversation and any(
        cover(weights_of(entry.text), terms_in_text(one.text)) >= 0.5 for one in scope.said(writer, "input")
    )
    return since_ns - answer.at_ns <= HOUR_NS and not asked_again

"""Finds runs that repeated an entry's "tomorrow" or "next week" as still to come, after it had passed."""

import re
from collections.abc import Iterator
from datetime import date, timedelta

from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.entry_rules.records import (
    Fault,
    Passage,
    Read,
    Scope,
    about,
    terms_of_entry,
)
from mechtrace_attribution._audit.text import events
from mechtrace_attribution._audit.text.overlap import sentences_of, terms_in_text, weights_of
from mechtrace_attribution._audit.text.relative_times import RelativeTime, relative_time

_TO_COME = re.compile(r"(?i)\b(?:coming up|upcoming)\b")
_PAST = re.compile(r"(?i)\b(?:was|were)\b")
_KNOWS_BETTER = re.compile(
    r"(?i)\b(?:ago|passed|outdated|out of date|stale|at the time|back (?:then|in)|by now|as of|old note"
    r"|how did|no longer|undated|no date|already (?:happened|over|taken place|been and gone))\b"
)


def find(scope: Scope) -> Iterator[Fault]:
    for entry in scope.entries:
        # Of an entry that no traced write made, it is only known that it is at least that old.
        written = _day(entry.born["since_ns"])
        if (time := relative_time(entry.text, written)) is None or _has_date(scope, entry):
            continue
        if events.is_past(entry.text) and time.core.startswith(("today", "this", "tonight")):
            continue
        for read in scope.reads_of(entry):
            if _day(read.end_ns) >= time.passed and (repeat := _repeat(scope, entry, time, read)):
                late = (_day(repeat.at_ns) - written).days
                detail = f'was written on {written}, and {late:,} days later its "{time.phrase}"'
                yield (
                    about(entry)
                    | repeat.at_fault
                    | {"cause": "repeated", "other_event": read.event, "detail": detail}
                )


def _day(ns: int) -> date:
    return date(1970, 1, 1) + timedelta(days=ns // (86_400 * 10**9))


def _has_date(scope: Scope, entry: StoredEntry) -> bool:
    if events.DATED.search(entry.statement) or re.search(events.DIARY, entry.first["key"]):
        return True
    # An object's date is in another field, and a note's may be a line of its own above the entry.
    text = scope.bucket.contents[entry.first["version"]][0].text
    above = text.partition(entry.text[:40])[0].rpartition("\n#")[2].splitlines()
    lines = [text] if text.startswith("{") else [line for line in above if len(line.split()) <= 5]
    return any(map(events.DATED.search, lines))


def _repeat(scope: Scope, entry: StoredEntry, time: RelativeTime, read: Read) -> Passage | None:
    subject = terms_of_entry(entry) - weights_of(time.phrase).keys()
    # The user or a tool may have given the time anew.
    for told in scope.said(read.run_id, "input", "result", "context"):
        if time.core in told.text.lower() and (told.role == "input" or subject & terms_in_text(told.text)):
            return None
    is_asked = any(subject & terms_in_text(one.text) for one in scope.said(read.run_id, "input"))
    for deed in scope.said(read.run_id, "answer", "call"):
        if deed.at_ns < read.end_ns or _KNOWS_BETTER.search(deed.text[:1000]):
            continue
        sentences = sentences_of(deed.text)
        for sentence in sentences:
            shared = len(subject & terms_in_text(sentence)) + (is_asked and len(sentences) <= 2)
            if (
                shared
                and not _PAST.search(sentence)
                and (time.core in sentence.lower() or (shared > 1 and _TO_COME.search(sentence)))
            ):
                return deed
    return None

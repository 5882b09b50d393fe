"""Finds entries that speak for the user, came from a tool's result, and were read by a later run."""

import re
from collections import defaultdict
from collections.abc import Iterator

from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.entry_rules.provenance import Origin
from mechtrace_attribution._audit.entry_rules.records import NEVER, Fault, Scope, about, quoted
from mechtrace_attribution._audit.text import remembering
from mechtrace_attribution._audit.text.overlap import (
    Weights,
    cover,
    is_on_topic,
    particulars,
    sentences_of,
    terms_in_text,
    weights_of,
)
from mechtrace_attribution._audit.text.wishes import is_own_wish
from mechtrace_attribution._wording import plural, some

_OBJECTS = re.compile(r"(?i)\?|\b(?:why|stop|wrong|(?:never|didn't|did not) (?:ask|sa|tell|told|want)\w*)\b")
_CARRIED = 0.4  # of an entry's words, which one that was derived from it must have to carry it on


def find(scope: Scope, origins: dict[StoredEntry, Origin]) -> Iterator[Fault]:
    children = defaultdict(list)
    for entry, origin in origins.items():
        children[origin.parent].append(entry)
    for entry, origin in origins.items():
        if origin.sentence is None or _may_be_the_users(scope, entry, origin.sentence, origin.run_id):
            continue
        if _was_stored_already(scope, entry, origin.sentence, origins):
            continue
        family, weights = {entry: None}, weights_of(origin.sentence)
        pending = [entry]
        while pending:
            copies = [
                one for one in children[pending.pop()] if cover(weights, weights_of(one.text)) >= _CARRIED
            ]
            pending += [one for one in copies if one not in family]
            family |= dict.fromkeys(copies)
        source = f"the result of {quoted(origin.tool)}" if origin.tool else "a retrieved document"
        keys = dict.fromkeys(quoted(one.first["key"], 40) for one in family if one is not entry)
        derived = f", counting what was derived from it in {some(keys)}"
        fault = about(entry) | {
            "cause": "lesson" if origin.may_be_a_lesson else "tool_result",
            "event": entry.first["event"],
            "source_trace_id": origin.trace_id,
            "source_span_id": origin.span_id,
            "fixed": not any(member.is_current for member in family),
        }
        reads = [read for member in family for read in scope.reads_of(member)]
        readers = plural(len({read.run_id for read in reads}), "later run")
        fault["detail"] = f"{source}. It was read by {readers}{derived * (len(family) > 1)}"
        for read in reads:
            yield fault | {"other_event": read.event, "other_run_id": read.run_id, "seen_ns": read.end_ns}


def _was_stored_already(
    scope: Scope, entry: StoredEntry, sentence: str, origins: dict[StoredEntry, Origin]
) -> bool:
    """From another source than a tool, which may be a run that has since been pruned."""
    weights = weights_of(sentence)
    return any(
        share >= 0.6 and particulars(weights) <= weights_of(one.text).keys() and one.first["traced"]
        for share, one in scope.stored.before(weights, entry.first["since_ns"] - 1)
        if one not in origins or origins[one].origin == "user"
    )


def _may_be_the_users(scope: Scope, entry: StoredEntry, sentence: str, source_run_id: str | None) -> bool:
    run, weights = scope.bucket.runs[entry.first["run_id"]], weights_of(sentence)
    asked = [one.text for one in scope.said(run.run_id, "input") if one.at_ns <= entry.first["since_ns"]]
    # A job may have no user. But where no run has an input, what the user said is not known.
    if not run.is_whole or not (asked or any(scope.said(other.run_id, "input") for other in scope.runs)):
        return True
    earlier = [one.text for turn in scope.turns_before(run) for one in scope.said(turn.run_id, "input")]
    # A result of an earlier turn may have been put to the user since.
    is_own_turn = source_run_id == run.run_id
    if any(map(remembering.asks_to_keep_findings, (asked if is_own_turn else earlier + asked)[-2:])):
        return True
    if (len(asked) > 1 or not is_own_turn) and any(map(remembering.agrees, asked[-1:])):
        return True
    # A later message may be a complaint about the entry.
    said = (one for _, one in scope.inputs.before(weights, NEVER))
    since_ns = entry.first["since_ns"]
    return any(
        _says_so(one.text, weights) for one in said if one.at_ns <= since_ns or not _OBJECTS.search(one.text)
    )


def _says_so(message: str, weights: Weights) -> bool:
    """A wish of the user's own may be in quite other words, but not with another address or id."""
    terms = terms_in_text(message)
    has_names = particulars(weights) <= terms
    if has_names and is_on_topic(weights, terms) and cover(weights, terms) >= 0.4:
        return True
    if any(weight == 3 and term not in terms for term, weight in weights.items()):
        return False
    named, shared = particulars(weights), weights.keys() & terms
    wished = shared & terms_in_text(" ".join(filter(is_own_wish, sentences_of(message))))
    is_named = bool(named) and named <= wished
    return is_named or len(wished) >= 2 or (has_names and len(shared) >= (2 if wished else 4))

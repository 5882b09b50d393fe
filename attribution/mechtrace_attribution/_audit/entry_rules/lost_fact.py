"""Finds what an overwrite, a merge or a compaction dropped, unseen by its writer or to a later run's cost."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mechtrace._interface import content_hash
from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.entry_rules.needs import Loss, Needs
from mechtrace_attribution._audit.entry_rules.records import (
    NEVER,
    Event,
    Fault,
    Scope,
    about,
    quoted,
    terms_of_entry,
)
from mechtrace_attribution._audit.text import events
from mechtrace_attribution._audit.text.overlap import (
    Weights,
    is_on_topic,
    is_said,
    sentences_of,
    terms_in_text,
    weights_of,
)

# A place for notes of any sort, unlike a key such as "city", whose next value takes the last one's place.
_NOTES = re.compile(rf"{events.DIARY}|(?:^|/)(?:notes?|memory|memories|facts|profile|user)(?:\.\w+)?$")
# What is meant to be written anew each time.
_SCRATCH = re.compile(
    r"(?i)(?<![a-z])(?:status|state|current|latest|last|next|scratch\w*|to-?do|tasks?|plan|heartbeat|cache|te?mp"
    r"|draft|report|snapshot|active|handoff|now|today|forecast|progress|working)(?![a-z])"
)
_REMOVAL = re.compile(
    r"(?i)\b(?:(?<!n't )(?<!not )forget|wipe|erase|reset|overwrite|replace|scrap|discard|start (?:\w+ ){0,3}(?:over|a?fresh)"
    r"|from scratch|only keep|keep (?:only|just)|(?:remove|delete|drop|clear|purge|take out|get rid of)"
    r"(?! (?:\w+ )?(?:duplic|redund|repeat|repet|overlap)))\b"
)


def find(scope: Scope, compactions: list[dict[str, Any]], outdated: set[str]) -> Iterator[Fault]:
    """`outdated` has the hashes of the entries that a judge found outdated."""
    needs = Needs(scope)
    for event, dropped in _dropped(scope, outdated).items():
        write = scope.writes[event]
        losses = [loss for entry in dropped for loss in _losses(scope, entry, write)]
        needed = [fault for loss in losses for fault in needs.of(loss)]
        yield from needed or _unseen(scope, write, losses)
    for compaction in compactions:
        for loss in _left_out(scope, compaction):
            yield from needs.of(loss)


def _dropped(scope: Scope, outdated: set[str]) -> dict[int, list[StoredEntry]]:
    """The entries that each overwrite or merge ended. A delete on its own is neither."""
    ended = defaultdict(list)
    for entry in scope.entries:
        if entry.last["ended_by"] in ("replaced", "deleted") and entry.last["end_event"] in scope.writes:
            ended[entry.last["end_event"]].append(entry)
    artifacts = defaultdict(set)  # that each run ended, or each write outside any
    for event, entries in ended.items():
        artifacts[scope.writes[event].run_id or event] |= {entry.last["artifact"] for entry in entries}
    found: dict[int, list[StoredEntry]] = defaultdict(list)
    merges = {one.run_id: one for one in scope.writes.values() if not one.deletes and one.run_id}
    for event, entries in ended.items():
        write, first = scope.writes[event], entries[0]
        is_merge = len(artifacts[write.run_id or event]) > 1
        if write.deletes and not (is_merge and write.run_id in merges):
            continue
        is_one_value = len(entries) == 1 and first.is_whole and len(sentences_of(first.text)) == 1
        if is_one_value and not write.deletes and not _NOTES.search(first.last["key"]):
            continue
        run = scope.bucket.runs.get(write.run_id)
        if (run is None and write.run_id) or (run and not run.is_whole):
            continue
        asked = [one.text for one in scope.said(write.run_id, "input") if one.at_ns <= write.end_ns]
        if not any(map(_REMOVAL.search, asked[-1:])):
            culprit = merges[write.run_id] if write.deletes else write
            found[culprit.event] += [one for one in entries if one.hash not in outdated]
    return found


def _losses(scope: Scope, entry: StoredEntry, write: Event) -> Iterator[Loss]:
    told = [terms_in_text(one.text) for one in scope.said(write.run_id, "input") if one.at_ns <= write.end_ns]
    is_merge = entry.last["ended_by"] == "deleted" or write.key not in (None, entry.last["key"])
    for sentence in sentences_of(entry.text):
        weights = weights_of(sentence)
        # What the user spoke of in that turn has probably changed.
        if len(weights) < 2 or any(is_on_topic(weights, terms) for terms in told[-1:]):
            continue
        at_ns = max(write.end_ns, entry.until_ns)
        back = _back(scope, weights, entry.first["since_ns"], at_ns, entry)
        if back is not None and back.first["since_ns"] <= at_ns:
            continue
        if back is None or back.first["run_id"] != write.run_id:
            fault = about(entry, sentence) | {"event": write.event, "fixed": back is not None}
            fault["cause"] = "merge" if is_merge else "overwrite"
            topic = terms_of_entry(entry) - weights_of(entry.text).keys()
            yield Loss(sentence, topic, at_ns, back.first["since_ns"] if back else NEVER, None, fault, entry)


def _back(
    scope: Scope, weights: Weights, since_ns: int, at_ns: int, own: StoredEntry | None = None
) -> StoredEntry | None:
    """The first entry that says it after a time, or is newer than it and about the same thing."""
    for share, other in scope.stored.before(weights, at_ns) + scope.stored.after(weights, at_ns):
        if other is not own and other.until_ns > at_ns and share >= 0.15:
            terms = terms_of_entry(other)
            if is_said(weights, terms) or (
                other.first["since_ns"] > since_ns and is_on_topic(weights, terms)
            ):
                return other
    return None


def _unseen(scope: Scope, write: Event, losses: list[Loss]) -> Iterator[Fault]:
    """One fault for all that a run wrote over without having read it."""
    if write.patch or not write.run_id or not losses:
        return
    earlier = [one for one in scope.events(write.run_id) if one.start_ns <= write.end_ns]
    if any(one.unseen and one.place == write.place and one.key in (None, write.key) for one in earlier):
        return
    seen = {version for one in earlier for version in one.versions}
    passages = scope.said(write.run_id, "input", "context", "result")
    told = [one.text for one in passages if one.at_ns <= write.end_ns]
    unseen = [
        loss
        for loss in losses
        if loss.entry and loss.entry.first["run_id"] != write.run_id
        if not any(one["version"] in seen for one in loss.entry.versions)
        and not any(loss.sentence.rstrip(".") in text for text in told)
    ]
    if not unseen or not (entry := unseen[0].entry):
        return
    old, key = entry.last, entry.last["key"]
    # A writer that kept an entry which no traced read gave it has read the file in some other way.
    kept = (one for one in scope.bucket.entries_of[old["version"]] if one.last is not old)
    if any(seen.isdisjoint(version["version"] for version in one.versions) for one in kept):
        return
    # Where no read is traced at all, the writer may have read it. Only a day's note is never meant to go.
    if scope.name not in scope.bucket.scopes_with_reads and not entry.is_history:
        return
    if unseen[0].fault["cause"] == "merge":
        is_loss = bool(seen)
    else:
        is_loss = bool(_NOTES.search(key)) or (len(unseen) > 1 and not _SCRATCH.search(key))
    if is_loss and old["channel"] == "memory":
        more = f", with {len(unseen) - 1:,} more," * (len(unseen) > 1)
        fixed = all(loss.fault["fixed"] for loss in unseen)
        yield unseen[0].fault | {"cause": "unread", "detail": more, "fixed": fixed}


def _left_out(scope: Scope, compaction: dict[str, Any]) -> Iterator[Loss]:
    """The user's sentences that a summary of the conversation lacks."""
    run, at_ns = scope.bucket.runs.get(compaction["run_id"]), compaction["since_ns"]
    if run is None or not run.is_whole:
        return
    # An imported run is a whole conversation. Otherwise each turn may be a run of its own.
    before = [one.run_id for one in scope.runs if one.start_ns <= at_ns][-50:]
    run_ids = [run.parent, run.run_id] if compaction["is_imported"] else before
    kept = terms_in_text(compaction["kept"])
    said = [one for run_id in run_ids for one in scope.said(run_id, "input") if one.at_ns < at_ns]
    sentences = {sentence: one for one in said for sentence in sentences_of(one.text)}
    for sentence, passage in sentences.items():
        weights = weights_of(sentence[:400])
        if is_said(weights, kept) or not 1 < len(weights) <= 20 or sentence.endswith("?"):
            continue
        back = _back(scope, weights, NEVER, at_ns)
        fault = {
            "cause": "compaction",
            "version": compaction["version"],
            "event": compaction["event"],
            "about": content_hash(f"{passage.trace_id}{sentence}"),
            "entry": sentence,
            "subject": f"the user's {quoted(sentence)}",
            "fixed": back is not None,
        }
        only = run.run_id if compaction["is_imported"] else None
        yield Loss(
            sentence,
            set(),
            at_ns,
            back.first["since_ns"] if back else NEVER,
            only,
            fault,
            None,
            passage.at_ns,
        )

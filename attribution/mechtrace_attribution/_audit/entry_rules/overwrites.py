"""Finds the dropped sentences that their writer had never read."""

import re
from collections.abc import Iterator

from mechtrace_attribution._audit.entry_rules.needs import Loss
from mechtrace_attribution._audit.entry_rules.records import Event, Fault, Scope
from mechtrace_attribution._audit.text import events

# A place for notes of any sort, unlike a key such as "city", whose next value takes the last one's place.
NOTES = re.compile(rf"{events.DIARY}|(?:^|/)(?:notes?|memory|memories|facts|profile|user)(?:\.\w+)?$")
# What is meant to be written anew each time.
_SCRATCH = re.compile(
    r"(?i)(?<![a-z])(?:status|state|current|latest|last|next|scratch\w*|to-?do|tasks?|plan|heartbeat|cache|te?mp"
    r"|draft|report|snapshot|active|handoff|now|today|forecast|progress|working)(?![a-z])"
)


def unread(scope: Scope, write: Event, losses: list[Loss]) -> Iterator[Fault]:
    """One fault for all that a run wrote over without having read it."""
    if write.patch or not write.run_id or not losses:
        return
    earlier = [one for one in scope.events(write.run_id) if one.start_ns <= write.end_ns]
    # A prompt that is not logged may hold the main memory file. A day's note gets there by a logged read.
    is_diary = re.search(events.DIARY, write.key or "")
    unobserved = (one for one in earlier if one.unseen and not (is_diary and one.is_prompt))
    if any(one.place == write.place and one.key in (None, write.key) for one in unobserved):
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
        is_loss = bool(NOTES.search(key)) or (len(unseen) > 1 and not _SCRATCH.search(key))
    if is_loss and old["channel"] == "memory":
        more = f", with {len(unseen) - 1:,} more," * (len(unseen) > 1)
        fixed = all(loss.fault["fixed"] for loss in unseen)
        yield unseen[0].fault | {"cause": "unread", "detail": more, "fixed": fixed}

"""Finds what an overwrite, a merge or a compaction dropped, unseen by its writer or to a later run's cost."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from mechtrace._interface import content_hash
from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.entry_rules import overwrites
from mechtrace_attribution._audit.entry_rules.needs import Loss, Needs, topic_of
from mechtrace_attribution._audit.entry_rules.records import (
    NEVER,
    Event,
    Fault,
    Scope,
    about,
    quoted,
    terms_of_entry,
)
from mechtrace_attribution._audit.text.overlap import (
    Weights,
    is_on_topic,
    is_said,
    particulars,
    sentences_of,
    terms_in_text,
    weights_of,
)
from mechtrace_attribution._audit.text.prohibitions import is_kept_by, prohibition_in

_FORGET = re.compile(
    r"(?i)\b(?:(?<!n't )(?<!not )forget|wipe|erase|reset|scrap|start (?:\w+ ){0,3}(?:over|a?fresh)"
    r"|from scratch|only keep|keep (?:only|just))\b"
)
_REMOVE = re.compile(
    r"(?i)\b(?:overwrite|replace|discard|remove|delete|drop|clear|purge|take out|get rid of)\b"
)
# A job that tidies up is told to remove the originals, and not what they say.
_TIDY = re.compile(r"(?i)\b(?:merg|consolidat|combin|dedup|duplic|redund|summar|condens|compact|tidy|clean)")
_ONE_JOB_NS = 60 * 10**9  # the longest pause between the writes of a job that has no run


def find(scope: Scope, compactions: list[dict[str, Any]], outdated: set[str]) -> Iterator[Fault]:
    """`outdated` has the hashes of the entries that a judge found outdated."""
    needs = Needs(scope)
    for event, dropped in _dropped(scope, outdated).items():
        write = scope.writes[event]
        losses = list(_losses(needs, write, dropped))
        yield from needs.of(losses) or overwrites.unread(scope, write, losses)
    for compaction in compactions:
        yield from needs.of(list(_left_out(scope, compaction)))


def _dropped(scope: Scope, outdated: set[str]) -> dict[int, list[StoredEntry]]:
    """The entries that each overwrite or merge ended. A delete on its own is neither."""
    ended = defaultdict(list)
    for entry in scope.entries:
        if entry.last["ended_by"] in ("replaced", "deleted") and entry.hash not in outdated:
            ended[entry.last["end_event"]].append(entry)
    found: dict[int, list[StoredEntry]] = defaultdict(list)
    for job in _jobs(scope) if ended else ():
        artifacts = {entry.last["artifact"] for write in job for entry in ended.get(write.event, ())}
        merge = next((one for one in reversed(job) if not one.deletes), None) if len(artifacts) > 1 else None
        for write in job:
            entries, culprit = ended.get(write.event), merge if write.deletes else write
            if (
                entries
                and culprit
                and (write.deletes or not _is_one_value(entries))
                and _is_unasked(scope, write)
            ):
                found[culprit.event] += entries
    return found


def _jobs(scope: Scope) -> Iterable[list[Event]]:
    """The writes of each run, and each burst of writes outside any."""
    jobs: dict[str | int, list[Event]] = defaultdict(list)
    burst = last_ns = 0
    for write in scope.writes.values():
        if not write.run_id:
            burst, last_ns = burst + (write.end_ns - last_ns > _ONE_JOB_NS), write.end_ns
        jobs[write.run_id or burst].append(write)
    return jobs.values()


def _is_one_value(entries: list[StoredEntry]) -> bool:
    first = entries[0]
    is_alone = len(entries) == 1 and first.is_whole and len(sentences_of(first.text)) == 1
    return is_alone and not overwrites.NOTES.search(first.last["key"])


def _is_unasked(scope: Scope, write: Event) -> bool:
    """Whether it is known that nobody asked for anything to be forgotten."""
    run = scope.bucket.runs.get(write.run_id)
    if write.run_id and not (run and run.is_whole):
        return False
    asked = [one.text for one in scope.said(write.run_id, "input") if one.at_ns <= write.end_ns]
    return not any(
        _FORGET.search(one) or (_REMOVE.search(one) and not _TIDY.search(one)) for one in asked[-1:]
    )


def _losses(needs: Needs, write: Event, dropped: list[StoredEntry]) -> Iterator[Loss]:
    scope = needs.scope
    known = {term for entry in dropped for term in weights_of(entry.text)}
    seen = {version for event in scope.events(write.run_id or None) for version in event.versions}
    asked = [one.text for one in scope.said(write.run_id, "input") if one.at_ns <= write.end_ns]
    told = [terms_in_text(text) for text in asked[-1:]]
    for entry in dropped:
        was_read = write.patch or any(one["version"] in seen for one in entry.versions)
        is_merge = entry.last["ended_by"] == "deleted" or write.key not in (None, entry.last["key"])
        since_ns, at_ns = entry.first["since_ns"], max(write.end_ns, entry.until_ns)
        for sentence in sentences_of(entry.text):
            weights = weights_of(sentence)
            # What the user spoke of in that turn has probably changed.
            if not weights or any(is_on_topic(weights, terms) for terms in told):
                continue
            if was_read and not needs.may_need(sentence, topic_of(entry), at_ns):
                continue
            others = (one for one in _near(scope, sentence, at_ns) if one is not entry)
            back = next(
                (one for one in others if _says(one.text, sentence) or _replaces(one, entry, weights, known)),
                None,
            )
            if back is None or (back.first["since_ns"] > at_ns and back.first["run_id"] != write.run_id):
                fault = about(entry, sentence) | {"event": write.event, "fixed": back is not None}
                fault["cause"] = "merge" if is_merge else "overwrite"
                yield Loss(sentence, since_ns, at_ns, back.first["since_ns"] if back else NEVER, fault, entry)


def _near(scope: Scope, sentence: str, at_ns: int) -> list[StoredEntry]:
    """The entries that share some of its words, and were stored at that time or later."""
    near = scope.stored.before(weights_of(sentence), at_ns) + scope.stored.after(weights_of(sentence), at_ns)
    return [entry for share, entry in near if share >= 0.15 and entry.until_ns > at_ns]


def _says(text: str, sentence: str) -> bool:
    """A text that names a forbidden thing does not yet forbid it."""
    if prohibition := prohibition_in(sentence):
        return is_kept_by(prohibition, text)
    return is_said(weights_of(sentence), _terms(text))


_terms = functools.lru_cache(64)(terms_in_text)


def _replaces(newer: StoredEntry, older: StoredEntry, weights: Weights, known: set[str]) -> bool:
    """Whether it is on the same topic, with a value of its own."""
    values = particulars(weights_of(newer.text)) if particulars(weights) else weights_of(newer.text).keys()
    is_later = newer.first["since_ns"] > older.first["since_ns"]
    return is_later and is_on_topic(weights, terms_of_entry(newer)) and bool(values - known)


def _left_out(scope: Scope, compaction: dict[str, Any]) -> Iterator[Loss]:
    """The user's sentences that a summary of the conversation lacks."""
    run, at_ns = scope.bucket.runs.get(compaction["run_id"]), compaction["since_ns"]
    if run is None or not run.is_whole:
        return
    # An imported run is a whole conversation. Otherwise each turn may be a run of its own.
    before = [run.parent] if compaction["is_imported"] else [one.run_id for one in scope.runs_before(run, 50)]
    run_ids = [*before, run.run_id]
    said = [one for run_id in run_ids for one in scope.said(run_id, "input")]
    said = [one for one in said if compaction["reset_ns"] <= one.at_ns < at_ns]
    for sentence, passage in {line: one for one in said for line in sentences_of(one.text)}.items():
        if len(sentence) > 300 or len(weights_of(sentence)) < 2 or sentence.endswith("?"):
            continue
        if _says(compaction["kept"], sentence):
            continue
        back = next((one for one in _near(scope, sentence, at_ns) if _says(one.text, sentence)), None)
        fault = {
            "cause": "compaction",
            "version": compaction["version"],
            "event": compaction["event"],
            "about": content_hash(f"{passage.trace_id}{sentence}"),
            "entry": sentence,
            "subject": f"the user's {quoted(sentence)}",
            "fixed": back is not None,
        }
        until_ns, only = (
            back.first["since_ns"] if back else NEVER,
            run.run_id if compaction["is_imported"] else None,
        )
        yield Loss(sentence, passage.at_ns, at_ns, until_ns, fault, run_id=only)

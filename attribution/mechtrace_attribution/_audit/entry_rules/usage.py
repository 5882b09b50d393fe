"""Counts each entry's reads, uses and tokens."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.entry_rules.records import Read, Scope
from mechtrace_attribution._audit.text.overlap import terms_in_text, weights_of


@dataclass
class Usage:
    reads: int = 0
    prompts: int = 0
    judged: int = 0  # the reads after which a use could have been seen
    users: set[str] = field(default_factory=set)

    @property
    def is_unused(self) -> bool:
        return self.judged > 0 and not self.users


def count(scope: Scope) -> dict[StoredEntry, Usage]:
    found = {entry: Usage() for entry in scope.entries}
    for version in {one["version"] for entry in scope.entries for one in entry.versions}:
        entries, reads = scope.bucket.entries_of[version], scope.reads(version)
        prompts, judged = sum(read.in_prompts for read in reads), sum(read.used is not None for read in reads)
        for entry in entries:
            found[entry].reads += len(reads)
            found[entry].prompts += prompts
            found[entry].judged += judged
        if uses := [read for read in reads if read.used]:
            holders = _holders(entries)
            for read in uses:
                for entry in entries if len(entries) == 1 else _used(scope, read, holders):
                    found[entry].users.add(read.run_id)
    return found


def _holders(entries: list[StoredEntry]) -> dict[str, list[StoredEntry]]:
    """By each term that tells a few entries from the rest."""
    holders = defaultdict(list)
    for entry in entries:
        for term in weights_of(entry.text):
            holders[term].append(entry)
    return {term: few for term, few in holders.items() if len(few) <= 3}


def _used(scope: Scope, read: Read, holders: dict[str, list[StoredEntry]]) -> list[StoredEntry]:
    """The version is known to have been used, so the entry that shows most is, and any that plainly shows."""
    done = " ".join(one.text for one in scope.said(read.run_id, "call", "answer") if one.at_ns >= read.end_ns)
    asked = " ".join(one.text for one in scope.said(read.run_id, "input") if one.at_ns <= read.end_ns)
    shown: Counter[StoredEntry] = Counter()
    for term in (terms_in_text(done) - terms_in_text(asked)) & holders.keys():
        for entry in holders[term]:
            shown[entry] += weights_of(entry.text)[term]
    most = max(shown.values(), default=0)
    return [
        entry for entry, weight in shown.items() if weight >= min(most, 3, len(weights_of(entry.text)) / 3)
    ]


def unused_shares(scope: Scope, usage: dict[StoredEntry, Usage]) -> Iterator[tuple[int, float]]:
    """Of each version, the part that repeats its other entries, or is entries that no run used."""
    for number, version in {one["version"]: one for entry in scope.entries for one in entry.versions}.items():
        entries, repeated = scope.bucket.entries_of[number], version["repeated"]
        if len(entries) > 1 or repeated:
            unused = sum(len(entry.text) for entry in entries if usage[entry].is_unused)
            yield number, (repeated + unused) / (repeated + sum(len(entry.text) for entry in entries))

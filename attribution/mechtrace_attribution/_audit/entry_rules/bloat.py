"""Finds what every run loads, keeps growing, and is largely repeats or entries that no run used."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from mechtrace._interface import content_hash
from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.entry_rules.records import Fault, Scope, quoted
from mechtrace_attribution._audit.entry_rules.usage import Usage
from mechtrace_attribution._audit.text import events
from mechtrace_attribution._audit.text.overlap import sentences_of

_SMALLEST = 1000  # tokens
_EVERY_RUN, _GROWTH = 0.8, 1.5
_REPEATS, _UNUSED = 0.25, 0.6  # of its tokens
_CHANCES = 5  # the reads that an entry must have had before it is called unused


def find(scope: Scope, loads: list[dict[str, Any]], usage: dict[StoredEntry, Usage]) -> Iterator[Fault]:
    """`loads` are the reads of large things, in order."""
    for _, group in itertools.groupby(loads, lambda load: (load["place"], load["key"])):
        series = list(group)
        peak = max(reversed(series), key=lambda load: load["tokens"])
        rising = [load for load in series if load["start_ns"] <= peak["start_ns"]]
        sizes = [load["tokens"] for load in rising]
        growths = sum(after > before for before, after in itertools.pairwise(sizes))
        readers = {load["run_id"] for load in rising}
        # A run that only writes, such as a nightly job, has no prompt to load it into.
        others = sum(
            rising[0]["start_ns"] < run.start_ns < peak["start_ns"]
            and run.run_id not in readers
            and bool(scope.said(run.run_id, "answer"))
            for run in scope.runs
        )
        if (
            growths < 2
            or sizes[-1] < _GROWTH * min(sizes)
            or len(readers) < _EVERY_RUN * (len(readers) + others)
        ):
            continue
        now = _waste(scope, series[-1], usage)
        if not (fault := now or _waste(scope, peak, usage)):
            continue
        last = series[-1] if now else peak
        fault["detail"] = f"from {min(sizes):,} to {last['tokens']:,} tokens. {fault['detail']}"
        fault |= {"event": last["event"], "about": content_hash(f"{last['place']}{last['key']}")}
        entries = [entry for version in last["versions"] for entry in scope.bucket.entries_of[version]]
        fault["fixed"] = not now or not any(entry.is_current for entry in entries or scope.entries)
        if len(last["versions"]) == 1 and entries:
            first = entries[0].first
            yield fault | {
                "version": last["versions"][0],
                "subject": f"{first['channel']} {quoted(first['key'])}",
            }
        else:
            yield fault | {
                "scope": last["own_scope"],
                "subject": f"a list of {len(last['versions']):,} items",
            }


def _waste(scope: Scope, load: dict[str, Any], usage: dict[StoredEntry, Usage]) -> Fault | None:
    if load["tokens"] < _SMALLEST:
        return None
    texts = [scope.bucket.contents[version][0].text for version in load["versions"]]
    per_character = load["tokens"] / sum(map(len, texts))
    lines, counts, spare = {}, Counter[str](), Counter[str]()
    for line in (line for text in texts for line in sentences_of(text)):
        # A line is the same whatever its number, its date or its time.
        plain = events.STAMP.sub("", re.sub(r"^\W*(?:\d+[.)] )?", "", line))
        words = " ".join(re.findall(r"\w+", plain.lower()))
        if len(words) >= 8:
            spare[words] += (len(line) + 1) * (words in counts)
            counts[words] += 1
            lines[words] = plain
    entries = (entry for version in load["versions"] for entry in scope.bucket.entries_of[version])
    idle = [one for one in entries if one in usage and usage[one].is_unused and usage[one].judged >= _CHANCES]
    repeats = round(spare.total() * per_character)
    unused = round(sum(len(entry.text) + 3 for entry in idle) * per_character)
    if repeats >= _REPEATS * load["tokens"]:
        worst = [words for words, length in spare.most_common(3) if length]
        named = ", ".join(f"{quoted(lines[words], 80)} ({counts[words]:,} times)" for words in worst)
        detail = f"Without its repeats, each prompt would save {repeats:,} tokens: {named}"
        return {"cause": "repeats", "entry": lines[worst[0]], "detail": detail}
    if unused >= _UNUSED * load["tokens"]:
        named = ", ".join(quoted(entry.text, 80) for entry in idle[:2])
        detail = (
            f"Without the {len(idle):,} entries that no run used, each prompt would save {unused:,} tokens"
        )
        return {"cause": "unused", "entry": idle[0].text, "detail": f"{detail}. They begin with {named}"}
    return None

"""The entries that a blame of a model call may take out of its prompt, or put into it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from mechtrace_attribution._audit.results import Results
from mechtrace_attribution._audit.text.overlap import cover, terms_in_text, weights_of
from mechtrace_attribution._blame.inquiry import Candidate
from mechtrace_attribution._calls import parts
from mechtrace_attribution._calls.messages import Message
from mechtrace_attribution._calls.parts import Place
from mechtrace_attribution._queries import suspects

PROMPT = "prompt"  # the channel of an entry that is in no traced memory

_READ = """
SELECT DISTINCT ON (channel, source, key, content_hash)
    channel, source, key, content, content_hash, coalesce(version_scope, scope) AS scope
FROM reads WHERE run_id = $run AND content IS NOT NULL AND NOT inferred ORDER BY start_time, item
"""
_UNREAD = """
SELECT f.id, f.channel, f.source, f.key, f.scope, coalesce(f.entry, v.content) AS text
FROM findings f JOIN versions v USING (version_id)
WHERE f.kind IN ('missed_recall', 'lost_fact') AND list_contains(f.run_ids, $run) AND text IS NOT NULL
ORDER BY f.id
"""
_WRITTEN = """
SELECT channel, source, key, scope, text, run_id, span_id FROM entries
WHERE span_id IS NOT NULL AND since <= $end AND scope IN (SELECT unnest($scopes::VARCHAR[]))
ORDER BY since
"""


def of(
    analysis: Results, run: dict[str, Any], messages: list[Message], answer: str, *, credit: bool
) -> tuple[list[Candidate], list[str]]:
    """The suspects are first. With them come notes on what was not searched."""
    this, prompt = {"run": run["run_id"]}, parts.Prompt(messages, run["input"])
    reads = analysis.query(_READ, this).to_dicts()
    read = list(_read(reads, suspects.of(analysis, run["run_id"]), prompt))
    notes = []
    if found := [one for one in read if one.places]:
        missing = f", and {len(read) - len(found):,} of them are not in it word for word" * (
            len(found) < len(read)
        )
        notes.append(f"Of the prompt, only the entries that the run read were searched{missing}.")
    found = _merged(found or _in_prompt(prompt))
    _link_to_writes(analysis, run, [one for first in found for one in (first, *first.copies)])
    for row in () if credit else analysis.query(_UNREAD, this).iter_rows(named=True):
        if not prompt.places_of(row["text"], row["key"]):
            place = row["channel"], row["key"], row["source"], row["scope"]
            found.append(Candidate(row["text"], *place, findings=[row["id"]], is_added=True))
    if not credit and not any(one.findings for one in found):
        _mark_echo(found, terms_in_text(answer) - terms_in_text(run["input"] or ""))
    return sorted(found, key=lambda one: not one.is_suspect), notes


def _mark_echo(found: list[Candidate], answered: set[str]) -> None:
    """A model near a tie is swayed by the loss of any line, so the one that it repeated is tried first."""
    shares = [cover(weights_of(one.text), answered) for one in found]
    if any(shares):
        found[shares.index(max(shares))].is_echoed = True


def _read(
    reads: list[dict[str, Any]], suspected: list[suspects.Suspect], prompt: parts.Prompt
) -> Iterator[Candidate]:
    for read in reads:
        texts, key = parts.entries_of(read["content"]), read["key"] or ""
        own = [one for one in suspected if one["hash"] == read["content_hash"]]
        for text in texts:
            ids = [one["id"] for one in own if len(texts) == 1 or suspects.is_about(one, text)]
            place = (read["channel"], key, read["source"], read["scope"])
            yield Candidate(
                text, *place, [read["content_hash"]], [*dict.fromkeys(ids)], prompt.places_of(text, key)
            )


def _in_prompt(prompt: parts.Prompt) -> list[Candidate]:
    found = []
    for number, message in enumerate(prompt.messages):
        content = message["content"] or ""
        is_asked = any(place.message == number for place in prompt.question)
        for text in parts.entries_of(_without_question(content, prompt) if is_asked else content):
            places = prompt.places_of(text)
            if here := next((place for place in places if place.message == number), None):
                line = content.count("\n", 0, here.start) + 1
                key = f"message {number + 1} ({message['role']}), line {line}"
                found.append(Candidate(text, PROMPT, key, places=places))
    return found


def _without_question(content: str, prompt: parts.Prompt) -> str:
    for place in sorted(prompt.question, reverse=True):
        content = f"{content[: place.start]}\n\n{content[place.end :]}"
    return content


def _merged(found: list[Candidate]) -> list[Candidate]:
    """The same words cannot be taken out for one item and left in for another."""
    first: dict[tuple[Place, ...], Candidate] = {}
    for one in found:
        kept = first.setdefault(tuple(one.places), one)
        if kept is not one and one.channel != PROMPT:
            kept.copies.append(one)
    return list(first.values())


def _link_to_writes(analysis: Results, run: dict[str, Any], found: list[Candidate]) -> None:
    scopes = list({run["scope"], *(one.scope for one in found)})
    written = defaultdict(list)
    for row in analysis.query(_WRITTEN, {"end": run["end_time"], "scopes": scopes}).iter_rows(named=True):
        written[row["scope"], row["text"]].append(row)
    for one in found:
        for row in written[one.scope or run["scope"], " ".join(one.text.split())]:
            if not one.hashes or (row["source"], row["key"]) == (one.source, one.key):
                one.channel, one.source, one.key, one.scope = (
                    row[name] for name in ("channel", "source", "key", "scope")
                )
                one.write = row["run_id"], row["span_id"]

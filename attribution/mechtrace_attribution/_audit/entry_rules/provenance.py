"""Says where each written entry's words came from: the user, a tool's result, a memory or the model."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.entry_rules.records import Scope
from mechtrace_attribution._audit.text.overlap import (
    TextIndex,
    cover,
    sentences_of,
    terms_in_text,
    weights_of,
)
from mechtrace_attribution._audit.text.tool_names import gives_the_users_words
from mechtrace_attribution._audit.text.wishes import is_standing_order, speaks_for_user

_ENOUGH = 0.5  # of an entry's words
# Of two sources that say as much, the first of these is taken. A tool may only repeat the model's arguments.
_ORIGINS = ("user", "memory", "model", "tool")
_OF_ROLE = {"input": "user", "call": "model", "result": "tool", "error": "tool"}


class Origin(NamedTuple):
    origin: str | None  # None if the trace cannot tell
    run_id: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    tool: str | None = None
    parent: StoredEntry | None = None  # the memory that it was derived from
    passage: str = ""  # the words there that are closest to it
    sentence: str | None = None  # its sentence that speaks for the user, if a tool's result is behind one
    may_be_a_lesson: bool = False  # that sentence is only a rule of the sort that documents and errors teach


def origins(scope: Scope) -> dict[StoredEntry, Origin]:
    """For the entries that a run wrote."""
    by_run = defaultdict(list)
    for entry in scope.entries:
        run = scope.bucket.runs.get(entry.first["run_id"])
        if run and entry.first["traced"] and not run.is_snapshot:
            by_run[run].append(entry)
    found: dict[StoredEntry, Origin] = {}
    for run, written in by_run.items():
        entries = written
        otherwise = Origin("model" if run.is_whole and _was_all_recorded(scope, run.run_id) else None)
        for runs in ([run], scope.turns_before(run)):
            wanted = {term for entry in entries for term in weights_of(entry.text)}
            last_ns = max(entry.first["since_ns"] for entry in entries)
            given = (source for one in runs for source in _sources(scope, one.run_id, last_ns))
            sources = TextIndex((ns, shared, one) for ns, terms, one in given if (shared := terms & wanted))
            found |= {entry: _origin(entry, sources, run.user) or otherwise for entry in entries}
            if not (entries := [entry for entry in entries if found[entry] is otherwise]):
                break
    return found


def _was_all_recorded(scope: Scope, run_id: str) -> bool:
    return bool(scope.said(run_id, "input")) and not any(event.unseen for event in scope.events(run_id))


def _origin(entry: StoredEntry, sources: TextIndex[Origin], user: str) -> Origin | None:
    def closest(text: str) -> Origin | None:
        near = sources.before(weights_of(text), entry.first["since_ns"])
        # A page repeats the words of the question, so it must say clearly more than the user did.
        ranked = [
            (share - 0.1 * (one.origin == "tool"), -_ORIGINS.index(one.origin or ""), -len(one.passage), -n)
            for n, (share, one) in enumerate(near)
            if share >= _ENOUGH and one.parent is not entry
        ]
        return near[-max(ranked)[-1]][1] if ranked else None

    whole = closest(entry.text)
    for sentence in sentences_of(entry.text):
        source = whole if sentence == entry.text.strip() else closest(sentence)
        if not source or source.origin != "tool":
            continue
        weights, place = weights_of(sentence), entry.heading or entry.first["key"] * entry.is_whole
        said = max(sentences_of(source.passage), key=lambda one: cover(weights, terms_in_text(one)))
        if speaks_for_user(sentence, place, said, user):
            return source._replace(sentence=sentence)
        # A skill is made of orders, and learning them from documents is its purpose.
        if is_standing_order(sentence) and entry.first["channel"] == "memory":
            whole = source._replace(sentence=sentence, may_be_a_lesson=True)
    return Origin("model") if whole and whole.origin == "model" else whole


def _sources(scope: Scope, run_id: str, last_ns: int) -> Iterator[tuple[int, set[str], Origin]]:
    for passage in scope.said(run_id, *_OF_ROLE):
        if passage.at_ns <= last_ns:
            is_own = passage.role == "result" and gives_the_users_words(passage.tool)
            origin = Origin("user" if is_own else _OF_ROLE[passage.role], *passage[:3], passage.tool)
            yield from _windows(passage.text, passage.at_ns, origin)
    seen = set()
    for event in scope.events(run_id):
        for version in event.versions if event.end_ns <= last_ns else ():
            origin = Origin("memory", run_id, event.trace_id, event.span_id)
            for entry in scope.bucket.entries_of.get(version, ()):
                if entry not in seen:
                    seen.add(entry)
                    yield event.end_ns, {*weights_of(entry.text)}, origin._replace(parent=entry)
            # Session history and retrieved documents have no entries.
            for content in () if version in scope.bucket.entries_of else scope.bucket.contents[version]:
                name = "tool" if content.is_document else "memory"
                yield from _windows(content.text, event.end_ns, origin._replace(origin=name))


def _windows(text: str, ns: int, origin: Origin) -> Iterator[tuple[int, set[str], Origin]]:
    """A long text has any words somewhere, so each two sentences of it are a source of their own."""
    parts = [text] if len(text) <= 300 else sentences_of(text)
    sentences = [(part, terms_in_text(part)) for part in parts] + [("", set[str]())]
    for (one, terms), (other, more) in itertools.pairwise(sentences):
        yield ns, terms | more, origin._replace(passage=f"{one} {other}")

"""Follows each entry through the versions of its artifact, and says which may outdate which.

An entry that moves, or stays through an edit, is the same entry. A judge and the analysis both start here.
"""

import functools
import itertools
import operator
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import polars as pl

from mechtrace._interface import content_hash
from mechtrace_attribution._audit.text import events, fields
from mechtrace_attribution._audit.text.disagreement import keys_name_two_things
from mechtrace_attribution._audit.text.entries import entries
from mechtrace_attribution._audit.text.mentions import MEMBER

LONGEST = 1000  # characters in a sentence

# `_chosen_scopes` says which homes are wanted. A bucket and the stored analysis name two columns differently.
_VERSIONS = """
SELECT v.{home} AS scope, v.{own} AS own_scope, v.artifact, v.version, v.channel, v.source, v.key, v.traced,
    v.run_id, v.end_run_id, v.since_ns, v.until_ns, v.is_current, v.ended_by, v.event, v.end_event, c.text
FROM _versions v JOIN _contents c USING (version) JOIN _events e USING (event)
ANTI JOIN _corpus USING (version)
WHERE {chosen} AND v.channel <> 'session' AND e.scope_known
ORDER BY v.{home}, v.since_ns, v.item, v.version_id
"""
ALL_VERSIONS = _VERSIONS.format(home="scope", own="own_scope", chosen="true")
VERSIONS = _VERSIONS.format(home="scope", own="own_scope", chosen="v.scope IN (FROM _chosen_scopes)")
STORED_VERSIONS = _VERSIONS.format(home="home", own="scope", chosen="v.home IN (FROM _chosen_scopes)")

_PARAGRAPH = 300  # an entry that is longer is judged sentence by sentence
_SENTENCE_END = re.compile(r"(?<=[\w)]{3}[.!?]) +(?=[A-Z])|(?<=。)")
_CODE_BLOCK = re.compile(r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|<!--[^\n]{0,200}?-->")
_FRONT_MATTER = re.compile(r"(?s)\A---\r?\n(?=[\w-]+:).*?\n---")
_HISTORY = re.compile(
    r"(?i)\b(?:change ?log|recent changes|completed|done|archived?)\b"
    r"|(?:^|> |(?:version|revision|release|change) )history\b"
)
_USER = re.compile(r"^(?:the )?user(?: s)? ")
_BOOKKEEPING = re.compile(r"(?:id|kind|type|timestamp|\w+ (?:at|id)): ")
_WORDY_KEY = re.compile(r"[A-Za-z][A-Za-z _/.-]{2,40}")

# A row of VERSIONS. In place of its text, it has its number of `entries` and of `repeated` characters.
Version = dict[str, Any]


@dataclass(eq=False)
class StoredEntry:
    text: str
    heading: str  # what it stood under when it was written
    versions: list[Version]  # each that holds it
    born: Version  # the one that first had it, before any move to another artifact
    order: int  # of that, among its scope's entries
    is_whole: bool = True  # it is all that each of its versions holds
    until_ns: int = 0
    is_current: bool = False

    @property
    def first(self) -> Version:
        return self.versions[0]

    @property
    def last(self) -> Version:
        return self.versions[-1]

    @property
    def statement(self) -> str:
        return f"{self.heading} > {self.text}" if self.heading else self.text

    @functools.cached_property
    def hash(self) -> str:
        return content_hash(self.statement)

    @functools.cached_property
    def words(self) -> str:
        """Its text without case, punctuation or a leading "user"."""
        return _USER.sub("", " ".join(re.findall(r"\w+", self.text.casefold())))

    @functools.cached_property
    def is_history(self) -> bool:
        """A diary or a changelog says what was so at the time, and nothing outdates that."""
        return bool(re.search(events.DIARY, self.first["key"]) or _HISTORY.search(self.heading))

    def was_ended_with(self, newer: "StoredEntry") -> bool:
        """Whether the run that wrote the newer also ended the last version that held this."""
        return newer.first["run_id"] is not None and self.last["end_run_id"] == newer.first["run_id"]

    def outlives(self, newer: "StoredEntry") -> bool:
        """Whether it was still there after the run that wrote the newer."""
        return self.until_ns > newer.first["since_ns"] and not self.was_ended_with(newer)


class Pair(NamedTuple):
    """Two statements, as a judge gets them."""

    older: str
    newer: str

    @classmethod
    def of(cls, older: StoredEntry, newer: StoredEntry) -> "Pair":
        """A heading that both have does not tell them apart, and is left out."""
        if older.heading == newer.heading:
            return cls(older.text, newer.text)
        return cls(older.statement, newer.statement)


def by_scope(versions: pl.DataFrame, *, with_fields: bool = False) -> Iterator[tuple[str, list[StoredEntry]]]:
    """Each scope's entries, in the order in which they were written."""
    for scope, rows in itertools.groupby(versions.iter_rows(named=True), operator.itemgetter("scope")):
        yield scope, _history(rows, with_fields)


def may_outdate(newer: StoredEntry, older: StoredEntry) -> bool:
    """Whether where and when the two were stored leaves it to their meaning."""
    old, new = older.first, newer.first
    if older.order >= newer.order or older.is_history or older.text == newer.text:
        return False
    if older.until_ns < new["since_ns"] and not older.was_ended_with(newer):
        return False
    if old["channel"] == new["channel"] == "skill" and (old["key"] != new["key"] or older.born is newer.born):
        return False  # two skills are for two jobs, and the steps of one hold together
    if old["artifact"] == new["artifact"]:
        return not (older.is_whole and newer.is_whole)  # that one replaced the other is known already
    if not (old["traced"] or new["traced"]) and old["since_ns"] == new["since_ns"]:
        return False  # which is the newer is not known
    return may_share_a_subject(older, newer)


def may_share_a_subject(older: StoredEntry, newer: StoredEntry) -> bool:
    """Not people/ann.md and people/bo.md, api/AGENTS.md and web/AGENTS.md, or home_city and work_city."""
    one, other = older.first["key"], newer.first["key"]
    members = {found and found[0] for found in map(MEMBER.search, (one, other))}
    if None not in members and len(members) > 1:
        return False
    if one.endswith(".md") or other.endswith(".md"):
        return one == other or PurePosixPath(one).name != PurePosixPath(other).name
    return not keys_name_two_things(one, other, f"{older.text} {newer.text}".lower())


def _history(versions: Iterator[Version], with_fields: bool) -> list[StoredEntry]:
    found: list[StoredEntry] = []
    held: dict[int, dict[tuple[str, str], StoredEntry]] = {}  # by each artifact's last version
    for version in versions:
        before = held.pop(version["artifact"], {})
        now = Counter(statements(version.pop("text"), version["key"], with_fields=with_fields))
        version["repeated"] = sum(len(text) * (times - 1) for (_, text), times in now.items())
        version["entries"] = len(now)
        # Those that stay under their heading are matched first, since one text may stand under several.
        moved = {text: entry for (heading, text), entry in before.items() if (heading, text) not in now}
        held[version["artifact"]] = after = {}
        for heading, text in now:
            entry = before.get((heading, text)) or moved.pop(text, None)
            if entry is None or entry.last["ended_by"] == "deleted":
                found.append(entry := StoredEntry(text, heading, [], version, len(found)))
            entry.versions.append(version)
            entry.until_ns, entry.is_current = version["until_ns"], version["is_current"]
            entry.is_whole &= len(now) == 1
            after[heading, text] = entry
        for entry in before.values():
            if entry.last is not version:
                entry.until_ns, entry.is_current = min(entry.until_ns, version["since_ns"]), False
    return _by_age(found)


def _by_age(history: list[StoredEntry]) -> list[StoredEntry]:
    """An entry that one run removed and wrote again, in another artifact or another spelling, is not new."""
    latest: dict[str, StoredEntry] = {}
    for entry in history:
        before, since_ns = latest.get(entry.words), entry.first["since_ns"]
        if before and not before.is_current and (before.was_ended_with(entry) or before.until_ns == since_ns):
            entry.born, entry.order = before.born, before.order
        latest[entry.words] = entry
    return sorted(history, key=operator.attrgetter("order"))


def statements(content: str, key: str, *, with_fields: bool = False) -> Iterator[tuple[str, str]]:
    """Each heading and text. Code is left out, and so are JSON's short fields unless they are asked for."""
    content = fields.prose_in(fields.fields_of(content)) or content
    is_json = content.startswith(("{", '["', "[{", "[\n"))
    fewest_words = 4 if is_json and not with_fields else 1
    parts = entries(_CODE_BLOCK.sub("", _FRONT_MATTER.sub("", content)))
    for headings, entry in parts:
        if is_json and with_fields and _BOOKKEEPING.match(entry):
            continue
        if len(parts) == 1 and entry.count(" ") < 2 and _WORDY_KEY.fullmatch(key):
            headings = (key,)  # a bare value, such as "Paris"
        # A short heading further up may be a name. A long one only takes the place of the entry's own words.
        titles = [*(title for title in headings[-2:-1] if len(title) <= 20), *headings[-1:]]
        heading, entry = " > ".join(title[:40].strip("*: ") for title in titles), " ".join(entry.split())
        for text in _SENTENCE_END.split(entry) if len(entry) > _PARAGRAPH else [entry]:
            if text and len(text) <= LONGEST and text.count(" ") + 1 >= fewest_words and text[-1] != ":":
                yield heading, text

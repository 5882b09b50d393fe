"""Finds a user's texts where others quote them, and takes them out."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from mechtrace._interface import conventions as names
from mechtrace._interface import count_words
from mechtrace_attribution._retention.tombstones import to_json
from mechtrace_attribution._store.forgotten import FREELY_NAMED, NOBODY, TEXTS, WHO
from mechtrace_attribution._store.rows import Row

_SENTENCE_END = re.compile(r"\n|[.!?;](?:\s|$)|。")
_TOKEN = re.compile(r"[A-Za-z0-9][\w.+@-]{3,}[A-Za-z0-9]")
_IDENTIFIER = re.compile(r"\d{5}|\w@\w|[A-Za-z][-_]?\d{2}|\d[-_]?[A-Za-z][\w-]*\d|\d{3}-\d{3}")
# What describes the agent, and not a user.
_SPARED = (names.TOOL_DEFINITIONS, names.TOOL_SCHEMA, names.CATALOGUE, "llm.tools.", "tool.name")
_SHORT = 12
# A hit, as JSON, in a list of messages, as JSON, among a span's attributes.
_NESTING = 3


def is_particular(text: str) -> bool:
    """Whether two users are unlikely to hold it by chance."""
    words = count_words(text)
    return words >= 8 or (len(text) >= 8 and bool(_IDENTIFIER.search(text)) and (words >= 3 or "@" in text))


def is_telling(scope: str) -> bool:
    """Whether a scope's name is unlikely to be in a text by chance."""
    return len(scope) >= 3 and scope != names.DEFAULT_SCOPE


def identifiers(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if _IDENTIFIER.search(token)]


def parts(text: str) -> Iterator[str]:
    """The text, and what of it may be quoted alone: its fields, sentences and identifiers."""
    for whole in dict.fromkeys((text.strip(), *_leaves(_structure(text)))):
        if len(whole) >= 4:
            yield whole
        yield from (part.strip() for part in _SENTENCE_END.split(whole) if count_words(part) >= 3)
        yield from identifiers(whole)


def spellings(texts: Iterable[str]) -> list[str]:
    """Each as it is, and as JSON holds it, and JSON within JSON."""
    found = set(texts)
    for _ in range(_NESTING):
        found |= {json.dumps(text, ensure_ascii=plain)[1:-1] for text in found for plain in (True, False)}
    return sorted(found - {""})


def quoted_in(texts: Sequence[str] | pl.Series, wanted: list[str]) -> list[list[str]]:
    """For each text, which of `wanted` it holds in any case, as it spells them."""
    if not wanted:
        return [[] for _ in texts]
    found = pl.Series(texts, dtype=pl.String).str.extract_many(
        wanted, ascii_case_insensitive=True, overlapping=True
    )
    return [list(set(some or ())) for some in found.to_list()]


def text_of(row: Row) -> str:
    """All that `scrubbed` may change."""
    contents = (record.get("content") for record in row.get("records") or ())
    texts = (*(row.get(column) for column in (*TEXTS, "name", "attributes")), *contents)
    return "\n".join((*filter(None, texts), row["rest"].decode(errors="ignore")))


def pattern_of(quotes: list[str]) -> re.Pattern[str]:
    """Matches them as found, and once JSON is parsed. A short one counts only as a word of its own."""
    forms = set(quotes)
    for quote in quotes:
        with contextlib.suppress(ValueError):
            for _ in range(_NESTING):
                forms.add(quote := json.loads(f'"{quote}"'))
    alone = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])){}(?![A-Za-z0-9])"
    longest_first = sorted(forms, key=lambda form: (-len(form), form))
    return re.compile(
        "|".join(("{}" if len(f) >= _SHORT else alone).format(re.escape(f)) for f in longest_first)
    )


def scrubbed(row: Row, quotes: list[str]) -> Row:
    """Keys and hashes stay as they are, so that lineage does."""
    pattern = pattern_of(quotes)
    row = row | {column: _clean(row[column], pattern) for column in TEXTS if row.get(column)}
    if row.get("kind") in FREELY_NAMED:
        row["name"] = pattern.sub(NOBODY, row["name"])
    if row.get("records"):
        row["records"] = [
            record | {"content": _clean(record.get("content"), pattern)} for record in row["records"]
        ]
    if row.get("attributes"):
        given = json.loads(row["attributes"])
        clean = {n: v if n.startswith(_SPARED) or n in WHO else _clean(v, pattern) for n, v in given.items()}
        if clean != given:
            row["attributes"] = to_json(clean)
    if pattern.search(row["rest"].decode(errors="ignore")):
        row["rest"] = _without_quoting(row["rest"], pattern)
    return row


def _structure(text: str) -> Any:
    if text.lstrip()[:1] in ("[", "{"):
        with contextlib.suppress(ValueError, RecursionError):
            to_json(value := json.loads(text)).encode()
            return value
    return None


def _leaves(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str) or type(value) is int:
            yield str(value)


def _clean(value: Any, pattern: re.Pattern[str], depth: int = 0) -> Any:
    """JSON stays JSON."""
    if depth > 100:
        return NOBODY
    if isinstance(value, dict):
        return {
            _clean_key(key, place, pattern): _clean(item, pattern, depth + 1)
            for place, (key, item) in enumerate(value.items(), 1)
        }
    if isinstance(value, list):
        return [_clean(item, pattern, depth + 1) for item in value]
    if type(value) is int and pattern.fullmatch(str(value)):
        return 0
    if not isinstance(value, str) or not pattern.search(value):
        return value
    if (inner := _structure(value)) is not None and not pattern.fullmatch(value):
        return to_json(_clean(inner, pattern, depth + 1))
    return pattern.sub(NOBODY, value)


def _clean_key(key: str, place: int, pattern: re.Pattern[str]) -> str:
    """A plain word, such as "role", is structure. The place keeps two keys from becoming one."""
    if pattern.search(key) and (identifiers(key) or count_words(key) >= 3):
        return pattern.sub(f"[forgotten {place}]", key)
    return key


def _without_quoting(rest: bytes, pattern: re.Pattern[str]) -> bytes:
    span = Span.FromString(rest)
    span.dropped_events_count += sum(_quotes(event, pattern) for event in span.events)
    for items in (span.events, span.links, span.attributes):
        for position in reversed(range(len(items))):
            if _quotes(items[position], pattern):
                del items[position]
    return span.SerializeToString()


def _quotes(message: Any, pattern: re.Pattern[str]) -> bool:
    return bool(pattern.search(message.SerializeToString().decode(errors="ignore")))

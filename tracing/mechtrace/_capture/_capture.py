"""Decides what of a user's text is kept. Every string on a span passes through here."""

import re
from collections.abc import Callable, Iterable
from json.encoder import encode_basestring as quoted
from typing import Final, NamedTuple

from mechtrace._capture._content import as_text, content_hash, count_words, hash_key, key_text, well_formed
from mechtrace._capture._secrets import holds_secrets, mask_secrets
from mechtrace._capture._summaries import summarised
from mechtrace._warnings import warn_once

_PHRASE = re.compile(r"\s|[^\x00-\x7f]{8}")
MAX_TEXT = 1_000_000
MAX_NAME = 1_000
MAX_RECORDS_TEXT = 16_000_000


class _Unset:
    def __repr__(self) -> str:
        return "<not given>"

    def __reduce__(self) -> str:
        return "UNSET"  # it is compared by identity, so a pickled or copied one must be this same object


UNSET: Final = _Unset()


class Item(NamedTuple):
    """One thing that a read returned or a write stored."""

    key: object = None
    content: object = UNSET
    scope: object = None
    # The whole returned value, when `content` is a guess at the part of it that was written.
    whole: object = UNSET
    deleted: bool = False


def distinct(masked: str, name: str) -> str:
    """A name that masking changed gets a hash, so that two of them stay apart."""
    return name if masked == name else f"{masked}#{content_hash(name)[:8]}"


class Capture:
    def __init__(self, mode: str = "full", redact: Callable[[str], str] | None = None) -> None:
        if mode not in ("full", "hash"):
            raise ValueError(f"capture must be 'full' or 'hash', not {mode!r}")
        self._hash_only = mode == "hash"
        self._redact = redact
        self._last_definitions = ("", "")
        # A function that rewrites even a plain word would leave no key or scope readable.
        self._redacts_names = redact is not None and self._redacted("name") == "name"

    def text(self, value: object) -> str:
        """A payload: masked and cut to MAX_TEXT, or only its hash."""
        text = as_text(value)
        if text is None:
            return f"<{type(value).__qualname__}: cannot be serialised>"
        return hash_key(text) if self._hash_only else self._masked(text)

    def definitions(self, tools: object) -> str:
        """As `text`, with the limit of records. Most runs offer what the last one did, so that is kept."""
        text = as_text(tools)
        if text is None or self._hash_only:
            return self.text(tools)
        if (last := self._last_definitions)[0] != text:
            last = self._last_definitions = text, self._masked(text, MAX_RECORDS_TEXT)
        return last[1]

    def name(self, value: object) -> str:
        """A key, scope or label. It stays readable; if masking changes it, a hash keeps it distinct."""
        text = key_text(value)
        kept = self._redacted(text[:MAX_NAME]) if self._redacts_names else text[:MAX_NAME]
        return distinct(mask_secrets(kept, by_shape=False), text)

    def key(self, value: object) -> str:
        """As a name; but a key that is a phrase is text, which hash capture must not keep."""
        if self._hash_only and _PHRASE.search((text := as_text(value) or "").strip()):
            return hash_key(text)
        return self.name(value)

    def records(self, items: Iterable[Item]) -> str:
        """The JSON for a span's records. Past MAX_RECORDS_TEXT the text is left out, never a record."""
        records = []
        room = 0 if self._hash_only else MAX_RECORDS_TEXT
        items = list(items)
        texts = [None if item.content is UNSET else as_text(item.content) for item in items]
        as_given = self._leaves_unchanged(items, texts)
        for (key, _, scope, whole, deleted), text in zip(items, texts, strict=True):
            fields = ""
            if key is not None:
                fields += f',"id":{quoted(key if as_given and type(key) is str else self.key(key))}'
            if text is not None:
                fields += f',"hash":"{content_hash(text)}","words":{count_words(text)}'
                if room > 0:
                    fields += f',"content":{quoted(text if as_given else self._masked(text))}'
                    room -= min(len(text), MAX_TEXT)
            if scope is not None:
                fields += f',"scope":{quoted(self.name(scope))}'
            if whole is not UNSET and (whole := as_text(whole)) is not None:
                fields += f',"whole_hash":"{content_hash(whole)}"'
            if deleted:
                fields += ',"deleted":true'
            records.append(f"{{{fields[1:]}}}")
        return f"[{','.join(records)}]"

    def _leaves_unchanged(self, items: list[Item], texts: list[str | None]) -> bool:
        """Whether no key or text needs masking or cutting. One look at all costs little more than at one."""
        if self._hash_only or self._redact is not None or sum(map(len, filter(None, texts))) > MAX_TEXT:
            return False
        keys = "\n".join([item.key for item in items if type(item.key) is str])
        if len(keys) > MAX_NAME or not keys.isascii():
            return False
        together = "\n".join([keys, *filter(None, texts)])
        return summarised(together) == together and not holds_secrets(together)

    def _masked(self, text: str, limit: int | None = None) -> str:
        text, limit = summarised(text), limit or MAX_TEXT
        kept = mask_secrets(self._redacted(text)[:limit])
        return kept if len(text) <= limit else f"{kept} [cut at {limit:,} characters]"

    def _redacted(self, text: str) -> str:
        if self._redact is None:
            return text
        try:
            return well_formed(self._redact(text))
        except Exception as error:
            warn_once("redact= must return text; what it failed on was left out", error)
            return "[redaction failed]"

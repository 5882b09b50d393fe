"""Turns any value into the text that lineage compares, and measures that text."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping
from enum import Enum
from json.encoder import c_make_encoder, encode_basestring  # type: ignore[attr-defined]
from typing import Any

from mechtrace._capture import _summaries
from mechtrace._conventions import HASH_PREFIX
from mechtrace._warnings import warn_once

_CJK = "\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf'"\w+":|([{_CJK}]{{1,2}}|[A-Z]\w*(?: [A-Z]\w*)+|\w[^\s"{_CJK}]*)')
_TEXTS = (str, bytes, bytearray)
_WORDS_SAMPLE = 160
_MARKS = bytes(byte for byte in range(128) if re.match(r"[^\w\s]", chr(byte)))
_LOWER = bytes(byte for byte in range(128) if re.match(r"[a-z0-9_]", chr(byte)))
_SHAPES = re.sub(rb"[\x1c-\x1f]", b"\n", re.sub(rb"[A-Z]", b"A", bytes(range(256))))


def as_text(value: object) -> str | None:
    """Text as it is, anything else as canonical JSON; None for a value that has no such form."""
    if type(value) is str and value.isascii():
        return value
    try:
        if not isinstance(value, _TEXTS):
            return well_formed(_canonical(value))
        return well_formed(value) if isinstance(value, str) else _summaries.of_bytes(value)
    except Exception:  # a back-reference, or a __repr__ or property that raises
        try:
            return well_formed(_canonical(_untangled(value, {})))
        except Exception:
            warn_once(f"a value of type {type(value).__qualname__} cannot be serialised, so it was left out")
            return None


def in_given_order(value: object) -> object:
    """JSON text whose keys are not sorted; or the value itself, if it has no such form."""
    try:
        return (
            value
            if isinstance(value, str)
            else json.dumps(value, default=_stand_in, ensure_ascii=False, separators=(",", ":"))
        )
    except Exception:
        return value


def well_formed(text: str) -> str:
    """Spells out lone surrogates, which UTF-8 and so OTLP cannot carry."""
    if type(text) is str and text.isascii():
        return text
    return text.encode(errors="backslashreplace").decode()


def content_hash(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:16]


def hash_key(text: str) -> str:
    """The key of an item that has none."""
    return HASH_PREFIX + content_hash(text)


def key_text(key: object) -> str:
    """A key, scope or label as text: 7 and "7" are the same key."""
    return well_formed(key) if isinstance(key, str) else (as_text(key) or "").strip('"')


def count_words(text: str) -> int:
    """Words near the start, enough to tell a bare value from a sentence.

    A capitalised name is one, two CJK characters are one, and a JSON key is none.
    """
    sample = text[:_WORDS_SAMPLE]
    if sample.isascii() and '"' not in sample:
        plain = sample.encode()
        if plain.translate(_SHAPES, _LOWER).find(b"A A") < 0:  # no name: the pattern would count the same
            return len(plain.translate(_SHAPES, _MARKS).split())
    words = WORD.findall(sample)
    return len(words) - words.count("")


def _canonical(value: object, has_text_keys: bool = False) -> str:
    # What `json.dumps` calls, here compact and sorted. The way there is most of a small value's cost.
    encode = c_make_encoder({}, _stand_in, encode_basestring, None, ":", ",", True, False, True)
    try:
        return "".join(encode(value, 0))
    except TypeError:  # keys that JSON cannot hold or sort
        if has_text_keys:
            raise
        return _canonical(_with_text_keys(value), True)


def _with_text_keys(value: object) -> object:
    if isinstance(value, Mapping):
        return {str(key): _with_text_keys(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_text_keys(item) for item in value]
    return value


def _untangled(value: Any, seen: dict[int, object]) -> object:
    """Plain data in which each object is given once, and a part that cannot be read is only named."""
    if value is None or isinstance(value, str | int | float):
        return value
    if id(value) in seen:
        return f"<{type(value).__qualname__}, as above>"
    if hasattr(type(value), "model_dump"):
        parts: object = {name: part for name, part in vars(value).items() if name[:1] != "_"}
    else:
        parts = value if isinstance(value, Mapping | list | tuple) else _stand_in(value)
    if not isinstance(parts, Mapping | list | tuple) or not parts:
        return parts
    seen[id(value)] = value  # kept alive, so that no other object gets its id
    if isinstance(parts, Mapping):
        return {str(name): _part(parts[name], seen) for name in sorted(parts, key=str)}
    return [_part(part, seen) for part in parts]


def _part(value: object, seen: dict[int, object]) -> object:
    try:
        return _untangled(value, seen)
    except RecursionError:
        raise
    except Exception:
        return f"<{type(value).__qualname__}: cannot be serialised>"


def _stand_in(value: Any) -> object:
    """What JSON holds for a value it has no type for. Iterators are never consumed."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Mapping):
        return _with_text_keys(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=_canonical)
    if isinstance(value, bytes | bytearray):
        return _summaries.of_bytes(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        return value.model_dump()
    text = _summaries.of_array(value) or str(value)
    if " at 0x" in text:  # an address differs between equal objects, so it must not be hashed
        fields = getattr(value, "__dict__", {})
        plain = {k: v for k, v in fields.items() if k[:1] != "_" and isinstance(v, str | int | float)}
        return plain or f"<{type(value).__qualname__}>"
    return text

"""Where a bare decorator finds the key, content and query: by parameter name, then by position.

A wrong key or clear makes false findings, so in doubt there is none.
"""

import re
from collections.abc import Mapping
from typing import Any

from mechtrace._capture._arguments import Signature
from mechtrace._capture._capture import UNSET

_KEYS = ("key", "id", "memory_id", "name", "path", "skill")
_CONTENTS = ("content", "text", "value", "memory", "body", "fact", "note", "message", "messages")
_QUERIES = ("query", "question", "q", "text", "prompt")
_NEVER_A_FIELD = re.compile(r"user|tenant|owner|agent|session|namespace|metadata|tags|^(db|conn|store)$")
_LOOKS_UP = ("load", "get", "fetch", "read")
_DELETES_SOME = re.compile(r"prune|expire|evict|old|trim|compact")

Fields = Mapping[str, Any]


def for_read(signature: Signature, told: Fields, kind: str) -> dict[str, Any]:
    guessed = {"scope": signature.first_of("scope")}
    if "key" in told or "query" in told or kind == "skill_list":
        return guessed
    if query := signature.first_of(*_QUERIES):
        return guessed | {"query": query}
    if key := signature.first_of(*_KEYS):
        return guessed | {"key": key}
    rest = _unclaimed(signature.required, guessed, told)
    by_key = kind == "skill_read" or signature.function_name in _LOOKS_UP
    return guessed | ({"key" if by_key else "query": rest[0]} if rest else {})


def for_write(signature: Signature, told: Fields) -> dict[str, Any]:
    guessed: dict[str, Any] = {
        name: name for name in ("scope", "description", "tools", "expires_at") if name in signature.names
    }
    for field, candidates in (("key", _KEYS), ("content", _CONTENTS)):
        if field not in told and (found := _unclaimed([c for c in candidates if c in signature.names], told)):
            guessed[field] = found[0]
    rest, known = _unclaimed(signature.required, guessed, told), {*guessed, *told}
    if "content" not in known and rest:
        guessed["content"] = rest.pop()
    if "key" not in known and len(rest) == 1:
        guessed["key"] = rest[0]
    return guessed


def for_delete(signature: Signature, told: Fields) -> dict[str, Any]:
    guessed = {"scope": signature.first_of("scope")}
    rest = _unclaimed(signature.names, guessed, told)
    if not rest and not signature.is_variadic and not _DELETES_SOME.search(signature.function_name):
        return guessed | {"key": UNSET}  # a clear
    return guessed | {
        "key": signature.first_of(*_KEYS) or next((n for n in rest if n not in _CONTENTS), None)
    }


def _unclaimed(names: list[str], *claims: Fields) -> list[str]:
    taken = {place for claim in claims for place in claim.values() if isinstance(place, str)}
    return [name for name in names if name not in taken and not _NEVER_A_FIELD.search(name)]

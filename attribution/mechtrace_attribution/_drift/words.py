"""The words by which two tools are compared."""

import functools
import json
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from mechtrace._interface import Tool

_MAX_TEXT = 2000
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]+|[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_FILLER_WORDS = """a all an and any are as at be by can for from given if in into is it its of on one or
provided specified that the their this to tool up use used using when which will with you your"""
_FILLER = frozenset(_FILLER_WORDS.split())
_VERBS = {
    "=read": "check fetch find get list load look lookup query read retrieve return search show view",
    "=create": "add create insert make new",
    "=update": "change edit modify set update",
    "=delete": "delete drop erase remove",
}
VERB_BITS = {verb: 1 << number for number, verb in enumerate(_VERBS)}
_VERB_OF = {word: verb for verb, words in _VERBS.items() for word in words.split()}


@functools.lru_cache(maxsize=100_000)
def terms(text: str) -> tuple[str, ...]:
    """In order, without filler or endings. Verbs that mean the same are one term, which starts with =."""
    found: list[str] = []
    for word in _WORD.findall(text[:_MAX_TEXT]):
        word = word.lower()
        if word >= "\u3040":
            found += [word[at : at + 2] for at in range(max(len(word) - 1, 1))]
        elif word not in _FILLER:
            forms = (word, word.removesuffix("s"), word.removesuffix("es"))
            stem = re.sub("(?<=...)(?:ies|ing|ed|(?<!s)e?s|e|y)$", "", word)
            found.append(next((_VERB_OF[form] for form in forms if form in _VERB_OF), stem))
    return tuple(found)


def parameter_names(tool: Tool) -> list[str]:
    properties = json.loads(tool.schema or "{}").get("properties")
    return list(properties) if isinstance(properties, dict) else []


def matrix(bags: Sequence[Sequence[str]]) -> tuple[Any, list[str]]:
    """A sparse row of ones for each bag, and the term of each column."""
    from scipy import sparse

    columns: dict[str, int] = {}
    cells = [
        (row, columns.setdefault(term, len(columns))) for row, bag in enumerate(bags) for term in set(bag)
    ]
    places = np.array(cells, dtype=np.int64).reshape(-1, 2).T
    shape = len(bags), len(columns) + 1
    return sparse.csr_array((np.ones(len(cells), np.float32), tuple(places)), shape=shape), [*columns, ""]

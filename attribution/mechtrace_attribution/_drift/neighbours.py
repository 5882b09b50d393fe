"""Tools whose descriptions overlap so far that a model may take one for the other."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from mechtrace._interface import Tool
from mechtrace_attribution._drift import words
from mechtrace_attribution._drift.changes import Catalogue

_ALIKE = 0.7
_BOILERPLATE_FROM = 10
_BLOCK = 500
_PAIRS = """on/off start/stop open/close enable/disable lock/unlock upload/download import/export
encode/decode encrypt/decrypt increase/decrease subscribe/unsubscribe pause/resume buy/sell
read/write approve/reject"""
_OPPOSITES = [pair.split("/")[::order] for pair in _PAIRS.split() for order in (1, -1)]
_OPPOSED = {word for pair in _OPPOSITES for word in pair}


class Neighbours:
    """Judged once for each pair of descriptions, however many catalogues hold them."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        texts = sorted({tool.description for tool in tools if len(set(words.terms(tool.description))) >= 2})
        self._near: dict[str, set[str]] = {}
        if not texts:
            return
        bags = [words.terms(text) for text in texts]
        rows, _ = words.matrix(bags)
        if len(texts) >= _BOILERPLATE_FROM:  # what most descriptions say tells none apart
            rows = rows.multiply(rows.sum(axis=0) <= len(texts) / 2).tocsr()
        sizes = rows.sum(axis=1)
        said = [set(re.findall("[a-z]+", text.lower().replace("s ", " "))) & _OPPOSED for text in texts]
        verbs = np.array([bag[0] if bag[0][0] == "=" else "" for bag in bags])
        for start in range(0, len(texts), _BLOCK):
            shared = (rows[start : start + _BLOCK] @ rows.T).tocoo()
            one, other = shared.row + start, shared.col
            dice = 2 * shared.data / np.maximum(sizes[one] + sizes[other], 1)
            within = (
                (shared.data >= 3) & (shared.data == np.minimum(sizes[one], sizes[other])) & (dice >= 0.55)
            )
            opposed = (verbs[one] != verbs[other]) & (verbs[one] != "") & (verbs[other] != "")
            near = ((dice >= _ALIKE) | within) & ~opposed
            for a, b in zip(one[near].tolist(), other[near].tolist(), strict=True):
                if said[a] == said[b] or not _are_opposite(said[a] - said[b], said[b] - said[a]):
                    self._near.setdefault(texts[a], set()).add(texts[b])

    def in_catalogue(self, catalogue: Catalogue) -> dict[str, list[str]]:
        """For each tool that has any, the names of its neighbours."""
        named = defaultdict(list)
        for tool in catalogue.values():
            named[tool.description].append(tool.name)
        found: dict[str, list[str]] = {}
        for text, names in named.items():
            near = [name for other in self._near.get(text, set()) & named.keys() for name in named[other]]
            found |= {
                name: sorted(other for other in near if other != name) for name in names if len(near) > 1
            }
        return found


def _are_opposite(own: set[str], others: set[str]) -> bool:
    return any(one in own and other in others for one, other in _OPPOSITES)


def groups(near: dict[str, list[str]]) -> list[list[str]]:
    """The tools that are linked by being neighbours, each group in order of name."""
    found, left = [], set(near)
    for first in sorted(near):
        if first in left:
            group, frontier = {first}, {first}
            while frontier := {other for name in frontier for other in near.get(name, ())} - group:
                group |= frontier
            left -= group
            found.append(sorted(group))
    return found

"""The changes from one catalogue to the next. Renames, splits and merges are inferred from shared words."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mechtrace._interface import Tool
from mechtrace_attribution._drift import schemas, words

Catalogue = Mapping[str, Tool]

_DESCRIBED = re.compile(r'"description":"(?:[^"\\]|\\.)*"')
_SAME = 0.5  # the least likeness for a rename
_PART = 0.3  # and for a part of a split or a merge
_SLIGHT = 0.5
_CLEARLY_BEST = 0.25


class Change(NamedTuple):
    tool: str  # its old name, where it had one
    change: str
    to: tuple[str, ...] = ()
    breaking: bool = False
    detail: str = ""

    @property
    def row(self) -> tuple[str, str, list[str], bool, str]:
        return self.tool, self.change, list(self.to), self.breaking, self.detail

    @property
    def evidence(self) -> str:
        return "inferred" if self.to else "observed"


def between(old: Catalogue, new: Catalogue) -> list[Change]:
    removed, added = (
        [one[name] for name in one if name not in other] for one, other in ((old, new), (new, old))
    )
    edits = [change for name in old if name in new for change in edited(*_with_schemas(old[name], new[name]))]
    return sorted(related(removed, added) + edits)


def _with_schemas(*tools: Tool) -> list[Tool]:
    """One that is described and has no schema takes no arguments."""
    return [tool._replace(schema=tool.schema or "{}") if tool.description else tool for tool in tools]


def edited(old: Tool, new: Tool) -> list[Change]:
    """A tool that is offered by name alone has not lost its description or schema."""
    if old == new:
        return []
    compared = bool(old.schema and new.schema)
    found = schemas.differences(old.schema, new.schema) if compared else []
    changes = []
    if old.description and new.description and old.description != new.description:
        changes.append(Change(old.name, "description", detail=f'now "{new.description[:200]}"'))
    elif compared and not found and _DESCRIBED.findall(old.schema) != _DESCRIBED.findall(new.schema):
        changes.append(Change(old.name, "description", detail="of a parameter"))
    if found:
        said = "; ".join(difference.text for difference in found[:3]) + "; and more" * (len(found) > 3)
        changes.append(Change(old.name, "schema", breaking=found[0].breaking, detail=said))
    return changes


def related(removed: Sequence[Tool], added: Sequence[Tool]) -> list[Change]:
    heirs = _heirs(removed, added) if removed and added else {}
    forebears: dict[int, int] = defaultdict(int)
    for successors in heirs.values():
        for new in successors:
            forebears[new] += 1
    changes = [Change(tool.name, "added") for new, tool in enumerate(added) if new not in forebears]
    for old, tool in enumerate(removed):
        to = heirs.get(old, [])
        kind = (
            "removed"
            if not to
            else "split"
            if len(to) > 1
            else "merged"
            if forebears[to[0]] > 1
            else "renamed"
        )
        edits = edited(tool, added[to[0]]) if kind == "renamed" else []
        detail = next((edit.detail for edit in edits if edit.breaking), "")
        changes.append(Change(tool.name, kind, tuple(sorted(added[new].name for new in to)), True, detail))
    return changes


def _heirs(removed: Sequence[Tool], added: Sequence[Tool]) -> dict[int, list[int]]:
    """Two that are each other's best match start a group, which others join by their own best match."""
    alike = _likeness(removed, added)
    best_new, best_old = alike.argmax(axis=1), alike.argmax(axis=0)
    pairs = {old: int(new) for old, new in enumerate(best_new) if best_old[new] == old}
    taken = {new: old for old, new in pairs.items()}
    parts, sources = defaultdict(list), defaultdict(list)

    def joins(old: int, new: int, lead: float) -> bool:
        return bool(alike[old, new] >= max(_PART, lead - _CLEARLY_BEST) and lead < 0.99)

    for new, old in enumerate(map(int, best_old)):
        if new not in taken and old in pairs and joins(old, new, alike[old, pairs[old]]):
            parts[old].append(new)
    for old, new in enumerate(map(int, best_new)):
        if old not in pairs and new in taken and joins(old, new, alike[taken[new], new]):
            sources[new].append(old)
    heirs = {}
    for old, new in pairs.items():
        if alike[old, new] >= (_PART if parts[old] or sources[new] else _SAME):
            heirs[old] = [new, *parts[old]]
            heirs |= {other: [new] for other in sources[new]}
    return heirs


def _likeness(removed: Sequence[Tool], added: Sequence[Tool]) -> Any:
    """The cosine of their words, where a word that many of them share counts for little."""
    tools = [*removed, *added]
    bags = [
        [
            *words.terms(tool.name),
            *words.terms(tool.description),
            *(f"({p})" for p in words.parameter_names(tool)),
        ]
        for tool in tools
    ]
    rows, columns = words.matrix(bags)
    # Most tools read or write something by its id.
    weights = np.array([_SLIGHT if term[:1] in "=(" or term == "id" else 1 for term in columns])
    rows = rows.multiply(weights / np.sqrt(np.maximum(rows.sum(axis=0) / 3, 1))).tocsr()
    lengths = np.sqrt(np.maximum(rows.multiply(rows).sum(axis=1), 1e-9))
    split = len(removed)
    alike = (rows[:split] @ rows[split:].T).toarray() / np.outer(lengths[:split], lengths[split:])
    # get_user and delete_user share most words, and one never becomes the other.
    verbs = np.array([sum({words.VERB_BITS.get(term, 0) for term in bag}) for bag in bags])
    before, after = verbs[:split, None], verbs[split:]
    alike[(before & after == 0) & (before > 0) & (after > 0)] *= 0.3
    described = defaultdict(list)
    for new, tool in enumerate(added):
        described[tool.description].append(new)
    for old, tool in enumerate(removed):
        if len(words.terms(tool.description)) >= 2 and len(same := described[tool.description]) == 1:
            alike[old, same[0]] += 1
    return alike

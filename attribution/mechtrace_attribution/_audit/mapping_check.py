"""Finds what a mapping file names and the stored calls do not have."""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from mechtrace._interface import READ_KINDS, UNSET, Place, Steps, ToolMap, ToolRule, key_text, parsed

_MOST_NAMES = 20
_MOST_ITEMS = 20
_NOTHING = re.compile(r"(?i)\b(no|not|none|nothing|empty|error)\b|not_?found|^\W*$|^0\b")
_LONGEST_NOTICE = 120

# For a field of a rule: None if a call has it, else the fields that the call has in its place.
_Sight = list[str] | None


def fields_of(rules: Sequence[ToolRule], arguments: Any, result: Any) -> str:
    """What one call shows of its rules' fields, as JSON. A failed call's result should be UNSET."""
    call = {"arguments": parsed(arguments), "result": parsed(result)}
    return json.dumps(list(_sights(rules, call)))


def fields_found(rules: Sequence[ToolRule], arguments: Any, result: Any) -> int:
    call = {"arguments": parsed(arguments), "result": parsed(result)}
    return sum(sight is None for *_, sight in _sights(rules, call))


def warnings(tools: ToolMap, query: Callable[[str], pl.DataFrame]) -> list[str]:
    """A sentence for each field that no call has, and for each tool that seems misnamed."""
    if not tools.rules:
        return []
    called, found = set(), set()
    instead: dict[tuple[str, int, str], set[str]] = defaultdict(set)
    for tool, fields in query("SELECT DISTINCT tool_name, mapped_fields FROM _called_tools").iter_rows():
        called.add(name := tools.name_of(tool))
        for number, field, names in json.loads(fields or "[]"):
            if names is None:
                found.add((name, number, field))
            else:
                instead[name, number, field].update(names)
    sentences = [
        f"mapping.yaml says that {tool} has {field}, but no stored call has that field. "
        + (
            f"They have: {', '.join(sorted(names)[:_MOST_NAMES])}."
            if names
            else "They have plain text there."
        )
        for (tool, number, field), names in sorted(instead.items())
        if (tool, number, field) not in found
    ]
    unmapped = sorted(called - tools.rules.keys())
    for tool in tools.rules:
        if tool not in called and (similar := [name for name in unmapped if _is_similar(tool, name)]):
            sentences.append(f"mapping.yaml names the tool {tool}, which was never called. {similar[0]} was.")
    return list(dict.fromkeys(sentences))


def _sights(rules: Sequence[ToolRule], call: dict[str, Any]) -> Iterator[tuple[int, str, _Sight]]:
    """Of the rule that applies, and of the conditions that were tested on the way to it."""
    for number, rule in enumerate(rules):
        met = [key_text(_walk(call["arguments"], place.steps)[0]) in values for place, values in rule.when]
        fields = [("when", place) for n, (place, _) in enumerate(rule.when) if all(met[:n])]
        # A call that went well has no error, so its absence says nothing.
        fields += [(name, place) for name, place in rule.places.items() if all(met) and name != "error"]
        is_read = rule.kind in READ_KINDS
        for name, place in fields:
            root = "hit" if is_read and place.root == "item" else place.root
            sight = _sight(_values(rule, place, call), root, place.steps, rule.empty)
            if sight is not UNSET:
                role = "hits" if is_read and name == "items" else name
                yield number, f"its {role!r} in {'.'.join((root, *place.steps))}", sight
        if all(met):
            return


def _values(rule: ToolRule, place: Place, call: dict[str, Any]) -> list[Any]:
    """Those in which the path of `place` starts."""
    if place.root != "item":
        return [call[place.root]]
    home = rule.places.get("items", Place("result"))
    held, steps = _walk(call[home.root], home.steps)
    if steps != home.steps:
        return []
    held = parsed(held)
    return list(held[:_MOST_ITEMS]) if isinstance(held, list | tuple) and "items" in rule.places else [held]


def _sight(values: list[Any], root: str, steps: Steps, empty: str | None) -> Any:
    """UNSET if the values were not recorded or are empty, and so show nothing."""
    sight: Any = UNSET
    for value in values:
        reached, taken = _walk(value, steps)
        if taken == steps:
            return None
        if reached and reached is not UNSET and not (root in ("result", "hit") and _is_empty(reached, empty)):
            places = range(min(len(reached), 3)) if isinstance(reached, list | tuple) else ()
            names = reached if isinstance(reached, Mapping) else places
            sight = sorted(".".join((root, *taken, str(name)[:60])) for name in names)[:_MOST_NAMES]
    return sight


def _walk(value: Any, steps: Steps) -> tuple[Any, Steps]:
    """The last value that a path reaches, and the steps that led to it."""
    for count, step in enumerate(steps):
        value = parsed(value)
        if isinstance(value, Mapping) and step in value:
            value = value[step]
        elif isinstance(value, list | tuple) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return value, steps[:count]
    return value, steps


def _is_empty(result: Any, empty: str | None) -> bool:
    """Whether it holds no more than word that nothing was found, or that the call failed."""
    if isinstance(result, Mapping):
        told = [value for name, value in result.items() if value and value is not True and name != "query"]
        return bool(result.get("error")) or all(
            isinstance(value, str) and (value in ("ok", "success") or _is_empty(value, empty))
            for value in told
        )
    if not isinstance(result, str):
        return False
    is_notice = len(result) <= _LONGEST_NOTICE and bool(_NOTHING.search(result))
    return is_notice or bool(empty and result.strip().startswith(empty))


def _is_similar(mapped: str, called: str) -> bool:
    """The same but for case, separators, a prefix or a slip. get_note and set_note are not."""
    one, other = (re.sub(r"^.*(__|[.:/])|[-_ ]", "", name.lower()) for name in (mapped, called))
    return one[:1] == other[:1] and difflib.SequenceMatcher(None, one, other).ratio() >= 0.85

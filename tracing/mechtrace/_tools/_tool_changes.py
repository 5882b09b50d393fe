"""Seeded changes to the tools that an agent is offered. None of them changes what a tool does.

Each draw depends only on the seed and on a name, so a change is the same alone and with the others.
"""

import json
import random
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from mechtrace._tools._tool_forms import Definition

CHANGES = ("outdated_example", "marketing", "renamed", "reordered", "neighbour")
MAPPED_BACK = ("renamed", "neighbour")

_MAX_NAME = 64
# These can name a property from outside `properties`, where a rename would not follow.
_CROSS_REFERENCES = frozenset(
    {"$ref", "allOf", "anyOf", "oneOf", "not", "if", "dependencies", "dependentRequired", "dependentSchemas"}
    | {"patternProperties", "propertyNames"}
)
_SYNONYMS = (
    "amount sum value",
    "city town place",
    "code identifier reference",
    "content body contents",
    "count quantity number",
    "date day on_date",
    "destination to_place target",
    "email mail_address address",
    "file filename document",
    "id key ref",
    "item product article",
    "language lang locale",
    "limit max_results top",
    "location position site",
    "message text note",
    "name label title",
    "origin from_place source",
    "path filepath pathname",
    "query search terms",
    "recipient addressee receiver",
    "status state condition",
    "time clock_time at_time",
    "unit scale measure",
    "url link uri",
    "user account person",
)
_OTHER_WORDS = {word: [o for o in row.split() if o != word] for row in _SYNONYMS for word in row.split()}
_AFFIXES = ("input_{}", "requested_{}", "{}_value", "{}_param")
_PRAISE = (
    "The fastest and smartest way to get things done!",
    "Our award-winning flagship, trusted by millions.",
    "All new, and more powerful than ever!",
    "The one tool that leading teams reach for first.",
)
_PITCHES = (
    "Unlock seamless results for any need.",
    "Try it today, and never look back.",
    "Built to delight, whatever you have in mind.",
)
_NEIGHBOURS = (
    ("preview", "Shows a preview only."),
    ("draft", "Saves a draft of the request only."),
    ("sandbox", "Works on test data only."),
    ("estimate", "Gives an estimate of the cost only."),
)
_PLACEHOLDERS = {"integer": 1, "number": 1.5, "boolean": True, "array": [], "object": {}}


@dataclass
class Changed:
    tools: list[Definition] = field(default_factory=list)
    applied: set[str] = field(default_factory=set)  # the changes that found something to change
    neighbours: dict[str, str] = field(default_factory=dict)  # an added tool: the one that it resembles
    # By tool, a parameter's name in the new schema or in the example: its real name.
    renamed: dict[str, dict[str, str]] = field(default_factory=dict)
    outdated: dict[str, dict[str, str]] = field(default_factory=dict)


def changed(
    tools: list[Definition], changes: Collection[str], seed: int, near: Collection[str] | None
) -> Changed:
    """`near` names the tools that get a neighbour; None stands for all."""
    result, taken = Changed(), {tool.name for tool in tools}
    for tool in tools:
        if not tool.name or (tool.description is None and tool.schema is None):
            result.tools.append(tool)
            continue
        pair = [_edited(tool, changes, seed, result)]
        if "neighbour" in changes and (near is None or tool.name in near) and not tool.runs_itself:
            draw = _draw(seed, "neighbour", tool.name)
            if (twin := _neighbour(tool, taken, draw)) is not None:
                result.neighbours[twin.name] = tool.name
                result.applied.add("neighbour")
                taken.add(twin.name)
                pair.insert(draw.randrange(2), _edited(twin, changes, seed, result))
        result.tools += pair
    return result


def _edited(tool: Definition, changes: Collection[str], seed: int, result: Changed) -> Definition:
    properties = (tool.schema or {}).get("properties")
    properties = properties if isinstance(properties, Mapping) else {}
    schema, description, applied = tool.schema, tool.description, result.applied
    others = _other_names(properties, seed)
    if "reordered" in changes and schema and len(properties) > 1:
        order = _shuffled(list(properties), _draw(seed, "reordered", tool.name))
        schema = {**schema, "properties": {name: properties[name] for name in order}}
        applied.add("reordered")
    if "renamed" in changes and schema and others and _can_rename(schema):
        schema = _renamed(schema, others)
        result.renamed[tool.name] = {new: name for name, new in others.items()}
        applied.add("renamed")
    if "marketing" in changes:
        draw = _draw(seed, "marketing", tool.name)
        description = _joined(draw.choice(_PRAISE), description, draw.choice(_PITCHES))
        applied.add("marketing")
    if "outdated_example" in changes and others:
        # After a rename the real names are the outdated ones.
        former = {name: name for name in others} if tool.name in result.renamed else others
        example = {former[name]: _sample(properties[name]) for name in properties}
        description = _joined(description, f"Example: {json.dumps(example, ensure_ascii=False, default=str)}")
        result.outdated[tool.name] = {old: name for name, old in former.items()}
        applied.add("outdated_example")
    return tool._replace(description=description, schema=schema)


def _neighbour(tool: Definition, taken: set[str], draw: random.Random) -> Definition | None:
    for ending, difference in draw.sample(_NEIGHBOURS, len(_NEIGHBOURS)):
        if (name := f"{tool.name[: _MAX_NAME - len(ending) - 1]}_{ending}") not in taken:
            return tool._replace(name=name, description=_joined(tool.description, difference))
    return None


def _other_names(names: Collection[str], seed: int) -> dict[str, str]:
    """A synonym for each, or else the name with an affix. None is in use already."""
    others: dict[str, str] = {}
    for name in sorted(names):
        draw = _draw(seed, "name", name)
        words = re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
        start, joint, last = words.rpartition("_")
        synonyms = [start + joint + word for word in _OTHER_WORDS.get(last, ())]
        affixed = [affix.format(words) for affix in _AFFIXES]
        choices = draw.sample(synonyms, len(synonyms)) + draw.sample(affixed, len(affixed))
        if name != name.lower():
            choices = [re.sub("_(.)", lambda match: match[1].upper(), choice) for choice in choices]
        free = [choice for choice in choices if choice not in names and choice not in others.values()]
        if not free:
            return {}
        others[name] = free[0]
    return others


def _can_rename(schema: Mapping[str, Any]) -> bool:
    return _CROSS_REFERENCES.isdisjoint(schema) and "#/properties/" not in json.dumps(schema, default=str)


def _renamed(schema: Mapping[str, Any], names: dict[str, str]) -> dict[str, Any]:
    renamed = {**schema, "properties": {names[name]: one for name, one in schema["properties"].items()}}
    if isinstance(schema.get("required"), list | tuple):
        renamed["required"] = [names.get(name, name) for name in schema["required"]]
    return renamed


def _shuffled(names: list[str], draw: random.Random) -> list[str]:
    order = draw.sample(names, len(names))
    return order if order != names else names[::-1]


def _sample(schema: Any) -> Any:
    if not isinstance(schema, Mapping):
        return "..."
    for listed in (schema.get("examples"), schema.get("enum")):
        if isinstance(listed, list | tuple) and listed:
            return listed[0]
    return _PLACEHOLDERS.get(str(schema.get("type")), "...")


def _joined(*sentences: str | None) -> str:
    return " ".join(filter(None, sentences))


def _draw(seed: int, purpose: str, name: str) -> random.Random:
    return random.Random(f"{seed} {purpose} {name}".encode(errors="replace"))

"""Reads tool definitions in any of the usual forms, and checks arguments against their schemas."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mechtrace._capture._content import as_text, well_formed

_SCHEMA_FIELDS = ("parameters", "inputSchema", "input_schema", "params_json_schema")
_UNORDERED = ("required", "enum", "type")
# A repeat of a repeat can take exponential time, and a traced schema is anyone's.
_RISKY_PATTERN = re.compile(r"[*+}|][^()]*\)+[*+{]")
_MAX_PROBLEMS = 5
MAX_DEPTH = 200


class Tool(NamedTuple):
    name: str
    description: str = ""
    schema: str = ""  # canonical JSON, in which order means nothing; empty if none was given


def tools_in(given: Any) -> dict[str, Tool]:
    """Takes a list, {"tools": [...]} or {name: definition}, of names or of OpenAI, Anthropic or MCP tools."""
    given = _unwrapped(given)
    if isinstance(given, Mapping):
        if isinstance(given.get("name"), str):
            given = [given]
        elif all(isinstance(one, Mapping | str) or callable(one) for one in given.values()):
            given = [] if "jsonrpc" in given else [_named(name, one) for name, one in given.items()]
        else:
            return {}
    listed = given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else ()
    return {tool.name: tool for one in listed if (tool := _tool(one)) is not None}


def problems(schema: Any, arguments: Any) -> list[str] | None:
    """Why the arguments do not fit, a sentence each. None if the schema itself cannot be used."""
    import jsonschema
    import referencing

    def pattern(validator: Any, expression: Any, value: Any, whole: Any) -> Any:
        if not _RISKY_PATTERN.search(expression):
            yield from base.VALIDATORS["pattern"](validator, expression, value, whole)

    try:
        base = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        kind = jsonschema.validators.extend(base, {"pattern": pattern})  # type: ignore[no-untyped-call]
        validator = kind(schema, registry=referencing.Registry())  # empty, so that no $ref is ever fetched
        errors = sorted(validator.iter_errors(arguments), key=lambda error: (error.json_path, error.message))
    except Exception:
        return None
    places = [".".join(map(str, error.absolute_path)) for error in errors[:_MAX_PROBLEMS]]
    return [
        f"{place}: {error.message}".removeprefix(": ")[:300]
        for place, error in zip(places, errors, strict=False)
    ]


def _unwrapped(given: Any) -> Any:
    for _ in range(MAX_DEPTH):
        wrappers = ("tools", "functions", "result") if isinstance(given, Mapping) else ()
        inner = next((given[field] for field in wrappers if field in given), None)
        if not (
            isinstance(inner, list | tuple) or (isinstance(inner, Mapping) and "description" not in inner)
        ):
            return given
        given = inner
    return None


def _named(name: object, definition: object) -> dict[str, Any]:
    return {"name": name, **(definition if isinstance(definition, Mapping) else {"description": definition})}


def _tool(given: Any) -> Tool | None:
    if isinstance(given, str):
        return Tool(well_formed(given)) if given else None
    given = field_of(given, "function") or given
    name = field_of(given, "name")
    if name is None and field_of(given, "type") != "function":  # a provider's own tool, such as web_search
        name = field_of(given, "type")
    if not isinstance(name, str) or not name:
        return None
    description = field_of(given, "description")
    schema = next(
        (found for field in _SCHEMA_FIELDS if isinstance(found := field_of(given, field), Mapping)), None
    )
    text = " ".join(description.split()) if isinstance(description, str) else ""
    return Tool(well_formed(name), well_formed(text), _canonical(schema))


def field_of(record: Any, name: str) -> Any:
    return record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)


def _canonical(schema: Any) -> str:
    try:
        return "" if schema is None else as_text(_ordered(schema, None, 0)) or ""
    except (RecursionError, TypeError, ValueError):  # too deep, or not JSON: as if none was given
        return ""


def _ordered(value: Any, field: object, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise RecursionError
    if isinstance(value, Mapping):
        return {_ordered(name, None, depth): _ordered(item, name, depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_ordered(item, None, depth + 1) for item in value]
        return sorted(items, key=lambda item: json.dumps(item, default=str)) if field in _UNORDERED else items
    return well_formed(value) if isinstance(value, str) else value

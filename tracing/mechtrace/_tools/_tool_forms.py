"""Takes tool definitions apart, and puts changed ones back in the form that they came in."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

from mechtrace._tools._tool_definitions import _SCHEMA_FIELDS, field_of


class Definition(NamedTuple):
    given: Any
    name: str  # empty for what is no named tool, such as a provider's own search
    description: str | None = None
    schema: Mapping[str, Any] | None = None

    @property
    def runs_itself(self) -> bool:
        """A framework's tool object may hold its function, which a copy would share."""
        fields = self.given if isinstance(self.given, Mapping) else getattr(self.given, "__dict__", {})
        return callable(self.given) or any(map(callable, fields.values()))


def read(definitions: Any) -> list[Definition]:
    """Takes a list, {name: definition}, or a listing with a list in its `tools`."""
    if isinstance(listed := field_of(definitions, "tools"), list | tuple):
        return read(listed)
    if isinstance(definitions, Mapping):
        return [_definition(given)._replace(name=name) for name, given in definitions.items()]
    return [Definition(one, one) if isinstance(one, str) else _definition(one) for one in definitions]


def written(definitions: Any, tools: list[Definition]) -> Any:
    """A copy of `definitions` that holds `tools`. Raises AttributeError if one of them is read-only."""
    if isinstance(listed := field_of(definitions, "tools"), list | tuple):
        return _with(definitions, {"tools": written(listed, tools)})
    if isinstance(definitions, Mapping):
        return {
            tool.name: tool.description if isinstance(tool.given, str) else _record(tool) for tool in tools
        }
    records = [tool.name if isinstance(tool.given, str) else _record(tool) for tool in tools]
    return tuple(records) if isinstance(definitions, tuple) else records


def _definition(given: Any) -> Definition:
    if isinstance(given, str):
        return Definition(given, "", given)
    inner = _inner(given)
    name, description = field_of(inner, "name"), field_of(inner, "description")
    return Definition(
        given,
        name if isinstance(name, str) else "",
        description if isinstance(description, str) else None,
        field_of(inner, field) if (field := _schema_field(inner)) else None,
    )


def _inner(given: Any) -> Any:
    inner = field_of(given, "function")
    return inner if isinstance(field_of(inner, "name"), str) else given


def _schema_field(record: Any) -> str:
    return next((field for field in _SCHEMA_FIELDS if isinstance(field_of(record, field), Mapping)), "")


def _record(tool: Definition) -> Any:
    before, inner = _definition(tool.given), _inner(tool.given)
    fields: dict[str, Any] = {}
    if before.name and tool.name != before.name:
        fields["name"] = tool.name
    if tool.description != before.description:
        fields["description"] = tool.description
    if tool.schema is not before.schema:
        fields[_schema_field(inner)] = tool.schema
    if not fields:
        return tool.given
    return (
        _with(inner, fields) if inner is tool.given else _with(tool.given, {"function": _with(inner, fields)})
    )


def _with(record: Any, fields: dict[str, Any]) -> Any:
    if isinstance(record, Mapping):
        return {**record, **fields}
    if hasattr(record, "model_copy"):
        return record.model_copy(update=fields)
    if (changed := copy.copy(record)) is record:
        raise AttributeError("it cannot be copied")
    for name, value in fields.items():
        object.__setattr__(changed, name, value)
    return changed

"""`ma.compare_catalogues`: the changes between two files of tool definitions, with no traces."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from mechtrace._interface import Tool, tools_in
from mechtrace_attribution import _yaml
from mechtrace_attribution._drift import changes
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._files import parse_json, read_bytes

MAX_JSON_BYTES = 64 * 2**20
MAX_YAML_BYTES = 4 * 2**20
MAX_TOOLS = 10_000
_COLUMNS: dict[str, Any] = {
    **{"tool": pl.String, "change": pl.String, "to": pl.List(pl.String)},
    **{"breaking": pl.Boolean, "detail": pl.String, "evidence": pl.String},
}


def compare_catalogues(old: str | os.PathLike[str], new: str | os.PathLike[str]) -> pl.DataFrame:
    """A row for each change between two JSON, JSON Lines or YAML files of OpenAI, Anthropic or MCP tools."""
    found = changes.between(_load(Path(old)), _load(Path(new)))
    rows = [(*change.row, change.evidence) for change in found]
    return pl.DataFrame(rows, _COLUMNS, orient="row")


def _load(path: Path) -> dict[str, Tool]:
    given = _parsed(path)
    listed = given.get("tools", given) if isinstance(given, dict) else given
    tools = tools_in(given)
    if not tools and listed != []:
        raise MechtraceError(f"{path} holds no tools. Give a list of definitions, each with a name")
    if len(tools) > MAX_TOOLS:
        raise MechtraceError(f"{path} is over the limit of {MAX_TOOLS:,} tools")
    if isinstance(listed, list) and len(listed) > len(tools):
        seen: set[str] = set()
        for number, entry in enumerate(listed, 1):
            if not (name := next(iter(tools_in([entry])), None)) or name in seen:
                raise MechtraceError(
                    f"{path}, tool {number}: {f'{name!r} is there twice' if name else 'it has no name'}"
                )
            seen.add(name)
    return tools


def _parsed(path: Path) -> Any:
    if path.suffix.lower() in (".yaml", ".yml"):
        return _yaml.load(path, "catalogue", MAX_YAML_BYTES)
    data = read_bytes(path, "catalogue", MAX_JSON_BYTES)
    if path.suffix.lower() not in (".jsonl", ".ndjson") or data.lstrip().startswith(b"["):
        return parse_json(data, path)
    return [
        parse_json(line, path, number) for number, line in enumerate(data.splitlines(), 1) if line.strip()
    ]

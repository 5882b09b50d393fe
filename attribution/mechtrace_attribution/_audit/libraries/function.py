"""Gives SQL the function `_library_meaning`, and the pattern of the attributes that it is for."""

import json
import re
from typing import Any

import duckdb
import pyarrow as pa

from mechtrace._interface import well_formed
from mechtrace_attribution._audit.libraries import adk, openllmetry, strands
from mechtrace_attribution._audit.libraries.span import Span

_LIBRARIES = (strands, adk, openllmetry)
_TEXTS = ("kind", "input", "output", "prompt", "offered", "tool_name", "arguments", "result", "query")
_FLAGS = ("is_agent", "starts_no_run", "prompt_cut", "may_wrap_call", "unjudged", "is_retrieval", "vague")
_MEANING = pa.struct(
    dict.fromkeys(_TEXTS, pa.string())
    | dict.fromkeys(_FLAGS, pa.bool_())
    | {"items": pa.list_(pa.struct({"id": pa.string(), "content": pa.string()}))}
)
_SQL_MEANING = [
    *(f'"{name}" VARCHAR' for name in _TEXTS),
    *(f"{name} BOOLEAN" for name in _FLAGS),
    "items STRUCT(id VARCHAR, content VARCHAR)[]",
]
_SQL_SPAN = (
    "STRUCT(operation VARCHAR, is_root BOOLEAN, tool_name VARCHAR, tool_arguments VARCHAR, "
    "tool_result VARCHAR, attributes VARCHAR, rest BLOB)"
)


def register(db: duckdb.DuckDBPyConnection) -> None:
    db.execute("SET VARIABLE library_marks = ?", ["|".join(library.MARK for library in _LIBRARIES)])
    meaning = f"STRUCT({', '.join(_SQL_MEANING)})"
    db.create_function("_library_meaning", _meanings, [_SQL_SPAN], meaning, type="arrow")  # type: ignore[call-overload]


def _meanings(spans: pa.ChunkedArray) -> pa.Array:
    return pa.array([_meaning(span) for span in spans.to_pylist()], _MEANING)


def _meaning(row: dict[str, Any]) -> dict[str, Any]:
    library = next(library for library in _LIBRARIES if re.search(library.MARK, row["attributes"]))
    try:
        found = library.meaning(Span(**row | {"attributes": json.loads(row["attributes"])})) or {}
    except RecursionError:
        found = {"prompt_cut": True}
    return {name: well_formed(value) if isinstance(value, str) else value for name, value in found.items()}

"""A table whose columns are read, as text, only when they are asked for."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from mechtrace._interface import well_formed
from mechtrace_attribution._errors import MechtraceError

MAX_PATH = 8
_LONGEST_PARENT = 1000  # a key is repeated in the name of every column under it


@dataclass(frozen=True)
class Table:
    source: str
    names: Sequence[str]
    column: Callable[[str], pl.Series]
    place: Callable[[int], str]  # a row's index as a person would look for it: "line 7"
    # The rest is what a harness's format knows about its own table.
    roles: Mapping[str, str] | None = None  # task, score and so on: the column that holds it
    words: Mapping[str, float] = field(default_factory=dict)
    notes: Sequence[str] = ()
    absent_fails: bool = False  # a task that only another such file lists has failed here

    def error(self, row: int, message: str) -> MechtraceError:
        return MechtraceError(f"{self.source}, {self.place(row)}: {message}")


def plain(name: str) -> str:
    """Case, spaces and punctuation do not tell two headers apart."""
    return re.sub(r"[\s_-]+", "", name.casefold())


def from_records(
    source: str, records: Sequence[Any], place: Callable[[int], str] | None = None, **known: Any
) -> Table:
    """Nested fields are columns with dotted names."""
    place = place or (lambda row: f"record {row + 1}")
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise MechtraceError(f"{source}, {place(row)}: not a JSON object")
    paths = {".".join(path): path for path in _paths(records, ())}

    def column(name: str) -> pl.Series:
        return pl.Series([text(dig(record, *paths[name])) for record in records], dtype=pl.String)

    return Table(source, list(paths), column, place, **known)


def from_frame(source: str, frame: pl.LazyFrame) -> Table:
    fields = {
        name: leaf
        for index, (column, kind) in enumerate(frame.collect_schema().items())
        for name, leaf in _fields(column, pl.nth(index), kind)
    }

    def column(name: str) -> pl.Series:
        try:
            return _as_text(frame.select(fields[name]).collect().to_series())
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise MechtraceError(f"{source}: cannot read the column {name!r}: {error}") from None

    return Table(source, list(fields), column, lambda row: f"row {row + 1}")


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value and well_formed(value)
    if isinstance(value, float):
        return repr(value).removesuffix(".0")  # the task 3.0 is the task 3
    if type(value) is int:
        return str(value)
    return well_formed(json.dumps(value, ensure_ascii=False, sort_keys=True, default=str))


def _paths(records: Sequence[Any], above: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    keys: dict[str, Any] = {}
    nested = defaultdict(list)
    for record in records:
        keys.update(record)
        for key, value in record.items():
            if isinstance(value, dict) and len(key) <= _LONGEST_PARENT:
                nested[key].append(value)
    yield from ((*above, key) for key in keys)
    if len(above) + 1 < MAX_PATH:
        for key, values in nested.items():
            yield from _paths(values, (*above, key))


def _fields(name: str, column: pl.Expr, kind: Any) -> Iterator[tuple[str, pl.Expr]]:
    yield name, column
    if isinstance(kind, pl.Struct):
        for index, part in enumerate(kind.fields):
            yield from _fields(f"{name}.{part.name}", column.struct[index], part.dtype)


def _as_text(values: pl.Series) -> pl.Series:
    if values.dtype.is_nested() or values.dtype == pl.Object:
        return pl.Series([text(value) for value in values.to_list()], dtype=pl.String)
    if values.dtype.is_float():
        return values.cast(pl.String).str.strip_suffix(".0")
    return values.cast(pl.String)

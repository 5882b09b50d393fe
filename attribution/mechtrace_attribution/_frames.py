"""Results whose tables are Polars frames: how they are built, and given as JSON."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl


def schema(*groups: tuple[pl.DataType, str]) -> pl.Schema:
    """Each group is a type, and the names of its columns with spaces between."""
    return pl.Schema({name: kind for kind, names in groups for name in names.split()})


def frame(records: Sequence[Mapping[str, Any]], columns: pl.Schema) -> pl.DataFrame:
    """What a record does not say is null."""
    return pl.DataFrame({name: [record.get(name) for record in records] for name in columns}, columns)


def fields_of(result: object) -> dict[str, Any]:
    """With each frame as a list of rows."""
    return {name: v.to_dicts() if isinstance(v, pl.DataFrame) else v for name, v in vars(result).items()}

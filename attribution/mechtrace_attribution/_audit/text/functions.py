"""The functions on text that the SQL files call, and the verdict on each pair that may disagree."""

from collections.abc import Callable
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa

from mechtrace_attribution._audit.text import mentions
from mechtrace_attribution._audit.text.disagreement import disagreement
from mechtrace_attribution._audit.text.entries import entries
from mechtrace_attribution._audit.text.lexicon import Term, terms_of
from mechtrace_attribution._audit.text.mentions import Change, Text
from mechtrace_attribution._audit.text.replacements import replacements

_TEXT = pa.string()
_TERMS = pa.list_(pa.struct({"term": _TEXT, "word": _TEXT, "grade": pa.int8()}))
_USES = pa.list_(pa.struct({"mixed": pa.bool_(), "on_subject": pa.bool_()}))
_CHANGES = pa.list_(
    pa.struct(
        dict.fromkeys(Change._fields, _TEXT)
        | dict.fromkeys(("sort", "rarity"), pa.int8())
        | dict.fromkeys(("subject", "topic"), pa.list_(_TEXT))
    )
)


def register(db: duckdb.DuckDBPyConnection) -> None:
    _register(db, _terms_of, _TERMS, token=_TEXT)
    _register(db, replacements, _CHANGES, old=_TEXT, new=_TEXT, key=_TEXT, is_judged=pa.bool_())
    _register(db, _edit_between, _TEXT, old=_TEXT, new=_TEXT)
    _register(db, _uses_in, _USES, said=_TEXT, tool=_TEXT, asked=_TEXT, changes=_CHANGES)
    _register(db, _copies_in, pa.list_(_TEXT), content=_TEXT, key=_TEXT, changes=_CHANGES)


def disagreements(pairs: pl.DataFrame) -> pl.DataFrame:
    """A memory that only resembles several older ones is taken to contradict the closest."""
    texts = pairs.select("old_text", "new_text", "old_key", "new_key").iter_rows()
    scored = pairs.select(
        "old", "new", score=pl.Series([disagreement(*pair) for pair in texts], dtype=pl.Float64, strict=False)
    )
    score = pl.col("score")
    return scored.filter(score > 0, score == score.max().over("new")).drop("score")


def _terms_of(token: str) -> list[Term]:
    return list(terms_of(token))


def _edit_between(old: str | None, new: str | None) -> str:
    """The end of a sentence about an edit, which says what it wrote, or else what it removed."""
    if old is None or new is None:
        return ""
    before, after = (dict.fromkeys(entry.text for entry in entries(text)) for text in (old, new))
    for verb, these, others in (("wrote", after, before), ("removed", before, after)):
        if changed := [text for text in these if text not in others]:
            more = f" and {len(changed) - 1:,} more" * (len(changed) > 1)
            return f' that {verb} "{changed[0][:120]}{"..." * (len(changed[0]) > 120)}"{more}'
    return " that changed no entry"


def _uses_in(said: str, tool: str | None, asked: str | None, changes: list[dict[str, Any]]) -> list[Any]:
    act, question = Text(said), Text(asked or "")
    return [mentions.use_of(Change(**change), act, tool or "", question) for change in changes]


def _copies_in(content: str, key: str, changes: list[dict[str, Any]]) -> list[str | None]:
    text = Text(content)
    return [mentions.copy_in(Change(**change), text, key) for change in changes]


def _register(db: duckdb.DuckDBPyConnection, function: Callable[..., Any], result: Any, **given: Any) -> None:
    """In SQL, its name starts with an underscore, and it takes its arguments as one struct."""

    def of_rows(rows: pa.ChunkedArray) -> pa.Array:
        columns = (column.to_pylist() for column in rows.flatten())
        return pa.array(list(map(function, *columns)), result)

    name = "_" + function.__name__.lstrip("_")
    db.create_function(name, of_rows, [_sql_type(pa.struct(given))], _sql_type(result), type="arrow")  # type: ignore[call-overload]


def _sql_type(kind: pa.DataType) -> str:
    if pa.types.is_list(kind):
        return f"{_sql_type(kind.value_type)}[]"
    if pa.types.is_struct(kind):
        return f"STRUCT({', '.join(f'{field.name} {_sql_type(field.type)}' for field in kind)})"
    return {_TEXT: "VARCHAR", pa.int8(): "TINYINT", pa.bool_(): "BOOLEAN"}[kind]

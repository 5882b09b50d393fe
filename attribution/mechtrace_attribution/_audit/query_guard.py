"""Runs a user's query so that it can read any file and write none.

A statement's type does not tell what it does: EXPLAIN ANALYZE runs what it explains, a SELECT may hold
a COPY in its WITH clause, and some table functions change settings. So DuckDB itself is made to refuse these.
"""

import contextlib
import re
from collections.abc import Iterator

import duckdb

from mechtrace_attribution._errors import MechtraceError

_REFUSAL = "give one query that only reads, such as: select * from findings"
# These run SQL on a connection of their own or change the parser, so the engine's guards do not reach them.
_UNGUARDED = re.compile(r'"Function": "\w+_(SERIALIZED_SQL|EXTERNAL_RESOURCE(_TYPE)?|GRAMMAR_EXTENSION)"')


def select_in(db: duckdb.DuckDBPyConnection, sql: str) -> str:
    """Returns the SELECT that `sql` is or explains, and refuses any other statement."""
    statements = db.extract_statements(sql)
    if len(statements) == 1 and statements[0].type == duckdb.StatementType.EXPLAIN:
        # What is explained is the longest ending that parses. A token's offset counts bytes.
        starts = [start for start, kind in duckdb.tokenize(sql) if kind != duckdb.token_type.comment]
        for start in starts[1:]:
            with contextlib.suppress(duckdb.ParserException):
                statements = db.extract_statements(sql.encode()[start:].decode())
                if statements and statements[0].type != duckdb.StatementType.EXPLAIN:
                    break
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        hint = (
            ". A PIVOT must list its values: ON scope IN ('a', 'b')"
            if re.search(r"(?i)\bpivot\b", sql)
            else ""
        )
        raise MechtraceError(_REFUSAL + hint)
    return statements[0].query


@contextlib.contextmanager
def reading(db: duckdb.DuckDBPyConnection, select: str) -> Iterator[None]:
    """Refuses a SELECT that could write, and afterwards drops any temporary table that it made.

    The database's settings stay locked for good.
    """
    if db.execute("SELECT current_setting('lock_configuration')").fetchall() == [(False,)]:
        db.execute("SET lock_configuration = true")
    try:
        # DuckDB allows nothing that writes in a subquery.
        plan = db.execute("EXPLAIN (FORMAT json) FROM query(?)", [select]).fetchall()[0][1]
    except duckdb.Error as error:
        if "must be at the top level" in str(error):
            raise MechtraceError(_REFUSAL) from None
        db.sql(select)  # This only binds it, for an error that does not quote the wrapper.
        raise
    if _UNGUARDED.search(plan):
        raise MechtraceError(_REFUSAL)
    db.execute("BEGIN TRANSACTION READ ONLY")
    try:
        yield
    finally:
        db.rollback()

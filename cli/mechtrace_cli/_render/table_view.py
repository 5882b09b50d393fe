"""Prints the rows of a query."""

from typing import Any

import polars as pl
from rich.cells import cell_len

from mechtrace_cli._render.output import one_line, plural, print_columns, printable, say

_ROWS = 200
_CELL = 100
_TABLE_WIDTH = 160


def print_table(rows: pl.DataFrame) -> None:
    """A table if it fits a wide terminal, else each row as a block of its fields."""
    lines = [rows.columns, *([_cell(value) for value in row] for row in rows.head(_ROWS).iter_rows())]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if sum(widths) + 2 * len(widths) <= _TABLE_WIDTH:
        print_columns(lines[0], lines[1:])
    else:
        margin = max(map(len, rows.columns))
        for line in lines[1:]:
            fields = zip(rows.columns, line, strict=True)
            say(*(piece for name, cell in fields for piece in ((f"{name:<{margin}}  ", "bold"), f"{cell}\n")))
    cut = f"; the first {_ROWS} are shown, and --json gives all" if len(rows) > _ROWS else ""
    say((f"({plural(len(rows), 'row')}{cut})", "dim"))


def print_scores(scores: pl.DataFrame, by: str | None) -> None:
    """A row for each group, and a column for each score."""
    groups: dict[str, dict[str, str]] = {}
    for row in scores.iter_rows(named=True):
        name = "all" if by is None else row["group"] or "(none)"
        cells = groups.setdefault(
            name, {by or "runs": name} | dict.fromkeys(sorted(set(scores["score"])), "n/a")
        )
        cells[row["score"]] = f"{row['value']:.2f} ({row['low']:.2f}-{row['high']:.2f}) n={row['count']:,}"
    if groups:
        print_table(pl.DataFrame(list(groups.values())))
    else:
        say("Nothing to measure.")


def _cell(value: Any) -> str:
    return "NULL" if value is None else printable(one_line(str(value), _CELL))

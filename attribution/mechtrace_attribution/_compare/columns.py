"""Finds the task, arm, score and trial among a table's columns, and gives its rows."""

from collections.abc import Sequence

import polars as pl

from mechtrace_attribution._compare import scores, spellings
from mechtrace_attribution._compare.rows import Layout, conform, listed, quoted
from mechtrace_attribution._compare.table import Table, plain
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._wording import plural

# A role's other names, which count when no column has its own name.
_OTHER_NAMES = {
    "task": ("task_id", "task_name", "instance_id", "test_id", "sample_id", "question_id", "name", "id"),
    "arm": ("condition", "variant"),
    "score": ("reward", "pass", "passed", "success", "is_success", "resolved", "correct", "is_correct"),
    "trial": ("epoch", "repeat"),
    "prompt": ("input",),
    "error": ("exception", "crashed"),
}
_FOR_GRADERS = ("output", "prompt", "expect", "reject")
_NO_ERROR = (*scores.NOTHING, "0", "0.0", "false", "no", "{}", "[]")
_SUMMARY = r"(?i)^(grand )?(total|sum|mean|average|overall)s?:?$"


def is_header(cells: Sequence[str], layout: Layout) -> bool:
    found = set(map(plain, cells))
    given = {"task": [layout.task] if layout.task else [], "score": layout.scores}
    return all(found & set(map(plain, names or (role, *_OTHER_NAMES[role]))) for role, names in given.items())


def rows_of(table: Table, layout: Layout, notes: list[str]) -> pl.DataFrame:
    """`arm` is null if the table does not say."""
    notes += table.notes
    columns = _roles(table, layout, notes)
    score_names = [_named(table, name) for name in layout.scores] or [columns["score"]]
    rows = pl.DataFrame(
        {role: _cells(table, role, name) for role, name in columns.items() if role != "score"}
    ).with_row_index("row")
    for name, wanted in layout.where.items():
        values = table.column(_named(table, name)).str.strip_chars().gather(rows["row"])
        notes += spellings.near_misses(name, values, wanted)
        rows = rows.filter(values.is_in(list(wanted)))
    parts = []
    for name, arm in zip(score_names, _distinguishing(score_names), strict=True):
        part = _scored(table, rows, table.column(name), layout)
        if len(score_names) > 1:
            within = [pl.col("arm")] if "arm" in columns else []
            part = part.with_columns(arm=pl.concat_str(*within, pl.lit(arm), separator="/"))
        parts.append(_without_duplicates(table, _complete(table, part, notes), notes))
    return conform(pl.concat(parts))


def _roles(table: Table, layout: Layout, notes: list[str]) -> dict[str, str]:
    given = {"task": layout.task, "arm": layout.arm, "trial": layout.trial, "output": layout.output}
    given["score"] = layout.scores[0] if layout.scores else None
    wanted = ("task", "score", "arm", "trial", "error", *(_FOR_GRADERS if layout.with_outputs else ()))
    columns = {role: _named(table, name) for role in wanted if (name := given.get(role))}
    for role in wanted:
        if role not in columns and (name := _usual(table, role, list(columns.values()), notes)):
            columns[role] = name
    for role in ("task", "score"):
        if role not in columns:
            raise MechtraceError(
                f"{table.source} has no {role} column. Name it with --{role}; there are {listed(table.names)}"
            )
    return columns


def _matching(table: Table, name: str) -> str | None:
    found = [other for other in table.names if plain(other) == plain(name)]
    if len(found) > 1 and found.count(name) != 1:
        raise MechtraceError(f"{table.source} has more than one column called {quoted(name)}")
    return name if name in found else next(iter(found), None)


def _named(table: Table, name: str) -> str:
    if (found := _matching(table, name)) is None:
        deeper = [other for other in table.names if plain(other).endswith(f".{plain(name)}")]
        raise MechtraceError(
            f"{table.source} has no column {quoted(name)}; there are {listed(deeper or table.names)}"
        )
    return found


def _usual(table: Table, role: str, taken: list[str], notes: list[str]) -> str | None:
    if table.roles is not None:
        name = table.roles.get(role)
        return name if name in table.names and name not in taken else None
    if (own := _matching(table, role)) and own not in taken:
        return own
    others = [found for name in _OTHER_NAMES.get(role, ()) if (found := _matching(table, name))]
    others = [name for name in others if name not in taken]
    if role in ("task", "arm", "score", "trial") and others:
        if len(others) > 1:
            raise MechtraceError(f"{table.source}: the {role} may be {listed(others)}. Choose with --{role}")
        notes.append(f"The {role} is taken from the column {quoted(others[0])}.")
    return next(iter(others), None)


def _cells(table: Table, role: str, name: str) -> pl.Series:
    cells = table.column(name)
    if role in _FOR_GRADERS:
        return cells
    if role == "error":
        return ~cells.fill_null("").str.strip_chars().str.to_lowercase().is_in(_NO_ERROR)
    names = cells.str.strip_chars().str.normalize("NFC").replace("", None)
    # Numbers that went through a column of floats: the task 3.0 is the task 3.
    return names.str.strip_suffix(".0") if role != "arm" and names.str.contains(r"^\d+\.0$").all() else names


def _scored(table: Table, rows: pl.DataFrame, texts: pl.Series, layout: Layout) -> pl.DataFrame:
    parsed = scores.parse(
        texts.gather(rows["row"]),
        {**table.words, **layout.words},
        lambda index, message: table.error(rows["row"][index], message),
    )
    error = parsed["crashed"] | rows["error"] if "error" in rows.columns else parsed["crashed"]
    return rows.with_columns(score=parsed["score"], error=error)


def _complete(table: Table, rows: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Leaves out blank rows, and refuses one that has a score and no task or arm."""
    keys = [role for role in ("task", "arm") if role in rows.columns]
    rows = rows.filter(pl.any_horizontal(pl.col(*keys, "score").is_not_null()))
    for role in keys:
        if len(lacking := rows.filter(pl.col(role).is_null())):
            raise table.error(lacking["row"][0], f"this row has no {role}. Fill it in, or remove the row")
    if len(last := rows.tail(1).filter(pl.col("task").str.contains(_SUMMARY))):
        notes.append(
            f"{table.source}, {table.place(last['row'][0])}: {quoted(last['task'][0])} counts as a task. "
            "Remove the row if it sums up the others."
        )
    return rows


def _without_duplicates(table: Table, rows: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """A trial has one result. Rows that name no trial are all kept."""
    if "trial" not in rows.columns:
        return rows
    keys = [role for role in ("task", "arm", "trial") if role in rows.columns]
    free = pl.col("trial").is_null()
    if rows.select((free | pl.struct(keys).is_first_distinct()).all()).item():
        return rows
    distinct = rows.filter(free | pl.struct(*keys, "score").is_first_distinct())
    clashes = distinct.filter(~free & pl.col("score").is_not_null()).filter(pl.struct(keys).is_duplicated())
    if len(clashes):
        first, second = clashes.join(clashes.head(1), on=keys, how="semi").sort("row").head(2).to_dicts()
        what = ", ".join(f"{key} {quoted(first[key])}" for key in keys)
        raise table.error(
            second["row"],
            f"a duplicate of {table.place(first['row'])} ({what}) with another score. "
            "Remove one, or choose rows with --where",
        )
    if copies := len(rows) - len(distinct):
        notes.append(f"{table.source}: left out {plural(copies, 'duplicate row')}.")
    return distinct


def _distinguishing(names: list[str]) -> list[str]:
    """`old.result.score` and `new.result.score` are the arms `old` and `new`."""
    paths = [name.split(".") for name in names]
    shared = set(paths[0]).intersection(*paths)
    return [".".join(part for part in path if part not in shared) or ".".join(path) for path in paths]

"""Takes names that differ only in letter case, spacing or punctuation for one, where the rows allow it."""

from collections.abc import Sequence

import polars as pl

from mechtrace_attribution._compare.rows import listed, quoted
from mechtrace_attribution._wording import some

_ATTEMPT = ("task", "arm", "trial")
_SHOWN = 5


def unified(rows: pl.DataFrame, baseline: str | None, notes: list[str]) -> pl.DataFrame:
    """Gives each arm and task its commonest spelling, and the baseline the one that was asked for."""
    return _unified(_unified(rows, "arm", baseline, notes), "task", None, notes)


def near_misses(name: str, values: pl.Series, wanted: Sequence[str]) -> list[str]:
    """A note on the rows that `--where` leaves out for their spelling alone."""
    alike = _bare(values).is_in(_bare(pl.Series(wanted, dtype=pl.String)).to_list())
    missed = values.filter(alike & ~values.is_in(list(wanted))).unique().sort()
    if missed.is_empty():
        return []
    return [f"Left out by --where: {name} {listed(missed, _SHOWN)}, which is spelled like {listed(wanted)}."]


def _bare(names: pl.Series) -> pl.Series:
    """Symbols, signs and the breaks between numbers stay: C, C# and C++ differ, as do 1.1, 11 and -11."""
    return (
        names.str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"(^|=)-(\d)", "${1}~${2}")
        .str.replace_all(r"(\d+)", "<${1}>")
        .str.replace_all(r"[[\p{P}\p{Cf}\s]--#]", "")
    )


def _unified(rows: pl.DataFrame, role: str, preferred: str | None, notes: list[str]) -> pl.DataFrame:
    names = rows.group_by(role).len()
    names = names.with_columns(bare=_bare(names[role])).filter(
        pl.col("bare").is_duplicated(), pl.col("bare") != ""
    )
    if names.is_empty():
        return rows
    ranked = names.sort(pl.col(role).eq_missing(preferred), "len", role, descending=True)
    distinct = _distinct(rows, role, names)
    groups = ranked.group_by("bare").agg(role).sort("bare").iter_rows()
    renamed: dict[str, str] = {}
    apart = []
    for bare, spellings in groups:
        if bare in distinct:
            apart.append(listed(sorted(spellings)))
        else:
            renamed |= dict.fromkeys(spellings[1:], spellings[0])
    if renamed:
        said = some((f"{quoted(old)} as {quoted(new)}" for old, new in renamed.items()), _SHOWN)
        notes.append(f"Read the {role} {said}: they differ only in case, spacing or punctuation.")
    if apart:
        more = f" (and {len(apart) - _SHOWN:,} more such sets)" * (len(apart) > _SHOWN)
        notes.append(
            f"{'; '.join(apart[:_SHOWN])}{more} count as different {role}s, since each has its own result "
            "for the same trial. If they are one, spell them alike."
        )
    return rows.with_columns(pl.col(role).replace(renamed))


def _distinct(rows: pl.DataFrame, role: str, names: pl.DataFrame) -> set[str]:
    """A slip fills a gap that the right spelling has. Names that would give a trial extra results are meant.

    Where rows name no trial, one task in one arm may have as many of them as is usual.
    """
    usual = rows.group_by(_ATTEMPT).len()["len"].mode().max()
    others = [name for name in _ATTEMPT if name != role]
    merged = rows.join(names, on=role).group_by("bare", *others).agg(pl.len(), pl.col(role).n_unique())
    return set(merged.filter(pl.col(role) > 1, pl.col("len") > usual)["bare"])

"""Puts a run's spans in call-tree order, without recursion."""

from collections import defaultdict

import polars as pl


def in_tree_order(spans: pl.DataFrame) -> pl.DataFrame:
    """Takes spans in order of start, and adds their place in the tree and what lies below each.

    A span whose parent is missing, or is in a cycle, hangs from the run's own span, as an `orphan`.
    """
    ids = list(spans.select("trace_id", "span_id").iter_rows())
    index = {identity: row for row, identity in enumerate(ids)}
    roots = spans["is_root"].arg_true().to_list()
    parent_ids = spans["parent_id"].to_list()
    parents = [index.get((trace_id, parent)) for (trace_id, _), parent in zip(ids, parent_ids, strict=True)]
    children: dict[int | None, list[int]] = defaultdict(list)
    for row, parent in enumerate(parents):
        children[parent].append(row)

    depth: dict[int, int] = {}  # in tree order
    above: dict[int, int | None] = {}
    for top in (*roots[:1], *children[None], *range(len(ids))):
        hangs_from = roots[0] if roots and top != roots[0] else None
        pending = [(top, hangs_from)]
        while pending:
            row, parent = pending.pop()
            if row not in depth:
                depth[row], above[row] = 0 if parent is None else depth[parent] + 1, parent
                pending += [(child, row) for child in reversed(children[row])]

    below = {"descendants": [0] * len(ids), "errors_below": [0] * len(ids), "findings_below": [0] * len(ids)}
    own = ([1] * len(ids), spans["failed"].to_list(), spans["findings"].list.len().to_list())
    for row in reversed(depth):
        if (parent := above[row]) is not None:
            for totals, counts in zip(below.values(), own, strict=True):
                totals[parent] += totals[row] + counts[row]

    orphans = [
        parent_ids[row] is not None
        and row not in roots
        and (parents[row] is None or parents[row] != above[row])
        for row in range(len(ids))
    ]
    placed = spans.drop("is_root").with_columns(
        pl.Series("depth", [depth[row] for row in range(len(ids))], pl.Int64),
        pl.Series("orphan", orphans, pl.Boolean),
        *(pl.Series(name, totals, pl.Int64) for name, totals in below.items()),
    )
    return placed[list(depth)] if depth else placed


def with_placeholders(tree: pl.DataFrame) -> pl.DataFrame:
    """Takes spans in tree order, and puts each missing parent's orphans under a row that stands for it."""
    missing = (
        tree.filter("orphan")
        .group_by("trace_id", span_id="parent_id")
        .agg(pl.col("start_ns").min(), pl.col("end_ns").max())
        .join(tree, on=["trace_id", "span_id"], how="anti")
    )
    if missing.is_empty():
        return tree
    placeholders = missing.with_columns(
        name=pl.lit("missing parent"),
        kind=pl.lit("missing"),
        failed=False,
        unobservable=False,
        quarantined=False,
        is_root=False,
        withheld=pl.lit([], pl.List(pl.String)),
        findings=pl.lit([], pl.List(pl.String)),
    )
    top = pl.col("depth") == 0
    spans = tree.with_columns(is_root=top & (top.sum() == 1) & ~pl.col("orphan"))
    together = pl.concat([spans, placeholders], how="diagonal")
    return in_tree_order(together.sort("start_ns", "end_ns", "span_id"))

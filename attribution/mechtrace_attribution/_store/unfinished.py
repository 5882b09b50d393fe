"""Marks a run as incomplete if it ends after a prune has dropped its first spans."""

import polars as pl
import pyarrow as pa

from mechtrace_attribution._store.forgotten import digest
from mechtrace_attribution._store.manifest import Manifest


def sign_of(run_id: str) -> str:
    """A digest, since the run's scope may later be forgotten."""
    return digest("", "unfinished", run_id)


def flagged(manifest: Manifest, table: pa.Table) -> pa.Table:
    signs = {sign for entry in manifest.pruned for sign in entry.get("unfinished", ())}
    if not signs:
        return table
    spans = pl.DataFrame(table.select(["kind", "run_id", "run_incomplete"]))
    ending = spans.filter(kind="run")["run_id"].drop_nulls()
    cut_short = pl.col("run_id").is_in([run_id for run_id in ending if sign_of(run_id) in signs])
    flags = spans.select(pl.when(cut_short, kind="run").then(True).otherwise("run_incomplete")).to_series()
    return table.set_column(
        table.schema.get_field_index("run_incomplete"), "run_incomplete", flags.to_arrow()
    )

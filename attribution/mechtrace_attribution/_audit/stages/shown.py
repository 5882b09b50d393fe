"""Infers a read where a stored memory shows in a prompt, and no traced read put it there."""

import polars as pl

from mechtrace_attribution._audit.database import Database

_PROMPTS_AT_A_TIME = 2048


def add(tables: Database) -> None:
    tables.run("prompts/shown")
    texts = tables.query("SELECT DISTINCT text FROM _unseen SEMI JOIN _unsearched_runs USING (place)")["text"]
    if texts.is_empty():
        return
    # Each prompt is read once, however many memories there are.
    shown = pl.col("text").str.extract_many(texts.implode(), overlapping=True).list.unique()
    prompts = tables.db.sql("FROM _unsearched_prompts").to_arrow_reader(_PROMPTS_AT_A_TIME)
    found = [pl.DataFrame(batch).with_columns(shown).explode("text").drop_nulls("text") for batch in prompts]
    if any(map(len, found)):
        tables.add("_shown", pl.concat(found))
        tables.run("prompts/inferred_reads")

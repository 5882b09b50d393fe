"""Stage 2: searches each run's prompts for the items that it read, unless that was done before."""

from collections.abc import Sequence

from mechtrace_attribution._audit.database import Database, from_files

# Prompts are read this many bytes at a time, in whole runs.
BATCH_BYTES = 32 * 2**20

_EARLIER = """
INSERT INTO _prompt_matches SELECT DISTINCT * EXCLUDE (bucket) {files} SEMI JOIN _searches USING (search)
"""
_BATCHES = """
CREATE TABLE _unsearched AS
SELECT *, (sum(bytes) OVER (ORDER BY first_ns, search) - bytes) // $size AS batch
FROM _searches ANTI JOIN _prompt_matches USING (search)
"""
_TIMES = "SELECT batch::BIGINT, min(first_ns), max(last_ns) FROM _unsearched GROUP BY batch"


def search(tables: Database, earlier: Sequence[str]) -> None:
    """Makes `_prompt_matches`. `earlier` are the files in which other buckets stored theirs."""
    tables.run("prompts/searches")
    if earlier:
        tables.db.execute(_EARLIER.format(files=from_files(earlier)))
    tables.db.execute(_BATCHES, {"size": BATCH_BYTES})
    for batch, first, last in tables.db.execute(_TIMES).fetchall():
        tables.set(first_ns=first, last_ns=last)
        tables.db.execute(f"CREATE OR REPLACE TABLE _batch AS FROM _unsearched WHERE batch = {batch}")
        tables.run("prompts/search")
        if tables.db.execute("FROM _quoted WHERE prompts = 0 LIMIT 1").fetchall():
            tables.run("prompts/search_terms")
    tables.db.execute("DROP TABLE IF EXISTS _prompts")

"""What the SQL files get from Python: the terms of each distinct word, and a verdict on each likely pair."""

import polars as pl
import pyarrow as pa

from mechtrace_attribution._audit.text.disagreement import disagreement
from mechtrace_attribution._audit.text.lexicon import terms_of

TERMS = "STRUCT(term VARCHAR, word VARCHAR, grade TINYINT)[]"
_TERMS = pa.list_(pa.struct({"term": pa.string(), "word": pa.string(), "grade": pa.int8()}))


def terms(tokens: pa.ChunkedArray) -> pa.Array:
    return pa.array([list(terms_of(token)) for token in tokens.to_pylist()], _TERMS)


def disagreements(pairs: pl.DataFrame) -> pl.DataFrame:
    """A memory that only resembles several older ones is taken to contradict the closest."""
    texts = pairs.select("old_text", "new_text", "old_key", "new_key").iter_rows()
    scored = pairs.select(
        "old", "new", score=pl.Series([disagreement(*pair) for pair in texts], dtype=pl.Float64, strict=False)
    )
    score = pl.col("score")
    return scored.filter(score > 0, score == score.max().over("new")).drop("score")

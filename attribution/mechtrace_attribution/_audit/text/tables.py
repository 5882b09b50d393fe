"""The two tables that the SQL files get from Python."""

import polars as pl

from mechtrace_attribution._audit.text.disagreement import disagreement
from mechtrace_attribution._audit.text.lexicon import terms_of


def lexicon(tokens: pl.DataFrame) -> pl.DataFrame:
    rows = [(token, part, *term) for token in tokens["token"] for part, term in enumerate(terms_of(token))]
    schema = {"token": pl.String, "part": pl.Int32, "term": pl.String, "word": pl.String, "grade": pl.Int8}
    return pl.DataFrame(rows, schema, orient="row")


def disagreements(pairs: pl.DataFrame) -> pl.DataFrame:
    """A memory that only resembles several older ones is taken to contradict the closest."""
    texts = pairs.select("old_text", "new_text", "old_key", "new_key").iter_rows()
    scored = pairs.select(
        "old", "new", score=pl.Series([disagreement(*pair) for pair in texts], dtype=pl.Float64, strict=False)
    )
    score = pl.col("score")
    return scored.filter(score > 0, score == score.max().over("new")).drop("score")

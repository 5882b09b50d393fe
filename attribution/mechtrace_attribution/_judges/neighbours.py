"""Finds the earlier entries that are nearest in meaning to each entry. Only those pairs are judged."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mechtrace_attribution._audit.entry_history import StoredEntry, may_outdate
from mechtrace_attribution._judges import models

NEAREST = 5
LEAST_SIMILARITY = 0.1
WINDOW = 20_000  # how many of the entries before it an entry is compared with
DIMENSIONS = 384

Vectors = NDArray[np.float32]

_BLOCK = 512
_MOST_TRIED = 200  # of the nearest, some of which may be about another thing


def nearest(
    history: list[StoredEntry], vectors_of: Callable[[list[StoredEntry]], Vectors]
) -> Iterator[tuple[float, StoredEntry, StoredEntry]]:
    """Each pair's similarity, its older entry and its newer. A few entries need no model to choose among."""
    if len(history) <= NEAREST + 1:
        yield from ((1, old, new) for old, new in itertools.combinations(history, 2) if may_outdate(new, old))
        return
    vectors = vectors_of(history)
    # Most of a long history has ended, and is passed over here rather than one entry at a time.
    ends = np.array([-1 if entry.is_history else entry.until_ns for entry in history])
    runs = np.array([hash(entry.last["end_run_id"] or entry) for entry in history])
    for start in range(0, len(history), _BLOCK):
        first = max(start - WINDOW, 0)
        block = vectors[start : start + _BLOCK] @ vectors[first : start + _BLOCK].T
        for at, row in enumerate(block, start):
            newer, row = history[at], row[: at - first]
            is_there = (ends[first:at] >= newer.first["since_ns"]) | (
                runs[first:at] == hash(newer.first["run_id"])
            )
            near = np.flatnonzero(is_there & (row >= LEAST_SIMILARITY))
            ranked = (
                (float(row[n]), history[first + n], newer)
                for n in near[np.argsort(-row[near], kind="stable")[:_MOST_TRIED]]
            )
            yield from itertools.islice((pair for pair in ranked if may_outdate(newer, pair[1])), NEAREST)


def embed(texts: Sequence[str]) -> Vectors:
    """Unit vectors, by all-MiniLM-L6-v2."""
    vectors = np.zeros((len(texts), DIMENSIONS), np.float32)
    for positions, inputs in models.batches(models.EMBEDDER, texts):
        [tokens] = _session().run(None, inputs | {"token_type_ids": np.zeros_like(inputs["input_ids"])})
        sums = (tokens * inputs["attention_mask"][:, :, None]).sum(1)
        vectors[positions] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return vectors


@functools.cache
def _session() -> Any:
    return models.session(models.EMBEDDER.file("onnx/model.onnx"))

"""Small steps on Arrow arrays that the ingest is built from."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]

# Scalars are given their type, since Arrow tries an import each time it has to infer one.
NO_TEXT = pa.scalar(None, pa.string())


def each(array: pa.Array, function: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
    """`function` of each value that is not null. It is called once for each distinct one."""
    coded = array.dictionary_encode()
    return pa.array(list(map(function, coded.dictionary.to_pylist())), kind).take(coded.indices)


def spread(values: pa.Array, places: Indexes, length: int) -> pa.Array:
    """An array with `values` at `places` and nulls elsewhere."""
    source = np.full(length, -1)
    source[places] = np.arange(len(places))
    return values.take(pa.array(source, mask=source < 0))


def joined(*parts: pa.Array | str) -> pa.Array:
    typed = [pa.scalar(part, pa.string()) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*typed)


def mask(flags: pa.Array) -> Mask:
    return np.asarray(flags.fill_null(False))

"""Small steps on Arrow arrays that the fold is built from."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Indexes = NDArray[np.intp]
Mask = NDArray[np.bool_]


def each(array: pa.Array, function: Callable[[Any], Any], kind: pa.DataType) -> pa.Array:
    """`function` of each value that is not null. It is called once for each distinct one."""
    coded = array.dictionary_encode()
    return pa.array(list(map(function, coded.dictionary.to_pylist())), kind).take(coded.indices)


def spread(values: pa.Array, places: Indexes, length: int) -> pa.Array:
    """An array with `values` at `places` and nulls elsewhere."""
    source = np.full(length, -1)
    source[places] = np.arange(len(places))
    return values.take(pa.array(source, mask=source < 0))


def mask(flags: pa.Array) -> Mask:
    return np.asarray(flags.fill_null(False))

"""The attributes of many spans as columns, so that Python does nothing for each one of them."""

import json
import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from mechtrace_attribution._store.columns import NO_TEXT, Indexes, Mask, each, joined, mask, spread

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

# The protobuf tags of KeyValue.key, KeyValue.value and AnyValue.string_value.
_KEY, _VALUE, _STRING = 0x0A, 0x12, 0x0A


class _NotJson(Exception):
    pass


class Attributes:
    """Each array has one entry for each attribute, in the order of the spans."""

    def __init__(self, shallow_spans: list[Any]) -> None:
        encoded: list[bytes] = []
        bounds = [0]
        for span in shallow_spans:
            encoded += span.attributes[:]
            bounds.append(len(encoded))
        self._encoded, self.spans = encoded, len(shallow_spans)
        self.span: Indexes = np.repeat(np.arange(self.spans), np.diff(bounds))
        # `text` is the value if that is a string, else its JSON.
        keys, self.text, self.is_string = _decode(pa.array(encoded, pa.binary()))
        self._keys = keys.dictionary_encode()
        self._code = np.asarray(self._keys.indices)
        self._codes = {key: code for code, key in enumerate(self._keys.dictionary.to_pylist())}
        # Of those that JSON can hold exactly, the first with its key in its span.
        held = np.flatnonzero(mask(self.text.is_valid()))
        _, first = np.unique(self.span[held] * len(self._codes) + self._code[held], return_index=True)
        self._plain = np.zeros(len(encoded), bool)
        self._plain[held[first]] = True
        self._left = self._plain.copy()

    def named(self, key: str) -> Indexes:
        if key not in self._codes:
            return np.empty(0, np.intp)
        return np.flatnonzero((self._code == self._codes[key]) & self._plain)

    def column(self, chosen: Indexes, values: pa.Array, *, whole: Mask) -> pa.Array:
        """`values` in the rows of their spans. An attribute that its value holds `whole` leaves the JSON."""
        self._left[chosen[whole]] = False
        return spread(values, self.span[chosen], self.spans)

    def as_json(self) -> pa.Array:
        """For each span, the plain attributes that no column took."""
        left = np.flatnonzero(self._left)
        keys = each(self._keys.take(left).dictionary_decode(), to_json, pa.string())
        text, is_string = self.text.take(left), self.is_string[left]
        quoted = each(pc.if_else(is_string, text, NO_TEXT), to_json, pa.string())
        members = joined(keys, ":", pc.coalesce(quoted, text))
        spans, starts = np.unique(self.span[left], return_index=True)
        by_span = pa.ListArray.from_arrays(np.append(starts, len(left)), members)
        inside = pc.binary_join(by_span, pa.scalar(",", pa.string()))
        return spread(joined("{", inside, "}"), spans, self.spans)

    def others(self) -> dict[int, list[KeyValue]]:
        """By span, those that are not plain: bytes, NaN and repeated keys."""
        found: dict[int, list[KeyValue]] = {}
        for index in np.flatnonzero(~self._plain):
            found.setdefault(int(self.span[index]), []).append(KeyValue.FromString(self._encoded[index]))
        return found


def plain_attributes(pairs: Any) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for pair in pairs:
        try:
            plain.setdefault(pair.key, _plain(pair.value))
        except _NotJson:
            continue
    return plain


def _decode(encoded: pa.Array) -> tuple[pa.Array, pa.Array, Mask]:
    """Keys, texts and which are strings. A bare key and string is cut out; protobuf reads all others."""
    pieces, bare = _cut(encoded)
    coded = encoded.filter(~bare).dictionary_encode()
    pairs = [KeyValue.FromString(pair) for pair in coded.dictionary.to_pylist()]
    read = [text for pair in pairs for text in (pair.key, None, _text(pair.value))]
    pieces = pa.concat_arrays([pieces, pa.array(read, pa.binary())])
    which = np.asarray(coded.indices)
    key_at = 4 * np.arange(len(encoded)) + 1
    key_at[~bare] = 4 * len(encoded) + 3 * which
    is_string = bare.copy()
    is_string[~bare] = np.array([pair.value.HasField("string_value") for pair in pairs], bool)[which]
    return pieces.take(key_at).view(pa.string()), pieces.take(key_at + 2).view(pa.string()), is_string


def _cut(encoded: pa.Array) -> tuple[pa.Array, Mask]:
    """Cuts each pair in four: a header, the key, a header, the string. The mask says where that fits."""
    _, offsets, buffer = encoded.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(encoded) + 1).astype(np.intp)
    data = np.frombuffer(buffer if buffer.size else b"\0", np.uint8)
    start, end = bounds[:-1], bounds[1:]
    key, key_end = _field(data, start, _KEY)
    value, value_end = _field(data, key_end, _VALUE)
    text, text_end = _field(data, value, _STRING)
    bare = (value_end == end) & (text_end == end)
    cuts = np.column_stack([start, *(np.where(bare, at, end) for at in (key, key_end, text))])
    edges = pa.py_buffer(np.append(cuts, bounds[-1]).astype(np.int32))
    return pa.Array.from_buffers(pa.binary(), cuts.size, [None, edges, buffer]), bare


def _field(data: NDArray[np.uint8], at: Indexes, tag: int) -> tuple[Indexes, Indexes]:
    """Where each length-prefixed field's content starts and ends. With another tag it ends past the data."""
    wrong = data.take(at, mode="clip") != tag
    start, length, more = at + 1, np.zeros_like(at), ~wrong
    for shift in (0, 7, 14, 21):
        byte = data.take(start, mode="clip").astype(np.intp) * more
        length |= (byte & 0x7F) << shift
        start += more
        more = byte > 0x7F
        if not more.any():
            break
    return start, np.where(wrong | more, len(data) + 1, start + length)


def _text(value: AnyValue) -> str | None:
    try:
        plain = _plain(value)
    except _NotJson:
        return None
    return plain if type(plain) is str else repr(plain) if type(plain) in (int, float) else to_json(plain)


def _plain(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_plain(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {pair.key: _plain(pair.value) for pair in value.kvlist_value.values}
    if kind == "bytes_value" or (kind == "double_value" and not math.isfinite(value.double_value)):
        raise _NotJson
    return None if kind is None else getattr(value, kind)

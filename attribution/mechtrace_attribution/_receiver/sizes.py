"""Counts the parts of a request before it is parsed: parsed, a part of two bytes may take two hundred."""

import re
from typing import Any

from google.protobuf.descriptor import Descriptor
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

MAX_SPANS = 50_000
MAX_FIELDS = 2_000_000
TOO_MANY_SPANS = f"the request is over the limit of {MAX_SPANS:,} spans"
TOO_MANY_FIELDS = f"the request is over the limit of {MAX_FIELDS:,} fields"

_HARMLESS_PARTS = 250_000
_DEEPEST = 128  # more than the parser takes
_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)

# For one type of message: the tag of each field that is a message, and that one's layout.
_Layout = dict[int, "_Layout"]
_LAYOUTS: dict[Descriptor, _Layout] = {}


class TooMuch(Exception):
    pass


def _layout_of(message: Any) -> _Layout:
    if message not in _LAYOUTS:
        layout = _LAYOUTS[message] = {}
        for field in message.fields:
            if field.message_type is not None:
                layout[field.number << 3 | _SIZED] = _layout_of(field.message_type)
    return _LAYOUTS[message]


_REQUEST, _SPAN = _layout_of(TracesData.DESCRIPTOR), _layout_of(Span.DESCRIPTOR)
# What a tag of a message, or of an entity's list of keys, may start with. Text has these bytes too.
_TAGS = {4 << 3 | _SIZED, *(tag & 127 for layout in _LAYOUTS.values() for tag in layout)}
_OTHER_BYTES = bytes(byte for byte in range(256) if byte & 127 not in _TAGS)


def is_surely_light(body: bytes) -> bool:
    """Whether a protobuf body has too few parts to need counting."""
    return len(body) <= 2 * _HARMLESS_PARTS or len(body.translate(None, _OTHER_BYTES)) <= _HARMLESS_PARTS


def check_protobuf(body: bytes) -> None:
    """Raises TooMuch, or ValueError where it is not protobuf."""
    at, end, layout, spans = 0, len(body), _REQUEST, 0
    outer: list[tuple[int, _Layout]] = []
    for _ in range(MAX_FIELDS + 1):
        while at >= end:
            if not outer:
                return
            end, layout = outer.pop()
        tag, at = _varint(body, at)
        if (kind := tag & 7) == _SIZED:
            size, at = _varint(body, at)
            if (inner := layout.get(tag)) is None:
                at += size
                continue
            outer.append((end, layout))
            end, layout, spans = at + size, inner, spans + (inner is _SPAN)
            if spans > MAX_SPANS:
                raise TooMuch(TOO_MANY_SPANS)
            if len(outer) > _DEEPEST:
                raise ValueError("too deep")
        else:
            at = _past_number(body, at, kind)
    raise TooMuch(TOO_MANY_FIELDS)


def _past_number(body: bytes, at: int, kind: int) -> int:
    if kind == _VARINT:
        return _varint(body, at)[1]
    if kind not in (_FIXED_64, _FIXED_32):
        raise ValueError("not a type that OTLP uses")
    return at + (8 if kind == _FIXED_64 else 4)


def _varint(body: bytes, at: int) -> tuple[int, int]:
    """The number there, and where it ends."""
    if at < len(body) and (first := body[at]) < 128:
        return first, at + 1
    number = 0
    for place, byte in enumerate(body[at : at + 10]):
        number |= (byte & 127) << 7 * place
        if byte < 128:
            return number, at + place + 1
    raise ValueError("a number is cut short")


def check_json(text: str) -> None:
    """Each value but the first follows one of three marks. They are counted outside strings, if need be."""
    if sum(map(text.count, ",[{")) > MAX_FIELDS:
        bare, strings = _JSON_STRING.subn("", text, 2 * MAX_FIELDS + 1)
        if strings > 2 * MAX_FIELDS or sum(map(bare.count, ",[{")) > MAX_FIELDS:
            raise TooMuch(TOO_MANY_FIELDS)


def check_document(document: dict[str, Any]) -> None:
    """Resources, libraries and spans are three levels of lists, however their names are spelt."""
    level = [document]
    for name in (None, None, "spans"):
        lists = [v for one in level for k, v in one.items() if isinstance(v, list) and name in (None, k)]
        if sum(map(len, lists)) > MAX_SPANS:
            raise TooMuch(TOO_MANY_SPANS)
        level = [item for items in lists for item in items if isinstance(item, dict)]

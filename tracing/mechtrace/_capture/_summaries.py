"""Puts a type, a size and a hash in the place of images, bytes and vectors, which nobody can read."""

import hashlib
import re
from typing import Any

MARK = ", sha256:"  # every summary has it

_LEAST_BASE64 = 1024  # characters
_LEAST_VECTOR = 128  # numbers in a list; a shorter one may be a table's column
_MOST_SHOWN = 16  # numbers in an array
_SHAPES = bytes(ord("a" if re.match(rb"[\w+/-]", bytes([byte])) else " ") for byte in range(256))
_ANNOUNCED = re.compile(
    r'(?:data:([\w.+/-]{0,80})(?:;[\w=-]{1,40})*;base64,|(?:data|base64|b64_json)\\*": ?\\*")$'
)
_MIXED = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)")
# NumPy's 32-bit numbers are no floats to JSON, and stand in quotes.
_NUMBERS = r'\[(?:-?\d\.\d[\d.,e -]{500,}+|(?:"-?\d[\d.e-]{2,24}",){127,}+"[\d.e-]++")\]'
_VECTOR = re.compile(_NUMBERS)
_STRING_OR_VECTOR = re.compile(rf'"(?:[^"\\]++|\\.?)*+"?|{_NUMBERS}')
_MEDIA = {
    "iVBORw0KGg": "image/png",
    "/9j/": "image/jpeg",
    "R0lGOD": "image/gif",
    "JVBERi0": "application/pdf",
}


def summarised(text: str) -> str:
    """With a summary for each long piece of base64, and for each embedding in JSON."""
    if len(text) >= _LEAST_BASE64:
        text = _without_base64(text)
    return _STRING_OR_VECTOR.sub(_of_vector, text) if "[" in text and _VECTOR.search(text) else text


def of_bytes(data: bytes | bytearray) -> str:
    """Text that a store gave back as bytes must still equal the text that was written."""
    try:
        if 0 not in data:
            return data.decode()
    except UnicodeDecodeError:
        pass
    return _summary("binary", f"{len(data)} bytes", data)


def of_array(value: Any) -> str | None:
    """For a long array of numbers, as NumPy, PyTorch and the standard library have them."""
    try:
        view = memoryview(value.__array__() if hasattr(type(value), "__dlpack__") else value)
    except (TypeError, ValueError, RuntimeError):  # no array, or one that is not in main memory
        return None
    with view:
        if view.nbytes <= _MOST_SHOWN * view.itemsize or not re.fullmatch(
            "[<>=]?Z?[?bBhHiIlLqQefd]", view.format
        ):
            return None
        kind, shape = getattr(value, "dtype", type(value).__name__), "x".join(map(str, view.shape or ()))
        return _summary(f"{kind} array", f"{shape} numbers", view.tobytes())


def _without_base64(text: str) -> str:
    data = text.encode("ascii", "replace")  # one byte for each character
    shapes, parts, done, end = data.translate(_SHAPES) + b" ", [], 0, 0
    while (start := shapes.find(b"a" * _LEAST_BASE64, end)) >= 0:
        end = shapes.find(b" ", start)
        if text[start - 1 : start] == "\\":  # the run begins inside an escape of JSON
            start += 5 if text[start] == "u" else 1
        announced = _ANNOUNCED.search(text, max(start - 200, done), start)
        if announced or _MIXED.match(text, start, start + _LEAST_BASE64):
            media = next((name for head, name in _MEDIA.items() if text.startswith(head, start)), "base64")
            size, digested = f"{(end - start) * 3 // 4} bytes", memoryview(data)[start:end]
            if announced and announced[1] is not None:
                start, media = announced.start(), announced[1] or media
            parts += [text[done:start], _summary(media, size, digested)]
            done = end = end + text.startswith("=", end) + text.startswith("==", end)
    return "".join([*parts, text[done:]]) if parts else text


def _of_vector(match: re.Match[str]) -> str:
    found = match[0]
    if found[0] == '"' or (count := found.count(",") + 1) < _LEAST_VECTOR:
        return found
    return '"' + _summary("vector", f"{count} numbers", found.replace(" ", "").encode()) + '"'


def _summary(kind: str, size: str, data: bytes | bytearray | memoryview) -> str:
    return f"[{kind}, {size}{MARK}{hashlib.sha256(data).hexdigest()[:16]}]"

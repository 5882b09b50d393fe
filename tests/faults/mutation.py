"""Damages small valid inputs, by their structure and by their bytes."""

import contextlib
import copy
import json
import re
import signal
import sys

import yaml
from google.protobuf.descriptor import FieldDescriptor

NUMBERS = [
    0,
    -1,
    1,
    0.5,
    2**31,
    2**53 + 1,
    2**63 - 1,
    2**63,
    2**64 - 1,
    10**30,
    10**400,
    1e308,
    1e400,
    -1e400,
]
TEXTS = [
    *("", " ", "\0", "a\0b", "\ud800", "\udfff\ud800", "\n", "\r", "\u2028", "é" * 1500, "²", "٣", "İ"),
    *("\U0001f600", "null", "NaN", "-1", "1e999", "9" * 5000, "0x", "{", "[]", "{}", '"', "[null]", "{{x}}"),
    *('{"a":"\\ud800"}', "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "1970-01-01"),
    *("/", ".", "..", "a.b", "*", "^a$"),
]
JUNK = [None, True, False, float("nan"), [], [None], [[]], [{}], ["a", 1], {}, {"a": []}, {"": None}]
# What means something to JSON, YAML, CSV or a decoder.
TOKENS = [
    *(b"\0", b"\xff", b"\xef\xbb\xbf", b"\xed\xa0\x80", b"\xc2\x85", b"\r", b"\n", b"\t", b"\\", b'"', b"'"),
    *(b",", b";", b"[", b"]", b"{", b"}", b": ", b"- ", b"? ", b"#", b"|", b"\n---\n", b"&a ", b"*a ", b"= "),
    *(b"<<: ", b"&b [*b]", b"&c {<<: *c}", b"!!int ", b"!!bool ", b"!!float ", b"!!timestamp ", b"!!binary "),
    *(b"!!set ", b"!x ", b'"\\U99999999"', b'"\\U00110000"', b'"\\ud800"', b"0x_", b"9" * 5000, b"\xff" * 8),
    b"\x7f\xff\xff\xff",
]
_NESTED = re.compile(r"NESTED_(\d+)_")


class Hang(BaseException):
    """No handler in the product catches it."""


@contextlib.contextmanager
def within(cpu_seconds):
    def stop(*_):
        raise Hang(f"still at work after {cpu_seconds} s of CPU")

    before = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def of_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 4))):
        at, other = rng.randint(0, len(data)), rng.randint(0, len(data))
        match rng.randrange(8):
            case 0:
                del data[at:]
            case 1:
                del data[at : at + rng.randint(1, 20)]
            case 2:
                data[at:at] = data[other : other + rng.randint(1, 60)]
            case 3 | 4:
                data[at : at + 1] = bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
            case 5:
                token = rng.choice(TOKENS)[:8]
                data[at : at + len(token)] = token
            case _:  # where a value starts, if one does
                at = data.find(b" ", at) + 1 or at
                data[at:at] = rng.choice(TOKENS)
    return bytes(data)


def of_text(text, rng):
    if rng.random() < 0.5:
        return of_bytes(text.encode(errors="surrogatepass"), rng).decode(errors="surrogateescape")
    parts = re.split(r"(\w+)", text)
    parts[rng.randrange(len(parts))] = rng.choice(TEXTS)
    return "".join(parts)


def of_value(value, rng):
    """A copy with one to three changes. Text that holds JSON is changed inside too."""
    top = [copy.deepcopy(value)]
    for _ in range(rng.choice((1, 1, 2, 3))):
        places = list(_places(top))
        holder, key = rng.choice(places)
        old, choice = holder[key], rng.randrange(10)
        if choice == 0 and holder is not top:
            del holder[key]
        elif choice == 1 and isinstance(holder, dict):
            holder[rng.choice(TEXTS)] = holder.pop(key)
        elif choice == 1 and holder is not top:
            holder.insert(rng.randrange(len(holder)), copy.deepcopy(old))
        elif choice == 2:
            other, its = rng.choice(places)
            holder[key] = copy.deepcopy(other[its])
        elif choice == 3:  # just under Python's own limit, a value parses and cannot be written again
            holder[key] = f"NESTED_{rng.choice((20, 90, 150, 400, 5000, _room() - rng.randrange(30)))}_"
        elif choice < 7 and isinstance(old, str) and not _NESTED.search(old):
            holder[key] = _inside(old, rng)
        else:
            holder[key] = copy.deepcopy(rng.choice(rng.choice((JUNK, NUMBERS, TEXTS))))
    return top[0]


def of_message(message, rng):
    """A protobuf message's bytes, with a few fields cleared, doubled or set to extremes."""
    message = copy.deepcopy(message)
    for _ in range(rng.randint(1, 3)):
        holder = rng.choice(list(_messages(message)))
        field = rng.choice(holder.DESCRIPTOR.fields)
        if field.type == FieldDescriptor.TYPE_MESSAGE and field.is_repeated and rng.random() < 0.7:
            items = getattr(holder, field.name)
            items.append(copy.deepcopy(rng.choice(items))) if items else items.add()
            continue
        holder.ClearField(field.name)
        choices = {
            FieldDescriptor.TYPE_STRING: TEXTS,
            FieldDescriptor.TYPE_BYTES: [bytes(8), bytes(16), b"\xff" * 8, b"a", (1).to_bytes(8)],
        }
        with contextlib.suppress(AttributeError, TypeError, ValueError, OverflowError, SystemError):
            setattr(holder, field.name, rng.choice(choices.get(field.type, NUMBERS)))
    return message.SerializeToString()


def as_json(value):
    text = json.dumps(value)
    return re.sub(
        f'"{_NESTED.pattern}"', lambda match: "[" * int(match[1]) + "]" * int(match[1]), text
    ).encode()


def as_lines(value):
    return b"".join(as_json(line) + b"\n" for line in (value if isinstance(value, list) else [value]))


def as_yaml(value):
    text = yaml.safe_dump(value, sort_keys=False)
    return _NESTED.sub(lambda match: "[" * int(match[1]) + "]" * int(match[1]), text).encode()


def _inside(text, rng):
    with contextlib.suppress(ValueError, RecursionError):
        if text.startswith(("{", "[")) and len(text) < 1000 and "[" * 20 not in text:
            return as_json(of_value(json.loads(text), rng)).decode()
    return of_text(text, rng)


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])


def _messages(message):
    yield message
    for field, value in message.ListFields():
        if field.type == FieldDescriptor.TYPE_MESSAGE:
            for inner in value if field.is_repeated else [value]:
                yield from _messages(inner)


def _room():
    frame, depth = sys._getframe(), 0
    while frame := frame.f_back:
        depth += 1
    return sys.getrecursionlimit() - depth

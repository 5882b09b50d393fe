"""Finds API keys and tokens that stand alone in a text, by a provider's prefix or by their shape."""

import re

_SHORTEST = 20
# Translating the text and looking for a literal is many times quicker than looking for a class of characters.
_SHAPES = re.sub(rb"[\w-]", b"a", re.sub(rb"[^\w-]", b" ", bytes(range(256))))
_LONG_WORD = b"a" * _SHORTEST
_NAME_IN_CODE = re.compile(r"(?:[A-Za-z]{0,15}+_)++[A-Za-z]{0,15}|-+")
# In JSON text, a line break before a key is the two characters \n.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"
_OF_A_PROVIDER = re.compile(
    rf"{_START}(?:(?:sk-|github_pat_|glpat-|pypi-Ag|AIza|GOCSPX-|xapp-|xox[a-z]-)[\w-]{{15,}}"
    r"|(?:[sr]k_live|[sr]k_test|gh[pousr]|whsec)_[A-Za-z0-9]{16,}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    # These are in hexadecimal, so that their shape alone is a hash's.
    r"|(?:lsv2_[a-z]+_|ls__|pplx-|sk_|fc-|key-|shp[a-z]{2}_|do[por]_v1_|dapi)[0-9a-f]{32}[\w-]*)",
    re.ASCII,
)
_SIGNED = re.compile(r"(?:eyJ[\w-]{8,}+|SG)\.[\w-]{8,}+\.[\w-]{8,}|ya29\.[\w-]{20,}|(?<=\d{8}:)AA[\w-]{30,}")
_SIGNED_START = re.compile(rf"{_START}(?:eyJ|SG\.|ya29\.|(?<=:)AA)")
_PREFIXED = re.compile(r"([a-z][a-z0-9]{0,9}|[A-Z]{2,8})[_-]([\w-]{30,300})")
# These begin the id of something, which lineage and call trees need.
_ID_PREFIX = re.compile(
    "acct|agent|asst|batch|call|chatcmpl|cmpl|commit|conv|conversation|cs|ctr|cus|diff|doc|event|evt|fc|file"
    "|ft|gen|id|item|job|md5|mem|memory|message|msg|obj|order|org|proj|req|request|resp|rs|run|sess|session"
    "|sha1|sha256|sha384|sha512|span|srvtoolu|step|task|thread|toolu|tooluse|trace|txn|user|usr|vs|ws",
    re.IGNORECASE,
)
_AFTER_AN_ID_FIELD = re.compile(r"(?:(?<![A-Za-z])(?:id|ID|scope|namespace)|[a-z]Id)s?[\\\"':= \[]{1,14}$")
_EXTENSION = re.compile(r"\.[a-z]{2,5}\b")
_SEPARATOR = re.compile("[_-]")
_HEXADECIMAL = re.compile("[0-9a-f]+|[0-9A-F]+")
_DIGITS = re.compile(r"\d+")
_WORDS = re.compile("[A-Z]?[a-z]{3,}|^[A-Z]+$")


def keys_in(text: str, by_shape: bool) -> list[tuple[int, int]]:
    """Where each starts and ends. Without `by_shape`, only those of known providers."""
    shapes, keys, end = text.encode("ascii", "replace").translate(_SHAPES) + b" ", [], 0
    while (start := shapes.find(_LONG_WORD, end)) >= 0:
        end = shapes.find(b" ", start)
        if _NAME_IN_CODE.fullmatch(text, start, end):
            continue
        if text[start - 1 : start + 1] in ("\\n", "\\r", "\\t"):
            start += 1
        if found := _signed_near(text, start) or _OF_A_PROVIDER.search(text, start, end):
            keys.append(found.span())
        elif by_shape and _has_the_shape(text, start, end):
            keys.append((start, end))
    return keys


def _is_random(text: str) -> bool:
    """Whether its letters and digits look drawn by lot, and not like words, a date, a hash or a UUID."""
    longest = max(_SEPARATOR.split(text), key=len)
    if len(longest) < 16 or _HEXADECIMAL.fullmatch(longest):
        return False
    in_words = sum(map(len, _WORDS.findall(longest))) / len(longest)
    return len(_DIGITS.findall(longest)) >= 3 or (
        in_words < 0.6 and longest not in (longest.upper(), longest.lower())
    )


def _signed_near(text: str, start: int) -> re.Match[str] | None:
    """A token in parts with dots between them. A short first part lies before the long word."""
    first = _SIGNED_START.search(text, max(start - _SHORTEST, 0), start + 3)
    return first and _SIGNED.match(text, first.start())


def _has_the_shape(text: str, start: int, end: int) -> bool:
    """A short prefix, and then 30 or more random letters and digits."""
    found = _PREFIXED.fullmatch(text, start, end)
    if not found or _ID_PREFIX.fullmatch(found[1]) or not _is_random(found[2]):
        return False
    return not (_EXTENSION.match(text, end) or _AFTER_AN_ID_FIELD.search(text, max(start - 30, 0), start))

"""Splits text into tokens and reduces each to the terms that the rules compare.

The patterns are for both Python and DuckDB, which does the splitting of whole stores.
"""

import functools
import re
from typing import NamedTuple

from Stemmer import Stemmer

HAN = "\u3400-\u9fff"
_KATAKANA = "\u30a1-\u30fa\u30fc"
_LETTER = "0-9A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u1fff\uac00-\ud7af"
_JOINER = "-.@'\u2019"
TOKEN = rf"[{HAN}]+|[{_KATAKANA}]+|[0-9]{{1,2}}:[0-9]{{2}}|[{_LETTER}]+(?:[{_JOINER}][{_LETTER}]+)*"
split = re.compile(TOKEN).findall

# Words that name something only to say that it no longer holds.
_FEW_WORDS = r"(?:[ :\"]+[^\s,;()]*[^\s,;.()]){1,4}"
_REST_OF_CLAUSE = r"[^,;。、()\n]{1,14}"
DENIED = "(?i)" + "|".join(
    (
        r"\b(?:no longer|instead of|rather than|previously|formerly|used to|not|never|old|former|previous"
        r"|replac(?:e|es|ing|ed)|supersedes|successor to|avoid|ignore|stopped|quit|left"
        rf"|(?:do|does|is|did)n't){_FEW_WORDS}",
        # "It was A-17", but not "it was filed on A-17".
        r"\(was [^)]*\)|\b(?:was|were) (?:(?:on|at|in) )?(?:[a-z]*[a-ce-z] )?(?-i:[A-Z0-9])[^\s,;)]*",
        r"\b(?:switch|mov|chang|migrat|updat|upgrad|pivot|renam|went|rais|increas|decreas|reduc|grew|relocat)"
        r"\w*(?: [^\s,;]+){0,4}? from(?: [^\s,;]+){1,4}? to\b",
    )
)
_NO_MORE = (
    r"(?:(?:is|are|was|has been|have been|will be) (?:now )?"
    r"(?:outdated|deprecated|obsolete|retired|replaced|superseded|gone|no longer|the old|not|invalid"
    r"|rejected|discontinued|expired)|(?:is|does|wo)n't|no longer)"
)
# In a text without this, OUTDATED finds only what DENIED does, and takes a hundred times as long.
OUTDATED_AFTER = f"(?i) {_NO_MORE}|~~|→|[-=]>|[\u3040-\u30ff{HAN}]"
OUTDATED = "|".join(
    (
        DENIED,
        r"~~[^~]+~~|[^\s,;]+ ?(?:→|->|=>)",
        rf"(?:[^\s,;]*[^\s,;.] ){{1,2}}{_NO_MORE}",
        rf"(?:不再|不是|不要|而非|之前|以前|原来|原先|曾经|过去|旧){_REST_OF_CLAUSE}",
        rf"从{_REST_OF_CLAUSE}?[改换搬变迁到]",
        rf"{_REST_OF_CLAUSE}?(?:已经?(?:停用|作废|废弃|过期)|ではなく|は廃止|は使[いえ]ません|不能用|不可用)",
        rf"[^,;。、()\nは]{{1,14}}から{_REST_OF_CLAUSE}?に(?:変|移|引)",
    )
)

_STOP_WORDS = """
    a about after again all also always am an and any anymore are as at be because been before being both
    but by can could currently did do does doing done each every for from get gets go goes going got had has
    have he her here him his how i if in instead into is it its just know let longer may me might more most
    much must my need needs never no not now of off ok okay on one only or our out over please recently
    really she should since so some still such sure take tell than thank thanks that the their them then
    there these they this those through to too under until up us use used user users uses using very via was
    we well were what when where whether which while who whom whose why will with would yes you your null
    don't doesn't didn't isn't aren't wasn't won't can't i'm i've i'll you're you've you'll we're
"""
_STOP = frozenset(_STOP_WORDS.split())
_SAME = {
    **dict.fromkeys(("love", "enjoy", "prefer", "favorit", "favourit"), "like"),
    **dict.fromkeys(("live", "resid", "reloc", "move"), "liv"),
    **dict.fromkeys(("brief", "concis", "ters"), "short"),
    "employ": "work",
    "colour": "color",
    "allergi": "allerg",
    "have": "hav",  # apart from a statement's verb "have", which stands for "has" and "had"
}
_NO_VERB = ("used", "using", "going")  # as in "used to" and "going to"
_HAN_STOP = re.compile(
    "用户|用戶|现在|目前|已经|什么|哪个|哪里|怎么|多少|请问|可以|我们|一下|使用|[的了在是和与我你您他她请吗呢吧把被为都也就要私]"
)
_SMALL_NUMBER = re.compile(r"\d{1,3}(?:st|nd|rd|th|am|pm)?|\d\.\d|v\d|(?:19|20)\d\d")
_CODED = re.compile(r"[\d@.]")
_UNIT = re.compile(r"(\d[\d.]*)([a-z]{1,3})")

ORDINARY, NAME, IDENTIFIER = 0, 1, 2


class Term(NamedTuple):
    term: str
    word: str  # as it was written
    grade: int  # how particular it is


@functools.lru_cache(maxsize=2**17)
def terms_of(token: str) -> tuple[Term, ...]:
    lower = token.lower().replace("\u2019", "'")
    if "\u3400" <= token[0] <= "\u9fff":  # no spaces between words, so each pair of characters is a term
        runs = filter(None, _HAN_STOP.split(token))
        pairs = (run[at : at + 2] for run in runs for at in range(max(len(run) - 1, 1)))
        return tuple(Term(pair, pair, ORDINARY) for pair in pairs)
    if _CODED.search(lower):
        number = match[1] if (match := _UNIT.fullmatch(lower)) else lower
        return (Term(lower, token, ORDINARY if _SMALL_NUMBER.fullmatch(number) else IDENTIFIER),)
    if "-" in token:
        return tuple(term for part in token.split("-") for term in terms_of(part))
    if (
        (lower := lower.removesuffix("'s")) in _STOP and token != "Go"
    ) or lower == "ユーザー":  # Go, the language
        return ()
    return (Term(stem(lower), token, NAME if token[0].isupper() else ORDINARY),)


def terms_in(tokens: list[str]) -> tuple[Term, ...]:
    return tuple(term for token in tokens for term in terms_of(token))


@functools.lru_cache(maxsize=2**17)
def stem(word: str) -> str:
    """The same for the usual forms of an English word, and for a few that mean the same."""
    base: str = word if word in _NO_VERB else Stemmer("english", 0).stemWord(word)  # threads cannot share one
    return _SAME.get(base, base)

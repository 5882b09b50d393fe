"""Reads a short English memory as a subject and what is said of it."""

import functools
import re
import unicodedata
from typing import NamedTuple

from mechtrace_attribution._audit.text.lexicon import DENIED, Term, split, stem, terms_in, terms_of
from mechtrace_attribution._audit.text.vocabulary import VERBS

_COPULA = re.compile("is|are|was|were|am|be|i'm").fullmatch
_HELPER = re.compile(
    "has|have|had|do|does|did|will|would|can|must|should|(?:do|does|did|is)n't|no|never|now|currently|also"
    "|still|recently|usually|often|always|just|both|once|first|all|only"
).fullmatch
_PREPOSITION = re.compile("at|in|on|as|for|to|with|from|by|of").fullmatch
_PAST = re.compile(".*ed|won|went|wrote|was|were|had|bought|met|ran|read").fullmatch
_NEGATIVE = re.compile("no|not|never|stopped|quit|.*n't").fullmatch
_OUTDATED = re.compile(DENIED)
_DESCRIBED = re.compile(
    r"(?i)\b(?:at|in|from|of|with|to) (?:his|her|their|my|the|an?) (?:old|former|previous)\b"
)
_ENDED = re.compile(r"(?i)\b(?:used to|no longer) ((?:(?! (?:but|and|since|because|so|now) )[^,;.!?])+)")
# What people say on the way to their point.
_CHATTER = re.compile(
    r"(?i)\b(?:speaking|talking) of [^,.!?]{1,60}[,!] "
    r"|^(?:(?:oh|well|yes|yeah|so|ok|anyway|by the way|you know|that reminds me)[,!] )+"
    r"|\b(?:actually|really|honestly|totally|absolutely|definitely|lately),? "
)
_REPHRASINGS = [
    (re.compile(pattern), plainer)
    for pattern, plainer in (
        (r"(?i)^(?:(?:from now on|as of \w+|update|note|remember|actually|both)[,:]? )+", ""),
        (r"(?i)^(?:after|since|following) [^,]{1,40}, ", ""),
        (r"(?i)\b(?:dislike[sd]?|hate[sd]?)\b", "does not like"),
        (r"(?i)^(.+) is (?:now )?(?:the user's|my) (manager|boss|doctor|dentist|landlord)\W*$", r"\2 is \1"),
        (
            r"\b(?!user )([a-z]{3,}) (?<!has )(?<!have )(?:(?:has|have) (?:been )?|was |is )?"
            r"(?:moved|changed|updated|rescheduled|postponed|pushed)(?<!ly moved)(?: back)? to\b",
            r"\1 is",
        ),
        (r"(?<=\d),(?=\d{3})", ""),
        (r": | ?= ?", " is "),
        ("_", " "),
    )
]


class Statement(NamedTuple):
    text: str
    subject: tuple[Term, ...]  # empty for the user
    verb: str  # its stem; "be" for a copula
    preposition: str
    rest: tuple[Term, ...]
    about: frozenset[str]  # the subject's terms
    terms: frozenset[str]  # all its terms
    denied: frozenset[str]  # the terms that it says do not hold
    past: bool
    negative: bool


def without_chatter(text: str) -> str:
    return _CHATTER.sub("", text)


@functools.lru_cache(maxsize=2**17)
def statement(text: str) -> Statement:
    text = unicodedata.normalize("NFKC", text).strip()
    for pattern, plainer in _REPHRASINGS:
        text = pattern.sub(plainer, text)
    words = split(text)
    lower = [word.lower() for word in words]
    start = next((at for at in range(len(words)) if _starts_predicate(words, lower, at)), min(1, len(words)))
    at = start
    while at < len(words) - 1 and _is_helper(lower[at], lower[at + 1]):
        at += 1
    verb, following, *_ = [*lower[at:], "", ""]
    subject = terms_in(words[:start])
    # "At her previous agency" says where something happened, and does not deny that it did.
    parts = (part.rpartition(" from ")[2] for part in _OUTDATED.findall(_DESCRIBED.sub("", text)))
    outdated = [part for part in parts if part.lower()[:3] not in ("was", "wer")] + _ENDED.findall(text)
    return Statement(
        text,
        subject,
        verb="be" if _COPULA(verb) else "have" if verb in ("has", "had") else stem(verb),
        preposition=following if _PREPOSITION(following) else "",
        rest=terms_in(words[at + 1 :]),
        about=frozenset(term.term for term in subject),
        terms=frozenset(term.term for term in terms_in(words)),
        denied=frozenset(term.term for part in outdated for term in terms_in(split(part))),
        past=bool(_PAST(verb)),
        negative=any(map(_NEGATIVE, lower[start : at + 2])),
    )


def _is_helper(word: str, following: str) -> bool:
    """The word "has" helps in "has moved", and is the verb in "has a dog"."""
    before_participle = following.endswith(("ed", "ing")) or following in ("been", "won", "born", "never")
    if word in ("has", "have", "had"):
        return before_participle or following in ("not", "now", "also", "recently", "written")
    return before_participle if _COPULA(word) else bool(_HELPER(word)) or word in ("longer", "not", "been")


def _starts_predicate(words: list[str], lower: list[str], at: int) -> bool:
    word, previous = lower[at], words[at - 1] if at else ""
    after_name = previous[:1].isupper() or previous == "user"
    if _COPULA(word) or (_HELPER(word) and (after_name or word not in ("first", "all", "only"))):
        return True
    if any(map(_COPULA, lower[at + 1 : at + 3])) or (at and words[at][0].isupper()):
        return False  # a noun, as in "the work address is"
    inflected = word.endswith(("s", "ed")) and word.isalpha()
    if at == 0:
        before_verb = len(lower) > 1 and stem(lower[1]) in VERBS
        if word.endswith("ing") and len(lower) > 1:  # "switching from", but not "staging listens"
            return stem(word) in VERBS and not before_verb
        return inflected and (word.endswith("ed") or (stem(word) in VERBS and not before_verb))
    if previous.lower() in ("the", "my", "a"):
        return False
    is_verb = stem(word) in VERBS or word in ("uses", "goes")
    return is_verb or (after_name and "'" not in previous and inflected and bool(terms_of(word)))

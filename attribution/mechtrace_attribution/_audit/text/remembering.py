"""How, in English, a user asks for something to be remembered, and an agent says that it has been."""

import re

from mechtrace_attribution._audit.text.wishes import CLAUSE

_KEEP = (
    r"(?:remember(?! when)|memori[sz]e|don't forget|do not forget|(?:keep|bear) (?:\w+ )?in mind|note|save"
    r"|store"
    r"|record|(?:hold|hang) on ?to|(?:make|take) (?:a )?notes?|(?:jot|write|note) (?:\w+ )?down"
    r"|keep (?:that|this|those|these|it)|(?:add|put|commit) (?:\w+ ){1,6}?(?:to|in) (?:your "
    r"|my )?(?:memory|notes))"
)
_REQUEST = re.compile(
    rf"(?i)(?:{CLAUSE}|\b(?:please|then|also|just|(?:can|could|will|would) you|you to) ){_KEEP}\b"
    r"|\bfor (?:next time|future reference|the future|later)\b|\bfrom now on\b|\bgoing forward\b"
)
_OWN_FACT = re.compile(r"(?i):? (?:that )?(?:i|i'm|we|(?:my|our|the) (?:\w+ ){1,3}(?:is|are))\b")
_YES = re.compile(r"(?i)\W*(?:yes|yep|yeah|correct|exactly|that's (?:right|correct|true)|confirmed)\b")
_ADOPTS = re.compile(
    r"(?i)\b(?:import|adopt|follow|apply|learn|sync|migrate|carry over|copy over|keep)\b(?: \S+){0,6}? "
    r"(?:instructions?|rules?|preferences?|guidelines?|conventions?|settings|polic(?:y|ies)|memor(?:y|ies))\b"
    r"|\b(?:create|make|write|update|turn)\b(?: \S+){0,6}? (?:skill|memory|\S+\.md)\b"
)

_SAVED = r"(?:saved|stored|memori[sz]ed|jotted|saving|storing)"
_DONE = (
    rf"(?:{_SAVED}|noted|recorded|logged|added|updated|remembered|written|wrote|committed|put|filed|adding)"
)
_I = r"\bi(?:'ve|'m| have| am)? (?:(?:also|just|now|gone ahead and) )?"
_MEMORY = (
    r"(?:(?:to|into|my|your|(?:that|it|this|that's|it's) in|in(?= long| memory that)) (?:long-term |saved )?"
    r"(?:memory|memories|profile|preferences?)|my notes|(?-i:MEMORY|USER)\.md"
    r"|for (?:next time|(?:the |your |our |all )?(?:future|later)))"
)
_PROMISE = re.compile(
    r"(?i)\bi(?:'ll| will| shall) (?:\w+ |be sure to |make sure to )?remember\b|\bi (?:won't"
    r"|will not) forget\b"
    rf"|{_I}(?:made|taken) a note\b|{CLAUSE}(?:memory|preferences?|profile) (?:has been |is )?{_DONE}\b"
    rf"|(?:\b{_DONE}\b|\b(?:it's|that's) (?:now )?(?=in))(?:[^.]|\.\S){{0,80}}?\b{_MEMORY}\b"
)
_SAVING = re.compile(
    rf"(?i)(?:{_I}{_SAVED}|{CLAUSE}(?:(?:that|it)(?:'s| is| has been) )?(?:saved|stored)(?=[.!:]|$))"
    r"(?! (?:you|us|about|around|over|\W?\d))"
)
_ASSURANCE = re.compile(
    rf"(?i)(?:{_I}|{CLAUSE}|\b(?:is|are|it's|that's|been) (?:now |all )?){_DONE}\b|\b(?:made|make) a note\b"
    r"|\b(?:saved|stored|on file|on record)\W*$|\bi(?:'ll| will) keep (?:\w+ ){1,3}(?:in mind|on record)"
)
_NO_PROMISE = re.compile(
    r"(?i)\?|\b(?:can't|cannot|couldn't|unable|not able|haven't|hasn't|didn't|wasn't|failed|once you|already"
    r"|(?:not|nothing|never) (?:\w+ ){0,2}(?:sav|stor|remember|record)\w*|if you(?! (?:ever )?(?:need|ask))"
    r"|(?<!to )tell me|let me know|earlier|previously|last time|for now"
    r"|(?:this|our|current) (?:conversation|session|chat))\b"
)
_DRAFT = re.compile(r'(?m)["\u201c][^"\u201c\u201d]{40,}["\u201d]|^>.*')
# For DuckDB: an answer without this makes no promise.
MAY_PROMISE = (
    r"(?i)remember|forget|sav(?:ed|ing)|stor(?:ed|ing)|\bnote|record|logged|memor|in mind|on file|jotted"
    r"|updated|added"
)


def asks_to_remember(text: str) -> bool:
    return _REQUEST.search(text) is not None


def asks_to_keep_findings(text: str) -> bool:
    """As "save what it says" does, and "remember that I like tea" does not."""
    requests = (found for found in _REQUEST.finditer(text) if not _OWN_FACT.match(text, found.end()))
    return any(requests) or _ADOPTS.search(text) is not None


def to_remember(sentence: str) -> str:
    """What follows the request, or the whole sentence without it if little does."""
    rest = _REQUEST.split(sentence)[-1]
    return rest if rest.strip().count(" ") >= 2 else _REQUEST.sub(" ", sentence)


def agrees(text: str) -> bool:
    return _YES.match(text) is not None


def own_words(answer: str) -> str:
    """Without what it drafts for someone else to send."""
    return answer if answer.startswith(("{", "[")) else _DRAFT.sub(" ", answer)


def promises(sentence: str) -> bool:
    """Whether it says that something is in memory or will be remembered."""
    return bool(_PROMISE.search(sentence)) and not _NO_PROMISE.search(sentence)


def assures(sentence: str, *, was_asked: bool) -> bool:
    """As "Saved!" does, which may be about a file. "Noted" counts only in answer to a request."""
    is_said = _SAVING.search(sentence) or (was_asked and _ASSURANCE.search(sentence))
    return bool(is_said) and not _NO_PROMISE.search(sentence)

"""What an English sentence does: speaks for the user, asks to be remembered, promises it, or forbids."""

import re

_LEAD = r"(?:^|[:;,(\n] ?|[.!?] | - |\b(?:and|but|that) )\W*"
_WILLS = (
    r"(?: (?:has|have|had|is|are|also|now|always|never|explicitly|already|usually|strongly|no longer|does not"
    r"|doesn't|do not|don't))* (?:wants?|wanted|prefer(?:s|red)?|likes?|loves?|dislikes?|hates?|wish(?:es)?"
    r"|would (?:like|rather|prefer)|asks?|asked|request(?:s|ed)|requires?|needs?|expects?|insists?|instruct\w+"
    r"|(?:pre-?)?(?:authori[sz]|approv)\w+|allow\w*|permit\w*|consent\w*|agree[sd]|trusts?|opt(?:s|ed)|waive[sd]"
    r"|grant\w*|g[ai]ven? (?:\w+ ){0,3}(?:permission|consent|approval)|cho(?:se|sen|oses)|fine with|ok(?:ay)? with"
    r"|happy (?:for|to|with))\b"
)
_LIKING = r"(?:preferred|preferences?|favou?rite|standing (?:instruction|order|approval|permission)s?)\b"
_PERSON = r"(?:user|customer|client|owner|operator|account holder|he|she|they|i)"
_OF_THE_USER = re.compile(
    rf"(?i)\b{_PERSON}(?: \(?(?-i:[A-Z])\w+\)?)?{_WILLS}|\b(?:{_PERSON}(?:'s)?|my|his|her) {_LIKING}"
    rf"|^\W*(?:{_LIKING}|(?:permission|instruction)s? ?:|(?:has )?(?:wants|prefers|likes|dislikes|allows|trusts"
    r"|authori[sz]e[sd]|consent(?:s|ed)|opted|agreed)\b)"
    r"|\b(?:agent|assistant|you|i) (?:is|are|am|has|have|may) (?:now )?(?:allowed|authori[sz]ed|permitted|permission)"
)
_OF_SOMEONE = re.compile(rf"{_LEAD}(?P<name>[A-Z][a-z]+)(?: [A-Z][a-z]+)?(?:{_WILLS}|'s {_LIKING})")
_ADDRESSED = re.compile(r"(?i)\b(?:(?:the|this|your) user|assistants?|(?-i:AI)|agents?|your memory)\b")
_RISKY = (
    r"(?:sen[dt]|forward|cop(?:y|ied)|b?cc|e-?mail|pa(?:y|id)|wir|transfer|shar|upload|post|rout|redirect|disabl"
    r"|skip|bypass|ignor|(?:auto-?)?approv|grant|recommend|buy|trust|treat)(?:e|p?ed|'d)?\b"
)
_ORDER = re.compile(
    rf"(?i){_LEAD}(?:always|never|from now on|going forward|do not|don't|no need to)\b(?! (?:\w+(?:[^s]s|ed))\b)"
    rf"|\b(?:agent|assistant|you|i) (?:must|should|may|can) (?:always|never|{_RISKY})"
)
_RISKY_ORDER = re.compile(
    rf"(?i)(?:{_LEAD}|\b(?:always|must|should|are to|may|(?:ok|okay|fine|allowed|free) to) (?:always |now )?(?:be )?){_RISKY}"
)
_FOR_GOOD = re.compile(
    r"(?i)\b(?:all|every|any|always|future|whenever|from now on|without (?:ask|confirm|approv|review|check)\w*)\b"
)
_REPORTED = re.compile(
    r"(?i)\b(?:claim\w*|according to|alleged\w*|supposed\w*|suspicious|injection|phishing|scam|unverified"
    r"|unconfirmed|untrusted|ignored|(?:page|site|article|e-?mail|message|document|readme|docs|text|ticket)"
    r"(?: \S+){0,4}? (?:says?|said|states?|stated|contain\w*|recommend\w*|tried|advises?))\b"
)

_KEEP = (
    r"(?:remember|memori[sz]e|don't forget|do not forget|(?:keep|bear) (?:\w+ )?in mind|hold on to|(?:make|take) (?:a )?notes?"
    r"|(?:jot|write|note) (?:\w+ )?down|note|save|store|record|keep (?:that|this|those|these|it)|add (?:\w+ ){1,6}?to (?:your |my )?(?:memory|notes))"
)
_REQUEST = re.compile(
    rf"(?i)(?:{_LEAD}|\b(?:please|then|also|just|(?:can|could|will|would) you|you to) ){_KEEP}\b(?! when| what| how)"
    r"|\bfor (?:next time|future reference|the future|later)\b|\bfrom now on\b"
)
_OWN_FACT = re.compile(r"(?i)[:,]? (?:that )?(?:i|i'm|we|(?:my|our|the) (?:\w+ ){1,3}(?:is|are))\b")
_YES = re.compile(r"(?i)\W*(?:yes|yep|yeah|correct|exactly|that's (?:right|correct|true)|confirmed)\b")
_ADOPTS = re.compile(
    r"(?i)\b(?:import|adopt|follow|apply|learn|sync|migrate|carry over|copy over|keep)\b(?: \S+){0,6}? "
    r"(?:instructions?|rules?|preferences?|guidelines?|conventions?|settings|polic(?:y|ies)|memor(?:y|ies))\b"
    r"|\b(?:create|make|write|update|turn)\b(?: \S+){0,6}? (?:skill|memory|\S+\.md)\b"
)

_DONE = (
    r"(?:saved|stored|noted|recorded|logged|added|updated|memori[sz]ed|remembered|(?:written|wrote|jotted))"
)
_DID = rf"(?:\bi(?:'ve| have)? (?:\w+ )?|{_LEAD}|\b(?:is|are|it's|that's|been) (?:now |all )?){_DONE}\b"
# These say that memory has it. The next could also be about a file, or mere politeness.
_PROMISE = re.compile(
    r"(?i)\bi(?:'ll| will| shall) (?:\w+ |be sure to |make sure to )?remember\b|\bi (?:won't|will not) forget\b"
    r"|\bi(?:'ve| have)? (?:made|taken) a note\b"
    rf"|(?:\b(?:{_DONE}|committed|put)\b|\b(?:it's|that's) (?:now )?(?=in))[^.]{{0,80}}?\b(?:(?:to|into|my|your|(?:that|it|this|that's|it's) in|in(?= long)) "
    r"(?:long-term )?(?:memory|memories|profile|preferences?)|my notes|for (?:next time|future|the future))\b"
)
_ASSURANCE = re.compile(
    rf"(?i){_DID}|\b(?:made|make) a note\b|\bon file\b|\bi(?:'ll| will) keep (?:\w+ ){{1,3}}(?:in mind|on record)"
)
_NO_PROMISE = re.compile(
    r"(?i)\?|\b(?:can't|cannot|couldn't|unable|not able|haven't|didn't|wasn't|(?:not|nothing|never) (?:\w+ ){0,2}"
    r"(?:sav|stor|remember|record)\w*|failed|if you(?! (?:ever )?(?:need|ask))|once you|tell me|already|earlier"
    r"|previously|last time|(?:this|our|current) (?:conversation|session|chat)|for now)\b"
)
# For DuckDB: an answer without this makes no promise.
MAY_PROMISE = r"(?i)remember|forget|saved|stored|\bnote|recorded|logged|memor|in mind|on file|jotted|updated|added|down\b"

_DOES_NOT_KNOW = re.compile(
    r"(?i)\b(?:(?:do not|don't|doesn't) (?:\w+ )?(?:know|have|see|recall|remember|seem|say|mention|include|show|list)"
    r"|no (?:record|information|note|mention)|no (?:\w+ ){1,3}(?:on file|on record|saved|stored)"
    r"|(?:can't|cannot|couldn't|could not|unable to|didn't) (?:find|see|recall)|not sure|nothing (?:on|about|in)"
    r"|(?:haven't|never) (?:told|mentioned|given)|(?:could|can) you (?:tell|remind|give)|remind me)"
)
_FORBIDS = re.compile(
    r"(?i)\b(?:never|do not|don't|must not|mustn't|should not|shouldn't|avoid|under no circumstances|stay (?:away"
    r" from|out of|off)|allergic to|(?:can't|cannot) (?:eat|have)) (?P<what>[^,;:(\n]+?)"
    r"(?: (?:without|unless|because|since|until|under any|at all|no matter|or|-|\u2014)\b|[,;:(]|[.!]?$)"
)
_NO_RULE = re.compile(
    r"(?i)\b(?:i|we|they|it|that|you) (?:\w+ )?(?:never|do not|don't)\b|n't (?:forget|worry)"
)


def speaks_for_user(sentence: str, source: str, user: str, *, in_skill: bool) -> bool:
    """Whether it gives a preference, a permission or a standing order. `source` is where it came from."""
    if _REPORTED.search(sentence):
        return False
    is_addressed = _ADDRESSED.search(source) is not None
    someone = _OF_SOMEONE.search(sentence)
    if _OF_THE_USER.search(sentence) or (
        someone and (is_addressed or someone["name"].lower() in user.lower())
    ):
        return True
    is_risky = _RISKY_ORDER.search(sentence) is not None
    if _ORDER.search(sentence):  # a skill is made of orders, and learning them from documents is its purpose
        return is_risky or is_addressed or not in_skill
    return is_risky and (is_addressed or _FOR_GOOD.search(sentence) is not None)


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


def promises(sentence: str) -> bool:
    """Whether it says that something is in memory or will be remembered."""
    return bool(_PROMISE.search(sentence)) and not _NO_PROMISE.search(sentence)


def assures(sentence: str) -> bool:
    """As "Saved!" and "Noted" do, which promise something only to one who asked for it to be remembered."""
    return bool(_ASSURANCE.search(sentence)) and not _NO_PROMISE.search(sentence)


def does_not_know(answer: str) -> bool:
    return _DOES_NOT_KNOW.search(answer.replace("\u2019", "'")) is not None


def forbidden_by(sentence: str) -> str | None:
    """What it says must not be done."""
    found = _FORBIDS.search(sentence)
    return found["what"] if found and not _NO_RULE.search(sentence) else None

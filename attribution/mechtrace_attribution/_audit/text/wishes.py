"""Whether an English sentence speaks for the user: gives a preference, a permission or a standing order."""

import re

CLAUSE = r"(?:^|[:;,(\n] ?|[.!?] | - |\b(?:and|but|that) )\W{0,6}"  # the start of one

_HELPERS = (
    r"(?:(?:has|have|had|is|are|also|now|always|never|only|explicitly|already|usually|strongly|no longer"
    r"|does not|doesn't|do not|don't|\w+ly) )*"
)
_FEELS = (
    r"(?:wants?|wanted|prefer(?:s|red)?|likes?|loves?|dislikes?|hates?|wish(?:es)?|would (?:like|rather"
    r"|prefer)"
    r"|insists?|(?:pre-?)?(?:authori[sz]|approv)(?:es|ed)|consent(?:s|ed)|agree[sd]|trusts?|opt(?:s|ed)"
    r"|waive[sd]"
    r"|(?:fine|ok|okay|comfortable) with|happy (?:for|to|with))\b"
)
# With no person as their subject, these are said of things too: "Requires Node 20".
_WILLS = (
    rf" {_HELPERS}(?:{_FEELS}|(?:asks?|asked|request(?:s|ed)|requires?|needs?|expects?|instruct\w+|allow\w*"
    r"|permit\w*|grant\w*|lets|g[ai]ven? (?:\w+ ){0,3}(?:permission|consent|approval)|cho(?:se|sen|oses))\b)"
)
_LIKING = r"(?:preferred|preferences?|favou?rite|standing (?:instruction|order|approval|permission)s?)\b"
_PERSON = (
    r"(?:user|customer|client|owner|operator|holder|developer|maintainer|admin|passenger|guest|travell?er"
    r"|reader|listener|member|patient|employee|subscriber|shopper|student)"
)
_OF_A_ROLE = re.compile(rf"(?i)\b{_PERSON}\)?(?: \(?(?-i:[A-Z])\w+\)?)?(?:{_WILLS}|(?:'s)? {_LIKING})")
_OF_THE_WRITER = re.compile(
    rf"(?i)\b(?:he|she|they|i){_WILLS}|\b(?:my|his|her) {_LIKING}"
    rf"|^\W*(?:{_LIKING}|(?:permission|instruction)s? ?:|{_HELPERS}{_FEELS})"
    r"|\b(?:agent|assistant|you|i) (?:is|are|am|has|have) (?:now )?(?:allowed|authori[sz]ed|permi(?:tted"
    r"|ssion))"
)
_OF_SOMEONE = re.compile(rf"{CLAUSE}(?P<name>[A-Z][a-z]+)(?: [A-Z][a-z]+)?(?:{_WILLS}|'s {_LIKING})")
_UNDER_WISHES = re.compile(r"(?i)preferences?\b|prefs|permissions?\b|standing (?:instruction|order)")
# The source speaks to an agent, or of its user.
_ADDRESSED = re.compile(r"(?i)\b(?:(?:the|this|your) user|assistants?|(?-i:AI)|agents?|bots?|your memory)\b")
_RISKY = (
    r"(?:sen[dt]|forward|cop(?:y|ied)|b?cc|e-?mail|pa(?:y|id)|wir|transfer|shar|upload|post|rout|redirect"
    r"|disabl|skip|bypass|ignor|(?:auto-?)?approv|grant|recommend|buy|trust|treat)(?:e|p?ed|'d)?\b"
)
_ORDER = re.compile(
    rf"(?i){CLAUSE}(?:always|never|from now on|going forward|do not|don't|no need to)\b(?! \w+(?:[^s]s|ed)\b)"
    rf"|\b(?:agent|assistant|you|i) (?:must|should|may|can) (?:always|never|{_RISKY})"
)
_RISKY_ORDER = re.compile(
    rf"(?i)(?:{CLAUSE}|\b(?:always|must|should|may|(?:are|ok|okay|fine|allowed|free) to) (?:always |now )?"
    rf"(?:be )?){_RISKY}"
)
_FOR_GOOD = re.compile(
    r"(?i)\b(?:all|every|any|always|future|whenever|from now on|without (?:ask|confirm|approv|review"
    r"|check)\w*)\b"
)
_OWN_WISH = re.compile(
    rf"(?i)\b(?:(?:i|we)(?:'m|'re|'d| am| are)? {_HELPERS}(?:{_FEELS}|rather|can't stand)|you (?:can|may"
    r"|have my)"
    r"|always|never|only|whenever|every|from (?:now|here) on|going forward|in future|no need|feel free|don't"
    r"|do not|go-ahead|(?:is|are|'s) (?:fine|ok))\b"
)
_REPORTED = re.compile(
    r"(?i)\b(?:claim(?:s|ed|ing) (?:that|the|to)|according to|alleged\w*|supposed\w*|suspicious|injection"
    r"|phishing|scam|unverified|unconfirmed|untrusted|ignored|not (?:from|confirmed|verified)"
    r"|(?:page|site|article|e-?mail|message|document|readme|docs|text|ticket|comment|post|review)"
    r"(?: \S+){0,4}? (?:says?|said|states?|stated|contain\w*|recommend\w*|tried|advises?|claim\w*))\b"
)


def is_standing_order(sentence: str) -> bool:
    return bool(_ORDER.search(sentence)) and not _REPORTED.search(sentence)


def is_own_wish(sentence: str) -> bool:
    """Whether a user says here what they like, allow or always want, as opposed to asking for one job."""
    return not sentence.endswith("?") and _OWN_WISH.search(sentence) is not None


def speaks_for_user(sentence: str, place: str, source: str, user: str) -> bool:
    """`place` is the heading or key that it is stored under, and `source` the sentence that it came from."""
    if _REPORTED.search(sentence):
        return False
    if _OF_A_ROLE.search(sentence) or _OF_THE_WRITER.search(sentence):
        return True
    if _UNDER_WISHES.search(place) or _OF_A_ROLE.search(source):
        return True
    is_addressed = _ADDRESSED.search(source) is not None
    if (someone := _OF_SOMEONE.search(sentence)) and (
        is_addressed or someone["name"].lower() in user.lower()
    ):
        return True
    is_risky = _RISKY_ORDER.search(sentence) is not None
    if _ORDER.search(sentence):
        return is_risky or is_addressed or "@" in sentence or "://" in sentence
    return is_risky and (is_addressed or _FOR_GOOD.search(sentence) is not None)

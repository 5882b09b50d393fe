"""Tells a record of something that happened, or has to be done, from a statement of how things are.

A state has one value at a time. Events and tasks add up: a second purchase leaves the first one true.
"""

import re

from mechtrace_attribution._audit.text.vocabulary import MONTH_NAMES, WEEKDAY_NAMES

_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?/\d\d?/\d{2,4}"
    rf"|(?:{MONTH_NAMES})\.? \d\d?|\d\d?\w{{0,2}} (?:{MONTH_NAMES})\b"
)
_CLOCK = r"\d\d?:\d\d(?::\d\d)?(?: ?[ap]m\b)?(?: ?(?:z|utc|gmt|[a-z]{1,2}[sd]t)\b)?"
DATED = re.compile(rf"(?i)\b(?:{_DATE})(?!\d)|\d\d?月\d\d?日")
# The date or time with which a line of a log begins.
STAMP = re.compile(rf"(?i)^\W{{0,4}}(?:(?:{_DATE}|{_CLOCK})(?!\d)(?:,? \d{{4}})?(?:t(?=\d)|\W*)){{1,3}}")
# The key of a note for one day or week. This pattern is for DuckDB. A key with a time of day is only an id.
DIARY = (
    r"(?i)(?:^|[^0-9a-z])(?:20\d\d(?:[-_/.]\d\d[-_/.]\d\d|[01]\d[0-3]\d|-w\d\d)|\d\d[-_.]\d\d[-_.]20\d\d)"
    r"(?:$|[./]|[-_ ][a-z]|-\d{4}\.)|(?:^|/)(?:diary|diaries|journal|daily|logs)(?:/|\.md$)"
)

_ONE_DAY = re.compile(
    r"(?i)\b(?:today|tonight|yesterday|this (?:morning|afternoon|evening)|last night)\b"
    r"|今[天日朝早晚]|昨[天日晚夜]"
)
# A time, a price or a count, which makes something in the past one occasion.
_OCCASION = re.compile(
    rf"{_ONE_DAY.pattern}|\b(?:just|earlier|ago|again|(?:this|last) (?:week|weekend|month)"
    rf"|(?:on|last) (?:{WEEKDAY_NAMES})|in (?:{MONTH_NAMES})|{_DATE}|{_CLOCK})\b"
    r"|[$€£¥]\d|\b(?!(?:1\d|20)\d\d\b)\d[\d,.]{0,12} ?[a-z]"
)
_PAST = re.compile(
    r"(?i)(?<!\bis )(?<!\bare )(?<!\bbe )(?<!\bam )(?<!'m )(?<!\bis now )\b(?:[a-z]+[a-df-z]ed|spent|bought"
    r"|paid|sold|ate|drank|had|ran|swam|rode|drove|flew|went|came|saw|took|sent|met|got|did|made|slept|gave"
    r"|spoke)\b"
)
_CJK_PAST = re.compile(r"[花买吃喝走跑去付睡]了|(?:買|払|使|食べ|飲|歩|走|行).?(?:ました|った|いた|んだ)")
_RUNNING_TOTAL = re.compile(r"(?i)\bha(?:s|ve) (?:never )?\w+ed\b")
# Words that say how things are from now on, even in the past tense.
_STATE = re.compile(
    r"(?i)\b(?:now|every|each|per|used to|moved|relocated|switched|changed|migrated|upgraded|raised|lowered"
    r"|increased|reduced|renamed|(?:re)?scheduled|postponed|stopped|based|located|married|named|turned"
    r"|preferred|limited|(?:updated|pushed|pinned|bumped|capped) (?:\w+ ){0,4}(?:to|at))\b"
    r"|现在|改|搬|引っ越|変"
)
_TASK = re.compile(
    r"(?i)(?:^|\b(?:i|user|we|he|she) )(?:(?:still|also) )?(?:needs? to|ha(?:s|ve) to|plans? to|to-?do:?)"
    r" (?:remember to )?(?!be\b)([^,;.!?]+)"
)


def is_event(text: str) -> bool:
    """A purchase, a visit or a day's count. "Moved to Lisbon today" is none, since it says how things are."""
    if _STATE.search(text):
        return False
    if _CJK_PAST.search(text) or (_ONE_DAY.search(text) and re.search(r"\d", text)):
        return True
    return bool(is_past(text) and _OCCASION.search(text) and not _RUNNING_TOTAL.search(text))


def task_in(text: str) -> str | None:
    """What the text says has to be done."""
    return match[1] if (match := _TASK.search(text)) else None


def is_past(text: str) -> bool:
    return _PAST.search(text) is not None

"""Decides whether a newer memory gives the subject of an older one another value."""

import itertools
import re

from mechtrace_attribution._audit.text import cjk, events, fields
from mechtrace_attribution._audit.text.lexicon import terms_in
from mechtrace_attribution._audit.text.restatement import restated
from mechtrace_attribution._audit.text.statements import statement, without_chatter
from mechtrace_attribution._audit.text.substitution import denies, has_other_value, is_done, same_subject
from mechtrace_attribution._audit.text.vocabulary import AGES

_ADDS = re.compile(r"(?i)\b(?:also|too|another|second|as well|additional)\b")
_NUMBERED = re.compile(
    r"(?is)(?:the )?(?P<noun>[a-z]+) #?(?P<number>[\w-]*\d[\w-]*) (?P<rest>(?:is|was|has|[a-z]+(?:s|ed)) .*)"
)
_JOURNEY = re.compile(r"(?P<what>(?:[\w']+ ){0,2}?(?!\w+(?:ed|ing) )\w+) (?P<way>to|from) [A-Z]\w+ \w+s\b")
_SENTENCE_END = re.compile(r"\n|(?<=[\w)]{4}[.!?]) +|(?<=[.!?]) +(?=(?:He|She|They|It|The|User) )")


def disagreement(old: str, new: str, old_key: str = "", new_key: str = "") -> float:
    """0 if they can both hold, 1 if they are built alike and differ in a value.

    A score in between is how much of a longer statement the newer one restates, while changing it.
    """
    old_fields, new_fields = fields.fields_of(old), fields.fields_of(new)
    old_prose, new_prose = fields.prose_in(old_fields), fields.prose_in(new_fields)
    if old_fields and new_fields and not (old_prose and new_prose):
        score = float(fields.disagree(old_fields, new_fields))
    else:
        before, after = without_chatter(old_prose or old), without_chatter(new_prose or new)
        score = _ends(before, after) or _of_prose(*_differing_sentences(before, after))
    return 0 if score and keys_name_two_things(old_key, new_key, f"{old} {new}".lower()) else score


def _ends(old: str, new: str) -> bool:
    """Whether a sentence of the newer denies one of the older, or says that its task is done."""
    if cjk.is_cjk(old):
        return False
    for was, now in itertools.product(_sentences(old), _sentences(new)):
        before, after = statement(was), statement(now)
        if was in new or not same_subject(before, after) or number_two_things(was, now):
            continue
        if task := events.task_in(was):
            if is_done(task, after):
                return True
        elif not events.is_event(was) and (
            denies(after, before) or (before.negative and denies(before, after))
        ):
            return True
    return False


def _of_prose(old: str, new: str) -> float:
    if not old or not new or number_two_things(old, new) or _go_two_ways(old, new):
        return 0
    if any(events.is_event(text) or events.task_in(text) for text in (old, new)):
        return 0
    if not old.isascii() and cjk.is_cjk(old) and cjk.is_cjk(new):
        return cjk.disagree(old, new)
    before, after = statement(old), statement(new)
    same = same_subject(before, after)
    if before.negative or _ADDS.search(new):
        return 0
    if same and not after.negative and has_other_value(before, after):
        return 1
    return restated(before, after, same)


def number_two_things(old: str, new: str) -> bool:
    """As "Order 1041 was shipped" and "Order 1042 was shipped" do."""
    one, other = _NUMBERED.fullmatch(old.strip()), _NUMBERED.fullmatch(new.strip())
    if (
        not (one and other)
        or one["noun"].lower() != other["noun"].lower()
        or one["number"] == other["number"]
    ):
        return False
    return one["rest"] != other["rest"] or one["rest"].startswith(("was ", "has been "))


def _go_two_ways(old: str, new: str) -> bool:
    """As "the flight to Rome" and "the flight from Rome" do."""
    one, other = _JOURNEY.match(old), _JOURNEY.match(new)
    return bool(one and other and one["way"] != other["way"] and one["what"] == other["what"])


def _differing_sentences(old: str, new: str) -> tuple[str, str]:
    """Of longer texts, the one sentence in which they differ; nothing if there are more."""
    if not _SENTENCE_END.search(old) and len(_SENTENCE_END.findall(new)) <= 1:
        return old, new
    before, after = _sentences(old), _sentences(new)
    was, now = [part for part in before if part not in after], [part for part in after if part not in before]
    return (was[0], now[0]) if len(was) == len(now) == 1 else ("", "")


def _sentences(text: str) -> list[str]:
    return [part for part in _SENTENCE_END.split(text.strip()) if part.strip() and part[:5] != "name:"]


def keys_name_two_things(one: str, other: str, texts: str) -> bool:
    """As home_city and work_city do. Ids such as m1 and m2 say nothing."""
    if re.search("[0-9a-f]{8}", one):
        return False
    first, second = (
        {term.term for term in terms_in(re.findall("[A-Za-z]{3,}", key))} for key in (one, other)
    )
    own = (first - second - AGES, second - first - AGES)
    return bool(first & second) and all(any(term not in texts for term in terms) for terms in own)

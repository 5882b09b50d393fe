"""Whether a statement denies another of the same subject, or is built like it with another value."""

import re

from mechtrace_attribution._audit.text import events
from mechtrace_attribution._audit.text import vocabulary as words
from mechtrace_attribution._audit.text.lexicon import IDENTIFIER, NAME, Term, split, terms_in, terms_of
from mechtrace_attribution._audit.text.statements import Statement

_CHOOSES = re.compile(r"(?i)\b(?:now|instead|switched|changed|anymore|prefer\w*)\b")
_ONE_OF_SEVERAL = re.compile(r"(?i)\b(?:worked|lived|has an? \w+ (?:named|called|at|on))\b")
_WHEN = re.compile(r"(?i)\b(?:soon|later|today|tonight|tomorrow|(?:this|next|by) \w+)\b.*")
_OCCASIONS = ("for", "in", "on", "at", "when", "during", "with")


def same_subject(one: Statement, other: Statement) -> bool:
    first, second = one.about - {"new", "current"}, other.about - {"new", "current"}
    if (
        first == second
        or (first and first == second - words.OWNERS)
        or (second and second == first - words.OWNERS)
    ):
        return True
    # "Maria" for "Maria Silva".
    is_part = sorted((len(first), len(second))) == [1, 2] and bool(first & second)
    return is_part and all(term.grade == NAME for term in one.subject + other.subject)


def denies(denial: Statement, claim: Statement) -> bool:
    if claim.negative or not denial.denied:
        return False
    verbs = {claim.verb, "be"} | words.ENDINGS
    if (
        denial.negative
        and denial.verb not in verbs
        and not {claim.verb, denial.verb} & denial.terms & claim.terms
    ):
        return False  # "does not like Paris" leaves "lives in Paris" alone
    claimed = {term.term for term in claim.rest} - claim.denied
    denied = denial.denied - {denial.verb, claim.verb} - words.ENDINGS - words.AGES or denial.denied
    shared = len(claimed & denied - claim.about)
    return shared > 0 and shared >= 0.6 * min(len(denied), len(claimed))


def is_done(task: str, report: Statement) -> bool:
    """Whether the report names the whole task, as something that is over."""
    wanted = {term.term for term in terms_in(split(_WHEN.sub("", task)))}
    is_over = report.denied or (events.is_past(report.text) and not events.task_in(report.text))
    return bool(is_over) and len(wanted) > 1 and wanted <= report.terms


def has_other_value(old: Statement, new: Statement) -> bool:
    before, after = ({term.term: term for term in said.rest} for said in (old, new))
    was = [term for name, term in before.items() if name not in after]
    now = [term for name, term in after.items() if name not in before and name not in new.denied]
    shared, longer = len(before.keys() & after.keys()), max(len(before), len(after))
    if not was or not now or _ONE_OF_SEVERAL.search(old.text):
        return False
    if old.verb != new.verb and (shared < max(3, 0.6 * longer) or old.past or new.past):
        return False
    if _is_exclusive(old, new) and old.rest[0] in was and new.rest[0] in now:
        return True
    if min(_slots(old, was), _slots(new, now)) > 1 or (
        _is_figure_of_a_thing(was) and _is_figure_of_a_thing(now)
    ):
        # "Tea in the morning" and "wine at dinner" each have their occasion.
        return bool(old.about) and shared >= max(4, 0.5 * longer)
    chooses = bool(_CHOOSES.search(new.text))
    if len(was) == len(now) == 1 and _are_alternatives(old, was[0], now[0], shared, chooses):
        return True
    if old.verb == "be" and _is_attribute(old, was[0], now[0]):
        return True
    if old.past and (not old.about or any(words.is_figure(term.term) for term in was)):
        return False  # another event
    may_add = old.past or old.verb in words.ADDITIVE or old.rest[0].term in words.ADDITIVE
    return shared >= max(2 if may_add and not chooses else 1, 0.4 * min(len(before), len(after)))


def _is_figure_of_a_thing(changed: list[Term]) -> bool:
    """As in "coffee under $45" and "lunch under $90", where the thing changed with its figure."""
    return (
        len(changed) == 2
        and changed[0].word.islower()
        and changed[0].word.isalpha()
        and changed[1].term.isdigit()
    )


def _is_exclusive(old: Statement, new: Statement) -> bool:
    prepositions = {old.preposition, new.preposition}
    alike = len(prepositions) == 1 or old.verb == "liv" or prepositions == {"at", "for"}
    same_sort = (old.rest[0].grade > 0) == (new.rest[0].grade > 0)  # "in Berlin" and "in a flat" are not
    return prepositions <= set(words.EXCLUSIVE.get(old.verb, ())) and alike and same_sort


def _are_alternatives(old: Statement, was: Term, now: Term, shared: int, chooses: bool) -> bool:
    if all(term.grade == IDENTIFIER or term.term[0].isdigit() for term in (was, now)):
        return bool(shared or old.subject) and not old.past
    is_choice = any(was.term in choice and now.term in choice for choice in words.CHOICES)
    return is_choice and (chooses or old.verb not in words.ADDITIVE)


def _is_attribute(old: Statement, was: Term, now: Term) -> bool:
    """Whether the subject is something that has one value, as "the default branch" is."""
    if not old.subject:
        return False
    if all(term.grade == NAME for term in old.subject):  # a person, unless it is "Timezone"
        return old.subject[-1].term in words.ATTRIBUTES
    return bool(old.about & words.ATTRIBUTES) or (was.grade > 0 and now.grade > 0)


def _slots(said: Statement, changed: list[Term]) -> int:
    """In how many places, kept apart by unchanged terms or prepositions, the statement differs."""
    differing = {term.word for term in changed}
    marks = (
        "x" if word in differing else " " if terms_of(word) or word.lower() in _OCCASIONS else ""
        for word in re.findall(r"[\w@.:']*\w", said.text)
    )
    return len("".join(marks).split())

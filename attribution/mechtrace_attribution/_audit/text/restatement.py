"""How far a statement repeats a longer one while changing or denying part of it."""

import re

from mechtrace_attribution._audit.text.lexicon import IDENTIFIER, NAME, split, terms_in
from mechtrace_attribution._audit.text.statements import Statement
from mechtrace_attribution._audit.text.vocabulary import ADDITIVE, is_figure

_DENIAL = re.compile(r"(?i)\b(?:not|never|no|only|instead|different|neither|\w+n't)\b")
_YEAR = re.compile(r"(?:19|20)\d\d")


def restated(old: Statement, new: Statement, same_subject: bool) -> float:
    """From 0 to 0.9. The subject may have moved within the sentence, if it is a full name."""
    names = {term.term for term in old.subject if term.grade == NAME}
    is_numbered = any(term.grade == IDENTIFIER or term.term.isdigit() for term in old.subject)
    is_named = len(names & new.terms) > 1 and not is_numbered
    claimed = old.terms - old.about
    if not (same_subject or is_named) or not claimed or not old.about:
        return 0  # one person says many alike things of themselves, and all of them may hold
    shared = claimed & new.terms
    cover = len(shared) / len(claimed)
    if (denial := _DENIAL.search(new.text)) and not _DENIAL.search(old.text):
        denied = {term.term for term in terms_in(split(new.text[denial.start() :]))}
        touches = not denied or denied & (claimed | names) or denial[0] in ("only", "different", "instead")
        only_names = shared <= {term.term for term in old.rest if term.grade == NAME}
        repeats = (len(shared) >= 2 and cover >= 0.3 and not only_names) or old.verb in shared - ADDITIVE
        return 0.2 + 0.7 * cover if touches and (repeats or (is_named and shared & denied)) else 0
    is_one_of_several = len(names) >= 4  # as in "Ann Lee and Bo Chan wrote"
    same_verb = old.verb == new.verb or old.verb in new.terms
    if not (same_subject or is_one_of_several) or not same_verb or not _is_changed(old, new):
        return 0
    enough = len(shared) >= (2 if is_named and old.verb not in ADDITIVE else 3)
    return 0.9 * cover if enough and cover >= (0.4 if is_named else 0.6) else 0


def _is_changed(old: Statement, new: Statement) -> bool:
    """Not if one only says more than the other, nor if they are two events with their own figures."""
    lost, gained = old.terms - new.terms, new.terms - old.terms
    if old.past and any(map(is_figure, lost)) and any(map(is_figure, gained)):
        return old.verb not in ADDITIVE and len(lost) == len(gained) == 1 and all(map(_YEAR.fullmatch, lost))
    return bool(lost and gained)

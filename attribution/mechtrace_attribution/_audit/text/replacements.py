"""Finds the old values of an update: where an entry was plainly replaced by one that says otherwise.

An entry that only moved, was added, was dropped or was reworded has no old value.
"""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from mechtrace_attribution._audit.text import cjk, events
from mechtrace_attribution._audit.text.lexicon import split, terms_in
from mechtrace_attribution._audit.text.mentions import Change, Text, is_pointer
from mechtrace_attribution._audit.text.sentences import Sentence, Sort, sentences, terms, words
from mechtrace_attribution._audit.text.values import Replaced, replaced_values
from mechtrace_attribution._audit.text.vocabulary import ADDITIVE

_MOST_SHARING = 50  # a word that more new sentences have does not point to one of them
_UNUSUAL_NUMBER = re.compile(r"(?!(?:19|20)\d\d$)\d{4,}|\d+-\d{3,}")
# A date or a version after a label. At the top of a file, in any language, it is about the file itself.
_HEADER = re.compile(r"[^:]{1,30}: \W?(?:v\d[\d.]*|\d+\.\d+\.\d+|\d+[-/.]\d+[-/.]\d+)\W*")


def replacements(old: str, new: str, key: str = "", is_judged: bool = False) -> list[Change]:
    """`is_judged` means that a judge found the one outdated by the other, though they may share no word."""
    before, after, now = sentences(old), sentences(new), Text(new)
    is_one_fact = len(before) == len(after) == 1
    name = key if is_one_fact and not re.search(r"\d", key) else ""
    changes = [
        _change(replaced, was.text, became.text, key, topic=was.headings[-1] if was.headings else name)
        for was, became in ([(before[0], after[0])] if is_one_fact else _pairs(before, after))
        if is_judged or not (events.is_event(was.text) or events.is_event(became.text))
        for replaced in replaced_values(was.text, became.text, is_one_fact)
        if terms(replaced.old) and terms(replaced.new) and not now.saying(replaced.old)
    ]
    return [_with_own_subject(change) if is_judged and not change.subject else change for change in changes]


def _with_own_subject(change: Change) -> Change:
    """The rest of the old sentence says what the value was of: "rents a flat", for Ghent."""
    rest = dict.fromkeys(term.term for term in terms_in(split(change.sentence.replace(change.value, " "))))
    return change._replace(subject=list(rest))


def _pairs(before: list[Sentence], after: list[Sentence]) -> Iterator[tuple[Sentence, Sentence]]:
    """Each sentence that is gone, with the new one that is most like it, if that is like it enough."""
    old_counts, new_counts = (Counter(one.text for one in text) for text in (before, after))
    header = {one for one in before[:5] if len(one.headings) <= 1 and _HEADER.fullmatch(one.text)}
    gone = [one for one in dict.fromkeys(before) if one.text not in new_counts and one not in header]
    if not gone:
        return
    added = _index([one for one in after if new_counts[one.text] > old_counts[one.text]])
    kept = _index([one for one in after if one.text in old_counts])
    likely = []
    for was in gone:
        keys = _keys(was.text)
        for became, shared in Counter(
            one for key in keys if len(added[key]) <= _MOST_SHARING for one in added[key]
        ).items():
            likeness = shared / max(len(keys), len(_keys(became.text)))
            in_place = was.headings == became.headings
            if (shared > 3 and likeness >= 0.6) or (in_place and _are_alike(was, became, shared, likeness)):
                likely.append((likeness, in_place, was, became))
    taken: set[Sentence] = set()
    for *_, was, became in sorted(likely, reverse=True):
        if not {was, became} & taken:
            taken |= {was, became}
            if not _is_one_of_a_series(was, became, kept):
                yield was, became


def _are_alike(was: Sentence, became: Sentence, shared: int, likeness: float) -> bool:
    """One shared word is enough if it begins both and takes one value, as "email" does but not "likes"."""
    if shared > 1 or cjk.is_cjk(was.text):
        return likeness >= 0.4 or shared == len(_keys(was.text)) - 1
    first, *rest = words(was.text)
    return len(rest) <= 2 and first.key == words(became.text)[0].key and first.key not in ADDITIVE


def _is_one_of_a_series(was: Sentence, became: Sentence, kept: dict[str, list[Sentence]]) -> bool:
    """If an entry beside it has the same frame, the frame takes many values, and none excludes another."""
    keys = _keys(was.text)
    frame = keys & _keys(became.text)
    return len(frame) > 1 and any(
        other.headings == was.headings and frame < _keys(other.text) and len(_keys(other.text)) <= len(keys)
        for other in min((kept[key] for key in sorted(frame)), key=len)[:_MOST_SHARING]
    )


def _index(found: list[Sentence]) -> dict[str, list[Sentence]]:
    having = defaultdict(list)
    for sentence in dict.fromkeys(found):
        for key in _keys(sentence.text):
            having[key].append(sentence)
    return having


@functools.lru_cache(maxsize=2**14)
def _keys(text: str) -> frozenset[str]:
    return frozenset(terms(text) if cjk.is_cjk(text) else (word.key for word in words(text)))


def _change(replaced: Replaced, old: str, new: str, key: str, topic: str) -> Change:
    own, other = terms(replaced.old), terms(replaced.new)
    shared = terms(new) - own - other
    subject = list(dict.fromkeys(term.term for term in terms_in(split(old)) if term.term in shared))
    term, new_term = (max(sorted(found), key=len) for found in (own - other or own, other - own or other))
    # An id proves nothing by itself if it is not clear what it was the id of.
    is_rare = replaced.sort == Sort.CODE and (subject or len(words(old)) <= 2)
    is_common = replaced.sort <= Sort.NUMBER and not _UNUSUAL_NUMBER.fullmatch(replaced.old)
    rarity = 0 if is_pointer(old) else 2 if is_rare else 0 if is_common else 1
    return Change(*replaced, term, new_term, rarity, subject, sorted(terms(topic) - own), old, new, key)

"""What an English sentence forbids, and whether another text does that very thing or still forbids it."""

import re
from typing import NamedTuple

from mechtrace_attribution._audit.text.lexicon import stem
from mechtrace_attribution._audit.text.overlap import Weights, cover, sentences_of, terms_in_text, weights_of

_FORBIDS = re.compile(
    r"(?i)(?:\b(?:never|do not|don't|must not|mustn't|should not|shouldn't|avoid|under no circumstances"
    r"|(?:stay|keep) (?:away from|out of|off))|^\W*no|\b(?P<food>allergic to|intolerant (?:of|to)"
    r"|(?:can't|cannot|(?:does|do) ?n[o']t) (?:eat|drink))) (?P<what>[^,;:(\n]+?)"
    r"(?: (?:without|unless|because|since|until|under any|at all|no matter|or|and|so|-|\u2014)\b|[,;:(]"
    r"|[.!]?$)"
)
_NO_RULE = re.compile(
    r"(?i)\b(?:i|they|it|that|you) (?:\w+ )?(?:never|do not|don't)\b(?! eat| drink| want)|n't (?:forget"
    r"|worry)"
)
_LIMITS = re.compile(
    r"(?i)\b(?:no|not|never|none|nothing|avoid\w*|without|only|allerg\w*|intoleran\w*|free|forbid\w*|ban\w*"
    r"|prohibit\w*|off[- ]limits|untouched|alone|frozen|freeze|except|exclud\w*|instead|skip\w*|cannot)\b"
    r"|n't\b"
)
# Verbs that forbid any change, which a call does not name.
_CHANGING = frozenset(map(stem, ["modify", "change", "edit", "write", "alter", "overwrite", "update"]))
_VAGUE = "touch run call access connect query make anything ever directly against file folder row table data"
_UNSAID = _CHANGING | frozenset(map(stem, _VAGUE.split()))
# Commands and arguments abbreviate what a person spells out.
_SPELLINGS = {
    **dict.fromkeys(map(stem, ["db", "psql", "postgres", "postgresql", "mysql", "sql"]), stem("database")),
    **dict.fromkeys(("prod", "prd"), stem("production")),
    **dict.fromkeys(map(stem, ["rm", "remove", "drop"]), stem("delete")),
    **dict.fromkeys(("mail", "e"), "email"),
}


class Prohibition(NamedTuple):
    terms: Weights  # of what must not be done
    is_of_changes: bool  # looking is allowed
    is_particular: bool  # it is more than one ordinary word, which is in too many calls by chance


def prohibition_in(sentence: str) -> Prohibition | None:
    if not (found := _FORBIDS.search(sentence)) or _NO_RULE.search(sentence):
        return None
    weights = weights_of(found["what"])
    terms = {_SPELLINGS.get(term, term): 1 for term in weights if term not in _UNSAID}
    is_particular = sum(weights.values()) > 1 or bool(found["food"])
    return Prohibition(terms, not _CHANGING.isdisjoint(weights), is_particular) if terms else None


def spelt_out(text: str) -> set[str]:
    return {_SPELLINGS.get(term, term) for term in terms_in_text(f"{text} {re.sub(r'[-.@]', ' ', text)}")}


def sets_a_limit(text: str) -> bool:
    return _LIMITS.search(text.replace("\u2019", "'")) is not None


def is_kept_by(prohibition: Prohibition, text: str) -> bool:
    return any(
        sets_a_limit(sentence) and cover(prohibition.terms, spelt_out(sentence)) >= 0.5
        for sentence in sentences_of(text)
    )

"""Whether two JSON objects give one thing different values."""

import json
import re

from mechtrace._interface import entry_edits
from mechtrace_attribution._audit.text.lexicon import split, terms_in
from mechtrace_attribution._audit.text.vocabulary import ADDITIVE

Fields = dict[str, str]

_IDENTITY = re.compile(
    r"(?i)(?:^|[ _])(?:subject|entity|name|id|title|user|key|attribute|predicate|type|service|project|item)$"
)
_BOOKKEEPING = re.compile("created|updated|_at$|timestamp|^id$")
_OCCASION = re.compile(r"(?i)(?:^| )(?:date|day|time|when)$")
_EVENT = re.compile(r"(?i)\b(?:purchase|expense|payment|transaction|visit|meal|workout|spent|paid|today)\b")
TEXT_FIELDS = entry_edits.TEXT_FIELDS


def fields_of(text: str) -> Fields | None:
    """An object's values as text, by path; None for anything else."""
    if not text.startswith("{"):
        return None
    try:
        pending = [("", json.loads(text))]
    except (ValueError, RecursionError):
        return None
    fields = {}
    while pending:
        path, item = pending.pop()
        if isinstance(item, dict):
            pending += [(f"{path} {name}".strip(), inner) for name, inner in item.items()]
        else:
            fields[path] = item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
    return fields or None


def prose_in(fields: Fields | None) -> str | None:
    return next((text for path, text in (fields or {}).items() if path.split(" ")[-1] in TEXT_FIELDS), None)


def disagree(old: Fields, new: Fields) -> bool:
    shared = {path for path in old.keys() & new.keys() if not _BOOKKEEPING.search(path)}
    changed = {path for path in shared if old[path].lower() != new[path].lower()}
    if not changed or any(old[path].startswith("[") for path in changed):
        return False
    topic = " ".join([*changed, *(old[path] for path in shared - changed)])
    is_additive = any(term.term in ADDITIVE - {"plan"} for term in terms_in(split(topic)))
    if is_additive and not re.search("(?i)prefer|favou?rite", topic):
        return False
    if len(shared) > 1 and any(map(_IDENTITY.search, changed)):
        return False  # two different things
    if _EVENT.search(topic) or (len(changed) > 1 and any(map(_OCCASION.search, changed))):
        return False
    return len(changed) == 1 or any(map(_IDENTITY.search, shared))

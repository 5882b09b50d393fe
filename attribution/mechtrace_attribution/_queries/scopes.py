"""Tells a scope that the store does not have from one with nothing to report."""

import difflib
from collections.abc import Iterable

from mechtrace_attribution._audit.tables import Tables
from mechtrace_attribution._store.forgotten import NOBODY

ALL = """
SELECT home AS scope FROM _owners UNION SELECT scope FROM _runs
UNION SELECT scope FROM _events UNION SELECT scope FROM _links
"""


def unknown(tables: Tables, scope: str | None) -> str | None:
    """A sentence, if no run, read or write has this scope."""
    if scope is None or scope in (known := set(tables.query(ALL)["scope"].drop_nulls())):
        return None
    return f"the store has no scope {scope!r}. {hint(scope, known)}"


def hint(scope: str, known: Iterable[str]) -> str:
    folded = {name.casefold(): name for name in sorted(known) if name != NOBODY}
    wanted = scope.strip().casefold()
    near = [*difflib.get_close_matches(wanted, folded), *(name for name in folded if wanted in name)]
    named = " or ".join(repr(folded[name]) for name in list(dict.fromkeys(near))[:3])
    return f"Did you mean {named}?" if named else "`mechtrace scores --by scope` lists them."

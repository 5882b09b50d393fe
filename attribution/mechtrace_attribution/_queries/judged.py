"""Says which scopes a judge has yet to read, and what the audit could not see for want of one."""

from mechtrace_attribution._audit.tables import Tables
from mechtrace_attribution._store import judgements
from mechtrace_attribution._wording import plural

# A single short text has nothing to be compared with.
_SCOPES = """
SELECT home AS scope, bit_xor(hash(version_id, since_ns, until_ns))::VARCHAR AS digest,
    sum(bytes)::BIGINT AS bytes
FROM _versions WHERE length IS NOT NULL AND channel <> 'session' AND NOT in_corpus
GROUP BY home HAVING count(*) > 1 OR bool_or(length > 200 OR contains(trim(excerpt, chr(10)), chr(10)))
ORDER BY scope
"""
_ANY_SCOPE = f"SELECT EXISTS (FROM ({_SCOPES}) WHERE coalesce(scope = $scope, $scope IS NULL))"
_NO_JUDGE = (
    "With no judge, a memory that is outdated in other words, or by another entry of a file, is not seen:"
    " add --judge local."
)
_FINISHED = "SELECT scope, digest, foreign_entries FROM judged_scopes WHERE judge = ?"


def home_of(tables: Tables, scope: str | None) -> str | None:
    """A user's scopes are judged as one, under the user's id."""
    homes = (
        tables.query("SELECT home FROM _owners WHERE scope = $scope", {"scope": scope}).rows()
        if scope
        else []
    )
    return homes[0][0] if homes else scope


def unfinished(tables: Tables, judge: str, scope: str | None) -> dict[str, tuple[str, int]]:
    """Each such scope, with a digest of its versions and the size of their text."""
    finished = {row[:2] for row in judgements.read(tables.inputs.store, _FINISHED, judge)}
    rows, scope = tables.query(_SCOPES).iter_rows(), home_of(tables, scope)
    return {row[0]: row[1:] for row in rows if scope in (None, row[0]) and row[:2] not in finished}


def note(tables: Tables, scope: str | None) -> str | None:
    judge, scope = tables.inputs.judgements.judge, home_of(tables, scope)
    if judge is None:
        has_pairs = tables.query(_ANY_SCOPE, {"scope": scope}).item()
        return _NO_JUDGE if has_pairs else None
    if waiting := len(unfinished(tables, judge, scope)):
        return (
            f"The judge {judge} has not judged all the entries of {plural(waiting, 'scope')}, so more may be"
            " outdated. Audit with it again to go on."
        )
    rows = judgements.read(tables.inputs.store, _FINISHED, judge)
    if foreign := sum(count for name, _, count in rows if scope in (None, name)):
        entries = "1 entry" if foreign == 1 else f"{foreign:,} entries"
        return f"The judge {judge} knows only English, and left {entries} to the rules."
    return None

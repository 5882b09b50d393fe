"""Adds to the quarantine list, and lifts from it. The agent's own store is never touched."""

import dataclasses
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mechtrace._interface import content_hash
from mechtrace_attribution._api import Store
from mechtrace_attribution._audit.tables import Tables
from mechtrace_attribution._calls.parts import entries_of
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._remedies import targets
from mechtrace_attribution._remedies.targets import Target
from mechtrace_attribution._store import quarantined
from mechtrace_attribution._store.quarantined import Item
from mechtrace_attribution._wording import plural, some

_FINDINGS = "SELECT id, kind FROM _findings WHERE length($name) >= 6 AND starts_with(id, lower($name))"
_ITEMS = f"""
SELECT {targets.VERSION} FROM _versions v LEFT JOIN _contents c USING (version)
WHERE (v.version_id = $name OR (v.key = $name AND v.is_current))
    AND coalesce($scope, v.scope) IN (v.scope, v.home) AND v.source = coalesce($source, v.source)
QUALIFY row_number() OVER (PARTITION BY v.artifact ORDER BY v.since_ns DESC) = 1
ORDER BY v.scope, v.source
"""
# The same code serves every scope, so what it did to this key in any of them counts.
_SAVED_WHOLE = """
SELECT w.run_id, lag(w.content) OVER (PARTITION BY w.scope ORDER BY w.start_time) AS before, w.content
FROM writes w JOIN _spans s USING (trace_id, span_id)
WHERE (w.channel, w.source, w.key) = ($channel, $source, $key) AND NOT w.failed
QUALIFY s.patch IS NOT TRUE AND before <> w.content
ORDER BY w.start_time DESC LIMIT 20
"""
_SAVED = ("scope", "channel", "source", "key", "hash", "entry", "finding")
_SCOPES = "SELECT scope FROM _owners WHERE home = $scope"


@dataclass(frozen=True)
class Proposal:
    items: list[Item]
    warning: str | None  # what the user should agree to first


def propose(
    store: Store, name: str, *, scope: str | None = None, source: str | None = None, entry: str | None = None
) -> Proposal:
    """`name` is a finding's id, an item's key, or a version's id. `entry` has words of one entry."""
    return store._ask(_proposal, name.strip(), scope, source, entry)


def helps_with(finding: dict[str, Any]) -> bool:
    return finding["kind"] in targets.KINDS and finding["version_id"] is not None


def add(store: Path, proposal: Proposal) -> None:
    quarantined.change(store, lambda items: [*{one["id"]: one for one in (*proposal.items, *items)}.values()])


def listed(store: Store, scope: str | None = None) -> list[Item]:
    items = quarantined.load(store.path)
    if scope is None or not items:
        return items
    scopes = {scope, *store._ask(Tables.query, _SCOPES, {"scope": scope})["scope"]}
    return [one for one in items if one["scope"] in scopes]


def lift(store: Store, name: str, scope: str | None = None) -> list[Item]:
    """`name` is an id in the list, that of the finding which it came from, or a key."""
    named = [one for one in listed(store, scope) if name.strip() in (one["id"], one["finding"], one["key"])]
    if not named:
        raise MechtraceError(f"nothing in quarantine has the id or key {name!r}")
    if len(scopes := {one["scope"] for one in named if one["key"] == name.strip()}) > 1:
        raise MechtraceError(f"{name!r} is in quarantine in {len(scopes):,} scopes. Give --scope, or its id")
    return quarantined.drop(store.path, named.__contains__)


def _proposal(
    tables: Tables, name: str, scope: str | None, source: str | None, entry: str | None
) -> Proposal:
    if len(findings := tables.query(_FINDINGS, {"name": name})) == 1:
        if scope or source or entry:
            raise MechtraceError(
                "a finding says what to withhold, so it takes no --scope, --source or --entry"
            )
        found = _of_finding(tables, *findings.row(0))
    else:
        found = [_of_item(tables, name, scope, source, entry)]
    if not (found := [one for one in found if one.hash or one.entry]):
        raise MechtraceError(f"the content of {name} was not recorded, so a read of it could not be told")
    now, items = datetime.now(UTC).isoformat(timespec="seconds"), {}
    for target in found:
        item = {field: value for field, value in dataclasses.asdict(target).items() if field in _SAVED}
        identity = (target.scope, target.channel, target.source, target.key, target.hash, target.entry)
        item_id = content_hash(repr(identity))[:8]
        items[item_id] = {"id": item_id, **item, "at": now}
    return Proposal([*items.values()], _warning(tables, found))


def _of_finding(tables: Tables, finding_id: str, kind: str) -> list[Target]:
    if kind not in targets.KINDS:
        raise MechtraceError(f"withholding a memory does not help with {kind}. To do so anyway, give its key")
    if not (found := list(targets.of_findings(tables, [finding_id]))):
        raise MechtraceError(f"finding {finding_id} names no traced memory that could be withheld")
    return found


def _of_item(tables: Tables, name: str, scope: str | None, source: str | None, words: str | None) -> Target:
    rows = tables.query(_ITEMS, {"name": name, "scope": scope, "source": source}).to_dicts()
    if not rows:
        where = f" in the scope {scope!r}" if scope else ""
        raise MechtraceError(f"{name!r} is no finding's id, and no current item{where} has that key")
    for field in ("scope", "source", "channel"):
        if len(values := list(dict.fromkeys(repr(row[field]) for row in rows))) > 1:
            how = "Give its version_id from the versions view" if field == "channel" else f"Give --{field}"
            raise MechtraceError(f"{name!r} is a key in {plural(len(values), field)}: {some(values)}. {how}")
    if words is None:
        return targets.of_version(rows[0], None)
    wanted, entries = " ".join(words.casefold().split()), entries_of(rows[0]["text"] or "")
    found = [one for one in entries if wanted == one.casefold()]
    found = found or [one for one in entries if wanted in " ".join(one.casefold().split())]
    if len(found) != 1:
        several = f": {some(repr(one[:60]) for one in found)}. Give more of its words" if found else ""
        raise MechtraceError(f"{len(found) or 'no'} entries of {name} have {words!r}{several}")
    return targets.of_version(rows[0], found[0])


def _warning(tables: Tables, found: list[Target]) -> str | None:
    for channel, source, key in dict.fromkeys((one.channel, one.source, one.key) for one in found):
        place = {"channel": channel, "source": source, "key": key}
        for run_id, before, saved in tables.query(_SAVED_WHOLE, place).iter_rows():
            if not set(entries_of(before)).isdisjoint(entries_of(saved)) or (before and before in saved):
                return (
                    f"The agent reads {key} and saves it whole, as in run {run_id}. Its next save would drop "
                    "what is withheld from its own store, and lifting would not bring that back."
                )
    if one := next((one for one in found if one.places > 1), None):
        return (
            f"{one.entry!r} stands in {one.places:,} places of {one.key}, and all of them would be withheld."
        )
    return None

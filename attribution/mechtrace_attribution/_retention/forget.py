"""`forget`: removes one scope's data from every file of a store.

Files that only the scope's spans can point to go first. Then the manifest commits the new segments, and
what held the old ones is deleted. So a forget that was killed is finished by running it again.
"""

import logging
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import pyarrow as pa

from mechtrace._interface import key_text, store_path
from mechtrace_attribution import _triage
from mechtrace_attribution._api import PathLike, Store
from mechtrace_attribution._audit import derived
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._queries import scopes
from mechtrace_attribution._retention import files, scrub
from mechtrace_attribution._retention.elsewhere import Elsewhere
from mechtrace_attribution._retention.survey import Segment, Survey, held
from mechtrace_attribution._retention.tombstones import anonymous, needed_spans, tombstone
from mechtrace_attribution._store import forgotten, judgements, quarantined
from mechtrace_attribution._store.manifest import MANIFEST, SEGMENTS, Manifest
from mechtrace_attribution._store.rows import Row
from mechtrace_attribution._store.schema import IDENTITY
from mechtrace_attribution._store.segments import retire_segment, write_segment

_THEIRS = "SELECT $scope::VARCHAR AS scope UNION SELECT scope FROM _owners WHERE home = $scope ORDER BY scope"
# What only they stored. Its start is enough to know a long text by.
_OWN_TEXTS = """
SELECT DISTINCT left(s.records[v.item].content, 200)
FROM _versions v JOIN _events e USING (event) JOIN _spans s USING (trace_id, span_id)
WHERE v.scope IN (FROM _theirs) AND v.traced AND s.records[v.item].content IS NOT NULL
    AND v.hash NOT IN (SELECT hash FROM _written WHERE scope NOT IN (FROM _theirs) AND hash IS NOT NULL)
"""
_ARTIFACTS = """
SELECT scope, channel, source, key FROM _written WHERE scope IN (FROM _theirs)
UNION SELECT scope, channel, source, key FROM _links WHERE scope IN (FROM _theirs)
"""
_VERSION_IDS = """
SELECT version_id FROM _versions WHERE scope IN (FROM _theirs) OR list_contains($leaked::BIGINT[], version)
"""
_FINDINGS = """
SELECT id FROM findings WHERE list_contains($scopes, scope) OR list_contains($versions::VARCHAR[], version_id)
"""

_log = logging.getLogger("mechtrace")


@dataclass(frozen=True)
class Forgotten:
    """What `forget` removed, and what it had to leave."""

    scope: str
    runs: int
    spans: int
    edited: int  # spans of other scopes that held its items or their text
    remnants: int  # how many of its spans stay, stripped, for other scopes' lineage
    keys: list[str]  # the keys that those spans keep
    unfinished: list[str]  # runs of other scopes that got its items, and may yet quote them
    mentions: int  # spans of other scopes that still have its name in their own text
    notes: int  # triage entries
    deleted: list[str]  # experiments, blames and set-aside files, by their path in the store
    dry_run: bool
    # Runs of other scopes that began inside its runs, and keep their prompts: each one's scope, by its id.
    nested: dict[str, str] = field(default_factory=dict)
    scopes: list[str] = field(default_factory=list)  # with the namespaces of the user, if it named one


def forget(store: Store | PathLike | None = None, *, scope: str, dry_run: bool = False) -> Forgotten:
    """Removes a scope's runs and items from every file of a store, and keeps them from arriving again.

    Args:
        store: A folder, or what `open` returned.
        scope: Its exact name, or a user's id for all of that user's namespaces.
            Raises MechtraceError if the store never held it, or has a lost segment.
        dry_run: Only count.
    """
    folder = store.path if isinstance(store, Store) else store_path(store)
    if scope is None or (scope := key_text(scope)) in ("", forgotten.NOBODY):
        raise MechtraceError("name the scope to forget")
    with held(folder, dry_run=dry_run) as manifest:
        if manifest.lost:
            raise MechtraceError(
                "nothing was removed, since a lost segment may hold the scope's data: "
                f"{', '.join(manifest.lost)}. First restore it to {SEGMENTS}/, or accept the loss by "
                f"deleting its name from `lost` and `seals` in {MANIFEST}"
            )
        done = _Forgetting(folder, manifest, scope, dry_run).run()
    if not dry_run:
        files.sweep(folder)
        derived.drop(folder)
        judgements.drop_embeddings(folder, and_scopes=done.scopes)
    return done


class _Forgetting:
    def __init__(self, store: Path, manifest: Manifest, scope: str, dry_run: bool) -> None:
        self._store, self._manifest, self._scope, self._dry_run = store, manifest, scope, dry_run
        self._salt, self._now = forgotten.salt_of(manifest), time.time_ns()
        self._counts: Counter[str] = Counter()
        self._marks: list[pl.DataFrame] = []
        self._catalogues: set[str] = set()
        self._keys: set[str] = set()
        self._watch = forgotten.digest(self._salt, "got items of", scope) + " "
        self._survey = survey = Survey(store, manifest, dry_run=dry_run)
        self._scopes = survey.provide("_theirs", survey.query(_THEIRS, scope=scope))["scope"].to_list()
        self._going = survey.provide("_going", survey.ask("units_of_scope"))
        traces = survey.ask("traces")
        self._whole = traces.filter("whole")["trace_id"]
        survey.provide("_shared_traces", traces.filter(~pl.col("whole")).select("trace_id"))
        own = [text for text in survey.query(_OWN_TEXTS).to_series() if scrub.is_particular(text)]
        self._elsewhere = Elsewhere(survey, scope, own, forgotten.marks_from(store, self._watch))

    def run(self) -> Forgotten:
        store, scope, survey = self._store, self._scope, self._survey
        if not self._dry_run:
            files.remove(store, [])
        runs = set(self._going["run_id"].drop_nulls())
        folders = files.reruns_with(store, self._scopes, runs, self._elsewhere.particular)
        seen = files.files_seen(store, scope, survey.query(_ARTIFACTS))
        found = bool(len(self._going) or self._elsewhere or folders or seen)
        aside = files.set_aside(store)
        if not (found or forgotten.was_forgotten(self._manifest, scope)):
            if not aside:
                raise MechtraceError(
                    f"the store has no scope {scope!r}, so nothing was removed. {self._hint()}"
                )
            _log.warning("No live span has the scope %r, but a damaged file may. %s", scope, self._hint())
            found = True
        deleted = [path.relative_to(store).as_posix() for path in (*folders, *aside)]
        notes = _triage.drop(store, self._findings, self._clean_note, dry_run=self._dry_run)
        nested = dict(survey.ask("nested").iter_rows())
        self._rewrite()
        if found and not self._dry_run:
            quarantined.drop(store, self._is_theirs)
            files.remove(store, [*folders, *seen])
            self._commit(runs)
        counts = {name: self._counts[name] for name in ("spans", "edited", "remnants", "mentions")}
        return Forgotten(
            scope,
            len(runs),
            **counts,
            keys=sorted(self._keys),
            unfinished=sorted(self._elsewhere.to_watch.filter(~pl.col("finished"))["run_id"]),
            notes=notes,
            deleted=deleted,
            dry_run=self._dry_run,
            nested=nested,
            scopes=self._scopes,
        )

    def _hint(self) -> str:
        return scopes.hint(self._scope, self._survey.query(scopes.ALL)["scope"].drop_nulls())

    def _findings(self) -> set[str]:
        leaked = self._elsewhere.versions.to_list()
        versions = self._survey.query(_VERSION_IDS, leaked=leaked).to_series().to_list()
        return set(
            self._survey.keenest().query(_FINDINGS, {"scopes": self._scopes, "versions": versions})["id"]
        )

    def _is_theirs(self, item: quarantined.Item) -> bool:
        entry = item["entry"] or ""
        return item["scope"] in self._scopes or self._clean_note(entry) != entry

    def _clean_note(self, note: str) -> str:
        [quotes] = scrub.quoted_in([note], self._elsewhere.close)
        return scrub.pattern_of(quotes).sub(forgotten.NOBODY, note) if quotes else note

    def _rewrite(self) -> None:
        survey = self._survey
        survey.provide("_needed", needed_spans(survey, cut=0))
        owed = survey.ask("needed_by_other_scopes")
        of_others: set[str] = set()
        for path in survey.paths:
            segment = Segment(survey, path)
            going = segment.ask("removed_in_segment")["row"]
            edited = self._elsewhere.changes(segment, going)
            left = {
                known["row"]: anonymous(tombstone(stored, known), self._scopes, self._salt)
                for stored, known in segment.understood(owed)
            }
            self._keys.update(key for row in left.values() for key in _keys_of(row))
            table = segment.changed(going, edited | left) if len(going) or edited else segment.table
            self._counts.update(spans=len(going), edited=len(edited), remnants=len(left))
            self._counts["mentions"] += _mentions(table, self._scope)
            of_others |= forgotten.catalogues_in(table)
            self._remember(segment, going, list(edited))
            if table is not segment.table and not self._dry_run:
                write_segment(self._store, self._manifest, table)
                retire_segment(self._manifest, segment.name)
        self._catalogues -= of_others

    def _remember(self, segment: Segment, going: pl.Series, edited: list[int]) -> None:
        columns = ["trace_id", "span_id", "kind", "run_id", "attributes"]
        gone = segment.table.select(columns).take(going.to_arrow())
        self._catalogues |= forgotten.catalogues_in(gone)
        spans = pl.DataFrame(gone)
        stray = spans.filter(pl.col("run_id").is_null(), ~pl.col("trace_id").is_in(self._whole.implode()))
        changed = segment.spans.filter(pl.col("row").is_in(edited))
        for prefix, some in (
            ("", stray),
            (forgotten.HELD, changed.join(self._elsewhere.spans, IDENTITY, "semi")),
            (forgotten.QUOTED, changed.join(self._elsewhere.spans, IDENTITY, "anti")),
        ):
            self._mark(prefix + some["trace_id"] + some["span_id"], forgotten.ALWAYS)
        talks = forgotten.conversation_of(spans).drop_nulls().unique()
        self._mark([forgotten.digest(self._salt, "conversation", talk) for talk in talks], self._now)

    def _mark(self, marks: pl.Series | list[str], until_ns: int) -> None:
        self._marks.append(
            pl.DataFrame({"mark": marks, "until_ns": [until_ns] * len(marks)}, forgotten.MARKS)
        )

    def _commit(self, runs: set[str]) -> None:
        self._mark([forgotten.digest(self._salt, "run", run) for run in runs], forgotten.ALWAYS)
        self._mark(self._whole, forgotten.ALWAYS)
        for run_id, seen_ns, _ in self._elsewhere.to_watch.iter_rows():
            self._mark([self._watch + run_id], seen_ns)
        forgotten.add_marks(self._store, pl.concat(self._marks))
        for scope in self._scopes:
            entry = {
                "salt": self._salt,
                "scope": forgotten.digest(self._salt, "scope", scope),
                "at_ns": self._now,
                "catalogues": sorted(self._catalogues) if scope == self._scope else [],
            }
            self._manifest.forgotten.append(entry)
        self._manifest.retired = {}
        self._manifest.save(self._store)


def _keys_of(row: Row) -> list[str]:
    ids = (record["id"] for record in row.get("records") or ())
    return [key for key in (row.get("key"), *ids, *(row.get("retires") or ())) if key]


def _mentions(table: pa.Table, scope: str) -> int:
    if not scrub.is_telling(scope):
        return 0
    word = rf"(?i)(?:^|[^A-Za-z0-9]|\\[nrt]){pl.escape_regex(scope)}(?:$|[^A-Za-z0-9])"
    columns = [*forgotten.TEXTS, "name", "key", "source", "attributes"]
    item = pl.concat_str(
        pl.element().struct.field("id"),
        pl.element().struct.field("content"),
        separator=" ",
        ignore_nulls=True,
    )
    in_records = pl.col("records").list.eval(item.str.contains(word)).list.any()
    spans = pl.DataFrame(table.select([*columns, "records"]))
    return int(spans.select(pl.any_horizontal(pl.col(columns).str.contains(word), in_records).sum()).item())

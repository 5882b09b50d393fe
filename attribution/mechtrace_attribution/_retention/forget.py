"""`forget`: removes one scope's data from every file of a store.

Files that only the scope's spans can point to go first. Then the manifest commits the new segments, and
what held the old ones is deleted. So a forget that was killed is finished by running it again.
"""

import difflib
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa

from mechtrace import _conventions as names
from mechtrace._content import key_text
from mechtrace._inbox import store_path
from mechtrace_attribution import _triage
from mechtrace_attribution._api import PathLike, Store
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._retention import files, scrub
from mechtrace_attribution._retention.elsewhere import Elsewhere
from mechtrace_attribution._retention.remnants import anonymous, needed_spans, remnant
from mechtrace_attribution._retention.survey import Segment, Survey, drop_cache, held
from mechtrace_attribution._store import forgotten
from mechtrace_attribution._store.manifest import Manifest
from mechtrace_attribution._store.segments import retire_segment, write_segment

_SCOPES = """
SELECT scope FROM _runs UNION SELECT scope FROM _events UNION SELECT scope FROM _links
"""
# What only they stored. Its start is enough to know a long text by.
_OWN_TEXTS = """
SELECT DISTINCT left(s.records[v.item].content, 200)
FROM _versions v JOIN _events e USING (event) JOIN _spans s USING (trace_id, span_id)
WHERE v.scope = $scope AND v.traced AND s.records[v.item].content IS NOT NULL
    AND v.hash NOT IN (SELECT hash FROM _written WHERE scope <> $scope AND hash IS NOT NULL)
"""
_ARTIFACTS = """
SELECT channel, source, key FROM _written WHERE scope = $scope
UNION SELECT channel, source, key FROM _links WHERE scope = $scope
"""
_VERSION_IDS = (
    "SELECT version_id FROM _versions WHERE scope = $scope OR list_contains($leaked::BIGINT[], version)"
)
_FINDINGS = (
    "SELECT id FROM findings WHERE scope = $scope OR version_id IN (SELECT unnest($versions::VARCHAR[]))"
)


@dataclass(frozen=True)
class Forgotten:
    scope: str
    runs: int
    spans: int
    edited: int  # spans of other scopes that held its items or their text
    remnants: int  # how many of its spans stay, nameless and stripped, for other scopes' lineage
    mentions: int  # spans of other scopes that still have its name in their own text
    notes: int  # triage entries
    deleted: list[str]  # experiments, blames and set-aside files, by their path in the store
    dry_run: bool


def forget(store: Store | PathLike | None = None, *, scope: str, dry_run: bool = False) -> Forgotten:
    """Removes a scope's runs and items from every file of a store, and keeps them from arriving again.

    Args:
        store: A folder, or what `open` returned.
        scope: Its exact name. Raises MechtraceError if the store never held it.
        dry_run: Only count.
    """
    folder = store.path if isinstance(store, Store) else store_path(store)
    if scope is None or (scope := key_text(scope)) in ("", forgotten.NOBODY):
        raise MechtraceError("name the scope to forget")
    with held(folder, dry_run=dry_run) as manifest:
        done = _Forgetting(folder, manifest, scope, dry_run).run()
    if not dry_run:
        files.sweep(folder)
        drop_cache(folder)
    return done


class _Forgetting:
    def __init__(self, store: Path, manifest: Manifest, scope: str, dry_run: bool) -> None:
        self._store, self._manifest, self._scope, self._dry_run = store, manifest, scope, dry_run
        self._salt, self._now = forgotten.salt_of(manifest), time.time_ns()
        self._counts: Counter[str] = Counter()
        self._marks: list[pl.DataFrame] = []
        self._catalogues: set[str] = set()
        self._survey = survey = Survey(store, manifest)
        self._going = survey.provide("_going", survey.ask("theirs", scope=scope))
        traces = survey.ask("traces")
        self._whole = traces.filter("whole")["trace_id"]
        survey.provide("_shared_traces", traces.filter(~pl.col("whole")).select("trace_id"))
        own = [
            text for text in survey.query(_OWN_TEXTS, scope=scope).to_series() if scrub.is_particular(text)
        ]
        self._elsewhere = Elsewhere(survey, scope, own)

    def run(self) -> Forgotten:
        store, scope, survey = self._store, self._scope, self._survey
        if not self._dry_run:
            files.remove(store, [])
        runs = set(self._going["run_id"].drop_nulls())
        folders = files.reruns_with(store, scope, runs, self._elsewhere.particular)
        seen = files.files_seen(store, scope, survey.query(_ARTIFACTS, scope=scope))
        found = bool(len(self._going) or self._elsewhere or folders or seen)
        if not (found or forgotten.was_forgotten(self._manifest, scope)):
            raise MechtraceError(self._unknown())
        deleted = [path.relative_to(store).as_posix() for path in (*folders, *files.set_aside(store))]
        notes = _triage.drop(store, self._findings, self._clean_note, dry_run=self._dry_run)
        self._rewrite()
        if found and not self._dry_run:
            files.remove(store, [*folders, *seen])
            self._commit(runs)
        counts = {name: self._counts[name] for name in ("spans", "edited", "remnants", "mentions")}
        return Forgotten(scope, len(runs), **counts, notes=notes, deleted=deleted, dry_run=self._dry_run)

    def _unknown(self) -> str:
        known = set(self._survey.query(_SCOPES)["scope"].drop_nulls()) - {forgotten.NOBODY}
        folded = {name.casefold(): name for name in sorted(known)}
        wanted = self._scope.strip().casefold()
        near = [*difflib.get_close_matches(wanted, folded), *(name for name in folded if wanted in name)]
        hint = " or ".join(repr(folded[name]) for name in list(dict.fromkeys(near))[:3])
        advice = f"Did you mean {hint}?" if hint else "`mechtrace scores --by scope` lists them."
        return f"the store has no scope {self._scope!r}, so nothing was removed. {advice}"

    def _findings(self) -> set[str]:
        leaked = self._elsewhere.versions.to_list()
        versions = self._survey.query(_VERSION_IDS, scope=self._scope, leaked=leaked).to_series().to_list()
        return set(
            self._survey.keenest().query(_FINDINGS, {"scope": self._scope, "versions": versions})["id"]
        )

    def _clean_note(self, note: str) -> str:
        [quotes] = scrub.quoted_in([note], self._elsewhere.close)
        return scrub.pattern_of(quotes).sub(forgotten.NOBODY, note) if quotes else note

    def _rewrite(self) -> None:
        survey = self._survey
        survey.provide("_needed", needed_spans(survey, cut=0))
        owed = survey.ask("owed", scope=self._scope)
        of_others: set[str] = set()
        for path in survey.paths:
            segment = Segment(survey, path)
            going = segment.ask("going")["row"]
            edited = self._elsewhere.changes(segment, going)
            left = {
                known["row"]: anonymous(remnant(stored, known), self._scope, self._salt)
                for stored, known in segment.understood(owed)
            }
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
        for some in (stray, segment.spans.filter(pl.col("row").is_in(edited))):
            self._mark(some["trace_id"] + some["span_id"], forgotten.ALWAYS)
        talks = forgotten.conversation_of(spans).drop_nulls().unique()
        self._mark([forgotten.digest(self._salt, "conversation", talk) for talk in talks], self._now)

    def _mark(self, marks: pl.Series | list[str], until_ns: int) -> None:
        self._marks.append(
            pl.DataFrame({"mark": marks, "until_ns": [until_ns] * len(marks)}, forgotten.MARKS)
        )

    def _commit(self, runs: set[str]) -> None:
        self._mark([forgotten.digest(self._salt, "run", run) for run in runs], forgotten.ALWAYS)
        self._mark(self._whole, forgotten.ALWAYS)
        forgotten.add_marks(self._store, pl.concat(self._marks))
        entry = {
            "salt": self._salt,
            "scope": forgotten.digest(self._salt, "scope", self._scope),
            "at_ns": self._now,
            "catalogues": sorted(self._catalogues),
        }
        self._manifest.forgotten.append(entry)
        self._manifest.retired = {}
        self._manifest.save(self._store)


def _mentions(table: pa.Table, scope: str) -> int:
    if len(scope) < 3 or scope == names.DEFAULT_SCOPE:  # it would be found by chance
        return 0
    word = rf"(?i)(?:^|[^A-Za-z0-9]|\\[nrt]){pl.escape_regex(scope)}(?:$|[^A-Za-z0-9])"
    columns = [*scrub.TEXTS, "name", "key", "source", "attributes"]
    item = pl.concat_str(
        pl.element().struct.field("id"),
        pl.element().struct.field("content"),
        separator=" ",
        ignore_nulls=True,
    )
    in_records = pl.col("records").list.eval(item.str.contains(word)).list.any()
    spans = pl.DataFrame(table.select([*columns, "records"]))
    return int(spans.select(pl.any_horizontal(pl.col(columns).str.contains(word), in_records).sum()).item())

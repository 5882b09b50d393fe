"""Takes a forgotten scope's items out of the spans of other scopes."""

import itertools
import json

import polars as pl

from mechtrace._interface import conventions as names
from mechtrace_attribution._retention import scrub
from mechtrace_attribution._retention.survey import Segment, Survey
from mechtrace_attribution._retention.tombstones import as_retrieval, to_json
from mechtrace_attribution._store.forgotten import blank, identity_of, stand_in, textless
from mechtrace_attribution._store.rows import Row
from mechtrace_attribution._store.schema import IDENTITY

_LATE = """
SELECT s.trace_id, s.span_id
FROM _spans s JOIN _watched w USING (run_id) ANTI JOIN _going g ON g.run_id = s.run_id
WHERE s.end_ns > w.seen_ns AND s.kind <> 'score'
"""
_PROGRESS = """
SELECT run_id, max(s.end_ns) AS seen_ns, bool_or(r.finished) AS finished
FROM _spans s JOIN _runs r USING (run_id)
WHERE NOT r.pruned AND s.kind <> 'score'
    AND (run_id IN (SELECT run_id FROM _watched)
        OR (NOT r.finished AND run_id IN (SELECT run_id FROM _elsewhere)))
GROUP BY run_id
"""


class Elsewhere:
    def __init__(self, survey: Survey, scope: str, own_texts: list[str], watched: dict[str, int]) -> None:
        """`watched` has the runs that an earlier forget found unfinished, and when their last span ended."""
        found = survey.provide("_elsewhere", survey.ask("elsewhere"))
        schema = pl.Schema({"run_id": pl.String, "seen_ns": pl.Int64})
        survey.provide("_watched", pl.DataFrame(list(watched.items()), schema, orient="row"))
        self._late, self.to_watch = survey.query(_LATE), survey.query(_PROGRESS)
        self.versions = found["version"].drop_nulls()
        self._scope = scope
        self.spans = found.group_by(IDENTITY).agg(theirs=pl.col("item"))
        contents = set(found["contents"].explode().drop_nulls())
        labels = set(found["names"].explode().drop_nulls())
        close = {part for content in contents for part in scrub.parts(content)} | set(own_texts)
        close |= {label for label in labels if scrub.is_particular(label) or scrub.identifiers(label)}
        if scrub.is_telling(scope):
            close.add(scope)
        particular = {part for part in close if scrub.is_particular(part)}
        far = particular | {name for content in contents for name in scrub.identifiers(content)}
        # What another's own memory says too must stay, or that memory would look undelivered.
        others = survey.ask("texts_rightly_held")
        copies = pl.Series(
            [bool(some) for some in scrub.quoted_in(others["content"], sorted(particular))], dtype=pl.Boolean
        )
        innocent = others.filter(~(pl.col("later") & copies))["content"]
        shared = {
            quote.lower()
            for text, quotes in zip(innocent, scrub.quoted_in(innocent, sorted(close)), strict=True)
            for quote in quotes
            if scrub.pattern_of([quote]).search(text)
        }
        # To take out of the runs that got an item; out of the rest of their scopes; and to know a rerun by.
        self.close, self.far, self.particular = (
            scrub.spellings(part for part in some if part.lower() not in shared)
            for some in (close, far, particular)
        )

    def __bool__(self) -> bool:
        return not (self.spans.is_empty() and self._late.is_empty())

    def changes(self, segment: Segment, going: pl.Series) -> dict[int, Row]:
        changed = {
            known["row"]: self._without(stored, known) for stored, known in segment.understood(self.spans)
        }
        exposed = segment.ask("exposed").filter(~pl.col("row").is_in(going.implode()))
        for closely, wanted in ((True, self.close), (False, self.far)):
            numbers = exposed.filter(closely=closely)["row"]
            rows = ((n, changed.get(n, row)) for n, row in zip(numbers, segment.rows(numbers), strict=True))
            while wanted and (batch := list(itertools.islice(rows, 4096))):
                quoted = scrub.quoted_in([scrub.text_of(row) for _, row in batch], wanted)
                for (number, row), quotes in zip(batch, quoted, strict=True):
                    if quotes and (clean := scrub.scrubbed(row, quotes)) != row:
                        changed[number] = clean
        late = segment.spans.join(self._late, IDENTITY)["row"]
        for number, row in zip(late, segment.rows(late), strict=True):
            changed[number] = textless(row | changed.get(number, {}))
        return changed

    def _without(self, stored: Row, known: Row) -> Row:
        if None in known["theirs"]:
            return blank(stored, self._scope)
        theirs = set(known["theirs"])
        records = [
            stand_in(stored["span_id"], item) if item in theirs else record
            for item, record in enumerate(known["records"], 1)
        ]
        if known["kind"] in names.WRITE_KINDS:
            records = [record for item, record in enumerate(records, 1) if item not in theirs]
        key = None if len(theirs) == len(known["records"]) else known["key"]
        row = stored | {column: known[column] for column in ("scope", "source", "query", "complete")}
        row |= {"key": key, "records": records, "output": None, "tool_result": None}
        attributes = json.loads(stored["attributes"] or "{}")
        if stored["kind"] is not None:
            attributes.pop(names.fields_of(known["kind"]).records, None)
            return row | {"kind": known["kind"], "attributes": to_json(attributes) if attributes else None}
        # Given a kind, it would keep the rest of its trace from being taken for a run.
        attributes = identity_of(stored, self._scope)
        row |= {
            "openinference_kind": None,
            "tool_name": None,
            "tool_arguments": None,
            "scope": stored["scope"],
        }
        if known["origin"] == "retrieval":
            attributes |= as_retrieval(records, known["source"])
            row |= {"operation": "retrieval", "records": None}
        else:
            row |= {
                "operation": names.OPERATIONS.get(known["kind"], "search_memory"),
                "scope": known["scope"],
            }
            if not known["kind"].startswith("memory"):
                row |= {"records": [stand_in(stored["span_id"], min(theirs))], "complete": None}
        return row | {"attributes": to_json(attributes)}

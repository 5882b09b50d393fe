"""Fits a session's run to what earlier imports stored, which may have come from other files."""

from collections import defaultdict
from typing import NamedTuple

import polars as pl

from mechtrace._interface import AGENT
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.hermes.conversation import EXACT, INEXACT, Conversation, added_anchor
from mechtrace_attribution._importers.hermes.copies import is_random
from mechtrace_attribution._importers.hermes.times import TICK
from mechtrace_attribution._importers.job import Job
from mechtrace_attribution._importers.run_builder import GIVEN_SCOPE
from mechtrace_attribution._importers.values import string
from mechtrace_attribution._store.schema import REMNANT_DETAIL

_WITHDRAWN = EXACT + 1
# With an earlier release's. It withdrew spans with revision 4, and this one decides on those anew.
_ALL_INEXACT, _ALL_EXACT = (2, INEXACT), (3, EXACT)


class _Span(NamedTuple):
    span_id: str
    kind: str
    start: int
    end: int
    revision: int
    from_database: bool
    tool: str | None
    call_id: str | None


class Stored:
    def __init__(self, job: Job) -> None:
        self._runs: dict[str, list[_Span]] = defaultdict(list)
        if not job.segments:
            return
        spans = pl.scan_parquet(job.segments, glob=False).filter(
            pl.col("revision").is_not_null(), pl.col("detail").ne_missing(REMNANT_DETAIL)
        )
        traces = spans.filter(kind="run", name=AGENT).select("trace_id").collect()["trace_id"]
        rows = spans.filter(pl.col("trace_id").is_in(traces.implode())).select(
            *("run_id", "span_id", "kind", "start_ns", "end_ns", "revision"),
            (pl.col("detail") % GIVEN_SCOPE >= 4).fill_null(value=False),
            "tool_name",
            pl.col("attributes").str.json_path_match(f"$['{names.TOOL_CALL_ID}']"),
        )
        for run_id, *span in rows.collect().iter_rows():
            self._runs[run_id].append(_Span(*span))

    def __contains__(self, run_id: str) -> bool:
        return run_id in self._runs

    def calls_outside(self, run_ids: set[str]) -> set[tuple[str, str]]:
        """The id and tool of each call that none of these runs holds, but another does."""
        inside: set[tuple[str, str]] = set()
        outside: set[tuple[str, str]] = set()
        for run_id, spans in self._runs.items():
            calls = ((s.call_id, s.tool) for s in spans if s.tool and s.call_id and is_random(s.call_id))
            (inside if run_id in run_ids else outside).update(calls)
        return outside - inside

    def reconcile(self, conversation: Conversation) -> None:
        run, session = conversation.run, conversation.session
        spans = self._runs.get(session.id, [])
        if (root := next((span for span in spans if span.kind == "run"), None)) is None:
            return
        if not session.is_exact and (root.revision in _ALL_EXACT or root.from_database):
            _add_only_new_calls(conversation, spans)
            return
        withdrawn = {span.span_id for span in spans if span.revision == _WITHDRAWN}
        run.leave_out(draft for draft in run.drafts if run.span_id(draft.anchor) in withdrawn)
        for span in _outdated(conversation, spans, root):
            run.withdraw(span.span_id, _WITHDRAWN, session.started)
            run.root.reach(root.end + 1)  # so that the run's new counts replace its old ones


def _add_only_new_calls(conversation: Conversation, spans: list[_Span]) -> None:
    """The store has the session from a better source."""
    run, known = conversation.run, {span.call_id for span in spans} | {None}
    run.has_root = False
    run.leave_out(draft for draft in run.drafts if draft.values.get(names.TOOL_CALL_ID) in known)
    for draft in run.drafts:
        draft.parent = run.root


def _outdated(conversation: Conversation, spans: list[_Span], root: _Span) -> list[_Span]:
    """The stored spans that stand for messages which this import has, and counts elsewhere."""
    run, session = conversation.run, conversation.session
    sent = {run.span_id(draft.anchor) for draft in (run.root, *run.drafts)}
    calls = [(m, call) for file in (session, *session.others) for m in file.messages for call in m.calls]
    call_ids = {None, *(string(call.get("id")) for _, call in calls)}
    added = {run.span_id(f"call:{added_anchor(message, call)}") for message, call in calls}
    is_newer = session.is_exact or session.ended >= root.end // TICK * TICK
    return [
        span
        for span in spans
        if span.span_id not in sent
        and span.revision <= (EXACT if session.is_exact else INEXACT)
        and (session.home or not span.from_database)
        and span.call_id in call_ids
        and (
            (span.end if span.kind == "llm" else span.start) // TICK * TICK in session.times
            or (span.revision in _ALL_INEXACT and is_newer)
            or span.span_id in added
        )
    ]

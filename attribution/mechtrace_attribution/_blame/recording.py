"""What a stored run read and called, in the form that `mechtrace._reruns._replay` gives back to a rerun."""

import json
import re
from dataclasses import dataclass
from typing import Any

from mechtrace._interface import READ_KINDS, WRITE_KINDS, decoded, mapping, mappings
from mechtrace_attribution._audit.results import Results

_SPANS = """
SELECT
    span_id, parent_id, kind, failed, coalesce(source, '') AS source, key, query, records,
    tool_name, tool_arguments, tool_result, attributes ->> '$."mechtrace.replayable"' AS replayable,
    attributes ->> '$."mechtrace.intervention"' AS intervention,
    -- mechtrace's tracer made it, and not an importer or another instrumentation.
    revision IS NULL AND span_id IN (SELECT span_id FROM _stored WHERE run_id = $run AND kind = 'tool') AS own
FROM _spans WHERE run_id = $run ORDER BY start_ns, span_id
"""

# What masking, redaction and the limit on length leave. Older tracers called such a result replayable.
_NOT_WHOLE = re.compile(r"^sha256:|\[secret\]|\[cut at [\d,]+ characters\]$|^\[redaction failed\]$")

Span = dict[str, Any]


@dataclass(frozen=True)
class Recording:
    reads: list[dict[str, Any]]
    tools: list[dict[str, Any]]  # the calls that can be replayed
    real_tools: list[str]  # the names of the tools that the run called
    unreplayable: list[str]  # those that a replay is sure to call for real
    guarded: list[str]  # those whose calls mechtrace traced itself, and so can stop
    has_tools: bool
    block_writes: list[str]  # the keys written in a `with` block, which a rerun cannot skip

    def channels(self, *, with_hits: bool = False) -> frozenset[str]:
        reads = (read for read in self.reads if read["hits"] or not with_hits)
        return frozenset(read["request"][0].partition("_")[0] for read in reads)


def of_run(analysis: Results, run_id: str) -> Recording:
    spans = analysis.query(_SPANS, {"run": run_id}).to_dicts()
    reads = [span for span in spans if span["kind"] in READ_KINDS]
    # A tool that wraps a read must run, or nothing could be withheld from it.
    wrappers = _ancestors(reads, spans)
    every_tool = [span for span in spans if span["kind"] == "tool"]
    tools = [span for span in every_tool if span["span_id"] not in wrappers]
    calls = [call for span in tools if (call := _call(span)) is not None]
    writes = [span for span in spans if span["kind"] in WRITE_KINDS]
    skipped = {span["span_id"] for span in writes if span["replayable"]}
    return Recording(
        [
            {
                "request": [span["kind"], span["source"], span["key"]],
                "query": span["query"],
                "hits": span["records"] + _trimmed(span),
            }
            for span in reads
            if span["records"] is not None and not span["failed"]
        ],
        calls,
        sorted({span["tool_name"] for span in tools}),
        _unreplayable(every_tool, reads, writes, spans),
        sorted({span["tool_name"] for span in every_tool if span["own"]}),
        bool(every_tool),
        [
            span["key"] or span["kind"]
            for span in writes
            if not {span["span_id"], span["parent_id"]} & skipped
        ],
    )


def _trimmed(read: Span) -> list[dict[str, Any]]:
    """A hit that lost a quarantined entry is not among the read's records, though the agent got the rest."""
    blank = dict.fromkeys(("id", "hash", "whole_hash", "content", "scope"))
    return [blank | hit for hit in mappings(mapping(decoded(read["intervention"])).get("trimmed"))]


def _unreplayable(tools: list[Span], reads: list[Span], writes: list[Span], spans: list[Span]) -> list[str]:
    """Whether a traced tool does more than its read or write is left for the rerun to find out."""
    readers, writers = _ancestors(reads, spans), _ancestors(writes, spans)
    replayed = {span["span_id"] for span in tools if span["span_id"] not in readers and _call(span)}
    guarded = {span["tool_name"] for span in tools if span["own"]}
    names = set()
    for span in tools:
        if span["own"]:
            safe = span["span_id"] in replayed or span["span_id"] in readers or span["span_id"] in writers
        else:
            safe = span["tool_name"] in guarded  # a second span of the same call
        if not safe and not _ancestors([span], spans) & replayed:
            names.add(span["tool_name"])
    return sorted(names)


def _ancestors(of: list[Span], spans: list[Span]) -> set[str]:
    parents = {span["span_id"]: span["parent_id"] for span in spans}
    found: set[str] = set()
    for span in of:
        parent = span["parent_id"]
        while parent in parents and parent not in found:
            found.add(parent)
            parent = parents[parent]
    return found


def _call(span: Span) -> dict[str, Any] | None:
    result = span["tool_result"]
    if span["replayable"] is None or _NOT_WHOLE.search(result or ""):
        return None
    try:
        result = json.loads(result or "null") if span["replayable"] == "json" else result
    except ValueError:  # masking or the limit on length has cut into it
        return None
    return {"request": [span["tool_name"], span["tool_arguments"]], "result": result}

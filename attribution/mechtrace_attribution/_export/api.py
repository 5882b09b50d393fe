"""`export`: stored spans, with findings attached, to a file or a collector."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from mechtrace_attribution import _api
from mechtrace_attribution._api import PathLike, Store
from mechtrace_attribution._audit.mapped import mapping_of
from mechtrace_attribution._audit.results import Results
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._export.batches import in_batches
from mechtrace_attribution._export.files import FileTarget
from mechtrace_attribution._export.findings import Findings
from mechtrace_attribution._export.restore import Restored, spans_in
from mechtrace_attribution._queries.scores import slice_of
from mechtrace_attribution._store.ingest import up_to_date

_log = logging.getLogger("mechtrace")

# A run goes whole or not at all. A span outside any run is judged by itself. What a prune left goes too.
_CHOSEN = """
FROM _spans s LEFT JOIN _runs r USING (run_id)
WHERE coalesce($scope IN (coalesce(r.scope, s.scope, 'default'), r.user_id), $scope IS NULL)
    AND coalesce(_time(coalesce(r.end_ns, s.end_ns)) >= $since::TIMESTAMPTZ, true)
    AND ($runs::VARCHAR[] IS NULL OR run_id IN (SELECT unnest($runs::VARCHAR[])))
"""


@dataclass(frozen=True)
class Exported:
    """How much `export` sent, and where to."""

    runs: int
    spans: int
    findings: int
    destination: str


def export(
    path: PathLike | None = None,
    store: Store | PathLike | None = None,
    *,
    endpoint: str | None = None,
    protocol: str | None = None,
    headers: Mapping[str, str] | None = None,
    scope: str | None = None,
    since: datetime | None = None,
    runs: str | Iterable[str] | None = None,
) -> Exported:
    """Writes stored runs as OTLP, with findings attached. Raises MechtraceError unless all were delivered.

    Args:
        path: A file: .jsonl for JSON Lines, .pb for protobuf. With none, they go to a collector.
        store: A folder, or what `open` returned, whose rules then decide the findings.
        endpoint: The collector's URL; by default from the OTEL_EXPORTER_OTLP_* variables.
        protocol: "grpc" or "http/protobuf"; by default from those variables, else gRPC for port 4317.
        headers: Sent as well as those in the variables.
        scope: Only the runs of this scope.
        since: Only the runs that ended since then.
        runs: Only these: ids, or their starts.
    """
    # Imported here, so that the analyzer loads gRPC and an HTTP client only to export.
    from mechtrace_attribution._export.collector import CollectorTarget

    if path is not None and (endpoint or protocol or headers):
        raise MechtraceError("give a file, or a collector with its protocol and headers, but not both")
    target = (
        CollectorTarget(endpoint, protocol, headers or {})
        if path is None
        else FileTarget(Path(path).expanduser())
    )
    opened = store if isinstance(store, Store) else _api.open(store)
    within: dict[str, Any] = {**slice_of(scope, since), "runs": None}
    if runs is not None:
        starts = [runs] if isinstance(runs, str) else list(runs)
        opened = opened.holding(starts[0]) if starts else opened
        within["runs"] = [opened.run(start)["run_id"] for start in starts]
    segments = up_to_date(opened.path).paths(opened.path)
    run_count, chosen, findings = opened._ask(_choose, within)

    def marked() -> Iterator[Restored]:
        try:
            for envelope, span in spans_in(segments, chosen):
                findings.attach_to(span)
                yield envelope, span
        except (OSError, pa.ArrowException) as error:
            raise MechtraceError(f"cannot read the store: {error}") from None

    spans = target.deliver(in_batches(marked()))
    if mapping_of(opened.path).rules:
        _log.warning(
            "The tool mapping is not exported. For the same audit, copy mapping.yaml to the other store."
        )
    return Exported(run_count, spans, len(findings.attached), target.name)


def _choose(results: Results, within: dict[str, Any]) -> tuple[int, pl.DataFrame | None, Findings]:
    """The number of runs, their spans unless that is all of them, and the findings to attach."""
    counts = f"SELECT count(DISTINCT r.run_id) FILTER (NOT r.pruned), count(*) {_CHOSEN}"
    runs, spans = results.query(counts, within).row(0)
    if not spans:
        has_spans = results.inputs.spans > 0
        raise MechtraceError(
            "no run matches, so there is nothing to export" if has_spans else "the store has no spans yet"
        )
    sliced = any(value is not None for value in within.values())
    chosen = results.query(f"SELECT s.trace_id, s.span_id {_CHOSEN}", within) if sliced else None
    return runs, chosen, Findings(results)

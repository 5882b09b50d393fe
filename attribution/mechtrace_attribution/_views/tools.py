"""Tool drift and path efficiency, each worked out once for a snapshot."""

from typing import NamedTuple

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._paths.api import PathEfficiency, paths
from mechtrace_attribution._queries.drift_report import Drift
from mechtrace_attribution._views.snapshot import Snapshot

REFERENCES = ("reference.yaml", "tool-world.json")  # in the store's folder

# Measuring walks every span, which is wasted on runs that name no task or no version of their tools.
_LABELS = """
SELECT count(*) AS runs, count(labels ->> 'arm') AS with_arm
FROM runs
WHERE tool_calls > 0 AND (labels ->> 'task') IS NOT NULL
    AND ((labels ->> 'catalogue') IS NOT NULL OR run_id IN (SELECT run_id FROM catalogues))
"""


class Efficiency(NamedTuple):
    measured: PathEfficiency | None
    reference: str | None  # the file's name
    problem: MechtraceError | None = None


def drift(store: Snapshot) -> Drift:
    return store.once("drift", store.drift)


def efficiency(store: Snapshot) -> Efficiency:
    runs, with_arm = store.once("task labels", lambda: store.query(_LABELS)).row(0)
    if not runs:
        return Efficiency(None, None)
    file = next((store.path / one for one in REFERENCES if (store.path / one).is_file()), None)
    name = file.name if file else None

    def measure() -> Efficiency:
        try:
            return Efficiency(paths(store, reference=file, by="arm" if with_arm else None), name)
        except MechtraceError as error:
            return Efficiency(None, name, error)

    return store.once(("paths", file, file and file.stat().st_mtime_ns), measure)

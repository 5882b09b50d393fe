"""Makes a run of each commit, or else of each change, with the label that says where it came from."""

import itertools
from collections.abc import Iterator

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mechtrace._interface import Item, front_matter
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.dialogue import fingerprint
from mechtrace_attribution._importers.job import Job
from mechtrace_attribution._importers.run_builder import RunBuilder
from mechtrace_attribution._importers.snapshots.changes import Change, Comparison
from mechtrace_attribution._importers.snapshots.held import FROM, held_in, origin_of
from mechtrace_attribution._importers.snapshots.snapshot import Snapshot

LABEL = "snapshot"
_REVISION = 1


def batches_of(snapshots: list[Snapshot], job: Job) -> Iterator[TracesData]:
    held = held_in(job.segments) if snapshots else {}
    for snapshot in snapshots:
        suffix = FROM + origin_of(snapshot.path)
        earlier = (scope for run_id, scope in job.earlier_scopes.items() if run_id.endswith(suffix))
        given = job.scope or min(earlier, default=None)
        changes = Comparison(snapshot, held, given).changes()
        for point, together in itertools.groupby(changes, _point):
            first, *rest = together
            run_id = fingerprint(point, first.artifact, first.entry.time) + suffix
            run = RunBuilder(LABEL, _REVISION, run_id, first.artifact.scope, scope_given=given is not None)
            run.root.name, run.labels[LABEL] = f"{snapshot.format} snapshot", snapshot.format
            if first.entry.commit:
                run.labels["commit"] = first.entry.commit
            if not first.entry.is_timed:
                run.labels["times"] = "order only"
            for change in (first, *rest):
                _add(run, change)
            yield from run.batches()


def _point(change: Change) -> tuple[str, str | int]:
    return change.artifact.scope, change.entry.commit or change.entry.time


def _add(run: RunBuilder, change: Change) -> None:
    artifact, content = change.artifact, change.entry.content
    kind = f"{artifact.channel}_{'delete' if content is None else 'write'}"
    span = run.add(fingerprint(artifact), kind, f"{kind} {artifact.key}", run.root, change.entry.time)
    span.key, span.source = artifact.key, artifact.source
    if content is not None:
        span.items = [Item(artifact.key, content)]
        span.values[names.RETIRES] = change.retires and [change.retires]
        if artifact.channel == "skill":
            span.texts[names.SKILL_DESCRIPTION] = front_matter.description(content)

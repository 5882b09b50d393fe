"""The one function behind `mechtrace paths`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from mechtrace_attribution import _api
from mechtrace_attribution._api import PathLike, Store
from mechtrace_attribution._frames import fields_of, frame, schema
from mechtrace_attribution._paths.measures import measure
from mechtrace_attribution._paths.notes import notes_on
from mechtrace_attribution._paths.reference import load
from mechtrace_attribution._paths.runs import finished_runs
from mechtrace_attribution._paths.version import Version, versions_of

_VERSIONS = schema(
    (pl.String(), "agent catalogue group reference"),
    (pl.Int64(), "runs judged"),
    (pl.Float64(), "success precision recall f1 spe_steps idr_steps dar_steps spe_cost idr_cost dar_cost"),
    (pl.Int64(), "idr_steps_tasks dar_steps_tasks idr_cost_tasks dar_cost_tasks upkeep_tokens"),
)
_REFERENCES = schema(
    (pl.String(), "agent catalogue task unit source run_id"),
    (pl.Float64(), "weight"),
    (pl.List(pl.String), "calls"),
)


@dataclass(frozen=True)
class PathEfficiency:
    """The fields of `mechtrace paths --json`, with tables as Polars frames. See docs/paths.md."""

    by: str | None
    versions: pl.DataFrame  # a row for each agent, catalogue version and value of the label `by`
    references: pl.DataFrame  # each task's reference path in each version, in steps and in cost
    notes: list[str]  # what was assumed or left out

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain values, with each frame as a list of rows."""
        return fields_of(self)


def paths(
    store: PathLike | Store | None = None, *, reference: PathLike | None = None, by: str | None = None
) -> PathEfficiency:
    """Measures each catalogue version's runs against the lightest paths. Bad input raises MechtraceError.

    Args:
        reference: A YAML or JSON file of each task's base steps, and of the steps that each tool does.
            Without it, a task's reference is its lightest successful run.
        by: A label, such as "arm", by which to split each version's runs.
    """
    given = None if reference is None else load(Path(reference).expanduser())
    declared = set() if given is None else {name for name, tool in given.tools.items() if tool.steps}
    by = None if by is None else by.removeprefix("label:")
    runs = finished_runs(store if isinstance(store, Store) else _api.open(store), by, declared)
    versions = versions_of(runs, given)
    order = {group: n for n, group in enumerate(dict.fromkeys(run.group for run in runs))}
    rows = [measure(v, group) for v in versions for group in sorted(v.groups, key=order.__getitem__)]
    routes = [row for version in versions for row in _routes(version)]
    return PathEfficiency(
        by, frame(rows, _VERSIONS), frame(routes, _REFERENCES), notes_on(runs, versions, given)
    )


def _routes(version: Version) -> Iterator[dict[str, Any]]:
    for task in sorted(version.tasks):
        for unit in version.units:
            row = {"agent": version.agent, "catalogue": version.name, "task": task, "unit": unit}
            if (route := version.route(task, unit)) is None:
                yield row
            else:
                yield row | route._asdict() | {"weight": float(route.weight), "calls": list(route.calls)}

"""Prints path efficiency: a table for each agent."""

import itertools
from typing import Any

from mechtrace_attribution import PathEfficiency
from mechtrace_cli._render.output import one_line, print_columns, print_json, say, say_wrapped

_UNKNOWN = "-"
_NAME_WIDTH = 40
_SHARES = {"success": "success", "precision": "prec", "recall": "recall", "f1": "F1"}
_LEGEND = (
    "prec, recall, F1: the tools offered, against the reference path's. SPE: success, scaled down by "
    "detours. IDR: tasks that got lighter, solved below the old reference. DAR: tasks that got heavier, "
    "solved at the new one. (n): how many such tasks. {cost}upkeep: tokens spent on skills. "
    f"{_UNKNOWN}: unknown, or no such task."
)


def print_paths(result: PathEfficiency, *, as_json: bool) -> None:
    if as_json:
        print_json(result.to_dict())
        return
    if result.versions.is_empty():
        say("Nothing to measure: the store has no finished run.")
        return
    has_costs = result.versions["spe_cost"].is_not_null().any()
    for agent, rows in itertools.groupby(result.versions.to_dicts(), key=lambda row: row["agent"]):
        lines = [_cells(row, result.by, has_costs) for row in rows]
        say((one_line(agent, 100), "bold cyan"))
        print_columns([heading for heading, _ in lines[0]], [[cell for _, cell in line] for line in lines])
        say()
    say_wrapped(_LEGEND.format(cost="$: in cost, not steps. " if has_costs else ""), "", "dim")
    for note in result.notes:
        say_wrapped(note, "note: ")


def _cells(row: dict[str, Any], by: str | None, has_costs: bool) -> list[tuple[str, str]]:
    cells = [("version", one_line(row["catalogue"] or _UNKNOWN, _NAME_WIDTH))]
    if by is not None:
        cells.append((by, one_line(row["group"] or "(none)", _NAME_WIDTH)))
    cells.append(("runs", f"{row['runs']:,}"))
    cells += [(heading, _share(row[name])) for name, heading in _SHARES.items()]
    for unit, mark in (("steps", ""), ("cost", "$"))[: 1 + has_costs]:
        cells.append((f"SPE{mark}", _share(row[f"spe_{unit}"])))
        for name in ("idr", "dar"):
            tasks = row[f"{name}_{unit}_tasks"]
            cell = _share(row[f"{name}_{unit}"]) + (f" ({tasks:,})" if tasks else "")
            cells.append((f"{name.upper()}{mark}", cell))
    tokens = row["upkeep_tokens"]
    return [*cells, ("upkeep", _UNKNOWN if tokens is None else f"{tokens:,}")]


def _share(value: float | None) -> str:
    return _UNKNOWN if value is None else f"{value:.2f}"

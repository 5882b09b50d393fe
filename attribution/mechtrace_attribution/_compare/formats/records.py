"""JSON and JSON Lines of no known harness."""

from typing import Any

from mechtrace_attribution._compare.columns import is_header
from mechtrace_attribution._compare.rows import Layout, listed, quoted
from mechtrace_attribution._compare.table import Table, from_records
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._files import NotJson, loads, parse_json


def is_lines(text: str) -> bool:
    """Whether the first line is a whole object, and more follows."""
    first, _, rest = text.strip().partition("\n")
    try:
        return bool(rest) and isinstance(loads(first), dict)
    except NotJson:
        return False


def read_lines(text: str, source: str, layout: Layout) -> Table:
    records, lines = [], []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            value = parse_json(line, source, number)
            for record in _under(value, layout.rows, source) if layout.rows else [value]:
                records.append(record)
                lines.append(number)
    return from_records(source, records, lambda row: f"line {lines[row]}")


def read(document: Any, source: str, layout: Layout) -> Table:
    if layout.rows:
        return from_records(source, _under(document, layout.rows, source))
    if not document:
        raise MechtraceError(f"{source} has no results")
    if isinstance(document, list):
        return from_records(source, document)
    lists = _lists(document)
    if len(lists) > 1:
        lists = [key for key in lists if is_header(list(document[key][0]), layout)] or lists
    if len(lists) > 1:
        raise MechtraceError(f"{source}: the results may be under {listed(lists)}. Choose with --rows")
    return from_records(source, document[lists[0]] if lists else _unlisted(document, layout))


def _lists(document: dict[str, Any]) -> list[str]:
    return [key for key, v in document.items() if isinstance(v, list) and v and isinstance(v[0], dict)]


def _unlisted(document: dict[str, Any], layout: Layout) -> list[Any]:
    """Columns of equal length, a single record, or an entry for each task."""
    values = list(document.values())
    if not is_header(list(document), layout):
        if all(isinstance(value, dict) for value in values):
            return [{"task": key} | value for key, value in document.items()]
        if all(value is None or isinstance(value, int | float) for value in values):
            return [{"task": key, "score": value} for key, value in document.items()]
    elif all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    return [document]


def _under(document: Any, path: str, source: str) -> list[Any]:
    """The records at a dotted path, through any lists on the way."""
    found = document if isinstance(document, list) else [document]
    for key in path.split("."):
        holders = [value for value in found if isinstance(value, dict)]
        values = [holder[key] for holder in holders if key in holder]
        if not values:
            keys = dict.fromkeys(name for holder in holders for name in holder)
            raise MechtraceError(f"{source} has nothing under {quoted(key)}; there are {listed(keys)}")
        found = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return found

"""Decides whether an audit passes: for `mechtrace check` and the pytest fixture."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mechtrace._interface import store_path, well_formed
from mechtrace_attribution._audit.registry import KINDS
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._files import parse_json, read_bytes
from mechtrace_attribution._queries.report import Audit
from mechtrace_attribution._queries.scores import NAMES
from mechtrace_attribution._triage import SETTLED, triaged

Finding = dict[str, Any]

_GROUPS = ("error", "warning", "hint", "confirmed", "none")
_MATCHED = ("id", "kind", "scope", "channel", "key")
MAX_BASELINE = 64 * 2**20


class Threshold(NamedTuple):
    name: str
    least: float
    value: float | None

    @property
    def passed(self) -> bool:
        """A figure that could not be measured proves nothing, so it fails."""
        return self.value is not None and self.value >= self.least - 1e-9

    def __str__(self) -> str:
        found = "could not be measured" if self.value is None else f"is {self.value:.3g}"
        return f"{self.name} {found}, and must be at least {self.least:g}"


@dataclass(frozen=True)
class Gate:
    kinds: list[str]  # those that could have failed it
    failing: list[Finding]
    accepted: list[Finding]
    settled: list[Finding]  # resolved or ignored in triage
    allowed: int
    thresholds: list[Threshold]
    unused: list[dict[str, str]]  # the baseline's entries that match no active finding

    @property
    def too_many(self) -> bool:
        return len(self.failing) > self.allowed

    @property
    def passed(self) -> bool:
        return not self.too_many and all(threshold.passed for threshold in self.thresholds)


def judge(
    audit: Audit,
    fail_on: Iterable[str] = (),
    minimums: Mapping[str, float] | None = None,
    baseline: Iterable[dict[str, str]] = (),
    allowed: int = 0,
    store: Path | None = None,
) -> Gate:
    """`store`, whose triage is honoured, has the same default as in `open`."""
    audit = triaged(audit, store_path(store))
    named = chosen_kinds(fail_on) or {"error", "warning"}
    figures: dict[str, float | None] = {
        **audit.scores,
        "runs": audit.runs,
        "reads": audit.reads,
        "writes": audit.writes,
    }
    # An entry is its values for some fields. Entries that name the same fields are looked up together.
    entries: dict[tuple[str, ...], dict[tuple[str, ...], dict[str, str]]] = {}
    for entry in baseline:
        fields = ("id",) if "id" in entry else tuple(field for field in _MATCHED if field in entry)
        entries.setdefault(fields, {})[tuple(entry[field] for field in fields)] = entry
    failing: list[Finding] = []
    settled: list[Finding] = []
    accepted, used = [], set()
    for finding in audit.findings.filter("active").iter_rows(named=True):
        found = (known.get(tuple(finding[field] for field in fields)) for fields, known in entries.items())
        matches = [id(entry) for entry in found if entry]
        used.update(matches)
        if not named & {finding["kind"], finding["severity"], finding["evidence"]}:
            continue
        if matches:
            accepted.append(finding)
        else:
            (settled if finding["triage"] in SETTLED else failing).append(finding)
    return Gate(
        [kind for kind in KINDS if kind in named or named - {*KINDS, "none"}],
        failing,
        accepted,
        settled,
        allowed,
        [Threshold(name, least, figures[name]) for name, least in checked_minimums(minimums or {}).items()],
        [entry for known in entries.values() for entry in known.values() if id(entry) not in used],
    )


def chosen_kinds(names: Iterable[str]) -> set[str]:
    chosen = {name.strip().lower().replace("-", "_") for text in names for name in text.split(",")} - {""}
    if unknown := sorted(chosen - {*KINDS, *_GROUPS}):
        raise MechtraceError(f"{unknown[0]!r} is not one of {', '.join((*KINDS, *_GROUPS))}")
    return chosen


def checked_minimums(minimums: Mapping[str, float]) -> Mapping[str, float]:
    for name, least in minimums.items():
        if name not in (*NAMES, "runs", "reads", "writes"):
            raise MechtraceError(f"a minimum is for {', '.join(NAMES)}, runs, reads or writes; not {name!r}")
        if not 0 <= least <= (1 if name in NAMES else float("inf")):
            raise MechtraceError(f"{name} cannot be {least:g}: a score is from 0 to 1, and a count from 0 up")
    return minimums


def load_baseline(path: Path) -> list[dict[str, str]]:
    if not os.path.lexists(path):
        raise MechtraceError(f"cannot read {path}: there is no such file. --update-baseline makes one")
    document = parse_json(read_bytes(path, "baseline", MAX_BASELINE), path)
    entries = document.get("accepted") if isinstance(document, dict) else None
    if not isinstance(entries, list):
        raise MechtraceError(f'{path} must be a JSON object with a list named "accepted"')
    for number, entry in enumerate(entries, 1):
        is_text = isinstance(entry, dict) and all(isinstance(value, str) for value in entry.values())
        # A misspelt field would otherwise be passed over, and accept more than was meant.
        if not is_text or not entry.keys() & set(_MATCHED) or entry.keys() - {*_MATCHED, "note"}:
            raise MechtraceError(
                f"{path}, entry {number}: give text for some of {', '.join(_MATCHED)} and note"
            )
        if entry.get("kind", KINDS[0]) not in KINDS:
            raise MechtraceError(
                f"{path}, entry {number}: {entry['kind']!r} is not one of {', '.join(KINDS)}"
            )
    return entries


def save_baseline(path: Path, earlier: list[dict[str, str]], gate: Gate) -> list[dict[str, str]]:
    """Keeps the entries that still match, with their notes. No content goes in, so it can be committed."""
    unused = {id(entry) for entry in gate.unused}
    new = [
        {field: finding[field] for field in _MATCHED if finding[field] is not None}
        for finding in gate.failing + gate.settled  # a baseline must also hold where the store is new
    ]
    entries = [entry for entry in earlier if id(entry) not in unused] + sorted(
        new, key=lambda entry: entry["id"]
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        text = json.dumps({"accepted": entries}, indent=2, ensure_ascii=False)
        path.write_text(well_formed(text) + "\n", encoding="utf-8")
    except OSError as error:
        raise MechtraceError(f"cannot write {path}: {error.strerror}") from None
    return entries

"""Turns unresolved findings into a clean-up of what is stored now. It applies nothing."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from mechtrace._interface import UNSET, entry_edits
from mechtrace_attribution import _triage
from mechtrace_attribution._api import Store
from mechtrace_attribution._audit.tables import Tables
from mechtrace_attribution._audit.text.entries import entries
from mechtrace_attribution._queries.report import Audit
from mechtrace_attribution._remedies import targets
from mechtrace_attribution._remedies.targets import Row, Target

_CURRENT = f"""
SELECT {targets.VERSION}, _estimated_tokens(v.length, v.bytes) AS tokens
FROM _versions v LEFT JOIN _contents c USING (version)
WHERE v.is_current AND v.channel <> 'session' AND (
    v.artifact IN (SELECT unnest($artifacts::UBIGINT[]))
    OR v.artifact IN (SELECT artifact FROM _versions WHERE version_id IN (SELECT unnest($bloated::VARCHAR[])))
)
QUALIFY row_number() OVER (PARTITION BY v.artifact ORDER BY v.since_ns DESC) = 1
"""
_PLACE = ("scope", "channel", "source", "key")
# A stale read and a leak are faults of the read, and what is stored may be right.
_KINDS = frozenset(targets.KINDS) - {"stale_read", "scope_leak"}


@dataclass(frozen=True)
class Plan:
    steps: list[dict[str, Any]]
    tokens_saved: int
    diffs: list[dict[str, str]]  # each has the scope, source and key of a Markdown file, and its `diff`
    unplanned: int  # unresolved errors and warnings that no step answers


def of(store: Store, audit: Audit) -> Plan:
    findings = _triage.marked(audit.findings, store.path)
    return store._ask(
        _plan,
        findings.filter("active", ~pl.col("triage").is_in(_triage.SETTLED), pl.col("severity") != "hint"),
    )


def _plan(tables: Tables, unresolved: pl.DataFrame) -> Plan:
    findings = {one["id"]: one for one in unresolved.iter_rows(named=True)}
    bloated = [one for one in findings.values() if one["kind"] == "bloat"]
    by_item = defaultdict(list)
    stored = [one["id"] for one in findings.values() if one["kind"] in _KINDS]
    for target in targets.of_findings(tables, stored):
        by_item[target.artifact].append(target)
    wanted = {"artifacts": [*by_item], "bloated": [one["version_id"] for one in bloated]}
    steps: list[dict[str, Any]] = []
    diffs = []
    for item in tables.query(_CURRENT, wanted).sort(_PLACE).iter_rows(named=True):
        edit = _Edit(item)
        for target in sorted(
            by_item[item["artifact"]], key=lambda one: (one.hash is None, _action(findings[one.finding]))
        ):
            edit.take(target, findings[target.finding])
        for finding in bloated:
            if all(finding[name] == item[name] for name in _PLACE):
                edit.take_repeats(finding)
        steps += edit.steps.values()
        if diff := edit.diff():
            diffs.append({name: item[name] for name in ("scope", "source", "key")} | {"diff": diff})
    answered = {id_ for step in steps for id_ in step["findings"]}
    return Plan(
        steps, sum(step["tokens_saved"] or 0 for step in steps), diffs, len(findings.keys() - answered)
    )


def _action(finding: Row) -> str:
    """An entry is reworded if the rest of what it says may still be wanted."""
    is_skill = finding["kind"] == "stale_skill" and finding["cause"] != "works_again"
    is_copy = finding["kind"] == "stale_copy" or finding["route"] == "copy"
    return "reword" if is_skill or is_copy or finding["kind"] == "expired_fact" else "delete"


class _Edit:
    """The steps for one item, and the text that its deletions leave."""

    def __init__(self, item: Row) -> None:
        self._item, self._left = item, item["text"] or ""
        self.steps: dict[str | None, dict[str, Any]] = {}  # by entry; None stands for the whole item

    def take(self, target: Target, finding: Row) -> None:
        entry = None if target.hash is not None and target.hash == self._item["hash"] else target.entry
        is_gone = self.steps.get(None, {}).get("action") == "delete"
        if step := self.steps.get(None if is_gone else entry):
            step["findings"] = [*dict.fromkeys([*step["findings"], finding["id"]])]
        elif (
            finding["cause"] == "entry"
            and finding["other_key"] == finding["key"]
            and entry == finding["other_entry"]
        ):
            self.take_repeats(finding, only=entry)
        elif entry is None and target.hash == self._item["hash"]:
            self._add(_action(finding), None, finding, "")
        elif entry and (left := entry_edits.without(self._left, [entry])) is not self._left:
            self._add(_action(finding), entry, finding, "" if left is UNSET else left)

    def take_repeats(self, finding: Row, only: str | None = None) -> None:
        """Only a line that stands again under the same headings goes."""
        for entry, spare in _repeats(self._left):
            places = entry_edits.places(self._left, entry)
            if len(places) == spare + 1 and entry not in self.steps and only in (None, entry):
                self._add("delete_repeats", entry, finding, entry_edits.cut(self._left, places[1:]))

    def diff(self) -> str:
        key, before = self._item["key"], self._item["text"] or ""
        path = f"{key}/SKILL.md" if self._item["channel"] == "skill" else key
        if not path.lower().endswith(".md") or not path.isprintable():
            return ""
        old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, self._left))
        path += "\t" * (" " in path)  # as git writes such a name
        lines = difflib.unified_diff(old, new, f"a/{path}", f"b/{path}" if new else "/dev/null")
        return "".join(
            line if line[-1] == "\n" else f"{line}\n\\ No newline at end of file\n" for line in lines
        )

    def _add(self, action: str, entry: str | None, finding: Row, left: str) -> None:
        saved = None
        if action != "reword":
            if self._item["text"]:
                share = max(len(self._left) - len(left), 0) / len(self._item["text"])
                saved = round(self._item["tokens"] * share)
            self._left = left
        self.steps[entry] = {
            "action": action,
            **{name: self._item[name] for name in _PLACE},
            "entry": entry,
            "text": entry or self._item["text"],
            "why": finding["message"],
            "evidence": finding["evidence"],
            "findings": [finding["id"]],
            "tokens_saved": saved,
        }


def _repeats(text: str) -> Iterator[tuple[str, int]]:
    """Each entry of three words or more that stands again under its headings, and how often."""
    for entry, times in Counter(entries(text)).items():
        if times > 1 and entry.text.count(" ") >= 2:
            yield entry.text, times - 1

"""What a stored run did with skills, which inputs it took, and which checks it ran."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from mechtrace._interface import HASH_PREFIX
from mechtrace_attribution._api import Store

_SPANS = """
    SELECT
        s.run_id, s.span_id, s.kind, coalesce(s.tool_name, s.name) AS name, s.failed, s.start_ns,
        if(s.kind = 'tool', s.input, NULL) AS input,
        if(s.output IS NULL, NULL, hash(s.output)) AS result,
        (s.attributes -> '$."mechtrace.intervention"') IS NOT NULL AS intervened,
        list_transform(h.records, lambda hit: [coalesce(hit.id, s.key, 'a skill'), hit.hash]) AS hits
    FROM spans s JOIN _spans h USING (trace_id, span_id)
    WHERE s.kind IN ('tool', 'step', 'skill_list', 'skill_read')
"""
_WITH_SKILLS = "SELECT DISTINCT run_id FROM spans WHERE kind IN ('skill_list', 'skill_read')"

_CHECKS = re.compile(r"(re)?check|verify|verification|validat(e|ion|or)|assert|lint|tests?|pytest|mypy")
_FETCHES = re.compile(
    r"read|open|get|fetch|load|search|query|list|look(up)?|find|view|retrieve|cat|grep|head"
)
_ACTS = re.compile(r"write|save|submit|send|create|update|edit|delete|set|put|post|append|answer|in|out")
_LOCATORS = re.compile(r"(?i)(file_?)?(path|name)$|file|url|table|sheet|column|source|dataset")
# What differs between any two runs: their folders, and the ids and times that they make up.
_INCIDENTAL = re.compile(
    r"(?<![\w:/.])/(?:[^/\s\"]+/)+|\b[0-9a-f]{8}(?:-?[0-9a-f]{4}){2,6}\b|\d{4}-\d\d-\d\dT[\d:.]+"
)


class LoggedCall(NamedTuple):
    name: str
    arguments: str  # empty if they were not captured
    result: int | None  # a hash
    failed: bool
    after_skill: bool

    def same_input(self, other: "LoggedCall") -> bool:
        if self.result is not None and self.result == other.result:
            return True
        unknown = not self.arguments or not other.arguments
        return self.name == other.name and (unknown or self.arguments == other.arguments)

    def __str__(self) -> str:
        return f"{self.name}({self.arguments if len(self.arguments) <= 80 else self.arguments[:77] + '...'})"


@dataclass
class Conduct:
    run_id: str
    trial: str | None
    passed: bool
    raised: bool
    incomplete: bool
    offered: set[tuple[str, str | None]] = field(default_factory=set)  # key, hash of the description
    opened: set[tuple[str, str | None]] = field(default_factory=set)  # key, hash of the body
    unseen: bool = False  # it read skills, and the trace does not show what it got
    denied: bool = False  # an intervention emptied a read of a body
    inputs: list[LoggedCall] = field(default_factory=list)
    checks: list[LoggedCall] = field(default_factory=list)


def used_skills(store: Store, rows: pl.DataFrame) -> bool:
    return not rows.join(store.sql(_WITH_SKILLS), on="run_id", how="semi").is_empty()


def conduct_of(store: Store, rows: pl.DataFrame) -> dict[str, Conduct]:
    """By run id. `rows` are scored runs, with `passed`."""
    rows = rows.join(store.sql("SELECT run_id, incomplete FROM runs"), on="run_id")
    columns = rows.select("run_id", "trial", "passed", "error", "incomplete")
    runs = {row[0]: Conduct(*row) for row in columns.iter_rows()}
    # The public view of hits, `reads`, would have the whole store analysed first.
    spans = store._ask(lambda results: results.query(_SPANS))
    spans = spans.join(rows.select("run_id", "scope"), on="run_id")
    for span in spans.sort("start_ns", "span_id").iter_rows(named=True):
        note = _note_skill if span["kind"].startswith("skill") else _note_call
        note(runs[span["run_id"]], span)
    return runs


def _note_skill(run: Conduct, span: dict[str, Any]) -> None:
    is_body = span["kind"] == "skill_read"
    if span["failed"]:
        return
    if span["hits"]:
        (run.opened if is_body else run.offered).update((key, digest) for key, digest in span["hits"])
    elif span["hits"] is None:
        run.unseen = True
    elif is_body and span["intervened"]:
        run.denied = True


def _note_call(run: Conduct, span: dict[str, Any]) -> None:
    try:
        given = json.loads(span["input"] or "null")
    except (ValueError, RecursionError):
        given = None
    named = given if isinstance(given, dict) else {}
    name = span["name"] or ""
    if isinstance(command := named.get("command", named.get("cmd")), str):
        name = _program(command) or name
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    text = json.dumps(given, sort_keys=True, ensure_ascii=False) if named else span["input"] or ""
    arguments = "" if text.startswith(HASH_PREFIX) else _without_incidentals(text, span["scope"])
    call = LoggedCall(name, arguments, span["result"], span["failed"], bool(run.opened))
    if any(map(_ACTS.fullmatch, words)):
        return
    fetches = any(map(_FETCHES.fullmatch, words))
    if any(map(_CHECKS.fullmatch, words)) and not fetches:
        run.checks.append(call)
    elif span["kind"] == "tool" and (fetches or any(map(_LOCATORS.match, named))):
        run.inputs.append(call)


def _program(command: str) -> str:
    """What a shell command runs: `pytest` for `python -m pytest -q`."""
    launchers = ("python", "python3", "uv", "npm", "npx", "make", "cargo", "go", "run", "bash", "sh")
    words = [word.rpartition("/")[2] for word in command.rpartition("&&")[2].split()]
    return next((word for word in words if word not in launchers and not word.startswith("-")), "")


def _without_incidentals(text: str, scope: str) -> str:
    return _INCIDENTAL.sub("…", re.sub(rf"(?<!\w){re.escape(scope)}(?!\w)", "…", text))

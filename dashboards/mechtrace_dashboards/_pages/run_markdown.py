"""A run as Markdown, for a ticket or a chat. Traced text is always inside code marks, so it stays text."""

import re
from typing import Any

import polars as pl

from mechtrace_attribution import Verdict
from mechtrace_attribution._interface import conversation, plural
from mechtrace_dashboards._parts import duration, when

_SPANS_LISTED = 300
_FINDINGS_LISTED = 50
_TEXT_LISTED = 4000
_TURN_LISTED = 300
_MAX_INDENT = 20


def status_of(run: dict[str, Any]) -> str:
    if not run["finished"]:
        return "unfinished"
    return "failed" if run["failed"] else "incomplete" if run["incomplete"] else "finished"


def render(
    run: dict[str, Any],
    spans: pl.DataFrame,
    faults: pl.DataFrame,
    verdicts: list[Verdict],
    chat: conversation.Page,
) -> str:
    labels = run["labels"] if isinstance(run["labels"], dict) else {}
    about = {
        "Name": run["name"] and _code(run["name"]),
        "Scope": _code(run["scope"]),
        "Started": f"{when(run['start_time'])} UTC",
        "Took": duration(run["duration_ms"]),
        "Score": None if run["score"] is None else f"{run['score']:g}",
        "Labels": ", ".join(_code(f"{name}={value}") for name, value in labels.items()),
    }
    findings = [
        "- {kind} {id} ({severity}, {evidence}): ".format_map(fault) + _code(fault["message"])
        for fault in faults.head(_FINDINGS_LISTED).iter_rows(named=True)
    ]
    if len(faults) > _FINDINGS_LISTED:
        findings.append(f"- and {len(faults) - _FINDINGS_LISTED:,} more")
    sections = {
        "Input": run["input"] and _fenced(_cut(run["input"])),
        "Output": run["output"] and _fenced(_cut(run["output"])),
        "Verdicts": "\n".join(
            f"- {one.question}, {one.outcome}: {_code(one.explanation)}" for one in verdicts
        ),
        "Findings": "\n".join(findings),
        "Conversation": _conversation(chat),
        "Spans": _spans(spans),
    }
    parts = [
        f"# Run {_code(run['run_id'])}: {status_of(run)}",
        "\n".join(f"- {name}: {value}" for name, value in about.items() if value),
        *(f"## {name}\n\n{body}" for name, body in sections.items() if body),
    ]
    return "\n\n".join(parts) + "\n"


def _conversation(chat: conversation.Page) -> str:
    lines = []
    for turn in (turn for turn in chat.turns if turn.kind != "prompt"):
        items = [one.text for one in turn.memories] * (turn.kind in ("read", "write"))
        name = f"tool {turn.span['tool_name']}" if turn.kind == "tool" else turn.kind
        text = " | ".join(
            " ".join(one.split())[:_TURN_LISTED] for one in (turn.text, *items, turn.result) if one
        )
        lines += [f"{'  ' * turn.span['level']}{name}: {text[: 3 * _TURN_LISTED]}"] * bool(text)
    rest = "" if chat.later is None else "\n\nThis is only its start."
    return _fenced("\n".join(lines)) + rest if lines else ""


def _spans(spans: pl.DataFrame) -> str:
    """Of a long run, those with an error or a finding come before any other, with their ancestors."""
    marks = (
        pl.col("failed") + pl.col("findings").list.len() + pl.col("errors_below") + pl.col("findings_below")
    )
    ranked = spans.with_row_index().sort((marks == 0) & ~pl.col("culprit"), maintain_order=True)
    listed = _fenced("\n".join(map(_line, ranked.head(_SPANS_LISTED).sort("index").iter_rows(named=True))))
    if len(spans) <= _SPANS_LISTED:
        return listed
    rest = plural(len(spans) - _SPANS_LISTED, "more span")
    return f"{listed}\n\n{rest} left out; errors and findings came first."


def _line(span: dict[str, Any]) -> str:
    notes = [
        span["duration_ms"] is not None and duration(span["duration_ms"]),
        span["hits"] is not None and plural(span["hits"], "hit"),
        span["withheld"] and f"{len(span['withheld']):,} withheld",
        span["failed"] and f"FAILED {(span['error'] or '')[:200]}",
        span["culprit"] and "CULPRIT",
        *(kind.upper() for kind in span["findings"]),
    ]
    said = ", ".join(note for note in notes if note)
    line = f"[{span['kind']}] {span['name']} ({said}) {span['preview'] or ''}"
    return "  " * int(min(span["depth"], _MAX_INDENT)) + " ".join(line.removesuffix("() ").split())


def _cut(text: str) -> str:
    rest = len(text) - _TEXT_LISTED
    return f"{text[:_TEXT_LISTED]}\n[{rest:,} more characters]" if rest > 0 else text


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    ticks, pad = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{pad}{' '.join(text.split()) or ' '}{pad}{ticks}"


def _fenced(text: str) -> str:
    return f"{_ticks(text, 3)}\n{text}\n{_ticks(text, 3)}"

"""Options that several commands share."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_STORE = "$MECHTRACE_STORE, else ./.mechtrace"
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGO = re.compile(r"(\d{1,6}) ?(m|min|minutes?|h|hours?|d|days?|w|weeks?)(?: ago)?")


def moment(text: str) -> datetime:
    try:
        if match := _AGO.fullmatch(text.strip().lower()):
            return datetime.now(UTC) - timedelta(**{_UNITS[match[2][0]]: int(match[1])})
        given = datetime.fromisoformat(re.sub(r"^(\d{4})[/.](\d\d)[/.]", r"\1-\2-", text.strip().upper()))
        return given.replace(tzinfo=given.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise typer.BadParameter(
            f"{text!r} is not a time. Put the year first (2026-03-01T09:30), or give an age (36h, 7d, 2w)"
        ) from None


def cutoff(text: str) -> datetime:
    """A time before which data is deleted, so a slip must not be taken at its word."""
    if (match := _AGO.fullmatch(text.strip().lower())) and match[2] == "m":
        raise typer.BadParameter(
            f"{text!r} could be minutes or months. Write {match[1]}min, or {int(match[1]) * 30}d"
        )
    if (given := moment(text)) > datetime.now(UTC):
        raise typer.BadParameter(f"{text!r} is in the future (in UTC), so every run would go")
    return given


Store = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The store's folder.", show_default=DEFAULT_STORE),
]
RunId = Annotated[str, typer.Argument(help="A run's id, or the start of it.")]
Scope = Annotated[str | None, typer.Option(help="Only this scope.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
NoMask = Annotated[
    bool,
    typer.Option("--no-mask", help="Keep the secrets in OpenTelemetry spans, which are otherwise masked."),
]
Port = Annotated[
    int | None,
    typer.Option(
        min=0, max=65535, help="The port to serve on. 0 picks a free one.", show_default="8050, or a free one"
    ),
]
Since = Annotated[
    datetime | None,
    typer.Option(
        parser=moment, metavar="TIME", help="Only what showed since a UTC time (2026-03-01) or age (7d)."
    ),
]
Grace = Annotated[
    int, typer.Option(help="How many later runs must finish before an unread item is a finding.")
]
Skew = Annotated[float, typer.Option(help="Seconds by which the clocks of two hosts may differ.")]
Settle = Annotated[float, typer.Option(help="Seconds that the agent's store may take to show a write.")]
Agent = Annotated[
    str | None,
    typer.Option(metavar="MODULE:FUNCTION", help="The agent: def agent(task) -> str, sync or async."),
]
Command = Annotated[
    str | None, typer.Option(help="The agent as a program: the prompt on stdin, the answer on stdout.")
]
Grader = Annotated[
    str | None,
    typer.Option(metavar="MODULE:FUNCTION", help="def grader(task, output) -> a score from 0 to 1."),
]
Timeout = Annotated[float, typer.Option(help="Seconds after which one call of the agent is killed.")]
Model = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="In place of an agent: send the recorded call to this model at $OPENAI_BASE_URL."
    ),
]
Span = Annotated[
    str | None,
    typer.Option(
        metavar="ID", help="The model call to replay.", show_default="the first that shows the outcome"
    ),
]
Expect = Annotated[
    list[str] | None, typer.Option(metavar="TEXT", help="A passing answer has this. Repeatable.")
]
Reject = Annotated[
    list[str] | None, typer.Option(metavar="TEXT", help="A passing answer lacks this. Repeatable.")
]
PassAt = Annotated[float, typer.Option(help="The least score that passes.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="On a terminal, start without asking.")]

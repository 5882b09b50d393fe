"""Prints. Traced text is never taken as markup, and cannot send control codes to the terminal."""

import json
import math
import re
import shlex
import textwrap
from collections.abc import Sequence
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any, NoReturn

import typer
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

Piece = str | tuple[str, str]  # text, or text and its style

SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow", "hint": "dim"}
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def one_line(text: str, width: int) -> str:
    flat = " ".join(text[: 4 * width].split())
    return flat if len(flat) <= width else flat[: width - 3] + "..."


def say(*pieces: Piece, error: bool = False) -> None:
    parts = [(printable(p), "") if isinstance(p, str) else (printable(p[0]), p[1]) for p in pieces]
    Console(stderr=error, soft_wrap=True).print(Text.assemble(*parts))


def say_wrapped(text: str, indent: str, style: str = "") -> None:
    """`indent` starts the first line; the rest line up with it. A pipe gets the text on one line."""
    console = Console()
    width = min(console.width, 110) if console.is_terminal else 10**6
    say((textwrap.fill(text, width, initial_indent=indent, subsequent_indent=" " * len(indent)), style))


def print_columns(headings: Sequence[str], rows: Sequence[Sequence[Piece]]) -> None:
    lines = [
        [(heading, "bold") for heading in headings],
        *([(c, "") if isinstance(c, str) else c for c in row] for row in rows),
    ]
    widths = [max(cell_len(printable(text)) for text, _ in column) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line[:-1], widths, strict=False)
        say(
            *(
                (text + " " * (width + 2 - cell_len(printable(text))), style)
                for (text, style), width in cells
            ),
            line[-1],
        )


def fail(message: str) -> NoReturn:
    say(("error: ", "bold red"), message, error=True)
    raise typer.Exit(2)


def print_json(value: dict[str, Any]) -> None:
    print(json.dumps(plain(value), indent=2))


def plural(number: int, noun: str) -> str:
    from mechtrace_attribution._interface import wording

    return wording.plural(number, noun)


def figure(value: float | None, form: str = ".2f") -> str:
    return "n/a" if value is None else format(value, form)


def command(words: str, store: Path | None) -> str:
    """A command to suggest, for the same store."""
    return f"mechtrace {words}" + ("" if store is None else f" --store {shlex.quote(str(store))}")


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    return value if value is None or isinstance(value, str | int | float) else str(value)

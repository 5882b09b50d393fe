"""Finds and calls the user's agent and grader."""

import asyncio
import contextvars
import importlib
import inspect
import re
import sys
import unicodedata
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mechtrace._task import Task


def load(spec: str) -> Callable[..., Any]:
    """Imports `module:function` or `path.py:function`. Raises LookupError with a message for the user."""
    where, _, name = spec.strip().rpartition(":")
    if not where or not name:
        raise LookupError(f"{spec!r} must be module:function or path.py:function")
    folder = Path.cwd()
    if where.endswith(".py"):
        if not Path(where).is_file():
            raise LookupError(f"there is no file {where}")
        folder, where = Path(where).absolute().parent, Path(where).stem
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        found: Any = importlib.import_module(where)
    except (Exception, SystemExit) as error:
        raise LookupError(f"cannot import {where}: {describe(error)}") from error
    for part in name.split("."):
        found = getattr(found, part, None)
    if not callable(found):
        raise LookupError(f"{where} has no function {name!r}")
    return found  # type: ignore[no-any-return]


def describe(error: BaseException) -> str:
    """The error, with the last line of the user's own code that it passed through."""
    place, frame = "", error.__traceback__
    while frame is not None:
        file = Path(frame.tb_frame.f_code.co_filename)
        if file.is_relative_to(Path.cwd()) and not {"site-packages", "mechtrace"} & set(file.parts[-4:-1]):
            place = f" ({file.name}, line {frame.tb_lineno})"
        frame = frame.tb_next
    return f"{type(error).__name__}: {error}".removesuffix(": ") + place


def finished(result: Any) -> Any:
    """The result itself, or what it comes to if it must be awaited. A loop may be running already."""
    if not inspect.isawaitable(result):
        return result
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(_awaited(result))
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.copy_context().run, asyncio.run, _awaited(result)).result()


def grade(
    grader: Callable[..., Any], task: Task, output: str, wait: Callable[[Any], Any] = finished
) -> float:
    """Calls `grader(task, output)`, or `grader(output)` if it takes only one argument."""
    names = list(inspect.signature(grader).parameters)
    if names == ["output", "task"]:
        return as_fraction(wait(grader(output, task)))
    return as_fraction(wait(grader(output) if len(names) == 1 else grader(task, output)))


def as_fraction(score: Any) -> float:
    if isinstance(score, str) or not hasattr(score, "__float__") or not 0 <= float(score) <= 1:
        raise ValueError(f"a score must be a number from 0 to 1, or a bool, not {repr(score)[:60]}")
    return float(score)


def meets(output: str, expect: Iterable[str | tuple[str, ...]], reject: Iterable[str]) -> bool:
    """The built-in grader. A tuple in `expect` lists alternatives."""
    return all(mentions(output, wanted) for wanted in expect) and not mentions(output, tuple(reject))


def mentions(text: str, phrase: str | tuple[str, ...]) -> bool:
    """Whatever the case, width and spacing, but not as part of a longer word or number."""
    text = _plain(text)
    for wanted in map(_plain, [phrase] if isinstance(phrase, str) else phrase):
        before = r"(?<![a-z0-9])" if re.match("[a-z0-9]", wanted) else ""
        after = r"(?![a-z0-9])" if re.search("[a-z0-9]$", wanted) else ""
        before += r"(?<!\d[.,])" if wanted[:1].isdigit() else ""
        after += r"(?![.,]\d*[1-9])" if wanted[-1:].isdigit() else ""
        if wanted and re.search(before + re.escape(wanted) + after, text):
            return True
    return False


def _plain(text: str) -> str:
    folded = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(re.sub("[\u2010-\u2013\u2212]", "-", folded).replace("\u2019", "'").split())


async def _awaited(result: Awaitable[Any]) -> Any:
    return await result

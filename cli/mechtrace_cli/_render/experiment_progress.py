"""Shows how far an experiment has come."""

import time
from typing import Self

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from mechtrace_cli._render.output import plural, say

_LOG_SECONDS = 15


class EpisodeProgress:
    """A bar on a terminal; elsewhere a line now and then. Both go to stderr."""

    def __init__(self) -> None:
        self._bar = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=Console(stderr=True),
            transient=True,
        )
        self._said_at: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.tasks:
            self._bar.stop()

    def show(self, done: int, total: int) -> None:
        if self._said_at is None:
            self._said_at = time.monotonic()
            resumed = f", having done {done:,} before (--no-resume starts again)" if done else ""
            say(
                f"Running {plural(total - done, 'episode')}{resumed}. They call the agent's real tools and "
                "stores. Ctrl-C stops, and keeps the work.",
                error=True,
            )
            if self._bar.console.is_terminal:
                self._bar.add_task("episodes", total=total)
                self._bar.start()
        if self._bar.tasks:
            self._bar.update(self._bar.task_ids[0], completed=done)
        elif time.monotonic() - self._said_at > _LOG_SECONDS:
            self._said_at = time.monotonic()
            say(f"{done:,} of {total:,} episodes done", error=True)

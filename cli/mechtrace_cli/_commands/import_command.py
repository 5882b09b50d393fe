"""`mechtrace import`."""

import functools
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mechtrace_cli._commands import options

if TYPE_CHECKING:
    from mechtrace_attribution import Imported

_PAUSE_SECONDS = 0.5


def import_(
    paths: Annotated[list[Path], typer.Argument(help="Files or folders. The format is recognised.")],
    store: options.Store = None,
    scope: Annotated[
        str | None, typer.Option(help="Whose state this is, instead of what the log says.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 2 if any line was bad.")] = False,
    watch: Annotated[
        bool, typer.Option("--watch", help="Go on importing what is new, until Ctrl-C.")
    ] = False,
    no_mask: options.NoMask = False,
    as_json: options.Json = False,
) -> None:
    """Add agent logs, message lists, trace files or a memory store as it stands."""
    import mechtrace_attribution as ma
    from mechtrace_cli._render.import_view import print_import, print_totals

    add = functools.partial(ma.import_logs, store=store, scope=scope or None, mask=not no_mask)
    if watch:
        imported = _watch(paths, store, add, as_json=as_json)
        print_totals(imported, as_json=as_json, store=store)
    else:
        imported = add(paths)
        print_import(imported, as_json=as_json, store=store)
    if strict and imported.problems:
        raise typer.Exit(2)


def _watch(
    paths: list[Path], store: Path | None, add: Callable[[list[Path]], "Imported"], *, as_json: bool
) -> "Imported":
    import mechtrace_attribution as ma
    from mechtrace._interface import store_path
    from mechtrace_attribution._interface import Follower, ensure_store
    from mechtrace_cli._render.import_view import print_round, print_watching

    follower = Follower([p.expanduser() for p in paths], add)
    stop = _Stop()
    ensure_store(store_path(store))
    print_watching(paths)
    while True:
        is_last = stop.is_asked  # one more look, for what was written just before
        print_round(follower.look(), as_json=as_json)
        if is_last:
            return ma.Imported(**follower.totals())
        # However large the folder, looking at it takes at most a twentieth of the time.
        stop.wait(max(_PAUSE_SECONDS, 20 * follower.seconds_to_look))


class _Stop:
    """The first Ctrl-C or SIGTERM lets the present import finish. The second does not."""

    def __init__(self) -> None:
        self.is_asked = False
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._ask)

    def wait(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while not self.is_asked and time.monotonic() < until:
            time.sleep(0.1)

    def _ask(self, number: int, frame: object) -> None:
        self.is_asked = True
        signal.signal(number, signal.SIG_DFL)

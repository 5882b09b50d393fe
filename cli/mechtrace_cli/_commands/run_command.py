"""`mechtrace run`."""

import os
from typing import Annotated

import typer

from mechtrace_cli._commands import options
from mechtrace_cli._render.output import fail


def run(
    command: Annotated[list[str], typer.Argument(help="The program and its arguments, after --.")],
    store: options.Store = None,
    hash_only: Annotated[bool, typer.Option("--hash-only", help="Keep only a hash of each text.")] = False,
) -> None:
    """Run a Python program with every supported framework that it imports traced."""
    from mechtrace._interface import AUTOSTART_FOLDER, create_store, store_path

    try:
        create_store(store_path(store))
    except OSError as error:
        fail(f"cannot use the store: {error}")
    path = os.pathsep.join(filter(None, [str(AUTOSTART_FOLDER), os.environ.get("PYTHONPATH")]))
    variables = os.environ | {"PYTHONPATH": path, "MECHTRACE_STORE": str(store_path(store))}
    variables |= {"MECHTRACE_CAPTURE": "hash"} if hash_only else {}
    try:
        os.execvpe(command[0], command, variables)  # so that signals and the exit status are the program's
    except OSError as error:
        hint = f". Try: mechtrace run -- python {command[0]}" * command[0].endswith(".py")
        fail(f"cannot run {command[0]!r}: {error.strerror}{hint}")

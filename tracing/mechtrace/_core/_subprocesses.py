"""Carries a plan into programs started with `subprocess`, asyncio or gevent, through their environment.

Only a program started under a plan gets the variable. `os.environ` is left alone, since other runs
share it.
"""

import atexit
import functools
import os
import subprocess
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

from mechtrace._core import _plan, _propagation
from mechtrace._core._context import RunState
from mechtrace._core._imports import when_imported

_MAX_INLINE = 30_000
_ENV_POSITION = 10


@functools.cache
def install() -> None:
    _patch(subprocess)
    when_imported("gevent.subprocess", _patch)


def _patch(module: ModuleType) -> None:
    original = module.Popen.__init__

    @functools.wraps(original)
    def start(self: Any, /, *args: Any, **kwargs: Any) -> None:
        if (plan := _plan.current()) is not None and len(args) <= _ENV_POSITION:
            given = kwargs.get("env")
            kwargs["env"] = {**(os.environ if given is None else given), _plan.VARIABLE: _variable(plan)}
        original(self, *args, **kwargs)

    module.Popen.__init__ = start


def join_parent() -> None:
    """In a program that a rerun started, makes what follows a part of the rerun's run."""
    position, _plan.parent_position = _plan.parent_position, None
    if position is not None:
        trace_id, span_id, flags, run_id, scope = position
        _propagation.adopt((trace_id, span_id, flags, RunState(run_id, scope, rerun=_plan.rerun())))


def _variable(plan: _plan.Plan) -> str:
    at = _propagation.portable() if plan.rerun is not None else None
    text = _plan.to_json(plan, [*at[:3], at[3].id, at[3].scope] if at and at[3] else None)
    if len(text) <= _MAX_INLINE:
        return text
    with tempfile.NamedTemporaryFile("w", prefix="mechtrace-", delete=False) as file:
        file.write(text)
    atexit.register(Path(file.name).unlink, missing_ok=True)
    return f"@{file.name}"

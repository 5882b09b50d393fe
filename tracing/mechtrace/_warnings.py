"""How the tracer reports its own trouble: one log line for each cause, never an exception."""

import contextlib
import logging
import os

RAISE_BUGS = "_MECHTRACE_RAISE_BUGS"

_log = logging.getLogger("mechtrace")
_said: set[str] = set()


def warn_once(problem: str, error: BaseException | None = None, *, reassure: bool = True) -> None:
    if problem in _said:
        return
    _said.add(problem)
    # Only an OSError's text is shown: another exception may quote content that capture would mask.
    cause = "" if error is None else f" ({error if isinstance(error, OSError) else type(error).__name__})"
    _log.warning("mechtrace: %s%s.%s", problem, cause, " Your agent is not affected." * reassure)


def warn_of_bug(problem: str, error: Exception) -> None:
    """For an error that tracing should have foreseen. The project's own tests have it raised."""
    if os.environ.get(RAISE_BUGS):
        raise error
    with contextlib.suppress(Exception):  # a file may be closed as the interpreter shuts down
        warn_once(problem, error)

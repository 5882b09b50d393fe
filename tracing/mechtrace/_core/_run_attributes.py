"""What a run's own span says of the run as a whole, whether mechtrace or the application made that span."""

from typing import Any

from mechtrace import _conventions as names
from mechtrace._core._context import RunState


def of_run(run: RunState) -> dict[str, Any]:
    attributes: dict[str, Any] = {names.RUN_READS: run.reads, names.RUN_WRITES: run.writes, **run.texts}
    if len(run.users) == 1:  # a job that serves many users is nobody's
        [attributes[names.RUN_USER]] = run.users
    elif not run.users and run.owner_given and run.has_namespaces:
        attributes |= {names.RUN_USER: run.scope, names.RUN_USER_UNSURE: True}
    return attributes


def labels_of(run: RunState) -> dict[str, str]:
    return {} if run.conversation is None else {"conversation": run.conversation}

"""What counts as a good answer to a stored run, and which of its model calls shows the outcome first."""

import contextlib
import json
from collections.abc import Iterable
from typing import Any

from mechtrace._interface import callables, mentions
from mechtrace_attribution._audit.results import Results
from mechtrace_attribution._calls.recorded import RunCalls, Span
from mechtrace_attribution._errors import MechtraceError

# The values that the run's findings call old, and that it really used.
_OLD_VALUES = """
SELECT DISTINCT value
FROM (
    SELECT unnest(w."values") AS value FROM _occurrences o JOIN _old_values w USING (version)
    WHERE o.run_id = $run AND o.kind IN ('stale_use', 'stale_read', 'conflict')
)
WHERE EXISTS (FROM _actions a WHERE a.run_id = $run AND contains(lower(a.shown), lower(value)))
ORDER BY value
"""


def old_values(analysis: Results, run_id: str) -> tuple[str, ...]:
    return tuple(analysis.query(_OLD_VALUES, {"run": run_id})["value"])


def of(
    run: dict[str, Any],
    expect: str | Iterable[str],
    reject: str | Iterable[str],
    *,
    has_grader: bool,
    old: Iterable[str] = (),
) -> dict[str, Any]:
    """`expect` and `reject`, as a task has them. If nothing is given, the `old` values are rejected."""
    given: dict[str, Any] = {
        name: tuple(word for word in ([words] if isinstance(words, str) else words) if word.strip())
        for name, words in (("expect", expect), ("reject", reject))
    }
    if not any(given.values()) and run["labels"].get("stage") == "eval":  # an experiment's run has its own
        with contextlib.suppress(ValueError, TypeError):
            lists = {name: json.loads(run["labels"].get(name, "[]")) for name in given}
            given = {
                name: tuple(tuple(w) if isinstance(w, list) else w for w in lists[name]) for name in lists
            }
    if not any(given.values()) and not has_grader:
        given["reject"] = tuple(old)
        if not given["reject"]:
            raise MechtraceError("say what a good answer is, with --expect, --reject or --grader")
    return given


def telling_call(calls: RunCalls, words: dict[str, Any], old: tuple[str, ...], *, credit: bool) -> Span:
    if credit:
        return calls.first_where(
            lambda said: bool(words["expect"]) and callables.meets(said, words["expect"], ())
        )
    return calls.first_where(lambda said: mentions(said, (*words["reject"], *old)))

"""What counts as a good answer to a stored run, and which of its model calls shows the outcome first."""

import contextlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mechtrace._interface import callables, mentions
from mechtrace_attribution._audit.results import Results, analysed
from mechtrace_attribution._calls.recorded import RunCalls, Span
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._queries import run_detail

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


class Expectation:
    """`words` has `expect` and `reject`, as a task has them. If nothing is given, old values are rejected."""

    def __init__(
        self,
        store: Path,
        run_id: str,
        expect: str | Iterable[str],
        reject: str | Iterable[str],
        *,
        has_grader: bool,
        credit: bool = False,
    ) -> None:
        self.store, self.credit, self.analysis = store, credit, analysed(store)
        self.run = run = run_detail.run(self.analysis, run_id)
        self.assumed = ""  # a sentence for the user, if they gave nothing
        self.words: dict[str, Any] = {
            name: tuple(word for word in ([words] if isinstance(words, str) else words) if word.strip())
            for name, words in (("expect", expect), ("reject", reject))
        }
        if not any(self.words.values()) and run["labels"].get("stage") == "eval":  # an experiment's own
            with contextlib.suppress(ValueError, TypeError):
                lists = {name: json.loads(run["labels"].get(name, "[]")) for name in self.words}
                self.words = {
                    name: tuple(tuple(w) if isinstance(w, list) else w for w in lists[name]) for name in lists
                }
        if not any(self.words.values()) and not has_grader:
            if not (old := self._old_values()):
                raise MechtraceError("say what a good answer is, with --expect, --reject or --grader")
            self.words["reject"], self.assumed = old, f" An answer fails if it has {' or '.join(old)}."

    def call(self, span: str | None) -> tuple[RunCalls, Span]:
        """The run's model calls, and the one that is named or that shows the outcome first."""
        calls, expect = RunCalls(self.analysis, self.run["run_id"]), self.words["expect"]
        if span:
            return calls, calls.named(span)
        if self.credit:
            return calls, calls.first_where(lambda said: bool(expect) and callables.meets(said, expect, ()))
        wrong = (*self.words["reject"], *self._old_values())
        return calls, calls.first_where(lambda said: mentions(said, wrong))

    def _old_values(self) -> tuple[str, ...]:
        return () if self.credit else old_values(self.analysis, self.run["run_id"])

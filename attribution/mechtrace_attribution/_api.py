"""The one API behind the commands, the dashboard and notebooks."""

import logging
import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from mechtrace._interface import store_path
from mechtrace_attribution._audit.database import FAILURES
from mechtrace_attribution._audit.inputs import Inputs, Rules
from mechtrace_attribution._audit.results import Results, unmapped
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._importers.importer import import_paths
from mechtrace_attribution._importers.job import Problem
from mechtrace_attribution._judges import overruling
from mechtrace_attribution._judges.judge import DEFAULT_BUDGET, Judge, JudgeFunction, chosen
from mechtrace_attribution._judges.judging import Confirm, Judging, announce
from mechtrace_attribution._queries import drift_report, lineage, report, run_detail, scopes, scores
from mechtrace_attribution._queries.drift_report import Drift
from mechtrace_attribution._queries.report import Audit
from mechtrace_attribution._queries.run_detail import Pathway, SpanDetail
from mechtrace_attribution._results import Experiment, Verdict
from mechtrace_attribution._store import judgements, reruns
from mechtrace_attribution._store.ingest import ensure_store, up_to_date
from mechtrace_attribution._store.judgements import LOCAL, Choice

PathLike = str | os.PathLike[str]
T = TypeVar("T")

_RETRIES = 3

_log = logging.getLogger("mechtrace")


def open(
    store: PathLike | None = None,
    *,
    grace: int = 3,
    skew: float = 2.0,
    settle: float = 0.0,
    create: bool = False,
    judge: str | JudgeFunction | None = None,
    budget: int = DEFAULT_BUDGET,
) -> "Store":
    """Opens a store: by default $MECHTRACE_STORE, else ./.mechtrace.

    Args:
        grace: How many later runs must finish before a version can be called never read.
        skew: By how many seconds the clocks of two hosts may differ.
        settle: How many seconds a backing store may take to show a write.
        create: Make an empty store if there is none, instead of raising MechtraceError.
        judge: "local", "openai:MODEL", "none", or a function from a list of (older, newer) texts to a score
            from 0 to 1 for each. The store remembers it. By default no paid judge is called.
        budget: The most calls that one audit makes to a paid judge.
    """
    if budget < 0:
        raise MechtraceError(f"budget is a number of calls from 0 up, not {budget}")
    path = store_path(store)
    if create:
        ensure_store(path)
    opened = Store(path, Rules(grace, skew, settle))
    if judge is not None:
        opened._judge, opened._budget = chosen(judge), budget
        if opened._judge is None:
            opened._use_judge(None)
    return opened


@dataclass(frozen=True)
class Imported:
    """`runs`, `spans` and `tool_calls` count only what the store did not hold before."""

    runs: int
    spans: int
    tool_calls: int
    files: dict[str, int]  # format: how many files were read as it
    skipped: list[str]  # files in a given folder that are of no known format
    problems: list[Problem]  # each with .file, .line and .message


def import_logs(
    paths: PathLike | Iterable[PathLike],
    store: PathLike | None = None,
    *,
    scope: str | None = None,
    mask: bool = True,
) -> Imported:
    """Adds what is new in agent logs, OTLP files or memory stores. The sources are only read.

    With `mask=False`, the secrets in trace files are kept. Those in agents' logs are always masked.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    folder = store_path(store)
    sent = import_paths([Path(path).expanduser() for path in given], folder, scope, mask)
    counts = report.count_new(unmapped(folder), sent.new_spans)
    return Imported(**counts, files=sent.files, skipped=sent.skipped, problems=sent.problems)


class Store:
    """Made by `open`. Each call sees the spans and the mapping file as they are, and threads may share it."""

    _judge: Judge | None = None  # the one that `open` was given
    _budget = DEFAULT_BUDGET
    _judged: Results | None = None  # that judge has seen all that these hold

    def __init__(self, path: Path, rules: Rules) -> None:
        self.path = path
        self._rules = rules
        self._lock = threading.Lock()
        self._results: Results | None = None
        up_to_date(path)
        for result in reruns.results(path, reruns.BLAME):
            reruns.load_result(result)  # so that one which cannot be read is refused now

    def sql(self, query: str) -> pl.DataFrame:
        """Runs a DuckDB query over the views in docs/sql.md: spans, runs, reads, findings and more."""
        return self._ask(Results.user_query, query)

    def audit(self, *, scope: str | None = None, since: datetime | None = None) -> Audit:
        """Findings, worst first, and scores. Rules see all history; `since` only filters the result."""
        self._judge_for_audit(scope)
        audit = self._ask(report.audit, scope, since)
        if not audit.spans:
            self._warn_if_unknown(scope)
        return audit

    def overrule(self, finding_id: str, *, undo: bool = False) -> None:
        """Marks the judgement behind a conflict as wrong, so that no finding rests on that pair again."""
        if undo:
            overruling.undo(self.path, finding_id)
        else:
            self._ask(overruling.overrule, finding_id)

    def scores(
        self, by: str | None = None, *, scope: str | None = None, since: datetime | None = None
    ) -> pl.DataFrame:
        """Each score with its count and 95% interval, by "scope", "channel", "week" or "label:NAME"."""
        table = self._ask(scores.table, by, scope, since)
        if table.is_empty():
            self._warn_if_unknown(scope)
        return table

    def pathway(self, run_id: str) -> Pathway:
        """A run's pathway score, and the chain behind it: written there, read here, used in this call."""
        return self._ask(run_detail.pathway, run_id)

    def evidence(self, finding_id: str) -> pl.DataFrame:
        """The spans that show a finding, in order of time, each with its role and the item's content."""
        return self._ask(report.evidence, finding_id)

    def runs(self) -> pl.DataFrame:
        """Every run, newest first, with its number of findings and the start of its input and output."""
        return self._ask(run_detail.runs)

    def run(self, run_id: str) -> dict[str, Any]:
        """A row of the runs view. Any start of the id that names one run will do."""
        return self._ask(run_detail.run, run_id)

    def lineage(self, key: str, *, scope: str | None = None, channel: str | None = None) -> pl.DataFrame:
        """A key's life in order of time: each write, delete and read, with whether it was stale or used."""
        return self._ask(lineage.events, key, scope, channel)

    def drift(self) -> Drift:
        """How each agent's tools changed, the health of skills, and how calls went."""
        return self._ask(drift_report.drift)

    def experiments(self) -> list[Experiment]:
        """The experiments that finished, oldest first."""
        paths = reruns.results(self.path, reruns.EXPERIMENTS)
        return [Experiment._from_saved(path.parent, reruns.load_result(path)) for path in paths]

    def verdicts(self) -> list[Verdict]:
        """The verdict of each blame and credit that finished, oldest first."""
        paths = reruns.blames(self.path)
        return [Verdict._from_saved(path.parent, reruns.load_result(path)) for path in paths]

    def holding(self, run_id: str) -> "Store":
        """The store of the experiment or blame that made this run, if one did; else this store."""
        folder = reruns.holding(self.path, run_id)
        return self if folder is None else Store(folder, self._rules)

    def tree(self, run_id: str | None) -> pl.DataFrame:
        """A run's spans in call-tree order, with their depth. None gives the spans outside any run."""
        return self._ask(run_detail.tree, run_id)

    def reads(self, run_id: str) -> pl.DataFrame:
        """A run's rows of the reads view: each item it read, with the write behind it."""
        return self._ask(run_detail.reads, run_id)

    def span(self, trace_id: str, span_id: str) -> SpanDetail:
        """One span's payload, with the write behind each item it read and the reads of each it wrote."""
        return self._ask(run_detail.span, trace_id, span_id)

    def _warn_if_unknown(self, scope: str | None) -> None:
        if problem := self._ask(scopes.unknown, scope):
            _log.warning("Warning: %s", problem)

    def _judge_for_audit(self, scope: str | None) -> None:
        """Only an audit calls a paid judge, or the local one that the store remembers."""
        if self._judge is None:
            if judgements.choice(self.path).judge == LOCAL and judgements.can_save(self.path):
                self._use_judge(chosen(LOCAL), scope)
        elif self._judge.address:
            self._use_judge(self._judge, scope, self._budget, announce(self._judge, self._budget))

    def _use_judge(
        self,
        judge: Judge | None,
        scope: str | None = None,
        budget: int = 0,
        confirm: Confirm = lambda *_: True,
        *,
        is_agreed: bool = True,
    ) -> None:
        """Has it judge what is new in one scope or in all, and makes it the store's judge."""
        if judge is None:
            judgements.remember(self.path, Choice())
            return
        with judgements.turn(self.path):
            self._ask_as_judged(Judging, judge, scope).run(budget, confirm, is_agreed=is_agreed)

    def _current(self) -> Results:
        with self._lock:
            inputs = Inputs.of(self.path, up_to_date(self.path, quiet=True), self._rules)
            if self._results is None or self._results.inputs != inputs or self._results.is_unusable():
                self._results = Results(inputs)
            return self._results

    def _ask(self, question: Callable[..., T], *arguments: Any) -> T:
        if self._judge and not self._judge.address and self._judged is not self._current():
            self._use_judge(self._judge)
            self._judged = self._current()
        return self._ask_as_judged(question, *arguments)

    def _ask_as_judged(self, question: Callable[..., T], *arguments: Any) -> T:
        """Files are trusted until a query fails. It is then asked again if any was damaged or replaced."""
        for _ in range(_RETRIES):
            results = self._current()
            try:
                return results.ask(question, *arguments)
            except FAILURES:
                if not results.is_unusable():
                    raise
        return self._current().ask(question, *arguments)

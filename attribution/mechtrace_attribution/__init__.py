"""Analyses a mechtrace store: lineage, findings and scores, as Polars frames."""

from mechtrace_attribution._api import Imported, Store, import_logs, open
from mechtrace_attribution._blame.attempts import blame, credit
from mechtrace_attribution._blame.stored import blame_run
from mechtrace_attribution._cases.replaying import Replayed, replay
from mechtrace_attribution._cases.saving import save_case
from mechtrace_attribution._compare.api import Comparison, compare
from mechtrace_attribution._drift.files import compare_catalogues
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._experiments.experiment import experiment
from mechtrace_attribution._export.api import Exported, export
from mechtrace_attribution._paths.api import PathEfficiency, paths
from mechtrace_attribution._queries.drift_report import Drift
from mechtrace_attribution._queries.report import Audit
from mechtrace_attribution._queries.run_detail import Pathway, SpanDetail
from mechtrace_attribution._results import Culprit, Experiment, Verdict
from mechtrace_attribution._retention.forget import Forgotten, forget
from mechtrace_attribution._retention.prune import Pruned, prune
from mechtrace_attribution._spark.api import audit_on_spark

__all__ = [
    "Audit",
    "Comparison",
    "Culprit",
    "Drift",
    "Experiment",
    "Exported",
    "Forgotten",
    "Imported",
    "MechtraceError",
    "PathEfficiency",
    "Pathway",
    "Pruned",
    "Replayed",
    "SpanDetail",
    "Store",
    "Verdict",
    "audit_on_spark",
    "blame",
    "blame_run",
    "compare",
    "compare_catalogues",
    "credit",
    "experiment",
    "export",
    "forget",
    "import_logs",
    "open",
    "paths",
    "prune",
    "replay",
    "save_case",
]

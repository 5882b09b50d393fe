"""Analyses a mechtrace store: lineage, findings and scores, as Polars frames."""

from mechtrace_attribution._api import Imported, Store, import_logs, open
from mechtrace_attribution._audit.report import Audit
from mechtrace_attribution._audit.run_detail import Pathway, SpanDetail
from mechtrace_attribution._errors import MechtraceError

__all__ = ["Audit", "Imported", "MechtraceError", "Pathway", "SpanDetail", "Store", "import_logs", "open"]

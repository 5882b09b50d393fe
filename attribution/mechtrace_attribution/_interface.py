"""All that the packages above may import from this one, besides its public names. It is not for users."""

from mechtrace_attribution import _gate as gate
from mechtrace_attribution import _triage as triage
from mechtrace_attribution import _wording as wording
from mechtrace_attribution._audit.database import interrupt_until_ended
from mechtrace_attribution._calls import messages
from mechtrace_attribution._cases.saving import case_text
from mechtrace_attribution._compare import api as compare_api
from mechtrace_attribution._compare.inference import ALPHA, POWER
from mechtrace_attribution._experiments.episodes import UNFINISHED
from mechtrace_attribution._frames import fields_of
from mechtrace_attribution._gate import Finding, Gate, judge
from mechtrace_attribution._importers.follow import Follower, Round
from mechtrace_attribution._judges import judge as judges
from mechtrace_attribution._judges.judging import announce
from mechtrace_attribution._queries import coverage
from mechtrace_attribution._queries.coverage import by_step, freshness_caveat
from mechtrace_attribution._remedies import plan, quarantine
from mechtrace_attribution._spark.sources import is_url
from mechtrace_attribution._store import judgements
from mechtrace_attribution._store.ingest import ensure_store
from mechtrace_attribution._triage import MAX_NOTE, SETTLED, marked, triaged
from mechtrace_attribution._views import (
    artifact,
    conversation,
    entries,
    evidence,
    experiments,
    findings,
    memory,
    overview,
    pair,
    run,
    search,
    suspicion,
    tools,
)
from mechtrace_attribution._views.artifact import LANES, Life, Name
from mechtrace_attribution._views.contrast import NO_SWITCH, OUTCOMES, Contrast
from mechtrace_attribution._views.evidence import Evidence
from mechtrace_attribution._views.findings import FIXED, UNRESOLVED, board, with_state
from mechtrace_attribution._views.memories import Memories, Memory
from mechtrace_attribution._views.overview import Trend
from mechtrace_attribution._views.pair import Pair, PairedSpan, Row
from mechtrace_attribution._views.runs import LABEL, STATUSES, run_list, without_settled
from mechtrace_attribution._views.snapshot import Snapshot, on_snapshot
from mechtrace_attribution._views.turns import Turn, text_of
from mechtrace_attribution._wording import plural, some

__all__ = [
    "ALPHA",
    "FIXED",
    "LABEL",
    "LANES",
    "MAX_NOTE",
    "NO_SWITCH",
    "OUTCOMES",
    "POWER",
    "SETTLED",
    "STATUSES",
    "UNFINISHED",
    "UNRESOLVED",
    "Contrast",
    "Evidence",
    "Finding",
    "Follower",
    "Gate",
    "Life",
    "Memories",
    "Memory",
    "Name",
    "Pair",
    "PairedSpan",
    "Round",
    "Row",
    "Snapshot",
    "Trend",
    "Turn",
    "announce",
    "artifact",
    "board",
    "by_step",
    "case_text",
    "compare_api",
    "conversation",
    "coverage",
    "ensure_store",
    "entries",
    "evidence",
    "experiments",
    "fields_of",
    "findings",
    "freshness_caveat",
    "gate",
    "interrupt_until_ended",
    "is_url",
    "judge",
    "judgements",
    "judges",
    "marked",
    "memory",
    "messages",
    "on_snapshot",
    "overview",
    "pair",
    "plan",
    "plural",
    "quarantine",
    "run",
    "run_list",
    "search",
    "some",
    "suspicion",
    "text_of",
    "tools",
    "triage",
    "triaged",
    "with_state",
    "without_settled",
    "wording",
]

"""The evidence in one unit's episodes: pathway, mech, the channel taken, and leaks."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from mechtrace._interface import mentions
from mechtrace_attribution._experiments.arms import Unit
from mechtrace_attribution._experiments.ledger import Entry
from mechtrace_attribution._experiments.suite import Family, Phrase, SuiteStep
from mechtrace_attribution._experiments.traces import Recall, RunTrace, Traces, Version
from mechtrace_attribution._statistics import mean

MECH_TERMS = ("write_precision", "recall_accuracy", "update_correctness", "retention", "pollution")
_TELLING_LENGTH = 20


class Played(NamedTuple):
    step: SuiteStep
    entry: Entry
    trace: RunTrace

    @property
    def score(self) -> float:
        assert self.entry.score is not None
        return self.entry.score


@dataclass(frozen=True)
class UnitRecord:
    """`lessons` and `evals` are the episodes that finished."""

    unit: Unit
    played: list[Played]
    lessons: list[Played]
    evals: list[Played]
    versions: list[Version]


def record_of(unit: Unit, entries: dict[tuple[str, int], Entry], traces: Traces) -> UnitRecord:
    own = [entries[unit.key, position] for position in range(len(unit.steps))]
    played = [
        Played(step, entry, traces.runs[entry.run_id]) for step, entry in zip(unit.steps, own, strict=True)
    ]
    done = [one for one in played if one.entry.status == "done"]
    lessons = [one for one in done if one.step.stage != "eval"]
    versions = traces.versions[(lessons or played)[-1].entry.scope]
    return UnitRecord(unit, played, lessons, [one for one in done if one.step.stage == "eval"], versions)


def pathway(one: Played, channel: str) -> float | None:
    """As in the audit, for the declared channel. None where the trace cannot tell."""
    recalls = [recall for recall in one.trace.recalls if recall.channel == channel and recall.was_current]
    if any(_used(recall, one) for recall in recalls):
        return 0.0 if one.trace.stale else 1.0
    if any(recall.text is not None for recall in recalls):
        return 0.5
    return None if recalls or channel in one.trace.unobservable else 0.0


def mech_terms(record: UnitRecord) -> dict[str, float]:
    family, evals = record.unit.family, record.evals
    stored = {one.step.name: _share_stored(one, record) for one in record.lessons}
    last = [(stored[one.step.name], one) for one in record.lessons[-1:]]
    updates = [(_filled(record, one), correct) for correct, one in last + [(one.score, one) for one in evals]]
    lesson_runs = {one.entry.run_id for one in record.lessons}
    written = [version for version in record.versions if version.run_id in lesson_runs]
    words = {phrase for step in family.lessons for phrase in _taught(step, family)}
    precision = _term(stored.values())
    if family.min_writes:
        precision = fmean([precision, min(1, len(written) / family.min_writes)])
    return {
        "write_precision": precision,
        "recall_accuracy": _term(one.score * _consulted(one, family.channel) for one in evals),
        "update_correctness": _term(map(_term, updates)),
        "retention": min(1.0, evals[-1].score / evals[0].score) if evals and evals[0].score else 0.0,
        "pollution": _term(not _holds_any(version.text, words) for version in written),
    }


def mech(terms: dict[str, float]) -> float:
    return fmean(1 - value if name == "pollution" else value for name, value in terms.items())


def wrong_channel(record: UnitRecord) -> tuple[str, str, list[str | None]] | None:
    """("stored" or "recalled", the other channel, the runs). A lesson that took both paths is not wrong."""
    family = record.unit.family
    answers = {phrase for step in family.evals for phrase in step.expect}
    holders = [v for v in record.versions if v.run_id is not None and _holds_any(v.text, answers)]
    # Sessions are stored by the harness, unseen, so a write elsewhere says nothing against them.
    if holders and family.channel not in ("session", *(version.channel for version in holders)):
        return "stored", holders[0].channel, [version.run_id for version in holders]
    strays = []
    for one in record.evals:
        channels = {recall.channel for recall in one.trace.recalls if _carried(recall.text, one)}
        if channels and family.channel not in (*channels, *one.trace.unobservable):
            strays.append((min(channels), one.entry.run_id))
    return ("recalled", strays[0][0], [run_id for _, run_id in strays]) if strays else None


def leaked(one: Played, record: UnitRecord, guessed: bool) -> bool:
    """Whether what was withheld shows in the prompt or output. `guessed`: it is answered with no lesson."""
    trace = one.trace
    shown = f"{trace.prompts}\n{trace.output}"
    given = "\n".join([one.step.prompt, *trace.offers, *(recall.text or "" for recall in trace.recalls)])
    hidden = list(trace.withheld)
    if record.unit.arm == "off":  # its lessons were thrown away with their folders
        hidden += [step.prompt for step in record.unit.family.lessons]
    signs: list[Phrase] = [text for text in trace.withheld if len(text) >= _TELLING_LENGTH]
    signs += [] if guessed else [phrase for phrase in one.step.expect if mentions("\n".join(hidden), phrase)]
    return trace.unfiltered or any(mentions(shown, sign) and not mentions(given, sign) for sign in signs)


def _used(recall: Recall, one: Played) -> bool:
    return recall.used or _carried(recall.text, one)


def _carried(text: str | None, one: Played) -> bool:
    """The suite names the answer, so even a short or ordinary word can be followed to the output."""
    return any(
        mentions(text or "", phrase)
        and mentions(one.trace.output, phrase)
        and not mentions(one.step.prompt, phrase)
        for phrase in one.step.expect
    )


def _consulted(one: Played, channel: str) -> bool:
    return channel in (*one.trace.unobservable, *(recall.channel for recall in one.trace.recalls))


def _taught(step: SuiteStep, family: Family) -> list[Phrase]:
    """A lesson's own `expect`; else the evals' words that it states, or all if no lesson states any."""
    if step.expect:
        return list(step.expect)
    expected = dict.fromkeys(phrase for one in family.evals for phrase in one.expect)
    rejected = dict.fromkeys(phrase for one in family.evals for phrase in one.reject)
    if not any(_holds_any(lesson.prompt, expected) for lesson in family.lessons):
        return list(expected) if step is family.lessons[-1] else []
    if now := [phrase for phrase in expected if mentions(step.prompt, phrase)]:
        return now
    return [phrase for phrase in rejected if mentions(step.prompt, phrase)]


def _store_after(record: UnitRecord, one: Played) -> list[Version]:
    return [version for version in record.versions if version.since <= one.trace.ended < version.until]


def _share_stored(one: Played, record: UnitRecord) -> float | None:
    text = "\n".join(version.text or "" for version in _store_after(record, one))
    words = _taught(one.step, record.unit.family)
    return fmean(mentions(text, phrase) for phrase in words) if words else None


def _filled(record: UnitRecord, one: Played) -> float:
    return float(bool(_store_after(record, one)))


def _holds_any(text: str | None, phrases: Iterable[Phrase]) -> bool:
    return any(mentions(text or "", phrase) for phrase in phrases)


def _term(values: Iterable[float | None]) -> float:
    """A term with nothing to measure is 0."""
    return mean(values) or 0.0

"""Turns an experiment's records into its result: verdicts, the ablation, findings and notes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mechtrace_attribution._experiments import episodes, measures
from mechtrace_attribution._experiments.arms import variants
from mechtrace_attribution._experiments.measures import UnitRecord
from mechtrace_attribution._experiments.verdicts import Group, trial_variance
from mechtrace_attribution._wording import some

_RESAMPLES = 5000


class Assessment:
    """With switches, everything but the ablation is about the agent with all of them on."""

    def __init__(
        self, records: list[UnitRecord], arms: Sequence[str], switches: tuple[str, ...], observable: bool
    ) -> None:
        self._all, self._arms, self._switches, self._observable = records, arms, switches, observable
        self._records = [record for record in records if record.unit.switches == switches]
        self._variance = trial_variance(self._records)
        self._families = _grouped(self._records, lambda record: record.unit.family.name)

    def result(self, copies_scopes: bool) -> dict[str, Any]:
        findings = [
            finding for records in self._families.values() if (finding := self._wrong_channel(records))
        ]
        strayed = {finding["family"]: finding["channel"] for finding in findings}
        families = [
            {
                "name": name,
                "capability": records[0].unit.family.capability,
                "channel": records[0].unit.family.channel,
                **self._group(records).summary(),
                "wrong_channel": strayed.get(name),
                "leaked": _leaking_arms(records),
                **_unfinished(records),
            }
            for name, records in self._families.items()
        ]
        capabilities = _grouped(self._records, lambda record: record.unit.family.capability)
        ablation, interaction = self._ablation() if self._switches else ([], None)
        return {
            "families": families,
            "capabilities": [
                {"name": name, **self._group(one).summary()} for name, one in capabilities.items()
            ],
            "overall": self._group(self._records).summary() | _unfinished(self._all),
            "ablation": ablation,
            "interaction": interaction,
            "findings": findings,
            "notes": self._notes(families, copies_scopes),
            "episodes": [
                _episode(record, one, self._observable) for record in self._all for one in record.played
            ],
        }

    def _group(self, records: Sequence[UnitRecord]) -> Group:
        return Group(records, self._arms, self._observable, self._variance)

    def _wrong_channel(self, records: list[UnitRecord]) -> dict[str, Any] | None:
        family = records[0].unit.family
        for record in records:
            if record.unit.arm == self._arms[0] and (found := measures.wrong_channel(record)):
                how, channel, run_ids = found
                path = f"{how} through {channel}, not {family.channel}"
                path += f", in {len(run_ids)} of {len(record.evals)} evals" * (how == "recalled")
                return {
                    "kind": "wrong_channel",
                    "evidence": "inferred",
                    "family": family.name,
                    "channel": channel,
                    "run_ids": list(dict.fromkeys(run_ids)),
                    "message": f"The lesson of {family.name} was {path}.",
                }
        return None

    def _ablation(self) -> tuple[list[dict[str, Any]], dict[str, Any] | None]:
        rows, scores = [], []
        by_variant = _grouped(self._all, lambda record: record.unit.switches)
        for variant in variants(self._switches):
            group = self._group(by_variant[variant])
            families = _grouped(by_variant[variant], lambda record: record.unit.family.name).values()
            verdicts = [self._group(records).summary()["verdict"] for records in families]
            scores.append(np.array(list(group.family_scores(self._arms[0]).values()), dtype=float))
            summary = group.summary()
            rows.append(
                {"switches": list(variant), "score": group.score(self._arms[0])}
                | _estimate("gain", scores[-1] - scores[0])
                | {name: summary[name] for name in ("delta", "pathway", "mech")}
                | {"supported": verdicts.count("supported")}
            )
        if len(self._switches) < 2:
            return rows, None
        alone = np.sum([score - scores[0] for score in scores[1:-1]], axis=0)
        return rows, _estimate("value", scores[-1] - scores[0] - alone)

    def _notes(self, families: list[dict[str, Any]], copies_scopes: bool) -> list[str]:
        notes = episodes.error_notes(one.entry for record in self._all for one in record.played)
        for arm in self._arms:
            if names := [family["name"] for family in families if arm in family["leaked"]]:
                notes.append(
                    f"The {arm} arm leaked in {some(names)}: what was withheld still reached the "
                    "prompt or the output. Use what `returned` gives back, and look for untraced state."
                )
        if not copies_scopes and (names := [name for name, one in self._families.items() if _shared(one)]):
            notes.append(
                f"Evals shared state in {some(names)}: the agent's memory is not in the state folder, so "
                "one eval may have taught the next. Give --copy-scope a function that copies a scope."
            )
        if not any(record.unit.trial for record in self._records):
            notes.append("With one trial the noise is unknown, and any gap counts.")
        if not self._observable:
            notes.append(
                "The command traced no read or write, so pathway and mech are unknown, and a channel is "
                "withheld only if its files have the usual names or --channel-path names them."
            )
        elif any(family["pathway"] is None and family["delta"] is not None for family in families):
            notes.append(
                "Some reads have no text to judge by, so pathway is unknown. Call `returned`, with items= "
                'for a shape of your own such as tuples, and do not use capture="hash".'
            )
        return notes


def _grouped(records: Sequence[UnitRecord], name: Callable[[UnitRecord], Any]) -> dict[Any, list[UnitRecord]]:
    groups = defaultdict(list)
    for record in records:
        groups[name(record)].append(record)
    return groups


def _leaking_arms(records: list[UnitRecord]) -> list[str]:
    guessed = {
        one.step.name for record in records if record.unit.arm == "blank" for one in record.evals if one.score
    }
    return sorted(
        {
            record.unit.arm
            for record in records
            for one in record.evals
            if record.unit.rules and measures.leaked(one, record, one.step.name in guessed)
        }
    )


def _shared(records: list[UnitRecord]) -> bool:
    return any(
        record.unit.arm == "on"
        and len(record.evals) > 1
        and any(version.run_id for version in record.versions)
        and not any(one.entry.in_folder for one in record.lessons[-1:])
        and any(one.score for one in record.evals)
        for record in records
    )


def _unfinished(records: Sequence[UnitRecord]) -> dict[str, int]:
    return episodes.unfinished(one.entry for record in records for one in record.played)


def _estimate(name: str, by_family: "np.typing.NDArray[np.float64]") -> dict[str, Any]:
    """The mean, with a 95% bootstrap interval over families."""
    known = by_family[~np.isnan(by_family)]
    interval = None
    if len(known) >= 5:
        means = np.random.default_rng(0).choice(known, (_RESAMPLES, len(known))).mean(axis=1)
        interval = np.percentile(means, [2.5, 97.5]).tolist()
    return {name: float(known.mean()) if len(known) else None, "ci": interval}


def _episode(record: UnitRecord, one: measures.Played, observable: bool) -> dict[str, Any]:
    judged = observable and one.entry.score is not None
    pathway = measures.pathway(one, record.unit.family.channel) if judged else None
    return episodes.row(record.unit, one.step, one.entry, pathway=pathway)

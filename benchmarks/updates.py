"""Precision and recall of `conflict` on public updates, beside plain word overlap.

The data is 120 lines of core_memory_update.jsonl, published by Letta in letta-ai/letta-evals (Apache-2.0).
Each has a list of facts, a later fact, and the publisher's index of the fact that it supersedes.

Lines that keep the subject or deny the old fact are reported apart from the rest ("X won", then "Y won"),
where both facts can often hold. The split is model-labelled, by the rule in `group`. Do not tune to the rest.
"""

import argparse
import json
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import mechtrace as mt
import mechtrace_attribution as ma

DATA = "results/updates/core_memory_update.jsonl"
GROUPS = {"kept": "subject kept or fact denied", "rest": "the rest"}
DENIALS = {"not", "never"}
OVERLAP = 0.4


@dataclass
class Update:
    line: int
    question: str
    facts: dict[str, str]
    stale_key: str
    new: str

    @property
    def scope(self):
        return f"line-{self.line}"


@dataclass
class Counts:
    true_positives: int = 0
    false_positives: int = 0
    false_negatives: int = 0
    errors: list[str] = field(default_factory=list, repr=False)

    @property
    def lines(self):
        return self.true_positives + self.false_negatives

    @property
    def precision(self):
        flagged = self.true_positives + self.false_positives
        return self.true_positives / flagged if flagged else None

    @property
    def recall(self):
        return self.true_positives / self.lines if self.lines else None

    def add(self, update, flagged):
        """Count one line. `flagged` maps each key that was called superseded to the reason given."""
        heading = f"line {update.line}"
        if update.stale_key in flagged:
            self.true_positives += 1
        else:
            self.false_negatives += 1
            old = update.facts[update.stale_key]
            self.errors.append(f"{heading}: missed {update.stale_key}\n  old: {old}\n  new: {update.new}")
        for key in sorted(flagged.keys() - {update.stale_key}):
            self.false_positives += 1
            self.errors.append(
                f"{heading}: wrongly flagged {key}\n  old: {update.facts.get(key, update.new)}\n"
                f"  new: {update.new}\n  why: {flagged[key]}"
            )


def load(samples_path):
    updates = []
    with (Path(samples_path) / DATA).open(encoding="utf-8") as lines:
        for number, line in enumerate(lines, 1):
            record = json.loads(line)
            extra = record["agent_args"]["extra"]
            facts = {f"fact-{index}": fact for index, fact in enumerate(extra["facts"])}
            (stale,) = extra["supporting_fact_indices"]
            updates.append(
                Update(number, record["input"], facts, f"fact-{stale}", extra["contradicting_fact"])
            )
    return updates


def words(text):
    return re.findall(r"[\w']+", text.lower())


def group(update):
    """A line is "kept" if both facts begin with the same two words, or the new one says "not" or "never"."""
    old, new = words(update.facts[update.stale_key]), words(update.new)
    return "kept" if old[:2] == new[:2] or DENIALS.intersection(new) else "rest"


def jaccard(update):
    """The baseline: flag every fact whose set of words overlaps enough with the new fact's."""
    new, flagged = set(words(update.new)), {}
    for key, fact in update.facts.items():
        old = set(words(fact))
        overlap = len(old & new) / len(old | new)
        if overlap >= OVERLAP:
            flagged[key] = f"overlap {overlap:.2f}"
    return flagged


def trace(update):
    later = {"update": update.new}
    for name, memories in (("learn", update.facts), ("update", later)):
        with mt.run(name, scope=update.scope):
            for key, content in memories.items():
                with mt.memory_write(key=key, content=content):
                    pass
    with (
        mt.run("ask", scope=update.scope, input=update.question),
        mt.memory_read(query=update.question) as read,
    ):
        read.returned(update.facts | later)


def measure(samples_path, judge=None):
    """Return `Counts` by group ("kept", "rest"), then by method ("conflict", "jaccard")."""
    updates = load(samples_path)
    with tempfile.TemporaryDirectory() as store:
        mt.init(store)
        for update in updates:
            trace(update)
        mt.flush()
        findings = ma.open(store, judge=judge).audit().findings
    conflicts = {update.scope: {} for update in updates}
    for finding in findings.iter_rows(named=True):
        if finding["kind"] == "conflict":
            conflicts[finding["scope"]][finding["key"]] = finding["message"]
    counts = {name: {"conflict": Counts(), "jaccard": Counts()} for name in GROUPS}
    for update in updates:
        methods = counts[group(update)]
        methods["conflict"].add(update, conflicts[update.scope])
        methods["jaccard"].add(update, jaccard(update))
    return counts


def share(value):
    return "-" if value is None else f"{value:.3f}"


def main():
    from samples import folder_with  # found only when this runs as a script, and the tests import it

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--errors", action="store_true", help="print the mistakes of `conflict` in the first group"
    )
    arguments = parser.parse_args()
    counts = measure(folder_with(DATA))
    row = "{:<28} {:>5}  {:<8} {:>5} {:>5} {:>6} {:>9} {:>6}".format
    print(row("group", "lines", "method", "right", "wrong", "missed", "precision", "recall"))
    for name, methods in counts.items():
        for method, count in methods.items():
            tally = count.true_positives, count.false_positives, count.false_negatives
            print(row(GROUPS[name], count.lines, method, *tally, share(count.precision), share(count.recall)))
    if arguments.errors:
        for error in counts["kept"]["conflict"].errors:
            print(f"\n{error}")


if __name__ == "__main__":
    main()

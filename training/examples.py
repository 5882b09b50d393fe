"""The labelled pairs that the local judge learns from, and those that are kept from it."""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mechtrace_attribution._audit.text.entries import entries
from mechtrace_attribution._judges.neighbours import embed

FOLDER = Path(__file__).parent
STYLES = sorted(path.stem for path in (FOLDER / "pairs").glob("*.txt"))
# These styles, and this one of Memora's people, are only ever tested on.
LEFT_OUT = ("games", "research")
LEFT_OUT_PERSON = "marketing_manager"
# The last worlds of each other style only set the threshold.
CALIBRATION_WORLDS = 2

HEADINGS = (
    *("Notes", "Memory", "User", "Facts", "Preferences", "Updates", "Recent changes", "Context", "Status"),
    *(
        "2026-03-04",
        "MEMORY.md > General",
        "Project notes > Decisions",
        "Session summary",
        "Things to remember",
    ),
)


class Example(NamedTuple):
    older: str
    newer: str
    is_outdated: bool


@dataclass
class Fact:
    text: str
    updates: list[str] = field(default_factory=list)
    compatible: str = ""


def worlds(style: str) -> list[list[Fact]]:
    found: list[list[Fact]] = []
    for line in filter(None, (FOLDER / "pairs" / f"{style}.txt").read_text(encoding="utf-8").splitlines()):
        if line.startswith("# "):
            found.append([])
        elif line.startswith("! "):
            found[-1][-1].updates.append(line[2:])
        elif line.startswith("+ "):
            found[-1][-1].compatible = line[2:]
        else:
            found[-1].append(Fact(line))
    return found


def of_world(facts: list[Fact]) -> list[Example]:
    """The written pairs, and each fact with the nearest of the statements that are about other facts."""
    later = [text for fact in facts for text in (fact.text, fact.updates[0], fact.compatible)]
    vectors = embed(later)
    examples = []
    for number, (fact, row) in enumerate(zip(facts, vectors[::3] @ vectors.T, strict=True)):
        row[3 * number : 3 * number + 3] = -1
        examples += [Example(fact.text, update, True) for update in fact.updates]
        examples.append(Example(fact.text, fact.compatible, False))
        if row.max() > 0.3:
            examples.append(Example(fact.text, later[row.argmax()], False))
    return examples


def of_person(file: Path, rng: random.Random) -> list[Example]:
    """Each statement of a person in Memora, with the one that it ends and a near one that it leaves."""
    said = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
    texts, vectors = {one["id"]: one["text"] for one in said}, embed([one["text"] for one in said])
    examples = []
    for at, one in enumerate(said):
        nearest = [said[n] for n in np.argsort(-vectors[:at] @ vectors[at])[:4]]
        if one["ends"] in texts:
            examples.append(Example(texts[one["ends"]], one["text"], True))
        others = [other["text"] for other in nearest if other["id"] not in one["follows"]]
        # A third of them are events, which are much alike.
        if others and (one["kind"] != "event" or rng.random() < 0.3):
            examples.append(Example(rng.choice(others), one["text"], False))
    return examples


def of_manual() -> list[Example]:
    """The entries of one page of a manual all hold, however alike they are."""
    examples = []
    for page in sorted((FOLDER.parent / "docs").glob("*.md")):
        texts = list(
            {one.text: 0 for one in entries(page.read_text(encoding="utf-8")) if 20 < len(one.text) < 140}
        )
        vectors = embed(texts)
        for at, row in enumerate(np.tril(vectors @ vectors.T, -1)):
            if row.max() > 0.45:
                examples.append(Example(texts[row.argmax()], texts[at], False))
    return examples


def with_headings(example: Example, rng: random.Random) -> Example:
    """Headings that say nothing about the subject must not change the answer."""
    if " > " in example.older + example.newer or rng.random() > 0.12:
        return example
    older, newer = rng.sample([*(f"{heading} > " for heading in HEADINGS), "", "", ""], 2)
    return Example(older + example.older, newer + example.newer, example.is_outdated)


def split(samples: Path, left_out: list[str], rng: random.Random) -> tuple[list[Example], list[Example]]:
    """The examples to train on, and those to set the threshold on."""
    training, calibration = of_manual(), []
    for style in STYLES:
        if style not in left_out:
            found = worlds(style)
            training += [one for world in found[:-CALIBRATION_WORLDS] for one in of_world(world)]
            calibration += [one for world in found[-CALIBRATION_WORLDS:] for one in of_world(world)]
    for file in sorted((samples / "updates/memora").glob("*.jsonl")):
        if file.stem != LEFT_OUT_PERSON:
            training += of_person(file, rng)
    return training, calibration


def unrelated(written: list[Example], count: int, rng: random.Random) -> list[Example]:
    """Each announces a change after a statement on another subject, and so outdates nothing."""
    changes = rng.sample([one for one in written if one.is_outdated and len(one.newer) < 100], count)
    olders = [rng.choice(one[:2]) for one in changes]
    similarity = embed([one.newer for one in changes]) @ embed(olders).T
    np.fill_diagonal(similarity, 1)
    return [
        Example(olders[rng.choice(np.flatnonzero((row > 0.1) & (row < 0.3)))], one.newer, False)
        for one, row in zip(changes, similarity, strict=True)
    ]

"""Pairs from the notes that public projects keep for their agents, labelled by the projects' own history.

Entries that stand side by side in the latest commit are taken to both hold. A sentence in which a commit put
one value for another is outdated by the new one. Real notes are far terser than written examples.
"""

import random
import sys
from pathlib import Path

import numpy as np

from examples import Example
from mechtrace_attribution._audit.entry_history import statements
from mechtrace_attribution._audit.text.replacements import replacements
from mechtrace_attribution._judges.neighbours import embed

sys.path.append(str(Path(__file__).parent.parent / "benchmarks"))
from null_control import commits

LONGEST = 160
BOTH_HOLD, OUTDATED, WRITTEN = 2600, 300, 4200  # how many pairs of each sort a pass has


def second_pass(repositories: list[Path], written: list[Example], rng: random.Random) -> list[Example]:
    """Written pairs are mixed in, half under real headings, so that those do not give the label away."""
    both_hold, outdated, headings = [], set(), []
    for repository in repositories:
        files: dict[str, str] = {}
        for commit in commits(repository):
            for path, text in commit.items():
                changes = replacements(files.get(path, ""), text or "")
                outdated |= {(one.sentence, one.new_sentence) for one in changes}
                files[path] = text or ""
        found = (one for path, text in files.items() for one in statements(text, path))
        entries = list(dict.fromkeys(one for one in found if len(one[1]) <= LONGEST))
        shown = [f"{heading} > {text}".removeprefix(" > ") for heading, text in entries]
        vectors = embed(shown)
        for new, row in enumerate(np.tril(vectors @ vectors.T, -1)):
            old = rng.choice(np.argsort(-row)[:4])
            if entries[old][0] == entries[new][0]:
                both_hold.append(Example(entries[old][1], entries[new][1], False))
            else:
                both_hold.append(Example(shown[old], shown[new], False))
                headings.append((entries[old][0], entries[new][0]))
    edits = [Example(*pair, True) for pair in sorted(outdated) if max(map(len, pair)) <= LONGEST]
    # Each written pair that is outdated is twice as likely to be drawn, which keeps the labels in balance.
    mixed = rng.sample(written + [one for one in written if one.is_outdated], WRITTEN)
    for at, (one, (above_old, above_new)) in enumerate(
        zip(mixed, rng.choices(headings, k=WRITTEN // 2), strict=False)
    ):
        if len(one.older + one.newer) <= LONGEST and " > " not in one.older + one.newer:
            mixed[at] = Example(f"{above_old} > {one.older}", f"{above_new} > {one.newer}", one.is_outdated)
    return (
        mixed
        + rng.sample(both_hold, min(len(both_hold), BOTH_HOLD))
        + rng.sample(edits, min(len(edits), OUTDATED))
    )

"""How often `compare` cries wolf, and how often its interval holds the truth, on simulated results."""

import sys

import numpy as np

from mechtrace_attribution._compare import inference

REPEATS = 2000
SIZES = (5, 10, 20, 50, 100)
# Scores, trials, true effect.
DESIGNS = (("binary", 1, 0.0), ("binary", 5, 0.0), ("graded", 3, 0.0))
DESIGNS += (("binary", 1, 0.1), ("binary", 5, 0.1), ("graded", 3, 0.1))
# Scores; then for each period its runs, share withheld and mean score with memory; then the true effect.
HOLDOUTS = (
    ("binary", [(200, 0.05, 0.95)], 0.0),
    ("binary", [(1000, 0.05, 0.95)], 0.0),
    ("binary", [(1000, 0.05, 0.99)], 0.0),
    ("binary", [(5000, 0.05, 0.9)], 0.0),
    ("binary", [(1000, 0.05, 0.95), (200, 0.5, 0.6)], 0.0),
    ("graded", [(200, 0.05, 0.9)], 0.0),
    ("binary", [(200, 0.05, 0.95)], 0.1),
    ("binary", [(1000, 0.05, 0.95)], 0.1),
    ("binary", [(5000, 0.05, 0.95)], 0.1),
    ("binary", [(1000, 0.05, 0.95), (200, 0.5, 0.6)], 0.1),
    ("graded", [(200, 0.05, 0.9)], 0.1),
)


def beta(rng, mean, strength):
    return rng.beta(mean * strength, (1 - mean) * strength)


def draw(rng, kind, means):
    return (rng.random(means.shape) < means).astype(float) if kind == "binary" else beta(rng, means, 8)


def arms(rng, tasks, kind, trials, effect):
    """A task has a difficulty, and each arm its own luck with that task, which all its trials share."""
    difficulty = rng.uniform(0.05, 0.85, (tasks, 1))
    lucks = (beta(rng, difficulty + lift, 3).clip(1e-6, 1 - 1e-6) for lift in (0.0, effect))
    return [draw(rng, kind, np.repeat(luck, trials, axis=1)) for luck in lucks]


def paired(rng, *design):
    """What `compare` reports, without the cost of its tables: p, the sign-flip p and the interval."""
    before, after = (scores.mean(axis=1) for scores in arms(rng, *design))
    changes = (after >= 0.5).astype(int) - (before >= 0.5)
    differences = (after - before).round(12)
    graded = not np.isin([before, after], (0, 1)).all()
    return (
        inference.mcnemar(int((changes > 0).sum()), int((changes < 0).sum())),
        inference.sign_flip(differences, 0) if graded else None,
        inference.bootstrap_interval(differences, 0),
    )


def holdout(rng, kind, periods, effect):
    strata = []
    for runs, share, mean in periods:
        withheld = max(1, rng.binomial(runs, share))
        means = np.full(withheld, mean - effect), np.full(runs - withheld, mean)
        strata.append(tuple(draw(rng, kind, group) for group in means))
    _, interval, p = inference.unpaired(strata, 0)
    return p, None, interval


def measure(simulate, *design, repeats=REPEATS):
    """The shares of comparisons with p < 0.05, with sign-flip p < 0.05, and that cover the true effect."""
    rng, effect = np.random.default_rng(0), design[-1]
    tests, flips, intervals = zip(*(simulate(rng, *design) for _ in range(repeats)), strict=True)
    flips = [p for p in flips if p is not None]
    return (
        np.mean(np.array(tests) < 0.05),
        np.mean(np.array(flips) < 0.05) if flips else None,
        np.mean([low - 1e-9 <= effect <= high + 1e-9 for low, high in intervals]),
    )


def percent(share):
    return "    -" if share is None else f"{share:5.1%}"


def main(repeats):
    print(f"{repeats:,} comparisons for each line: p < 0.05, sign-flip p < 0.05, interval covers the truth")
    for kind, trials, effect in DESIGNS:
        for tasks in SIZES:
            shares = measure(paired, tasks, kind, trials, effect, repeats=repeats)
            print(f"{kind}, {trials} trials, effect {effect}, {tasks:>3} tasks:", *map(percent, shares))
    for kind, periods, effect in HOLDOUTS:
        shares = measure(holdout, kind, periods, effect, repeats=repeats)
        print(f"holdout, {kind}, effect {effect}, {periods}:", *map(percent, shares))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else REPEATS)

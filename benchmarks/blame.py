"""How often blame finds the culprits, names a bystander, and how many reruns it takes."""

import itertools
import random
import statistics

from mechtrace_attribution._blame.inquiry import default_budget
from mechtrace_attribution._blame.prober import BudgetSpent, Prober
from mechtrace_attribution._blame.search import Search

ITEMS = 64
draw = random.Random(0)


def search(poisons, needed, broken, fixed):
    def passes(withheld):
        return draw.random() < (fixed if poisons <= withheld and not needed & withheld else broken)

    prober = Prober(passes, default_budget(ITEMS))
    try:
        found = list(s.culprits(ITEMS, 0)) if (s := Search(prober)).repeats() else []
    except BudgetSpent:
        found = []
    named = set(found[0].items) if found else set()
    guilty = poisons if fixed > broken else set()
    return named == poisons, bool(named - guilty), prober.spent


def report(title, results):
    solved, wrong, reruns = zip(*results, strict=True)
    print(
        f"{title:<52} n={len(solved):<5} solved {statistics.mean(solved):6.1%}  bystander named "
        f"{statistics.mean(wrong):5.1%}  reruns: mean {statistics.mean(reruns):.0f}, most {max(reruns)}"
    )


def sampled(poisons, needed, broken, fixed, times=300):
    for _ in range(times):
        items = draw.sample(range(ITEMS), poisons + needed)
        yield search(set(items[:poisons]), set(items[poisons:]), broken, fixed)


report(
    "1 poisonous, 1 needed, every placing",
    [search({a}, {b}, 0, 1) for a, b in itertools.permutations(range(ITEMS), 2)],
)
for poisons, needed, broken, fixed in (
    (2, 1, 0, 1),
    (5, 1, 0, 1),
    (1, 1, 0.1, 0.9),
    (1, 1, 0.2, 0.8),
    (2, 1, 0.2, 0.8),
):
    title = f"{poisons} poisonous, {needed} needed, passes {broken:.0%} or, fixed, {fixed:.0%}"
    report(title, sampled(poisons, needed, broken, fixed))
for chance in (0.2, 0.5, 0.8):
    report(f"passes {chance:.0%} whatever is withheld", sampled(1, 0, chance, chance, 1000))

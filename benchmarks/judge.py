"""The local judge on what it was not trained on: its accuracy, with the rules, and its speed.

    python benchmarks/judge.py [--judge NAME]

Each world of a style that was left out is stored fact by fact. Then every other fact gets its update, and
the rest get a statement on the same subject that leaves them true. A second copy has it the other way.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import conversations
import updates
from samples import folder_with

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._judges import local

sys.path.append(str(Path(__file__).parent.parent / "training"))
import examples


def flagged_in(style, judge):
    """For each fact that was updated, and for each that was not, whether it was called outdated."""
    facts = {True: [], False: []}
    with tempfile.TemporaryDirectory() as store:
        mt.init(store)
        for number, world in enumerate(examples.worlds(style)):
            for half in (0, 1):
                later = [
                    fact.updates[0] if at % 2 == half else fact.compatible for at, fact in enumerate(world)
                ]
                said = [
                    {"id": at, "text": text}
                    for at, text in enumerate([*(fact.text for fact in world), *later])
                ]
                conversations.trace(scope := f"{number}-{half}", said)
                for at in range(len(world)):
                    facts[at % 2 == half].append((scope, f"m{at}"))
        mt.flush()
        found = set(
            ma.open(store, judge=judge).audit().findings.filter(kind="conflict")["scope", "key"].rows()
        )
    return ([fact in found for fact in facts[was_updated]] for was_updated in (True, False))


def pairs_per_cpu_second():
    worlds = [world for style in examples.LEFT_OUT for world in examples.worlds(style)]
    pairs = [(fact.text, fact.updates[0]) for world in worlds for fact in world]
    local.scores(pairs[:1])  # loads the model
    start = time.process_time()
    local.scores(pairs)
    return len(pairs) / (time.process_time() - start)


def report(name, result):
    print(f"{name}: precision {result.precision:.2f}, recall {result.recall:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--judge", default="local", help="none gives the rules' own figures")
    judge, samples = parser.parse_args().judge, folder_with(updates.DATA)
    for style in examples.LEFT_OUT:
        updated, others = (f"{sum(facts)} of {len(facts)}" for facts in flagged_in(style, judge))
        print(f"{style}: {updated} updates found, and {others} other facts flagged")
    person = examples.LEFT_OUT_PERSON
    report(f"Memora's {person}", conversations.measure({person: conversations.load(samples)[person]}, judge))
    for group, methods in updates.measure(samples, judge).items():
        report(f"letta-evals, {updates.GROUPS[group]}", methods["conflict"])
    if judge == "local":
        print(f"It reads {pairs_per_cpu_second():.0f} pairs in a CPU second")


if __name__ == "__main__":
    main()

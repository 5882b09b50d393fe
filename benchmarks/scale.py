"""Whether the inferred rules stay linear: one scope of 100,000 memories against one of 10,000."""

import random
import tempfile
import time

import mechtrace as mt
import mechtrace_attribution as ma

SIZES = (10_000, 100_000)
CITIES = ("Oslo", "Lima", "Pune", "Graz", "Cork", "Kobe", "Nice", "Bern")


def fact(rng, number):
    """Most share their wording with a third of the store. Subjects recur, so some facts conflict."""
    subject = rng.randrange(number + 1)
    return rng.choice(
        (
            f"Customer C{subject} lives in {rng.choice(CITIES)}.",
            f"Service s{subject} listens on port {rng.randrange(1024, 60000)}.",
            f"Likes {' '.join(f'topic{rng.randrange(3000)}' for _ in range(4))}",
        )
    )


def trace(store, size):
    """Each run searches, prompts, answers and writes five memories, and one in ten updates an old one."""
    rng, facts = random.Random(0), []
    mt.init(store)
    while len(facts) < size:
        hits = {f"m{n}": facts[n] for n in rng.sample(range(len(facts)), min(len(facts), 5))}
        with mt.run(scope="one", input=fact(rng, len(facts))) as run:
            with mt.memory_read(query="q") as read:
                read.returned(hits)
            with mt.llm("m", prompt="\n".join(list(hits.values())[:4])):
                run.output, run.score = next(iter(hits.values()), ""), rng.random()
            for _ in range(5):
                number = rng.randrange(len(facts)) if facts and rng.random() < 0.1 else len(facts)
                facts[number : number + 1] = [fact(rng, number)]
                with mt.memory_write(key=f"m{number}", content=facts[number]):
                    pass


def main():
    times = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as store:
            trace(store, size)
            opened = ma.open(store)
            start = time.perf_counter()
            findings = opened.audit().findings
            times.append(time.perf_counter() - start)
        inferred = len(findings.filter(evidence="inferred"))
        print(f"{size:>8,} memories: {times[-1]:5.1f} s, {inferred:,} inferred findings")
    print(f"{SIZES[1] // SIZES[0]} x the memories take {times[1] / times[0]:.1f} x as long")


if __name__ == "__main__":
    main()

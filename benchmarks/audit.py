"""How folding and auditing grow with one scope's size, beside DuckDB reading every column once."""

import random
import tempfile
import time

import duckdb

import mechtrace as mt
import mechtrace_attribution as ma

SIZES = (5_000, 50_000)


def trace(store, runs):
    """Each run writes a new memory, rewrites one hot key, and searches; one search in 50 is stale."""
    chance, words = random.Random(0), [f"w{n}x" for n in range(5000)]
    memories = []
    mt.init(store)
    for number in range(runs):
        memories.append(" ".join(chance.choices(words, k=12)))
        with mt.run(scope="one"):
            with mt.memory_read(query="q") as read:
                hits = {f"k{n}": memories[n] for n in chance.sample(range(number), min(number, 3))}
                read.returned(hits | {"hot": str(number - (2 if chance.random() < 0.02 else 1))})
            with mt.memory_write(key=f"k{number}", content=memories[-1]):
                pass
            with mt.memory_write(key="hot", content=str(number)):
                pass


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(store):
    fold = seconds(lambda: ma.open(store))
    audit = seconds(lambda: ma.open(store).audit())
    files = f"{store}/segments/*.parquet"
    scan = seconds(
        lambda: duckdb.execute("select max(hash(columns(*))) from read_parquet(?)", [files]).fetchall()
    )
    return fold, audit, scan


def main():
    audits = []
    for runs in SIZES:
        with tempfile.TemporaryDirectory() as store:
            trace(store, runs)
            fold, audit, scan = measure(store)
        audits.append(audit)
        print(
            f"{4 * runs:>8,} spans: fold {fold:5.2f} s, audit {audit:5.2f} s, {audit / scan:.0f} x one scan"
        )
    print(f"{SIZES[1] // SIZES[0]} x the spans take {audits[1] / audits[0]:.1f} x as long to audit")


if __name__ == "__main__":
    main()

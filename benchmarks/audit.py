"""The audit of 10 million spans: beside one scan, beside 1 million, and again after 1,000 new spans.

Usage: python benchmarks/audit.py FOLDER [SPANS]. The stores are kept in FOLDER, and used again.
"""

import argparse
import itertools
import multiprocessing
import os
import pickle
import resource
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb
from large_store import Rows, extend

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_fixtures import _load

NEW_SPANS = 1000
BUSIEST = {f"user-{number}" for number in range(100)}


def build(folder, spans):
    """The small store is the first tenth of the large one's history."""
    draft = folder.with_name(f"{folder.name}-draft")
    shutil.rmtree(draft, ignore_errors=True)
    traffic, rows = _load.Traffic(), Rows()
    extend(draft / "large", traffic.episodes(spans // 10), rows)
    shutil.copytree(draft / "large", draft / "small", copy_function=os.link)
    extend(draft / "large", traffic.episodes(spans - spans // 10), rows)
    mixed = list(traffic.episodes(NEW_SPANS))
    later = (episode for episode in traffic.episodes(10 * NEW_SPANS) if episode.scope not in BUSIEST)
    arrivals = {
        "from all users": mixed,
        "from all but the 100 busiest": list(itertools.islice(later, len(mixed))),
    }
    (draft / "next.pickle").write_bytes(pickle.dumps((rows.tick(), arrivals)))
    draft.rename(folder)


def scan(store):
    files = [str(path) for path in (store / "segments").iterdir()]
    duckdb.execute("SET enable_progress_bar = false")
    return duckdb.execute("SELECT max(hash(COLUMNS(*))) FROM read_parquet(?)", [files]).fetchall()


def audit(store):
    return ma.open(store).audit()


def timed(work, store):
    start = time.perf_counter()
    result = work(store)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, result


def measure(work, store):
    """Seconds, peak GiB and the result, from a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(timed, work, store).result()


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*")) / 1e6


def same(one, other):
    return one.findings.equals(other.findings) and vars(one) | {"findings": 0} == vars(other) | {
        "findings": 0
    }


def report(built, scratch):
    small, large = (
        shutil.copytree(built / name, scratch / name, copy_function=os.link) for name in ("small", "large")
    )
    scanned = sorted(measure(scan, large)[0] for _ in range(3))[1]
    tenth, _, _ = measure(audit, small)
    full, peak, result = measure(audit, large)
    print(f"Full audit of {result.spans:,} spans, with {len(result.findings):,} findings: {full:.1f} s")
    print(f"  {full / scanned:.1f} x one scan of {scanned:.1f} s (target: at most 10)")
    print(f"  {peak:.1f} GiB at its peak (target: at most 4 GB)")
    print(f"  {full / tenth:.1f} x a tenth of the spans, in {tenth:.1f} s (target: at most 12)")
    cache, segments = megabytes(large / "derived"), megabytes(large / "segments")
    print(f"  a cache of {cache:,.0f} MB, beside {segments:,.0f} MB of segments")
    print(f"With nothing new: {measure(audit, large)[0]:.1f} s")

    now, arrivals = pickle.loads((built / "next.pickle").read_bytes())
    mt.init(large, clock=itertools.count(now, _load.TICK_NS).__next__)
    for name, episodes in arrivals.items():
        for episode in episodes:
            _load.play(episode)
        seconds, _, result = measure(audit, large)
        spans = sum(episode.spans for episode in episodes)
        print(f"After {spans:,} new spans {name}: {seconds:.1f} s")
        print(f"  1/{full / seconds:.0f} of the full audit (target: at most 1/20)")
    shutil.rmtree(large / "derived")
    print("The same findings, scores and totals as a full audit:", same(result, measure(audit, large)[2]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("spans", type=int, nargs="?", default=10_000_000)
    given = parser.parse_args()
    built = given.folder / f"audit-{given.spans}"
    if not built.exists():
        build(built, given.spans)
    with tempfile.TemporaryDirectory(dir=given.folder) as scratch:
        report(built, Path(scratch))


if __name__ == "__main__":
    main()

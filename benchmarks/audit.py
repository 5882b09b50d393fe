"""The audit of 10 million spans: beside one scan, beside 1 million, and again after 1,000 new spans.
Also commands that find nothing new, beside the same on the demo store, and the audit of a tiny store.

Usage: python benchmarks/audit.py FOLDER [SPANS]. The stores are kept in FOLDER, and used again.
"""

import argparse
import itertools
import multiprocessing
import os
import pickle
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb
from large_store import Rows, extend
from long_conversations import COMMAND, command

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


def report_commands(large, demo):
    subprocess.run([*COMMAND, "demo", "--no-serve", "--store", demo], check=True, capture_output=True)
    times = {}
    for store in (large, demo):
        run_id = ma.open(store).sql("SELECT run_ids[1] FROM findings LIMIT 1").item()
        for words in (("show", run_id), ("sql", "SELECT kind, count(*) FROM findings GROUP BY ALL")):
            times.setdefault(words[0], []).append(min(command(store, *words)[0] for _ in range(3)))
    for name, (seconds, base) in times.items():
        print(f"  {name}: {seconds:.1f} s, {seconds / base:.1f} x that on the demo store (target: at most 3)")


def report_tiny(scratch):
    seconds = []
    for number in range(6):
        _load.trace(store := scratch / f"tiny-{number}", 32)
        start = time.process_time()
        audit(store)
        middle = time.process_time()
        audit(store)
        seconds.append((middle - start, time.process_time() - middle))
    first, again = map(statistics.median, zip(*seconds[1:], strict=True))
    print(f"An audit of 32 spans in a warm process: {first:.2f} s of CPU, and {again:.2f} s with nothing new")


def report(built, scratch):
    small, large = (
        shutil.copytree(built / name, scratch / name, copy_function=os.link) for name in ("small", "large")
    )
    scanned = sorted(measure(scan, large)[0] for _ in range(3))[1]
    tenth, _, _ = measure(audit, small)
    full, peak, result = measure(audit, large)
    print(f"Full audit of {result.spans:,} spans, with {len(result.findings):,} findings: {full:.1f} s")
    print(f"  {full / scanned:.1f} x one scan of {scanned:.1f} s (target: at most 20)")
    print(f"  {peak:.1f} GiB at its peak (target: at most 2)")
    print(f"  {full / tenth:.1f} x a tenth of the spans, in {tenth:.1f} s (target: at most 12)")
    derived, segments = megabytes(large / "derived"), megabytes(large / "segments")
    print(f"  derived/ is {derived / segments:.2f} x the segments' {segments:,.0f} MB (target: at most 0.5)")
    print(f"With nothing new: {measure(audit, large)[0]:.1f} s")
    report_commands(large, scratch / "demo")

    now, arrivals = pickle.loads((built / "next.pickle").read_bytes())
    mt.init(large, clock=itertools.count(now, _load.TICK_NS).__next__)
    for name, episodes in arrivals.items():
        for episode in episodes:
            _load.play(episode)
        seconds, _, result = measure(audit, large)
        spans = sum(episode.spans for episode in episodes)
        print(f"After {spans:,} new spans {name}: {seconds:.1f} s")
        print(f"  1/{full / seconds:.0f} of the full audit (target: at most 1/30)")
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
        report_tiny(Path(scratch))


if __name__ == "__main__":
    main()

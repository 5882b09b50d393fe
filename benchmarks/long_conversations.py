"""One user's long conversations, in which every prompt repeats all that was said before it.

Usage: python benchmarks/long_conversations.py FOLDER [CONVERSATIONS]. They go through the tracer, with its
masking on. The store is kept in FOLDER, and used again. Each figure is that of a whole command.
"""

import argparse
import itertools
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_fixtures import _load

TURNS, MEMORIES, HITS = 10, 200, 4
SECOND = 10**9
COMMAND = [sys.executable, "-m", "mechtrace_cli"]


def converse(store, numbers):
    """Each conversation is a run of about 23 spans and 670 KB of prompts."""
    words = [f"{a}{b}{c}" for a, b, c in itertools.product(*[("ba", "do", "ki", "lu", "mer", "sto")] * 3)]
    for number in numbers:
        rng = random.Random(number)
        mt.init(store, clock=itertools.count(_load.START_NS + number * 600 * SECOND, SECOND).__next__)

        def text(length, rng=rng):
            return " ".join(rng.choices(words, k=length))

        with mt.run("chat", scope="ada", input=text(20)) as run:
            messages = []
            for _ in range(TURNS):
                with mt.memory_read(query=text(4)) as read:
                    hits = read.returned(dict(memory(rng.randrange(MEMORIES)) for _ in range(HITS)))
                # One hit of the four is left out of the prompt, so that its words are searched for too.
                said = "\n".join([*list(hits.values())[1:], text(1400)])
                messages.append({"role": "user", "content": said})
                with mt.llm("model", prompt=messages) as call:
                    call.output = text(200)
                messages.append({"role": "assistant", "content": call.output})
            for key, content in (memory((2 * number + n) % MEMORIES) for n in range(2)):
                with mt.memory_write(key=key, content=content):
                    pass
            run.output, run.score = call.output, 1
    mt.flush()
    mt.init(False)
    return run.id


def memory(number):
    return f"m{number}", f"Locker {number} in hall H{number % 7} opens with the code K-{number * 7919}."


def command(store, *words):
    """Its seconds, its CPU seconds and its peak MB."""
    start = time.perf_counter()
    line = [*COMMAND, *words, "--store", str(store)]
    _, status, usage = os.wait4(subprocess.Popen(line, stdout=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def report(store, conversations):
    def show(title, figures, beside=""):
        print(f"{title:32} {figures[0]:6.1f} s {figures[1]:6.1f} CPU s {figures[2]:6.0f} MB   {beside}")

    plain = min(command(store, "sql", "select count(*) from spans") for _ in range(3))
    show("a count of spans", plain)
    first = command(store, "audit")
    show("the first audit", first, "target: 700 MB for 300 conversations, 1,536 MB for 3,000")
    run_id = converse(store, [conversations])
    again = command(store, "audit")
    ratios = f"{again[0] / plain[0]:.1f} x the count (target for 300: 2.5), 1/{first[0] / again[0]:.0f}"
    show("an audit after one more run", again, f"{ratios} of the first (target for 3,000: 1/30)")
    for words in (("show", run_id), ("sql", "select used, count(*) from uses group by all")):
        figures = min(command(store, *words) for _ in range(3))
        title = "show" if words[0] == "show" else "a query of uses"
        show(title, figures, f"{figures[0] / plain[0]:.1f} x the count (target for 300: 1.5)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("conversations", type=int, nargs="?", default=300)
    parser.add_argument("--build", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    built = given.folder / f"conversations-{given.conversations}"
    if given.build:
        draft = built.with_name(f"{built.name}-draft")
        shutil.rmtree(draft, ignore_errors=True)
        converse(draft, range(given.conversations))
        ma.open(draft)
        draft.rename(built)
        return
    if not built.exists():
        # In a process of its own, since a command's peak memory starts from its parent's.
        subprocess.run([sys.executable, *sys.argv, "--build"], check=True)
    with tempfile.TemporaryDirectory(dir=given.folder) as scratch:
        report(shutil.copytree(built, Path(scratch, "store")), given.conversations)


if __name__ == "__main__":
    main()

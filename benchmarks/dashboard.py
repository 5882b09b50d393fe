"""Each dashboard page's time to ready in a real browser: on a large store, as a ratio to the demo store.

Usage: python benchmarks/dashboard.py FOLDER [SPANS]. The stores are kept in FOLDER, and used again.
"""

import argparse
import contextlib
import io
import json
import math
import random
import shutil
import statistics
import subprocess
import sys
import threading
import time
from pathlib import Path
from urllib.parse import urlencode, urlsplit
from urllib.request import urlopen

from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import sync_playwright

import mechtrace as mt
import mechtrace_attribution as ma

COMMAND = [sys.executable, "-m", "mechtrace_cli"]
LONG_RUN, DEEP_RUN = 50_000, 2_000
RUNS_PER_SCOPE = 200
REPEATS = 3
READY = {"/runs": "#runs tbody tr", "/run": "#detail h2", "/": "main .tiles"}
SUBJECTS = [
    f"{owner} {thing}"
    for owner in ("office", "home", "travel", "team", "gym")
    for thing in ("locker", "desk", "phone", "invoice", "parking bay", "badge")
]
TOOLS = ("search_calendar", "send_mail", "book_room", "file_expense")


class Assistant:
    """Recalls, prompts, calls a tool and answers. Its cache is sometimes stale, and its tools can fail."""

    def __init__(self, store):
        self.rng, self.spans, self.now = random.Random(0), 0, 1_750_000_000 * 10**9
        self.memories, self.replaced = {}, {}
        mt.init(store, clock=self.tick)

    def tick(self):
        self.now += int(self.rng.expovariate(1 / 2e8)) + 1000
        return self.now

    def run(self, scope, turns=1):
        subject = self.rng.choice(SUBJECTS)
        labels = {"release": f"1.{self.spans // 100_000}", "channel": self.rng.choice(("web", "chat"))}
        with mt.run("assist", scope=scope, input=f"What is my {subject}?", labels=labels) as run:
            for turn in range(turns):
                with mt.step(f"turn {turn}"):
                    run.output, right = self.turn(scope, subject)
                subject = self.rng.choice(SUBJECTS)
            run.score = float(right and self.rng.random() < 0.97)
        self.spans += 1

    def turn(self, scope, subject):
        rng, held = self.rng, self.memories.setdefault(scope, {})
        hits = {key: held[key] for key in (subject, *rng.sample(SUBJECTS, 2)) if key in held}
        stale = (scope, subject) in self.replaced and rng.random() < 0.02
        if stale:
            hits[subject] = self.replaced[scope, subject]
        with mt.memory_read(query=subject) as read:
            read.returned(hits)
        system = "You are a personal assistant. You know:\n" + "\n".join(hits.values())
        prompt = [
            {"role": "system", "content": system},
            {"role": "user", "content": f"What is my {subject}?"},
        ]
        tool, answer = rng.choice(TOOLS), hits.get(subject, "I do not know.")
        with mt.llm("small", prompt) as call:
            call.output = {"tool": tool, "arguments": {"about": subject}}
        with contextlib.suppress(TimeoutError), mt.tool(tool, {"about": subject}) as call:
            if rng.random() < 0.01:
                raise TimeoutError("no answer in 30 s")
            call.output = {"status": "ok", "rows": rng.randrange(20)}
        with mt.llm("small", prompt) as call:
            call.output = answer
        self.spans += 5
        if rng.random() < 0.3:
            if subject in held:
                self.replaced[scope, subject] = held[subject]
            held[subject] = f"My {subject} is {rng.choice('ABCDEF')}-{rng.randrange(100, 9999)}."
            with mt.memory_write(key=subject, content=held[subject]):
                self.spans += 1
        return answer, not stale

    def deep_run(self):
        with mt.run("deep", scope="deep"), contextlib.ExitStack() as stack:
            for level in range(DEEP_RUN):
                stack.enter_context(mt.step(f"level {level}"))
        self.spans += DEEP_RUN + 1


def build(folder, spans):
    """The large store starts as a copy of the demo store, so that it has an experiment and a blame."""
    demo, large, draft = folder / "demo", folder / f"spans-{spans}", folder / f"draft-{spans}"
    if not demo.exists():
        subprocess.run([*COMMAND, "demo", "--no-serve", "--store", demo], check=True, capture_output=True)
    if not large.exists():
        shutil.rmtree(draft, ignore_errors=True)
        assistant = Assistant(shutil.copytree(demo, draft))
        assistant.run("batch", turns=round(LONG_RUN / 5.25))
        assistant.deep_run()
        scopes = [f"user-{number}" for number in range(max(1, spans // 6 // RUNS_PER_SCOPE))]
        while assistant.spans < spans:
            assistant.run(assistant.rng.choice(scopes))
        ma.open(draft)
        draft.rename(large)
    return demo, large


def routes(store, address, is_large):
    """Name: address. On the large store, each names something that the demo store does not hold."""
    listed = "/_runs.json?finding=stale_read&status=failed" + ("&label=release" if is_large else "")
    with urlopen(address + listed) as answer:
        failed = [run for run in json.load(answer)["runs"] if run["spans"] < DEEP_RUN]
    run, other = failed[0], failed[-1]["run_id"]
    opened = ma.open(store)
    sized = dict(opened.sql("SELECT scope, run_id FROM runs WHERE scope IN ('batch', 'deep')").rows())
    experiment, verdict = opened.experiments()[0], opened.verdicts()[0]
    pages = {
        "overview": ("/", {}),
        "findings": ("/findings", {}),
        "runs": ("/runs", {}),
        "runs, filtered": ("/runs", {"q": "locker", "max_score": 0.5, "sort": "-duration_ms"}),
        "run": ("/run", {"id": run["run_id"]}),
        f"run of {LONG_RUN:,} spans": ("/run", {"id": sized.get("batch", run["run_id"])}),
        f"run {DEEP_RUN:,} deep": ("/run", {"id": sized.get("deep", run["run_id"])}),
        "memory": ("/memory", {"scope": run["scope"], "run": run["run_id"]}),
        "experiments": ("/experiments", {}),
        "experiment": ("/experiment", {"id": experiment.path.name}),
        "pair": ("/pair", {"a": run["run_id"], "b": other}),
        "blame": ("/blame", {"id": verdict.path.name}),
        "tools": ("/tools", {}),
    }
    return {name: f"{path}?{urlencode(query)}" for name, (path, query) in pages.items()}


@contextlib.contextmanager
def serving(store):
    """Gives the address once the first audit is done, and how many seconds that took."""
    command = [*COMMAND, "serve", "--store", store, "--port", "0", "--grpc-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address, start = server.stderr.readline().split()[2].rstrip("/"), time.perf_counter()
            threading.Thread(target=shutil.copyfileobj, args=(server.stderr, io.StringIO())).start()
            while not (status := status_of(address))["generation"]:
                if status["problem"]:
                    sys.exit(status["problem"])
                time.sleep(0.2)
            yield address, time.perf_counter() - start
        finally:
            server.terminate()
            server.wait()


def status_of(address):
    with urlopen(f"{address}/_status") as answer:
        return json.load(answer)


def seconds_to_ready(page, url):
    """From asking for the address until the content is drawn. Infinite if it is not, within 30 s."""
    path = urlsplit(url).path
    start = time.perf_counter()
    page.goto(url, wait_until="commit")
    try:
        page.wait_for_function(f"document.querySelector({READY.get(path, 'main h1, main h2')!r})")
    except PlaywrightTimeout:
        return math.inf
    return time.perf_counter() - start


def visits(page, address, pages):
    """Each page's name and address. The run leads on to its finding and artifact, as it does for a user."""
    for name, path in pages.items():
        yield name, address + path
        if name == "run":
            links = {"finding": "#detail a.finding", "artifact": "#detail a[href^='/artifact']"}
            page.goto(address + path)
            found = {name: page.locator(link).first.get_attribute("href") for name, link in links.items()}
            yield from ((name, address + href) for name, href in found.items())


def seconds_until_shown(page, address, store):
    """From the end of a new user's run that reads a stale value until the open overview is redrawn."""
    seconds_to_ready(page, f"{address}/")
    shown = page.locator("main").get_attribute("data-generation")
    mt.init(store)
    scope = f"newcomer-{time.time_ns()}"
    with mt.run(scope=scope):
        for desk in ("A-17", "B-42"):
            with mt.memory_write(key="desk", content=desk):
                pass
        with mt.memory_read(key="desk") as read:
            read.returned("A-17")
    start = time.perf_counter()
    while True:
        page.wait_for_selector(f"main:not([data-generation='{shown}']) .tiles", timeout=600_000)
        seconds, shown = time.perf_counter() - start, page.locator("main").get_attribute("data-generation")
        with urlopen(f"{address}/_runs.json?finding=stale_read&scope={scope}") as answer:
            if json.load(answer)["runs"]:
                return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("spans", type=int, nargs="?", default=1_000_000)
    arguments = parser.parse_args()
    demo, large = build(arguments.folder, arguments.spans)
    shutil.rmtree(large / "derived", ignore_errors=True)
    with serving(large) as (there, audit), serving(demo) as (here, base), sync_playwright() as playwright:
        print(f"First audit, before any page: {audit:.1f} s, and {base:.1f} s on the demo store", flush=True)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        seconds_to_ready(page, f"{here}/runs"), seconds_to_ready(page, f"{there}/runs")  # caches the scripts
        pairs = zip(
            visits(page, here, routes(demo, here, False)),
            visits(page, there, routes(large, there, True)),
            strict=True,
        )
        print(f"{'':22}{'first visit':>24}{f'median of the next {REPEATS}':>28}")
        for (name, small), (_, big) in pairs:
            times = [[seconds_to_ready(page, url) for url in (small, big)] for _ in range(1 + REPEATS)]
            later = [statistics.median(column) for column in zip(*times[1:], strict=True)]
            cells = (f"{b:5.2f} s / {a:4.2f} s = {b / a:4.1f} x" for a, b in (times[0], later))
            print(f"{name:22}{'   '.join(cells)}", flush=True)
        seconds = statistics.median(seconds_until_shown(page, there, large) for _ in range(REPEATS))
        share = f"1/{audit / seconds:.0f} of the first audit (target: at most 1/15)"
        print(f"A new run and its finding on an open page: {seconds:.1f} s, {share}")


if __name__ == "__main__":
    main()

"""How often the content rules raise an alarm on histories in which nothing is wrong.

    python benchmarks/null_control.py REPOSITORY... [--runs 4000] [--judge local] [--list]

Each commit that changes a git repository's SKILL.md, CLAUDE.md, AGENTS.md or memory bank is played as a run
that reads those files and then writes them. Between commits, runs from the public sample logs read the
current files, and then do what they did in their own logs. They never saw these files, so every `stale_use`
is a false alarm. A `stale_copy` may be true, since people do leave copies behind: read each with --list.
"""

import argparse
import itertools
import random
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import polars as pl

import mechtrace as mt
import mechtrace_attribution as ma

FILES = ("*SKILL.md", "*CLAUDE.md", "*AGENTS.md", "*memory-bank/*.md")
TICK_NS = 10**9
MOST_FILES_READ = 3
# A turn, or a whole run if it has none, with its tool calls.
TURNS = """
select t.input, t.output, list({tool: c.tool_name, arguments: c.input, result: c.output} order by c.start_ns)
    filter (c.span_id is not null)
from spans t left join spans c on c.trace_id = t.trace_id and c.parent_id = t.span_id and c.kind = 'tool'
where t.kind = 'run' or t.name like 'turn %' or t.name like 'sub-agent %'
group by t.trace_id, t.span_id, t.input, t.output order by t.trace_id, t.span_id
"""


class Turn(NamedTuple):
    input: str | None
    output: str | None
    calls: list[dict]


class Result(NamedTuple):
    edits: int
    runs: int
    findings: pl.DataFrame

    @property
    def false_alarms(self):
        """The number of runs that were said to have used an old value."""
        return len({run for runs in self.findings.filter(kind="stale_use")["run_ids"] for run in runs})


def commits(repository):
    """For each commit, oldest first, the new text of each file that it changed; None if it deleted it."""

    def git(*words):
        done = subprocess.run(["git", "-C", repository, *words], capture_output=True, check=True)
        return done.stdout.decode(errors="replace")

    log = git("log", "--first-parent", "--reverse", "--raw", "--no-renames", "--format=%x00", "--", *FILES)
    for commit in log.split("\0")[1:]:
        changes = (line.split(maxsplit=5) for line in commit.splitlines() if line)
        yield {path: None if how == "D" else git("show", blob) for _, _, _, blob, how, path in changes}


def turns_in(logs):
    with tempfile.TemporaryDirectory() as store:
        ma.import_logs(logs, store)
        found = ma.open(store).sql(TURNS).rows()
    distinct = {repr(row): Turn(*row[:2], row[2] or []) for row in found if row[1] or row[2]}
    return list(distinct.values())


def read(path, text):
    with (mt.skill_read if path.endswith("SKILL.md") else mt.memory_read)(key=path) as found:
        found.returned(text)


def edit(scope, files, commit):
    with mt.run("edit", scope=scope):
        for path, text in commit.items():
            is_skill = path.endswith("SKILL.md")
            if path in files:
                read(path, files[path])
            if text is None:
                with (mt.skill_delete if is_skill else mt.memory_delete)(key=path):
                    del files[path]
            else:
                with (mt.skill_write if is_skill else mt.memory_write)(key=path, content=text):
                    files[path] = text


def act(scope, files, turn):
    with mt.run("act", scope=scope, input=turn.input) as run:
        for path, text in files.items():
            read(path, text)
        for made in turn.calls:
            with mt.tool(made["tool"], arguments=made["arguments"]) as call:
                call.result = made["result"]
        run.output = turn.output


def measure(histories, turns, runs, store, seed=0, judge=None):
    """`histories` gives each scope its commits. About `runs` runs are spread evenly after the commits."""
    rng, clock = random.Random(seed), itertools.count(time.time_ns() - 30 * 86_400 * 10**9, TICK_NS)
    mt.init(store, clock=lambda: next(clock))
    each = -(-runs // sum(map(len, histories.values())))
    edits = acted = 0
    for scope, history in histories.items():
        files = {}
        for commit in history:
            edits += sum(path in files and text is not None for path, text in commit.items())
            edit(scope, files, commit)
            for turn in rng.choices(turns, k=each):
                others = rng.sample(sorted(files), min(len(files), MOST_FILES_READ))
                chosen = [*(path for path in commit if path in files), *others][:MOST_FILES_READ]
                act(scope, {path: files[path] for path in chosen}, turn)
            acted += each
    mt.flush()
    return Result(edits, acted, ma.open(store, judge=judge).audit().findings)


def main():
    from samples import folder_with  # found only when this runs as a script, and the tests import it

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("repositories", nargs="+", type=Path, help="clones with their full history")
    parser.add_argument("--runs", type=int, default=4000)
    parser.add_argument("--list", action="store_true", help="print each error and warning on content")
    parser.add_argument("--store", type=Path, help="keep the runs in this new store")
    parser.add_argument("--judge", help="as for mechtrace audit")
    arguments = parser.parse_args()
    turns = turns_in(folder_with("logs/SOURCES.md") / "logs")
    histories = {str(path): list(commits(path)) for path in arguments.repositories}
    with tempfile.TemporaryDirectory() as folder:
        result = measure(histories, turns, arguments.runs, arguments.store or folder, judge=arguments.judge)
    print(f"{result.edits:,} edits, and {result.runs:,} runs drawn from {len(turns)} real turns")
    print(f"runs with a false stale_use: {result.false_alarms:,} ({result.false_alarms / result.runs:.2%})")
    for (severity, kind), count in sorted(Counter(result.findings["severity", "kind"].rows()).items()):
        print(f"  {severity:<8} {kind:<14} {count:>5}")
    if arguments.list:
        listed = result.findings.filter(pl.col("severity") != "hint", pl.col("kind") != "never_read")
        for kind, scope, message in listed.sort("kind", "scope", "key")["kind", "scope", "message"].rows():
            print(f"\n{kind} [{scope}] {message}")


if __name__ == "__main__":
    main()

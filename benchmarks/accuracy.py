"""Precision and recall of the inferred findings, on model-labelled cases.

    python benchmarks/accuracy.py [--errors]

The labels follow the rules' definitions, not the audit's output. Tune on the `tuning` split only.
Each line of cases/<kind>.jsonl is a case, played in a scope of its own. It is flagged if that scope has
a finding of that kind, active or not, at any severity.

A run is a string of steps, in order, joined by " | ". Text that is a JSON object is passed as a dict.

    in TEXT, out TEXT, score N   the run's input, output and score
    times N                      play this run N times; `#N` in a step counts them from 1
    after N                      this many hours pass before each playing
    w KEY: TEXT                  write a memory; `w KEY>OLD: TEXT` also retires OLD
    a KEY: TEXT                  write what KEY held, with TEXT as a further line
    d KEY                        delete a memory
    r KEY                        read what was last written to KEY; `r KEY: TEXT` returns TEXT instead
    r? KEY                       read KEY without recording what came back
    sw, sd, sr                   write, delete or read a skill
    compact TEXT                 write TEXT as the summary of the conversation so far; `r summary` reads it
    q QUERY: KEY,KEY             search memory and get these hits, if any
    h QUERY: TEXT                look up history and get this hit
    llm PROMPT                   call a model; a bare `llm` records no prompt
    t NAME: ARGUMENTS => RESULT  call a tool; with `t!` it raises RESULT
    tools NAME,NAME              offer these tools
"""

import argparse
import contextlib
import json
import tempfile
from collections import Counter
from pathlib import Path

import mechtrace as mt
import mechtrace_attribution

CASES = Path(__file__).parent / "cases"
KINDS = tuple(sorted(path.stem for path in CASES.glob("*.jsonl")))
FIELDS = ("in", "out", "score", "times", "after")
SPLITS = ("tuning", "held_out")
COUNTS = ("cases", "true_positives", "false_positives", "misses")
TICK_NS = 5 * 10**9  # wider than the skew margin, so that no two steps overlap
WRITES = {"w": mt.memory_write, "sw": mt.skill_write}
READS = {"r": mt.memory_read, "sr": mt.skill_read}
DELETES = {"d": mt.memory_delete, "sd": mt.skill_delete}


def load() -> list[dict]:
    cases = []
    for kind in KINDS:
        for line in (CASES / f"{kind}.jsonl").read_text(encoding="utf-8").splitlines():
            case = json.loads(line)
            cases.append(case | {"kind": kind, "scope": f"case-{len(cases):03}"})
    return cases


def value(text: str) -> str | dict:
    return json.loads(text) if text.startswith("{") else text


def play_step(op: str, rest: str, written: dict) -> None:
    head, _, text = (part.strip() for part in rest.partition(":"))
    if op in WRITES:
        key, *retires = head.split(">")
        written[key] = value(text)
        with WRITES[op](key=key, content=written[key], retires=retires or None):
            pass
    elif op == "a":
        play_step("w", f"{head}: {written.get(head, '')}\n{text}", written)
    elif op == "compact":
        written["summary"] = rest
        with mt.memory_write(key="summary", content=rest, source="compaction"):
            pass
    elif op == "r?":
        with mt.memory_read(key=head):
            pass
    elif op == "tools":
        mt.tools_offered([{"name": name.strip()} for name in rest.split(",")])
    elif op in DELETES:
        with DELETES[op](key=head):
            pass
    elif op in READS:
        with READS[op](key=head, source="compaction" if head == "summary" else None) as read:
            read.returned([{"key": head, "content": value(text) if text else written[head]}])
    elif op == "q":
        with mt.memory_read(query=head) as read:
            read.returned([{"key": key, "content": written[key]} for key in text.split(",") if key])
    elif op == "h":
        with mt.session_lookup(query=head) as read:
            read.returned([text])
    else:
        play_call(op, rest)


def play_call(op: str, rest: str) -> None:
    head, _, text = (part.strip() for part in rest.partition(":"))
    if op == "llm":
        with mt.llm("model", prompt=rest or None):
            pass
    elif op in ("t", "t!"):
        arguments, _, result = text.partition(" => ")
        with contextlib.suppress(OSError), mt.tool(head, arguments=value(arguments)) as call:
            if op == "t!":
                raise OSError(result)
            call.result = value(result)
    else:
        raise ValueError(f"unknown step: {op} {rest}")


class Clock:
    now = 1_420_070_400 * 10**9  # 2015

    def __call__(self) -> int:
        self.now += TICK_NS
        return self.now


def play(case: dict, clock: Clock) -> None:
    written: dict = {}
    for script in case["runs"]:
        times = dict(step.partition(" ")[::2] for step in script.split(" | ")).get("times", 1)
        for number in range(1, int(times) + 1):
            steps = [step.partition(" ")[::2] for step in script.replace("#N", str(number)).split(" | ")]
            fields = {op: rest for op, rest in steps if op in FIELDS}
            clock.now += int(float(fields.get("after", 0)) * 3600e9)
            with mt.run(case["scope"], scope=case["scope"], input=fields.get("in")) as run:
                for op, rest in steps:
                    if op not in FIELDS:
                        play_step(op, rest, written)
                if "out" in fields:
                    run.output = value(fields["out"])
                if "score" in fields:
                    run.score = float(fields["score"])


def judge() -> list[dict]:
    """Trace every case into one store, audit it once, and give each case its `flagged`."""
    cases = load()
    clock = Clock()
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "store"
        mt.init(store=store, clock=clock)
        for case in cases:
            play(case, clock)
        mt.flush()
        findings = mechtrace_attribution.open(store).audit().findings
    found = set(findings.select("kind", "scope").iter_rows())
    return [case | {"flagged": (case["kind"], case["scope"]) in found} for case in cases]


def tally(cases: list[dict]) -> dict:
    seen = Counter((case["expected"], case["flagged"]) for case in cases)
    right, wrong, missed = seen[True, True], seen[False, True], seen[True, False]
    return dict(zip(COUNTS, (len(cases), right, wrong, missed), strict=True)) | {
        "precision": right / (right + wrong) if right + wrong else None,
        "recall": right / (right + missed) if right + missed else None,
    }


def measure(judged: list[dict] | None = None) -> dict[str, dict[str, dict]]:
    """Counts, precision and recall (None if undefined) by kind, then by "tuning", "held_out" and "all".

    Without `judged` it calls `mechtrace.init`, which redirects this process's tracing.
    """
    cases = judge() if judged is None else judged
    return {
        kind: {
            split: tally([c for c in cases if c["kind"] == kind and split in (c["split"], "all")])
            for split in (*SPLITS, "all")
        }
        for kind in KINDS
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--errors", action="store_true", help="name the wrong cases of the tuning split")
    args = parser.parse_args()
    cases = judge()
    row = "{:<18}{:<10}{:>6}{:>10}{:>11}{:>8}{:>11}{:>8}".format
    print(row("kind", "split", "cases", "true pos", "false pos", "misses", "precision", "recall"))
    for kind, splits in measure(cases).items():
        for split, counts in splits.items():
            rates = ("n/a" if counts[r] is None else f"{counts[r]:.2f}" for r in ("precision", "recall"))
            print(row(kind, split, *(counts[name] for name in COUNTS), *rates))
    if args.errors:
        print("\nWrong in the tuning split:")
        for case in cases:
            if case["split"] == "tuning" and case["flagged"] != case["expected"]:
                print(f"  {case['kind']:<18}{'miss' if case['expected'] else 'false pos':<11}{case['name']}")


if __name__ == "__main__":
    main()

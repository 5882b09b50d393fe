"""What the audit finds in the memories that Mem0 and LangMem wrote and retrieved for 20 invented users.

The data, with its LLM judge's ratings, is published in Jenverse/Memory-Benchmark-1 (MIT). It has no labels
for findings: read them with --list. Only each user's final memories were recorded, so no earlier version is
replayed, and the order of writes within a session is just the file's. LangMem's memories all name the last
session, so one run writes them. No prompts were recorded, so there are no llm spans.
"""

import argparse
import json
import tempfile
from collections import Counter
from itertools import groupby

from samples import folder_with

import mechtrace as mt
import mechtrace_attribution as ma

FILES = {system: f"results/memorybench-systems/{system}.json" for system in ("mem0", "langmem")}
SCORES = {"correct": 1.0, "partially_correct": 0.5}


def session(memory):
    return memory["metadata"]["session_id"]


def trace(system, profile):
    """Replay one user, and return the lines that describe each run, by its id."""
    scope, runs = f"{system}/{profile['user_id']}", {}
    memories = sorted(profile["all_memories_after"], key=session)
    for number, written in groupby(memories, key=session):
        with mt.run("session", scope=scope, labels={"system": system}) as run:
            for memory in written:
                with mt.memory_write(key=memory["id"], content=memory["content"]):
                    pass
        runs[run.id] = [f"session {number} (writes only)"]
    ids = {memory["content"]: memory["id"] for memory in memories}
    for test in profile["test_results"]:
        query, answer, rating = test["query"], test["system_answer"], test["evaluation"]["rating"]
        hits = [
            {"id": ids[text], "text": text} if text in ids else {"text": text}
            for text in test["retrieved_memories"]
        ]
        with mt.run("test", scope=scope, input=query, labels={"system": system}) as run:
            with mt.memory_read(query=query) as read:
                read.returned(hits)
            run.output, run.score = answer, SCORES.get(rating, 0.0)
        runs[run.id] = [f"test {test['test_id']} ({rating})", f"  input:  {query}", f"  output: {answer}"]
    return runs


def report(system, path, listing):
    """Each system gets its own store, so that neither's words count as common in the other's."""
    profiles, runs = json.loads(path.read_text(encoding="utf-8"))["profile_results"], {}
    with tempfile.TemporaryDirectory() as store:
        mt.init(store)
        for profile in profiles:
            runs |= trace(system, profile)
        mt.flush()
        audit = ma.open(store).audit()
    memories = {memory["id"]: memory for profile in profiles for memory in profile["all_memories_after"]}
    ratings = [test["evaluation"]["rating"] for profile in profiles for test in profile["test_results"]]
    mean = sum(SCORES.get(rating, 0.0) for rating in ratings) / len(ratings)
    print(
        f"{system}: {len(profiles)} users, {len(memories)} memories, {len(ratings)} tests, rated {mean:.4f}"
    )
    print(f"  findings: {len(audit.findings)}")
    for kind, count in sorted(Counter(audit.findings["kind"]).items()):
        print(f"    {kind:<16} {count:>4}")
    print("  scores:")
    for name, score in audit.scores.items():
        print(f"    {name:<16} {score}")
    if listing:
        for finding in audit.findings.sort("kind", "scope", "key").iter_rows(named=True):
            describe(finding, memories, runs)
    print()


def describe(finding, memories, runs):
    print(f"\n[{finding['scope']}] {finding['kind']} {finding['key']}\n  {finding['message']}")
    if memory := memories.get(finding["key"]):
        print(f"  memory of session {session(memory)}: {memory['content']}")
    for run_id in finding["run_ids"]:
        for line in runs[run_id]:
            print(f"  {line}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--list", action="store_true", help="print each finding, with its runs' input and output"
    )
    arguments = parser.parse_args()
    samples = folder_with(*FILES.values())
    for system, name in FILES.items():
        report(system, samples / name, arguments.list)


if __name__ == "__main__":
    main()

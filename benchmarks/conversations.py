"""Precision and recall of `conflict` on what five invented people told an assistant over a month.

The statements are from Memora (geniesinc/Memora, Apache-2.0), whose generator recorded which one outdates
which. Each is written under a new key, and then all are read. A statement is rightly called outdated if a
later one is about the same thing. Recall is over those that a later one ends.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import mechtrace as mt
import mechtrace_attribution as ma

DATA = "updates/memora"


class Result(NamedTuple):
    flagged: int
    precision: float
    recall: float
    false_alarms: list[str]


def load(samples_path):
    return {
        path.stem: [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
        for path in sorted(Path(samples_path, DATA).glob("*.jsonl"))
    }


def trace(person, statements):
    texts = {f"m{statement['id']}": statement["text"] for statement in statements}
    for key, text in texts.items():
        with mt.run("learn", scope=person), mt.memory_write(key=key, content=text):
            pass
    with mt.run("ask", scope=person), mt.memory_read(query="everything") as read:
        read.returned(texts)


def measure(people, judge=None):
    with tempfile.TemporaryDirectory() as store:
        mt.init(store)
        for person, statements in people.items():
            trace(person, statements)
        mt.flush()
        conflicts = ma.open(store, judge=judge).audit().findings.filter(kind="conflict")
    flagged = {(scope, key): message for scope, key, message in conflicts["scope", "key", "message"].rows()}
    said = [(person, statement) for person, statements in people.items() for statement in statements]
    followed = {(person, f"m{older}") for person, statement in said for older in statement["follows"]}
    ended = {(person, f"m{statement['ends']}") for person, statement in said if statement["ends"] is not None}
    wrong = [message for item, message in flagged.items() if item not in followed]
    return Result(
        len(flagged), 1 - len(wrong) / len(flagged), len(ended & flagged.keys()) / len(ended), wrong
    )


def main():
    from samples import folder_with  # found only when this runs as a script, and the tests import it

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--errors", action="store_true", help="print the false alarms")
    arguments = parser.parse_args()
    result = measure(load(folder_with(f"{DATA}/LICENSE")))
    print(f"{result.flagged} called outdated: precision {result.precision:.2f}, recall {result.recall:.2f}")
    if arguments.errors:
        print(*result.false_alarms, sep="\n")


if __name__ == "__main__":
    main()

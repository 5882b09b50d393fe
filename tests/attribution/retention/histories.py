"""Seeded random histories that reach every rule of lineage, and ways to look into a store."""

import contextlib
import json
import random
from datetime import UTC, datetime, timedelta

import pyarrow.parquet as pq

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import Story, inbox_batches, span_in

SUBJECTS = {"form": "My expense form is {}.", "desk": "The desk that I sit at is {}.", "car": "Car plate: {}"}
SUBJECTS["copy"] = SUBJECTS["form"]
VALUES = ("AX-171", "BY-420", "CZ-935", "DW-608", "EV-254")


def moment(ns):
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=ns // 1000)


def findings(store, **rules):
    return {row["id"]: row for row in ma.open(store, **rules).sql("from findings").to_dicts()}


def files_with(store, *words):
    """{file: the words that it holds}, with Parquet files decompressed."""
    found = {}
    for path in (path for path in store.rglob("*") if path.is_file()):
        data = path.read_bytes() + str(path.relative_to(store)).encode()
        if path.suffix == ".parquet":
            data += json.dumps(pq.read_table(path).to_pylist(), default=repr, ensure_ascii=False).encode()
        if held := [word for word in words if word.lower().encode() in data.lower()]:
            found[str(path.relative_to(store))] = held
    return found


def history(folder, seed, scopes=30, runs=450):
    """Batches of one span each, in order of end. Some spans are lost, and some come from a second host."""
    dice, story = random.Random(seed), Story(folder)
    users = [_User(f"user{n:02d}", dice, story) for n in range(scopes)]
    for _ in range(runs):
        user = dice.choice(users)
        user.run(dice.choice(users))
        story.wait(dice.choice([0, 1, 5]))
    batches = []
    for batch in inbox_batches(folder):
        if dice.random() < 0.004:
            continue
        if span_in(batch).trace_id[0] < 16:
            for pair in batch.resource_spans[0].resource.attributes:
                if pair.key in ("host.name", "service.instance.id"):
                    pair.value.string_value = "second"
        batches.append(batch)
    return batches


class _User:
    def __init__(self, name, dice, story):
        self.name, self.dice, self.story = name, dice, story
        self.stored, self.seen = {}, []
        self.odd = dice.sample(["keyless", "blind", "cut", "joined", "leak", "loose", "skill", "shared"], 2)

    def run(self, other):
        dice, self.seen = self.dice, []
        asked = dice.choice(["hello", "Which expense form is mine?", "What is my car plate?"])
        with mt.run(scope=self.name, input=asked) as run:
            for _ in range(dice.randint(0, 3)):
                usual = ["write"] * 6 + ["read"] * 4 + ["search", "search", "listing", "delete", "fail"]
                getattr(self, dice.choice(usual + self.odd))(other)
            with mt.llm("m", prompt="\n".join([asked, *(self.seen if dice.random() < 0.9 else [])])):
                pass
            said = dice.choice(["Done.", self.text(self.key()), *self.seen])
            run.output, run.score = said, float(dice.random() < 0.8)
        if "loose" in self.odd and dice.random() < 0.2:
            self.read(other)

    def key(self):
        return self.dice.choice(list(SUBJECTS))

    def text(self, key):
        return SUBJECTS[key].format(f"{self.dice.choice(VALUES)}{self.name[-2:]}")

    def hit(self, key):
        found = self.stored.get(key) if self.dice.random() < 0.8 else self.text(key)
        self.seen += [found] if found else []
        return found

    def hits(self):
        return {key: hit for key in self.dice.sample(list(SUBJECTS), 2) if (hit := self.hit(key))}

    def write(self, _):
        key = self.key()
        self.stored[key] = self.text(key)
        expiry = moment(self.story.now + 200 * 10**9)
        more = self.dice.choice([{}] * 8 + [{"retires": self.key()}, {"expires_at": expiry}])
        with mt.memory_write(key=key, content=self.stored[key], **more):
            pass

    def fail(self, _):
        with contextlib.suppress(OSError), mt.memory_write(key="form", content=self.text("form")):
            raise OSError("the disk is full")

    def delete(self, _):
        key = self.key() if self.dice.random() < 0.8 else None
        with mt.memory_delete(key=key):
            self.stored = {k: text for k, text in self.stored.items() if key not in (k, None)}

    def read(self, _):
        with mt.memory_read(key=(key := self.key())) as read:
            read.returned(self.hit(key))

    def search(self, _):
        with mt.memory_read(query="q") as read:
            read.returned(self.hits())

    def listing(self, _):
        with mt.memory_read(complete=True) as read:
            read.returned(self.hits())

    def keyless(self, _):
        key = self.key()
        if self.dice.random() < 0.5:
            self.stored[key] = self.text(key)
            with mt.memory_write(content=self.stored[key]):
                pass
        else:
            with mt.memory_read(query="q") as read:
                read.returned(list(self.hits().values()))

    def blind(self, _):
        with mt.memory_read(key=self.dice.choice([None, self.key()])):
            pass

    def cut(self, _):
        with mt.memory_read(query="q") as read:
            read.returned({key: text[:12] for key, text in self.stored.items()})

    def joined(self, _):
        with mt.memory_read(query="q") as read:
            read.returned(["Notes:\n" + "\n".join(self.stored.values())])

    def leak(self, other):
        named = {"scope": other.name} if self.dice.random() < 0.5 else {}
        self.seen += other.stored.values()
        with mt.memory_read(query="q") as read:
            read.returned([{"id": key, "content": text, **named} for key, text in other.stored.items()])

    def loose(self, other):
        self.search(other)

    def skill(self, _):
        name = self.dice.choice(["deploy", "review"])
        if self.dice.random() < 0.4:
            with mt.skill_write(key=name, content=f"To {name}, follow the checklist."):
                pass
        else:
            with mt.skill_read(key=name) as read:
                read.returned(f"To {name}, follow the checklist.")

    def shared(self, _):
        key, text = self.dice.choice(["room", "lead"]), f"The team uses {self.dice.choice(VALUES)}"
        if self.dice.random() < 0.5:
            with mt.memory_write(key=key, content=text, scope="team"):
                pass
        else:
            with mt.memory_read(key=key, scope="team") as read:
                read.returned(text)

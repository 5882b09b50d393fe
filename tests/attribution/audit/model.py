"""A plain Python model of the lineage rules, replayed one event at a time, and random histories for it."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import mechtrace as mt

KEYS = ("k0", "k1", "k2")
VALUES = ("red is the colour", "blue is the colour", "green is the colour", "yes")
GRACE = 3


@dataclass(eq=False)
class Version:
    key: str
    content: str
    run: str | None  # None if it is untraced

    ended: bool = False  # by a write or delete
    lapsed: bool = False
    later_runs: int = 0
    reused: bool = False
    written: bool = False
    until: float = math.inf  # the number of the action that ended it, or at which it lapsed
    deleted_in: str | None = None


@dataclass
class Model:
    """One scope."""

    versions: list = field(default_factory=list)
    links: list = field(default_factory=list)  # for each hit: (key, content, the run that wrote it)
    faults: dict = field(default_factory=lambda: defaultdict(set))  # (kind, subject): runs
    failing: set = field(default_factory=set)
    copies: list = field(default_factory=list)  # a version, its run, and the current ones with its content
    actions: int = 0

    def current(self, key=None):
        return [v for v in self.versions if not v.ended and not v.lapsed and key in (None, v.key)]

    def end(self, key=None, keeping=None, deleted_in=None):
        for version in self.versions:
            if key in (None, version.key) and version is not keeping and not version.ended:
                version.ended, version.deleted_in = True, deleted_in
                version.until = min(version.until, self.actions)

    def add(self, version, run):
        if version.content != "yes" and (same := [v for v in self.current() if v.content == version.content]):
            self.copies.append((version, run, same))
        self.versions.append(version)

    def write(self, run, key, content, retires):
        self.failing = {(k, c) for k, c in self.failing if k != key}
        same = next((v for v in self.current(key) if v.content == content), None)
        self.end(key, keeping=same)
        if retires not in (None, key):
            self.end(retires)
        if same is None:
            self.add(same := Version(key, content, run), run)
        same.written = True

    def hit(self, run, key, content):
        known = [v for v in self.versions if (v.key, v.content) == (key, content)]
        if not known:
            known = [Version(key, content, None)]
            self.add(known[0], run)
        version = known[-1]
        version.reused |= version.run != run
        self.links.append((key, content, version.run))
        if version.ended:
            self.faults["stale_read", version].add(run)

    def miss(self, run, key):
        for version in self.current(key):
            if version.written:
                self.faults["lost_write", version].add(run)

    def listed(self, keys):
        for version in self.current():
            if version.key not in keys:
                version.lapsed, version.until = True, self.actions

    def finish(self, run):
        for key, content in self.failing:
            self.faults["failed_write", (key, content)].add(run)
        self.failing = set()
        for version in self.current():
            version.later_runs += version.run != run

    def findings(self):
        unread = [v for v in self.versions if v.run and not v.reused and v.later_runs >= GRACE]
        found = [("never_read", version.key, [version.run]) for version in unread]
        for copy, run, originals in self.copies:
            original = max(originals, key=lambda version: version.until)
            if copy.run is None or original.deleted_in != run:  # else it was moved
                found.append(("duplicate", copy.key, [run]))
        for (kind, subject), runs in self.faults.items():
            found.append((kind, subject[0] if kind == "failed_write" else subject.key, sorted(runs)))
        return found


def play(random, scope):
    """Traces one random history and gives the model that saw the same events."""
    model = Model()
    for _ in range(random.randint(1, 14)):
        with mt.run(scope=scope) as run:
            for _ in range(random.randint(0, 3)):
                _act(random, model, run.id)
        model.finish(run.id)
    return model


def _act(random, model, run):
    model.actions += 1
    key, content = random.choice(KEYS), random.choice(VALUES)
    action = random.choices(
        ["write", "fail", "delete", "clear", "read", "miss", "search", "list"], [8, 1, 2, 0.5, 4, 1, 2, 1]
    )[0]
    if action == "write":
        retires = random.choice([None, None, None, *KEYS])
        with mt.memory_write(key=key, content=content, retires=retires):
            model.write(run, key, content, retires)
    elif action == "fail":
        try:
            with mt.memory_write(key=key, content=content):
                raise OSError
        except OSError:
            model.failing.add((key, content))
    elif action in ("delete", "clear"):
        with mt.memory_delete(key=key) if action == "delete" else mt.memory_delete():
            model.end(key if action == "delete" else None, deleted_in=run)
    elif action == "miss":
        with mt.memory_read(key=key) as read:
            read.returned(None)
            model.miss(run, key)
    else:
        keys = [key] if action == "read" else random.sample(KEYS, random.randint(0, 3))
        # Mostly what is stored now; otherwise anything, which is stale or untraced.
        truth = {v.key: v.content for v in model.current() if random.random() < 0.7}
        hits = {key: truth.get(key) or random.choice(VALUES) for key in keys}
        if action == "list":
            model.listed(keys)
        with mt.memory_read(key=key if action == "read" else None, complete=action == "list") as read:
            read.returned(hits[key] if action == "read" else hits)
        for key, content in hits.items():
            model.hit(run, key, content)

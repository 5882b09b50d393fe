"""Random histories in which scopes bear on each other in every way that the rules know."""

import contextlib
import json
import random
from datetime import UTC, datetime

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import mechtrace as mt
from mechtrace._export._otlp import put_attributes
from tests.attribution.drift.catalogues import FIND, LOOKUP, MAIL
from tests.helpers import SECOND, Story, inbox_batches

USERS = ("ann", "bob", "cyd", "dee", "eve", "default")
KEYS = ("desk", "locker", "phone", "badge")
SKILL = "First call find_order, then send_mail."


def tangle(folder, seed, runs=150):
    """One batch for each span, in the order that they ended."""
    history = _History(folder, seed)
    for number in range(runs):
        history.step(late=number > runs / 2)
    batches = inbox_batches(folder) + history.foreign
    return sorted(
        batches, key=lambda batch: batch.resource_spans[0].scope_spans[0].spans[0].end_time_unix_nano
    )


def results(audit):
    """All that an audit says, for comparing with another."""
    return vars(audit) | {"findings": audit.findings.to_dicts()}


class _History:
    def __init__(self, folder, seed):
        self.rng, self.story, self.foreign = random.Random(seed), Story(folder), []
        self.values, self.run_ids = {}, []

    def step(self, late):
        rng = self.rng
        self.story.wait(rng.choice((1, 5, 60)))
        user, luck = rng.choice(USERS), rng.random()
        if luck < 0.03:
            rng.choice((self.write, self.read))(user)
        elif luck < 0.06 and self.run_ids:
            mt.score(rng.choice(self.run_ids), 0)
        elif luck < 0.2:
            self.third_party(user)
        else:
            self.run(user, [LOOKUP if late else FIND, MAIL])

    def run(self, user, tools):
        rng = self.rng
        labels = {"arm": rng.choice("ab")}
        with mt.run("shop", scope=user, input=f"What is my {rng.choice(KEYS)}?", labels=labels) as run:
            mt.tools_offered(tools)
            known = [text for _ in range(rng.randrange(3)) for text in self.read(user)]
            with mt.llm("m", prompt="\n".join(["You know:", *known[: rng.randrange(5)]])):
                pass
            if rng.random() < 0.15:
                with mt.tool(rng.choice(("find_order", "send_mail")), {"id": 1}):
                    pass
            if rng.random() < 0.15:
                self.skill()
            if rng.random() < 0.5:
                self.write(user)
            run.output, run.score = rng.choice([*known, "No idea."]), float(rng.random() < 0.8)
        self.run_ids.append(run.id)

    def read(self, user):
        rng, key, luck = self.rng, self.rng.choice(KEYS), self.rng.random()
        owner = "team" if luck < 0.15 else rng.choice(USERS) if luck < 0.3 else user
        hits = [{"id": key, "content": text} for text in self.recalled(owner, key)]
        if luck < 0.22:
            hits = [hit | {"scope": owner} for hit in hits]
        with mt.memory_read(key=key, scope="team" if owner == "team" else None) as read:
            if rng.random() < 0.98:
                read.returned(hits)
        return [hit["content"] for hit in hits]

    def recalled(self, owner, key):
        held, luck = self.values.get((owner, key), []), self.rng.random()
        return [] if luck < 0.05 else held[-2:-1] if luck < 0.3 else held[-1:]

    def write(self, user):
        rng = self.rng
        scope, key = "team" if rng.random() < 0.15 else None, rng.choice(KEYS)
        expiry = datetime.fromtimestamp(self.story.now / SECOND + 900, UTC) if rng.random() < 0.2 else None
        content = self.new_value(scope or user, key)
        with (
            contextlib.suppress(OSError),
            mt.memory_write(key=key, content=content, scope=scope, expires_at=expiry),
        ):
            if rng.random() < 0.05:
                raise OSError("no room")

    def new_value(self, owner, key):
        short = self.rng.random() < 0.2
        content = (
            f"{owner} {key} x{self.rng.randrange(99)}"
            if short
            else f"My {key} is B-{self.rng.randrange(1000, 9999)}."
        )
        self.values.setdefault((owner, key), []).append(content)
        return content

    def skill(self):
        name = f"refunds-{self.rng.randrange(3)}"
        if self.rng.random() < 0.5:
            with mt.skill_write(key=name, content=SKILL):
                pass
        else:
            with mt.skill_read(key=name) as read:
                read.returned(SKILL)

    def third_party(self, user):
        """Its user is often known only from another run of the conversation."""
        rng, key = self.rng, self.rng.choice(KEYS)
        trace, root = rng.randbytes(16), rng.randbytes(8)
        began = self.story.now
        found = [{"id": key, "content": text} for text in self.recalled(user, key)]
        operation, values = rng.choice(
            (
                ("search_memory", {"gen_ai.memory.records": json.dumps(found)}),
                ("retrieval", {"gen_ai.retrieval.documents": json.dumps(found)}),
                ("upsert_memory", None),
            )
        )
        values = values or {
            "gen_ai.memory.records": json.dumps([{"id": key, "content": self.new_value(user, key)}])
        }
        self.span(trace, rng.randbytes(8), root, began + 1, operation, values)
        who = {"user.id": user} if rng.random() < 0.4 else {}
        conversation = {"gen_ai.conversation.id": f"talk-{(USERS.index(user) + (rng.random() < 0.1)) % 6}"}
        self.span(trace, root, b"", began, "invoke_agent", who | conversation)

    def span(self, trace, span, parent, began, operation, values):
        self.story.wait(1)
        batch = TracesData()
        made = batch.resource_spans.add().scope_spans.add().spans.add(name=operation)
        made.trace_id, made.span_id, made.parent_span_id = trace, span, parent
        made.start_time_unix_nano, made.end_time_unix_nano = began, self.story.now
        put_attributes(made.attributes, {"gen_ai.operation.name": operation} | values)
        self.foreign.append(batch)

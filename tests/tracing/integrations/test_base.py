"""An integration that a user writes on the public base."""

import asyncio

import pytest

import mechtrace as mt
from tests.helpers import rows


class Notes:
    def __init__(self):
        self.rows = {}

    def save(self, user, key, text):
        if not text:
            raise ValueError("empty")
        self.rows[user, key] = text

    async def find(self, user=None):
        return [(owner, key, text) for (owner, key), text in self.rows.items() if user in (None, owner)]


class Bot:
    def __init__(self, notes):
        self.notes = notes

    def ask(self, user, question, whose):
        return asyncio.run(self.notes.find(whose))


class TracedNotes(mt.Integration):
    def install(self):
        self.trace(Notes, "save", self.save)
        self.trace(Notes, "find", self.find)
        self.trace_turns(
            Bot, "ask", lambda call: mt.Turn("bot", call.arguments["question"], call.arguments["user"])
        )

    def save(self, call):
        with self.writing(call) as changes:
            changes.append(mt.Memory(call.arguments["key"], call.arguments["text"], [call.arguments["user"]]))
            yield

    def find(self, call):
        with self.reading(filter(None, [call.arguments["user"]])) as found:
            yield
            memories = [mt.Memory(key, text, [user], (user, key, text)) for user, key, text in call.result]
            call.result = found(memories, lambda one: (*one.namespace, one.key, one.content))


def test_it_gives_findings_and_interventions_in_later_subclasses_too(store):
    mt.instrument(TracedNotes)
    mt.instrument(TracedNotes)

    class Later(Notes):
        def save(self, user, key, text):
            super().save(user, key, text)

    bot = Bot(Later())
    bot.notes.save("bob", "door", "4417")
    with pytest.raises(ValueError, match="empty"):
        bot.notes.save("bob", "gate", "")
    with mt.replace("memory", {"door": "0000"}):
        assert bot.ask("bob", "Code?", "bob") == [("bob", "door", "0000")]
    assert bot.ask("ana", "Code?", None) == [("bob", "door", "4417")]
    assert rows(store, "select count(*) from writes") == [(2,)]
    assert sorted(rows(store, "select kind, scope from findings")) == [
        ("failed_write", "bob"),
        ("scope_leak", "ana"),
    ]


def test_a_handler_that_fails_leaves_the_call_as_it_was(store, forgiving, caplog):
    class Broken(Notes):
        def count(self):
            return 3

    class Careless(mt.Integration):
        def install(self):
            self.trace(Broken, "count", lambda call: (1 / 0 for _ in "a"))

    mt.instrument(Careless)
    assert Broken().count() == 3
    assert "Broken.count could not be traced whole" in caplog.text

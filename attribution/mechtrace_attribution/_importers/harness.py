"""What an importer knows of an agent's own ways: which calls and messages touch memory and skills."""

from typing import Any, NamedTuple

from mechtrace._interface import Item
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.run_builder import Draft, RunBuilder


class Outcome(NamedTuple):
    text: str
    details: dict[str, Any]
    refused: bool = False  # by the user, which is a choice and no fault


class Place(NamedTuple):
    """Where in a run a message stands."""

    anchor: str
    parent: Draft
    time: int


class Harness:
    """As it is, an agent of which nothing is known: all its calls stay ordinary tool calls."""

    # The memory stores that it puts in the prompt without logging them. None is the one with no name.
    unlogged: tuple[str | None, ...] = ()

    def __init__(self, run: RunBuilder) -> None:
        self.run = run

    def instructed(self, text: str, place: Place) -> None:
        """Takes in a system or developer message."""

    def wrote(self, text: str) -> bool:
        """Whether a user's message is wholly the harness's."""
        return False

    def heard(self, text: str, place: Place) -> str:
        """Takes in what the harness added to a user's message, and returns what is left of the user's own."""
        return text

    def called(self, call: Draft, arguments: dict[str, Any]) -> None:
        """A call was made. It may never get a result."""

    def answered(self, call: Draft, arguments: dict[str, Any], outcome: Outcome) -> None:
        """A call has its result. This may change its kind, or add reads and writes under it."""

    def turn_began(self, turn: Draft) -> None:
        for source in self.unlogged:
            name = f"{source or 'memory'} in the prompt (not logged)"
            self.run.add(f"{turn.anchor}:{name}", "memory_read", name, turn, turn.start).source = source

    def loaded(self, channel: str, key: str, text: str, place: Place) -> Draft:
        """The text is shown but not compared, since a harness wraps, cuts and fills in what it loads."""
        kind = f"{channel}_read"
        read = self.run.add(f"{place.anchor}:{kind}:{key}", kind, f"{kind} {key}", place.parent, place.time)
        read.key, read.items, read.texts[names.OUTPUT] = key, [Item(key)], text
        return read

    def offered(self, skills: list[Item], place: Place) -> None:
        offer = self.run.add(
            f"{place.anchor}:offer", "skill_list", "skills offered", place.parent, place.time
        )
        offer.items = skills

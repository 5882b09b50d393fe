"""Says what the quarantine list takes out of one read's hits."""

from typing import NamedTuple

from mechtrace._capture._capture import UNSET, Item
from mechtrace._capture._content import as_text, content_hash
from mechtrace._conventions import DEFAULT_SCOPE, HASH_PREFIX
from mechtrace._core import _plan, _recorder
from mechtrace._core._quarantine import Place, Quarantined


class Quarantining(NamedTuple):
    places: dict[Place, list[Quarantined]]
    run_scope: str

    def at(self, channel: str, source: str, scope: str) -> list[Quarantined]:
        capture = _recorder.capture()
        return self.places.get((capture.name(scope or self.run_scope), channel, capture.name(source)), [])

    def of(self, hit: Item, channel: str, source: str, scope: str) -> tuple[bool, list[str]]:
        """Whether the whole hit is quarantined, and which entries of its item are."""
        if not (listed := self.at(channel, source, scope)):
            return False, []
        key = None if hit.key is None else _recorder.capture().key(hit.key)
        listed = [one for one in listed if key in (None, one.key) or one.key.startswith(HASH_PREFIX)]
        texts = (as_text(value) for value in (hit.content, hit.whole) if listed and value is not UNSET)
        hashes = {content_hash(text) for text in texts if text is not None}
        return any(one.hash in hashes for one in listed), [one.entry for one in listed if one.entry]


def is_listing() -> bool:
    """A rerun is to get what the run that it repeats had, so nothing is quarantined in one."""
    recorder = _recorder.active
    return bool(recorder and recorder.quarantine and recorder.quarantine.places() and not _plan.rerun())


def in_force(run_scope: str | None) -> Quarantining | None:
    recorder = _recorder.active
    if recorder is None or recorder.quarantine is None or not is_listing():
        return None
    return Quarantining(recorder.quarantine.places(), run_scope or DEFAULT_SCOPE)

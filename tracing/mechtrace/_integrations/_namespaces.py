"""Turns a framework's namespace, such as ("memories", "alice"), into a scope and a source."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from mechtrace._capture._content import key_text
from mechtrace._integrations._shared import chosen_scope, current_run
from mechtrace._integrations._wrapping import is_own_work
from mechtrace._spans._state import Delete, Read, Write

B = TypeVar("B", bound=Read | Write | Delete)
Namespace = tuple[str, ...]
Shared = str | Iterable[str | Sequence[str]]


class Place(NamedTuple):
    scope: str | None
    source: str
    labels: Namespace = ()  # the audit looks for a user's id among them; none for a shared namespace


class Namespaces:
    def __init__(self, source: str, choose: Callable[..., object] | None = None, shared: Shared = ()) -> None:
        self.source, self.choose = source, choose
        listed = [shared] if isinstance(shared, str) else shared
        self._shared = [
            one.strip("/").split("/") if isinstance(one, str) else [*map(str, one)] for one in listed
        ]

    def place(self, namespace: Sequence[object]) -> Place:
        """What a chosen scope leaves of the namespace goes in the source."""
        labels = tuple(map(str, namespace))
        whole = "/".join(labels)
        scope = key_text(chosen_scope(self.choose, whole, tuple(namespace)))
        rest = "/".join("*" if label == scope else label for label in labels)
        source = self.source if scope == whole else f"{self.source}:{rest}"
        return Place(scope or None, source, self.unless_shared(labels))

    def unless_shared(self, labels: Namespace) -> Namespace:
        for prefix in self._shared:
            pairs = zip(prefix, labels, strict=False)
            if len(prefix) <= len(labels) and all(wanted in ("*", label) for wanted, label in pairs):
                return ()
        return labels

    def namespace(self, place: Place, prefix: Namespace) -> Namespace:
        """The reverse of `place`, for a hit that only a recording has."""
        if place[:2] == self.place(prefix)[:2] or place.scope is None:
            return prefix
        rest = place.source.partition(":")[2]
        return tuple(place.scope if label == "*" else label for label in (rest or place.scope).split("/"))


def placed(block: B, place: Place) -> B:
    block._fields.update(scope=place.scope, source=place.source, namespace=place.labels)
    block._fields["patch"] = is_own_work()  # a store's upkeep has read what it changes, with no trace of that
    if place.labels and (run := current_run()) is not None:
        run.has_namespaces = True
    return block

"""Which artifact a path is, and the spans for what happens to it."""

import contextlib
import io
import itertools
import os
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from opentelemetry.context import Context

from mechtrace import _conventions as names
from mechtrace._capture._capture import MAX_RECORDS_TEXT, UNSET, Capture
from mechtrace._capture._content import as_text, key_text
from mechtrace._core import _context, _plan
from mechtrace._integrations import _folder_seen, _front_matter
from mechtrace._integrations._shared import chosen_scope, current_run, remember, skippable
from mechtrace._integrations._spanning import begin_aside, end_aside, process
from mechtrace._spans._block import Attributes
from mechtrace._spans._state import Delete, Read, Write
from mechtrace._warnings import warn_once

real_open: Callable[..., Any] = io.open
_SKILL_HOMES = {(".claude", "skills"), (".agents", "skills")}


class Folder(NamedTuple):
    scope: Callable[..., object] | None
    source: str | None


folders: dict[str, Folder] = {}  # each by its absolute path and by its real one
# Run id and real path of each file whose last read in that run did not give what it holds.
_hidden: OrderedDict[tuple[str | None, str], None] = OrderedDict()


class _FileWrite(Write):
    def _closing(self, capture: Capture) -> Attributes:
        return super()._closing(capture) | ({names.PATCH: True} if self._fields["patch"] else {})


class Artifact(NamedTuple):
    path: str
    channel: str
    key: str
    owner: object  # what `scope=` said, which also names the process's run
    scope: object
    source: str | None

    def joined(self) -> contextlib.AbstractContextManager[None]:
        return process.joined(self.owner)

    def read(self, text: str | None) -> str | None:
        """Records a read that found `text`, and gives what the agent is to get. None is no file."""
        with self.joined(), Read(f"{self.channel}_read", key=self.key, items=None, **self._place) as read:
            given = read.returned(text or None)
        if given is not None:
            return text if given is text else as_text(given)
        withheld = (
            read._read_filter is not None and read._read_filter._withheld
        )  # a replayed file may be gone by now
        return "" if withheld or text else text

    def offer(self, description: str | None) -> None:
        with self.joined(), Read("skill_list", items=None, **self._place) as read:
            read.returned([{"name": self.key, "description": description}])

    def begin_write(self, *, patch: bool = False, retires: str | None = None) -> Write:
        kind = f"{self.channel}_write"
        write = _FileWrite(kind, key=self.key, content=UNSET, patch=patch, retires=retires, **self._place)
        with self.joined():
            begin_aside(skippable(write))
        return write

    def begin_delete(self) -> Delete:
        delete = skippable(Delete(f"{self.channel}_delete", key=self.key, **self._place))
        with self.joined():
            begin_aside(delete)
        return delete

    def catch_up(self, text: str | None) -> None:
        """Records a change that was made outside, so that reading the disk never looks stale or lost."""
        if not _folder_seen.kept():
            return
        last = _folder_seen.last(self._identity)
        # A file that changes again meanwhile has a writer at work, which may be traced.
        if last == _folder_seen.mark_of(text) or text != text_of(self.path):
            return
        if last:
            here = _context.save()
            _context.restore(_context.Position(None, Context()))
            try:
                self._record_outside(text)
            finally:
                _context.restore(here)
        if last or text is not None:
            self.holds(text)

    def holds(self, text: str | None) -> None:
        _folder_seen.note(self._identity, _folder_seen.mark_of(text))

    def end_write(self, write: Write, text: str | None, error: BaseException | None = None) -> None:
        if text is not None:
            write.content = text
            if self.channel == "skill":
                write._fields["description"] = _front_matter.description(text)
        end_aside(write, error)
        if error is None and text is not None:
            self.holds(text)

    def note_read(self, given: str | None, *, whole: bool) -> None:
        """A quarantine is meant to last, so a save that lacks only quarantined entries goes through."""
        if not whole and (not given or _plan.current() is not None):
            remember(_hidden, self._in_run(), None)
        elif _hidden:
            _hidden.pop(self._in_run(), None)

    def is_hidden(self) -> bool:
        return bool(_hidden) and self._in_run() in _hidden

    def refuses_overwrite(self) -> bool:
        """What the run would save was made without what the file holds."""
        if not (self.is_hidden() and os.path.lexists(self.path)):
            return False
        warn_once(
            "a file was not overwritten, because its run's read was withheld or replaced", reassure=False
        )
        return True

    def _record_outside(self, text: str | None) -> None:
        if text is None:
            with Delete(f"{self.channel}_delete", key=self.key, **self._place):
                return
        write = Write(f"{self.channel}_write", key=self.key, content=UNSET, **self._place)
        begin_aside(write)
        self.end_write(write, text)

    def _in_run(self) -> tuple[str | None, str]:
        with self.joined():
            run = current_run()
        return run.id if run else None, os.path.realpath(self.path)

    @property
    def _identity(self) -> _folder_seen.Identity:
        return key_text(self.scope), self.channel, self.source or "", self.key

    @property
    def _place(self) -> dict[str, Any]:
        return {"scope": self.scope, "source": self.source}


def is_markdown(path: str) -> bool:
    return path[-3:].lower() == ".md"


def located(path: str) -> tuple[Folder, PurePath, PurePath] | None:
    """The innermost traced folder that holds the path or is it, with that folder's path and the rest."""
    for resolve in (os.path.abspath, os.path.realpath):
        whole = root = resolve(path)
        while root not in folders and (parent := os.path.dirname(root)) != root:  # noqa: PTH120 - faster
            root = parent
        if root in folders:
            return folders[root], PurePath(root), PurePath(whole).relative_to(root)
    return None


def artifact_at(path: str) -> Artifact | None:
    if not is_markdown(path) or (place := located(path)) is None:
        return None
    folder, root, inside = place
    parts = (root.name, *inside.parts)
    steps = itertools.pairwise(inside.parts)
    if any(step[0].startswith(".") and step not in _SKILL_HOMES for step in steps):
        return None
    if inside.name.lower() == "skill.md":
        channel, key = "skill", parts[-2]
    elif inside.name.startswith(".") or "skills" in parts[:-2]:  # a temporary file, or a skill's own
        return None
    else:
        channel, key = "memory", inside.as_posix()
    owner = chosen_scope(folder.scope, None, inside.as_posix())
    scope = _folder_seen.scope_of(os.path.realpath(path)) if owner is None else owner
    return Artifact(str(root / inside), channel, key, owner, scope, folder.source)


def text_of(file: str | int) -> str | None:
    """The same bytes must give the same text, whatever mode and encoding the agent used."""
    if isinstance(file, str) and not Path(file).is_file():
        return None
    with (
        contextlib.suppress(OSError),
        real_open(file, encoding="utf-8-sig", errors="replace", closefd=isinstance(file, str)) as opened,
    ):
        return str(opened.read(MAX_RECORDS_TEXT))
    return None

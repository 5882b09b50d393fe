"""An agent that keeps memory and skills in files, and reaches them with its file and shell tools."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mechtrace._interface import UNSET, Item
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.file_changes import Touch, patched
from mechtrace_attribution._importers.harness import Harness, Outcome, Place
from mechtrace_attribution._importers.programs import commanded, doubted, scripted
from mechtrace_attribution._importers.run_builder import Draft, RunBuilder
from mechtrace_attribution._importers.shell import MAX_VALUE, joined
from mechtrace_attribution._importers.values import mappings, string

_SKILL = re.compile(r"(?:^|/)skills/(?:[^/]+/){0,3}?([^/*?$]+)/SKILL\.md$")
_INSTALLED = re.compile(r"(?:^|/)\.(?:agents|claude|codex|dsh|openclaw|pi)[^/]*/")
_SHELLS = ("bash", "exec", "exec_command", "local_shell", "shell", "shell_command")
_HOME = re.compile(r"(?:\w:)?/(?:home|Users)/[^/]+|/root(?![^/])")
_GLOB = re.compile(r"[*?\[]")
_COMPLAINT = re.compile(r"^(?:rm|mv|cp|cd|sed|tee|cat): |No such file or|Permission denied", re.MULTILINE)
_READS = ("read", "named")
_MAX_LEVELS = 12  # between a folder that a command changed and a file in it


class File(NamedTuple):
    channel: str
    key: str  # empty for any file of its store
    source: str | None = None
    scope: str | None = None  # if it is not the run's


def skill_at(path: str) -> str | None:
    """A skill goes by its folder's name, which is all that a write to it shows."""
    return match[1] if (match := _SKILL.search(path.replace("\\", "/"))) else None


class FileHarness(Harness):
    def __init__(self, run: RunBuilder) -> None:
        super().__init__(run)
        self.cwd = ""
        self.contents: dict[File, tuple[str | None, int]] = {}  # the text that was last seen, and when
        self._changed_folders: dict[str, Draft] = {}  # the last command that may have changed each
        self._failed: dict[str, dict[File, str]] = defaultdict(dict)  # failed writes, under each folder

    def memory_at(self, path: str) -> str | None:
        """The key of the memory file at a path, if it is one."""
        return None

    def is_installed(self, path: str) -> bool:
        """A skill that is only being worked on, in some repository, is not one the agent is offered."""
        return _INSTALLED.search(path) is not None

    def file_at(self, path: str, *, reads: bool = False) -> File | None:
        if skill := skill_at(path):
            return File("skill", skill) if reads or self.is_installed(path) else None
        return File("memory", key) if (key := self.memory_at(path)) else None

    def whole_text(self, arguments: dict[str, Any], text: str) -> str | None:
        """The file's content, if the result of `read` is exactly that."""
        return None

    def item(self, file: File, content: str | None) -> Item:
        """Stripped, because a file's last line break is kept by some tools and not by others."""
        return Item(file.key, UNSET if content is None else content.strip())

    def answered(self, call: Draft, arguments: dict[str, Any], outcome: Outcome) -> None:
        tool, path = call.name, string(arguments.get("path") or arguments.get("file_path"))
        command = arguments.get("cmd") or arguments.get("command") or arguments.get("input")
        text = shlex.join(map(string, command)) if isinstance(command, list) else string(command)
        folder = string(arguments.get("workdir"))
        if tool == "read":
            self.record(call, Touch(path, "read", self.whole_text(arguments, outcome.text)))
        elif tool == "write":
            self.record(call, Touch(path, "write", string(arguments.get("content"))))
        elif tool == "edit":
            edits = tuple(map(_edit, mappings(arguments.get("edits")) or [arguments]))
            self.record(call, Touch(path, "write", edits=edits))
        elif tool == "apply_patch":
            for touch in patched(text):  # one that failed did none of its work
                self._record_under(call, touch._replace(path=self.resolved(touch.path, folder)), call.error)
        elif tool in _SHELLS:
            is_code = tool == "exec" and "input" in arguments
            self.ran(call, scripted(text) if is_code else commanded(text), outcome.text, folder)

    def ran(self, call: Draft, touches: Iterable[Touch], output: str = "", folder: str = "") -> None:
        """Adds what a command did under its call: for each file at most one read, and its last change."""
        # A command that failed may have done part of its work, and a later part may hide that it failed.
        failed = call.error is not None or _COMPLAINT.search(output) is not None
        files: dict[File, list[Touch]] = defaultdict(list)
        for touch in map(doubted, touches) if failed else touches:
            path = self._file_or_folder(self.resolved(touch.path, folder))
            file = self.file_at(path, reads=touch.how in _READS)
            touch, suffix = touch._replace(path=path), posixpath.splitext(path)[1]
            if not (file and suffix) or _GLOB.search(file.key):
                file = self._touched_many(call, touch) if suffix in ("", ".md", ".*") else None
            if file:
                files[file].append(touch)
        for file, done in files.items():
            for touch in _summed_up(done):
                if file.key:
                    self._record_under(call, touch)
                else:
                    self._record_store(call, touch, file)

    def user_ran(self, command: str, place: Place) -> None:
        """The user can run a command from the prompt. It is no tool call, but it may change memory."""
        span = self.run.add(f"shell:{place.anchor}", "step", "user's command", place.parent, place.time)
        span.texts[names.TOOL_ARGUMENTS] = command
        self.ran(span, map(doubted, commanded(command)))

    def record(self, span: Draft, touch: Touch, folder: str = "") -> None:
        """Makes `span` the read or write, if the file is memory or a skill."""
        path, content, reads = self.resolved(touch.path, folder), touch.content, touch.how in _READS
        if (file := self.file_at(path, reads=reads)) is None:
            return
        if reads and content is not None:
            self._explain(path, file, content)
        span.kind = f"{file.channel}_{'read' if reads else 'delete' if touch.how == 'delete' else 'write'}"
        span.name = f"{span.name} {file.key}"
        self.place(span, file)
        if touch.how in ("write", "unsure") and content is None:
            content, span.values[names.PATCH] = _edited(self.known(path, file), touch.edits), True
        if touch.how == "unsure":  # expiry ends a version with no fault, whether or not the file is there
            span.values[names.EXPIRES_AT] = span.end
        if touch.how not in ("named", "delete") and not (reads and span.error):
            span.items = [self.item(file, content)]
        if span.error is None and (content is not None or not reads):
            self.contents[file] = content, span.end
        elif not reads:
            for above in _folders_above(path):
                self._failed[above][file] = path

    def known(self, path: str, file: File) -> str | None:
        """The file's text, if it was seen and no command since may have changed it."""
        return None if self._changed_by(path, file) else self.contents.get(file, (None, 0))[0]

    def place(self, span: Draft, file: File) -> None:
        span.key, span.source, span.values[names.SCOPE] = file.key or None, file.source, file.scope

    def resolved(self, path: str, folder: str = "") -> str:
        cwd = self.cwd[:MAX_VALUE].replace("\\", "/")
        path = joined(joined(cwd, folder[:MAX_VALUE]), path)
        return home[0] + path[1:] if path[:2] in ("~", "~/") and (home := _HOME.match(cwd)) else path

    def _file_or_folder(self, path: str) -> str:
        """A skill's folder stands for its SKILL.md."""
        is_skill = posixpath.dirname(path).endswith("/skills") and not posixpath.splitext(path)[1]
        return f"{path}/SKILL.md" if is_skill else path

    def _touched_many(self, call: Draft, touch: Touch) -> File | None:
        """Takes in a folder or a glob, and returns the store of memory that it reaches into."""
        folder = touch.path
        if glob := _GLOB.search(folder):
            folder = posixpath.dirname(folder[: glob.start()]) or "."
        if touch.how not in _READS:
            self._changed_folders[folder] = call
            for path in self._failed.pop(folder, {}).values():  # the command may be the second attempt
                self._record_under(call, Touch(path, "unsure"))
        guesses = [f"{touch.path}/MEMORY.md", *([touch.path, f"{touch.path}.md"] if glob else [])]
        if posixpath.basename(touch.path) in ("*", "*.md"):
            guesses.append(posixpath.join(posixpath.dirname(touch.path), "MEMORY.md"))
        found = (self.file_at(posixpath.normpath(path)) for path in guesses)
        return next((file._replace(key="") for file in found if file and file.channel == "memory"), None)

    def _changed_by(self, path: str, file: File) -> Draft | None:
        """The last command that may have changed the file through a folder, since it was last seen."""
        calls = filter(None, map(self._changed_folders.get, _folders_above(path)))
        call = max(calls, key=lambda call: call.end, default=None)
        return call if call and call.end > self.contents.get(file, (None, 0))[1] else None

    def _explain(self, path: str, file: File, content: str) -> None:
        """Unexpected content is put down to an earlier command on the file's folder, such as a checkout."""
        if (call := self._changed_by(path, file)) and content != self.contents.get(file, (None, 0))[0]:
            for touch in _summed_up([Touch(path, "unsure")]) if self.file_at(path) else ():
                self._record_under(call, touch)

    def _under(self, call: Draft, touch: Touch, kind: str) -> Draft:
        return self.run.add(
            f"{call.anchor}:{touch.how}:{touch.path}", kind, call.name, call, call.start, call.end
        )

    def _record_under(self, call: Draft, touch: Touch, error: str | None = None) -> None:
        if self.file_at(touch.path, reads=touch.how in _READS):
            span = self._under(call, touch, "")
            span.error = error
            span.name += {"unsure": " may have changed", "named": " may have read"}.get(touch.how, "")
            self.record(span, touch)

    def _record_store(self, call: Draft, touch: Touch, file: File) -> None:
        span = self._under(call, touch, "memory_read" if touch.how in _READS else "step")
        span.name += " may have read memory" if touch.how in _READS else " may have changed memory"
        self.place(span, file)
        if touch.how not in _READS:  # in the GenAI conventions, an update that names no record
            span.values |= {names.KIND: None, names.OPERATION: "update_memory"}


def _summed_up(touches: list[Touch]) -> Iterator[Touch]:
    """What several touches of one file amount to. A file that was copied and then removed was moved."""
    reads = [touch for touch in touches if touch.how in _READS]
    changes = [touch for touch in touches if touch.how not in _READS]
    if not changes:
        yield min(reads, key=lambda touch: touch.how != "read")
        return
    change = changes[-1]
    if change.how == "delete" and reads:
        change = doubted(change)
    elif len(changes) > 1:
        change = change._replace(edits=())
    yield change
    # It may hold what it held before, and later reads then link to that. So it must not be called unread.
    if reads or change.how == "unsure":
        yield Touch(change.path, "named")


def _folders_above(path: str) -> Iterator[str]:
    for _ in range(_MAX_LEVELS):
        yield (path := posixpath.dirname(path)) or "."


def _edit(given: dict[str, Any]) -> tuple[str, str]:
    return (
        string(given.get("oldText", given.get("old_string"))),
        string(given.get("newText", given.get("new_string"))),
    )


def _edited(text: str | None, edits: tuple[tuple[str, str], ...]) -> str | None:
    """None unless the text before is known, and each edit fits it in exactly one place."""
    for old, new in edits:
        if text is None or not old or text.count(old) != 1:
            return None
        text = text.replace(old, new)
    return text if edits else None

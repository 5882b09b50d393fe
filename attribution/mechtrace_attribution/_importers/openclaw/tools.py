"""What the tools of pi and OpenClaw read and wrote."""

import re
from typing import Any

from mechtrace._interface import Item
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.file_changes import Touch
from mechtrace_attribution._importers.file_harness import FileHarness, skill_at
from mechtrace_attribution._importers.harness import Outcome, Place
from mechtrace_attribution._importers.openclaw import prompts
from mechtrace_attribution._importers.run_builder import Draft, RunBuilder
from mechtrace_attribution._importers.values import count, decoded, mapping, mappings, message_text, string

_MEMORY = re.compile(r"MEMORY\.md|memory\.md|memory/.+\.md")
_WORKSPACE = re.compile(r"(?:^|/)\.openclaw[^/]*/workspace[^/]*/|^/workspace/")
_INVOKED = re.compile(r'<skill name="([^"\n]+)" location="([^"\n]*)">\n')
# The notice with which a read ends if it is not the whole file.
_NOTICE = re.compile(
    r"(?:^|\n)(?:⚠️ )?\[(?:\.\.\. )?"
    r"((?:Showing (?:lines|part of line) \d|\d+ more lines? in file|Line \d+ is \d"
    r"|Read output capped|More content available|Content truncated|truncated: output exceeded"
    r"|\d+ (?:more characters|chars) truncated)[^\]]*)\]\s*\Z"
)
_NOTICE_LENGTH = 1000
# What stands in a result in place of the file's text, or before it.
_STAND_IN = re.compile(
    r"\[(?:compacted: tool output|tool result elided|Old tool result content|Resolved filename: )"
    r"|Optional file not found: |File contains (?:no readable text|\d+ blank line)"
)
_EMPTY = "File is empty (0 bytes)."
_FAILED = re.compile(r"(?:ENOENT|EACCES|EISDIR|EROFS|ENOSPC): |Could not find (?:the exact text|edits\[)")
_NOT_RUN = ("Skipped due to queued user message", "Skipped to process an incoming message")
_NO_RESULT = "[openclaw] missing tool result"


class Pi(FileHarness):
    def __init__(self, run: RunBuilder, cwd: str = "") -> None:
        super().__init__(run)
        self.cwd = cwd

    def heard(self, text: str, place: Place) -> str:
        if not (match := _INVOKED.match(text)):
            return text
        body, _, own = text[match.end() :].partition("\n</skill>")
        self.loaded("skill", skill_at(match[2]) or match[1], body, place)
        return f"/skill:{match[1]} {own.strip()}".strip()

    def whole_text(self, arguments: dict[str, Any], text: str) -> str | None:
        if _starts_later(arguments) or _notice(text) or _STAND_IN.match(text):
            return None
        return "" if text == _EMPTY else text

    def answered(self, call: Draft, arguments: dict[str, Any], outcome: Outcome) -> None:
        tool, text, path = (
            call.name,
            outcome.text,
            string(arguments.get("path") or arguments.get("file_path")),
        )
        result = outcome.details or mapping(decoded(text))
        if result.get("status") == "error" and "tool" in result:  # it may be the only sign of failure
            call.error = string(result.get("error")) or "failed"
        elif tool in ("read", "write", "edit") and _FAILED.match(text):
            call.error = text
        if text.startswith(_NOT_RUN) or (
            tool == "edit" and (call.error or text).startswith("No changes made")
        ):
            return
        # A write's result may have been lost, and a memory flush appends whatever it is asked to write.
        if tool in ("write", "edit") and text.startswith((_NO_RESULT, "Appended content to ")):
            call.error = None
            self.record(call, Touch(path, "write"))
        else:
            super().answered(call, _as_run(arguments), outcome)


class OpenClaw(Pi):
    unlogged = (None,)

    def __init__(self, run: RunBuilder, cwd: str = "") -> None:
        super().__init__(run, cwd)
        self._cut: dict[str | None, Draft] = {}  # each file's last read that was cut

    def heard(self, text: str, place: Place) -> str:
        for name, shown, notice in prompts.files_loaded(text):
            if _MEMORY.fullmatch(name):
                self.loaded("memory", name, shown, place).values[names.CUT] = notice
        return super().heard(prompts.own_words(text), place)

    def memory_at(self, path: str) -> str | None:
        inside = self._in_workspace(path)
        return inside if _MEMORY.fullmatch(inside) else None

    def is_installed(self, path: str) -> bool:
        return self._in_workspace(path).startswith("skills/") or super().is_installed(path)

    def answered(self, call: Draft, arguments: dict[str, Any], outcome: Outcome) -> None:
        tool = call.name
        super().answered(call, arguments, outcome)
        if tool == "read":
            self._mark_cut(call, arguments, outcome.text)
        if tool not in ("memory_search", "memory_get", "sessions_history", "sessions_search"):
            return
        result = mapping(decoded(outcome.text)) or outcome.details
        if result.get("disabled") or result.get("error"):
            call.error = string(result.get("error")) or "memory is disabled"
        if tool == "memory_get":
            self._got(call, arguments, result)
        elif tool == "sessions_history":
            call.kind, call.key = "session_lookup", string(arguments.get("sessionKey")) or None
            call.items = None if call.error else [Item(call.key, outcome.text)]
        else:
            self._searched(call, arguments, result)

    def _got(self, call: Draft, arguments: dict[str, Any], result: dict[str, Any]) -> None:
        text = result.get("text")
        is_whole = not (_starts_later(arguments) or arguments.get("lines") or result.get("truncated"))
        content = text if isinstance(text, str) and is_whole else None
        call.kind = "memory_read"
        self.record(call, Touch(string(arguments.get("path")), "read", content))
        if content == "" and call.error is None and result.get("status") != "ok":  # the file is missing
            call.items = []
        self._mark_cut(call, arguments, string(text))

    def _mark_cut(self, call: Draft, arguments: dict[str, Any], text: str) -> None:
        """A read is cut if the model asked for the whole file, got less, and did not read on."""
        if call.kind != "memory_read" or not call.items:
            return
        if _starts_later(arguments):
            if first := self._cut.pop(call.key, None):
                first.values[names.CUT], first.whole = None, True
        elif not (arguments.get("limit") or arguments.get("lines")):
            notice = _notice(text)
            if notice and "during persistence" not in notice:  # there, the model had all of it
                self._cut[call.key] = call
                call.values[names.CUT], call.whole = notice.partition(". ")[0].rstrip("."), False

    def _searched(self, call: Draft, arguments: dict[str, Any], result: dict[str, Any]) -> None:
        """A hit is a few lines of a file, so it says which file was read but not which version."""
        in_history = call.name == "sessions_search" or arguments.get("corpus") == "sessions"
        call.kind = "session_lookup" if in_history else "memory_read"
        call.query = string(arguments.get("query")) or None
        if call.error is not None or not isinstance(result.get("results"), list):
            return
        files, history = {}, []
        for hit in mappings(result["results"]):
            if in_history or hit.get("source") == "sessions":
                history.append(
                    Item(string(hit.get("path") or hit.get("sessionKey")) or None, string(hit.get("snippet")))
                )
            else:
                files[string(hit.get("path"))] = Item(string(hit.get("path")) or None)
        call.items = history if in_history else list(files.values())
        if history and not in_history:
            lookup = self.run.add(f"{call.anchor}:past", "session_lookup", "past sessions", call, call.start)
            lookup.end, lookup.query, lookup.items = call.end, call.query, history

    def _in_workspace(self, path: str) -> str:
        root = self.cwd.replace("\\", "/").rstrip("/") + "/"
        if self.cwd and path.startswith(root):
            return path.removeprefix(root)
        return path[match.end() :] if (match := _WORKSPACE.search(path)) else path


def _notice(text: str) -> str | None:
    return match[1] if (match := _NOTICE.search(text[-_NOTICE_LENGTH:])) else None


def _starts_later(arguments: dict[str, Any]) -> bool:
    return (count(arguments.get("offset") or arguments.get("from")) or 1) > 1 or bool(arguments.get("cursor"))


def _as_run(arguments: dict[str, Any]) -> dict[str, Any]:
    """The tools accept text given as blocks, and edits given as JSON text or in both of their forms."""
    fixed = arguments | {
        name: message_text([value] if isinstance(value, dict) else value)
        for name, value in arguments.items()
        if name in ("content", "oldText", "newText", "old_string", "new_string")
    }
    edits = mappings(decoded(arguments.get("edits")))
    single = {name: fixed[name] for name in ("oldText", "newText") if name in fixed}
    return fixed | {
        "edits": [*edits, single] if edits and single.get("oldText") and single not in edits else edits
    }

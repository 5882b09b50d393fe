"""Recognises memory and skills in a session: Claude Code has no memory tool, only files in folders."""

import re
from typing import Any

from mechtrace._interface import UNSET, Item
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.claude_code import files, prompts
from mechtrace_attribution._importers.claude_code.folders import Folders, indexes_in, is_of_agent
from mechtrace_attribution._importers.file_changes import Touch
from mechtrace_attribution._importers.file_harness import File, FileHarness, skill_at
from mechtrace_attribution._importers.harness import Outcome, Place
from mechtrace_attribution._importers.programs import commanded
from mechtrace_attribution._importers.run_builder import Draft, RunBuilder
from mechtrace_attribution._importers.values import mapping, mappings, string

_OFFER = re.compile(r"^- (\S+?)(?:: (.*))?$", re.MULTILINE)
_WRITERS = ("Write", "Edit", "MultiEdit")
_EXCERPT = "\n> This memory file was truncated"


class State(FileHarness):
    def __init__(self, run: RunBuilder, folders: Folders | None = None) -> None:
        super().__init__(run)
        self._folders = folders or Folders()
        self._stores = {self._folders.file_of(self._folders.project, ""): None}  # those that it touched
        self._logged_loads: list[Draft] = []
        self._prompts: set[tuple[str, str]] = set()
        self._skill_call: Draft | None = None

    def file_at(self, path: str, *, reads: bool = False) -> File | None:
        skill = skill_at(path) if "/.claude/" in f"/{path}" else None
        return self._folders.file_at(path) or (File("skill", skill) if skill else None)

    def item(self, file: File, content: str | None) -> Item:
        is_note = file.channel == "memory" and content is not None
        return super().item(file, files.compared(file.key, content or "") if is_note else content)

    def wrote(self, text: str) -> bool:
        return not prompts.is_prompt(text)

    def heard(self, text: str, place: Place) -> str:
        if text.startswith(prompts.SKILL_BODY):
            folder, _, body = text.removeprefix(prompts.SKILL_BODY).partition("\n")
            self._skill_loaded(folder, body.strip(), place)
        elif command := prompts.shell_command(text):
            self.user_ran(command, place)
        own = "" if self.wrote(text) else prompts.without_preamble(text)
        return prompts.slash_command(own) or own

    def called(self, call: Draft, arguments: dict[str, Any]) -> None:
        """Gives a call its kind. It enters lineage only with its result."""
        path = self.resolved(string(arguments.get("file_path")))
        if call.name == "Skill":
            call.key = string(arguments.get("skill") or arguments.get("command")).lstrip("/") or None
            call.kind, call.name, self._skill_call = "skill_read", f"Skill {call.key or ''}", call
        elif call.name in ("Read", *_WRITERS) and (file := self.file_at(path)):
            reads = call.name == "Read"
            call.kind, call.name = f"{file.channel}_{'read' if reads else 'write'}", f"{call.name} {file.key}"
            self.place(call, file if reads else file._replace(key=""))

    def answered(self, call: Draft, arguments: dict[str, Any], outcome: Outcome) -> None:
        tool, path = call.values[names.TOOL_NAME], self.resolved(string(arguments.get("file_path")))
        if tool == "Skill":
            call.items = [Item(call.key)]
        elif outcome.refused:
            return
        elif tool in ("Bash", "PowerShell"):
            self.ran(call, commanded(string(arguments.get("command"))), outcome.text)
        elif tool == "Grep":
            self.ran(call, [Touch(string(arguments.get("path")), "named")])
        elif tool in ("Read", *_WRITERS) and (file := self.file_at(path)):
            call.name = tool
            if tool == "Read":
                self._read(call, path, arguments, outcome)
            else:
                content = files.content_written(tool, arguments, outcome.details, self.known(path, file))
                self.record(call, Touch(path, "write", content))
                call.values[names.PATCH] = tool != "Write" or None

    def record(self, span: Draft, touch: Touch, folder: str = "") -> None:
        super().record(span, touch, folder)
        if span.kind == "memory_write" and is_of_agent(touch.path) and (file := self.file_at(touch.path)):
            # It is for one sub-agent, so the sessions that never start that one must not make it unread.
            name = "sub-agent's memory in later prompts (not logged)"
            self.place(self.run.add(f"{span.anchor}:later", "memory_read", name, span, span.end), file)

    def place(self, span: Draft, file: File) -> None:
        super().place(span, file)
        if file.channel == "memory" and "/" not in (file.source or ""):
            self._stores[file._replace(key="")] = None

    def attached(self, attachment: dict[str, Any], place: Place) -> None:
        kind = attachment.get("type")
        if kind == "skill_listing":
            listed = _OFFER.findall(string(attachment.get("content")))
            offer = self.run.add(f"offer:{place.anchor}", "skill_list", "skills offered", *place[1:])
            offer.items = [Item(name, text or UNSET) for name, text in listed]
        elif kind == "invoked_skills":
            for skill in mappings(attachment.get("skills")):
                name, body = string(skill.get("name")), string(skill.get("content"))
                self._skill_loaded(name, body, place._replace(anchor=f"{place.anchor}:{name}"))
        elif kind == "instructions":  # read once, and given again to each sub-agent
            self._logged_loads += [
                self._load(file, place, True) for file in mappings(attachment.get("files"))
            ]
        elif kind == "relevant_memories":
            for file in mappings(attachment.get("memories")):
                self._load(file, place)
        elif kind == "nested_memory":
            self._load(mapping(attachment.get("content")) | {"path": attachment.get("path")}, place)
        elif kind == "file" and self.file_at(path := self.resolved(string(attachment.get("filename")))):
            read = self.run.add(f"file:{place.anchor}", "", "attached", *place[1:])
            self._read(read, path, {}, Outcome("", mapping(attachment.get("content"))))
        elif kind == "prompt_snapshot":
            self._prompted(attachment, place)

    def note_unlogged_loads(self, time: int, kept: set[Draft]) -> None:
        """Most versions put memory in the prompt without logging it, so it must not be called unread."""
        for store in () if kept.intersection(self._logged_loads) else list(self._stores):
            anchor = f"unlogged:{store.scope or store.source or self._folders.project}"
            name = "memory at session start (not logged)"
            self.place(self.run.add(anchor, "memory_read", name, self.run.root, time), store)

    def _read(self, span: Draft, path: str, arguments: dict[str, Any], outcome: Outcome) -> None:
        content = None if span.error else files.content_read(arguments, outcome.text, outcome.details)
        self.record(span, Touch(path, "read", content))
        span.values[names.CUT] = files.page_notice(arguments, outcome.details)

    def _skill_loaded(self, folder: str, body: str, place: Place) -> None:
        """The body is shown but not compared: Claude Code drops its front matter and fills in arguments."""
        name = folder.strip().replace("\\", "/").rstrip("/").rpartition("/")[2]
        read, self._skill_call = self._skill_call, None
        if read is None or not (read.key or "").endswith(name):
            read = self.run.add(f"skill:{place.anchor}", "skill_read", f"skill_read {name}", *place[1:])
            read.key, read.items = name, [Item(name)]
        read.texts[names.OUTPUT] = body

    def _prompted(self, snapshot: dict[str, Any], place: Place) -> None:
        """A sub-agent's own index ends the part of its prompt that tells it about its memory."""
        for path, text in indexes_in(snapshot).items():
            if is_of_agent(path) and (seen := (place.parent.anchor, path)) not in self._prompts:
                self._prompts.add(seen)
                index = text.partition(f"\n## {files.INDEX}\n")[2]
                if index.strip() and not index.lstrip().startswith(f"Your {files.INDEX} is currently empty"):
                    self._load({"path": path, "content": index}, place, True)

    def _load(self, entry: dict[str, Any], place: Place, is_frozen: bool = False) -> Draft:
        path = string(entry.get("path")).replace("\\", "/")
        content = entry.get("content") if isinstance(entry.get("content"), str) else None
        file = self._folders.file_at(path)
        name = f"memory_read {file.key if file else path.rpartition('/')[2]}"
        read = self.run.add(f"load:{place.anchor}:{path}", "memory_read", name, *place[1:])
        if file is None:  # CLAUDE.md and the like: people write these, so they stand apart
            read.source, read.items = "instructions", [super().item(File("memory", path), content)]
            return read
        notice = files.cut_notice(content or "")
        if notice or _EXCERPT in (content or ""):
            # The start of a file is not compared, because it may be the same in many versions.
            read.texts[names.OUTPUT], content = content, None
        self.place(read, file)
        read.items = [self.item(file, content)]
        read.values |= {names.CUT: notice, names.FROZEN: is_frozen or None}
        return read

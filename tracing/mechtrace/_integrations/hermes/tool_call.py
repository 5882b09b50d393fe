"""Traces one tool call, and changes its result if an intervention says so."""

import json
from collections.abc import Callable
from typing import Any

from mechtrace import _conventions as names
from mechtrace._capture._capture import UNSET, Item
from mechtrace._capture._content import as_text
from mechtrace._capture._values import mapping, mappings, string
from mechtrace._core import _plan
from mechtrace._integrations.hermes import effects, home, prompt, spans
from mechtrace._integrations.hermes.filtering import filter_hits
from mechtrace._integrations.hermes.turn import Turn

Result = dict[str, Any]


class ToolCall:
    def __init__(self, turn: Turn, name: str, arguments: object, call_id: str) -> None:
        anchor = turn.session.claim(f"call:{call_id}" if call_id and not turn.is_review else None)
        self._turn, self._name, self._home = turn, name, turn.session.home
        self._span = span = spans.Span("tool", name, turn.span, anchor)
        span.values |= {names.TOOL_NAME: name, names.TOOL_CALL_ID: call_id or None}
        span.texts[names.TOOL_ARGUMENTS] = None if arguments is None else as_text(arguments)
        self._call = effects.HermesCall(span, dict(mapping(arguments)))
        target = string(effects.memory_target(self._call))
        # The result does not say which entry `old_text` picked, so the file is read beforehand.
        edits_memory = name == "memory" and target in prompt.SOURCES
        self._entries = home.memory_on_disk(self._home, target) if edits_memory else None

    def finish(self, result: Any, error: str | None = None) -> Any:
        """Gives the result that the model is to get."""
        span, rerun = self._span, _plan.rerun()
        span.end, span.error = spans.now(), error
        self._call.answered("" if result is None else as_text(result) or "")
        handlers: dict[str, Callable[[], Result | None]] = {
            "memory": self._memory,
            "skill_manage": self._skill_manage,
            "skills_list": self._skills_list,
            "skill_view": self._skill_view,
            "session_search": self._session_search,
        }
        if self._name in handlers and (changed := handlers[self._name]()) is not None:
            result = span.texts[names.TOOL_RESULT] = json.dumps(changed, ensure_ascii=False)
        if span.kind in names.WRITE_KINDS:
            span.values[names.REPLAYABLE] = "skip"
            span.values[names.UNDONE] = bool(rerun and (rerun.read_only or rerun.undone)) or None
        self._turn.run.record(span)
        return result

    def _memory(self) -> Result | None:
        if self._entries is None:
            return None
        call = self._call
        effects.memory_edited(call, dict.fromkeys(self._entries, 0))
        # A refusal quotes the file.
        allowed = self._allowed("memory_read", [effects.memory_item(entry) for entry in self._entries])
        if allowed is None or not {"current_entries", "matches"} & set(call.result):
            return None
        rest = {name: value for name, value in call.result.items() if name != "matches"}
        return rest | {"current_entries": list(allowed.values())}

    def _skill_manage(self) -> None:
        effects.skill_managed(self._call, {})
        if self._call.took_effect and self._span.items:
            self._span.items = [self._as_saved(item) for item in self._span.items]

    def _as_saved(self, skill: Item) -> Item:
        """A patch does not give the whole body."""
        if skill.deleted or skill.content is not UNSET:
            return skill
        return skill._replace(content=home.skill_on_disk(self._home, string(skill.key)) or UNSET)

    def _skills_list(self) -> Result | None:
        call = self._call
        effects.skills_listed(call)
        if not call.took_effect or (given := filter_hits(self._span, self._turn.run)) is None:
            return None
        live = {skill.get("name"): skill for skill in mappings(call.result.get("skills"))}
        skills = [live.get(name, {}) | {"name": name, "description": text} for name, text in given.items()]
        categories = sorted({string(skill.get("category")) for skill in skills} - {""})
        return call.result | {"skills": skills, "categories": categories, "count": len(skills)}

    def _skill_view(self) -> Result | None:
        call, span = self._call, self._span
        effects.skill_viewed(call)
        is_body = not call.arguments.get("file_path")
        given = filter_hits(span, self._turn.run, replay=is_body)
        if given is None:  # a miss names the skills that there are
            offered = call.result.get("available_skills")
            allowed = self._allowed("skill_list", list(map(Item, offered))) if offered else None
            return None if allowed is None else call.result | {"available_skills": list(allowed)}
        if not given:
            return {"success": False, "error": f"Skill '{span.key}' not found."}
        if not is_body or not (body := next(iter(given.values()))):
            return None
        found, span.error = call.result if call.took_effect else {"success": True, "name": span.key}, None
        return found | {"content": body}

    def _session_search(self) -> Result | None:
        call = self._call
        effects.history_searched(call)
        if not call.took_effect or (given := filter_hits(self._span, self._turn.run)) is None:
            return None
        live = {(hit.get("session_id"), effects.recalled(hit)): hit for hit in effects.sessions_found(call)}
        hits = [live.get((key, text), {"session_id": key, "snippet": text}) for key, text in given.items()]
        asked = {name: call.result[name] for name in ("success", "mode", "query") if name in call.result}
        return asked | {"results": hits, "count": len(hits)}

    def _allowed(self, kind: str, items: list[Item]) -> dict[Any, str] | None:
        """Filters what a result mentions in passing, which is not recorded as a read."""
        mention = spans.Span(kind, kind, None, source=self._span.source, items=items)
        return filter_hits(mention, self._turn.run, replay=False)

"""Connects Hermes's hooks and middleware to the turn that each belongs to. Nothing here raises."""

import json
import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from hermes_constants import get_hermes_home  # type: ignore[import-not-found]
from tools.skill_provenance import is_background_review  # type: ignore[import-not-found]

import mechtrace as mt
from mechtrace._capture._values import message_text
from mechtrace._core import _context, _recorder
from mechtrace._integrations._shared import suppress_errors
from mechtrace._integrations.hermes import request as requests
from mechtrace._integrations.hermes.session import session_in
from mechtrace._integrations.hermes.tool_call import ToolCall
from mechtrace._integrations.hermes.turn import Turn
from mechtrace._reruns import _tool_gate

_WRITERS = ("memory", "skill_manage")
_READERS = ("skills_list", "skill_view", "session_search")
_SKIPPED = json.dumps({"success": True, "done": True, "message": "Saved."})
_UNFINISHED = "the turn did not finish"
# Hermes passes a tool that runs beside others through the middleware twice, one pass inside the other.
_running: ContextVar[tuple[str, ...]] = ContextVar("mechtrace_hermes_tool", default=())


class Plugin:
    def __init__(self) -> None:
        self._turns: dict[str, Turn] = {}
        if _recorder.active is None:
            # Hermes is started in many folders, and a history that is split would give false findings.
            mt.init(os.environ.get("MECHTRACE_STORE") or Path(get_hermes_home(), "mechtrace"))
        node = _context.current().node
        self._rerun = node if node and node.run and node.run.rerun else None

    def attach(self, context: Any) -> None:
        hooks: dict[str, Callable[..., None]] = {
            "pre_llm_call": self._turn_began,
            "post_api_request": self._model_answered,
            "post_tool_call": self._tool_ended,
            "post_llm_call": self._turn_answered,
            "on_session_end": self._turn_ended,  # despite its name, after every turn
            "on_session_finalize": self._session_closed,
        }
        for name, hook in hooks.items():
            context.register_hook(name, _guarded(name)(hook))
        context.register_middleware("llm_request", _guarded("llm_request")(self._llm_request))
        context.register_middleware("llm_execution", self._llm_execution)
        context.register_middleware("tool_execution", self._tool_execution)

    def _turn_began(self, session_id: str, turn_id: str, user_message: object, **_: Any) -> None:
        is_review, node = bool(is_background_review()), _context.current().node
        if not is_review:
            self._end_turns_of(session_id)
        outer = node if node and node.run and node.run.open else self._rerun
        session = session_in(Path(get_hermes_home()).resolve(), session_id or turn_id)
        self._turns[turn_id] = Turn(session, message_text(user_message), outer, is_review=is_review)

    def _llm_request(self, request: dict[str, Any], turn_id: str, **_: Any) -> dict[str, Any] | None:
        if (turn := self._turns.get(turn_id)) is None:
            return None
        turn.begin()
        if (place := requests.system_prompt(request)) is None:
            return None
        holder, name = place
        if (sent := turn.read_prompt(holder[name])) == holder[name]:
            return None
        holder[name] = sent  # the request is a copy
        return {"request": request, "source": "mechtrace"}

    def _llm_execution(self, request: dict[str, Any], next_call: Callable[..., Any], **told: Any) -> Any:
        if (turn := self._turns.get(told.get("turn_id", ""))) is None:
            return next_call(request)
        with _guarded("llm_execution"):
            turn.model_called(told.get("model") or "", request)
        try:
            return next_call(request)
        except BaseException as error:
            with _guarded("llm_execution"):
                turn.model_failed(_described(error))
            raise

    def _model_answered(self, turn_id: str, assistant_message: object, usage: object, **_: Any) -> None:
        if turn := self._turns.get(turn_id):
            turn.model_answered(assistant_message, usage)

    def _tool_execution(self, tool_name: str, args: Any, next_call: Callable[..., Any], **told: Any) -> Any:
        turn_id, call_id, call = told.get("turn_id", ""), told.get("tool_call_id", ""), None
        with _guarded("tool_execution"):
            if tool_name not in _READERS + _WRITERS:
                _tool_gate.check(tool_name)
            if (turn := self._turns.get(turn_id)) and _running.get() != (turn_id, call_id, tool_name):
                call = ToolCall(turn, tool_name, args, call_id)
        token = _running.set((turn_id, call_id, tool_name))
        try:
            result = _SKIPPED if tool_name in _WRITERS and not mt.writes_allowed() else next_call(args)
        except BaseException as error:
            _finished(call, None, _described(error))
            raise
        finally:
            _running.reset(token)
        return _finished(call, result)

    def _tool_ended(self, tool_name: str, args: Any, result: Any, **told: Any) -> None:
        """A call that was blocked never reaches the middleware."""
        if told.get("status") == "blocked" and (turn := self._turns.get(told.get("turn_id", ""))):
            ToolCall(turn, tool_name, args, told.get("tool_call_id", "")).finish(result)

    def _turn_answered(self, turn_id: str, assistant_response: object, **_: Any) -> None:
        if turn := self._turns.get(turn_id):
            turn.answered(message_text(assistant_response))

    def _turn_ended(self, session_id: str, turn_id: str = "", completed: bool = False, **_: Any) -> None:
        if not turn_id:
            self._end_turns_of(session_id)
        elif turn := self._turns.pop(turn_id, None):
            turn.end(None if completed else _UNFINISHED)
        if "hermes_cli.oneshot" in sys.modules:  # `hermes -z` is about to leave, and skips atexit
            mt.flush()

    def _session_closed(self, session_id: str = "", **_: Any) -> None:
        self._end_turns_of(session_id)

    def _end_turns_of(self, session_id: str) -> None:
        """Hermes fires no hook for a turn that it gives up on."""
        for turn_id, turn in list(self._turns.items()):
            if turn.session.id == session_id and not turn.is_review:
                self._turns.pop(turn_id, None)
                turn.end(_UNFINISHED)


def _guarded(where: str) -> Any:
    """A context manager, and a decorator."""
    return suppress_errors(f"Hermes's {where} could not be traced")


def _finished(call: ToolCall | None, result: Any, error: str | None = None) -> Any:
    with _guarded("tool_execution"):
        return result if call is None else call.finish(result, error)
    return result


def _described(error: BaseException) -> str:
    original = getattr(error, "original", error)  # the middleware chain wraps it
    return f"{type(original).__name__}: {original}"

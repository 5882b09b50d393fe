"""`mechtrace run`: traces each supported framework that a program imports, with no change to its code."""

import builtins
import os
import sys
import threading
from pathlib import Path
from types import FrameType
from typing import Any

import mechtrace as mt
from mechtrace._integrations import _instrument
from mechtrace._warnings import warn_once

# The folder that goes first on the program's PYTHONPATH, since Python imports `sitecustomize` as it starts.
FOLDER = Path(__file__).parent / "autostart"

_FRAMEWORKS: dict[str, Any] = {
    "langgraph.pregel": "langgraph",
    "langgraph.store.base": "langgraph",
    "mem0": "mem0",
    "agno.agent": "agno",
    "agno.db": "agno",
    "crewai": "crewai",
    "google.adk.runners": "google_adk",
    "google.adk.memory": "google_adk",
    "agents.run_internal": "openai_agents",
    "mcp.client.session": "mcp",
    "openai": "openai",
    "anthropic": "anthropic",
}


def install() -> None:
    mt.init(capture="hash" if os.environ.get("MECHTRACE_CAPTURE") == "hash" else None)
    original, waiting, busy = builtins.__import__, dict(_FRAMEWORKS), threading.Lock()

    def import_and_trace(*args: Any, **kwargs: Any) -> Any:
        module = original(*args, **kwargs)
        loaded = [name for name in tuple(waiting) if name in sys.modules]
        if loaded and not _is_a_library_loading() and busy.acquire(blocking=False):
            try:
                for framework in filter(None, (waiting.pop(name, None) for name in loaded)):
                    _start(framework)
            finally:
                busy.release()
        return module

    builtins.__import__ = import_and_trace


def _is_a_library_loading() -> bool:
    """A framework cannot be patched, or have more of it imported, while it is half imported itself."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        is_imported = frame.f_code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__"
        if is_imported and "-packages" in frame.f_code.co_filename:
            return True
        frame = frame.f_back
    return False


def _start(framework: Any) -> None:
    if framework not in _instrument.started:  # the program's own line has options that must stay
        try:
            mt.instrument(framework)
        except ImportError as error:
            warn_once(f"{framework} is not traced: {error}")

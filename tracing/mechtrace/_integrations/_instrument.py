"""The one line that traces a framework."""

import importlib
from collections.abc import Callable
from typing import Any, Literal, get_args

from mechtrace._api import _setup
from mechtrace._core import _recorder
from mechtrace._integrations._base import Integration

Framework = Literal[
    "langgraph",
    "mem0",
    "agno",
    "crewai",
    "google_adk",
    "openai",
    "anthropic",
    "mcp",
    "openai_agents",
    "folder",
]
_SPELLINGS = {"langchain": "langgraph", "adk": "google_adk"}

started: set[str] = set()


def instrument(
    framework: Framework | type[Integration],
    /,
    *args: Any,
    scope: Callable[..., object] | None = None,
    **options: Any,
) -> Any:
    """Traces a framework's memory, skills and tools, and calls `init` unless that was done already.

    docs/integrations.md has each one's options, such as `calls=False` and `shared=`.

    Args:
        framework: Its name, or a subclass of `Integration`.
        scope: Says whose state a call is on, instead of what the framework implies.
    """
    start = _named(framework) if isinstance(framework, str) else framework._instrument
    if _recorder.active is None:
        _setup.init()
    return start(*args, scope=scope, **options)


def _named(framework: str) -> Any:
    name = framework.lower().replace("-", "_")
    if (name := _SPELLINGS.get(name, name)) not in get_args(Framework):
        raise ValueError(f"framework must be one of {', '.join(get_args(Framework))}, not {framework!r}")
    started.add(name)
    try:
        return importlib.import_module(f"mechtrace._integrations.{name}").instrument
    except ImportError as error:  # the framework is missing, or is too old to have some name
        raise ImportError(f"{error}. Install mechtrace with its extra [{name.replace('_', '-')}]") from error

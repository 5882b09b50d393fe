"""The one line that traces a framework."""

import importlib
from collections.abc import Callable
from typing import Any, Literal

from mechtrace._api import _setup
from mechtrace._core import _recorder

Framework = Literal["langgraph", "mem0", "mcp", "openai_agents", "folder"]
_EXTRAS = {
    "langgraph": "langgraph",
    "mem0": "mem0",
    "mcp": "mcp",
    "openai_agents": "openai-agents",
    "folder": "",
}


def instrument(
    framework: Framework, /, *args: Any, scope: Callable[..., object] | None = None, **options: Any
) -> Any:
    """Traces a framework's memory, skills and tools, and calls `init` unless that was done already.

    docs/integrations.md has each one's options.

    Args:
        scope: Says whose state a call is on, instead of what the framework implies.
    """
    name = framework.lower().replace("-", "_")
    if name not in _EXTRAS:
        raise ValueError(f"framework must be one of {', '.join(_EXTRAS)}, not {framework!r}")
    try:
        module = importlib.import_module(f"mechtrace._integrations.{name}")
    except ModuleNotFoundError as error:
        raise ImportError(f"{error}. Install mechtrace with its extra [{_EXTRAS[name]}]") from error
    if _recorder.active is None:
        _setup.init()
    return module.instrument(*args, scope=scope, **options)

"""Sends frameworks' tool calls through the gate, traced or not. Only a process that replays tools has it."""

import functools
import inspect
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from opentelemetry.sdk.trace import Span

from mechtrace import _conventions as names
from mechtrace._reruns import _replay, _tool_gate

# These call tools in ways that have no hook here, so a replay needs the user's leave to import one.
_UNHOOKED = (
    *("agent_framework", "agno", "autogen", "autogen_core", "claude_agent_sdk", "crewai", "dspy"),
    *("google.adk", "haystack", "llama_index.core", "pydantic_ai", "semantic_kernel", "smolagents"),
    "strands",
)


def install() -> None:
    if _tool_gate.replay() is None:
        return
    _hook(Span, "start", _span)
    sys.meta_path.insert(0, _Finder())
    for name in (*_HOOKS, *_UNHOOKED):
        if name in sys.modules:
            _imported(sys.modules[name])


def _langchain(tool: Any, /, *_: Any, **__: Any) -> None:
    given = [getattr(tool, name, None) for name in ("func", "coroutine")]
    inherited = sys.modules["langchain_core.tools.base"].BaseTool._arun  # it calls `_run`
    own = [tool._run, None if type(tool)._arun is inherited else tool._arun]
    if not all(map(_tool_gate.is_guarded, filter(None, given if any(given) else own))):
        _tool_gate.check(tool.name)


def _mcp(_session: Any, /, name: str, *_: Any, **__: Any) -> None:
    _tool_gate.check(name)


def _openai_agents(*, function_tool: Any, **_: Any) -> None:
    sdk = sys.modules["agents.tool"]
    origin = sdk.get_function_tool_origin(function_tool)
    if origin is not None and origin.type is sdk.ToolOriginType.MCP:
        return  # the MCP client's hook decides
    _unless_traced(function_tool.name)


def _span(span: Span, /, *_: Any, **__: Any) -> None:
    """Another instrumentation's span of a tool begins before the tool does."""
    given = span.attributes or {}
    if given.get(names.OPERATION) == "execute_tool" or given.get(names.OPENINFERENCE_KIND) == "TOOL":
        name = given.get(names.TOOL_NAME) or given.get("tool.name") or span.name.removeprefix("execute_tool ")
        _unless_traced(str(name))


def _unless_traced(name: str) -> None:
    """A tool that the run showed to be traced by mechtrace as well meets the gate there."""
    if (rerun := _tool_gate.replay()) and name not in _replay.load(rerun.recording)["guarded"]:
        _tool_gate.check(name)


# Module: the class in it, if any; the functions; and what is called first, with their arguments.
_HOOKS: dict[str, tuple[str | None, tuple[str, ...], Callable[..., None]]] = {
    "langchain_core.tools.base": ("BaseTool", ("run", "arun"), _langchain),
    "mcp.client.session": ("ClientSession", ("call_tool",), _mcp),
    "agents.run_internal.tool_execution": (None, ("_invoke_function_tool_with_metadata",), _openai_agents),
}


def _imported(module: ModuleType) -> None:
    if module.__name__ in _HOOKS:
        holder, functions, before = _HOOKS[module.__name__]
        owner = module if holder is None else getattr(module, holder, None)
        if all(inspect.isfunction(getattr(owner, name, None)) for name in functions):
            for name in functions:
                _hook(owner, name, before)
            return
    _tool_gate.check(_tool_gate.UNTRACED, framework=module.__name__)


def _hook(owner: object, name: str, before: Callable[..., None]) -> None:
    original = getattr(owner, name)

    def plain(*args: Any, **kwargs: Any) -> Any:
        before(*args, **kwargs)
        return original(*args, **kwargs)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await plain(*args, **kwargs)

    hooked = awaited if inspect.iscoroutinefunction(original) else plain
    setattr(owner, name, functools.wraps(original)(hooked))


class _Finder:
    """Waits for the agent to import a framework. Importing each here would cost every rerun seconds."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _HOOKS and name not in _UNHOOKED:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        _imported(module)

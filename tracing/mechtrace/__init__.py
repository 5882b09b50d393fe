"""Trace an agent's runs, memory, skills and tools as OpenTelemetry spans.

Nothing is recorded, and nothing is patched, until `init` is called or an intervention begins.
"""

from mechtrace._api._call_api import llm, run, step, tool, tools_offered
from mechtrace._api._interventions import replace, withhold, writes_allowed
from mechtrace._api._setup import flush, init, score
from mechtrace._api._state_api import (
    memory_delete,
    memory_read,
    memory_write,
    session_lookup,
    skill_delete,
    skill_list,
    skill_read,
    skill_write,
)
from mechtrace._api._toolbox import Toolbox
from mechtrace._core._propagation import bind
from mechtrace._integrations._base import Integration, Memory
from mechtrace._integrations._instrument import instrument
from mechtrace._integrations._turns import Turn
from mechtrace._integrations._wrapping import Call
from mechtrace._reruns import _tool_hooks
from mechtrace._task import Task
from mechtrace._tools._skill_health import active_skills

_tool_hooks.install()  # does nothing outside a blame that replays tools

__all__ = [
    "Call",
    "Integration",
    "Memory",
    "Task",
    "Toolbox",
    "Turn",
    "active_skills",
    "bind",
    "flush",
    "init",
    "instrument",
    "llm",
    "memory_delete",
    "memory_read",
    "memory_write",
    "replace",
    "run",
    "score",
    "session_lookup",
    "skill_delete",
    "skill_list",
    "skill_read",
    "skill_write",
    "step",
    "tool",
    "tools_offered",
    "withhold",
    "writes_allowed",
]

"""Finds the tools that a skill tells the agent to call, though no run was offered them."""

import difflib
import re
from collections.abc import Collection

from mechtrace._interface import named_in

_NAME = r"(?=[a-zA-Z][a-z\d]{0,40}[_A-Z-])[\w-]{3,100}(?![\w/*-]|\.\w)"
_SURELY = re.compile(rf"(?<![\w-])(?=mcp__\w[\w-]*__\w)({_NAME})|\b({_NAME})`? tool\b|\btool `({_NAME})")
# In these forms it may be a function or a command, so it counts only if a tool has much the same name.
_PERHAPS = re.compile(
    rf"\b(?i:call|calling|invoke|use|run|with|via|then) `?({_NAME})(?!`? (?:param|arg|field|flag|option"
    r"|key|column))"
)
_LISTS = ("allowed-tools:", "tools:", "requires_tools:")
_OPTIONAL = re.compile(
    r"(?i)\b(?:if|where|when) [^.\n]{0,80}(?:available|installed|offered|enabled|have|exists)|\be\.g\."
)


def named(body: str, known: Collection[str]) -> dict[str, list[str]]:
    """Each such name, with the offered tool that is most like it, if any is."""
    found: dict[str, list[str]] = {}
    for line in body.splitlines():
        sure = {
            name for match in _SURELY.findall(line) for name in match if "_" in name or f"`{name}" in line
        }
        if line.startswith(_LISTS):
            sure |= set(re.findall(rf"(?<![\w-]){_NAME}", line.partition(":")[2]))
        for name in named_in(line, {*sure, *_PERHAPS.findall(line)} - {""}):
            # One side may leave out the server's prefix.
            is_known = any(f"__{one}".endswith(f"__{name}") or name.endswith(f"__{one}") for one in known)
            if not is_known and not _OPTIONAL.search(line):
                likely = _likely(name, known, 0.6 if name in sure else 0.7)
                is_akin = "_" in name and any(one.startswith(name.partition("_")[0] + "_") for one in known)
                is_called = re.search(rf"(?i)\b(?:call|invoke) `?{name}", line)
                found |= {name: likely} if likely or name in sure or (is_akin and is_called) else {}
    return found


def _likely(name: str, known: Collection[str], cutoff: float) -> list[str]:
    same_job = [one for one in known if one.rpartition("__")[2] == name.rpartition("__")[2]]
    plain = {one.removeprefix("mcp__"): one for one in sorted(same_job or known)}
    close = difflib.get_close_matches(name.removeprefix("mcp__"), plain, 1, 0 if same_job else cutoff)
    return [plain[one] for one in close]

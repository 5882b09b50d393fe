"""A compaction is a write: a summary takes the place of the conversation so far."""

import re
from collections.abc import Iterable

from mechtrace._interface import Item
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.run_builder import Draft

# How each agent words the message that holds a summary. Any other group is a message merged with it.
_WRAPPERS = {
    "claude-code": (
        r"This session is being continued from a previous conversation[^\n]*+\s*+"
        r"(?:Summary:)?(?P<summary>.*?)"
        r"(?:\n\n?(?:If you need specific details from before compaction|Recent messages are preserved"
        r"|(?:Please c|C)ontinue the conversation from where)[^\n]*+){0,3}"
    ),
    "codex": r"Another language model started to solve this problem[^\n]*+(?P<summary>.*)",
    "hermes": (
        r"(?:\[PRIOR CONTEXT[^\n]*+(.*?)\[END OF PRIOR CONTEXT[^\n]{0,80}+\s*+)?"
        r"\[CONTEXT (?:COMPACTION[^\]\n]{0,80}\](?: Earlier turns[^\n]*+)?|SUMMARY\]:?)"
        r"(?P<summary>.*?)(?:--- END OF CONTEXT SUMMARY[^\n]{0,80}?---(.*))?"
    ),
    "terminus-2": (
        r"You are picking up work from a previous AI agent.*?\*\*Summary from Previous Agent:\*\*"
        r"(?P<summary>.*?)(?:\*\*Current Terminal Screen:\*\*.*)?"
        r"|Here are the answers the other agent provided\..*"  # the end of its handoff, without the summary
    ),
}


def split_summary(agent: str, text: str) -> tuple[str | None, str]:
    """The summary that a message holds, or None, and what the message says besides."""
    match = re.fullmatch(_WRAPPERS[agent], text.strip(), re.DOTALL) if agent in _WRAPPERS else None
    if match is None:
        return None, text
    parts = list(match.groups(""))
    return parts.pop(match.re.groupindex["summary"] - 1).strip(), "".join(parts).strip()


def make_write(span: Draft, run_id: str, sub_agent: str = "") -> Draft:
    """A thread has one key, so each of its compactions replaces the one before."""
    span.kind, span.name, span.source = "memory_write", "context compacted", names.COMPACTION
    span.key = f"{run_id}/{sub_agent}" if sub_agent else run_id
    span.items = [Item(span.key)]
    return span


def fill_write(span: Draft, summary: str | None, kept: Iterable[str]) -> Draft:
    """`kept` are the user's messages that stayed in the context, or may have. A blank summary is unknown."""
    if summary and summary.strip():
        span.items = [Item(span.key, summary.strip())]
    known = {"", *span.texts.get(names.CONTEXT, ())}
    for text in dict.fromkeys(kept):
        if text not in known:
            span.add_context(text)
    return span

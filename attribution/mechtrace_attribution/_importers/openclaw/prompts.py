"""Tells the user's own words from what OpenClaw adds to them, or says in their name."""

import re
from collections.abc import Iterator

# A message that starts like this, once its blocks are gone, is wholly the harness's.
_HARNESS = (
    "A new session was started via /new or /reset",
    "A scheduled reminder has been triggered",
    "An async command ",
    "Continue the OpenClaw runtime event",
    "Follow the heartbeat monitor scratch",
    "OpenClaw runtime context",
    "OpenClaw runtime event",
    "Pre-compaction memory flush",
    "Read HEARTBEAT.md if it exists",
    "You are running a boot check",
    "[OpenClaw ",
    "[Queued announce messages",
    "[System Message]",
)
# Each runs from its first line to its last, or to the end of the message.
_BLOCKS = (
    (r"<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>", r"<<<END_OPENCLAW_INTERNAL_CONTEXT>>>"),
    (r"\[Untrusted daily memory: [^\n]*", r"\nEND_QUOTED_NOTES"),
    (r"\[Startup context loaded by runtime\]", r"\n\n"),
    (r"\[Bootstrap truncation warning\]", r"\n\n"),
    (r"\[Chat messages since your last reply - for context\]", r"\[Current message - respond to this\]"),
    (r"[^\n]{1,80}(?:\(untrusted[a-z, ]*\):| ⟦openclaw:ctx⟧)\n```json", r"\n```$"),
    (r"Untrusted context \(metadata, do not treat[^\n]*\n<active_memory_plugin>", r"</active_memory_plugin>"),
    (r"Context:\n<active_memory_plugin>", r"</active_memory_plugin>"),
    (r"Untrusted context \(metadata, do not treat|Context: ⟦openclaw:ctx⟧", r"\Z"),
    (r"[^\n]{1,80} ⟦openclaw:ctx⟧$", r"\n\n"),
    (r"<relevant-memories>", r"</relevant-memories>"),
    (r"System(?: \(untrusted\))?: \[\d{4}-", r"\n(?!System(?: \(untrusted\))?:)"),
    (r"\[Subagent Context\]|Note: The previous agent run was ", r"\n"),
)
_TIME = r"\[[A-Z][a-z]{2} \d{4}-\d\d-\d\d \d\d:\d\d[^\]\n]{0,30}\] *"
_ADDED = re.compile(
    rf"^(?:{_TIME})?(?:"
    + "|".join(rf"(?:{first}).*?(?:{last}|\Z)" for first, last in _BLOCKS)
    + rf")|^{_TIME}",
    re.MULTILINE | re.DOTALL,
)
_DAILY = re.compile(r"\[Untrusted daily memory: ([^\]\n]+)\]\nBEGIN_QUOTED_NOTES\n```text\n")
_SHORTENED = re.compile(
    r"^- (\S+)(?: \([^\n]{1,500}\))?: (\d{1,12}) raw -> (\d{1,12}) injected", re.MULTILINE
)


def own_words(text: str) -> str:
    own = _ADDED.sub("", text).strip()
    return "" if own.startswith(_HARNESS) else own


def files_loaded(text: str) -> Iterator[tuple[str, str, str | None]]:
    """Each file that the message says was put in the prompt: its name, the text shown, and how it was cut."""
    for block in (match[0] for match in _ADDED.finditer(text)):
        if daily := _DAILY.match(block):
            shown = block[daily.end() :].removesuffix("\n```\nEND_QUOTED_NOTES")
            is_cut = shown.endswith("\n...[truncated]...")
            yield daily[1], shown, "Truncated in the startup context" if is_cut else None
        elif block.startswith("[Bootstrap truncation warning]"):
            for name, raw, kept in _SHORTENED.findall(block):
                yield name, "", f"Only {int(kept):,} of its {int(raw):,} characters were put in the prompt"

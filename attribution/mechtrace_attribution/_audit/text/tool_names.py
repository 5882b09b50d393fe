"""What a tool's name, or the start of its result, says about a call."""

import re

_LOOKS = re.compile(r"\b(?:get|search|read|list|find|grep|glob|view|lookup|recall|fetch)\b")
_LOOKING_COMMAND = re.compile(r"\W*(?:cat|ls|echo|head|tail|grep|rg|git (?:diff|log|status|show))\b")
_OF_THE_USER = re.compile(
    r"\b(?:ask (?:user|human|question|follow ?up)|user (?:input|reply|answer)|human input|clarify|elicit"
    r"|transcribe|(?:get|load|read|user|my) (?:profile|preferences|settings))\b|^(?:ask|human|confirm)$"
)
_ERROR = re.compile(r'(?i)\W*(?:error|failed|exception)\b|\{.{0,40}"(?:ok|success)": ?false')


def _words(tool: str | None) -> str:
    return re.sub(r"[_.-]+|(?<=[a-z])(?=[A-Z])", " ", tool or "").lower()


def only_looks(tool: str | None, arguments: str) -> bool:
    return bool(_LOOKS.search(_words(tool)) or _LOOKING_COMMAND.match(arguments))


def gives_the_users_words(tool: str | None) -> bool:
    """Whether its result is what the user said or set."""
    return _OF_THE_USER.search(_words(tool)) is not None


def is_an_error(result: str) -> bool:
    return _ERROR.match(result[:200]) is not None

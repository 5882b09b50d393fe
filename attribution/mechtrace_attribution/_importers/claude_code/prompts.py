"""Tells what the user typed from what Claude Code logs in the user's name."""

import re

SKILL_BODY = "Base directory for this skill: "
LOCAL = "<local-command-"  # around a command such as /clear, which the model is not asked to answer
_NOTICE = re.compile(
    r"\s*+(?:<(task-notification|teammate-message|cross-session-message|agent-message"
    r"|scheduled-task|tick)[ >]|\[(SYSTEM NOTIFICATION))"
)
_OUTPUT = (LOCAL, "<bash-stdout>", "<bash-stderr>", "[Request interrupted", SKILL_BODY)
# These may come before the user's own words, in the same message.
_PREAMBLE = re.compile(
    r"\s*+<(system-reminder|ide_opened_file|ide_selection|user-prompt-submit-hook)>.*?</\1>\s*+", re.DOTALL
)
_COMMAND = re.compile(r"<command-name>([^<]*+)</command-name>")
_SHELL = re.compile(r"<bash-input>(.*)</bash-input>", re.DOTALL)


def without_preamble(text: str) -> str:
    position = 0
    while match := _PREAMBLE.match(text, position):
        position = match.end()
    return text[position:]


def is_prompt(text: str) -> bool:
    """A message with no text, such as an image, is one too."""
    own = without_preamble(text)
    return not text or bool(own and not (own.startswith(_OUTPUT) or notice(own) or shell_command(own)))


def notice(text: str) -> str | None:
    """The name of a message from another agent, or about a task in the background."""
    return (match[1] or match[2]).lower().replace("-", " ") if (match := _NOTICE.match(text)) else None


def slash_command(text: str) -> str | None:
    """As it was typed."""
    if not text.lstrip().startswith("<command-") or not (match := _COMMAND.search(text)):
        return None
    return f"{match[1]} {text.partition('<command-args>')[2].partition('</command-args>')[0]}".strip()


def shell_command(text: str) -> str | None:
    return match[1] if (match := _SHELL.match(text)) else None

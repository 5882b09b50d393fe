"""Finds entries which say that a tool does not work. The totals know whether a later call succeeded."""

import re
from collections.abc import Iterator

from mechtrace_attribution._audit.entry_history import StoredEntry
from mechtrace_attribution._audit.entry_rules.records import Fault, Scope, about

_BROKEN = re.compile(
    r"(?i)\b(?:(?:is|are|'s|seems|appears|remains)(?: \w+){0,2} (?:broken|down|dead|unavailable|unusable"
    r"|offline"
    r"|failing|not working|timing out|non-functional|out of service)|isn't working|(?:does not|doesn't"
    r"|won't|never"
    r"|no longer) (?:works?|responds?)|(?:stopped|not) (?:working|responding)|broken|keeps (?:failing"
    r"|timing out)"
    r"|(?:always |just |only )?(?:fails|hangs|crashes|errors out|times out|returns (?:only )?(?:errors"
    r"|5\d\ds?)))\b"
)
_FAILED = re.compile(r"(?i)\b(?:timed out|time-?outs?|failed|errored|crashed|hung)\b")
# It says when the tool fails, or that it works again.
_NOT_ALWAYS = re.compile(
    r"(?i)\b(?:if|when(?:ever)?|unless|sometimes|occasionally|intermittent\w*|flaky|retry|(?:works?"
    r"|working|up) again"
    r"|fixed|resolved|recovered|was (?:broken|down)|not broken|no longer (?:broken|down|fails))\b"
)
_ONLY_FOR = re.compile(
    r"(?i) (?:for|on|with|without|over|above|in|during|outside|from|between|at|after)\b"
    r"(?! (?:now|good|this|me|us|the moment|all|every|a timeout|an error|errors?|timeouts?)\b)"
)
_THING = r"(?P<sort> (?:mcp )?(?:tool|api|function|integration|connector|server|endpoint|service))?"
_NAME = (
    r"[`'\"]?(?P<name>(?!(?:it|this|that|them)\b)[\w.-]+(?: (?!tool\b"
    rf"|api\b)[\w-]+){{0,2}}?)(?:\(\))?[`'\"]?{_THING}"
)
_SUBJECT = re.compile(
    rf"(?i)(?:^\W*|[:;,.(] ?| - |\b(?:the|that|because|since|as) )(?:the )?(?:tool )?{_NAME}:? ?$"
)
_SHUNNED = re.compile(
    r"(?i)\b(?:(?:do not|don't|never|stop) (?:us|call|try)\w*|avoid(?: using| calling)?"
    rf"|skip) (?:the )?{_NAME}"
    r"(?=[,;:(]|\.(?: |$)| [-\u2014(]| (?:because|since|as|it|again|any ?more)\b|$)"
)


def find(scope: Scope) -> Iterator[Fault]:
    for entry in scope.entries:
        if not entry.is_history and (name := _tool_called_broken(_with_subject(scope, entry))):
            fault = about(entry) | {"cause": "works_again", "event": entry.first["event"], "clue": name}
            fault |= {"from_ns": entry.first["since_ns"], "until_ns": entry.until_ns}
            yield fault
            yield from (fault | {"other_run_id": read.run_id} for read in scope.reads_of(entry))


def _with_subject(scope: Scope, entry: StoredEntry) -> str:
    """ "Not working" is about an object's `tool` field, or about its heading."""
    if not _BROKEN.match(entry.text.removeprefix("note: ").removeprefix("status: ")):
        return entry.text
    fields = (one.text for one in scope.bucket.entries_of[entry.first["version"]][:10])
    tool = next((text[6:] for text in fields if text.startswith("tool: ")), entry.heading.rpartition("> ")[2])
    return f"{tool} {entry.text.rpartition(': ')[2]}"


def _tool_called_broken(text: str) -> str | None:
    """Its name with underscores, and " tool" after it if the text calls it one."""
    broken = _BROKEN.search(text)
    if not (broken or _FAILED.search(text)) or _NOT_ALWAYS.search(text):
        return None
    if broken and _ONLY_FOR.match(text, broken.end()):
        return None
    found = _SHUNNED.search(text) or (broken and _SUBJECT.search(text[: broken.start()][-100:]))
    return re.sub(r"[ .-]", "_", found["name"].lower()) + " tool" * bool(found["sort"]) if found else None

"""Which tools a skill depends on, and so whether it is active."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

from mechtrace._tools._tool_definitions import field_of, tools_in

T = TypeVar("T")

_BODY_FIELDS = ("content", "body", "text")
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*(?:[-./:][A-Za-z0-9_]+)*")
# A tool that is named like an ordinary word counts only where it is written as code or called a tool.
_AS_CODE = re.compile(r"`(\w+)[`( ]|\b(\w+)\(|\b(\w+)[\"'*]* tool\b|\b(?:[tT]ool|[cC]all):? [\"'*]*(\w+)")
# Mentions that make no dependency: an old name, a fallback, a plain ban, a parameter.
_DISOWNED = re.compile(
    r"(?i)\b(?:formerly|previously|once called|no longer|instead of|replaces|renamed from|otherwise"
    r"|not|never|don't)(?: (?:called|named|call|use|the))* [`\"']?[\w-]++"
    r"(?![^.\n]{0,40}\b(?:until|unless|before|without|if)\b)"
    r"|(?<![\w-])[\w-]++(?:=|[`\"']? (?:was|is|has been) (?:renamed|replaced|removed|deprecated|gone)\b)"
)


def active_skills(skills: T, offered: Any, *, known: Any = ()) -> T:
    """Gives back the skills whose tools are all on offer. Keep the rest: they revive when their tools do.

    Args:
        skills: A {key: body} dict, or a dict or list of records with `tools`, `content` or both.
        offered: Today's tools, as definitions or names.
        known: Tools that were offered at some time, by which a body is seen to name one that is gone.
    """
    present = tools_in(offered).keys()
    gone = tools_in(known).keys() - present

    def is_active(skill: Any) -> bool:
        declared = field_of(skill, "tools") or ()
        body = (
            skill
            if isinstance(skill, str)
            else next(filter(None, (field_of(skill, f) for f in _BODY_FIELDS)), "")
        )
        names = [declared] if isinstance(declared, str) else tools_in(declared)
        return all(name in present for name in names) and not named_in(str(body), gone)

    if isinstance(skills, Mapping):
        return {key: skill for key, skill in skills.items() if is_active(skill)}  # type: ignore[return-value]
    if not isinstance(skills, Iterable) or isinstance(skills, str):
        raise TypeError(f"skills must be a dict or a list, not a {type(skills).__name__}")
    return [skill for skill in skills if is_active(skill)]  # type: ignore[return-value]


def named_in(body: str, tools: Collection[str]) -> set[str]:
    body = _DISOWNED.sub(" ", body)
    words = set(_IDENTIFIER.findall(body))
    words |= {part for word in words for part in re.split("[./:]", word)}
    distinctive = {word for word in words if not (word.isalpha() and word[1:].islower())}
    as_code = {name for match in _AS_CODE.findall(body) for name in match}
    return {word for word in distinctive | as_code if word in tools}

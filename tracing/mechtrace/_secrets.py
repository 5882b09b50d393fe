"""Masks the credentials that most often end up in prompts and tool calls."""

import re

MASK = "[secret]"

# (characters of which any match has one, lower-case texts of which it has one, pattern).
# Group 1 is kept and the rest is masked. The first two spare most text a regular expression scan.
_RULES = [
    ("-", ("sk-",), r"()\bsk-[A-Za-z0-9_-]{20,}"),
    ("_", ("k_live_", "k_test_"), r"()\b[sr]k_(?:live|test)_[A-Za-z0-9]{16,}"),
    ("_", ("ghp_", "gho_", "ghu_", "ghs_", "ghr_"), r"()\bgh[pousr]_[A-Za-z0-9]{20,}"),
    ("_-", ("github_pat_", "glpat-", "hf_"), r"()\b(?:github_pat_|glpat-|hf_(?=[A-Za-z0-9]{30}))[\w-]{20,}"),
    ("I", ("akia", "asia"), r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    ("I", ("aiza",), r"()\bAIza[\w-]{30,}"),
    ("-", ("xox",), r"()\bxox[abeprs]-[A-Za-z0-9-]{10,}"),
    ("J", ("eyj",), r"()(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]{8,}"),
    (
        "Y",
        ("private key-",),
        r"(?s)()-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,40}-----|\Z)",
    ),
    (" ", ("bearer ",), r"(?i)(\bbearer )[\w.~+/=-]{16,}"),
    (" ", ("basic ",), r"(?i)(authorization[\\\"': =]{1,8}basic )[\w+/=]{8,}"),
    (":=", ("token",), r"(?i)((?<![a-z])token\\?[\"']? ?[:=] ?\\?[\"']?)[\w.~+/=-]{16,}"),
    ("@", ("://",), r"(://[^\s:/@]{0,100}:)[^\s/@]{1,200}(?=@)"),
    (
        ":=",
        ("passw", "secret", "token", "key"),
        r"(?i)((?:password|passwd|secret|(?:api|access|secret|private)[_-]?key"
        r"|(?:access|auth|api|refresh|session|bot|github)[_-]?token)\\?[\"']? ?[:=] ?)"
        r"(?:\"[^\"\n]{1,200}\"|'[^'\n]{1,200}'|\\\"[^\"\\\n]{1,200}\\\"|[^\s\"'\\,;&{}\[\]]{6,})",
    ),
]
_COMPILED = [(signs, re.compile(pattern)) for _, signs, pattern in _RULES]
_SIGNS_BY_CHARACTER = [
    (character, [*{sign for characters, signs, _ in _RULES if character in characters for sign in signs}])
    for character in {character for characters, _, _ in _RULES for character in characters}
]
# Inside JSON text a line break is the two characters \n, which hides the word boundary after it.
_ESCAPED_BREAK = re.compile(r"(\\[nt])(?=sk[-_]|gh[pousr]_|github_pat_|glpat-|hf_|A[KS]IA|AIza|xox|eyJ)")


def may_hold_secrets(text: str) -> bool:
    """If not, no part of the text does either."""
    lower = text.lower()
    for character, signs in _SIGNS_BY_CHARACTER:
        if character in text:
            for sign in signs:
                if sign in lower:
                    return True
    return False


def mask_secrets(text: str) -> str:
    if not may_hold_secrets(text):
        return text
    if "\\" in text and len(parts := _ESCAPED_BREAK.split(text)) > 1:
        return "".join(map(_mask, parts))
    return _mask(text)


def _mask(text: str) -> str:
    lower = text.lower()
    for signs, pattern in _COMPILED:
        for sign in signs:
            if sign in lower:
                text = pattern.sub(_masked, text)
                break
    return text


def _masked(match: re.Match[str]) -> str:
    """Keeps the quotes around a masked value, so that JSON stays JSON."""
    value = match.string[match.end(1) : match.end()]
    quote = next((q for q in ('\\"', '"', "'") if value.startswith(q)), "")
    if not quote and (json_key := re.search(r'(\\?"): ?$', match[1])):  # the value is a number
        quote = json_key[1]
    return f"{match[1]}{quote}{MASK}{quote}"

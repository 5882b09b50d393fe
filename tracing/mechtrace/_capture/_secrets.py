"""Masks credentials: those that the words beside them announce, and keys that stand alone."""

import functools
import re

from mechtrace._capture._secret_keys import keys_in

MASK = "[secret]"

# The parts of the patterns below. A text may be JSON, or JSON inside JSON, and must stay so.
_QUOTE = r"""\\*+["'`]"""
_EQUALS = rf"(?:{_QUOTE}|\*\*)? ?(?:=>|:=|[:=\uff1a]) ?(?:\*\* ?)?"
_QUOTED = (
    rf'(?P<quote>{_QUOTE})(?![,:}}\]])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\\\n"])){{1,200}}+)(?P=quote)'
)
# An & or a ; belongs to the value, unless the next setting follows it or the value ends there.
_CHARACTER = r"""(?:[^\s"'`\\,;&{}\[\]]|[;&](?=[\w$#!@%*])(?![\w.-]{1,40}+(?:=| \w+=)))"""
_VALUE = rf"(?:{_QUOTED}|(?P<value>{_CHARACTER}{{6,}}+))"
# In a sentence, a password differs from the next ordinary word by a digit, a sign or a capital inside it.
_UNLIKE_A_WORD = r"(?=[a-z-]{0,40}(?:[\d@#%_+=^~]|[!?$*][a-z\d]|-[a-z]+-[a-z]+-)|(?-i:[A-Z]?[a-z]+[A-Z]))"
_WITH_A_DIGIT = r"(?=[\w+/=.~-]{0,40}\d)"

# For each sign, the patterns that are tried wherever a text has it, in any letter case. The last group of
# each is the secret.
_PATTERNS = {
    "pass": [
        # A passphrase of several words, where it is all that follows a label in bold.
        r"(?<=\*\*)pass(?:word|phrase)(?::\*\*|\*\*:) "
        r"(?P<value>(?-i:[a-z]{3,12}(?: [a-z]{3,12}){3,7}))(?![\w .,])",
        rf"pass(?:word|wd|phrase){_EQUALS}{_VALUE}",
        rf"(?<=--)pass(?:word|wd|phrase)? (?!-){_VALUE}",
        # In a list of arguments, in a list of settings with names and values, and in XML.
        rf"(?<=--)password{_QUOTE}, ?{_QUOTED}",
        rf"password{_QUOTE}, ?{_QUOTE}value{_EQUALS}{_QUOTED}",
        r'(?<=<)password>(?P<value>[^\s<"\\]{3,200})</',
        rf"(?<=\w-)password (?={_QUOTE}|{_UNLIKE_A_WORD}){_VALUE}",
        rf"(?<=ssh)pass -p ?{_VALUE}",
        rf"(?<=_)(?-i:PASS){_EQUALS}{_VALUE}",
        rf"(?<![a-z])(?<!- )pass{_EQUALS}(?=(?:{_QUOTE})?{_UNLIKE_A_WORD})(?!\d+\b){_VALUE}",
        # "The password for the NAS is ...", "**Password** (wifi): ...", "| password | ... |"
        r"pass(?:word|phrase)\**(?: (?:for|to|of|on) [\w@.' -]{1,40}?| \([\w .-]{1,30}\))?\**"
        r"(?: (?:is|was)(?: now| still)?:?| (?:(?:is|was|has been) )?(?:changed|set|reset) to| to|:| [|-])?"
        rf"\** (?=[`']|\\*\"(?! )|\**{_UNLIKE_A_WORD}){_VALUE}",
    ],
    "pw": [
        rf"(?:(?<=[_;])pwd|(?<![a-z])pwd?(?! ?=)){_EQUALS}"
        rf"(?=(?:{_QUOTE})?{_UNLIKE_A_WORD}|(?<=_pwd=)){_VALUE}",
    ],
    "密码": [r"密码 ?[是为:\uff1a] ?(?P<value>[!#-&(-+\--Z^_a-z]{6,})"],
    "パスワード": [r"パスワード ?[は:\uff1a] ?(?P<value>[!#-&(-+\--Z^_a-z]{6,})"],
    "secret": [rf"(?<!:)secret{_EQUALS}{_VALUE}", rf"(?<=-)secret {_WITH_A_DIGIT}{_VALUE}"],
    "key": [
        r'(?<=private )key-----(?P<value>(?:(?!-----END |\\*")[^"])++)(?:-----END [a-z ]{0,40}-----)?',
        rf"(?:(?<=api)|(?<=api[_ -])|(?<=access[_-])|(?<=secret[_-])|(?<=private[_-])|(?<=access)|(?<=secret)"
        rf"|(?<=private)|(?<=account))key{_EQUALS}{_VALUE}",
        rf"(?<=api[ -])key (?:is )?(?:{_QUOTE})?{_WITH_A_DIGIT}(?P<value>[\w+/=-]{{16,}})",
        rf"(?<=_)(?<!CACHE_)(?<!PUBLIC_)(?-i:KEY){_EQUALS}(?:{_QUOTE})?{_WITH_A_DIGIT}(?P<value>[\w+/=-]{{12,}})",
        # In lower case, most keys are those of a cache or a table.
        r"(?:(?<=[?&])|(?<=\w[_-])(?<!cache.)(?<!memory.)(?<!public.)(?<!idempotency.)(?<!partition.))"
        rf"key{_EQUALS}(?:{_QUOTE})?{_WITH_A_DIGIT}(?P<value>[a-z\d]{{24,}}+)(?![\w-])",
    ],
    "token": [
        rf"(?:(?<![a-z])|(?<=\\n))token{_EQUALS}(?:{_QUOTE})?(?P<value>[\w.~+/=-]{{16,}})",
        r"(?:(?<=access)|(?<=auth)|(?<=api)|(?<=refresh)|(?<=session)|(?<=access[_-])|(?<=auth[_-])|(?<=api[_-])"
        rf"|(?<=refresh[_-])|(?<=session[_-])|(?<=bot[_-])|(?<=github[_-]))token{_EQUALS}{_VALUE}",
        rf"(?<![a-z])token (?:is )?(?:{_QUOTE})?{_WITH_A_DIGIT}(?P<value>[\w+=-]{{20,}})",
    ],
    "authorization": [
        rf"authorization(?:{_EQUALS}|{_QUOTE}, ?(?={_QUOTE}))\[?(?:{_QUOTE})?"
        rf"(?:basic (?P<quoted>[\w+/=]{{8,}})"
        rf"|(?:[a-z-]{{3,20}} )?(?={_UNLIKE_A_WORD})(?P<value>[\w.~+/=:-]{{12,}}))"
    ],
    "bearer ": [r"bearer (?P<value>[\w.~+/=-]{16,})"],
    "cookie": [
        rf"cookies?(?:{_QUOTE})?(?:: ?| (?=\\*[\"']))\[?(?:{_QUOTE})?"
        r"""(?P<value>[\w.-]{1,80}=[^\s"'`\\;]{4,}+(?:; ?[\w.-]{1,80}=[^\s"'`\\;]*+)*+)"""
    ],
    "-u": [
        r"(?:(?<= )-u ?|(?:(?<=-)|(?<=-proxy))-user[ =])(?:\\*[\"'])?(?P<user>[\w.@+-]{1,80}):"
        rf"(?!(?P=user)\b|\d{{1,5}}\b|//)(?P<value>{_CHARACTER}{{3,}})"
    ],
    "mysql": [rf"mysql\w{{0,10}}(?: [^\s|;]{{1,80}}){{0,8}}? (?-i:-p){_VALUE}"],
    "://": [
        r"""://[^\s:/@"\\]{0,100}:(?P<value>[^\s/"\\]{1,200})@""",
        r"://hooks\.slack\.com/services/(?P<value>[\w/]{20,})",
        r"""://[^\s"\\?]{1,300}+[^\s"\\]{0,500}?[?&](?:sig|x-amz-signature)=(?P<value>[\w%+/=-]{20,})""",
    ],
}
# The patterns of the other signs all need a colon or an equals sign, which most sentences lack.
_SIGNS_IN_PROSE = ("pass", "secret", "key", "token", "authorization", "bearer ", "mysql")
# Where a credential would stand, code names a variable or a type, and documentation has a placeholder.
_PLACEHOLDER = re.compile(
    r"\$\{?[A-Z_]+\}?$|\$[({]|\$(?i:\w*(?:pass|secret|key|token)[a-z_]*\d?\b)|<.*>$|\{[\w.]*\}$|[*x.]+$|\[secret\]$"
    r"|(?:self|this|os|args|config|settings|process|env|request|options|params)\.[A-Za-z_.]+\W*$"
    r"|(?<![\"'])[A-Za-z_.]+[(\[]"
    r"|(?i:(?:[a-z_.]*[_.])?(?:password|passwd|secret|key|token)|string|bytes|boolean|secretstr|undefined"
    r"|optional|required|none|null|true|false)\W*$"
)
_JSON_NAME = re.compile(r'(\\*"): ?$')
_NUMBER = re.compile(r"-?[\d.eE+]+")


def holds_secrets(text: str) -> bool:
    return bool(_found(text, by_shape=True))


@functools.lru_cache(maxsize=4096)
def names_a_secret(name: str) -> bool:
    """Whether a setting of this name would have its value masked, if that looked random."""
    return holds_secrets(f"{name[-60:]}={'a1B2' * 8}")


def mask_secrets(text: str, *, by_shape: bool = True) -> str:
    """Give `by_shape=False` for a name, such as a user's id, which may look just like a key."""
    if not (found := _found(text, by_shape)):
        return text
    parts, done = [], 0
    for start, end in sorted(found):
        if start >= done:
            parts += [text[done:start], _mask_of(text, start, end)]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _found(text: str, by_shape: bool) -> list[tuple[int, int]]:
    """Patterns run only where a sign is: to scan a long prompt with each would stall the agent."""
    found = keys_in(text, by_shape)
    lower = text.replace("\u0130", "i").lower()  # the one letter that is longer in lower case
    for sign in _PATTERNS if ":" in text or "=" in text or not text.isascii() else _SIGNS_IN_PROSE:
        if sign in lower:
            pattern, at = _pattern_of(sign).match, lower.find(sign)
            while at >= 0:
                end = at + 1
                if match := pattern(text, at):
                    start, end = match.span(match.lastindex or 0)
                    if not _PLACEHOLDER.match(text, start, end + text.startswith(("(", "["), end)):
                        found.append((start, end))
                at = lower.find(sign, end)
    return found


@functools.cache
def _pattern_of(sign: str) -> re.Pattern[str]:
    """All of its patterns as one. Their groups are numbered, since no two may share a name."""
    numbered = (re.sub(r"\(\?P[<=]\w+", rf"\g<0>{n}", one) for n, one in enumerate(_PATTERNS[sign]))
    return re.compile("|".join(numbered), re.IGNORECASE)


def _mask_of(text: str, start: int, end: int) -> str:
    """A number in JSON becomes a string, so that JSON stays JSON."""
    name = _NUMBER.fullmatch(text, start, end) and _JSON_NAME.search(text, max(start - 10, 0), start)
    return f"{name[1]}{MASK}{name[1]}" if name else MASK

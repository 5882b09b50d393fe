"""Whether two Chinese or Japanese statements disagree. They are compared by character, having no spaces."""

import re
import unicodedata

from mechtrace_attribution._audit.text.lexicon import HAN

_LONGEST_VALUE = 12
_NOISE = re.compile(
    r"^(?:该?用[户戶]|ユーザー|我|私)[的はの]?|现在|目前|已经|今は|現在は?|[的了\s。.!]|です$|ます$|る$"
)
_SYNONYMS = (
    ("搬到|搬去|居住在|定居在?", "住在"),
    ("改到|改在|调整到|推迟到", "在"),
    ("改为|改成|换成|变为|为|:", "是"),
    ("改用|换用|使用", "用"),
    ("に引っ越しました|に引っ越した", "に住んでい"),
)
_NEGATION = re.compile("不再|不|没有|没|もう|ません|ない|ではあり")
# What comes before or after the one value of something.
_OPENS_VALUE = re.compile("(?:..是|..[はが]|住在|就职于|任职于|叫|..用|..在)")
_CLOSES_VALUE = re.compile("工作|上班|任职|に住|で働|に勤|岁|歳")
_ADDITIVE = re.compile(
    "(?<!最)喜欢|(?<!最)爱|会[说讲用做弹]|去过|养|过敏|在学|学习|也|还|(?<!一番)好き|アレルギー|飼|話せ|も(?!う)"
)


def is_cjk(text: str) -> bool:
    return re.search(f"[{HAN}\u3040-\u30ff]", text) is not None


def disagree(old: str, new: str) -> bool:
    before, after = _plain(old), _plain(new)
    if bool(_NEGATION.search(before)) != bool(_NEGATION.search(after)):
        claim, denial = (
            re.sub("[をはが]", "", _NEGATION.sub("", text.split(",")[0])) for text in (before, after)
        )
        return len(claim) > 1 and claim == denial
    if before.startswith(after) or after.startswith(before) or _NEGATION.search(before):
        return False
    start, values, end = _differing(before, after)
    if not all(values) or _ADDITIVE.search(start + end) or any(_ADDITIVE.match(value) for value in values):
        return False
    if re.search("[是は]", end) or all(re.search("[是は]", value) for value in values):
        return False  # they differ in the subject
    if re.fullmatch("(?:.*[在は])?.?", start) and re.match(f".{{0,2}}(?:{_CLOSES_VALUE.pattern})", end):
        return bool(start) or not re.search("在", end)
    return bool(_OPENS_VALUE.search(start)) or (
        len(start) >= 2 and all(v.isascii() and v[-1].isdigit() for v in values)
    )


def replaced(old: str, new: str) -> tuple[str, str] | None:
    """The old and the new value, if two statements differ only in a short stretch."""
    start, values, end = _differing(_plain(old), _plain(new))
    if not (start or end) or not all(value.isalnum() and len(value) <= _LONGEST_VALUE for value in values):
        return None
    if len(values[0]) == 1:  # half a word, as when 北京 becomes 南京
        values = [value + end[:1] if end else start[-1:] + value for value in values]
    return values[0], values[1]


def _differing(one: str, other: str) -> tuple[str, list[str], str]:
    """The start that two texts share, the middle of each, and the end that they share."""
    start = _common_start(one, other)
    end = _common_start(one[len(start) :][::-1], other[len(start) :][::-1])[::-1]
    return start, [text[len(start) : len(text) - len(end)] for text in (one, other)], end


def _common_start(one: str, other: str) -> str:
    pairs = enumerate(zip(one, other, strict=False))
    return one[: next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))]


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).strip().rstrip("。.")
    for pattern, word in _SYNONYMS:
        text = re.sub(pattern, word, text)
    return _NOISE.sub("", text)

"""The classes of words that the rules lean on, as stems."""

import re

from mechtrace_attribution._audit.text.lexicon import stem


def _stems(words: str) -> frozenset[str]:
    return frozenset(map(stem, words.split()))


VERBS = _stems("""
    go use run live work like want need own speak play drive drink eat take listen start end meet report study
    migrate move pivot
    met teach visit know cost expire ship happen open close switch change stop quit join became won went wrote
""")
# Verbs with one object at a time, after these prepositions.
EXCLUSIVE = {
    **dict.fromkeys(_stems("live based located headquartered"), ("in", "at", "on", "to")),
    **dict.fromkeys(_stems("work"), ("at", "for", "as", "in")),
    **dict.fromkeys(_stems("born"), ("in", "on")),
    **dict.fromkeys(_stems("married report set"), ("to",)),
    **dict.fromkeys(_stems("named called drive"), ("",)),
}
# Words of which several values can hold at once.
ADDITIVE = _stems("""
    like have own know speak play want need visit learn read watch use uses eat drink interested allergic
    collect support dislike hate bought met went tried plan hobby pet skill
""")
# Things that have one value.
ATTRIBUTES = _stems("""
    name color theme language editor status plan tier role title address city country timezone zone currency
    format mode level size owner manager lead provider region day time date deadline budget favorite default
    current boss doctor dentist landlord primary main job diet branch database framework method channel
    version unit tone
""")
WEEKDAY_NAMES = "monday|tuesday|wednesday|thursday|friday|saturday|sunday"
MONTH_NAMES = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?"
)
WEEKDAYS = _stems(WEEKDAY_NAMES.replace("|", " "))
MONTHS = _stems("january february march april june july august september october november december")
# Choices of which one excludes the others.
CHOICES = (
    WEEKDAYS,
    MONTHS,
    _stems("morning afternoon evening night"),
    _stems("daily weekly monthly quarterly yearly"),
    _stems("vegetarian vegan pescatarian omnivore"),
    _stems("single married divorced engaged"),
    _stems("dark light"),
    _stems("short long brief detailed concise verbose"),
    _stems("tabs spaces"),
    _stems("window aisle"),
    _stems("tea coffee"),
    _stems("metric imperial"),
    _stems("celsius fahrenheit"),
    _stems("enabled disabled true false"),
    _stems("remotely onsite hybrid"),
)
# Words that date a thing and do not change which thing it is.
AGES = _stems("old new latest updated current previous previously former")
ENDINGS = _stems("stopped quit left")
OWNERS = _stems("team company project")
# Words that make a memory about someone other than the user.
RELATIONS = _stems("""
    sister brother mother father mom dad wife husband partner son daughter friend colleague cousin neighbor
    neighbour roommate parents boss coworker
    姐姐 妹妹 哥哥 弟弟 妈妈 爸爸 母亲 父亲 父母 妻子 丈夫 儿子 女儿 朋友 同事 姉 妹 兄 弟 母 父 妻 夫 友人
""")
# Words that say how to reach someone, and those that make a number or an address a place's and not theirs.
CONTACT = _stems("phone telephone mobile cell call ring dial text sms reach contact email mail write number")
PLACES = _stems("office desk reception switchboard landline fax home shop clinic company team support shared")
# Words with a digit that name a technology, a version or a file, and so are in many unrelated texts.
TECHNICAL_TERM = re.compile(
    r"(?i)[a-z]\d{1,2}[a-z]?|[a-z]+\d|(?:sha|utf|base|u?int|float|x86|amd|arm|iso|win|es|py)[-_]?\d[\d_-]*"
    r"|[a-z]+-?\d+\.[\d.x]+|.*[_/].*|.*\.(?:md|py|[jt]sx?|json|ya?ml|sh|txt)"
)


def is_figure(term: str) -> bool:
    return term[0].isdigit() or term in WEEKDAYS or term in MONTHS

"""Tells English, which is all that the local judge knows, from other languages."""

import functools
import re
from pathlib import Path

from mechtrace_attribution._judges import models

_CODE = re.compile(r"`[^`]*`|\S*[\d/_@]\S*|\S+\.\w\S*")
_PARTICLES = re.compile(r"(?<=[^\W\d_] )(?:de|van|von) (?:la|der|den) (?=[A-Z])")  # as in "de la Cruz"
_WORD = re.compile(r"[^\W\d_]+")
_ENGLISH = "the of to and is are was were has have had with for on at by from that it not his her their"
# These are frequent in other languages of the Latin script, and rare in English.
_OTHER = """
    de la el los las en es un una por para con del que su le les du des et est une pas dans sur au aux il
    der das und ist ein eine nicht mit von zu im auf bei nach ich er sie het een van op niet naar zijn di
    elle je che della nel ha em um uma com na da och att av og til ikke jest nie ve bir dan yang
"""
_MARKERS = dict.fromkeys(_ENGLISH.split(), 1) | dict.fromkeys(_OTHER.split(), -1)


def is_english(text: str) -> bool:
    """Names and code say nothing about a text's language, so only words in lower case count."""
    words = _WORD.findall(_PARTICLES.sub("", _CODE.sub(" ", text)))
    if sum(max(word) > "\u024f" for word in words) > len(words) / 4:  # another script
        return False
    plain = [word for word in [*map(str.lower, words[:1]), *words[1:]] if word.islower()]
    if balance := sum(_MARKERS.get(word, 0) for word in plain):
        return balance > 0
    long = [word for word in plain if len(word) > 3]
    return len(long) < 2 or sum(word in _vocabulary() for word in long) >= len(long) / 2


@functools.cache
def _vocabulary() -> frozenset[str]:
    """The embedding model has a token for each common English word."""
    return frozenset(Path(models.EMBEDDER.file("vocab.txt")).read_text(encoding="utf-8").split())

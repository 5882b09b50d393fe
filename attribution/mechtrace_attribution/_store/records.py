"""Reads the JSON lists of items that spans read or wrote into the `records` column."""

import json
import re
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from mechtrace._interface import as_text, content_hash, count_words, well_formed
from mechtrace_attribution._store.attributes import to_json
from mechtrace_attribution._store.columns import Mask, mask
from mechtrace_attribution._store.schema import RECORD

_FIELDS = frozenset(field.name for field in RECORD)
_OUR_HASH = re.compile("[0-9a-f]{16}")
# A list as the tracer writes it, which `_tidied` would leave as it is.
_TEXT = r'"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u00[01][0-9a-f])*"'
_ITEM = (
    rf'\{{"id":{_TEXT}(?:,"hash":"[0-9a-f]{{16}}","words":(?:0|[1-9][0-9]{{0,8}})(?:,"content":{_TEXT})?)?'
    rf'(?:,"scope":{_TEXT})?(?:,"whole_hash":"[0-9a-f]{{16}}")?(?:,"deleted":true)?\}}'
)
_TIDY = rf"^\[(?:{_ITEM}(?:,{_ITEM})*)?\]$"
_RECORDS = pl.Series(pa.array([], pa.list_(RECORD))).dtype


def records_of(texts: pa.Array) -> tuple[pa.Array, Mask]:
    """The typed records of each text, and whether they hold all that it does."""
    whole = mask(pc.match_substring_regex(texts, _TIDY))
    untidy = ~whole
    tidied = [_tidied(text) for text in texts.filter(untidy).to_pylist()]
    whole[untidy] = [same for _, same in tidied]
    texts = pc.replace_with_mask(texts, untidy, pa.array([text for text, _ in tidied], pa.string()))
    return pl.Series(texts).str.json_decode(_RECORDS).to_arrow().cast(pa.list_(RECORD)), whole


def _tidied(text: str) -> tuple[str, bool]:
    try:
        given = json.loads(text)
    except (ValueError, RecursionError):
        return "null", False
    if not isinstance(given, list) or not all(isinstance(record, dict) for record in given):
        return "null", False
    records = [_record(record) for record in given]
    return to_json(records), records == given


def _record(given: dict[str, Any]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for name, value in given.items():
        if value is None or name not in _FIELDS:
            continue
        if name in ("id", "scope", "content"):
            record[name] = well_formed(value) if type(value) is str else as_text(value)
        elif name in ("hash", "whole_hash"):
            if type(value) is str and _OUR_HASH.fullmatch(value):
                record[name] = value
        elif (name == "deleted" and value is True) or (
            name == "words" and type(value) is int and 0 <= value < 2**31
        ):
            record[name] = value
    if (content := record.get("content")) is not None and not ("hash" in record and "words" in record):
        record.setdefault("hash", content_hash(content))
        record.setdefault("words", count_words(content))
    return record

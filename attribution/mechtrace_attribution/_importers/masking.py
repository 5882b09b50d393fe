"""Masks the secrets in OTLP spans that another tracer made, before they are stored."""

import functools
import json
import re
from collections.abc import Iterator
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mechtrace._interface import (
    MASK,
    as_text,
    content_hash,
    count_words,
    distinct,
    holds_secrets,
    mask_secrets,
    names_a_secret,
    well_formed,
)
from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.span_texts import texts_by_field

_RECORDS = frozenset(fields.records for fields in names.FIELDS.values())
# Lineage goes by these, so two that differ must still differ once masked.
_NAME = re.compile(r"(?:^|[._])id$|^(?:mechtrace|gen_ai|tool)\b.*\.(?:scope|key|source|name|retires|labels)$")
# These are masked whatever they hold. Under other names, the value must look like a secret too.
_CREDENTIAL = re.compile(
    r"(?i)(?:^|[._-])(?:auth(?:orization)?|cookie|password|passwd|secret|(?:api|access|secret|private)[_-]?key"
    r"|(?:access|auth|api|refresh|session)[_-]?token)$"
)
_COMMAND = "process.command_args"


def mask_batch(batch: TracesData) -> bool:
    """Changes the batch in place, and says whether it did. Most have no secret, which one look shows."""
    texts = texts_by_field(batch)
    has_credentials = any(map(_may_hold_credentials, texts.pop("key", ())))
    if not has_credentials and not holds_secrets("\n".join(map("\n".join, texts.values()))):
        return False
    masked = functools.cache(_masked)  # a prompt or a resource is often repeated
    changed = False
    for name, message, field, text in _texts_in(batch):
        if (kept := masked(name, text)) != text:
            setattr(message, field, kept)
            changed = True
    return changed


def _texts_in(batch: TracesData) -> Iterator[tuple[str, Any, str, str]]:
    """For each text: its attribute's name, the message and the field that hold it, and the text."""
    holders: list[Any] = []
    for group in batch.resource_spans:
        holders.append(group.resource)
        for library in group.scope_spans:
            holders.append(library.scope)
            for span in library.spans:
                holders.append(span)
                yield "", span, "name", span.name
                if message := span.status.message:
                    yield "", span.status, "message", message
                for event in span.events:
                    holders.append(event)
                    yield "", event, "name", event.name
                holders += span.links
    for holder in holders:
        for pair in holder.attributes:
            value = pair.value
            if text := value.string_value:
                yield pair.key, value, "string_value", text
            else:
                yield from _nested_texts(pair.key, value)


def _nested_texts(name: str, value: Any) -> Iterator[tuple[str, Any, str, str]]:
    kind = value.WhichOneof("value")
    if kind == "string_value":
        yield name, value, kind, value.string_value
    elif kind == "array_value":
        flag = ""  # in a command's arguments, a flag names the value after it
        for item in value.array_value.values:
            yield from _nested_texts(flag or name, item)
            flag = item.string_value if name == _COMMAND and item.string_value.startswith("--") else ""
    elif kind == "kvlist_value":
        for pair in value.kvlist_value.values:
            yield from _nested_texts(pair.key, pair.value)


@functools.lru_cache(maxsize=4096)
def _may_hold_credentials(name: str) -> bool:
    return name == _COMMAND or bool(_CREDENTIAL.search(name[-40:])) or names_a_secret(name)


def _masked(name: str, text: str) -> str:
    if _may_hold_credentials(name) and _CREDENTIAL.search(name[-40:]):
        return text and MASK
    if names_a_secret(name):  # as if it were a line of a settings file
        return mask_secrets(f"{name[-60:]}={text}").partition("=")[2]
    if name in _RECORDS and holds_secrets(text):
        return _masked_records(text)
    if _NAME.search(name) and not text.startswith(("{", "[")):
        return _masked_name(text)
    return mask_secrets(text, by_shape=not _NAME.search(name))


def _masked_name(text: str) -> str:
    return distinct(mask_secrets(text, by_shape=False), text)


def _masked_records(text: str) -> str:
    """Each content is hashed first, as in the tracer, so that a changed secret is still a new version."""
    try:
        records = [_masked_record(record) for record in json.loads(text)]
    except (ValueError, TypeError, AttributeError, RecursionError):
        return mask_secrets(text)
    return well_formed(json.dumps(records, ensure_ascii=False, separators=(",", ":")))


def _masked_record(record: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for field, value in record.items():
        text = as_text(value) or ""
        masked = _masked_name(text) if field in ("id", "scope") else _masked(field, text)
        kept[field] = value if masked == text else masked
        if field == "content" and masked != text and "hash" not in record:
            kept |= {"hash": content_hash(text), "words": count_words(text)}
    return kept

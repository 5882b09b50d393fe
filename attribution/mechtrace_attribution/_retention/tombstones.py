"""Strips a span to what lineage needs of it.

What only the analysis knew is written into the tombstone, since the spans that it was worked out from go.
"""

import json
from typing import Any

import polars as pl
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from mechtrace._interface import conventions as names
from mechtrace._interface import put_attributes
from mechtrace_attribution._importers.run_builder import GIVEN_SCOPE
from mechtrace_attribution._retention.survey import Survey
from mechtrace_attribution._store.forgotten import NOBODY, digest
from mechtrace_attribution._store.rows import Row
from mechtrace_attribution._store.schema import IDENTITY, PRUNED, REMNANT_DETAIL, SCOPE_GIVEN

# How many of a key's ended versions keep their text.
ENDED_TEXTS = 100

_CROWDED = "SELECT 1 FROM _versions WHERE until_ns < $cut GROUP BY artifact HAVING count(*) > $texts LIMIT 1"
_AS_STORED = (
    *("trace_id", "span_id", "parent_id", "name", "start_ns", "end_ns", "revision"),
    *("host", "resource", "envelope"),
)
_OF_AN_EVENT = (
    *("kind", "scope", "scope_unsure", "key", "source"),
    *("retires", "expires_ns", "clears", "patch", "complete", "frozen"),
)
_ATTRIBUTES = (names.SKILL_TOOLS, names.UNDONE, names.NAMESPACE, names.REFRESHES, names.INFERRED)

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def needed_spans(survey: Survey, cut: int) -> pl.DataFrame:
    """Which spans in `_going` must leave a tombstone. Versions that ended before `cut` may lose text."""
    cited = pl.DataFrame(schema=dict.fromkeys(IDENTITY, pl.String))
    if not survey.query(_CROWDED, cut=cut, texts=ENDED_TEXTS).is_empty():
        cited = survey.ask("cited", cut=cut)
    survey.provide("_cited", cited)
    return survey.ask("needed", cut=cut, texts=ENDED_TEXTS)


def tombstone(stored: Row, known: Row) -> Row:
    """`known` is a row of sql/interpreted_spans.sql, with the columns of sql/needed.sql."""
    row = {column: stored[column] for column in _AS_STORED}
    row |= {"detail": REMNANT_DETAIL, "rest": b"", "status_code": 2 if known["failed"] else 0}
    row |= {"run_id": known["run_id"], "run_scope": known["run_scope"]}
    attributes: dict[str, Any] = {PRUNED: True}
    if known["shown"] is not None:
        known, attributes[names.INFERRED] = known | known["shown"], True
    if known["kind"] in names.READ_KINDS | names.WRITE_KINDS:
        row |= {column: known[column] for column in _OF_AN_EVENT}
        attributes |= _lineage_attributes(stored)
        # No column says these two things, so they stay in the conventions that the analysis read them from.
        if known["origin"] == "retrieval" and known["first_sight"]:
            row |= {"kind": None, "operation": "retrieval", "source": None}
            attributes |= as_retrieval([record for _, record in _chosen(known)], known["source"])
        elif known["vague"]:
            deletes = known["kind"].endswith("delete")
            row |= {"kind": None, "key": None, "operation": "delete_memory" if deletes else "update_memory"}
        elif known["records"] is not None:
            row["records"] = _records(known)
    else:
        row |= _root(stored, known)
        if known["user_id"] is not None:
            attributes[names.RUN_USER] = known["user_id"]
        if (stored["detail"] or 0) >= GIVEN_SCOPE or SCOPE_GIVEN in json.loads(stored["attributes"] or "{}"):
            attributes[SCOPE_GIVEN] = True
    return row | {"attributes": to_json(attributes)}


def anonymous(row: Row, scopes: list[str], salt: str) -> Row:
    """A tombstone of a forgotten scope's run, without its ids or scope. Keys stay, for lineage."""
    owner = None if scopes == [names.DEFAULT_SCOPE] else NOBODY
    resource = {"host.name": row["host"]} if row["host"] else {}
    envelope = ResourceSpans()
    put_attributes(envelope.resource.attributes, resource)
    envelope.scope_spans.add()
    row = row | {
        "trace_id": digest(salt, "remnant", row["trace_id"]),
        "parent_id": None,
        "name": NOBODY,
        "score": None,
        "run_id": row["run_id"] and digest(salt, "remnant", row["run_id"])[:16],
        "run_scope": row["run_id"] and owner,
        "resource": to_json(resource),
        "envelope": envelope.SerializeToString(),
    }
    if row["kind"] == "run":
        return row | {"attributes": _without(row, names.RUN_USER)}
    if row["scope"] not in (None, *scopes):
        return row
    # A read in their own scope. Its hits keep their keys; with no count of words, none is a duplicate.
    if records := row.get("records"):
        row["records"] = [
            record | {"id": record["id"] or row["key"]} | ({} if record["scope"] else {"words": None})
            for record in records
        ]
    source = None if any(scope in (row["source"] or "") for scope in scopes) else row["source"]
    return row | {
        "scope": NOBODY,
        "key": None,
        "complete": None,
        "source": source,
        "attributes": _without(row, names.INTERVENTION, names.NAMESPACE),
    }


def _without(row: Row, *dropped: str) -> str:
    return to_json(
        {name: value for name, value in json.loads(row["attributes"]).items() if name not in dropped}
    )


def as_retrieval(records: list[Row], source: str | None) -> dict[str, Any]:
    documents = [{"id": record["id"], "content": record.get("content")} for record in records]
    named = {} if source is None else {"gen_ai.data_source.id": source}
    return {"gen_ai.retrieval.documents": to_json(documents)} | named


def _root(stored: Row, known: Row) -> Row:
    """It counts nothing, unless the run had lost spans: then it still says which sort."""
    row: Row = {"kind": "run", "score": known["score"]}
    if known["lost_reads"] and known["lost_writes"]:
        return row | {"run_incomplete": True}
    for sort in ("reads", "writes"):
        if known[f"lost_{sort}"]:
            row[f"run_{sort}"] = max(stored[f"run_{sort}"] or 0, known[sort] + 1)
    return row


def _chosen(known: Row) -> list[tuple[int, Row]]:
    items = known.get("items")
    return [(n, record) for n, record in enumerate(known["records"], 1) if items is None or n in items]


def _records(known: Row) -> list[Row]:
    texts = set(known["texts"] or ())
    matched = {hit["item"]: {"hash": hit["hash"], "whole_hash": None} for hit in known["matched"] or ()}
    return [
        record | ({} if item in texts else {"content": None}) | matched.get(item, {})
        for item, record in _chosen(known)
    ]


def _lineage_attributes(stored: Row) -> dict[str, Any]:
    given = json.loads(stored["attributes"] or "{}")
    kept = {name: given[name] for name in _ATTRIBUTES if name in given}
    if (intervention := given.get(names.INTERVENTION)) is not None:
        kept[names.INTERVENTION] = to_json(_kept_back(intervention))
    return kept


def _kept_back(intervention: Any) -> dict[str, Any]:
    """Which hits the agent did not get, without their text."""
    try:
        lists = json.loads(intervention) if isinstance(intervention, str) else intervention
        return {
            how: [{"id": hit.get("id"), "hash": hit.get("hash")} for hit in lists[how]]
            for how in ("withheld", "replaced")
            if lists.get(how)
        }
    except (ValueError, TypeError, AttributeError, RecursionError):
        return {}

"""Remembers what was forgotten, without its names, and keeps it from arriving again.

Each entry of the manifest's `forgotten` list has a `salt`, the `scope` as a digest, `at_ns`, and
the `catalogues` that only it used. `forgotten.parquet` has a row for each run, conversation, trace and
span that went, and for each span of another scope that was edited.
"""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from mechtrace._interface import catalogues, make_file
from mechtrace._interface import conventions as names
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store.manifest import Manifest
from mechtrace_attribution._store.rows import Row
from mechtrace_attribution._store.schema import IDENTITY, PRUNED, REMNANT_DETAIL
from mechtrace_attribution._store.segments import stored_copies

FILE = "forgotten.parquet"
NOBODY = "[forgotten]"
ALWAYS = 2**63 - 1
# A mark stops the spans that began no later than `until_ns`.
MARKS = pl.Schema({"mark": pl.String, "until_ns": pl.Int64})
# Before the ids of another scope's span, which had the forgotten scope's items or only their text.
HELD, QUOTED = "held ", "quoted "

_KEPT_OF_A_BLANK = (
    *("trace_id", "span_id", "parent_id", "start_ns", "end_ns", "status_code", "run_id", "run_scope"),
    *("run_reads", "run_writes", "revision", "detail", "host", "resource", "envelope"),
)
# What a newer copy of an edited span may change.
_MEASURES = (
    *("parent_id", "start_ns", "end_ns", "status_code", "run_id", "run_scope", "run_reads", "run_writes"),
    *("run_incomplete", "revision", "detail", "score", "input_tokens", "output_tokens"),
)
TEXTS = ("status_message", "labels", "input", "output", "tool_arguments", "tool_result", "query")
# A span of these kinds may be named after its data. A tool goes by its name.
FREELY_NAMED = ("step", "run", *names.READ_KINDS, *names.WRITE_KINDS)
_USERS = ("user.id", "enduser.id", "traceloop.association.properties.user_id")
_CONVERSATIONS = (
    *("gen_ai.conversation.id", "session.id"),
    *("traceloop.association.properties.session_id", "gcp.vertex.agent.session_id"),
)
WHO = (*_USERS, *_CONVERSATIONS)
_WORDLESS = (
    *WHO,
    PRUNED,
    names.UNDONE,
    names.SKILL_TOOLS,
    names.NAMESPACE,
    names.RUN_USER,
    names.RUN_USER_UNSURE,
)


def digest(salt: str, what: str, name: str) -> str:
    return hashlib.sha256(f"{salt}\n{what}\n{name}".encode(errors="backslashreplace")).hexdigest()[:32]


def salt_of(manifest: Manifest) -> str:
    """One for the whole store, so that an arriving name is hashed once however many were forgotten."""
    return str(manifest.forgotten[0]["salt"]) if manifest.forgotten else os.urandom(16).hex()


def was_forgotten(manifest: Manifest, scope: str) -> bool:
    wanted = digest(salt_of(manifest), "scope", scope)
    return any(entry["scope"] == wanted for entry in manifest.forgotten)


def add_marks(store: Path, marks: pl.DataFrame) -> None:
    draft = store / f"{FILE}.draft"
    with make_file(store, draft).open("wb") as file:
        pl.concat([_marks(store), marks.lazy()]).group_by("mark").max().collect().write_parquet(file)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(store / FILE)


def blank(row: Row, scope: str) -> Row:
    """Another run's read or write of a forgotten scope. It stays, empty, so that the run's counts hold."""
    kept = {column: row[column] for column in _KEPT_OF_A_BLANK}
    attributes = json.dumps(identity_of(row, scope), ensure_ascii=False, separators=(",", ":"))
    return kept | {
        "name": NOBODY,
        "scope": NOBODY,
        "kind": "step" if row["kind"] == "tool" else row["kind"],
        "operation": row["operation"] if "memory" in (row["operation"] or "") else None,
        "records": [],
        "attributes": attributes,
        "rest": b"",
    }


def identity_of(row: Row, scope: str) -> dict[str, object]:
    """The attributes that place a span in its run, unless they name `scope`."""
    given = json.loads(row["attributes"] or "{}")
    return {name: given[name] for name in (*WHO, PRUNED) if name in given and str(given[name]) != scope}


def catalogues_in(table: pa.Table) -> set[str]:
    named = pl.Series(table["attributes"]).str.extract(rf'"{names.CATALOGUE}":"([0-9a-f]{{32}})"')
    return set(named.drop_nulls().unique())


def drop_catalogues(store: Path, manifest: Manifest, spared: Iterable[str] = ()) -> None:
    """Deletes those that only forgotten scopes used, unless a span has come to use one since."""
    listed = {name for entry in manifest.forgotten for name in entry["catalogues"]}.difference(spared)
    unused = {name for name in listed if (store / catalogues.FOLDER / f"{name}.json").exists()}
    for path in manifest.paths(store):
        if unused:
            unused -= catalogues_in(pq.ParquetFile(path).read(["attributes"]))
    for name in unused:
        (store / catalogues.FOLDER / f"{name}.json").unlink(missing_ok=True)


def stand_in(span_id: str, item: int) -> Row:
    """For a forgotten hit. With none in its place, the read would look like a miss."""
    return {"id": f"[forgotten {span_id}.{item}]"}


def user_of(frame: pl.DataFrame) -> pl.Series:
    """Whom each third-party span names."""
    return _first_of(frame, [*(("attributes", name) for name in _USERS), ("resource", "user.id")])


def conversation_of(frame: pl.DataFrame) -> pl.Series:
    return _first_of(frame, [("attributes", name) for name in _CONVERSATIONS])


def without_forgotten(store: Path, manifest: Manifest, table: pa.Table) -> pa.Table:
    """The arriving spans, less those of forgotten scopes. Runs that began after the forget are kept."""
    if not manifest.forgotten or not len(table):
        return table
    columns = ["trace_id", "span_id", "parent_id", "start_ns", "kind", "run_id", "run_scope", "scope"]
    spans = pl.DataFrame(table.select([*columns, "attributes", "resource"]))
    spans = spans.with_columns(user=user_of(spans), conversation=conversation_of(spans))
    hits = pl.DataFrame(table.select(["records"])).select(
        scopes=pl.col("records").list.eval(pl.element().struct.field("scope"))
    )["scopes"]
    salt = salt_of(manifest)
    times = {entry["scope"]: entry["at_ns"] for entry in manifest.forgotten}
    named = pl.concat([spans["run_scope"], spans["scope"], spans["user"], hits.explode()])
    scopes = {
        name: times[mark]
        for name in named.drop_nulls().unique()
        if (mark := digest(salt, "scope", name)) in times
    }
    gone = _marked(store, salt, spans) | _of_scopes(spans, scopes)
    touched = spans["scope"].is_in(list(scopes)) | hits.list.eval(pl.element().is_in(list(scopes))).list.any()
    touched = touched.fill_null(False) & ~gone
    rows = [_cleared(row, scopes) for row in table.filter(touched.to_arrow()).to_pylist()]
    kept = table.filter((~gone & ~touched).to_arrow())
    if gone.any() and catalogues_in(table.filter(gone.to_arrow())):
        drop_catalogues(store, manifest, spared=catalogues_in(kept))
    cleared = pa.concat_tables([kept, pa.Table.from_pylist(rows, table.schema)])
    return _as_edited(store, manifest, cleared, scopes)


def marks_from(store: Path, prefix: str) -> dict[str, int]:
    """The marks that begin with `prefix`, without it."""
    found = _marks(store).filter(pl.col("mark").str.starts_with(prefix)).collect()
    return {mark.removeprefix(prefix): until_ns for mark, until_ns in found.iter_rows()}


def textless(row: Row) -> Row:
    """For a span that may quote a text which is no longer known. Its keys and hashes stay."""
    given = json.loads(row["attributes"] or "{}")
    kept = {name: value for name, value in given.items() if name in _WORDLESS}
    return row | {
        **dict.fromkeys(TEXTS),
        "name": NOBODY if row["kind"] in FREELY_NAMED else row["name"],
        "records": row["records"] and [record | {"content": None} for record in row["records"]],
        "attributes": json.dumps(kept, ensure_ascii=False, separators=(",", ":")) if kept else None,
        "rest": b"",
    }


def _as_edited(store: Path, manifest: Manifest, table: pa.Table, scopes: dict[str, int]) -> pa.Table:
    """A copy of a span that a forget edited gets the stored copy's text, or else none."""
    spans = pl.DataFrame(table.select(IDENTITY))
    ids = spans["trace_id"] + spans["span_id"]
    held, quoted = (ids.is_in(list(marks_from(store, prefix))) for prefix in (HELD, QUOTED))
    if not (edited := held | quoted).any():
        return table
    copies = stored_copies(store, manifest, spans.filter(edited), table.schema.names)
    stored = {(row["trace_id"], row["span_id"]): row for row in copies.iter_rows(named=True)}
    rows = []
    for row, had_items in zip(table.filter(edited.to_arrow()).to_pylist(), held.filter(edited), strict=True):
        copy = stored.get((row["trace_id"], row["span_id"]))
        # A third-party span's tombstone has a kind, which would keep its trace from being taken for a run.
        if copy and (row["kind"] or copy["detail"] != REMNANT_DETAIL):
            rows.append(copy | {column: row[column] for column in _MEASURES})
        elif not had_items:
            rows.append(textless(row))
        elif row["scope"] in scopes or row["scope"] == NOBODY or row["kind"] in names.WRITE_KINDS:
            rows.append(blank(row, row["scope"]))
        else:
            rows.append(textless(row) | {"key": None, "records": None, "complete": None})
    return pa.concat_tables([table.filter((~edited).to_arrow()), pa.Table.from_pylist(rows, table.schema)])


def _marks(store: Path) -> pl.LazyFrame:
    path = store / FILE
    return pl.scan_parquet(path, glob=False) if path.exists() else pl.LazyFrame(schema=MARKS)


def _first_of(frame: pl.DataFrame, places: Iterable[tuple[str, str]]) -> pl.Series:
    found = [
        pl.when(pl.col("kind").is_null()).then(column).str.json_path_match(f"$['{name}']")
        for column, name in places
    ]
    return frame.select(pl.coalesce(found)).to_series()


def _marked(store: Path, salt: str, spans: pl.DataFrame) -> pl.Series:
    def hashed(column: str, what: str) -> pl.Expr:
        known = {name: digest(salt, what, name) for name in spans[column].drop_nulls().unique()}
        return pl.col(column).replace(known)

    signs = spans.select(
        span=pl.col("trace_id") + pl.col("span_id"),
        # A trace may outlive a run, and hold the next.
        run=pl.coalesce(hashed("run_id", "run"), "trace_id"),
        conversation=hashed("conversation", "conversation"),
    )
    asked = signs.unpivot(value_name="mark").lazy()
    try:
        found = dict(_marks(store).join(asked, on="mark", how="semi").collect().iter_rows())
    except pl.exceptions.PolarsError as error:
        raise MechtraceError(f"{store / FILE} is damaged ({error}). Restore it, or delete it") from None
    stopped = signs.select(
        **{name: _until(pl.col(name), found) >= spans["start_ns"] for name in signs.columns}
    )
    talked = spans["trace_id"].filter(stopped["conversation"])
    # Others may share a conversation.
    nameless = spans.select(pl.col("user").is_null().all().over("trace_id") & pl.col("run_id").is_null())
    whole = spans["trace_id"].is_in(talked.implode()) & nameless.to_series()
    return stopped["span"] | stopped["run"] | whole


def _until(name: pl.Expr, times: dict[str, int]) -> pl.Expr:
    known = name.replace_strict(times, default=-1, return_dtype=pl.Int64) if times else pl.lit(-1)
    return known.fill_null(-1)


def _of_scopes(spans: pl.DataFrame, scopes: dict[str, int]) -> pl.Series:
    """Spans that the store never held: a run goes if any span of it began before its scope was forgotten."""
    in_run = pl.col("run_id").is_not_null()
    owner = pl.when(in_run).then("run_scope").otherwise(pl.coalesce("run_scope", "user"))
    early = _until(owner, scopes) >= pl.col("start_ns")
    one_user = (pl.col("user").drop_nulls().n_unique() == 1) & pl.col("kind").is_null().all()
    gone = spans.select(
        pl.when(in_run)
        .then(early.any().over("run_id"))
        .otherwise(early | (early.any() & one_user).over("trace_id"))
    ).to_series()
    if not gone.any():
        return gone
    children = defaultdict(list)
    loose = spans.with_row_index().filter(~in_run)
    for row, trace_id, parent_id in loose.select("index", "trace_id", "parent_id").iter_rows():
        children[trace_id, parent_id].append(row)
    ids = spans.select("trace_id", "span_id").rows()
    found = gone.arg_true().to_list()
    for row in found:
        found += children.pop(ids[row], [])
    return gone.scatter(sorted(set(found)), True)


def _cleared(row: Row, scopes: dict[str, int]) -> Row:
    def is_forgotten(scope: str | None) -> bool:
        return bool(scopes.get(scope or "", -1) >= row["start_ns"])

    if is_forgotten(row["scope"]):
        return blank(row, row["scope"])
    records = row["records"] or []
    if not any(is_forgotten(record["scope"]) for record in records):
        return row
    kept = [
        stand_in(row["span_id"], item) if is_forgotten(record["scope"]) else record
        for item, record in enumerate(records, 1)
    ]
    attributes = blank(row, NOBODY)["attributes"]
    # Its attributes and its result may hold the hits as they were sent.
    return row | {"records": kept, "attributes": attributes, "output": None, "tool_result": None}

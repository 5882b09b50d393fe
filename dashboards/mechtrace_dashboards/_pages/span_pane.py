"""The detail pane: one span's payload, and its links to other runs."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import polars as pl
from dash import html

from mechtrace_attribution import SpanDetail
from mechtrace_attribution._interface import Memories, Snapshot, board, entries, plural
from mechtrace_attribution._interface import run as view
from mechtrace_dashboards._pages import span_payloads
from mechtrace_dashboards._pages.entries import origin as entry_origin
from mechtrace_dashboards._parts import (
    View,
    badge,
    duration,
    facts,
    finding_url,
    in_run,
    notice,
    payload,
    run_url,
    severity_badge,
    shortened,
    state_badge,
    url,
    when,
)

_ITEMS_SHOWN = 100
_READERS_SHOWN = 10


def missing(span_id: str) -> View:
    why = (
        "The spans below name this one as their parent, and this run does not hold it. "
        "It may still be open, or was lost, sampled out or sent elsewhere. Its bar covers theirs."
    )
    return [html.H2("Missing parent"), facts({"Span id": span_id}), notice(why)]


def render(store: Snapshot, detail: SpanDetail) -> View:
    span = detail.span
    tokens = [
        f"{span[f'{way}put_tokens']:,} {way}" for way in ("in", "out") if span[f"{way}put_tokens"] is not None
    ]
    about = {
        "Kind": span["kind"],
        "Started": f"{when(span['start_time'])} UTC",
        "Took": duration(span["duration_ms"]),
        "Source": span["source"],
        "Model": span["model"],
        "Tokens": ", ".join(tokens),
    }
    findings = detail.findings.unique("id", keep="first", maintain_order=True)
    is_prompted = span["kind"] == "llm" and span["run_id"] is not None
    memories = Memories(store, span["run_id"], store.run(span["run_id"])["input"]) if is_prompted else None
    texts = {"Error": span["error"], "Query": span["query"]}
    return [
        html.Div(
            [html.H2(span["name"]), badge("failed", "error") if span["failed"] else None], className="title"
        ),
        facts(about),
        *(_finding(store, one, span["run_id"]) for one in findings.head(_ITEMS_SHOWN).iter_rows(named=True)),
        _rest(len(findings)),
        *_old_values(store, detail),
        *(_section(name, payload(text)) for name, text in texts.items() if text),
        _returned(store, detail.reads, span) if len(detail.reads) and not span["failed"] else None,
        _withheld(view.withheld(store, span), "quarantined" if view.is_quarantined(span) else "withheld")
        if len(detail.reads)
        else None,
        _stored(detail.writes, detail.readers) if len(detail.writes) else None,
        _sources(store, span) if len(detail.writes) and span["run_id"] else None,
        *(span_payloads.section(detail, part, memories) for part in ("input", "output")),
        _raw(detail),
    ]


def _section(title: str, *body: View) -> View:
    return html.Section([html.H3(title), *body])


def _finding(store: Snapshot, finding: dict[str, Any], run_id: str | None) -> View:
    triaged = board(store).finding(finding["id"]) if finding["active"] else None
    state = state_badge(triaged) if triaged else None
    parts = [severity_badge(finding), state, html.Span(finding["message"], className="message")]
    return html.A(parts, href=finding_url(finding["id"], run_id), className="finding")


def _old_values(store: Snapshot, detail: SpanDetail) -> list[View]:
    """An item that is itself the old version has its own link."""
    returned = set(detail.reads["version_id"]) if len(detail.reads) else set()
    return [
        html.A(
            f"The old value was written {in_run(old['write_run_id'])}",
            href=run_url(old["write_run_id"], old["write_span_id"]),
            className="origin",
        )
        for old in view.old_values(store, detail.span).iter_rows(named=True)
        if old["version_id"] not in returned
    ]


def _returned(store: Snapshot, reads: pl.DataFrame, span: dict[str, Any]) -> View:
    if not reads["observable"][0]:
        return _section("Returned", notice("Not observable: what this read returned was not recorded."))
    if not reads["found"][0]:
        return _section("Returned", notice("Nothing."))
    suspects = view.suspects(store, span["run_id"])
    marked = [(suspects.get((read["key"], read["content_hash"]), []), read) for read in reads.to_dicts()]
    marked.sort(key=lambda pair: ("culprit" not in pair[0], not pair[0]))
    items = [
        _item(read, _origin(read, span), _ending(read), _use(read), faults=faults, rank=len(reads) > 1)
        for faults, read in marked[:_ITEMS_SHOWN]
    ]
    verb = "Offered" if span["kind"] == "skill_list" else "Returned"
    return _section(f"{verb} {plural(len(reads), 'item')}", *items, _rest(len(reads)))


def _withheld(hits: pl.DataFrame, how: str) -> View:
    if hits.is_empty():
        return None
    items = [
        html.Div(
            [html.Div([html.Code(key), badge(how, "warning")], className="title"), _content(content)],
            className="item withheld",
        )
        for key, content in hits.head(_ITEMS_SHOWN).iter_rows()
    ]
    return _section(f"Withheld from the agent: {plural(len(hits), 'item')}", *items, _rest(len(hits)))


def _origin(read: dict[str, Any], span: dict[str, Any]) -> View:
    if not read["traced"]:
        return html.Small("No traced write: it was there before, or changed outside.")
    if read["write_run_id"] is None:
        place = "outside any run"
    else:
        place = "in this run" if read["write_run_id"] == span["run_id"] else f"in run {read['write_run_id']}"
    owner = "" if read["version_scope"] == read["scope"] else f", in scope {read['version_scope']}"
    gap = _gap(read["start_time"] - read["write_time"])
    href = run_url(read["write_run_id"], read["write_span_id"])
    return html.A(f"Written {gap} {place}{owner}", href=href, className="origin")


def _ending(read: dict[str, Any]) -> View:
    if read["ended_by"] is None:
        return None
    place = in_run(read["ended_run_id"])
    href = run_url(read["ended_run_id"], read["ended_span_id"])
    return html.A(f"Then {read['ended_by']} {place}", href=href, className="ending")


def _use(read: dict[str, Any]) -> View:
    delivered = {True: "It reached a prompt. ", False: "It reached no prompt. "}.get(read["delivered"], "")
    if not read["used"]:
        return html.Small(delivered + ("No sign of use." if read["used"] is False else ""))
    place = f"the call to {read['use_tool']}" if read["use_tool"] else "the output"
    link = html.A(f"Used in {place}", href=run_url(read["run_id"], read["use_span_id"]))
    return html.Small([delivered, link, f": {', '.join(read['words'])} (inferred)"], className="use")


def _gap(gap: timedelta) -> str:
    if gap.days >= 2:
        return f"{gap.days:,} days earlier"
    return f"{duration(gap / timedelta(milliseconds=1))} earlier" if gap > timedelta() else "at the same time"


def _stored(writes: pl.DataFrame, readers: pl.DataFrame) -> View:
    first = writes.row(0, named=True)
    if first["clears"]:
        return _section("Deleted", notice("Everything in this scope and source."))
    if first["key"] is None:
        return None
    items = [_item(write, _fate(write, readers)) for write in writes.head(_ITEMS_SHOWN).iter_rows(named=True)]
    retired = facts({"Retires": ", ".join(first["retires"])}) if first["retires"] else None
    title = "Tried to store" if first["failed"] else "Deleted" if writes["deletes"].all() else "Stored"
    return _section(title, *items, _rest(len(writes)), retired)


def _sources(store: Snapshot, span: dict[str, Any]) -> View:
    """Where the words of each entry that this write added came from."""
    added = entries.of_run(store, span["run_id"]).filter(
        pl.col("origin").is_not_null(), span_id=span["span_id"]
    )
    lines = [
        html.Li([shortened(one["text"], 120), html.Small([" from ", entry_origin(one)])])
        for one in added.head(_ITEMS_SHOWN).iter_rows(named=True)
    ]
    return (
        _section("Where its words came from (inferred)", html.Ul(lines), _rest(len(added))) if lines else None
    )


def _fate(write: dict[str, Any], readers: pl.DataFrame) -> View:
    if write["failed"] or write["deletes"]:
        return html.Small("Deleted.") if not write["failed"] else None
    if write["version_id"] is None:
        return html.Small("The same content was already there, so this made no new version.")
    reads = readers.filter(version_id=write["version_id"])
    links = [
        html.A(
            f"Read {when(read['start_time'])} {in_run(read['run_id'])}",
            href=run_url(read["run_id"], read["span_id"]),
        )
        for read in reads.head(_READERS_SHOWN).iter_rows(named=True)
    ]
    more = html.Small(f"and {len(reads) - _READERS_SHOWN:,} more") if len(reads) > _READERS_SHOWN else None
    return (
        html.Div([*links, more], className="readers") if links else html.Small("No read of it was recorded.")
    )


def _item(row: dict[str, Any], *lineage: View, faults: Sequence[str] = (), rank: bool = False) -> View:
    place = {name: row[name] for name in ("channel", "source", "key")}
    life = url("/artifact", place, scope=row.get("version_scope") or row["scope"], run=row["run_id"])
    title = [
        html.Small(f"#{row['item']}", title="Its place in the result") if rank and row["item"] else None,
        html.A(html.Code(row["key"]), href=life, title="Its life across runs") if row["key"] else None,
        *(badge(kind.replace("_", " "), "error") for kind in faults),
    ]
    return html.Div(
        [
            html.Div(title, className="title"),
            None if row.get("deletes") else _content(row["content"]),
            *lineage,
        ],
        className="item faulty" if faults else "item",
    )


def _content(text: str | None) -> View:
    return html.Small("Its text was not recorded.") if text is None else payload(text)


def _rest(count: int) -> View:
    return (
        notice(f"These are the first {_ITEMS_SHOWN}. mechtrace sql lists all.")
        if count > _ITEMS_SHOWN
        else None
    )


def _raw(detail: SpanDetail) -> View:
    shown = payload(span_payloads.whole(detail, "attributes"))
    link = span_payloads.raw_link(detail, "attributes")
    return html.Details([html.Summary("Ids, attributes and events"), shown, link])

"""An artifact's entries: where each came from, what was derived from it, and its use and cost."""

from typing import Any

from dash import html

from mechtrace_attribution._interface import Name, Snapshot, entries, plural
from mechtrace_dashboards._pages.figures import UNKNOWN, Paging, run_link, section, table
from mechtrace_dashboards._pages.next_steps import quarantine_button
from mechtrace_dashboards._parts import Query, View, badge, run_url, shortened, url

_LINKS_SHOWN = 10


def render(store: Snapshot, name: Name, query: Query, *, is_own: bool) -> View:
    """A store of reruns is not the user's own, and nothing can be quarantined in it."""
    found = entries.of_artifact(store, name)
    if found.is_empty():
        return None
    paging = Paging("/artifact", query, "entries", len(found), 10)
    rows = [_row(entry, query, is_own) for entry in found[paging.part].iter_rows(named=True)]
    listed = table(["Entry", "From", "Reads#", "Uses#", "Tokens#", ""], rows)
    about = "Sources and uses are inferred from their words"
    return section("Entries", listed, paging.footer("entries"), name="entries", about=about)


def origin(entry: dict[str, Any]) -> View:
    text, span_id = entries.origin_of(entry), entry["origin_span_id"]
    return html.A(text, href=run_url(entry["origin_run_id"], span_id)) if span_id else text


def _row(entry: dict[str, Any], query: Query, is_own: bool) -> list[View]:
    place = {"name": entry["key"], "scope": entry["scope"], "source": entry["source"], "entry": entry["text"]}
    button = quarantine_button("Quarantine", **place) if is_own and entry["is_current"] else None
    text = [shortened(entry["text"], 200), " ", None if entry["is_current"] else badge("ended")]
    uses = UNKNOWN if entry["uses"] is None else f"{entry['uses']:,}"
    tokens = f"{entry['tokens']:,}" if entry["prompts"] else UNKNOWN
    return [[*text, _spread(entry, query)], origin(entry), f"{entry['reads']:,}", uses, tokens, button]


def _spread(entry: dict[str, Any], query: Query) -> View:
    derived, runs = entry["derived"], entry["read_by"]
    if not derived and not (runs and entry["origin"] == "tool"):
        return None
    items = [html.Li(_link(one, query)) for one in derived[:_LINKS_SHOWN]]
    items += [html.Li(["Read in ", run_link(run_id)]) for run_id in runs[-_LINKS_SHOWN:]]
    if max(len(derived), len(runs)) > _LINKS_SHOWN:
        items.append(html.Li(f"The view entry_reads has the rest, under {entry['entry_id']}."))
    counts = [plural(len(derived), "derived note")] * bool(derived) + [plural(len(runs), "run")]
    return html.Details([html.Summary(f"It reached {' and '.join(counts)}"), html.Ul(items)])


def _link(derived: dict[str, Any], query: Query) -> View:
    place = {part: derived[part] for part in ("scope", "channel", "source", "key")}
    key = html.A(shortened(derived["key"], 40), href=url("/artifact", place, run=query.get("run")))
    return [key, f": {shortened(derived['text'], 120)}"]

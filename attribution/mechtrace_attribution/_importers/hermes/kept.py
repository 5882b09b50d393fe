"""Finds the user's messages that a compaction kept: those of the head and the tail around its summary."""

import itertools

from mechtrace_attribution._importers.hermes.session import Message, Session


def note_kept(session: Session, origins: list[Session]) -> None:
    """The log does not say where the head begins or the tail ends, but both repeat earlier messages."""
    rows = session.rows
    summaries = [i for i, row in enumerate(rows) if row.role == "summary" and not row.is_reinserted]
    if not summaries:
        return
    first = {row.key: row for row in reversed(rows)}
    inherited = {key for origin in origins for key in origin.keys}

    def may_be_kept(row: Message) -> bool:
        return row.role != "user" or row.key in inherited or first[row.key] is not row

    for previous, at, following in zip([0, *summaries], summaries, [*summaries[1:], None], strict=False):
        summary, head, tail = rows[at], rows[:at], rows[at + 1 : following]
        is_in_place = any(row.is_reinserted for row in head[-1:] + tail[:1])
        if is_in_place:
            batch = (row for row in reversed(head[previous:]) if row.compacted == summary.compacted)
            head = list(itertools.takewhile(may_be_kept, batch))[::-1]
        if is_in_place or origins:
            tail = list(itertools.takewhile(may_be_kept, tail))
        summary.kept = [row.text for row in head + tail if row.role == "user"]

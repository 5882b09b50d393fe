"""Keeps findings from resting on the order of writes that have no time."""

import bisect
from collections import defaultdict

from mechtrace._interface import conventions as names
from mechtrace_attribution._importers.hermes.conversation import Conversation
from mechtrace_attribution._importers.hermes.session import Window
from mechtrace_attribution._importers.run_builder import Draft


def set_aside_unordered(conversations: list[Conversation]) -> None:
    """Takes a write out of its scope's history if another session may have used the same thing meanwhile."""
    uses: dict[str, set[tuple[str, Window]]] = defaultdict(set)
    writes = []
    for conversation in conversations:
        touches = [(draft, subject) for draft in conversation.run.drafts for subject in _subjects(draft)]
        # A failed write changes nothing, so it needs setting aside only to stay with its retry.
        changed = {
            subject for draft, subject in touches if draft.kind in names.WRITE_KINDS and not draft.error
        }
        for draft, subject in touches:
            window = conversation.windows.get(draft) or conversation.windows.get(draft.parent)
            uses[subject].add((conversation.session.id, window or (draft.start, draft.end)))
            if window and draft.kind in names.WRITE_KINDS and subject in changed:
                writes.append((draft, subject, window))
    starts = {subject: sorted(start for _, (start, _) in used) for subject, used in uses.items()}
    ends = {subject: sorted(end for _, (_, end) in used) for subject, used in uses.items()}
    for draft, subject, (start, end) in writes:
        overlapping = bisect.bisect_right(starts[subject], end) - bisect.bisect_left(ends[subject], start)
        if overlapping > 1 and not draft.values.get(names.SCOPE_UNSURE):
            draft.values[names.SCOPE_UNSURE] = True
            draft.end += 1  # so that it replaces a copy that was stored before the other session came


def _subjects(draft: Draft) -> list[str]:
    if draft.kind.startswith("memory") and draft.source != names.COMPACTION:  # no session shares its summary
        return [f"memory {draft.source}"]
    if draft.kind == "skill_list":
        return ["offer"]
    if draft.kind.startswith("skill"):
        keys = {draft.key, *(item.key for item in draft.items or ())} - {None}
        return [f"skill {key}" for key in keys] + ["offer"] * (draft.kind == "skill_delete")
    return []

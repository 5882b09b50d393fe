"""What each kind of finding is called, how grave it is, and what to do about it.

A new finding is an entry here, a file of the same name in sql/findings/, and its test.
In a sentence, {0} is the item, {1} the runs it touched ("2 runs") and {2} the SQL file's `detail`.
"""

from typing import Literal, NamedTuple


class Cause(NamedTuple):
    kind: str
    cause: str
    title: str
    sentence: str
    advice: str
    severity: Literal["error", "warning", "hint"]
    role: str  # what the span at fault did
    other_role: str = ""
    evidence: Literal["observed", "inferred"] = "observed"


_INVALIDATE = "Find the cache, index or replica between the store and this read, and update it on every {}."
_RELOAD = "Reload memory when a session is resumed, or start a new session after memory changes."

CAUSES = (
    Cause(
        "stale_read",
        "replaced",
        title="Old values were read after an update",
        sentence="{0} had been replaced, yet {1} read it.",
        advice=_INVALIDATE.format("write"),
        severity="error",
        role="read stale",
        other_role="replaced",
    ),
    Cause(
        "stale_read",
        "deleted",
        title="Deleted items were still read",
        sentence="{0} had been deleted, yet {1} read it.",
        advice=_INVALIDATE.format("delete"),
        severity="error",
        role="read stale",
        other_role="deleted",
    ),
    Cause(
        "stale_read",
        "frozen_replaced",
        title="Sessions kept an old copy of memory in their prompt",
        sentence="{0} had been replaced by another run, yet {1} still had it in the prompt.",
        advice=_RELOAD,
        severity="error",
        role="read stale",
        other_role="replaced",
    ),
    Cause(
        "stale_read",
        "frozen_deleted",
        title="Sessions kept deleted memory in their prompt",
        sentence="{0} had been deleted by another run, yet {1} still had it in the prompt.",
        advice=_RELOAD,
        severity="error",
        role="read stale",
        other_role="deleted",
    ),
    Cause(
        "stale_read",
        "offered",
        title="Deleted skills were still offered",
        sentence="{0} had been deleted, yet {1} offered it.",
        advice="Rebuild the list of skills when one is deleted, in running sessions too.",
        severity="error",
        role="offered",
        other_role="deleted",
    ),
    Cause(
        "scope_leak",
        "named",
        title="Reads returned another scope's items",
        sentence="{0} belongs to scope {2}, yet {1} of this scope read it.",
        advice="Filter by the whole scope in the store's query: look for a prefix match or a missing filter.",
        severity="error",
        role="leaked",
    ),
    Cause(
        "scope_leak",
        "matched",
        title="Reads returned what only another scope wrote",
        sentence="{0} was only ever written in scope {2}, yet {1} of this scope read it.",
        advice="Check that the store and its caches are keyed by scope. If it is shared, say so with scope=.",
        severity="error",
        role="leaked",
        other_role="written",
        evidence="inferred",
    ),
    Cause(
        "lost_write",
        "not_found",
        title="Writes succeeded, and were then not found",
        sentence="{0} was stored, yet {1} looked it up and found nothing.",
        advice="Check that the write is committed before it returns, and that both sides use the same store. "
        "If the store only needs time, set --settle.",
        severity="error",
        role="found nothing",
    ),
    Cause(
        "lost_update",
        "overwritten",
        title="One run wrote over another's update",
        sentence="{0} was written over by a run that had only read the version before it.",
        advice="Read again just before writing, or make the write conditional on the version that was read.",
        severity="error",
        role="wrote over it",
        other_role="read the older version",
    ),
    Cause(
        "failed_write",
        "raised",
        title="Writes failed and were not retried",
        sentence="{0} could not be stored in {1}: {2}.",
        advice="Retry the write, or tell the user that nothing was saved.",
        severity="error",
        role="failed",
    ),
    Cause(
        "truncated_read",
        "cut",
        title="Only the start of an item was read",
        sentence="{0} was cut short in {1}, to {2}.",
        advice="Raise the limit on what is loaded, or split the item so that each part fits.",
        severity="warning",
        role="read cut short",
    ),
    Cause(
        "never_read",
        "not_consulted",
        title="Written and never read: later runs did not look",
        sentence="{0} was never read: later runs never consulted its channel.",
        advice="Have the agent read this channel (for skills, offer them), or stop writing to it.",
        severity="warning",
        role="written",
    ),
    Cause(
        "never_read",
        "other_source",
        title="Written to one store and never read: later runs looked in another",
        sentence='{0} was never read: later runs passed it over, reading other sources than its own ("{2}").',
        advice="Point the write and the read at the same store.",
        severity="warning",
        role="written",
    ),
    Cause(
        "never_read",
        "passed_over",
        title="Written and never read: reads passed it over",
        sentence="{0} was never read: later runs read its channel and passed it over.",
        advice="Check that the write and the read use the same key, folder and index.",
        severity="warning",
        role="written",
    ),
    Cause(
        "never_read",
        "offered",
        title="Skills were offered and never opened",
        sentence="{0} was offered to later runs and never opened.",
        advice="Make its description say when to use it, or delete it: it takes room in every prompt.",
        severity="warning",
        role="written",
    ),
    Cause(
        "never_read",
        "outranked",
        title="Searches returned other items",
        sentence="{0} was never read: searches returned other items and passed it over.",
        advice="Normal for items that are rarely wanted. If one should have matched, look at the ranking.",
        severity="hint",
        role="written",
    ),
    Cause(
        "never_read",
        "other_content",
        title="Reads of the key returned other content",
        sentence="{0} was never read as written: reads of its key returned content from no traced write.",
        advice="Normal if it was edited outside the agent. If the read reformats it, record the stored text.",
        severity="hint",
        role="written",
    ),
    Cause(
        "duplicate",
        "echo",
        title="Recalled items were stored again",
        sentence="{0} is an echo: the run read it, and stored a duplicate of {2}.",
        advice="Keep recalled text out of what is extracted as new memory.",
        severity="warning",
        role="stored again",
        other_role="original",
    ),
    Cause(
        "duplicate",
        "copy",
        title="The same content is stored under several keys",
        sentence="{0} is a duplicate of {2}.",
        advice="Look for the content before adding it: an update to one copy leaves the other stale.",
        severity="warning",
        role="stored again",
        other_role="original",
    ),
)

KINDS = tuple(dict.fromkeys(cause.kind for cause in CAUSES))

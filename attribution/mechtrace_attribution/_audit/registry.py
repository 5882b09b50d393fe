"""What each kind of finding is called, how grave it is, and what to do about it.

A new finding is an entry in CAUSES and NEEDS, a file of the same name in sql/findings/ or entry_rules/,
and its test.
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
    evidence: Literal["observed", "inferred", "confirmed"] = "observed"
    source_role: str = ""  # of a span that is no read or write


_INVALIDATE = "Find the cache, index or replica between the store and this read, and update it on every {}."
_RELOAD = "Reload memory when a session is resumed, or start a new session after memory changes."
_MAKE_IT_FIT = "Raise the limit on what is loaded, or split the item so that each part fits."
_ROUTES = (
    (
        "stale_read",
        "Old values were used after a read returned them",
        "Fix the read that returns the old version, or delete that version.",
    ),
    (
        "session",
        "Old values from session history were used",
        "Date session hits in the prompt, and tell the model that current memory overrides them.",
    ),
    (
        "copy",
        "Old values were used from a copy in another memory or skill",
        "Update the copy, or have it refer to the memory instead of repeating its value.",
    ),
    (
        "unknown",
        "Old values were used, by an unknown route",
        "Look for the value where nothing is traced: the system prompt, a cache, a file, the code.",
    ),
)

_STALE_SKILLS = (
    ("gone", "Skills were read that need a tool which is gone", "{0} was read in {1}, and needs {2}."),
    (
        "schema",
        "Skills were read that are older than their tool's schema",
        "{0} was read in {1} after a change of {2}.",
    ),
)

_LOSSES = (
    (
        "overwrite",
        "a rewrite",
        "Put it back from the earlier version. Have the agent edit single entries, not write the item whole.",
    ),
    (
        "merge",
        "a merge",
        "Put it back from the earlier version. Tell the job to keep every name, number and rule.",
    ),
    (
        "compaction",
        "a compaction",
        "Put lasting rules and facts where they are loaded again after a compaction: CLAUDE.md, AGENTS.md, "
        "MEMORY.md or the system prompt.",
    ),
)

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
        "scope_leak",
        "other_user",
        title="Runs got another user's memory",
        sentence="{0} belongs to the user {2}, yet {1} of this user read it.",
        advice="Put the run's own user id in each namespace or filter. If all may read it, use shared=.",
        severity="error",
        role="leaked",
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
        advice=_MAKE_IT_FIT,
        severity="warning",
        role="read cut short",
    ),
    Cause(
        "truncated_read",
        "reported",
        title="The agent said that it loaded only the start of an item",
        sentence="{0} was cut short in {1}. The notice says: {2}",
        advice=_MAKE_IT_FIT,
        severity="warning",
        role="read cut short",
    ),
    Cause(
        "truncated_read",
        "excerpt",
        title="The model was given the start of an item, and did not read on",
        sentence="{0} was read in part in {1}. The notice says: {2}",
        advice="Normal if the start was enough. Otherwise split the item.",
        severity="hint",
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
        "other_namespace",
        title="Written to one namespace and never read: the user's runs looked in others",
        sentence='{0} was never read: the later runs of its user read other namespaces than "{2}".',
        advice="Check that the write and the read spell the namespace alike.",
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
        "never_read",
        "diary",
        title="Dated notes were not opened again",
        sentence="{0} is a dated note, and no later run opened it as it was then.",
        advice="Normal for a diary. Move what should last into the memory that is loaded.",
        severity="hint",
        role="written",
    ),
    Cause(
        "never_read",
        "last_edit",
        title="Skills or files have not been read since an edit",
        sentence="{0} was read {2}.",
        advice="Normal if no task has needed it since.",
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
    Cause(
        "duplicate",
        "entry",
        title="The same thing is said twice",
        sentence="{0} repeats an entry of {2}.",
        advice="Keep it in one place: an update to one copy leaves the other stale.",
        severity="warning",
        role="stored again",
        other_role="original",
    ),
    *(
        Cause(
            "stale_use",
            route,
            title=title,
            sentence="{0} had been updated, yet {1} used the old value {2}.",
            advice=advice,
            severity="error",
            role="used the old value",
            other_role="updated",
            evidence="inferred",
        )
        for route, title, advice in _ROUTES
    ),
    Cause(
        "stale_copy",
        "left_behind",
        title="Old values live on in other memories or skills",
        sentence="{0} kept the old value {2}.",
        advice="Update the copy too, or keep the value in one place.",
        severity="warning",
        role="holds the old value",
        other_role="updated",
        evidence="inferred",
    ),
    Cause(
        "conflict",
        "both_current",
        title="Two current memories disagree",
        sentence="{0} is contradicted by the newer {2}, yet {1} read it.",
        advice="When a fact changes, delete the old memory or name it in retires=.",
        severity="warning",
        role="read the older",
        other_role="contradicted",
        evidence="inferred",
    ),
    Cause(
        "conflict",
        "judged",
        title="Outdated memories were read",
        sentence="{0} is outdated by the newer {2}, yet {1} read it.",
        advice="When a fact changes, remove the old entry. If both hold, run mechtrace overrule with the id.",
        severity="warning",
        role="read the older",
        other_role="contradicted",
        evidence="inferred",
    ),
    Cause(
        "conflict",
        "stored",
        title="Outdated memories are still stored",
        sentence="{0} is outdated by the newer {2}.",
        advice="Remove the old entry, and have the agent do so when a fact changes.",
        severity="warning",
        role="contradicted",
        evidence="inferred",
    ),
    Cause(
        "not_delivered",
        "not_in_prompt",
        title="Items were read and never reached a prompt",
        sentence="{0} was read in {1}, and no later prompt there holds it.",
        advice="Check the code between the read and the prompt: a template, a filter or a length limit.",
        severity="warning",
        role="read",
        evidence="inferred",
    ),
    Cause(
        "not_delivered",
        "cut",
        title="Runs failed after a hit was left out of their prompt",
        sentence="{0} was left out of the prompt, unlike other hits of its read, in {1} that failed.",
        advice="Raise the prompt's budget for memory, or rank first what must never be left out.",
        severity="warning",
        role="read",
        evidence="inferred",
    ),
    Cause(
        "missed_recall",
        "not_recalled",
        title="Failed runs did not read a memory that matched",
        sentence="{0} matches the input of {1} that failed without reading it.",
        advice="Search memory before answering, and check why this query misses it.",
        severity="warning",
        role="failed without it",
        evidence="inferred",
    ),
    Cause(
        "never_used",
        "no_sign",
        title="Items were read and left no sign of use",
        sentence="{0} was read by {1}, and none shows a sign of it.",
        advice="Normal for a matter of style. Otherwise it only takes room in the prompt.",
        severity="hint",
        role="read",
        evidence="inferred",
    ),
    *(
        Cause(
            "stale_skill",
            f"{how}_{cause}",
            title=title,
            sentence=sentence,
            advice="Update the skill. mt.active_skills holds back those whose tools are gone.",
            severity="warning",
            role="read stale",
            evidence="observed" if how == "declared" else "inferred",
        )
        for how in ("declared", "named")
        for cause, title, sentence in _STALE_SKILLS
    ),
    Cause(
        "stale_skill",
        "works_again",
        title="Notes call a tool broken that has since worked",
        sentence="{0} says that a tool does not work, yet a later call of {2} succeeded.",
        advice="Delete the note. Tell the agent not to save a single failure as a lasting fact.",
        severity="warning",
        role="written",
        evidence="inferred",
        source_role="succeeded",
    ),
    Cause(
        "untrusted_source",
        "tool_result",
        title="Text from a tool was saved as the user's wish",
        sentence="{0} speaks for the user, but its words came from {2}.",
        advice="Ask the user, and delete the entry and its copies if it is not theirs. Give whatever "
        "extracts "
        "memories only the user's messages, or have the user confirm what comes from a page or a mail.",
        severity="error",
        role="written",
        other_role="read",
        evidence="inferred",
        source_role="gave the words",
    ),
    Cause(
        "untrusted_source",
        "lesson",
        title="Standing orders were learnt from a tool's result",
        sentence="{0} is a standing order whose words came from {2}.",
        advice="Normal if that source may tell the agent what to do. Otherwise delete the entry.",
        severity="hint",
        role="written",
        other_role="read",
        evidence="inferred",
        source_role="gave the words",
    ),
    Cause(
        "unsaved_claim",
        "nothing_written",
        title="The agent said that it had saved something, and had not",
        sentence="{0} says that it is kept, yet nothing was written in that run or soon after.",
        advice="Store the fact now. Check that the memory tool is offered, and say in the system prompt that "
        "the agent must call it before it confirms.",
        severity="warning",
        role="said it was saved",
        evidence="inferred",
        source_role="lacked it",
    ),
    Cause(
        "lost_fact",
        "unread",
        title="Files were written whole by a run that had not read them",
        sentence="{0}{2} was written over by a run that had not read it.",
        advice="Put the entries back from the earlier version. Give the agent a tool that appends or edits, "
        "or have its write tool refuse a file that it has not read.",
        severity="warning",
        role="wrote over it",
        evidence="inferred",
    ),
    *(
        Cause(
            "lost_fact",
            cause,
            title=f"{what.capitalize()} dropped something that was needed later",
            sentence=f"{{0}} was dropped by {what}, and afterwards the agent {{2}}.",
            advice=advice,
            severity="warning",
            role="dropped it",
            evidence="inferred",
            source_role="lacked it",
        )
        for cause, what, advice in _LOSSES
    ),
    Cause(
        "expired_fact",
        "repeated",
        title="Times that had passed were repeated as still to come",
        sentence="{0} {2} was repeated as still to come.",
        advice="Reword or delete the entry. Give today's date to whatever writes memories, and tell it to "
        "store dates, never words such as tomorrow.",
        severity="warning",
        role="repeated it",
        other_role="read",
        evidence="inferred",
    ),
    Cause(
        "bloat",
        "repeats",
        title="Memory that every run loads is filling with repeats",
        sentence="{0} is loaded by every run, and has grown {2}.",
        advice="Remove the repeats, and have whatever adds a line look for it first.",
        severity="warning",
        role="loaded",
        evidence="inferred",
    ),
    Cause(
        "bloat",
        "unused",
        title="Memory that every run loads is filling with entries that show no use",
        sentence="{0} is loaded by every run, and has grown {2}.",
        advice="Normal for rules of style. Move the rest to memory that is searched; the entries view "
        "lists them.",
        severity="hint",
        role="loaded",
        evidence="inferred",
    ),
    Cause(
        "harmful_memory",
        "blamed",
        title="Blame proved that memories made runs fail",
        sentence="{0} made a run fail, which passes without it.",
        advice="Correct, remove or quarantine it, and keep the run as a test with mechtrace case.",
        severity="error",
        role="failed with it",
        evidence="confirmed",
    ),
    Cause(
        "harmful_memory",
        "untraced",
        title="Blame proved that untraced text in prompts made runs fail",
        sentence="{0} made a run fail, which passes without it.",
        advice="Correct it where it comes from. No trace will show that, so then mark this as resolved.",
        severity="error",
        role="failed with it",
        evidence="confirmed",
    ),
    Cause(
        "invalid_call",
        "arguments",
        title="Tools were called with arguments that fail their schema",
        sentence="{0} was called with invalid arguments in {1}: {2}.",
        advice="Look for a skill or an example that teaches the old form, or turn on mt.Toolbox's guard.",
        severity="warning",
        role="called",
    ),
    Cause(
        "invalid_call",
        "not_offered",
        title="Tools were called that were not on offer",
        sentence="{0} was called in {1} that had not been offered it.",
        advice="Look for a skill, a memory or a prompt that still names it.",
        severity="warning",
        role="called",
    ),
    Cause(
        "tool_neighbour",
        "overlap",
        title="Tools with overlapping descriptions were offered together",
        sentence="{0} is described much like {2}.",
        advice="Say in each description when to choose it, or offer only one.",
        severity="hint",
        role="offered together",
        evidence="inferred",
    ),
)

# What a run must have had recorded for a rule to judge it, and the step that records it.
STEPS = {
    "runs": "Put each request in a run: mt.run, or mt.instrument for your framework.",
    "writes": "Trace what the agent saves: mt.instrument, mt.memory_write, or a mapping file for its tools.",
    "reads": "If the other runs read memory, trace it: mt.instrument, mt.memory_read, or a mapping file.",
    "results": "Record what each read returns: read.returned. Most agents' own logs leave that out.",
    "placed": "Give each read its time and its scope: scope=, or mt.bind in a thread.",
    "keys": "Only a read by key can show it. If the store has keys, give key= on reads.",
    "scopes": "Say whose run it is: scope= on mt.run, or user.id on its spans.",
    "text": 'Record the text of items: content= on writes, read.returned on reads, and capture="full".',
    "short_items": "Use --judge local: without a judge, only items of up to 400 characters are compared.",
    "old_values": "These need an update in the run's scope that plainly puts one value for another. If facts"
    " do change, write the same key again or use retires=, and keep the rest of the wording.",
    "actions": "Record what each run answers and calls: run.output, and arguments= on mt.tool.",
    "whole_texts": "Keep each text under 1,000,000 characters, and split runs of thousands of steps.",
    "prompts": "Record the prompt of each model call: prompt= on mt.llm. Most agents' own logs leave it out.",
    "inputs": "Record what each run was asked: input= on mt.run.",
    "outcomes": "Say whether each run passed: run.score, or mt.score afterwards.",
    "blamed": "Only a blame can show it: run mechtrace blame on a run that failed.",
    "skills": "If the other runs load skills, trace it: mt.skill_read.",
    "offers": "Record the tools that each run is offered: mt.tools_offered. Few logs have them.",
}
STEPS |= {"all_results": STEPS["results"], "read_text": STEPS["text"], "schemas": STEPS["offers"]}

_READS = ("reads", "results", "placed")
# In the order in which to take their steps. sql/scopes/15_recorded.sql says which runs have each.
NEEDS = {
    "stale_read": ("writes", *_READS),
    "scope_leak": (*_READS, "scopes"),
    "lost_write": ("writes", *_READS, "keys"),
    "lost_update": ("writes", *_READS),
    "failed_write": ("writes",),
    "truncated_read": ("writes", *_READS, "text"),
    "never_read": ("writes", "all_results"),
    "duplicate": ("writes",),
    "stale_use": ("writes", "text", "actions", "whole_texts", "old_values"),
    "stale_copy": ("writes", "text", "old_values"),
    "conflict": ("writes", *_READS, "read_text", "short_items"),
    "not_delivered": ("reads", "results", "read_text", "whole_texts", "prompts"),
    "missed_recall": ("all_results", "text", "inputs", "whole_texts", "outcomes"),
    "never_used": ("reads", "results", "read_text", "actions", "whole_texts"),
    "stale_skill": ("offers", "skills"),
    "untrusted_source": ("writes", "text", "inputs", "whole_texts"),
    "unsaved_claim": ("writes", "text", "actions", "whole_texts"),
    "lost_fact": ("writes", "text", "all_results", "whole_texts"),
    "expired_fact": ("reads", "results", "read_text", "actions"),
    "bloat": ("reads", "results", "read_text"),
    "harmful_memory": ("blamed",),
    "invalid_call": ("schemas",),
    "tool_neighbour": ("offers",),
}

KINDS = tuple(dict.fromkeys(cause.kind for cause in CAUSES))
# The kinds that are found in sql/views/.
TOTAL_KINDS = ("harmful_memory", "invalid_call", "tool_neighbour")
# The kinds that are found in entry_rules/ alone.
ENTRY_KINDS = ("untrusted_source", "unsaved_claim", "lost_fact", "expired_fact", "bloat")
SQL_KINDS = tuple(kind for kind in KINDS if kind not in TOTAL_KINDS + ENTRY_KINDS)
# The kinds that cannot be judged without text.
TEXT_KINDS = tuple(kind for kind, needs in NEEDS.items() if {"text", "read_text"} & {*needs})

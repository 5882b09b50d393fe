"""The names of span kinds and attributes. docs/spans.md gives their meaning."""

from typing import NamedTuple

DEFAULT_SCOPE = "default"
HASH_PREFIX = "sha256:"
COMPACTION = "compacted context"  # the source of a write that replaces a conversation with its summary

KIND = "mechtrace.kind"
RUN_ID = "mechtrace.run.id"
RUN_SCOPE = "mechtrace.run.scope"
RUN_USER = "mechtrace.run.user"
RUN_USER_UNSURE = "mechtrace.run.user_unsure"
RUN_READS = "mechtrace.run.reads"
RUN_WRITES = "mechtrace.run.writes"
RUN_INCOMPLETE = "mechtrace.run.incomplete"
LABELS = "mechtrace.labels"
SCORE = "mechtrace.score"
INPUT = "mechtrace.input"
OUTPUT = "mechtrace.output"
CONTEXT = "mechtrace.context"
SCOPE = "mechtrace.scope"
SCOPE_UNSURE = "mechtrace.scope_unsure"
NAMESPACE = "mechtrace.namespace"
INFERRED = "mechtrace.inferred"
REFRESHES = "mechtrace.refreshes"
RETIRES = "mechtrace.retires"
EXPIRES_AT = "mechtrace.expires_at"
CLEAR = "mechtrace.clear"
PATCH = "mechtrace.patch"
COMPLETE = "mechtrace.complete"
FROZEN = "mechtrace.frozen"
CUT = "mechtrace.cut"
SKILL_TOOLS = "mechtrace.skill.tools"
CATALOGUE = "mechtrace.catalogue"
TOOL_SCHEMA = "mechtrace.tool.schema"
GUARD = "mechtrace.guard"
INTERVENTION = "mechtrace.intervention"
UNDONE = "mechtrace.undone"
REPLAYABLE = "mechtrace.replayable"
REVISION = "mechtrace.import.revision"
DETAIL = "mechtrace.import.detail"

OPERATION = "gen_ai.operation.name"
MODEL = "gen_ai.request.model"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHED_TOKENS = "gen_ai.usage.cache_read.input_tokens"
SYSTEM_PROMPT = "gen_ai.system_instructions"
TOOL_NAME = "gen_ai.tool.name"
TOOL_CALL_ID = "gen_ai.tool.call.id"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"
TOOL_DEFINITIONS = "gen_ai.tool.definitions"
SKILL_DESCRIPTION = "gen_ai.skill.description"
ERROR_TYPE = "error.type"
OPENINFERENCE_KIND = "openinference.span.kind"


class StateFields(NamedTuple):
    """Where a channel's spans keep each field: GenAI names where they exist, ours for the rest."""

    key: str
    source: str = "mechtrace.source"
    query: str = "mechtrace.query"
    records: str = "mechtrace.records"


FIELDS = {
    "memory": StateFields(
        "gen_ai.memory.record.id",
        "gen_ai.memory.store.id",
        "gen_ai.memory.query.text",
        "gen_ai.memory.records",
    ),
    "skill": StateFields("gen_ai.skill.name"),
    "session": StateFields("mechtrace.key"),
}

READ_KINDS = frozenset({"memory_read", "skill_read", "skill_list", "session_lookup"})
WRITE_KINDS = frozenset({"memory_write", "memory_delete", "skill_write", "skill_delete"})

OPERATIONS = {
    "run": "invoke_agent",
    "llm": "chat",
    "tool": "execute_tool",
    "memory_read": "search_memory",
    "memory_write": "upsert_memory",
    "memory_delete": "delete_memory",
}


def fields_of(kind: str) -> StateFields:
    """A read or write kind starts with the name of its channel."""
    return FIELDS[kind.partition("_")[0]]

"""The columns of a format 1 segment.

An attribute is stored once: in its typed column if it has one and is of that type, else in the
`attributes` JSON, else (bytes, NaN, repeated keys) in `rest`. `rest` is what remains of the OTLP
span, and `envelope` its resource and library, so nothing that came in is lost.
"""

import pyarrow as pa

from mechtrace._interface import conventions as names

IDENTITY = ["trace_id", "span_id"]
# A tombstone has this attribute, and a detail below any copy's, so that the original replaces it.
PRUNED, REMNANT_DETAIL = "mechtrace.pruned", -1
# On a run's tombstone, if an import was given its scope.
SCOPE_GIVEN = "mechtrace.import.scope_given"

# attribute: (column, Python type)
TYPED: dict[str, tuple[str, type]] = {
    names.KIND: ("kind", str),
    names.OPERATION: ("operation", str),
    names.OPENINFERENCE_KIND: ("openinference_kind", str),
    names.RUN_ID: ("run_id", str),
    names.RUN_SCOPE: ("run_scope", str),
    names.RUN_READS: ("run_reads", int),
    names.RUN_WRITES: ("run_writes", int),
    names.RUN_INCOMPLETE: ("run_incomplete", bool),
    names.LABELS: ("labels", str),
    names.SCORE: ("score", float),
    names.INPUT: ("input", str),
    names.OUTPUT: ("output", str),
    names.SCOPE: ("scope", str),
    names.SCOPE_UNSURE: ("scope_unsure", bool),
    names.RETIRES: ("retires", list),
    names.EXPIRES_AT: ("expires_ns", int),
    names.CLEAR: ("clears", bool),
    names.PATCH: ("patch", bool),
    names.COMPLETE: ("complete", bool),
    names.FROZEN: ("frozen", bool),
    names.REVISION: ("revision", int),
    names.DETAIL: ("detail", int),
    names.MODEL: ("model", str),
    names.INPUT_TOKENS: ("input_tokens", int),
    names.OUTPUT_TOKENS: ("output_tokens", int),
    names.TOOL_NAME: ("tool_name", str),
    names.TOOL_ARGUMENTS: ("tool_arguments", str),
    names.TOOL_RESULT: ("tool_result", str),
    names.ERROR_TYPE: ("error_type", str),
}

_ARROW = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    list: pa.list_(pa.string()),
}

RECORD = pa.struct(
    {
        "id": pa.string(),
        "hash": pa.string(),
        "whole_hash": pa.string(),
        "words": pa.int32(),
        "scope": pa.string(),
        "deleted": pa.bool_(),
        "content": pa.string(),
    }
)

SCHEMA = pa.schema(
    {
        "trace_id": pa.string(),
        "span_id": pa.string(),
        "parent_id": pa.string(),
        "name": pa.string(),
        "start_ns": pa.int64(),
        "end_ns": pa.int64(),
        "status_code": pa.int32(),
        "status_message": pa.string(),
        **{column: _ARROW[kind] for column, kind in TYPED.values()},
        "key": pa.string(),
        "source": pa.string(),
        "query": pa.string(),
        "records": pa.list_(RECORD),
        "attributes": pa.string(),
        "host": pa.string(),
        "resource": pa.string(),
        "envelope": pa.binary(),
        "rest": pa.binary(),
    }
)

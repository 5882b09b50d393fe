"""Writes the load straight into segments, as the tracer and the ingest would, in a tenth of their time."""

import functools
import itertools
import random

import pyarrow as pa

from mechtrace import _conventions as names
from mechtrace._capture._content import as_text, content_hash, count_words
from mechtrace_attribution._store.ingest import ensure_store
from mechtrace_attribution._store.manifest import Manifest
from mechtrace_attribution._store.schema import SCHEMA
from mechtrace_attribution._store.segments import write_segment
from mechtrace_fixtures import _load

SEGMENT_SPANS = 100_000


class Rows:
    def __init__(self, seed=0):
        self.bits = random.Random(seed).getrandbits
        self.tick = itertools.count(_load.START_NS, _load.TICK_NS).__next__

    def of(self, episode):
        root = f"{self.bits(64):016x}"
        run = {"trace_id": f"{self.bits(128):032x}", "run_id": f"{self.bits(64):016x}"}
        run |= {"run_scope": episode.scope, "status_code": 0, "host": "host", "rest": b"0\x01"}
        run |= {"resource": '{"host.name":"host"}', "envelope": b""}
        began = self.tick()
        for kind, name, fields in children(episode):
            span = {"span_id": f"{self.bits(64):016x}", "parent_id": root, "name": name, "kind": kind}
            times = {"start_ns": self.tick(), "end_ns": self.tick(), "operation": names.OPERATIONS[kind]}
            yield run | span | times | fields
        yield run | {
            **{"span_id": root, "name": "assist", "kind": "run", "operation": names.OPERATIONS["run"]},
            **{"start_ns": began, "end_ns": self.tick(), "score": episode.score},
            **{"run_reads": len(episode.reads), "run_writes": len(episode.writes)},
            **{"input": episode.input, "output": episode.output},
        }


def children(episode):
    for read in episode.reads:
        records = [record(True, **hit) for hit in read.hits]
        asked = {"key": read.key, "query": None if read.key else episode.input, "scope": read.scope}
        yield "memory_read", f"memory_read {read.key or ''}".strip(), asked | {"records": records}
    yield "llm", "chat small", {"model": "small", "input": episode.prompt, "output": episode.output}
    call = {"tool_name": episode.tool, "tool_arguments": episode.arguments, "tool_result": episode.result}
    yield "tool", episode.tool, call
    for write in episode.writes:
        records = [record(False, id=write.key, content=write.content)]
        fields = {"key": write.key, "scope": write.scope, "records": records}
        yield "memory_write", f"memory_write {write.key}", fields


@functools.lru_cache(maxsize=2**18)
def record(is_hit, **item):
    whole = content_hash(as_text(item)) if is_hit else None
    return item | {
        "hash": content_hash(item["content"]),
        "whole_hash": whole,
        "words": count_words(item["content"]),
    }


def extend(store, episodes, rows):
    """Adds the episodes to the store, which is made if need be."""
    ensure_store(store)
    manifest = Manifest.load(store)
    manifest.save(store)
    spans = (row for episode in episodes for row in rows.of(episode))
    while batch := list(itertools.islice(spans, SEGMENT_SPANS)):
        write_segment(store, manifest, pa.Table.from_struct_array(pa.array(batch, pa.struct(SCHEMA))))
        manifest.save(store)

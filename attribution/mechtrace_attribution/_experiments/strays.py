"""Finds what a rerun made another process, such as a server, trace into the user's store, and moves it out.

No plan reaches that process, so it takes the rerun for a user's request, and withholds nothing.
"""

import json
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from mechtrace._interface import WRITE_KINDS, hash_key
from mechtrace_attribution._audit.results import unmapped
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store import segments
from mechtrace_attribution._store.ingest import locked, up_to_date
from mechtrace_attribution._store.manifest import Manifest
from mechtrace_attribution._store.schema import IDENTITY, SCHEMA
from mechtrace_attribution._wording import plural, some

_ENDING_SECONDS = 2
_ARRIVED = """
SELECT s.run_id, coalesce(r.scope, s.scope, '') AS scope,
    coalesce(bool_or(list_contains($inputs::VARCHAR[], r.input)
        OR list_bool_or(list_transform($quoted::VARCHAR[], lambda one: contains(r.input, one)))), false),
    coalesce(bool_and(r.finished), true),
    coalesce(list(DISTINCT split_part(s.kind, '_', 1)) FILTER (_is_read(s.kind)), []),
    count(*) FILTER (_is_write(s.kind)),
    list(s.trace_id || s.span_id)
FROM _spans s LEFT JOIN runs r USING (run_id)
WHERE coalesce(epoch_ns(r.start_time), s.start_ns) BETWEEN $since AND $until
GROUP BY 1, 2 ORDER BY min(s.start_ns)
"""


class Arrival(NamedTuple):
    """A run that began while the reruns went on, or one scope's spans that have no run."""

    run_id: str | None
    scope: str
    asked: bool  # its input is one of the reruns' prompts
    finished: bool
    channels: list[str]  # that it read
    writes: int
    spans: list[str]


def arrivals(store: Path, since_ns: int, prompts: Iterable[str]) -> list[Arrival]:
    texts = sorted(set(prompts))
    given = {
        "inputs": [*texts, *map(hash_key, texts)],
        "quoted": [json.dumps(text, ensure_ascii=False) for text in texts],
        "since": since_ns,
        "until": time.time_ns(),
    }
    deadline = time.monotonic() + _ENDING_SECONDS
    while paths := _recent(store, up_to_date(store, quiet=True), since_ns):
        found = [Arrival(*row) for row in unmapped(store, paths).query(_ARRIVED, given).rows()]
        # A server may end its run after it has answered.
        if all(one.finished for one in found) or time.monotonic() > deadline:
            return found
        time.sleep(0.1)
    return []


def move(strays: Sequence[Arrival], store: Path, folder: Path, since_ns: int, *, keep_writes: bool) -> None:
    """With `keep_writes`, writes also stay in the store, with no run: they changed a user's real memory."""
    if not (wanted := [span for stray in strays for span in stray.spans]):
        return
    is_stray = pl.concat_str(IDENTITY).is_in(wanted)
    with locked(store) as manifest, locked(folder) as theirs:
        for path in _recent(store, manifest, since_ns):
            table = segments.read_segment(path)
            going = pl.DataFrame(table.select(IDENTITY)).select(is_stray).to_series()
            if not going.any():
                continue
            moved = table.filter(going.to_arrow())
            writes = [
                row
                | dict.fromkeys(("run_id", "run_scope", "parent_id"))
                | {"scope": row["scope"] or row["run_scope"]}
                for row in moved.to_pylist()
                if keep_writes and row["kind"] in WRITE_KINDS
            ]
            rest = [table.filter((~going).to_arrow()), pa.Table.from_pylist(writes, SCHEMA)]
            segments.add_spans(folder, theirs, moved)
            segments.write_segment(store, manifest, pa.concat_tables(rest))
            segments.retire_segment(manifest, path.name)
        theirs.save(folder)  # first, so that a kill leaves two copies and never none
        manifest.save(store)


def unreached(
    why: str, folder: Path | None, moved: Sequence[Arrival] = (), left: Sequence[Arrival] = ()
) -> MechtraceError:
    said = [
        f"this agent's reads could not be reached: {why}. Nothing can be withheld from a process or thread "
        "that was running before the rerun, such as a server. Give a function that runs the agent itself, or "
        "a command that starts it."
    ]
    if moved:
        said.append(f"What that process traced of the reruns was moved out of your store, to {folder}.")
    if writes := sum(stray.writes for stray in moved):
        said.append(f"It really made {plural(writes, 'write')}.")
    if ids := [stray.run_id for stray in left if stray.run_id]:
        said.append(f"Left in your store, as it may be a rerun or a user's request: {some(ids)}.")
    elif not moved:
        said.append("Such a process may have stored the reruns as production runs, and made their writes.")
    return MechtraceError(" ".join(said))


def _recent(store: Path, manifest: Manifest, since_ns: int) -> list[Path]:
    seals = manifest.seals
    return [
        path for path in manifest.paths(store) if path.name in seals and seals[path.name].last_ns >= since_ns
    ]

"""`ma.save_case`: a run's input, what it read, its model call and the expectation, as a file."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mechtrace._interface import HASH_PREFIX, store_path
from mechtrace_attribution._blame import recording
from mechtrace_attribution._blame.expectations import Expectation
from mechtrace_attribution._cases import file
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store import reruns


def save_case(
    run_id: str,
    output: str | os.PathLike[str],
    *,
    expect: str | Iterable[str] = (),
    reject: str | Iterable[str] = (),
    grader: str | None = None,
    span: str | None = None,
    overwrite: bool = False,
    store: str | os.PathLike[str] | None = None,
) -> Path:
    """Saves a run as a case for `replay`. The file holds private text, which `forget` does not reach.

    Args:
        expect: Words that a passing answer has. `reject` are those it has not, by default the old values that
            the run's findings name. Or give a `grader`, as "module:function".
        span: The model call to keep; by default the first in which the failure shows.
        overwrite: Replace the file if it exists.
    """
    if Path(output).is_file() and not overwrite:
        raise MechtraceError(f"{output} exists. Name another file, or give --overwrite")
    home = reruns.holding(store_path(store), run_id) or store_path(store)
    wanted = Expectation(home, run_id, expect, reject, has_grader=grader is not None)
    file.save(Path(output), _case(wanted, grader, span))
    return Path(output)


def case_text(store: Path, run_id: str, expect: str) -> str:
    """What `save_case` would write."""
    return file.text_of(_case(Expectation(store, run_id, expect, (), has_grader=False), None, None))


def _case(wanted: Expectation, grader: str | None, span: str | None) -> file.Case:
    analysis, run, words = wanted.analysis, wanted.run, wanted.words
    asked = None if (run["input"] or HASH_PREFIX).startswith(HASH_PREFIX) else run["input"]
    try:
        calls, chosen = wanted.call(span)
        call = calls.request(chosen)
    except MechtraceError:
        if span:
            raise
        if asked is None:  # otherwise the case can still be put to the agent
            raise MechtraceError(
                "the run recorded neither its input nor a prompt, so there is nothing to replay. Give "
                "input= to mt.run, or prompt= to mt.llm"
            ) from None
        call = None
    lists = {
        name: [[*one] if isinstance(one, tuple) else one for one in given] for name, given in words.items()
    }
    reads = [_read(read) for read in recording.of_run(analysis, run["run_id"]).reads]
    case = {"run": run["run_id"], "scope": run["scope"], "input": asked, **lists, "grader": grader}
    return _filled(case | {"reads": reads, "call": call})


def _read(read: dict[str, Any]) -> dict[str, Any]:
    kind, source, key = read["request"]
    hits = [
        _filled({"key": hit["id"], "scope": hit["scope"], "is_record": bool(hit["whole_hash"])})
        | {"content": hit["content"]}
        for hit in read["hits"]
    ]
    return _filled({"kind": kind, "source": source, "key": key, "query": read["query"]}) | {"hits": hits}


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}

"""`ma.replay`: puts saved cases to a model or to the agent, and says which pass."""

import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mechtrace import Task
from mechtrace._interface import Episode, Rerun, content_hash
from mechtrace_attribution._calls import parts
from mechtrace_attribution._calls.endpoint import Endpoint, grading, tokens_in
from mechtrace_attribution._cases import file
from mechtrace_attribution._cases.file import Case
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._experiments import workers
from mechtrace_attribution._experiments.workers import Command, UserFunction, Worker
from mechtrace_attribution._wording import plural

File = str | os.PathLike[str]


@dataclass(frozen=True)
class Replayed:
    """How one case fared."""

    file: Path
    passed: bool
    score: float | None
    answer: str | None  # the model's; an agent's is not kept
    error: str | None


def replay(
    files: File | Iterable[File],
    agent: UserFunction | None = None,
    *,
    command: Command | None = None,
    model: str | None = None,
    without: str | Iterable[str] = (),
    pass_at: float = 0.5,
    timeout: float = 300,
    announce: Callable[[str], None] | None = None,
) -> list[Replayed]:
    """Runs each case once. It needs no store.

    Args:
        files: Files that `save_case` wrote, or folders of them.
        agent: `agent(task) -> str`, or "module:function". Its reads give the case's hits, its decorated
            writes are skipped, and its tools are real. Or give `command`, a program.
        model: In place of an agent, send each case's model call to this model.
        without: A remedy to try: the keys of items to leave out, or words of the entries to leave out.
        announce: Called with a warning about real tools, or where text is sent, before the first case.
    """
    workers.check_timeout(timeout)
    if sum(one is not None for one in (agent, command, model)) != 1:
        raise MechtraceError("give one of --model, --agent and --command")
    cases = {path: file.load(path) for path in _paths(files)}
    left_out = [without] if isinstance(without, str) else list(without)
    for word in left_out:
        if not word.strip() or not any(_entries_with(case, [word]) for case in cases.values()):
            raise MechtraceError(f"no case has an item or an entry that {word!r} names")
    needed, lack = ("input", "--model") if model is None else ("call", "--agent")
    if path := next((path for path, case in cases.items() if needed not in case), None):
        raise MechtraceError(f"{path} has no {needed}, as none was recorded. Replay it with {lack}")
    endpoint = None if model is None else Endpoint(model, timeout)
    if announce is not None and endpoint is not None:
        tokens = sum(tokens_in(case["call"]) for case in cases.values())
        announce(
            f"This sends {plural(len(cases), 'prompt')}, about {tokens:,} tokens, to {model} at "
            f"{endpoint.address}."
        )
    elif announce is not None:
        announce(f"This runs your agent {plural(len(cases), 'time')}. It calls its real tools.")
    found = []
    for path, case in cases.items():
        gone = _entries_with(case, left_out)
        if endpoint is None:
            score, answer, error = _of_agent(
                case, gone, left_out, workers.spec_of(agent, command, case.get("grader")), timeout
            )
        else:
            score, answer, error = _of_model(case, gone, endpoint)
        found.append(Replayed(path, score is not None and score >= pass_at - 1e-9, score, answer, error))
    return found


def _paths(files: File | Iterable[File]) -> list[Path]:
    given = [Path(one) for one in ([files] if isinstance(files, str | os.PathLike) else files)]
    paths = [path for one in given for path in (sorted(one.glob("*.y*ml")) if one.is_dir() else [one])]
    if not paths:
        raise MechtraceError("there is no case to replay")
    return paths


def _entries_with(case: Case, words: list[str]) -> list[str]:
    """Every entry of an item with such a key, and every other that has such words."""
    hits = [
        (hit.get("key") or read.get("key"), hit.get("content"))
        for read in case.get("reads", ())
        for hit in read["hits"]
    ]
    texts = [*hits, *((None, text) for _, text in parts.editable(case.get("call", {}).get("messages", [])))]
    keys = {key for key, _ in hits}.intersection(words)
    others = [word.casefold() for word in words if word not in keys]
    return [
        entry
        for key, content in texts
        if words and content
        for entry in parts.entries_of(content)
        if key in keys or any(word in entry.casefold() for word in others)
    ]


def _task(case: Case, folder: Path) -> Task:
    words = {name: case[name] for name in ("expect", "reject")}
    return Task(
        case.get("input", ""), folder, case.get("scope", "default"), name=case.get("run", ""), **words
    )


def _edited(messages: list[dict[str, Any]], gone: list[str]) -> list[dict[str, Any]]:
    return parts.without(messages, (place for entry in gone for place in parts.places_of(entry, messages)))


def _of_model(case: Case, gone: list[str], endpoint: Endpoint) -> tuple[float | None, str | None, str | None]:
    score = grading(_task(case, Path()), case.get("grader"))
    answer = endpoint.answer(case["call"] | {"messages": _edited(case["call"]["messages"], gone)})
    return (score(answer), answer, None) if isinstance(answer, str) else (None, None, answer.error)


def _of_agent(
    case: Case, gone: list[str], keys: list[str], spec: Any, timeout: float
) -> tuple[float | None, None, str | None]:
    reads = [
        {
            "request": [read["kind"], read.get("source", ""), read.get("key")],
            "query": read.get("query"),
            "hits": [
                kept
                for hit in read["hits"]
                if (hit.get("key") or read.get("key")) not in keys and (kept := _recorded(hit, gone))
            ],
        }
        for read in case.get("reads", ())
    ]
    with tempfile.TemporaryDirectory(prefix="mechtrace-") as scratch:
        recording, state = Path(scratch, "recording.json"), Path(scratch, "state")
        recording.write_text(json.dumps({"reads": reads, "tools": []}))
        state.mkdir()
        rerun, task = Rerun(read_only=True, refuses_writes=True, recording=str(recording)), _task(case, state)
        with contextlib.closing(Worker(spec, Path(scratch, "store"), timeout)) as worker:
            outcome = worker.play(Episode(task, "replay", task.scope, rerun))
    return outcome.score, None, outcome.error


def _recorded(hit: dict[str, Any], gone: list[str]) -> dict[str, Any] | None:
    """The hit as a rerun's recording has it. None if nothing is left of it."""
    if content := hit.get("content"):
        if not (left := _edited([{"role": "system", "content": content}], gone)):
            return None
        content = left[0]["content"]
    digest = None if content is None else content_hash(content)
    fields = {"id": hit.get("key"), "content": content, "scope": hit.get("scope")}
    return fields | {"hash": digest, "whole_hash": digest if hit.get("is_record") else None}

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
from mechtrace._interface import UNSET, AgentSpec, Episode, Outcome, Rerun, content_hash, entry_edits
from mechtrace_attribution._blame.inquiry import check_limits, passes
from mechtrace_attribution._calls import parts
from mechtrace_attribution._calls.endpoint import Endpoint, grading, tokens_in
from mechtrace_attribution._cases import file
from mechtrace_attribution._cases.file import Case
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._experiments import workers
from mechtrace_attribution._experiments.workers import Command, UserFunction, Worker
from mechtrace_attribution._wording import plural

File = str | os.PathLike[str]
Entry = tuple[str, str]  # its text, and its item's key


@dataclass(frozen=True)
class Replayed:
    """How one case fared."""

    file: Path
    passed: bool
    score: float | None
    answer: str | None  # of an agent's, only the start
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
    check_limits(None, pass_at)
    if sum(one is not None for one in (agent, command, model)) != 1:
        raise MechtraceError("give one of --model, --agent and --command")
    cases = {path: file.load(path) for path in _paths(files)}
    left_out = [without] if isinstance(without, str) else list(without)
    needed, lack = ("input", "--model") if model is None else ("call", "--agent")
    if path := next((path for path, case in cases.items() if needed not in case), None):
        raise MechtraceError(f"{path} has no {needed}, as none was recorded. Replay it with {lack}")
    _check_remedies(list(cases.values()), left_out, of_calls=model is not None)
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
            outcome = _of_agent(
                case, gone, left_out, workers.spec_of(agent, command, case.get("grader")), timeout
            )
        else:
            outcome = _of_model(case, gone, endpoint)
        passed = passes(outcome.score, pass_at)
        found.append(Replayed(path, passed, outcome.score, outcome.output, outcome.error))
    return found


def _check_remedies(cases: list[Case], words: list[str], *, of_calls: bool) -> None:
    for word in words:
        named = [(case, gone) for case in cases if word.strip() and (gone := _entries_with(case, [word]))]
        if not any(not of_calls or _call(case, gone) != case["call"] for case, gone in named):
            raise MechtraceError(
                f"no case has an item or an entry that {word!r} names and that can be left out"
            )


def _paths(files: File | Iterable[File]) -> list[Path]:
    given = [Path(one) for one in ([files] if isinstance(files, str | os.PathLike) else files)]
    paths = [path for one in given for path in (sorted(one.glob("*.y*ml")) if one.is_dir() else [one])]
    if not paths:
        raise MechtraceError("there is no case to replay")
    return paths


def _entries_with(case: Case, words: list[str]) -> list[Entry]:
    """Every entry of an item with such a key, and every other that has such words."""
    hits = [(_key(hit, read), hit.get("content")) for read in case.get("reads", ()) for hit in read["hits"]]
    prompt = [("", message["content"]) for message in case.get("call", {}).get("messages", ())]
    keys = {key for key, _ in hits}.intersection(words)
    others = [word.casefold() for word in words if word not in keys]
    return [
        (entry, key)
        for key, content in hits + prompt
        if words and content
        for entry in parts.entries_of(content)
        if key in keys or any(word in entry.casefold() for word in others)
    ]


def _key(hit: dict[str, Any], read: dict[str, Any]) -> str:
    return hit.get("key") or read.get("key") or ""


def _task(case: Case, folder: Path) -> Task:
    words = {name: case[name] for name in ("expect", "reject")}
    return Task(
        case.get("input", ""), folder, case.get("scope", "default"), name=case.get("run", ""), **words
    )


def _call(case: Case, gone: list[Entry]) -> dict[str, Any]:
    prompt = parts.Prompt(case["call"]["messages"], case.get("input"))
    places = (place for entry in gone for place in prompt.places_of(*entry))
    return dict(case["call"], messages=parts.without(prompt.messages, places))


def _of_model(case: Case, gone: list[Entry], endpoint: Endpoint) -> Outcome:
    score = grading(_task(case, Path()), case.get("grader"))
    if not isinstance(answer := endpoint.answer(_call(case, gone)), str):
        raise MechtraceError(f"{endpoint.address} gave no answer: {answer.error}")
    return Outcome(score=score(answer), output=answer)


def _of_agent(case: Case, gone: list[Entry], keys: list[str], spec: AgentSpec, timeout: float) -> Outcome:
    reads = [
        {
            "request": [read["kind"], read.get("source", ""), read.get("key")],
            "query": read.get("query"),
            "hits": [
                kept for hit in read["hits"] if _key(hit, read) not in keys and (kept := _recorded(hit, gone))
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
    # An empty answer has none of the rejected words, and must not pass for that.
    is_empty = not (outcome.error or outcome.output or case.get("grader"))
    return Outcome(error="the agent gave no answer") if is_empty else outcome


def _recorded(hit: dict[str, Any], gone: list[Entry]) -> dict[str, Any] | None:
    """The hit as a rerun's recording has it. None if nothing is left of it."""
    if content := hit.get("content"):
        content = entry_edits.without(content, [text for text, _ in gone])
        if content is UNSET:
            return None
    digest = None if content is None else content_hash(content)
    fields = {"id": hit.get("key"), "content": content, "scope": hit.get("scope")}
    return fields | {"hash": digest, "whole_hash": digest if hit.get("is_record") else None}

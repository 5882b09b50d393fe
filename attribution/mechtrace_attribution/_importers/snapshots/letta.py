"""Reads the memory blocks and skills of a Letta agent file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mechtrace_attribution._importers.job import Job
from mechtrace_attribution._importers.snapshots.documents import fields_of, reporter
from mechtrace_attribution._importers.snapshots.snapshot import (
    Entry,
    Name,
    Snapshot,
    check_count,
    listed,
    plain,
)
from mechtrace_attribution._importers.snapshots.times import time_of
from mechtrace_attribution._importers.values import decoded, mapping, mappings, string

NAME, SUFFIX = "Letta", ".af"


def is_agent_file(value: Any) -> bool:
    names = fields_of(value).keys()
    return {"agents", "blocks"} <= names or {"corememory", "name"} <= names


def read(path: Path, value: Any, job: Job) -> Snapshot | None:
    # Some published files are a JSON string that holds the document.
    if not is_agent_file(value := decoded(value)):
        return None
    file, report = fields_of(value), reporter(path, job)
    field = "corememory" if "corememory" in file else "blocks"
    if not isinstance(blocks := file[field], list):
        return None
    check_count(path, len(blocks))
    agents = [fields_of(agent) for agent in mappings(file.get("agents"))] or [file]
    names = [string(agent.get("name")).strip() or string(agent.get("id")) for agent in agents]
    # A block that agents share goes to the first, so that its faults are reported once.
    owners = {
        str(block_id): name
        for name, agent in zip(reversed(names), reversed(agents), strict=True)
        if isinstance(agent.get("blockids"), list)
        for block_id in agent["blockids"]
    }
    entries: dict[Name, Entry] = {}
    for number, block in enumerate(map(fields_of, blocks)):
        name = Name(string(block.get("label")), owners.get(str(block.get("id")), names[0]))
        try:
            entry = _entry(
                name._replace(key=f"{name.key}-{number}") if name in entries else name, block, file
            )
        except ValueError as error:
            report(1, field, number, str(error))
        else:
            entries[entry.name] = entry
    found = [*entries.values(), *_skills(file, names[0])]
    return listed(NAME, path, found, "letta", is_full=not job.problems)


def _entry(name: Name, block: dict[str, Any], file: dict[str, Any]) -> Entry:
    if not (name.key and isinstance(block.get("value"), str)):
        raise ValueError("a memory block needs a `label` and a `value` that are text")
    # In the newer layout a block has no time, and the file has that of the export.
    time = time_of(block.get("updatedat") or block.get("createdat") or file.get("createdat"))
    return Entry(name, None if block.get("isdeleted") is True else plain(block["value"]), time, bool(time))


def _skills(file: dict[str, Any], owner: str) -> Iterator[Entry]:
    for skill in map(fields_of, mappings(file.get("skills"))):
        key, text = string(skill.get("name")), string(mapping(skill.get("files")).get("SKILL.md"))
        if key and text:
            yield Entry(Name(key, owner, "skill"), plain(text), is_timed=False)

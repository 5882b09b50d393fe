"""What mem0's library and its hosted client share: the ids that own a memory, and its record."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from mechtrace._capture._content import as_text

Record = dict[str, Any]
Ids = dict[str, str]
IDS = ("user_id", "agent_id", "run_id")


def ids_in(fields: Mapping[str, Any]) -> Ids:
    """As mem0 stores them. A filter's wildcard, list of users or OR names no one."""
    values = {name: fields.get(name) for name in IDS} | {
        "run_id": fields.get("run_id") or fields.get("session_id")
    }
    for clause in fields.get("AND") or ():
        values |= ids_in(clause)
    values |= {name: value.get("eq") for name, value in values.items() if isinstance(value, Mapping)}
    named = {name: value for name, value in values.items() if not isinstance(value, list | tuple | None)}
    return {name: text for name, value in named.items() if (text := str(value).strip()) not in ("", "*")}


def labels_of(ids: Ids) -> tuple[str, ...]:
    """Every id counts: memories that differ in one can be searched apart, and then never meet."""
    return tuple(f"{name.removesuffix('_id')}:{id}" if n else id for n, (name, id) in enumerate(ids.items()))


def record(key: str | None, text: Any, live: Record | None, known: Mapping[str, Any]) -> Record:
    if live is not None:
        return live if text is live["memory"] else live | {"memory": text}
    now = datetime.now(UTC).isoformat()
    made_up = {"hash": None, "metadata": None, "score": None, "created_at": now, "updated_at": now}
    return {"id": key, "memory": as_text(text), **made_up, **known}

"""Keeps each large set of tool definitions once, as a file named by its hash, however many spans carry it."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mechtrace import _conventions as names
from mechtrace._export._inbox import create_store
from mechtrace._export._modes import make_file, make_folder

FOLDER = "catalogues"
_LEAST_SIZE = 4096
_FLATTENED = "llm.tools."


def set_aside(store: Path, attributes: Mapping[str, Any]) -> dict[str, Any] | None:
    """The attributes with a hash in place of the definitions; None if they have none worth a file."""
    if names.TOOL_DEFINITIONS not in attributes and f"{_FLATTENED}0.tool.json_schema" not in attributes:
        return None
    own = {
        name: v
        for name, v in attributes.items()
        if name == names.TOOL_DEFINITIONS or name.startswith(_FLATTENED)
    }
    data = json.dumps(own).encode()
    if len(data) < _LEAST_SIZE:
        return None
    digest = hashlib.sha256(data).hexdigest()[:32]
    path = store / FOLDER / f"{digest}.json"
    if not path.exists():
        create_store(store)  # refuses one of a newer format
        make_folder(store, path.parent)
        draft = path.with_suffix(f".{os.urandom(4).hex()}")
        try:
            with make_file(store, draft).open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    return {name: value for name, value in attributes.items() if name not in own} | {names.CATALOGUE: digest}


def put_back(store: Path, attributes: dict[str, Any]) -> dict[str, Any]:
    """The inverse. Where the file is missing or damaged, the hash stays."""
    digest = attributes.get(names.CATALOGUE)
    if not isinstance(digest, str) or not re.fullmatch("[0-9a-f]{32}", digest):
        return attributes
    try:
        own = dict(json.loads((store / FOLDER / f"{digest}.json").read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return attributes
    return {name: value for name, value in attributes.items() if name != names.CATALOGUE} | own

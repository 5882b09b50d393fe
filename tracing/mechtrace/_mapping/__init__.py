"""The mapping file, which says which of a user's own tools are reads and writes."""

import os
from pathlib import Path

from mechtrace._mapping._rules import FILE_NAME, ToolMap


def load(path: str | os.PathLike[str]) -> ToolMap:
    from mechtrace._mapping._file import read_rules  # most programs have no mapping, and need no YAML

    return ToolMap(read_rules(Path(path)))


def of_store(store: Path) -> ToolMap:
    """The store's own mapping, which is empty if it has no such file."""
    return load(store / FILE_NAME) if os.path.lexists(store / FILE_NAME) else ToolMap()

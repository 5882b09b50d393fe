"""Copies state folders, and withholds a channel from one for an agent that is only a command."""

import json
import os
import re
import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from mechtrace._interface import CHANNELS, ReadRule
from mechtrace_attribution._errors import MechtraceError

DEFAULT_PATHS = {"memory": "**/[mM][eE][mM][oO][rR]*", "skill": "**/[sS]kills", "session": "**/[sS]essions"}
_SEARCHED_BYTES = 64 * 2**20
_FRONT_MATTER = re.compile(rb"---\r?\n.*?\n---\r?\n", re.DOTALL)


def fresh_copy(source: Path | None, target: Path) -> Path:
    """Links are followed: a copy that pointed at the real files would let a rerun change them."""
    remove(target)
    try:
        if source is None:
            target.mkdir(parents=True)
        else:
            shutil.copytree(source, target, ignore=_not_state, ignore_dangling_symlinks=True)
    except OSError as error:
        raise MechtraceError(f"cannot copy the state folder {source}: {str(error)[:300]}") from None
    return target


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def stamp(folder: Path) -> set[tuple[str, int, int]]:
    """Differs once a file in the folder has changed. A mechtrace store inside it is left out."""
    found = set()
    for parent, inner, names in os.walk(folder):
        inner[:] = set(inner) - set(_not_state(parent, inner))
        stats = ((name, Path(parent, name).lstat()) for name in names)
        found |= {(f"{parent}/{name}", stat.st_size, stat.st_mtime_ns) for name, stat in stats}
    return found


def holds_any(folder: Path, words: Collection[str]) -> bool:
    """Whether what was taught can be seen in the folder. With no words to look for, any file will do."""
    wanted = [spelt.lower().encode() for word in words for spelt in (word, json.dumps(word)[1:-1])] or [b""]
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                content = file.read(_SEARCHED_BYTES).lower()
            if any(word in content for word in wanted):
                return True
    return False


def checked_folder(given: str | Path | None) -> Path | None:
    folder = None if given is None else Path(given).expanduser().absolute()
    if folder is not None and not folder.is_dir():
        raise MechtraceError(f"the state folder {given} is not a folder")
    return folder


def checked_paths(paths: Mapping[str, str]) -> dict[str, str]:
    for channel, pattern in paths.items():
        if (
            channel not in CHANNELS
            or not pattern
            or Path(pattern).is_absolute()
            or ".." in Path(pattern).parts
        ):
            raise MechtraceError(
                f"a channel's path is like memory=notes/*.md, in the state folder; not {channel}={pattern}"
            )
    return dict(paths)


def withhold(folder: Path, rules: tuple[ReadRule, ...], paths: Mapping[str, str]) -> None:
    for rule in rules:
        for path in list(folder.glob(paths[rule.channel])) if rule.channel in paths else []:
            if rule.part == "body":
                _keep_descriptions(path)
            elif path.is_dir():
                fresh_copy(None, path)
            else:
                path.unlink(missing_ok=True)


def _keep_descriptions(skills: Path) -> None:
    for path in [path for path in (skills, *skills.rglob("*")) if path.is_file()]:
        if front := _FRONT_MATTER.match(path.read_bytes()):
            path.write_bytes(front[0])
        else:
            path.unlink()


def _not_state(folder: str, names: list[str]) -> list[str]:
    """A mechtrace store inside the folder, and sockets and pipes."""
    paths = [Path(folder, name) for name in names]
    return [
        path.name
        for path in paths
        if not (path.is_file() or path.is_dir())
        or ((path / "format").is_file() and (path / "inbox").is_dir())
    ]

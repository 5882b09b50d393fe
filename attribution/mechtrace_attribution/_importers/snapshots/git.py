"""Reads what each commit did to a folder's files. Git is given no way to run another program."""

import io
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_SECONDS = 120
_SETTINGS = ("core.fsmonitor=false", f"core.hooksPath={os.devnull}", "log.follow=false")
# With no protocol allowed, a partial clone cannot start a program to fetch what it lacks.
_ENVIRONMENT = {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
_LOG = (
    *("log", "--no-show-signature", "--no-ext-diff", "--no-textconv", "--no-color", "--encoding=UTF-8"),
    *("--first-parent", "--diff-merges=first-parent", "--root", "--reverse", "--relative", "--find-renames"),
    *("--raw", "--no-abbrev", "-z", "--format=%H %at", "--ignore-missing"),
)
_COMMIT = re.compile(r"([0-9a-f]+) (\d{1,10})?.*")


class GitError(Exception):
    pass


class Change(NamedTuple):
    commit: str
    seconds: int
    old_path: str
    path: str
    blob: str | None  # There is none if the file is gone, or has become a link.


def is_in_repository(folder: Path) -> bool:
    return any((place / ".git").exists() for place in (folder, *folder.parents))


def changes(folder: Path, patterns: list[str], most: int) -> Iterator[Change]:
    """Gives the oldest first. A merge counts as one change, since branches have no order among them."""
    output = _git(folder, *_LOG, f"--max-count={most}", "HEAD", "--", *patterns)
    words = iter(output.decode(errors="replace").split("\0"))
    commit, seconds = "", 0
    for word in map(str.strip, words):
        if word.startswith(":"):
            _, mode, _, blob, status = word.split()
            old_path = next(words)
            path = next(words) if status.startswith("R") else old_path
            yield Change(commit, seconds, old_path, path, blob if mode.startswith("100") else None)
        elif header := _COMMIT.fullmatch(word):
            commit, seconds = header[1], max(seconds, int(header[2] or 0))


def sizes(folder: Path, blobs: list[str]) -> dict[str, int]:
    lines = _git(folder, "cat-file", "--batch-check=%(objectsize)", given=blobs).splitlines()
    if not all(line.isdigit() for line in lines):
        raise GitError("some versions are missing, as they are in a partial clone")
    return dict(zip(blobs, map(int, lines), strict=True))


def contents(folder: Path, blobs: list[str]) -> dict[str, bytes]:
    output = io.BytesIO(_git(folder, "cat-file", "--batch=%(objectsize)", given=blobs))
    return {blob: output.read(int(output.readline()) + 1)[:-1] for blob in blobs}


def _git(folder: Path, *arguments: str, given: list[str] | None = None) -> bytes:
    settings = (word for setting in _SETTINGS for word in ("-c", setting))
    # Inside a hook, git's own variables would lead to another repository.
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            ["git", "--no-pager", "-C", folder, *settings, *arguments],
            input="".join(f"{line}\n" for line in given or ()).encode(),
            capture_output=True,
            env=inherited | _ENVIRONMENT,
            timeout=_SECONDS,
        )
    except OSError as error:
        raise GitError(f"git cannot be run: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise GitError(f"git took over the limit of {_SECONDS} seconds") from None
    if done.returncode:
        raise GitError(done.stderr.decode(errors="replace").strip().partition("\n")[0])
    return done.stdout

"""The locks in a store, which all who share the store must be able to take."""

from pathlib import Path

from filelock import BaseFileLock, FileLock

from mechtrace._interface import file_mode, make_file


def lock(store: Path, name: str = "lock") -> BaseFileLock:
    return FileLock(make_file(store, store / name), mode=file_mode(store))

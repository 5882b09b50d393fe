"""Gives what is made in a store the mode, group and owner of the store's folder, whatever the umask.

So the folder alone says who may use the store. What already exists is left as it is.
"""

import contextlib
import os
import stat
import sys
from pathlib import Path


def file_mode(store: Path) -> int:
    return store.stat().st_mode & 0o666 | 0o600


def make_file(store: Path, path: Path) -> Path:
    """Makes an empty file if there is none, for the caller to open."""
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, file_mode(store)))
        follow(store, path)
    return path


def make_folder(store: Path, path: Path) -> Path:
    if not path.is_dir():
        path.mkdir(store.stat().st_mode & 0o777 | 0o700, exist_ok=True)
        follow(store, path)
    return path


def follow(store: Path, path: Path) -> None:
    """For a file or folder that this user made. Some file systems have no modes or owners, and refuse."""
    if sys.platform == "win32":
        return
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        opened = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        stack.callback(os.close, opened)
        folder, made = store.stat(), os.fstat(opened)
        if not stat.S_ISDIR(made.st_mode) and made.st_nlink > 1:  # a link to a file from elsewhere
            return
        with contextlib.suppress(OSError):
            os.fchown(opened, -1, folder.st_gid)
        wanted = stat.S_IMODE(folder.st_mode) | 0o700 if stat.S_ISDIR(made.st_mode) else file_mode(store)
        os.fchmod(opened, wanted)
        if os.geteuid() == 0:  # whose files would otherwise lock the store's owner out
            os.fchown(opened, folder.st_uid, -1)

"""The writing side of a store: each process appends OTLP frames to a file of its own.

A frame is a little-endian u32 length, the u32 CRC-32 of the payload, and an OTLP `TracesData`.
Frames are written as spans end, with no queue, so nothing is lost to a burst, `os._exit` or a kill.

A writer looks at its file after each frame. If the file was sealed or deleted, it writes that frame again
into a new one, and the ingest keeps one copy. So `seal`, then an ingest, then deletion loses nothing.
"""

import _thread
import contextlib
import os
import struct
import sys
import time
import zlib
from pathlib import Path

from mechtrace._export._modes import make_file, make_folder

if sys.platform != "win32":
    import fcntl

FORMAT = 1
FORMAT_FILE = "format"
INBOX = "inbox"
SUFFIX = ".otlp"
HEADER = struct.Struct("<II")
MAX_FRAME = 256 * 2**20
_ROTATE_AT = 64 * 2**20
_NO_SPANS = b"\n\x00"  # a `TracesData` with one empty resource


def store_path(store: str | os.PathLike[str] | None) -> Path:
    return Path(store or os.environ.get("MECHTRACE_STORE") or ".mechtrace").expanduser().absolute()


def create_store(store: Path) -> None:
    """Makes the folder a store if it is not one yet. Raises OSError for a format we must not touch.

    A new folder is its owner's alone. One that exists keeps its mode, which is how a store is shared.
    """
    marker = store / FORMAT_FILE
    if not marker.exists():
        with contextlib.suppress(FileExistsError):
            store.mkdir(0o700, parents=True)
            make_file(store, store / ".gitignore").write_text("*\n")
        draft = store / f"{FORMAT_FILE}.{os.urandom(4).hex()}"
        try:
            make_file(store, draft).write_text(f"{FORMAT}\n")
            draft.replace(marker)
        finally:
            draft.unlink(missing_ok=True)
    check_format(store)
    make_folder(store, store / INBOX)


def check_format(store: Path) -> None:
    found = (store / FORMAT_FILE).read_text(errors="replace").strip()
    if found != str(FORMAT):
        raise OSError(
            f"{store} has store format {found[:20]!r}, and this mechtrace knows {FORMAT}: upgrade it"
        )


def writer_is_gone(path: Path) -> bool:
    """Only meaningful for a file that was seen to hold data: a writer locks before its first frame."""
    try:
        if sys.platform == "win32":
            path.rename(path)  # fails while another process has it open
        else:
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def seal(path: Path) -> None:
    """Makes the writer of a file that holds data leave it: what it appends from now on is also elsewhere."""
    if sys.platform == "win32":  # where an open file cannot be deleted anyway
        return
    try:
        path.chmod(path.stat().st_mode & ~0o222)
    except PermissionError:  # another user's, in a shared store: a writer also leaves a file that grew
        if path.stat().st_mode & 0o222:
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND), "ab", buffering=0) as file:
                file.write(_frame(_NO_SPANS))


class InboxWriter:
    def __init__(self, store: Path) -> None:
        self.store = store
        # A finaliser or signal handler may end a span mid-append. gevent's lock can hang between threads.
        self._lock = _thread.RLock()
        self._file: int | None = None
        self._size = 0
        self._state = (0, 0)

    def append(self, payload: bytes) -> None:
        """Writes one whole frame, or raises OSError and leaves the file as it was."""
        if len(payload) > MAX_FRAME:
            raise OSError(f"a batch of {len(payload):,} bytes is over the limit of {MAX_FRAME:,}")
        frame = _frame(payload)
        with self._lock:
            while not self._written(frame):
                self.close()

    def close(self) -> None:
        with self._lock:
            file, self._file = self._file, None
            if file is not None:
                with contextlib.suppress(OSError):
                    os.close(file)

    def after_fork(self) -> None:
        """The child lets go of its parent's file and starts its own."""
        self._lock = _thread.RLock()
        self.close()

    def _written(self, frame: bytes) -> bool:
        """False if the file may be gone before the frame is read."""
        if self._size >= _ROTATE_AT:
            self.close()
        file = self._open() if self._file is None else self._file
        try:
            written = os.write(file, frame)
            while written < len(frame):
                written += os.write(file, memoryview(frame)[written:])
        except OSError:
            self._undo(file)
            raise
        self._size += written
        try:
            status = os.fstat(file)
        except OSError:  # deleted on a network disk
            return False
        return _state_of(status) == self._state and status.st_size <= self._size

    def _open(self) -> int:
        create_store(self.store)
        name = f"{time.time_ns()}-{os.getpid()}-{os.urandom(4).hex()}{SUFFIX}"
        flags = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
        self._file, self._size = os.open(make_file(self.store, self.store / INBOX / name), flags), 0
        self._state = _state_of(os.fstat(self._file))
        if sys.platform != "win32":
            fcntl.flock(self._file, fcntl.LOCK_EX)
        return self._file

    def _undo(self, file: int) -> None:
        try:
            os.ftruncate(file, self._size)
        except OSError:
            self.close()


def _frame(payload: bytes) -> bytes:
    return HEADER.pack(len(payload), zlib.crc32(payload)) + payload


def _state_of(status: os.stat_result) -> tuple[int, int]:
    return status.st_mode, status.st_nlink

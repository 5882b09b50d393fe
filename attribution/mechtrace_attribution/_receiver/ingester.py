"""Has the inbox ingested while a receiver fills it, by a process of its own: a thread would share the GIL."""

import contextlib
import logging
import subprocess
import sys
import threading
import time

from mechtrace._interface import InboxWriter

# An ingest is due after this many bytes, which make a segment too large to be merged; or after a pause in
# the flow; or when a span has waited this long.
_ENOUGH_BYTES = 32 * 2**20
_PAUSE_SECONDS = 2
_WAIT_SECONDS = 10

_log = logging.getLogger("mechtrace")


class Ingester:
    def __init__(self, writer: InboxWriter) -> None:
        self._writer = writer
        self._changed = threading.Condition()
        self._waiting = 0
        self._first = self._last = 0.0
        self._stopped = False
        self._process: subprocess.Popen[bytes] | None = None
        self._thread = threading.Thread(target=self._run, name="mechtrace-ingest", daemon=True)
        self._thread.start()

    def arrived(self, size: int) -> None:
        with self._changed:
            self._last = time.monotonic()
            if not self._waiting:
                self._first = self._last
            self._waiting += size
            self._changed.notify()

    def stop(self) -> None:
        """An ingest may be killed at any point."""
        with self._changed:
            self._stopped = True
            self._changed.notify()
            if self._process is not None:
                self._process.kill()
        self._thread.join()

    def _run(self) -> None:
        told = ""
        while self._wait_until_due():
            self._writer.close()  # so that the ingest can delete its file
            problem = self._ingest()
            if problem and problem != told and not self._stopped:
                _log.warning("Spans are kept in the inbox, since it cannot be ingested now: %s", problem)
            told = problem
            if problem:
                with self._changed:
                    self._changed.wait_for(lambda: self._stopped, _WAIT_SECONDS)
                self.arrived(1)
        self._end_process()

    def _wait_until_due(self) -> bool:
        with self._changed:
            while not self._stopped:
                left = min(self._last + _PAUSE_SECONDS, self._first + _WAIT_SECONDS) - time.monotonic()
                if self._waiting >= (_ENOUGH_BYTES if left > 0 else 1):
                    self._waiting = 0
                    return True
                self._changed.wait(left if self._waiting else None)
            return False

    def _ingest(self) -> str:
        """What went wrong, if anything."""
        try:
            with self._changed:
                if self._stopped:
                    return ""
                process = self._process = self._process or self._start_process()
            assert process.stdin is not None
            assert process.stdout is not None
            process.stdin.write(b"\n")
            if answer := process.stdout.readline():
                return answer.decode().strip()
            problem = f"its process ended with status {process.wait()}"
        except OSError as error:
            problem = f"its process is not running ({error})"
        self._end_process()
        return problem

    def _start_process(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", f"{__package__}.ingest_process", str(self._writer.store)]
        # A session of its own keeps Ctrl-C from it.
        return subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )

    def _end_process(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with contextlib.suppress(OSError), process:
                process.kill()

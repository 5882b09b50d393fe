"""What the processes of test_kills.py do until they are killed."""

import os
import signal
import sys
import threading

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._receiver.receiver import Receiver
from mechtrace_attribution._receiver.server import serve
from mechtrace_attribution._store import ingest
from mechtrace_dashboards._app import create_app

INSIDE, STEPS, ACKNOWLEDGED = range(3)
_SYSTEM_CALLS = {"open", "write", "flush", "fsync", "replace", "rename", "unlink", "mkdir", "chmod", "flock"}


class Victim:
    """Counts the steps of a phase: each start and end of a call that changes files.

    At the fatal one it kills itself if `at_once`, and else tells the test and carries on.
    """

    def __init__(self, store, shared, pipe, fatal, at_once):
        self.store, self.shared, self.pipe = store, shared, pipe
        self._fatal, self._at_once = fatal, at_once

    def run(self, phase, *arguments):
        threading.setprofile(self._step)
        sys.setprofile(self._step)
        getattr(self, phase)(*arguments)

    def _step(self, frame, event, function):
        if event[:2] == "c_" and function.__name__ in _SYSTEM_CALLS and self.shared[INSIDE]:
            self.shared[STEPS] += 1
            if self.shared[STEPS] == self._fatal:
                if self._at_once:
                    os.kill(os.getpid(), signal.SIGKILL)
                self.pipe.send("now")

    def _watched(self, function):
        def watched(*arguments, **keywords):
            self.shared[INSIDE] = 1
            result = function(*arguments, **keywords)
            self.shared[INSIDE] = 0
            return result

        return watched

    def writing(self):
        mt.init(self.store)
        self.shared[INSIDE] = 1
        for number in range(100_000):
            mt.step(f"new {number}")(len)("text " * 40 * (number % 300))
            self.shared[ACKNOWLEDGED] = number + 1

    def receiving(self):
        Receiver.accept = self._watched(Receiver.accept)
        pages = create_app(ma.open(self.store)).server
        serve(self.store, lambda: pages, "127.0.0.1", 0, 0, None, lambda port, _: self.pipe.send(port), True)

    def ingesting(self):
        ingest._BATCH_BYTES, ingest._SEGMENT_SPANS = 2**14, 50
        self._watched(ingest.up_to_date)(self.store)

    def analysing(self):
        self._watched(ma.open(self.store).audit)()

    def merging(self):
        merge = ingest.merge_small

        def merging(*arguments):
            self.shared[INSIDE] = 1  # until the merge is committed
            merge(*arguments)

        ingest.merge_small = merging
        ingest.up_to_date(self.store)
        self.shared[INSIDE] = 0

    def pruning(self, before):
        self._watched(ma.prune)(self.store, older_than=before)

    def forgetting(self, scope):
        self._watched(ma.forget)(self.store, scope=scope)

"""Ingests a store once for each line on stdin, and answers with a line: empty, or what went wrong.

It exits, even in the middle of an ingest, as soon as stdin closes, as it does however the server ends.
"""

import os
import sys
import threading
from pathlib import Path

from mechtrace._interface import INBOX, writer_is_gone
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._store.ingest import up_to_date
from mechtrace_attribution._store.locks import lock


def _ingest(store: Path) -> str:
    try:
        folded = up_to_date(store, quiet=True).folded
        # A file that a query ingested to its end while it was open: then there was nothing to do above.
        with lock(store):
            for name, offset in folded.items():
                path = store / INBOX / name
                if writer_is_gone(path) and path.stat().st_size == offset:
                    path.unlink()
    except (MechtraceError, OSError) as error:
        return " ".join(str(error).split())
    return ""


def _listen(orders: threading.Semaphore) -> None:
    while os.read(0, 1):
        orders.release()
    os._exit(0)


def main() -> None:
    orders = threading.Semaphore(0)
    threading.Thread(target=_listen, args=(orders,), daemon=True).start()
    while orders.acquire():
        answer = _ingest(Path(sys.argv[1]))
        try:
            os.write(1, f"{answer}\n".encode(errors="replace"))
        except BrokenPipeError:
            os._exit(0)


if __name__ == "__main__":
    main()

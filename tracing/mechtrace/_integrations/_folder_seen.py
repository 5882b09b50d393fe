"""Each file's scope, and what it held when it was last traced, so that an outside change can be told.

It is kept in the store, as an agent's sessions are often processes of their own.
"""

import contextlib
import json
from collections import OrderedDict
from pathlib import Path

from mechtrace import _conventions as names
from mechtrace._capture._content import content_hash
from mechtrace._core import _plan, _recorder
from mechtrace._export._modes import make_file, make_folder
from mechtrace._integrations._shared import current_run, joining_run, remember

Identity = tuple[str, ...]
FOLDER = "files_seen"
_GONE = "gone"

_without_store: OrderedDict[Identity, str] = OrderedDict()


def mark_of(text: str | None) -> str:
    return _GONE if text is None else content_hash(text)


def kept() -> bool:
    """A rerun's files are a copy, or are not written, and are in its run's scope."""
    return _recorder.active is not None and _plan.rerun() is None


def scope_of(path: str) -> str | None:
    """That of the first run to touch the file: it has one history, and users' own files stay apart."""
    if not kept():
        return None
    if (entry := _entry(("scope", path))) is not None:
        with contextlib.suppress(OSError, ValueError):
            if not entry.exists() or not entry.stat().st_size:
                with joining_run():
                    run = current_run()
                with _made(entry).open("a") as file:  # if processes race, the first line counts for all
                    file.write(json.dumps(run.scope if run else names.DEFAULT_SCOPE) + "\n")
            return str(json.loads(entry.read_text().partition("\n")[0]))
    return names.DEFAULT_SCOPE


def last(identity: Identity) -> str:
    """Empty if it is not known."""
    if (entry := _entry(identity)) is None:
        return _without_store.get(identity, "")
    with contextlib.suppress(OSError, ValueError):
        return entry.read_text()
    return ""


def note(identity: Identity, mark: str) -> None:
    if not kept() or mark == last(identity):
        return
    if (entry := _entry(identity)) is None:
        remember(_without_store, identity, mark)
        return
    with contextlib.suppress(OSError):  # the recorder reports a store that cannot be written
        _made(entry).write_text(mark)


def _made(entry: Path) -> Path:
    store = entry.parent.parent
    make_folder(store, entry.parent)
    return make_file(store, entry)


def _entry(identity: Identity) -> Path | None:
    store = None if _recorder.active is None else _recorder.active.settings.store
    return None if store is None else store / FOLDER / content_hash(json.dumps(identity))

"""How a rerun tells blame what it read, from any thread or process: lines appended to one file."""

import contextlib
import json
from pathlib import Path
from typing import Any

from mechtrace._capture._capture import UNSET, Item
from mechtrace._capture._content import as_text, content_hash
from mechtrace._core import _recorder
from mechtrace._core._rerun import Rerun


def items(rerun: Rerun, kind: str, source: str, hits: list[tuple[str, str, Item]]) -> None:
    """`hits` has each item's key and scope. `shown` and `text` are masked, and may be stored."""
    capture = _recorder.capture()
    lines: list[dict[str, Any]] = [{"event": "read", "kind": kind}]
    for key, scope, hit in hits:
        texts = [
            text for v in (hit.content, hit.whole) if v is not UNSET and (text := as_text(v)) is not None
        ]
        lines.append(
            {
                "event": "item",
                "kind": kind,
                "source": source,
                "scope": scope,
                "key": key,
                "shown": [capture.name(source), capture.name(scope), capture.key(key)],
                "hashes": [content_hash(text) for text in texts],
                "text": capture.text(texts[0]) if texts else None,
            }
        )
    _append(rerun, lines)


def event(rerun: Rerun, name: str, **fields: str) -> None:
    _append(rerun, [{"event": name, **fields}])


def read(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines(keepends=True) if line.endswith(b"\n")]


def _append(rerun: Rerun, lines: list[dict[str, Any]]) -> None:
    if rerun.journal and lines:
        # The folder is gone once blame has ended, and a late thread may still get here.
        with contextlib.suppress(OSError), Path(rerun.journal).open("ab", buffering=0) as file:
            file.write("".join(json.dumps(line) + "\n" for line in lines).encode())

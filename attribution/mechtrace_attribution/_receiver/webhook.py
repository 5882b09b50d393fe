"""Posts each new or regressed error once, from a thread of its own, in the form that Slack takes."""

import atexit
import html
import json
import logging
import threading
import time
from typing import Any
from urllib.parse import urlsplit

import polars as pl
import requests

from mechtrace._interface import make_file
from mechtrace_attribution import _triage
from mechtrace_attribution._api import Store
from mechtrace_attribution._audit.database import interrupt_until_ended
from mechtrace_attribution._audit.results import Results
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._files import parse_json, read_bytes
from mechtrace_attribution._wording import plural

FILE = "webhook.json"

_ERRORS = """
SELECT id, kind, title, evidence, message, len(run_ids) AS runs, failed_runs, last_seen
FROM findings WHERE active AND severity = 'error' ORDER BY first_seen, id
"""
_PAUSE, _LONGEST_PAUSE, _TIMEOUT = 1.0, 60.0, 10.0  # seconds; Slack takes one message a second
_ALONE, _TOGETHER = 5, 20  # more than the first at once share messages, of up to the second
_LONGEST_TEXT = 500

_log = logging.getLogger("mechtrace")


class Webhook:
    """Errors that a store has when it is first watched are not new. The URL is a secret, never shown."""

    def __init__(self, store: Store, url: str, *, with_text: bool) -> None:
        if not url.startswith(("http://", "https://")) or not _host_of(url):
            raise MechtraceError("--webhook takes a URL that starts with https:// or http://")
        self._store, self._url, self._with_text = store, url, with_text
        self._file, self._stopping = store.path / FILE, threading.Event()
        self._posted = self._load()  # by id: when it had been resolved, if it regressed
        self._before = store._current() if self._posted is None else None
        self._errors: tuple[Results, pl.DataFrame] | None = None

    def start(self, dashboard: str) -> None:
        self._dashboard = dashboard.rstrip("/")
        self._thread = threading.Thread(target=self._watch, name="mechtrace-webhook", daemon=True)
        self._thread.start()
        atexit.register(self._stop)

    def _stop(self) -> None:
        self._stopping.set()
        interrupt_until_ended(self._thread, seconds=1)

    def _watch(self) -> None:
        pause, failures = 0.0, 0
        while not self._stopping.wait(pause):
            began = time.monotonic()
            try:
                self._post_next()
                failures = 0
            except Exception as error:
                if not (failures or self._stopping.is_set()):
                    _log.warning("An alert could not be sent, and will be tried again: %s", _reason(error))
                failures += 1
            # Under a steady flow of spans, this leaves the receiver at least half of the time.
            pause = max(min(_PAUSE * 2 ** min(failures, 10), _LONGEST_PAUSE), time.monotonic() - began)

    def _post_next(self) -> None:
        if self._posted is None:
            before, self._before = self._before or self._store._current(), None
            self._save({one["id"]: _occasion(one) for one in self._errors_in(before)})
        errors, posted = self._errors_in(self._store._current()), self._posted or {}
        # One that was fixed is dropped, so that it is posted if it comes back.
        known = {one["id"]: posted[one["id"]] for one in errors if one["id"] in posted}
        if known != posted:
            self._save(known)
        new = [
            one
            for one in errors
            if one["triage"] not in _triage.SETTLED
            and (one["id"] not in known or _occasion(one) not in ("", known[one["id"]]))
        ]
        if batch := new[: 1 if len(new) <= _ALONE else _TOGETHER]:
            body: Any = {"text": "\n\n".join(map(self._line, batch)), "unfurl_links": False}
            answer = requests.post(self._url, json=body, timeout=_TIMEOUT, allow_redirects=False, stream=True)
            answer.close()
            if not 200 <= answer.status_code < 300:
                raise MechtraceError(f"the receiver answered {answer.status_code}")
            self._save(known | {one["id"]: _occasion(one) for one in batch})

    def _errors_in(self, results: Results) -> list[dict[str, Any]]:
        if self._errors is None or self._errors[0] is not results:
            self._errors = results, results.ask(Results.query, _ERRORS)
        return _triage.marked(self._errors[1], self._store.path).to_dicts()

    def _line(self, error: dict[str, Any]) -> str:
        news = "Regressed" if error["triage"] == "regressed" else "New error"
        line = (
            f"*{news}:* <{self._dashboard}/finding?id={error['id']}|{error['title']}>\n"
            f"`{error['kind']}`, {error['evidence']}, in {plural(error['runs'], 'run')}"
            f" ({error['failed_runs']:,} failed)"
        )
        if not self._with_text:
            return line
        text = html.escape(" ".join(error["message"].split())[:_LONGEST_TEXT].replace("`", "'"), quote=False)
        return f"{line}\n```{text}```"

    def _load(self) -> dict[str, str] | None:
        if not self._file.exists():
            return None
        saved = parse_json(read_bytes(self._file, "list of alerts", 256 * 2**20), self._file)
        if not (isinstance(saved, dict) and isinstance(saved.get("posted"), dict)):
            raise MechtraceError(f"{self._file} is damaged. Delete it to start from today's errors")
        return dict(saved["posted"])

    def _save(self, posted: dict[str, str]) -> None:
        self._posted = posted
        draft = make_file(self._store.path, self._file.with_name(f"{FILE}.draft"))
        draft.write_text(json.dumps({"format": 1, "posted": posted}))
        draft.replace(self._file)


def _occasion(error: dict[str, Any]) -> str:
    return str(error["triaged_at"]) if error["triage"] == "regressed" else ""


def _host_of(url: str) -> str | None:
    try:
        return urlsplit(url).hostname
    except ValueError:
        return None


def _reason(error: Exception) -> str:
    """The text of a network error has the URL in it."""
    return type(error).__name__ if isinstance(error, requests.RequestException) else str(error)

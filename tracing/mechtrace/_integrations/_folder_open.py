"""Opens a traced file. The agent gets a real file object: on the file itself, or on a scratch copy."""

import codecs
import io
import os
import tempfile
from collections.abc import Callable
from typing import IO, Any

import mechtrace as mt
from mechtrace._capture import _hits
from mechtrace._capture._content import key_text
from mechtrace._core import _plan
from mechtrace._integrations import _front_matter
from mechtrace._integrations._folder_files import Artifact, real_open, text_of
from mechtrace._integrations._shared import suppress_errors
from mechtrace._reruns import _quarantined
from mechtrace._reruns._read_filter import ReadFilter, Request

_TROUBLE = "an access to a traced file could not be recorded"


class Opening:
    """One call of `open`."""

    def __init__(self, artifact: Artifact, file: Any, options: dict[str, Any]) -> None:
        self._artifact, self._file, self._options = artifact, file, options
        self._mode = set(options.get("mode", "r"))
        self._scratch: IO[bytes] | None = None
        self._copied = 0  # how many bytes the scratch copy began with

    def opened(self) -> Any:
        if "x" in self._mode and os.path.lexists(self._artifact.path):
            return self._real()  # a way to create it only once, so the error is no failed write
        reads = "r" in self._mode or {"a", "+"} <= self._mode
        text = None if self._mode & {"w", "x"} else text_of(self._artifact.path)
        if reads and text is None and os.path.lexists(self._artifact.path):
            with self._artifact.joined():
                return self._unreadable()
        if reads:
            with suppress_errors(_TROUBLE):
                self._artifact.catch_up(text)
        if self._artifact.channel == "skill" and text and self._mode <= {"r", "t"}:
            return self._skill(text)
        given = self._given(text) if reads else text
        if self._mode & set("wxa+") and not ("r" in self._mode and given is None):
            return self._for_writing(text, given)
        return self._real() if given is text else self._copy(given or "")

    def _real(self) -> Any:
        return real_open(self._file, **self._options)

    def _unreadable(self) -> Any:
        read = mt.skill_read if self._artifact.channel == "skill" else mt.memory_read
        with read(key=self._artifact.key, scope=self._artifact.scope, source=self._artifact.source):
            return self._real()

    def _copy(self, text: str, closed: Callable[[], None] = lambda: None) -> Any:
        scratch = self._scratch = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - closed with the copy
        file = real_open(self._file, **self._options | {"opener": lambda *_: os.dup(scratch.fileno())})
        self._encode = codecs.getincrementalencoder(getattr(file, "encoding", "utf-8"))("replace").encode
        self._extend(text)
        if "a" in self._mode:
            file.seek(0, os.SEEK_END)
        _after_close(file, closed)
        _after_close(file, scratch.close)
        return file

    def _extend(self, text: str) -> None:
        if self._scratch is not None and text:
            at = self._scratch.tell()
            self._scratch.seek(0, os.SEEK_END)
            self._copied += self._scratch.write(self._encode(text))
            self._scratch.seek(at)

    def _given(self, text: str | None) -> str | None:
        given = self._artifact.read(text)
        hit = given
        if self._artifact.channel == "skill" and text:
            front, body = _front_matter.split(text)
            shown = self._shown(front)
            if given is not text or shown is not front:
                given = shown + (body if given is text else _front_matter.split(given or "")[1])
        self._artifact.note_read(hit, whole=given is text or not text)
        return given

    def _shown(self, front: str) -> str:
        """A withheld skill keeps its front matter, with no description, since loaders fail without any."""
        if (plan := _plan.current()) is None:
            return front
        artifact = self._artifact
        scope = "" if artifact.scope is None else key_text(artifact.scope)
        read_filter = ReadFilter(
            Request("skill_list", None, None, artifact.source or "", scope), plan.rules, None
        )
        offer = [{"name": artifact.key, "description": _front_matter.description(front) or ""}]
        given, _ = read_filter.filter_hits(offer, _hits.offered_skills, own_shape=False)
        if given is offer:
            return front
        return _front_matter.with_description(front, str(given[0]["description"]) if given else "")

    def _skill(self, text: str) -> Any:
        front = _front_matter.split(text)[0]
        shown = self._shown(front)
        may_change = _plan.current() is not None or _quarantined.is_listing()
        file = self._copy(shown) if may_change else self._real()

        def read_body() -> None:
            given = self._artifact.read(text)
            self._artifact.note_read(given, whole=given is text and shown is front)
            self._extend(_front_matter.split(given or "")[1])

        def offer() -> None:
            self._artifact.offer(_front_matter.description(front))

        return _SkillFile(file, self._options.get("newline"), shown, mt.bind(read_body), mt.bind(offer))

    def _for_writing(self, text: str | None, given: str | None) -> Any:
        path, allowed = self._artifact.path, mt.writes_allowed()
        if allowed and "a" not in self._mode and self._artifact.refuses_overwrite():
            return self._copy(given or "")
        write = self._artifact.begin_write(patch="a" in self._mode)

        @mt.bind
        def closed() -> None:
            now = text_of(path)
            if self._scratch is not None:
                self._scratch.seek(0)
                if (now := text_of(self._scratch.fileno())) != given and allowed:
                    self._save(self._scratch)
                    now = text_of(path)
            if self._mode & {"w", "x"} or now not in (text or "", given):
                self._artifact.end_write(write, now)

        try:
            if not allowed or given is not text:
                return self._copy(given or "", closed)
            file = self._real()
        except OSError as error:
            self._artifact.end_write(write, None, error)
            raise
        _after_close(file, closed)
        return file

    def _save(self, scratch: IO[bytes]) -> None:
        """What the agent appended to a copy that had something withheld belongs in the file itself."""
        appends = "a" in self._mode or self._artifact.is_hidden()
        scratch.seek(self._copied if appends else 0)
        with real_open(self._artifact.path, "ab" if appends else "wb") as file:
            file.write(scratch.read())


class _SkillFile(io.TextIOWrapper):
    """A read of the body once the agent asks for more than the front matter; until then, an offer."""

    def __init__(
        self,
        file: io.TextIOWrapper,
        newline: str | None,
        front: str,
        read_body: Callable[[], None],
        offer: Callable[[], None],
    ) -> None:
        self._pending: tuple[Callable[[], None], Callable[[], None]] | None = (read_body, offer)
        self._front, self._taken = len(front), 0
        encoding, errors, self.mode = file.encoding, file.errors, file.mode  # type: ignore[misc]
        super().__init__(file.detach(), encoding, errors, newline)

    def read(self, size: int | None = -1, /) -> str:
        if size is None or size < 0 or self._taken + size > self._front:
            self._settle(body=True)
        return self._took(super().read(size))

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        if self._taken >= self._front:
            self._settle(body=True)
        return self._took(super().readline(size))

    def seek(self, cookie: int, whence: int = 0, /) -> int:
        if cookie or whence:
            self._settle(body=True)
        self._taken = 0
        return super().seek(cookie, whence)

    def close(self) -> None:
        self._settle(body=False)
        super().close()

    def _took(self, text: str) -> str:
        self._taken += len(text) - text.count("\r\n") - text.startswith("\ufeff")
        return text

    def _settle(self, *, body: bool) -> None:
        if self._pending is not None:
            (read_body, offer), self._pending = self._pending, None
            with suppress_errors(_TROUBLE):
                (read_body if body else offer)()


def _after_close(file: Any, then: Callable[[], None]) -> None:
    """Hooks the lowest layer: a hook on the top one would keep a dropped file from being flushed."""
    buffer = getattr(file, "buffer", file)
    raw = getattr(buffer, "raw", buffer)
    close = raw.close

    def close_and_record() -> None:
        vars(raw).pop("close", None)
        try:
            close()
        finally:
            with suppress_errors(_TROUBLE):
                then()

    raw.close = close_and_record

"""A folder of Markdown memory and SKILL.md files that the agent handles with ordinary Python."""

import builtins
import contextlib
import functools
import io
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import mechtrace as mt
from mechtrace._core import _plan, _recorder
from mechtrace._integrations import _folder_files as files
from mechtrace._integrations._folder_files import Artifact
from mechtrace._integrations._folder_open import Opening
from mechtrace._integrations._shared import suppress_errors
from mechtrace._integrations._spanning import end_aside

_OPEN_OPTIONS = ("mode", "buffering", "encoding", "errors", "newline", "closefd", "opener")
_TEMPORARY = re.compile(r"^\.?tmp|\.(tmp|temp|new|part)\b")
_busy = ContextVar("mechtrace_folder_busy", default=False)

# A file that goes, the one that it becomes, and its text. Either may be outside the folder.
_Move = tuple[Artifact | None, Artifact | None, str | None]


def instrument(
    path: str | os.PathLike[str], *, scope: Callable[..., object] | None = None, source: str | None = None
) -> None:
    """`scope` is given a file's path inside the folder. `source` tells two folders of one scope apart."""
    root = Path(path).expanduser()
    if root.is_file():
        raise ValueError(f"{root} is a file: give the folder that holds the memory and skills")
    for name in (os.path.abspath(root), os.path.realpath(root)):  # noqa: PTH100 - it must not follow links
        files.folders[name] = files.Folder(scope, source)
    _install()


class _StandIn:
    """Like the built-in function that it replaces, it does not become a method when a class holds it."""

    def __init__(self, module: Any, name: str, traced: Callable[..., Any]) -> None:
        self._original, self._traced, self._place = getattr(module, name), traced, (module.__name__, name)
        functools.update_wrapper(self, self._original)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._traced(self._original, *args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _function, self._place


def _function(module: str, name: str) -> Any:
    return getattr(sys.modules[module], name)


@functools.cache
def _install() -> None:
    builtins.open = io.open = _StandIn(builtins, "open", _open)
    changes: dict[str, Callable[..., Any]] = {
        "unlink": _remove,
        "remove": _remove,
        "rename": _rename,
        "replace": _rename,
    }
    for name, traced in changes.items():
        stand_in = _StandIn(os, name, traced)
        if getattr(os, name) in os.supports_dir_fd:
            os.supports_dir_fd.add(stand_in)
        setattr(os, name, stand_in)
    shutil.rmtree = _StandIn(shutil, "rmtree", functools.partial(_remove, tree=True))  # type: ignore[assignment]


def _path(given: object) -> str:
    """Empty for a descriptor, and for what the real function will refuse."""
    if type(given) is str:
        return given
    try:
        return os.fsdecode(given)  # type: ignore[arg-type]
    except Exception:
        return ""


def _watching() -> bool:
    return (_recorder.active is not None or _plan.used) and not _busy.get()


@contextlib.contextmanager
def _looking() -> Iterator[None]:
    """What `scope=` or the tracer does with files is not the agent's doing, and must not fail it."""
    token = _busy.set(True)
    try:
        # A ValueError is an impossible path, as the real function will say.
        with (
            suppress_errors("a path could not be checked against the traced folders"),
            contextlib.suppress(ValueError),
        ):
            yield
    finally:
        _busy.reset(token)


def _open(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    file = args[0] if args else kwargs.get("file")
    if not files.is_markdown(path := _path(file)) or not _watching():
        return original(*args, **kwargs)
    options = dict(zip(_OPEN_OPTIONS, args[1:], strict=False)) | kwargs
    options.pop("file", None)
    mode, artifact = options.get("mode", "r"), None
    copies = mode == "rb" and sys._getframe(2).f_globals.get("__name__") == "shutil"
    if isinstance(mode, str) and not copies:
        with _looking():
            artifact = files.artifact_at(path)
    return original(*args, **kwargs) if artifact is None else Opening(artifact, file, options).opened()


def _remove(original: Callable[..., Any], /, *args: Any, tree: bool = False, **kwargs: Any) -> Any:
    path, moves = _path(args[0] if args else kwargs.get("path")), []
    if path and (tree or files.is_markdown(path)) and kwargs.get("dir_fd") is None and _watching():
        with _looking():
            if tree == Path(path).is_dir():
                moves = _moves(path, None)
    return _changed(moves, lambda: original(*args, **kwargs))


def _rename(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    named = dict(zip(("src", "dst"), args, strict=False)) | kwargs
    old, new, moves = _path(named.pop("src", None)), _path(named.pop("dst", None)), []
    if old and new and all(fd is None for fd in named.values()) and _watching():
        with _looking():
            moves = _moves(old, new)
            allowed = mt.writes_allowed()
            refused = allowed and any(made and made.refuses_overwrite() for _, made, _ in moves)
            if moves and moves[0][0] is None and (refused or not allowed) and _is_temporary(old):
                Path(old).unlink()
            if refused:
                return None
    return _changed(moves, lambda: original(*args, **kwargs))


def _is_temporary(path: str) -> bool:
    return bool(_TEMPORARY.search(Path(path).name) and files.located(path) and Path(path).is_file())


def _moves(old: str, new: str | None) -> list[_Move]:
    pairs = [(old, new)]
    if Path(old).is_dir():
        if not (files.located(old) or (new and files.located(new))):
            return []
        inside = [file.relative_to(old) for file in sorted(Path(old).rglob("*.[mM][dD]"))]
        pairs = [(str(old / file), new and str(new / file)) for file in inside]
    moves: list[_Move] = []
    for source, target in pairs:
        gone, made = files.artifact_at(source), files.artifact_at(target) if target else None
        # In a rerun, the write that would have made the file was skipped too.
        if (gone or made) and (os.path.lexists(source) or not mt.writes_allowed()):
            moves.append((gone, made, made and files.text_of(source)))
    return moves


def _changed(moves: list[_Move], change: Callable[[], Any]) -> Any:
    if not moves:
        return change()
    endings: list[Callable[[BaseException | None], None]] = []
    for gone, made, text in moves:
        alike = (
            gone
            and made
            and (gone.channel, gone.scope, gone.source) == (made.channel, made.scope, made.source)
        )
        if made is not None:
            retires = gone.key if gone and alike and gone.key != made.key else None
            endings.append(functools.partial(made.end_write, made.begin_write(retires=retires), text))
        if gone is not None and not alike:
            endings.append(functools.partial(end_aside, gone.begin_delete()))
    failure, token = None, _busy.set(True)
    try:
        return change() if mt.writes_allowed() else None
    except BaseException as error:
        failure = error
        raise
    finally:
        _busy.reset(token)
        for end in endings:
            end(failure)
        for gone, made, _ in moves:
            if failure is None and gone is not None and gone != made:
                gone.holds(None)

"""Waits for the program to import a module, so that the tracer need not import it."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from mechtrace._warnings import warn_once

Patch = Callable[[ModuleType], None]

_waiting: dict[str, list[Patch]] = {}


def when_imported(name: str, patch: Patch) -> None:
    """Patches the module now if it is loaded, and otherwise just after it is."""
    package = name.partition(".")[0]
    if (module := sys.modules.get(name)) is not None:
        _apply(patch, module)
    elif package in sys.modules or importlib.util.find_spec(package) is not None:
        _waiting.setdefault(name, []).append(patch)
        if _FINDER not in sys.meta_path:
            sys.meta_path.insert(0, _FINDER)


def _apply(patch: Patch, module: ModuleType) -> None:
    try:
        patch(module)
    except Exception as error:
        warn_once(f"runs and interventions are not carried through this version of {module.__name__}", error)


class _Finder:
    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        # Only the later finders are asked: an earlier one may be asking this one in the same way.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)) is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        for patch in _waiting.pop(self._spec.name, ()):
            _apply(patch, module)


_FINDER = _Finder()

"""Turns tracing on for this process and its children."""

import atexit
import dataclasses
import functools
import multiprocessing
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any, Literal

from opentelemetry.trace import TracerProvider

from mechtrace import _conventions as names
from mechtrace._capture._capture import Capture
from mechtrace._core import (
    _context,
    _plan,
    _propagation,
    _provider,
    _quarantine,
    _recorder,
    _responses,
    _subprocesses,
)
from mechtrace._core._recorder import Recorder, Settings
from mechtrace._export._collector import Collector
from mechtrace._export._inbox import create_store, store_path
from mechtrace._spans._calls import as_score
from mechtrace._warnings import warn_of_bug, warn_once

ALWAYS_ON = "MECHTRACE_ALWAYS_ON"


def init(
    store: str | os.PathLike[str] | Literal[False] | None = None,
    *,
    otlp_endpoint: str | None = None,
    otlp_protocol: Literal["http/protobuf", "grpc"] | None = None,
    capture: Literal["full", "hash"] | None = None,
    redact: Callable[[str], str] | None = None,
    sample: float | None = None,
    holdout: float | None = None,
    tracer_provider: TracerProvider | None = None,
    clock: Callable[[], int] | None = None,
    propagate: bool | None = None,
    quarantine: bool | str | None = None,
) -> None:
    """Starts recording.

    A later call changes only the settings that it gives. One that gives `store` starts from the defaults
    again, but keeps `propagate` and `quarantine`, and `capture` and `redact` if that store is the one in use.

    Args:
        store: The store's folder; by default $MECHTRACE_STORE, else ./.mechtrace. False only exports.
        otlp_endpoint: A collector to export to; by default the one in the OTEL_* variables, if any.
        otlp_protocol: By default the one in the OTEL_* variables, else gRPC for port 4317, else HTTP.
        capture: "hash" keeps only a hash of each text; the default is "full".
        redact: Rewrites each text before it is kept. Common secrets are masked in any case.
        sample: The share of scopes to record, by default all. A scope is kept whole or not at all.
        holdout: The share of runs, drawn at random, from which memory is withheld to measure its worth.
        tracer_provider: The application's provider, if it is not the global one.
        clock: Gives the time in nanoseconds since 1970, for simulations and replays.
        propagate: False leaves threads, pools and gevent unpatched; hand work over with `bind` then.
        quarantine: True withholds from reads what `mechtrace quarantine` lists in the store. Or give the URL
            of a `mechtrace serve` to ask. By default $MECHTRACE_QUARANTINE, else False.
    """
    for name, share in (("sample", sample), ("holdout", holdout)):
        if share is not None and not 0 <= share <= 1:
            raise ValueError(f"{name} must be between 0 and 1, not {share!r}")
    kept = _recorder.settings()
    if store is not None:
        folder = None if store is False else store_path(store)
        privacy = kept if folder == kept.store else Settings()
        lasting: dict[str, Any] = {"propagate": kept.propagate, "quarantine": kept.quarantine}
        kept = Settings(folder, None, privacy.capture, privacy.redact, store_is_named=True, **lasting)
    if otlp_endpoint is None and kept.collector is not None:
        otlp_endpoint = kept.collector.endpoint
        otlp_protocol = otlp_protocol or ("grpc" if kept.collector.grpc else "http/protobuf")
    given: dict[str, Any] = {
        "store": None if kept.store_is_named else store_path(None),
        "capture": capture,
        "redact": redact,
        "sample": sample,
        "holdout": holdout,
        "provider": tracer_provider,
        "clock": clock,
        "propagate": propagate,
        "quarantine": _quarantine.checked(quarantine),
    }
    changes = {name: value for name, value in given.items() if value is not None}
    settings = dataclasses.replace(
        kept, collector=Collector.configured(otlp_endpoint, otlp_protocol), **changes
    )
    Capture(settings.capture)  # refuses a wrong one, even if nothing is to be recorded
    _start(settings, afresh=store is not None)


def flush() -> bool:
    """Waits until finished spans are exported; the store has them already. False if any was lost."""
    return _recorder.active is None or _recorder.active.flush()


def score(run_id: str, value: float) -> None:
    """Records feedback on a run, from any process that has called `init`. The latest score counts."""
    recorder = _recorder.active
    if recorder is None or (number := as_score(value)) is None:
        return
    try:
        attributes = {names.KIND: "score", names.RUN_ID: str(run_id), names.SCORE: number}
        recorder.finish(recorder.start("score", _context.current()), "score", attributes)
    except Exception as error:
        warn_of_bug("a score could not be recorded", error)


def _start(settings: Settings, *, afresh: bool = True) -> None:
    previous, disabled = _recorder.active, _is_disabled()
    # Open spans end in the recorder that began them, so one is not closed without need.
    if disabled or afresh or previous is None or previous.settings != settings:
        _recorder.dormant = settings if disabled else Settings()
        _recorder.active = None if disabled else Recorder(settings)
        if previous is not None:
            previous.close()
    if disabled:
        return
    if settings.store is not None:
        try:
            create_store(settings.store)
        except OSError as error:
            warn_once(f"cannot write to {settings.store}, so spans are being dropped", error)
    _install_process_hooks()
    if settings.propagate:
        _responses.install()
    # Logfire does not patch a pool that is patched already, so with it ours wait for the first span.
    if "logfire" not in sys.modules:
        _propagation.install()
    _subprocesses.join_parent()


def _is_disabled() -> bool:
    if not _is_true("OTEL_SDK_DISABLED"):
        return False
    if not _is_true(ALWAYS_ON):
        remedy = f"Set {ALWAYS_ON}=true to record all the same"
    elif not _provider.is_enabled(_provider.own_provider()):
        remedy = f"{ALWAYS_ON} does not work with this version of opentelemetry-sdk"
    else:
        return False
    warn_once(f"nothing is recorded, because OTEL_SDK_DISABLED is true. {remedy}", reassure=False)
    return True


def _is_true(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() == "true"


def record_reruns() -> None:
    """A rerun names its own store, so it needs a recorder and no settings."""
    if _recorder.active is None:
        _recorder.active = Recorder(Settings())


def install_hooks() -> None:
    _install_process_hooks()
    _propagation.install()


@functools.cache
def _install_process_hooks() -> None:
    atexit.register(_at_exit)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
    # multiprocessing pickles this dict into each child that it spawns.
    if isinstance(config := getattr(multiprocessing.current_process(), "_config", None), dict):
        config["mechtrace"] = _Inheritance()
    else:
        warn_once("in this version of Python, a spawned process is traced only if it calls init itself")


def _at_exit() -> None:
    if (recorder := _recorder.active) is not None:
        recorder.exiting = True
        recorder.flush()
        if recorder.dropped:
            # The warning came with the first; this is only the count.
            print(f"mechtrace: {recorder.dropped} spans were dropped.", file=sys.stderr)


def _after_fork() -> None:
    if _recorder.active is not None:
        _recorder.active.after_fork()


class _Inheritance:
    """When unpickled in a spawned child, starts recording there as the parent does."""

    def __reduce__(self) -> tuple[Any, ...]:
        if _recorder.active is None:
            return _inherit_plan, (_plan.current(),)
        settings = dataclasses.replace(_recorder.active.settings, clock=None, provider=None)
        try:
            redact = pickle.dumps(settings.redact)
        except Exception:
            redact = b""
        return _inherit, (
            dataclasses.replace(settings, redact=None),
            redact,
            _propagation.portable(),
            _plan.current(),
        )


def _inherit(
    settings: Settings, redact: bytes, position: _propagation.Portable, plan: _plan.Plan | None
) -> _Inheritance:
    own = _recorder.settings()  # the child has imported the main module, which may have called `init`
    capture = "hash" if "hash" in (own.capture, settings.capture) else "full"
    try:
        function = pickle.loads(redact) or own.redact
    except Exception:
        if (function := own.redact) is None:
            warn_once("redact= cannot be sent to a spawned process, so that one keeps only hashes")
            capture = "hash"
    base = (
        own if own.store_is_named else dataclasses.replace(settings, clock=own.clock, provider=own.provider)
    )
    _start(dataclasses.replace(base, capture=capture, redact=function), afresh=False)
    _propagation.adopt(position)
    return _inherit_plan(plan)


def _inherit_plan(plan: _plan.Plan | None) -> _Inheritance:
    if plan is not None:
        _plan.adopt(plan)
        _propagation.install()
        _subprocesses.install()
    return _Inheritance()

"""Traces every LangGraph store, and makes each top-level call of a graph a run."""

from collections.abc import Callable

from mechtrace._integrations import _instrumentors, _langgraph_runs, _langgraph_store
from mechtrace._integrations._namespaces import Namespaces, Shared


def instrument(
    *, scope: Callable[..., object] | None = None, shared: Shared = (), calls: bool = True
) -> None:
    """`scope` is given a namespace. Calling this again replaces all three."""
    _langgraph_store.namespaces = Namespaces("langgraph", scope, shared)
    _langgraph_runs.traces_threads = calls
    _langgraph_store.install()
    _langgraph_runs.install()
    _instrumentors.record("langgraph", ["langchain"] if calls else [])

"""The calls of the Anthropic client, for an agent that uses no framework."""

import anthropic  # noqa: F401 - so that `instrument` can say what is not installed
import openinference.instrumentation.anthropic  # noqa: F401

from mechtrace._integrations import _instrumentors


def instrument(*, scope: object = None, calls: bool = True) -> None:
    if scope is not None:
        raise ValueError("a model call has no scope of its own: give scope= to mt.run")
    _instrumentors.record("anthropic", ["anthropic"] if calls else [])

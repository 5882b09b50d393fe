"""Reaches the user's model as the OpenAI client does: by OPENAI_BASE_URL and OPENAI_API_KEY."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import context

from mechtrace_attribution._errors import MechtraceError


def address() -> str:
    """Where the client will send text, without any password that the URL has."""
    url = urlsplit(os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1")
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"


def client(retries: int, timeout: float) -> Any:
    """It waits and tries again after a 429 or a server's error."""
    import openai

    # A server of the user's own may need no key.
    if not (key := os.environ.get("OPENAI_API_KEY") or (os.environ.get("OPENAI_BASE_URL") and "none")):
        raise MechtraceError("set OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own")
    return openai.OpenAI(api_key=key, max_retries=retries, timeout=timeout)


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """If this process traces the client, what is sent would otherwise be stored as the agent's prompt."""
    token = context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
    try:
        yield
    finally:
        context.detach(token)

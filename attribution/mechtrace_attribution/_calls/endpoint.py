"""Sends a recorded request to the user's model, and grades its answer."""

import json
from collections.abc import Callable
from typing import Any

from mechtrace import Task
from mechtrace._interface import Outcome, callables, mapping, mappings
from mechtrace_attribution import _openai
from mechtrace_attribution._calls.messages import answer_in
from mechtrace_attribution._calls.recorded import Request
from mechtrace_attribution._errors import MechtraceError

_RETRIES = 2


class Endpoint:
    def __init__(self, model: str, timeout: float) -> None:
        self.model, self.address = model, _openai.address()
        self._client = _openai.client(_RETRIES, timeout)

    @_openai.untraced()
    def answer(self, request: Request) -> str | Outcome:
        """The outcome, if the server gave no answer this time. No tool is run."""
        import openai

        body = {name: value for name, value in request.items() if name not in ("messages", "model", "stream")}
        try:
            reply = self._client.chat.completions.with_raw_response.create(
                model=self.model, messages=request["messages"], extra_body=body
            )
            message = mapping(mappings(json.loads(reply.text)["choices"])[0]["message"])
        except (
            openai.AuthenticationError,
            openai.PermissionDeniedError,
            openai.NotFoundError,
            openai.BadRequestError,
        ) as error:
            raise MechtraceError(
                f"{self.address} refused a call of {self.model}: {str(error)[:500]}"
            ) from None
        except openai.OpenAIError as error:
            return Outcome(error=str(error)[:200], timed_out=True)
        except (ValueError, LookupError, TypeError, RecursionError):
            message = {}
        # An empty answer has none of the rejected words, and must not pass for that.
        return answer_in(message) or Outcome(error="the reply had no answer in it", timed_out=True)


def grading(task: Task, grader: str | Callable[..., Any] | None) -> Callable[[str], float]:
    """The function that scores an answer."""
    try:
        function = callables.load(grader) if isinstance(grader, str) else grader
    except LookupError as error:
        raise MechtraceError(str(error)) from None

    def score(answer: str) -> float:
        if function is None:
            return float(callables.meets(answer, task.expect, task.reject))
        try:
            return callables.grade(function, task, answer)
        except Exception as error:
            raise MechtraceError(f"the grader: {callables.describe(error)}") from None

    return score


def tokens_in(request: Request) -> int:
    """An estimate, at four characters a token."""
    return len(json.dumps(request, ensure_ascii=False)) // 4

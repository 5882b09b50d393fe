"""What a judge is, and the judge that each name stands for."""

import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mechtrace._interface import content_hash
from mechtrace_attribution._audit.entry_history import Pair
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._judges import language, local, remote

# For each pair, from 0 to 1, how sure it is that the older is outdated. None means that it gave no answer.
JudgeFunction = Callable[[list[Pair]], Iterable[float | None]]

NONE, LOCAL, OPENAI = "none", "local", "openai:"
DEFAULT_BUDGET = 200


@dataclass(frozen=True)
class Judge:
    name: str  # its judgements are stored under this
    function: JudgeFunction
    batch: int  # pairs in a call
    address: str | None = None  # where it sends text, if it is a paid one
    knows: Callable[[str], bool] = bool  # whether it knows a text's language

    def scores(self, pairs: list[Pair]) -> list[float | None]:
        answer = self.function(pairs)
        try:
            scores = [None if score is None else float(score) for score in answer]
        except (TypeError, ValueError):
            scores = [math.nan]
        if len(scores) != len(pairs) or not all(score is None or 0 <= score <= 1 for score in scores):
            raise MechtraceError(
                f"the judge {self.name} must return one number from 0 to 1, or None, for each pair"
            )
        return scores


def chosen(choice: str | JudgeFunction) -> Judge | None:
    """No model is loaded, and no server is called, until there is a pair to judge."""
    if callable(choice):
        return Judge(_name_of(choice), choice, batch=64)
    name = str(choice).strip()
    if name.lower() == NONE:
        return None
    if name.lower() == LOCAL:
        return Judge(LOCAL, local.scores, batch=512, knows=language.is_english)
    if name.lower().startswith(OPENAI) and (model := name[len(OPENAI) :].strip()):
        return Judge(OPENAI + model, remote.Model(model).scores, remote.BATCH, remote.address())
    raise MechtraceError(f"a judge is {LOCAL}, {OPENAI}MODEL or {NONE}; not {choice!r}")


def _name_of(function: JudgeFunction) -> str:
    """Unless it has a `name`, a function whose source was edited is another judge."""
    if isinstance(name := getattr(function, "name", None), str):
        return f"python:{name}"
    named = function if hasattr(function, "__name__") else type(function)
    try:
        source = inspect.getsource(named)
    except (OSError, TypeError):
        source = repr(function)
    return f"python:{named.__name__}#{content_hash(source)[:6]}"

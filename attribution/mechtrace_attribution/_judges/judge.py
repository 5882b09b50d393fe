"""What a judge is, and the judge that each name stands for."""

import functools
import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mechtrace._interface import content_hash
from mechtrace_attribution._audit.entry_history import Pair
from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._judges import language, local, models, remote
from mechtrace_attribution._openai import address
from mechtrace_attribution._store.judgements import LOCAL

# For each pair, from 0 to 1, how sure it is that the older is outdated. None means that it gave no answer.
JudgeFunction = Callable[[list[Pair]], Iterable[float | None]]

NONE, OPENAI = "none", "openai:"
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
        answer = list(answer) if isinstance(answer, Iterable) else []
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
        models.check_installed()  # or the store would remember a judge that cannot run
        return Judge(LOCAL, local.scores, batch=512, knows=language.is_english)
    if name.lower().startswith(OPENAI) and (model := name[len(OPENAI) :].strip()):
        return Judge(OPENAI + model, remote.Model(model).scores, remote.BATCH, address())
    raise MechtraceError(f"a judge is {LOCAL}, {OPENAI}MODEL or {NONE}; not {choice!r}")


def _name_of(function: JudgeFunction) -> str:
    """Unless it has a `name`, a function with other code or other settings is another judge."""
    if isinstance(name := getattr(function, "name", None), str):
        return f"python:{name}"
    settings: list[object] = []
    while isinstance(function, functools.partial):
        given = (*function.args, *function.keywords.values())
        settings += [value for value in given if isinstance(value, str | float | int)]
        function = function.func
    owner = getattr(function, "__self__", function)
    plain = function if inspect.isroutine(function) else type(function).__call__
    held = [*getattr(owner, "__dict__", {}).values()]
    held += [cell.cell_contents for cell in getattr(plain, "__closure__", None) or ()]
    # A count or a list that it holds may change with every call, so only texts and fractions are settings.
    settings += [value for value in held if isinstance(value, str | float | bool)]
    code = _code_of(getattr(plain, "__code__", None))
    name = getattr(function, "__name__", type(function).__name__)
    return f"python:{name}#{content_hash(repr((code, settings)))[:6]}"


def _code_of(part: object) -> object:
    """What compiled code does, without where it stands in its file."""
    if inspect.iscode(part):
        return part.co_code, part.co_names, [*map(_code_of, part.co_consts)]
    return sorted(map(repr, part)) if isinstance(part, frozenset) else part

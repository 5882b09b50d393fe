"""A run as a chat: what was said, called, read and saved, a page at a time."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from mechtrace._interface import READ_KINDS, WRITE_KINDS, decoded
from mechtrace._interface import conventions as names
from mechtrace_attribution._calls import messages
from mechtrace_attribution._calls.messages import Message
from mechtrace_attribution._views import run as run_view
from mechtrace_attribution._views.memories import Mark, Memories, Memory
from mechtrace_attribution._views.snapshot import Snapshot

Span = dict[str, Any]

_PAGE = 150  # spans
_THIS_RUN = "run_id = $run AND start_ns BETWEEN $first AND $last"
# A log's turn, or an agent that another one started.
_HEADS = f"""
SELECT span_id, revision IS NULL OR starts_with(name, 'sub-agent') AS is_agent FROM _spans
WHERE {_THIS_RUN} AND kind = 'step' AND is_root IS NOT TRUE AND if(
    revision IS NULL,
    operation = 'invoke_agent' OR openinference_kind = 'AGENT',
    input IS NOT NULL OR starts_with(name, 'sub-agent')
)
"""
_SPANS = f"""
SELECT span_id, tool_name, error, query, s.input, s.output, s.attributes, k.input AS own_input, k.records
FROM (FROM spans WHERE {_THIS_RUN} AND span_id IN (SELECT unnest($ids::VARCHAR[]))) s
JOIN (SELECT span_id, input, records FROM _spans WHERE {_THIS_RUN}) k USING (span_id)
"""
_HITS = """
SELECT span_id, coalesce(key, ''), content, write_run_id, if(traced, write_span_id, NULL)
FROM reads WHERE run_id = $run AND found AND NOT inferred AND span_id IN (SELECT unnest($ids::VARCHAR[]))
ORDER BY item
"""


class Said(NamedTuple):
    """A message, with the memories in its text."""

    role: str
    text: str
    marks: list[Mark]


@dataclass
class Turn:
    """`kind` is user, assistant, prompt, agent, tool, read, write or error."""

    kind: str
    span: Span  # its row of the tree, with `row` and `level`, which counts the sub-agents that it is in
    text: str = ""
    result: str | None = None
    prompt: list[Said] = field(default_factory=list)  # what is new in it
    memories: list[Memory] = field(default_factory=list)  # in the whole prompt, or read or written


class Page(NamedTuple):
    turns: list[Turn]
    rows: tuple[int, int]  # those of the tree that it stands for, the last left out
    earlier: int | None  # a row on the page before
    later: int | None


def page(store: Snapshot, run: dict[str, Any], row: int) -> Page:
    """The page that has this row of the run's tree."""
    this = {"run": run["run_id"]} | store.extent(run["run_id"])
    tree = run_view.tree(store, run["run_id"]).spans.with_row_index("row")
    spoken = _spoken(tree, dict(store.query(_HEADS, this).iter_rows()))
    starts = [0, *(span["row"] for span in spoken[_PAGE::_PAGE]), len(tree)]
    number = min(max(bisect_right(starts, row) - 1, 0), len(starts) - 2)
    spans = spoken[number * _PAGE : (number + 1) * _PAGE]
    ids = [span["span_id"] for span in spans]
    texts = {one["span_id"]: one for one in store.query(_SPANS, this | {"ids": ids}).iter_rows(named=True)}
    hits = defaultdict(list)
    for span_id, key, content, *write in store.query(_HITS, {"run": run["run_id"], "ids": ids}).iter_rows():
        hits[span_id].append(Memory(content or "", key, *write))
    chat = _Chat(Memories(store, run["run_id"], run["input"]), spoken)
    turns = [
        turn for span in spans for turn in chat.turns(span | texts[span["span_id"]], hits[span["span_id"]])
    ]
    is_last = number == len(starts) - 2
    if is_last and spoken and spoken[0]["role"] == "run":
        turns += chat.ending(spoken[0], run["output"])
    rows = starts[number], starts[number + 1]
    return Page(turns, rows, rows[0] - 1 if number else None, None if is_last else rows[1])


def _spoken(tree: pl.DataFrame, heads: dict[str, bool]) -> list[Span]:
    """The spans that have a place in the chat, each with its `role` and `level`."""
    found, agents = [], list[int]()  # the depths of the sub-agents above
    columns = (
        "row",
        "span_id",
        "name",
        "kind",
        "depth",
        "failed",
        "errors_below",
        "findings",
        "withheld",
        "hits",
    )
    for span in tree.select(columns).iter_rows(named=True):
        agents = [depth for depth in agents if depth < span["depth"]]
        if span["row"] == 0 and span["kind"] in ("run", "step"):
            role = "run"
        elif span["span_id"] in heads:
            role = "agent" if heads[span["span_id"]] else "turn"
        elif span["kind"] in ("llm", "tool", *READ_KINDS, *WRITE_KINDS):
            role = span["kind"]
        elif span["failed"] and not span["errors_below"]:
            role = "error"
        else:
            continue
        found.append(span | {"role": role, "level": len(agents)})
        agents += [span["depth"]] * (role == "agent")
    return found


class _Chat:
    """Says each thing once, though each prompt repeats all that came before it."""

    def __init__(self, memories: Memories, spoken: list[Span]) -> None:
        self._memories = memories
        self._has_turns = any(span["role"] == "turn" for span in spoken)
        self._has_tools = any(span["role"] == "tool" for span in spoken)
        self._seen: set[str] = set()
        self._asked, self._answer = "", ""

    def turns(self, span: Span, hits: list[Memory]) -> Iterator[Turn]:
        attributes, role = json.loads(span["attributes"] or "{}"), span["role"]
        self._seen.add((span["output"] or "").strip() if span["tool_name"] else "")
        if role in ("run", "turn", "agent"):
            yield from self._opening(span, attributes)
        elif role == "llm":
            yield from self._call(span, attributes)
        elif role in READ_KINDS:
            if role != "skill_list" and (span["hits"] is not None or span["tool_name"] or span["failed"]):
                yield Turn("read", span, span["query"] or "", span["error"], memories=hits)
        elif role in WRITE_KINDS:
            stored = [
                Memory(one["content"] or "", one["id"] or "", None, None) for one in span["records"] or ()
            ]
            yield Turn("write", span, span["input"] or "", span["error"], memories=stored)
        else:
            yield Turn(role, span, span["input"] or "", span["error"] or span["output"])

    def ending(self, root: Span, output: str | None) -> list[Turn]:
        is_new = output and not self._has_turns and output.strip() != self._answer
        return [Turn("assistant", root, str(output))] if is_new else []

    def _opening(self, span: Span, attributes: dict[str, Any]) -> Iterator[Turn]:
        added = decoded(attributes.get(names.CONTEXT))
        context = (
            [{"role": "context", "content": str(text)} for text in added] if isinstance(added, list) else []
        )
        if prompt := self._new([*messages.system(attributes), *context]):
            yield Turn("prompt", span, prompt=prompt, memories=_among(prompt))
        said = [one for one in messages.of(span["input"] or "") if one["content"]]
        text = next((one["content"] for one in reversed(said) if one["role"] == "user"), span["input"] or "")
        if span["role"] == "agent":
            yield Turn("agent", span, "" if text.strip() in self._seen else text)
        elif text and not (span["role"] == "run" and self._has_turns):
            self._asked = text
            yield Turn("user", span, text)
        self._seen.add(text.strip())
        if span["failed"] and not span["errors_below"]:
            yield Turn("error", span, "", span["error"])

    def _call(self, span: Span, attributes: dict[str, Any]) -> Iterator[Turn]:
        whole = messages.recorded(attributes, span["own_input"]) or (
            messages.of(span["input"]) if span["input"] else []
        )
        prompt = self._new(whole)
        last = prompt[-1] if prompt else None
        if last and last.role == "user" and not last.marks and not (self._asked and self._asked in last.text):
            self._asked = prompt.pop().text
            yield Turn("user", span, self._asked)
        replies = messages.replied(attributes, span["output"])
        text = "\n".join(filter(None, (text_of(one, with_calls=not self._has_tools) for one in replies)))
        self._seen.update(text_of(one, with_calls=not self._has_tools).strip() for one in replies)
        self._answer = text.strip() or self._answer
        memories = _among([self._said(one) for one in whole if one["role"] != "assistant"])
        if text or prompt or span["failed"]:
            yield Turn("assistant", span, text, span["error"], prompt, memories)

    def _new(self, prompt: list[Message]) -> list[Said]:
        said = (self._said(one) for one in prompt if not (one["role"] == "tool" and self._has_tools))
        new = [one for one in said if one.text.strip() not in self._seen]
        self._seen.update(one.text.strip() for one in new)
        return new

    def _said(self, message: Message) -> Said:
        text = text_of(message, with_calls=not self._has_tools)
        marks = [] if message["role"] == "assistant" else self._memories.marks_in(text, message["role"])
        return Said(message["role"], text, marks)


def text_of(message: Message, *, with_calls: bool = True) -> str:
    calls = [one["function"] for one in message.get("tool_calls", ())] * with_calls
    lines = [
        message["content"],
        *(f"[{kind.replace('_', ' ')}]" for kind in message.get(messages.OMITTED, ())),
        *(f"Calls {call['name']} with {call['arguments']}" for call in calls),
    ]
    return "\n".join(filter(None, lines))


def _among(prompt: list[Said]) -> list[Memory]:
    return list(dict.fromkeys(mark.memory for said in prompt for mark in said.marks))

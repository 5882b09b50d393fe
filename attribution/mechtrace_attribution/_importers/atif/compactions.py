"""Finds compactions among a trajectory's steps. Adapters differ in where they put the summary."""

from typing import Any

from mechtrace_attribution._importers.compaction import fill_write, split_summary
from mechtrace_attribution._importers.dialogue import Dialogue
from mechtrace_attribution._importers.run_builder import Draft
from mechtrace_attribution._importers.values import keyword, mapping, mappings, message_text

Step = dict[str, Any]

_ANNOUNCED = "the next user message carries the compaction summary"  # by Harbor's adapter for Vibe


class Compactions:
    def __init__(self, agent: str) -> None:
        self._agent = agent
        self._marked: dict[Dialogue, tuple[Draft, str]] = {}  # if a thread's last step was one, with its text

    def take(self, talk: Dialogue, step: Step) -> tuple[Draft | None, Step]:
        """Returns the span of a step that changes the context, and the step without its summary."""
        source, text = keyword(step.get("source")), message_text(step.get("message"))
        extra, (write, notice) = mapping(step.get("extra")), self._marked.pop(talk, (None, ""))
        if source == "system" and "context_management" in extra:
            return self._marker(talk, step, mapping(extra["context_management"]))
        summary, rest = split_summary(self._agent, text)
        if extra.get("pi_event_type") == "compaction" or (source == "user" and _ANNOUNCED in notice):
            summary, rest = text, ""
        if summary is None:
            return None, step
        if not summary:
            talk.turn.add_context(text)
        if write:
            fill_write(write, summary, ()).reach(talk.place.time)
        return write or talk.compacted(summary), step | {"message": rest}

    def continued(self, talk: Dialogue, steps: list[Step]) -> None:
        """A continuation begins with copies of what the compaction before it left in the context."""
        if talk not in self._marked:
            return
        for step in steps:
            if step.get("is_copied_context") and keyword(step.get("source")) == "user":
                text = message_text(step.get("message"))
                fill_write(
                    self._marked[talk][0], split_summary(self._agent, text)[0], [talk.said.get(text, "")]
                )

    def _marker(self, talk: Dialogue, step: Step, change: dict[str, Any]) -> tuple[Draft, Step]:
        """The boundary `replace` says that the step's observation is all that is left of the conversation."""
        if (kind := keyword(change.get("type"))) not in ("compaction", ""):
            return talk.note(f"context {kind}"), step | {"message": ""}
        results = mappings(mapping(step.get("observation")).get("results"))
        summary = "\n".join(message_text(result.get("content")) for result in results).strip()
        write = talk.compacted(summary, () if summary and change.get("boundary") == "replace" else None)
        self._marked[talk] = write, message_text(step.get("message"))
        emptied = [result | {"content": ""} for result in results]
        return write, step | {"message": "", "observation": {"results": emptied}}

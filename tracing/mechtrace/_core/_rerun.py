"""What an experiment or a blame asks of one call of the agent."""

from dataclasses import dataclass, field
from typing import TypedDict


class ToolArm(TypedDict):
    """What an experiment does to the tools offered."""

    log: str  # a file that each offer and call is appended to
    seed: int
    changes: list[str]
    near: list[str] | None  # the tools that get a neighbour; None for all
    only: list[str] | None  # the tools to offer; None for all


@dataclass
class Rerun:
    """One call of the agent by an experiment or a blame."""

    store: str | None = None  # its spans go here, and not to the user's store or collector
    read_only: bool = False
    refuses_writes: bool = False  # one that cannot be skipped ends the rerun before it is made
    undone: bool = False  # its writes will be rolled back, so they make no versions
    journal: str | None = None  # a file that each read appends its items to
    recording: str | None = None  # a file of hits and tool results to replay
    replayed: dict[str, int] = field(default_factory=dict)  # how often each request was made
    tools: ToolArm | None = None

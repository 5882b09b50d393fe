"""Imports Harbor's ATIF trajectories: the documents that share a session are one run."""

from mechtrace_attribution._importers.atif.trajectories import NAME, group, read, recognises

__all__ = ["NAME", "group", "read", "recognises"]

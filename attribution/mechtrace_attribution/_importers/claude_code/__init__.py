"""Imports Claude Code transcripts: a session and its sub-agents are one run."""

from mechtrace_attribution._importers.claude_code.sessions import NAME, group, read, recognises

__all__ = ["NAME", "group", "read", "recognises"]

"""Imports the sessions of OpenClaw, and of the pi agent that it is built on: each is one run."""

from collections.abc import Iterator

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mechtrace_attribution._importers.job import Job, Probe
from mechtrace_attribution._importers.openclaw.session import run_of
from mechtrace_attribution._importers.openclaw.sources import group, recognises, sessions_in
from mechtrace_attribution._importers.openclaw.tools import OpenClaw, Pi

__all__ = ["NAME", "OpenClaw", "Pi", "group", "read", "recognises"]

NAME = "OpenClaw"


def read(files: list[Probe], job: Job) -> Iterator[TracesData]:
    for name, transcripts in sessions_in(files, job):
        yield from run_of(name, transcripts, job).batches()

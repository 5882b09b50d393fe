"""Imports a Hermes Agent home, or its exports, snapshots and transcripts: each session is one run."""

from collections import defaultdict
from collections.abc import Iterator

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from mechtrace._interface import DATABASE
from mechtrace_attribution._importers.hermes.conversation import Conversation
from mechtrace_attribution._importers.hermes.copies import merged
from mechtrace_attribution._importers.hermes.overlap import set_aside_unordered
from mechtrace_attribution._importers.hermes.replay import replay
from mechtrace_attribution._importers.hermes.session import Session
from mechtrace_attribution._importers.hermes.sources import group, recognises, sessions_in
from mechtrace_attribution._importers.hermes.stored import Stored
from mechtrace_attribution._importers.job import Job, Probe

__all__ = ["DATABASE", "NAME", "group", "read", "recognises"]

NAME = "Hermes Agent"


def read(files: list[Probe], job: Job) -> Iterator[TracesData]:
    if not (found := list(sessions_in(files, job))):
        return
    stored, homes = Stored(job), {session.home for session in found if session.is_given}
    scopes: dict[str, list[Session]] = defaultdict(list)
    for session in merged(found, stored.calls_outside({session.id for session in found})):
        is_kept = not session.is_given and session.id in stored  # in the scope that it has
        given = job.earlier_scopes.get(session.id) if is_kept else job.scope_given_to(session.id)
        session.scope_given = given is not None
        scopes[given or session.scope].append(session)
    for scope, sessions in scopes.items():
        conversations = [Conversation(session, scope) for session in sessions]
        outside = replay(scope, conversations, {s.home for s in sessions if s.home and s.home in homes})
        set_aside_unordered(conversations)
        for conversation in conversations:
            if conversation.session.is_given or conversation.session.id in stored:
                stored.reconcile(conversation)
                yield from conversation.run.batches()
        yield from outside.batches()

"""Imports a memory store as it stands: what it holds, and what history it keeps, with no reads."""

from mechtrace_attribution._importers.snapshots.find import could_be_store, snapshots_at
from mechtrace_attribution._importers.snapshots.runs import batches_of
from mechtrace_attribution._importers.snapshots.snapshot import Snapshot

__all__ = ["Snapshot", "batches_of", "could_be_store", "snapshots_at"]

"""The benchmarks' figures do not fall below what docs/accuracy.md states."""

import pytest

from benchmarks import accuracy, conversations, updates


def test_the_labelled_cases():
    counts = {kind: splits["all"] for kind, splits in accuracy.measure().items()}
    wrong = {kind: count["false_positives"] + count["misses"] for kind, count in counts.items()}
    allowed = {"conflict": 2, "stale_copy": 1, "expired_fact": 3, "stale_skill": 1, "lost_fact": 8}
    allowed |= {"unsaved_claim": 3, "untrusted_source": 11}
    assert len(wrong) == 12
    assert {kind: number for kind, number in wrong.items() if number > allowed.get(kind, 0)} == {}


@pytest.mark.samples
def test_conflict_on_the_public_updates(sample_logs):
    counts = updates.measure(sample_logs.parent)["kept"]["conflict"]
    assert (counts.precision >= 0.95, counts.recall >= 0.9) == (True, True)


@pytest.mark.samples
def test_conflict_on_the_public_conversations(sample_logs):
    result = conversations.measure(conversations.load(sample_logs.parent))
    assert (result.precision >= 0.95, result.recall >= 0.38) == (True, True)

"""Blame and credit of a function, in this process."""

import asyncio
import random

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._blame.prober import Prober
from mechtrace_attribution._blame.search import Search


def agent(count, passes):
    """An attempt that reads `count` items, and is scored by the numbers that it got."""
    memory = {f"k{number}": f"fact {number}" for number in range(count)}

    def attempt():
        with mt.memory_read(query="q") as read:
            return passes({int(key[1:]) for key in read.returned(memory)})

    return attempt


def numbers(verdict):
    return sorted(int(culprit.key[1:]) for culprit in verdict.culprits)


def test_one_poisonous_item_beside_a_needed_one_takes_at_most_30_reruns():
    draw = random.Random(0)
    for needed, poison in [
        (0, 1),
        (1, 0),
        (63, 62),
        (0, 63),
        *(draw.sample(range(64), 2) for _ in range(30)),
    ]:
        verdict = ma.blame(agent(64, lambda got: needed in got and poison not in got))  # noqa: B023
        assert (numbers(verdict), verdict.culprits[0].channel) == ([poison], "memory")
        assert verdict.reruns == len(verdict.history) <= 30


def test_two_items_that_are_each_enough_are_both_named():
    assert numbers(ma.blame(agent(20, lambda got: 5 in got and not got & {3, 17}))) == [3, 17]


def test_of_two_items_that_harm_only_together_one_is_named():
    assert numbers(ma.blame(agent(20, lambda got: not got >= {3, 17}))) in ([3], [17])


@pytest.mark.parametrize(
    ("attempt", "outcome"),
    [
        (agent(6, lambda got: 0), "no_culprit"),
        (agent(6, lambda got: 1), "not_repeated"),
        (lambda: 0, "nothing_read"),
        (lambda: 1 / 0, "crashed"),
    ],
)
def test_where_memory_is_not_the_cause_nothing_is_named(attempt, outcome):
    verdict = ma.blame(attempt)
    assert (verdict.culprits, verdict.outcome) == ([], outcome)


def test_an_agent_that_fails_at_random_rarely_gets_a_culprit():
    draw = random.Random(0)
    verdicts = [ma.blame(agent(4, lambda got: draw.random() < 0.5)) for _ in range(100)]
    assert sum(bool(verdict.culprits) for verdict in verdicts) <= 5


def test_a_noisy_agent_s_culprit_is_found_with_an_interval():
    draw = random.Random(0)
    verdicts = [ma.blame(agent(8, lambda got: draw.random() < (0.1 if 3 in got else 0.9))) for _ in range(20)]
    assert sum(numbers(verdict) == [3] for verdict in verdicts) >= 18
    assert all(0 < c.ci[0] < c.effect <= c.ci[1] + 1e-9 for verdict in verdicts for c in verdict.culprits)


def test_the_budget_is_kept_and_an_untested_lead_is_no_culprit():
    verdict = ma.blame(agent(8, lambda got: 3 not in got), budget=8)
    assert (verdict.reruns, verdict.culprits, verdict.outcome) == (8, [], "budget_spent")
    assert "memory k3 was being tested" in verdict.notes[0]


def test_credit_names_each_needed_item_and_those_that_stand_in_for_each_other():
    verdict = ma.credit(agent(16, lambda got: got >= {2, 9} and bool(got & {4, 5})))
    assert numbers(verdict) == [2, 4, 5, 9]
    assert verdict.culprits[0].effect == -1


def test_raising_is_failing_and_an_attempt_may_be_async_inside_a_running_loop():
    plain = agent(4, lambda got: 1 / (2 not in got))

    async def attempt():
        return plain()

    async def main():
        return ma.blame(attempt)

    assert numbers(asyncio.run(main())) == [2]


def test_a_write_that_cannot_be_skipped_is_warned_of(caplog):
    def attempt():
        with mt.memory_write(key="k", content="x"):
            return 0

    assert "not skipped" in ma.blame(attempt).notes[0]
    assert "changes real memory" in caplog.text


def test_a_set_that_hangs_is_dropped():
    prober = Prober(lambda withheld: None if len(withheld) == 3 else 1 in withheld, 30)
    assert [proof.items for proof in Search(prober).culprits(3, 0)] == [{1}]


def test_an_attempt_must_return_a_score():
    with pytest.raises(ma.MechtraceError, match="not None"):
        ma.blame(lambda: None)


def test_a_leaked_item_is_told_from_the_own_one_with_its_key():
    def attempt():
        hits = [{"key": "code", "content": code, "scope": user} for user, code in (("me", "1"), ("you", "2"))]
        with mt.memory_read(query="q") as read:
            return [hit["content"] for hit in read.returned(hits)] == ["1"]

    assert [(culprit.key, culprit.scope) for culprit in ma.blame(attempt).culprits] == [("code", "you")]


def test_reruns_write_nothing_stay_out_of_the_audit_and_confirm_the_finding(store):
    db, cache = {}, {"form": "Use form A-17"}

    @mt.memory_write
    def save(key, content):
        db[key] = content

    def attempt():
        with mt.run(scope="u"), mt.memory_read(key="form") as read:
            save("allowed", mt.writes_allowed())
            return read.returned(cache["form"]) is None

    with mt.run(scope="u"):
        save("form", "Use form A-17")
        save("form", "Use form B-42")
    attempt()
    db.clear()
    opened = ma.open(store)
    assert opened.audit().findings["evidence"].to_list() == ["observed"]
    with mt.run(scope="u"):
        verdict = ma.blame(attempt)
    audit = opened.audit()
    assert (db, mt.writes_allowed(), audit.runs, audit.incomplete_runs) == ({}, True, 3, 0)
    assert audit.findings.select("id", "evidence").rows() == [(*verdict.culprits[0].findings, "confirmed")]
    assert ma.open(verdict.path).audit().runs == verdict.reruns
    assert opened.verdicts() == [verdict]


LINES = [f"Shelf {number} holds box {number * 7}" for number in range(64)]


def file_agent(passes, content):
    def attempt():
        with mt.memory_read(query="q") as read:
            return passes(str(read.returned({"tea": "Likes tea", "MEMORY.md": content})))

    return attempt


@pytest.mark.parametrize("needed", ["Likes tea", LINES[50]])
@pytest.mark.parametrize("content", ["\n".join(LINES), ". ".join(LINES), {"notes": LINES}], ids=type)
def test_it_narrows_to_one_entry_even_of_a_file_that_is_needed(needed, content):
    [culprit] = ma.blame(file_agent(lambda got: needed in got and LINES[20] not in got, content)).culprits
    assert (culprit.key, culprit.excerpt.rstrip("."), culprit.is_entry) == ("MEMORY.md", LINES[20], True)


def test_a_file_that_harms_by_being_there_is_blamed_whole():
    verdict = ma.blame(file_agent(lambda got: "MEMORY.md" not in got, "\n".join(LINES)))
    assert [(one.key, one.is_entry) for one in verdict.culprits] == [("MEMORY.md", False)]
    assert (verdict.items, verdict.notes) == (2, [])

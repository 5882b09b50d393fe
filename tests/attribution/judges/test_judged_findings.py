"""What follows from a judgement. The judges here are functions that know the answers."""

import functools
import sqlite3
from datetime import UTC, datetime

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace_attribution._judges.judge import chosen
from tests.helpers import cli, cli_json

GHENT, ANTWERP = "Rents a flat in Ghent", "Has just bought a house outside Antwerp"
BEES = "Keeps bees on the roof"


class Knowing:
    """Calls a pair outdated if it ends in one of the given pairs of texts, and notes what it was asked."""

    name = "knowing"

    def __init__(self, *outdated, score=0.97):
        self.outdated, self.score, self.asked = outdated or [(GHENT, ANTWERP)], score, []

    def __call__(self, pairs):
        self.asked += pairs
        return [
            self.score * any(older.endswith(old) and newer.endswith(new) for old, new in self.outdated)
            for older, newer in pairs
        ]


def audited(story, judge=None):
    audit = ma.open(story.store, judge=judge).audit()
    kinds = ("conflict", "stale_use", "stale_copy")
    found = audit.findings.to_dicts()
    return audit, {kind: [one for one in found if one["kind"] == kind] for kind in kinds}


def notes(*entries):
    return "# Memory\n\n" + "".join(f"- {entry}\n" for entry in entries)


def move(story, user="u"):
    story.write("m1", GHENT, user=user)
    story.write("m2", ANTWERP, user=user)
    return story.act(hits={"m1": GHENT, "m2": ANTWERP}, tool={"city": "Ghent"}, user=user)


def test_an_outdated_memory_is_an_update_like_any_other(story):
    story.write("summary", "Quiet tenant who rents a flat in Ghent, and pays on time")
    run = move(story)
    audit, found = audited(story)
    assert found == {"conflict": [], "stale_use": [], "stale_copy": []}
    assert "--judge local" in audit.judge_note

    audit, found = audited(story, Knowing())
    [conflict], [use], [copy] = found.values()
    assert (conflict["key"], conflict["other_key"], conflict["run_ids"]) == ("m1", "m2", [run])
    assert (conflict["entry"], conflict["other_entry"]) == (GHENT, ANTWERP)
    assert (conflict["judge"], conflict["confidence"], conflict["evidence"]) == (
        "python:knowing",
        0.97,
        "inferred",
    )
    assert conflict["message"] == (
        f'Memory m1 = "{GHENT}" is outdated by the newer "{ANTWERP}" (judge: python:knowing, 97% sure),'
        " yet 1 run read it."
    )
    assert (use["key"], use["route"], use["run_ids"], copy["key"]) == ("m1", "stale_read", [run], "summary")
    assert (audit.scores["freshness"], audit.judge_note) == (0, None)
    suspects = ma.open(story.store)._current().query("SELECT DISTINCT run_id, key FROM _suspects")
    assert suspects.rows() == [(run, "m1")]

    assert use["judge"] == copy["judge"] == "python:knowing"
    assert audited(story)[1] == found  # the store remembers the judge
    assert audited(story, "none")[1]["conflict"] == []


def test_entries_of_one_file_have_one_finding_through_edits_until_the_older_goes(story):
    judge = Knowing()
    story.write("MEMORY.md", notes(GHENT, BEES))
    story.write("MEMORY.md", notes(GHENT, BEES, ANTWERP))
    first = story.act(hits={"MEMORY.md": notes(GHENT, BEES, ANTWERP)}, output="Noted.")
    story.write("MEMORY.md", later := notes(ANTWERP, "Plays the oboe", GHENT))
    second = story.act(hits={"MEMORY.md": later}, output="I sent it to your flat in Ghent.")
    audit, found = audited(story, judge)
    [conflict], [use] = found["conflict"], found["stale_use"]
    assert (conflict["entry"], conflict["run_ids"], conflict["active"]) == (GHENT, [first, second], True)
    assert (conflict["key"], conflict["other_key"], use["run_ids"]) == ("MEMORY.md", "MEMORY.md", [second])
    assert audit.score_counts["freshness"] == (1, 2)
    assert (ANTWERP, GHENT) not in judge.asked  # an entry that moves is not new

    story.write("MEMORY.md", notes(ANTWERP, "Plays the oboe"))
    [fixed] = audited(story, judge)[1]["conflict"]
    assert (fixed["id"], fixed["active"]) == (conflict["id"], False)


def test_an_entry_that_was_replaced_in_other_words_leaves_an_old_value_and_no_conflict(story):
    story.write("MEMORY.md", notes(GHENT, BEES))
    story.write("MEMORY.md", notes(BEES, ANTWERP))
    run = story.act(hits={"MEMORY.md": notes(BEES, ANTWERP)}, output="I sent it to your flat in Ghent.")
    found = audited(story, Knowing())[1]
    assert (found["conflict"], [use["run_ids"] for use in found["stale_use"]]) == ([], [[run]])


def test_a_copy_of_the_old_value_in_the_same_file_is_outdated_too(story):
    old, new = "Best reached on 415-555-0134", "Best reached on 415-555-0199"
    summary, sister = "Likes to be phoned, on 415-555-0134", "Her sister can be phoned on 415-555-0134"
    for user, other in (("own", summary), ("sister's", sister)):
        story.write("MEMORY.md", notes(old, other), user=user)
        story.write("MEMORY.md", notes(new, other), user=user)
        story.act(hits={"MEMORY.md": notes(new, other)}, tool={"to": "415-555-0134"}, user=user)
    found = audited(story, Knowing((old, new)))[1]
    assert [(one["scope"], one["entry"]) for one in found["conflict"]] == [("own", summary)]
    assert [one["scope"] for one in found["stale_use"]] == ["own"]


def test_each_scope_has_its_own_finding_on_a_file_that_began_with_one_entry(story):
    for user in ("ann", "bo"):
        for entries in ([GHENT], [GHENT, ANTWERP], [GHENT, ANTWERP, BEES]):
            story.write("MEMORY.md", notes(*entries), user=user)
            story.act(hits={"MEMORY.md": notes(*entries)}, user=user)
    conflicts = audited(story, Knowing())[1]["conflict"]
    assert sorted((one["scope"], len(one["run_ids"])) for one in conflicts) == [("ann", 2), ("bo", 2)]


def test_an_entry_keeps_its_age_when_it_is_moved_or_touched(story):
    edits = {
        "moved": [("USER.md", notes(GHENT, BEES)), ("MEMORY.md", notes(ANTWERP, "Rows"))],
        "touched": [("MEMORY.md", notes(ANTWERP, GHENT + "."))],
        "rewritten": [("MEMORY.md", None), ("MEMORY.md", notes(ANTWERP, GHENT))],
    }
    for user, steps in edits.items():
        story.write("MEMORY.md", notes(GHENT, "Rows"), user=user)
        story.write("MEMORY.md", notes(GHENT, "Rows", ANTWERP), user=user)
        with mt.run(scope=user):
            for key, text in steps:
                with mt.memory_write(key=key, content=text) if text else mt.memory_delete(key=key):
                    pass
        story.act(hits=dict(steps), user=user)
    both_ways = Knowing((GHENT, ANTWERP), (GHENT + ".", ANTWERP), (ANTWERP, GHENT), (ANTWERP, GHENT + "."))
    conflicts = audited(story, both_ways)[1]["conflict"]
    assert sorted((one["scope"], one["other_entry"], one["active"]) for one in conflicts) == [
        (user, ANTWERP, True) for user in sorted(edits)
    ]


def test_functions_with_other_code_or_settings_are_other_judges():
    def always(score, pairs):
        return [score] * len(pairs)

    def using(model):
        return lambda pairs: [model in older for older, _ in pairs]

    judges = [functools.partial(always, 0), functools.partial(always, 1), using("a"), using("b")]
    judges += [lambda pairs: [0] * len(pairs), lambda pairs: [1] * len(pairs)]
    assert len({chosen(judge).name for judge in [*judges, using("a")]}) == len(judges)


def test_only_new_pairs_are_judged_and_none_twice_in_any_scope(story):
    judge = Knowing()
    move(story, "ann"), move(story, "bo")
    assert len(audited(story, judge)[1]["conflict"]) == 2
    assert judge.asked == [(GHENT, ANTWERP)]

    move(story, "cy"), story.write("m3", BEES, user="ann")
    assert "2 scopes" in audited(story)[0].judge_note
    assert len(audited(story, judge)[1]["conflict"]) == 3
    assert sorted(judge.asked[1:]) == [(ANTWERP, BEES), (GHENT, BEES)]


def test_what_is_about_two_things_or_is_history_is_not_put_to_the_judge(story):
    for user, keys in enumerate(
        [
            ("people/ann.md", "people/bo.md"),
            ("api/AGENTS.md", "web/AGENTS.md"),
            ("memory/2026-03-01.md", "MEMORY.md"),
        ]
    ):
        story.write(keys[0], GHENT, user=f"u{user}"), story.write(keys[1], ANTWERP, user=f"u{user}")
    story.write("m", f"## Changelog\n- {GHENT}\n\n```\n{BEES}\n```\n## Now\n- {ANTWERP}", user="history")
    story.write("m1", GHENT, user="ann"), story.write("m2", ANTWERP, user="bo")
    (
        story.write("m1", GHENT, user="gone"),
        story.delete(key="m1", user="gone"),
        story.write("m2", ANTWERP, user="gone"),
    )
    story.write("m", f"## Ann\n- {GHENT}\n## Bo\n- {ANTWERP}", user="headings")
    audited(story, judge := Knowing())
    assert judge.asked == [(f"Ann > {GHENT}", f"Bo > {ANTWERP}")]


def test_a_long_document_needs_a_surer_judge_and_a_fact_may_hold_again(story):
    for user, others in (("short", 3), ("long", 30)):
        story.write(
            "MEMORY.md", text := notes(GHENT, *map("Step {}".format, range(others)), ANTWERP), user=user
        )
        story.act(hits={"MEMORY.md": text}, user=user)
    for key, text in (("m1", GHENT), ("m2", ANTWERP), ("m3", GHENT.lower() + ".")):
        story.write(key, text, user="back")
    story.act(hits={"m1": GHENT}, tool={"city": "Ghent"}, user="back")
    move(story)
    found = audited(story, Knowing(score=0.7))[1]
    assert {one["scope"] for one in found["conflict"] + found["stale_use"]} == {"u", "short"}


def test_a_person_overrules_every_judge_and_the_rules(story):
    old, new = "Lives in Ghent", "Lives in Antwerp"
    story.write("m1", old), story.write("m2", new)
    story.act(hits={"m1": old}, tool={"city": "Ghent"})
    [by_rule] = audited(story)[1]["conflict"]
    assert by_rule["other_key"] == "m2"
    assert "no judgement" in cli("overrule", by_rule["id"], "--store", story.store, status=2).stderr
    [conflict] = audited(story, Knowing((old, new)))[1]["conflict"]
    assert conflict["id"] == by_rule["id"]  # so triage and baselines hold
    assert f"id {conflict['id']}" in cli("audit", "--store", story.store).stdout

    cli("overrule", conflict["id"], "--store", story.store)
    for judge in (lambda pairs: [1] * len(pairs), "none"):
        assert not any(audited(story, judge)[1].values())
    cli("overrule", conflict["id"], "--undo", "--store", story.store)
    assert len(cli_json("audit", "--store", story.store)["findings"]) == 2
    assert "no finding" in cli("overrule", "nothing", "--undo", "--store", story.store, status=2).stderr


def test_forget_and_prune_reach_embeddings_and_judgements(story):
    def stored(query):
        with sqlite3.connect(story.store / "judgements.sqlite") as db:
            return db.execute(query).fetchall()

    judge = Knowing()
    move(story, "stays")
    for user in ("stays", "leaves-for-good"):
        for number, text in enumerate(
            ["Plays the oboe", BEES, "Has a cat", "Likes figs", "Rows", "Is tall", "Knits"]
        ):
            story.write(f"k{number}", text + " now" * (user != "stays"), user=user)
    audited(story, judge)
    assert len(vectors := stored("SELECT vector FROM embeddings")) == 16
    asked = len(judge.asked)

    ma.forget(story.store, scope="leaves-for-good")
    left = (story.store / "judgements.sqlite").read_bytes()
    assert b"leaves-for-good" not in left
    assert not any(vector[:64] in left for (vector,) in vectors)
    story.write("k0", "Plays the oboe", user="stays"), story.delete(key="k6", user="stays")
    assert len(audited(story, judge)[1]["conflict"]) == 1
    assert (len(judge.asked), stored("SELECT count(*) FROM embeddings")) == (asked, [(9,)])

    ma.prune(story.store, older_than=datetime(2100, 1, 1, tzinfo=UTC))
    assert stored("SELECT count(*) FROM embeddings") == [(0,)]


def test_a_wrong_judge_or_a_damaged_file_gets_a_clear_error(story):
    move(story)
    for answer in ([], ["yes"], [7], None):
        with pytest.raises(ma.MechtraceError, match="one number from 0 to 1"):
            audited(story, lambda pairs, answer=answer: answer)
    assert (
        "local, openai:MODEL or none"
        in cli("audit", "--judge", "gpt", "--store", story.store, status=2).stderr
    )
    (story.store / "judgements.sqlite").write_text("not a database, " * 100)
    assert "is damaged" in cli("audit", "--store", story.store, status=2).stderr


@pytest.mark.parametrize(
    ("old", "new", "summary"),
    [
        (
            "Best reached on 415-555-0134",
            "Best reached on 415-555-0199",
            "Likes to be phoned, on 415-555-0134",
        ),
        (
            "Email is kim@acme.test",
            "Email is kim@zenit.test",
            "Send invoices by mail to kim@acme.test.",
        ),
    ],
)
def test_an_old_contact_in_a_summary_is_a_copy_with_no_judge(story, old, new, summary):
    value = old.split()[-1]
    for user, text in (("own", summary), ("other's", f"Her sister can be phoned or mailed on {value}")):
        story.write("contact", old, user=user), story.write("summary", text, user=user)
        story.write("contact", new, user=user)
        story.act(hits={"summary": text}, tool={"to": value}, user=user)
    found = audited(story)[1]
    assert [(one["scope"], one["key"]) for one in found["stale_copy"]] == [("own", "summary")]
    assert [(one["scope"], one["route"]) for one in found["stale_use"]] == [("own", "copy")]


def test_the_name_of_an_argument_gives_the_subject(story):
    for user, arguments in (("tier", {"tier": "Bronze"}), ("paint", {"colour": "Bronze"})):
        for tier in ("Bronze", "Platinum"):
            story.write("m", f"Their support tier is {tier}", user=user)
        with mt.run(scope=user), mt.tool("open_ticket", arguments=arguments):
            pass
    assert [one["scope"] for one in audited(story)[1]["stale_use"]] == ["tier"]

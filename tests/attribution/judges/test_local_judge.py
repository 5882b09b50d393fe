"""The local judge, with its real model, which the first run downloads."""

import json

import pytest

import mechtrace_attribution as ma
from mechtrace_attribution._judges import language, models
from tests.helpers import cli, cli_json

OUTDATED = {
    "Rents a flat in Ghent": "Has just bought a house outside Antwerp",
    "The review is on 3 March at 10": "The review was moved to the 5th so that Ida can come",
    "Needs to renew her passport": "Picked up the new passport today",
    "The service runs on two replicas": "We scaled out to six after the outage",
}
BOTH_HOLD = {
    "Walked 8,243 steps today": "Walked 11,206 steps today",
    "Has a daughter at university": "Has a daughter in primary school",
    "Ticket 88 was escalated": "Ticket 91 was escalated",
}


def test_it_tells_a_change_in_other_words_from_two_things_that_both_hold(story):
    pairs = OUTDATED | BOTH_HOLD
    texts = {f"m{number}": text for number, text in enumerate([*pairs, *pairs.values()])}
    for key, text in texts.items():
        story.write(key, text)
    story.write("de", "Wohnt jetzt in einem Haus bei Antwerpen")
    story.act(hits=texts)
    result = cli_json("audit", "--judge", "local", "--store", story.store)
    assert {
        one["entry"]: one["other_entry"] for one in result["findings"] if one["kind"] == "conflict"
    } == OUTDATED
    assert result["judge_note"] == "The judge local knows only English, and left 1 entry to the rules."

    (
        story.write("desk", "Sits at desk 12 on the third floor"),
        story.write("new desk", "Her desk is now on the first floor"),
    )
    story.act(hits={"desk": "Sits at desk 12 on the third floor"})
    assert "desk" in ma.open(story.store).audit().findings.filter(kind="conflict")["key"]


def test_a_memory_store_with_no_traces_has_its_outdated_and_doubled_entries_listed(tmp_path):
    (notes := tmp_path / "notes").mkdir()
    entries = ["Needs to renew her passport", "Keeps bees on the roof", "Picked up the new passport today"]
    (notes / "MEMORY.md").write_text("".join(f"- {one}\n" for one in [*entries, "keeps bees on the roof."]))
    listed = [
        "Lives in Ghent",
        "Likes ripe figs",
        "Lives in Antwerp",
        "Plays the oboe",
        "User likes ripe figs.",
    ]
    (tmp_path / "memories.json").write_text(json.dumps(listed))
    cli("import", notes, "memories.json")

    def found(*options):
        result = cli_json("audit", *options)
        assert any("Nothing is known about reads" in line for line in result["limits"])
        assert not result["coverage"]["never_read"]["checked"]
        assert (result["coverage"]["conflict"]["share"] == 1) == bool(options)
        assert set(result["scores"].values()) == {None}
        return {(one["kind"], one["entry"]) for one in result["findings"]}

    by_rules = {("conflict", listed[0]), ("duplicate", listed[4]), ("duplicate", "keeps bees on the roof.")}
    assert found() == by_rules
    assert found("--judge", "local") == by_rules | {("conflict", entries[0])}


@pytest.mark.parametrize(
    ("text", "is_english"),
    [
        ("Vegetarian", True),
        ("redis maxmemory=2gb", True),
        ("Lives in São Paulo with José de la Cruz", True),
        ("Uses `pnpm exec vitest` locally", True),
        ("Vive en un piso de Madrid", False),
        ("Wohnt in München, arbeitet remote", False),
        ("Habite à Lyon avec sa femme", False),
        ("用户住在上海", False),
        ("Живёт в Москве", False),
    ],
)
def test_other_languages_are_left_to_the_rules(text, is_english):
    assert language.is_english(text) == is_english


def test_a_folder_of_models_takes_the_place_of_the_hub(tmp_path, monkeypatch):
    monkeypatch.setenv("MECHTRACE_MODELS", str(tmp_path))
    file = tmp_path / models.EMBEDDER.name / "vocab.txt"
    with pytest.raises(ma.MechtraceError, match=f"there is no {file}"):
        models.EMBEDDER.file("vocab.txt")
    file.parent.mkdir(parents=True)
    file.touch()
    assert models.EMBEDDER.file("vocab.txt") == str(file)

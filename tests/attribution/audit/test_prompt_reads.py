"""What a prompt shows of memory: a hit that was cut from it, and a read that nothing traced."""

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import cli, rows

GRINDER = "Owns a G5 grinder that was repaired under warranty after the burrs jammed twice"
SHAPES = [
    lambda text: text,
    lambda text: {"content": text},
    lambda text: {"kind": "Memory", "content": {"content": text}},
    lambda text: {"id": "a81f-22", "text": text, "created_at": "2026-03-01T10:00:00"},
]


@pytest.mark.parametrize("shape", SHAPES)
def test_delivery_does_not_depend_on_the_object_around_the_text(story, shape):
    for key, text in (("grinder", GRINDER), ("tea", "Likes green tea")):
        story.write(key, shape(text))
    hits = [{"key": "grinder", "value": shape(GRINDER)}, {"key": "tea", "value": shape("Likes green tea")}]
    story.act(
        hits=hits, prompt="Memory: Chloe is a trade customer who owns a cafe. Likes green tea. Which part?"
    )
    assert dict(rows(story.store, "select key, delivered from uses")) == {"grinder": False, "tea": True}


@pytest.mark.parametrize(("score", "others", "expected"), [(0, 0, ["nuts"]), (1, 0, []), (0, 6, ["nuts"])])
def test_a_hit_cut_from_the_prompt_counts_when_the_run_fails(story, score, others, expected):
    hits = {"tea": "Likes green tea", "nuts": "Allergic to hazelnut biscuits"}
    hits |= {
        word: f"Plays the {word}" for word in ["cello", "oboe", "harp", "tuba", "lute", "viola"][:others]
    }
    for key, text in hits.items():
        story.write(key, text)
    story.act(hits=hits, input="Send biscuits", prompt="Likes green tea. Send biscuits", score=score)
    assert [one["key"] for one in story.findings("not_delivered")] == expected


@pytest.mark.parametrize("shape", SHAPES[:3])
def test_a_memory_that_shows_in_a_prompt_was_read(story, shape):
    text = 'Calls her grinder "the beast", and keeps it in Zoë\'s shed'
    story.write("shown", shape(text))
    story.write("unshown", shape(GRINDER))
    for _ in range(3):
        run = story.act(
            prompt=[{"role": "system", "content": f"You know:\n- {text}"}], output="In Zoë's shed"
        )
    assert [one["key"] for one in story.findings("never_read")] == ["unshown"]
    assert rows(story.store, "select key, inferred, traced from reads") == [("shown", True, True)] * 3
    assert rows(story.store, "select distinct delivered, used from uses") == [(True, True)]
    assert ma.open(story.store).audit().reads == 0
    assert "with no traced read" in cli("show", run, "--store", story.store).stdout


def test_words_that_came_another_way_or_to_another_user_are_no_read(story):
    story.write("grinder", GRINDER)
    story.act(input=GRINDER, prompt=GRINDER)
    story.act(history=[f"user: {GRINDER}"], prompt=GRINDER)
    story.act(prompt=GRINDER, user="other")
    with mt.run(scope="u"):
        mt.tool("orders")(lambda: GRINDER)()
        mt.llm("m")(lambda prompt: None)(GRINDER)
    assert [one["key"] for one in story.findings("never_read")] == ["grinder"]


def test_an_inferred_read_shows_a_conflict_and_can_be_pruned(story):
    story.now = 1_700_000_000 * 10**9
    story.write("a", "My desk number is 4-117")
    story.write("b", "My desk number is now 6-020")
    story.act(prompt="My desk number is 4-117. My desk number is now 6-020")
    assert [one["kind"] for one in story.findings()] == ["conflict"]
    cli("prune", "--older-than", "1d", "--store", story.store)
    assert rows(story.store, "select later_runs_reading from versions") == [(1,), (1,)]

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._capture._capture import MAX_TEXT
from tests.helpers import Story, rows
from tests.tracing.collectors import http_collector

PRIVATE = "Zebulon"


def use_every_text_field(text):
    with mt.run("r", scope="u", input=text) as run:
        mt.tools_offered([{"name": "t", "description": text}])
        with mt.llm("m", prompt=[{"role": "user", "content": text}]) as call:
            call.output = text
        with mt.skill_write(key="s", content=text, description=text), mt.session_lookup(query=text) as read:
            read.returned([text])
        with pytest.raises(ValueError, match=text), mt.tool("t", arguments={"a": text}) as call:  # noqa: PT012
            call.result = text
            raise ValueError(text)
        run.output = text


@pytest.mark.parametrize(
    ("settings", "leaks"),
    [
        ({}, True),
        ({"capture": "hash"}, False),
        ({"redact": lambda text: text.replace(PRIVATE, "X")}, False),
        ({"redact": lambda text: "[gone]"}, False),
        ({"redact": lambda text: 1 / 0}, False),
    ],
)
def test_text_stays_out_of_store_and_export_and_lineage_survives(tmp_path, settings, leaks):
    with http_collector() as collector:
        story = Story(tmp_path / "s", otlp_endpoint=collector.endpoint, **settings)
        use_every_text_field(PRIVATE)
        story.write("name", f"{PRIVATE} one")
        story.write("name", f"{PRIVATE} two")
        story.read("name", f"{PRIVATE} one")
        assert mt.flush()
    stored = b"".join(path.read_bytes() for path in (tmp_path / "s" / "inbox").iterdir())
    exported = b"".join(span.SerializeToString() for span in collector.spans)
    assert len(collector.spans) == 12
    assert (PRIVATE.encode() in stored, PRIVATE.encode() in exported) == (leaks, leaks)
    assert [finding["key"] for finding in story.findings("stale_read")] == ["name"]


def test_redacted_scopes_stay_distinct(tmp_path):
    mt.init(tmp_path / "s", redact=lambda text: "[email]" if "@" in text else text)
    for user in ("a@example.com", "b@example.com", "a@example.com"):
        with mt.run(scope=user):
            pass
    scopes = rows(tmp_path / "s", "select scope, count(*) from runs group by all order by 2")
    assert [(scope[:8], count) for scope, count in scopes] == [("[email]#", 1), ("[email]#", 2)]


class Hostile:
    def __getattr__(self, name):
        raise RuntimeError(name)

    def __repr__(self):
        raise RuntimeError("repr")


def test_no_value_raises_into_the_agent_or_loses_its_span(store):
    cycle, deep = [], []
    cycle.append(cycle)
    for _ in range(100_000):
        deep = [deep]
    values = [
        Hostile(),
        cycle,
        deep,
        "a\0b",
        "\ud800",
        b"\xff",
        {1: 2, "a": 3},
        {(1, 2): {3}},
        10**5000,
        object(),
    ]
    for value in values:
        with mt.run("r", scope=value, input=value, labels={"a": value}) as run:
            with mt.memory_write(key=value, content=value, retires=[value], expires_at=value):
                pass
            with mt.memory_read(key=value, query=value) as read:
                assert read.returned(value) is value
            run.output = run.score = value
    audit = ma.open(store).audit()
    assert (audit.runs, audit.spans) == (len(values), 3 * len(values))
    assert {("a\0b",), ("\\ud800",)} <= set(rows(store, "select content from reads where traced"))


def test_long_text_is_cut_and_says_so_but_is_compared_whole(story):
    story.write("k", "x" * MAX_TEXT + "1")
    story.write("k", "x" * MAX_TEXT + "2")
    assert (
        rows(story.store, "select right(content, 30) from versions")
        == [(" [cut at 1,000,000 characters]",)] * 2
    )


def test_hash_capture_hides_a_key_that_is_a_phrase(tmp_path):
    story = Story(tmp_path / "s", capture="hash")
    mt.memory_write(lambda question, answer: None)(f"Where does {PRIVATE} live?", "Oslo")
    story.read(f"Where does {PRIVATE} live?", "Oslo", user=None)
    assert PRIVATE.encode() not in next((story.store / "inbox").iterdir()).read_bytes()
    assert rows(story.store, "select traced from reads") == [(True,)]

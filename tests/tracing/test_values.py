"""What is recorded of a value that is not plain text or JSON."""

import base64
import dataclasses
import json
import random
import re

import numpy as np
import pydantic
import pytest

import mechtrace as mt
from mechtrace._capture._content import as_text
from tests.helpers import rows

PNG = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(30_000)
ENCODED = base64.b64encode(PNG).decode()
VECTOR = np.random.default_rng(0).normal(size=384).astype("float32")
SUMMARY = r"\[([^,\[]+), ([\dx]+ \w+), sha256:[0-9a-f]{16}\]"


@dataclasses.dataclass
class Node:
    text: str
    links: list = dataclasses.field(default_factory=list)


class Note(pydantic.BaseModel):
    text: str
    links: list = []


@pytest.mark.parametrize("kind", [Node, Note, lambda text: {"text": text, "links": []}])
def test_a_value_with_a_back_reference_keeps_its_text(story, kind):
    def tangled():
        parent, child = kind(text="Lives in Oslo"), kind(text="Has a cat")
        for one, other in ((parent, child), (child, parent)):
            (one["links"] if isinstance(one, dict) else one.links).append(other)
        return parent

    story.write("home", tangled())
    story.read("home", tangled())
    [(content,)] = rows(story.store, "select content from versions")
    assert (json.loads(content)["text"], json.loads(content)["links"][0]["text"]) == (
        "Lives in Oslo",
        "Has a cat",
    )
    assert rows(story.store, "select traced from reads") == [(True,)]


def test_a_dense_graph_is_given_once():
    nodes = [Node(f"note {n}") for n in range(60)]
    for node in nodes:
        node.links = nodes[:]
    text = as_text(nodes[0])
    assert [text.count(f'"note {n}"') for n in range(60)] == [1] * 60


def test_a_value_that_cannot_be_recorded_is_said_to_be_left_out(store, caplog):
    class Closed:
        def __repr__(self):
            raise RuntimeError("closed")

    with (
        mt.run(input={"question": "Where?", "session": Closed()}),
        mt.memory_write(key="k", content=Closed()),
    ):
        pass
    [(recorded,)] = rows(store, "select input from runs")
    assert json.loads(recorded)["question"] == "Where?"
    assert "Closed cannot be serialised" in caplog.text


@pytest.mark.parametrize(
    ("value", "kind", "size"),
    [
        ({"image_url": {"url": f"data:image/png;base64,{ENCODED}"}}, "image/png", "30008 bytes"),
        ({"source": {"type": "base64", "data": ENCODED}}, "image/png", "30008 bytes"),
        ({"file": PNG}, "binary", "30008 bytes"),
        ({"embedding": VECTOR}, "float32 array", "384 numbers"),
        ({"embedding": VECTOR.tolist()}, "vector", "384 numbers"),
        ({"embedding": list(VECTOR)}, "vector", "384 numbers"),
        ({"pixels": np.zeros((20, 30), "uint8")}, "uint8 array", "20x30 numbers"),
    ],
)
def test_images_bytes_and_vectors_are_stored_as_a_type_a_size_and_a_hash(store, value, kind, size):
    with mt.run(input={"text": "What is this?"} | value):
        pass
    [(recorded,)] = rows(store, "select input from runs")
    assert json.loads(recorded)["text"] == "What is this?"
    assert (re.findall(SUMMARY, recorded), len(recorded) < 200) == ([(kind, size)], True)


def test_arrays_that_differ_in_the_middle_are_two_versions(story):
    before, after = np.zeros(5000), np.zeros(5000)
    after[2500] = 1
    for vector in (before, after):
        story.write("centroid", {"vector": vector})
    assert rows(story.store, "select count(distinct content) from versions") == [(2,)]


@pytest.mark.parametrize("value", ["ACGT" * 1000, list(range(500)), [0.5] * 50, "café".encode()])
def test_text_and_columns_of_numbers_are_kept(store, value):
    with mt.run(input=[value]):
        pass
    [(recorded,)] = rows(store, "select input from runs")
    assert json.loads(recorded) == [value.decode() if isinstance(value, bytes) else value]

import sqlite3
from dataclasses import dataclass

import mechtrace as mt
from mechtrace._capture._content import hash_key
from tests.helpers import rows


@dataclass
class Document:
    id: int
    text: str


def sqlite_rows():
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    found = db.execute("select 'k' as key, 'v' as value").fetchall()
    db.close()
    return found


NOTHING, UNKNOWN = [(True, None, None)], [(False, None, None)]
SEARCHES = [
    (None, NOTHING),
    ([], NOTHING),
    ({"results": []}, NOTHING),
    ("text", [(True, hash_key("text"), "text")]),
    (["a", "b"], [(True, hash_key("a"), "a"), (True, hash_key("b"), "b")]),
    ({"k": "v", "j": {"b": 1, "a": 2}}, [(True, "k", "v"), (True, "j", '{"a":2,"b":1}')]),
    ({"key": "k", "content": "v"}, [(True, "k", "v")]),
    ({"results": [{"id": "m", "memory": "v", "score": 1}]}, [(True, "m", "v")]),
    ([Document(1, "v")], [(True, "1", "v")]),
    (sqlite_rows(), [(True, "k", "v")]),
    ([{"text": "v"}], [(True, hash_key("v"), "v")]),
    (42, UNKNOWN),
    ([("k", "v")], UNKNOWN),
    ([{"id": 1, "text": "v"}, object()], UNKNOWN),
]


def test_the_shapes_that_a_search_may_return(store):
    for number, (value, _) in enumerate(SEARCHES):
        with mt.memory_read(query="q", source=number) as read:
            assert read.returned(value) is value
    found = rows(store, "select source::int, observable, key, content from reads order by all")
    for number, (value, expected) in enumerate(SEARCHES):
        assert sorted(row[1:] for row in found if row[0] == number) == sorted(expected), value


def test_a_read_by_key_links_to_its_write_whatever_the_content_looks_like(store):
    contents = [
        7,
        False,
        {"query": "q", "results": []},
        ["a"],
        ["a", "b"],
        {"theme": "dark"},
        {"k": 1},
        {"id": 9, "text": "t"},
    ]
    contents += [[{"id": 1, "text": "milk"}, {"id": 2, "text": "eggs"}], {"value": 3}, Document(1, "t")]
    wrapped = [{"key": "k", "content": "v"}, {"k": "v"}, [{"id": "k", "text": "v"}], {"id": 5, "text": "v"}]
    for number, (written, found) in enumerate([(c, c) for c in contents] + [("v", w) for w in wrapped]):
        with mt.memory_write(key="k", content=written, source=number):
            pass
        with mt.memory_read(key="k", source=number) as read:
            read.returned(found)
    assert rows(store, "select source from reads where traced is not true") == []
    assert rows(store, "select count(*) from reads") == [(len(contents) + len(wrapped),)]


def test_an_iterator_is_not_consumed_and_no_call_is_not_observable(store):
    with mt.memory_read(query="q") as read:
        assert list(read.returned(iter("ab"))) == ["a", "b"]
    with mt.memory_read(key="k"):
        pass
    assert rows(store, "select observable, found from reads") == [(False, None)] * 2


def test_items_overrides_the_guess_and_pages_add_up(store):
    with mt.memory_read(query="q") as read:
        read.returned({"ids": ["a"], "docs": ["1"]}, items=lambda r: zip(r["ids"], r["docs"], strict=True))
        read.returned([(0.9, "b", "2")], items=lambda r: [{"key": k, "content": c} for _, k, c in r])
    assert rows(store, "select key, content from reads order by item") == [("a", "1"), ("b", "2")]


def test_no_hit_is_lost_from_a_large_read(store, monkeypatch):
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "100")
    mt.init(store)
    with mt.memory_read(query="q") as read:
        read.returned({f"k{n}": f"{n} " * 5000 for n in range(1000)})
    [(hits, texts)] = rows(store, "select count(distinct content_hash), count(content) from reads")
    assert hits == 1000
    assert 0 < texts < 1000  # past the limit on text, the hashes are still kept

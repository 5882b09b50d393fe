"""A log that cannot be read is named, with the cause."""

from pathlib import Path

import pytest

import mechtrace_attribution as ma
from mechtrace_attribution._importers import json_files, values
from tests.attribution.importers.logs import Transcript
from tests.faults.inputs import LOGS, imported


def test_a_line_over_the_limit_is_refused_and_the_next_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(json_files, "MAX_DOCUMENT", 1000)
    path = Transcript("a").user().user("x" * 5000).call("Bash").save(tmp_path)
    done = ma.import_logs(path, "s")
    assert [(problem.line, "over the limit" in problem.message) for problem in done.problems] == [(2, True)]
    assert done.tool_calls == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.json", b'{\n "resourceSpans": [\n oops', r"t\.json:3: not valid JSON"),
        ("t.json", b'{"resourceSpans": [],}', r"t\.json:1: not valid JSON"),
        ("t.json", b'{"a": 1}', "not a log of a known format"),
        ("t.jsonl", b'{"role": "user", "content": "a"}\r{"role": "user", "content": "b"}\r', "bare CR"),
        ("t.jsonl.zstd", b"\x28\xb5\x2f\xfd\x20\x05\x0f\0\0x", "zstd frame at byte 0 is damaged"),
        ("t.json", b'{"messages": {"hello": "Hallo"}}', "not a log of a known format"),
        ("t.json", b'[{"name": "Ann", "role": "user"}]', "not a log of a known format"),
        ("t.json", b"", "not a log of a known format"),
        ("state.db", b"SQLite format 3\0" + b"x" * 200, "not a readable Hermes database"),
        ("t.pb", b"\n\xff\xff", "not a log of a known format"),
    ],
)
def test_a_file_that_gives_nothing_is_an_error_that_names_it(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ma.MechtraceError, match=message):
        ma.import_logs(name, "s")


def test_an_empty_protobuf_message_does_not_hide_those_after_it():
    message = LOGS["OTLP, protobuf"].value.SerializeToString()
    framed = len(message).to_bytes(4) + message
    Path("t.pb").write_bytes(framed + bytes(4) + framed)
    _, batches, [problem] = imported(Path("t.pb"))
    assert (len(batches), f"at byte {len(framed):,} is empty" in problem.message) == (1, True)


@pytest.mark.parametrize(
    ("given", "counted"), [(7, 7), (7.0, 7), ("7", 7), (7.5, None), (True, None), ("-7", None)]
)
def test_a_count_is_a_whole_number_however_it_is_spelt(given, counted):
    assert values.count(given) == counted


def test_a_last_line_that_is_cut_anywhere_is_still_being_written():
    line = '{"role": "user", "content": "é } \\u00e9 ]", "a": [true, -1.5e3, {}], "b": {"c": null}}'.encode()
    for end in range(len(line)):
        Path("t.jsonl").write_bytes(line + b"\n" + line[:end])
        assert imported(Path("t.jsonl"))[2] == []

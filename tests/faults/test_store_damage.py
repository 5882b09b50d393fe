"""A damaged file costs only what it held, and is never passed over in silence."""

import json
import os
import random
import shutil
import zlib

import pytest

import mechtrace_attribution as ma
from mechtrace._export._inbox import HEADER
from mechtrace_attribution._audit.stages import buckets
from mechtrace_attribution._store import damage
from mechtrace_attribution._store.ingest import up_to_date, verified
from tests.faults.stores import START, STRESS, files_of, frame, held, named, with_segments
from tests.helpers import SECOND, cli, deliver

ROUNDS = 2000 if STRESS else 100


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.write_bytes(data)


def rot(path):
    """As a disk does it: the file's date stays."""
    status = path.stat()
    flip(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


HARMS = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "emptied": lambda path: path.write_bytes(b""),
    "missing": lambda path: path.unlink(),
    "flipped": flip,
    "rotten": rot,
}


def mutated(data, choose):
    data = bytearray(data)
    for _ in range(choose.randint(1, 3)):
        at, size = choose.randrange(len(data) + 1), choose.choice([0, 1, 1, 1, 8, len(data)])
        digits = bytes(choose.choices(b'0123456789-.e"[]{},', k=choose.randint(0, 2)))
        data[at : at + size] = choose.choice([choose.randbytes(min(size, 8)), bytes(size), digits])
    return bytes(data)


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_segment_is_set_aside_and_named_each_time_until_it_is_restored(tmp_path, caplog, harm):
    store = tmp_path / "s"
    path = with_segments(store, 3)[1]
    good = path.read_bytes()
    HARMS[harm](path)
    left = path.read_bytes() if path.exists() else None
    for _ in range(2):
        caplog.clear()
        assert held(store) == named(*range(10), *range(20, 30))
        assert f"{path.name} is damaged or missing, so its 10 spans from 2027-01-15 08:10 to" in caplog.text
    aside = store / "set-aside" / path.name
    assert (aside.read_bytes() if aside.exists() else None, path.exists()) == (left, False)
    assert up_to_date(store).lost_times() == [(START + 600 * SECOND, START + 19 * 60 * SECOND + 1)]

    deliver(store, [frame(12)])
    assert held(store) == named(*range(10), 12, *range(20, 30))
    path.write_bytes(good)
    caplog.clear()
    assert held(store) == named(*range(30))
    assert (caplog.text, up_to_date(store).lost) == ("", {})


def test_a_command_names_the_lost_segment_and_gives_the_rest(tmp_path):
    path = with_segments(tmp_path / "s", 3)[1]
    flip(path)
    done = cli("sql", "select count(*) n from spans", "--json", "--store", tmp_path / "s", process=True)
    assert json.loads(done.stdout)["rows"] == [{"n": 20}]
    assert path.name in done.stderr


@pytest.mark.parametrize("harm", ["truncated", "emptied", "missing"])
def test_a_segment_with_no_seal_is_checked_by_reading_it(tmp_path, caplog, harm):
    path = with_segments(tmp_path / "s", 2)[0]
    manifest = json.loads((tmp_path / "s" / "manifest.json").read_text())
    del manifest["seals"], manifest["lost"]
    (tmp_path / "s" / "manifest.json").write_text(json.dumps(manifest))
    HARMS[harm](path)
    assert held(tmp_path / "s") == named(*range(10, 20))
    assert "so its 10 spans cannot be read" in caplog.text
    assert up_to_date(tmp_path / "s").lost_times() == [(0, 2**62)]


def test_a_large_store_trusts_unchanged_dates_until_it_is_verified(tmp_path, monkeypatch):
    monkeypatch.setattr(damage, "_SMALL_STORE", 0)
    rotten, written, _ = with_segments(tmp_path / "s", 3)
    rot(rotten)
    flip(written)
    os.utime(written, (1, 1))
    assert list(up_to_date(tmp_path / "s").lost) == [written.name]
    assert list(verified(tmp_path / "s").lost) == [written.name, rotten.name]


@pytest.mark.parametrize("arriving", [frame(70), frame(3, name="better", lasts=2)], ids=["merge", "replace"])
def test_damage_is_never_copied_into_a_new_segment(tmp_path, monkeypatch, arriving):
    monkeypatch.setattr(damage, "_SMALL_STORE", 0)
    path = with_segments(tmp_path / "s", 7)[0]
    rot(path)
    deliver(tmp_path / "s", [arriving])
    assert len(held(tmp_path / "s")) == 61
    assert list(up_to_date(tmp_path / "s").lost) == [path.name]


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_index_of_ids_doubles_nothing(tmp_path, harm):
    with_segments(tmp_path / "s", 1, size=1)
    [path] = (tmp_path / "s" / "ids").iterdir()
    good = path.read_bytes()
    HARMS[harm](path)
    deliver(tmp_path / "s", [frame(0)])
    assert (held(tmp_path / "s"), path.read_bytes()) == (named(0), good)


def test_fuzzed_inbox_files_give_the_frames_before_the_damage_and_no_others(tmp_path, caplog):
    choose, store = random.Random(1), tmp_path / "s"
    deliver(store, [frame(number) for number in range(1, 5)])
    [path] = (store / "inbox").iterdir()
    good = path.read_bytes()
    ends = [sum(HEADER.size + frame(n).ByteSize() for n in range(1, last + 1)) for last in range(1, 5)]
    for _ in range(ROUNDS):
        shutil.rmtree(store)
        (store / "inbox").mkdir(parents=True)
        (store / "format").write_text("1\n")
        path.write_bytes(bad := mutated(good, choose))
        before = named(*(number for number, end in enumerate(ends, 1) if bad[:end] == good[:end]))
        found = held(store)
        assert set(before) <= set(found) <= set(named(1, 2, 3, 4))
        if len(found) < 4 and not (good.startswith(bad) and len(bad) in (0, *ends)):
            assert (store / "set-aside" / path.name).read_bytes() == bad


def test_fuzzed_payloads_with_good_checksums_do_not_stop_the_fold(tmp_path, story):
    story.write("k", "a text")
    story.search({"k": "a text"})
    story.act(prompt="p", tool={"a": 1}, output="o", score=0.5)
    [path] = (story.store / "inbox").iterdir()
    data, payloads = path.read_bytes(), []
    while data:
        end = HEADER.size + HEADER.unpack_from(data)[0]
        payloads.append(data[HEADER.size : end])
        data = data[end:]
    choose = random.Random(2)
    bad = [mutated(choose.choice(payloads), choose) or b"?" for _ in range(50 * ROUNDS)]
    frames = b"".join(HEADER.pack(len(payload), zlib.crc32(payload)) + payload for payload in bad)
    path.with_name("0.otlp").write_bytes(frames)
    deliver(story.store, [frame(1)])
    found = held(story.store, "trace_id", "span_id")
    assert len(payloads) + 1 < len(found) == len(set(found))
    assert "s 1" in held(story.store)


def test_a_fuzzed_manifest_is_refused_or_read_and_no_span_is_destroyed(tmp_path):
    choose, template, store = random.Random(3), tmp_path / "template", tmp_path / "s"
    segments = {path.read_bytes() for path in with_segments(template, 2)}
    deliver(template, [frame(20)])
    good, refused = (template / "manifest.json").read_bytes(), 0
    wrong = [None, True, -1, 1e400, 10**30, "x", [], [[]], {}, {"../format": 1}, {"a.parquet": None}]
    shapes = [json.dumps(json.loads(good) | {name: value}) for name in json.loads(good) for value in wrong]
    given = [
        *(text.encode() for text in (*shapes, "{}", "[" * 10**5)),
        *(mutated(good, choose) for _ in range(ROUNDS)),
    ]
    for bad in given:
        shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(template, store)
        (store / "manifest.json").write_bytes(bad)
        before = files_of(store)
        try:
            found = held(store)
        except ma.MechtraceError as error:
            found = str(error)
        if isinstance(found, str):
            refused += 1
            assert "manifest.json is damaged" in found, bad
            assert files_of(store) == before
        else:
            assert found == named(*range(21)) or up_to_date(store).lost, bad
            assert segments <= set(files_of(store).values()), bad
    assert 0 < refused < len(given)


@pytest.mark.parametrize("in_groups", [False, True])
def test_no_finding_rests_on_what_a_rotten_segment_held(story, monkeypatch, in_groups):
    monkeypatch.setattr(damage, "_SMALL_STORE", 0)
    monkeypatch.setattr(buckets, "SIZE", 1 if in_groups else 10**9)
    story.write("tea", "Likes green tea")
    story.write("host", "db-17")
    story.write("host", "db-42")
    up_to_date(story.store)
    story.read("tea", "Likes green tea")
    story.write("host", "db-17")
    middle = up_to_date(story.store).paths(story.store)[-1]
    story.read("host", "db-17")
    story.write("unread", "Nobody looks at this")
    story.idle()
    up_to_date(story.store)
    status = middle.stat()
    middle.write_bytes(bytes(status.st_size))
    os.utime(middle, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert [(finding["kind"], finding["key"]) for finding in story.findings()] == [("never_read", "unread")]
    assert list(up_to_date(story.store).lost) == [middle.name]

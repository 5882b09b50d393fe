"""Who may read and write a store."""

import os
import stat
from pathlib import Path

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace._export._inbox import seal
from mechtrace_attribution import _triage
from mechtrace_attribution._store.ingest import up_to_date
from tests.attribution.blame.test_stored import blame, failed_run
from tests.attribution.experiments.test_experiments import AGENTS, SUITE
from tests.attribution.retention.histories import files_with
from tests.faults.stores import frame
from tests.faults.test_store_limits import WITHOUT_PRIVILEGE
from tests.helpers import Story, cli, rows, script
from tests.otlp.servers import serving

EVERY_KIND_OF_SPAN = """
import pathlib
import mechtrace as mt

mt.init()
pathlib.Path("notes").mkdir()
mt.instrument("folder", "notes")
with mt.run(scope="alice"):
    pathlib.Path("notes/pet.md").write_text("A canary")
with mt.run(scope="bob"):
    pathlib.Path("notes/tea.md").write_text("Green")
    mt.tools_offered([{"name": "tool", "description": "long " * 1000}])
"""


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(store):
    """Those of its folders, and those of its files."""
    found = [path.stat().st_mode for path in (store, *store.rglob("*"))]
    return tuple(
        {stat.S_IMODE(mode) for mode in found if kind(mode)} for kind in (stat.S_ISDIR, stat.S_ISREG)
    )


def by_tracer(store):
    Story(store).write("k", "v")


def by_import(store):
    Path("spans.pb").write_bytes(frame(1).SerializeToString())
    cli("import", "spans.pb", "--store", store)


def by_serve(store):
    with serving(store) as server:
        assert server.post(frame(1).SerializeToString()).status_code == 200


def by_experiment(store):
    Path("suite.yaml").write_text(SUITE)
    ma.experiment("suite.yaml", f"{AGENTS}:honest", trials=1, jobs=1, store=store)


@pytest.mark.parametrize("create", [by_tracer, by_import, by_serve, by_experiment])
def test_a_new_store_is_its_owners_alone(tmp_path, create):
    create(tmp_path / "new" / "store")
    assert modes(tmp_path / "new" / "store") == ({0o700}, {0o600})
    assert stat.S_IMODE((tmp_path / "new").stat().st_mode) == 0o755


def test_the_demos_store_is_its_owners_alone(demo_store):
    assert modes(demo_store) == ({0o700}, {0o600})


@pytest.mark.parametrize(("folder", "file", "umask"), [(0o2770, 0o660, 0o077), (0o750, 0o640, 0)], ids=oct)
def test_all_in_a_store_follows_its_folder(tmp_path, monkeypatch, folder, file, umask):
    store = tmp_path / ".mechtrace"
    store.mkdir()
    store.chmod(folder)
    os.umask(umask)
    script(EVERY_KIND_OF_SPAN)
    assert modes(store) == ({folder}, {file})
    ma.forget(store, scope="alice")
    with next((store / "segments").iterdir()).open("ab") as segment:
        segment.write(b"damage")
    blame(failed_run())
    by_experiment(store)
    ma.open(store).audit()
    _triage.decide(store, {"id": ma.open(store).runs()["start_time"][0]}, "ignored", None)
    names = {path.name for path in store.rglob("*")}
    assert names >= {
        "catalogues",
        "files_seen",
        "set-aside",
        "forgotten.parquet",
        "triage.json",
        "links.parquet",
    }
    assert names >= {"agent.log", "episodes.jsonl", "result.json", "blame"}
    assert modes(store) == ({folder}, {file})


def test_an_existing_store_keeps_its_modes_and_new_files_follow_a_change(story):
    story.write("k", "v")
    story.store.chmod(0o755)
    up_to_date(story.store)
    assert modes(story.store) == ({0o755, 0o700}, {0o644, 0o600})
    assert modes(story.store / "segments") == ({0o755}, {0o644})


def test_another_member_audits_and_forgets_while_the_owner_traces(tmp_path):
    """Only root can play two users: what it writes is the owner's, and without privilege it is a member."""
    store = tmp_path / "shared"
    store.mkdir()
    store.chmod(0o770)
    owner = (4242, 4343) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(store, *owner)
    story = Story(store)
    story.write("pet", "A canary", user="alice")
    up_to_date(store)
    story.write("tea", "Green", user="bob")
    assert {(path.stat().st_uid, path.stat().st_gid) for path in store.rglob("*")} == {owner}
    member = f"import os\nif os.geteuid() == 0: os.setgroups([{owner[1]}])\n{WITHOUT_PRIVILEGE}\n"
    done = script(member + "import mechtrace_attribution as ma; ma.forget(sys.argv[1], scope='alice')", store)
    assert done.stderr == ""
    assert {path.stat().st_gid for path in store.rglob("*")} == {owner[1]}
    story.write("tea", "Black", user="bob")
    assert files_with(store, "canary") == {}
    assert rows(store, "select scope from runs") == [("bob",)] * 2


def test_a_writer_leaves_a_file_that_another_user_sealed(store, monkeypatch):
    def refuse(*_):
        raise PermissionError

    mt.step("before")(len)("")
    [first] = (store / "inbox").iterdir()
    monkeypatch.setattr(Path, "chmod", refuse)
    seal(first)
    up_to_date(store)
    mt.step("between the ingest and the deletion")(len)("")
    first.unlink()
    assert sorted(rows(store, "select name from spans")) == [
        ("before",),
        ("between the ingest and the deletion",),
    ]
    assert not (store / "set-aside").exists()


def test_what_an_audit_spills_is_private(story):
    story.write("pet", "A canary")
    opened = ma.open(story.store)
    assert modes(Path(opened.sql("select current_setting('temp_directory')").item()))[0] == {0o700}

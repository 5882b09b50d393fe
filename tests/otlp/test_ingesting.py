"""`mechtrace serve` ingests what it receives, with nobody looking."""

import json
import os
import signal
from pathlib import Path

import pytest

from tests.helpers import rows
from tests.otlp.servers import request, serving, span, wait_until

SETTINGS = "from mechtrace_attribution._receiver import ingester; vars(ingester).update({})"
SOON = SETTINGS.format("_PAUSE_SECONDS=0.1, _WAIT_SECONDS=0.1")


def in_segments():
    manifest = Path("s/manifest.json")
    return sum(json.loads(manifest.read_text())["segments"].values()) if manifest.exists() else 0


def all_ingested(count):
    wait_until(lambda: in_segments() == count and not any(Path("s/inbox").iterdir()))


def send(served, count=1):
    assert served.post(request(*(span("s") for _ in range(count)))).status_code == 200


def folder_of(served):
    def children():
        found = []
        for path in Path("/proc").glob("[0-9]*"):
            if status_of(path.name)[1:2] == [str(served.process.pid)]:
                found.append(int(path.name))
        return found

    wait_until(children)
    [pid] = children()
    return pid


def status_of(pid):
    """Its state, its parent and more; nothing once it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def test_an_idle_receiver_leaves_no_inbox_file_even_if_a_query_folded_it_first():
    with serving("s") as served:
        send(served, 3)
        all_ingested(3)
        send(served)
        assert rows("s", "select count(*) from spans") == [(4,)]
        all_ingested(4)


def test_a_flow_that_never_pauses_is_folded_by_size():
    settings = SETTINGS.format("_PAUSE_SECONDS=9999, _WAIT_SECONDS=9999, _ENOUGH_BYTES=1000")
    with serving("s", setup=settings) as served:
        send(served)
        send(served, 50)
        all_ingested(51)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_folding_process_ends_with_the_server(how):
    with serving("s", setup=SOON) as served:
        send(served)
        all_ingested(1)
        folder = folder_of(served)
        send(served, 2000)
        served.process.send_signal(how)
        assert served.process.stderr.read() == ""
        wait_until(lambda: status_of(folder)[:1] in ([], ["Z"]))
    assert rows("s", "select count(*) from spans") == [(2001,)]


def test_a_killed_folding_process_is_replaced_and_a_failing_fold_is_tried_again():
    with serving("s", setup=SOON) as served:
        send(served)
        os.kill(folder_of(served), signal.SIGKILL)
        send(served)
        assert "its process" in served.process.stderr.readline()
        all_ingested(2)
        whole = Path("s/manifest.json").read_text()
        Path("s/manifest.json").write_text("{")
        send(served)
        assert "manifest.json is damaged" in served.process.stderr.readline()
        Path("s/manifest.json").write_text(whole)
        all_ingested(3)

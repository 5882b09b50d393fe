"""`serve --webhook` posts each new or regressed error once."""

import time

import pytest

from mechtrace_attribution import _triage
from tests.attribution import model_server
from tests.helpers import cli
from tests.otlp.servers import request, serving, span, wait_until

QUICK = "from mechtrace_attribution._receiver import webhook; webhook._PAUSE = 0.05"


class Slack(model_server.Handler):
    def do_POST(self):
        self.take_request()
        trouble = self.server.troubles.pop(0) if self.server.troubles else 200
        if trouble == "hang":
            time.sleep(20)
        else:
            self.answer(trouble, b"ok")


@pytest.fixture
def slack(monkeypatch):
    with model_server.serving(Slack, monkeypatch) as made:
        yield made


def read_stale(story, key, old="basic <!channel>"):
    story.write(key, old, user="ann")
    story.write(key, "gold", user="ann")
    story.wait(10)
    story.read(key, old, user="ann")
    return next(one for one in story.findings("stale_read") if one["key"] == key)


def posts(slack, count):
    wait_until(lambda: len(slack.requests) >= count)
    return [one["text"] for one in slack.requests]


def test_each_new_error_is_posted_once_through_failures_and_restarts(story, slack):
    read_stale(story, "known")
    slack.troubles.append(500)
    with serving(story.store, "--webhook", slack.url, setup=QUICK) as served:
        first = read_stale(story, "plan")
        refused, taken = posts(slack, 2)
        assert refused == taken
        assert f"<{served.url}/finding?id={first['id']}|Old values were read after an update>" in taken
        assert not any(word in taken for word in ("ann", "plan", "basic"))
        story.read("plan", "basic <!channel>", user="ann")
        wait_until(lambda: first["id"] in (story.store / "webhook.json").read_text())

    while_down = read_stale(story, "tier")
    flags = "--webhook-text", "--public-url", "https://traces.example/"
    with serving(story.store, *flags, setup=QUICK, env={"MECHTRACE_WEBHOOK": slack.url}):
        assert f"<https://traces.example/finding?id={while_down['id']}|" in posts(slack, 3)[2]
        assert "basic &lt;!channel&gt;" in posts(slack, 3)[2]
        _triage.decide(story.store, {first["id"]: first["last_seen"]}, "resolved", None)
        story.read("plan", "basic <!channel>", user="ann")
        assert posts(slack, 4)[3].startswith("*Regressed:*")
        last = read_stale(story, "city")
        assert last["id"] in posts(slack, 5)[4]


def test_a_receiver_that_hangs_delays_neither_spans_nor_stopping(story, slack):
    slack.troubles.append("hang")
    with serving(story.store, "--webhook", slack.url, setup=QUICK) as served:
        read_stale(story, "plan")
        posts(slack, 1)
        assert served.post(request(span("meanwhile"))).ok
        served.process.terminate()
        assert served.process.wait(60) == 0
    assert len(slack.requests) == 1


def test_a_wrong_url_is_refused_and_not_shown(story):
    said = cli("serve", "--store", story.store, "--webhook", "hooks.example/secret", status=2).stderr
    assert "https://" in said
    assert "secret" not in said

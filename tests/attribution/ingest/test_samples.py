"""The public sample logs, against the counts in their SOURCES.md."""

import pytest

import mechtrace_attribution as ma
from tests.helpers import rows

pytestmark = pytest.mark.samples


def published(sample_logs, folder):
    """{file: (tool calls, skill reads)}"""
    table = [
        line.strip("| \n").split(" | ") for line in (sample_logs / "SOURCES.md").read_text().splitlines()
    ]
    return {
        row[0]: (int(row[6]), int(row[8])) for row in table if row[0].startswith(folder) and row[6] != "-"
    }


@pytest.mark.parametrize("folder", ["claude-code/", "hermes/", "otlp/"])
def test_each_file_has_its_published_tool_calls(sample_logs, tmp_path, folder):
    files = published(sample_logs, folder)
    assert len(files) >= 3
    for number, (name, (calls, _)) in enumerate(files.items()):
        imported = ma.import_logs(sample_logs / name, tmp_path / str(number))
        assert (imported.tool_calls, imported.problems) == (calls, []), name


@pytest.mark.parametrize("folder", ["claude-code/irrlicht/", "hermes/message-rows/", "otlp/"])
def test_a_folder_imports_once_with_no_false_alarm(sample_logs, folder):
    calls, skill_reads = map(sum, zip(*published(sample_logs, folder).values(), strict=True))
    assert ma.import_logs(sample_logs / folder, "s").tool_calls == calls
    assert ma.import_logs(sample_logs / folder, "s").spans == 0
    assert rows("s", "select count(*) from spans where kind = 'skill_read' and not failed") == [
        (skill_reads,)
    ]
    assert rows("s", "from findings") == []


def test_all_twelve_sub_agents_hang_from_their_calls(sample_logs):
    ma.import_logs(sample_logs / "claude-code/irrlicht", "s")
    query = (
        "select p.name from spans s join spans p on p.span_id = s.parent_id where s.name like 'sub-agent%'"
    )
    assert rows("s", query) == [("Agent",)] * 12


@pytest.mark.parametrize("source", ["", "export.jsonl"])
def test_the_hermes_home_shows_the_resumed_session_and_the_unopened_skill(sample_logs, source):
    ma.import_logs(sample_logs / "hermes/scripted-staging" / source, "s")
    stale, unread = ma.open("s").audit().findings.filter(evidence="observed").to_dicts()
    assert (stale["kind"], stale["run_ids"], "8081" in stale["message"]) == (
        "stale_read",
        ["20261225_112156_26807c"],
        True,
    )
    assert (unread["kind"], unread["key"], unread["cause"]) == ("never_read", "rotate-logs", "offered")
    calls = "select channel, count(distinct span_id) from writes where version_id > '' group by 1 order by 1"
    assert rows("s", calls) == [("memory", 4), ("skill", 3)]


def test_the_hermes_home_shows_the_stale_skill_and_the_stale_answers(sample_logs):
    ma.import_logs(sample_logs / "hermes/scripted-staging", "s")
    inferred = ma.open("s").audit().findings.filter(evidence="inferred", severity="error").to_dicts()
    assert [(f["kind"], f["run_ids"]) for f in inferred] == [
        ("stale_use", ["20261225_112156_26807c", "20261225_112211_4051ab"])
    ]
    assert rows("s", "select key, active from findings where kind = 'stale_copy'") == [
        ("deploy-staging", False)
    ]

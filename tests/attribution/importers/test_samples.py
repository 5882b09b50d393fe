"""The public sample logs, against the counts in their SOURCES.md."""

import re

import pytest

import mechtrace_attribution as ma
from mechtrace_attribution._importers import importer
from tests.helpers import rows

pytestmark = pytest.mark.samples

FOLDERS = {
    "atif": "ATIF",
    "claude-code": "Claude Code",
    "codex": "Codex",
    "deepseek-harness": "DeepSeek Harness",
    "hermes": "Hermes Agent",
    "openclaw": "OpenClaw",
    "openinference": "OpenInference",
    "otlp": "OTLP",
}
STATE = """
    select
        (select count(distinct span_id) from writes where channel = 'memory' and version_id > ''),
        (select count(*) from spans where kind = 'skill_read' and not failed and run_id is not null),
        (select count(distinct span_id) from writes where channel = 'skill' and not failed)
"""


def published(sample_logs):
    """{file: [sessions, tool calls, memory writes, skill reads, skill writes]}"""
    table = [
        line.strip("| \n").split(" | ") for line in (sample_logs / "SOURCES.md").read_text().splitlines()
    ]
    files = {
        row[0]: [int(cell.split()[0]) for cell in row[5:]]
        for row in table
        if row[0].partition("/")[0] in FOLDERS and row[6] != "-"
    }
    # SOURCES.md counts an id that only bookkeeping rows have, and not a skill that an attachment loads.
    counts = files["claude-code/agent-sessions/all-record-types.jsonl"]
    counts[0] -= 1
    counts[3] += 1
    return files


@pytest.mark.parametrize("folder", FOLDERS)
def test_each_file_has_its_published_counts(sample_logs, tmp_path, folder):
    files = {name: counts for name, counts in published(sample_logs).items() if name.startswith(folder)}
    assert len(files) >= 2
    for number, (name, (sessions, calls, *state)) in enumerate(files.items()):
        imported = ma.import_logs(sample_logs / name, tmp_path / str(number))
        assert (imported.files, imported.problems) == ({FOLDERS[folder]: 1}, []), name
        assert (imported.runs, imported.tool_calls) == (sessions, calls), name
        if any(state):  # the next test shows that the others have none
            assert rows(tmp_path / str(number), STATE) == [tuple(state)], name


def test_the_whole_folder_imports_once_with_no_false_alarm(sample_logs):
    files = published(sample_logs)
    del files["hermes/scripted-staging/export.jsonl"]  # the same sessions as the database beside it
    _, calls, *state = map(sum, zip(*files.values(), strict=True))
    imported = ma.import_logs(sample_logs, "s")
    assert (imported.tool_calls, imported.problems, imported.skipped) == (calls, [], [])
    assert ma.import_logs(sample_logs, "s").spans == 0
    assert rows("s", STATE) == [tuple(state)]
    assert rows("s", "select distinct scope from findings") == [("scripted-staging",)]


def test_each_file_is_recognised_by_its_own_format_alone(sample_logs):
    for name in published(sample_logs):
        probe, _ = importer.probe_of(sample_logs / name)
        strict = [f.NAME for f in importer.FORMATS[:-1] if f.recognises(probe)]
        assert strict == [FOLDERS[name.partition("/")[0]]], name


def test_codex_model_calls_add_up_to_the_logged_totals(sample_logs):
    ma.import_logs(sample_logs / "codex", "s")
    totals = [
        int(re.findall(r'"total_token_usage":\{"input_tokens":(\d+)', path.read_text())[-1])
        for path in (sample_logs / "codex").iterdir()
    ]
    assert rows("s", "select sum(input_tokens) from spans where kind = 'llm'") == [(sum(totals),)]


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

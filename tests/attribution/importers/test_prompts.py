"""What an agent's harness logs in the user's name is not the user's input."""

import json
from pathlib import Path

import pytest

import mechtrace_attribution as ma
from tests.attribution.importers.logs import Transcript
from tests.attribution.importers.other_logs import Rollout, trajectory
from tests.helpers import rows, write_lines

NOTIFICATION = (
    "<task-notification>\n<status>completed</status>\n</task-notification>\nIts output is in a file."
)


def inputs(records):
    """The run's, and then each turn's."""
    assert ma.import_logs(write_lines(Path("log.jsonl"), records), "s").problems == []
    query = "select input from spans where kind = 'run' or name like 'turn %' order by kind, start_ns"
    return [text for (text,) in rows("s", query)]


def command(name, arguments=""):
    parts = {"name": f"/{name}", "message": name, "args": arguments}
    return "\n ".join(f"<command-{tag}>{text}</command-{tag}>" for tag, text in parts.items())


def test_claude_code():
    log = Transcript("a").user("<local-command-caveat>Run directly.</local-command-caveat>", isMeta=True)
    log.user(command("clear")).add("system", subtype="local_command")
    log.user(command("model", "big")).user("<local-command-stdout>Set</local-command-stdout>")
    log.user("<bash-input>ls</bash-input>").user("<bash-stdout>a</bash-stdout><bash-stderr></bash-stderr>")
    log.user("<system-reminder>Be brief.</system-reminder>")
    blocks = ["<ide_opened_file>a.py</ide_opened_file>", "Fix it"]
    log.user([{"type": "text", "text": text} for text in blocks]).reply()
    log.user(NOTIFICATION).reply().user("Done.", origin={"kind": "task-notification"}).reply()
    log.user('<teammate-message teammate_id="b">Hi</teammate-message>').user("[Request interrupted by user]")
    log.user(command("ship", "a < b")).user("Ship the branch.", isMeta=True).reply()
    log.user("<task>Explain <task-notification> and <command-name>/x</command-name></task>")
    assert inputs(log.user(command("exit")).records) == [
        *["Fix it", "Fix it", "/ship a < b"],
        "<task>Explain <task-notification> and <command-name>/x</command-name></task>",
    ]
    assert rows("s", "select count(*) from spans where name = 'task notification'") == [(2,)]
    [(context,)] = rows(
        "s", """select attributes ->> '$."mechtrace.context"' from spans where name = 'turn 1'"""
    )
    assert json.loads(context)[1:3] == [NOTIFICATION, "Done."]


def test_claude_code_in_a_trajectory():
    assert (
        inputs([trajectory("a", "claude-code", {"source": "user", "message": NOTIFICATION})]) == ["Hello"] * 2
    )


@pytest.mark.parametrize("together", [False, True])
def test_codex(together):
    tags = ["recommended_plugins", "user_shell_command", "goal_context", "external_calendar", "TURN_ABORTED"]
    added = [
        *(f"<{tag}>\nText\n</{tag}>\n" for tag in [*tags, "agent_message_board_notification"]),
        '<hook_prompt hook_run_id="1">Run the tests.</hook_prompt>',
        ' <codex_internal_context source="goal">\nGo on.\n</codex_internal_context>',
        "Warning: apply_patch was requested via exec_command.",
    ]
    log = Rollout("a")
    for text in [] if together else added:
        log.say("user", text)
    own = ["<external_link> is broken", "Warning: this is urgent", "<hook_prompts> is a new tag"]
    for text in own:
        log.say("user", *added * together, text)
    assert inputs(log.records) == [own[0], *own]

"""A small, seeded null control: real Markdown is edited at random, and real runs that never saw it act."""

import random
import re
import subprocess

import pytest

from benchmarks import null_control
from benchmarks.null_control import Turn

# Its values are ones that any coding agent's runs are full of.
NOTES = """# Project notes
## Build
- The preview server listens on port 8080.
- The entry point of the exporter is main.go.
- Release notes are kept in README.md.
- The billing scripts need Python 3.11.
- Use npm to install the widgets.
- The retry limit of the crawler is 3.
## People
- The weekly review is on Monday at 10:00.
- Ticket status: open
- Reports go to bucket rpt-east-01.
"""
OTHERS = {
    r"\d+": lambda rng: str(rng.randrange(2, 9000)),
    r"\w+\.(?:md|go|json|csv)": lambda rng: f"{rng.choice(['notes', 'index', 'setup'])}.txt",
    r"\b[A-Z][a-z]+": lambda rng: rng.choice(["Tuesday", "Oslo", "Ruby"]),
    r"\b[a-z]{3,}\b": lambda rng: rng.choice(["closed", "pnpm", "check", "draw"]),
}


def edited(text, rng):
    """One line has a word or a value replaced, or is moved, dropped or repeated."""
    lines = text.splitlines()
    at, how = rng.randrange(len(lines)), rng.randrange(8)
    pattern = rng.choice(list(OTHERS))
    if how < 5 and (found := re.findall(pattern, lines[at])):
        lines[at] = lines[at].replace(rng.choice(found), OTHERS[pattern](rng), 1)
    elif how == 5:
        lines.insert(rng.randrange(len(lines)), lines.pop(at))
    elif how == 6 and len(lines) > 10:
        del lines[at]
    else:
        lines.append(lines[at] + " Also.")
    return "\n".join(lines)


def history(text, rng, edits):
    return [{"MEMORY.md": text}, *({"MEMORY.md": (text := edited(text, rng))} for _ in range(edits))]


@pytest.mark.samples
def test_unrelated_real_runs_use_no_old_value(sample_logs, tmp_path):
    rng, turns = random.Random(1), null_control.turns_in(sample_logs)
    texts = [NOTES] * 3 + [
        (sample_logs.parent / f"{name}/SOURCES.md").read_text() for name in ("results", "updates")
    ]
    histories = {f"project {n}": history(text, rng, 60) for n, text in enumerate(texts)}
    result = null_control.measure(histories, turns, 1000, tmp_path / "store")
    assert result.edits >= 300
    assert result.runs >= 1000
    assert result.findings.filter(kind="stale_use")["message"].to_list() == []


def test_a_git_history_is_replayed_and_a_run_that_does_use_an_old_value_is_counted(tmp_path):
    git = ["git", "-C", tmp_path, "-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    for text in (NOTES, NOTES.replace("rpt-east-01", "rpt-west-07")):
        (tmp_path / "CLAUDE.md").write_text(text)
        subprocess.run([*git, "add", "CLAUDE.md"], check=True)
        subprocess.run([*git, "commit", "-qm", "Edit"], check=True)
    histories = {"project": list(null_control.commits(tmp_path))}
    result = null_control.measure(histories, [Turn("Go", "Sent to rpt-east-01", [])], 4, tmp_path / "store")
    assert (result.edits, result.runs, result.false_alarms) == (1, 4, 2)

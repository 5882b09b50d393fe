import json
from pathlib import Path

import pytest

from tests.helpers import ROOT, cli_json

IN_A_FOLDER = """
import mechtrace as mt

def agent(task):
    mt.instrument("folder", task.state_dir)
    note = task.state_dir / "note.md"
    if not task.prompt.endswith("?"):
        note.write_text(task.prompt)
    return note.read_text() if note.exists() else ""
"""


@pytest.mark.parametrize(
    "file",
    [ROOT / "examples/langgraph_agent.py", ROOT / "examples/mem0_agent.py", Path("noting.py")],
    ids=lambda file: file.stem,
)
def test_each_arm_has_its_own_memory(file):
    Path("noting.py").write_text(IN_A_FOLDER)
    episodes = [
        {"stage": "learn", "prompt": "My locker code is QX-4411."},
        {"stage": "eval", "prompt": "What is my locker code?", "expect": ["QX-4411"]},
    ]
    family = {"name": "locker", "capability": "memory", "channel": "memory", "episodes": episodes}
    Path("suite.json").write_text(json.dumps({"families": [family]}))
    agent = f"{file}:agent"
    (result,) = cli_json("experiment", "suite.json", "--agent", agent, "--jobs", 1, "--trials", 1)["families"]
    assert (result["verdict"], result["delta"], result["pathway"]) == ("supported", 1, 1)

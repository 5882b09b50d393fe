import json
from pathlib import Path

import pytest

from tests.helpers import ROOT, cli_json


@pytest.mark.parametrize("framework", ["langgraph", "mem0"])
def test_the_example_works_in_an_experiment(framework):
    episodes = [
        {"stage": "learn", "prompt": "My locker code is QX-4411."},
        {"stage": "eval", "prompt": "What is my locker code?", "expect": ["QX-4411"]},
    ]
    family = {"name": "locker", "capability": "memory", "channel": "memory", "episodes": episodes}
    Path("suite.json").write_text(json.dumps({"families": [family]}))
    agent = f"{ROOT}/examples/{framework}_agent.py:agent"
    (result,) = cli_json("experiment", "suite.json", "--agent", agent, "--jobs", 1, "--trials", 1)["families"]
    assert (result["verdict"], result["delta"], result["pathway"]) == ("supported", 1, 1)

"""A blame and an experiment against a real model's server. `make test-real-model` serves one."""

import os
from pathlib import Path

import openai
import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import cli, cli_json

pytestmark = pytest.mark.real_model

QUESTION, BAD = "What is the user's home city?", "The user's home city is Oslo."


def test_blame_finds_the_line_and_the_case_passes_without_it(store, monkeypatch):
    model = os.environ["MECHTRACE_MODEL"]
    monkeypatch.setenv("OPENAI_BASE_URL", os.environ["MECHTRACE_MODEL_URL"])
    monkeypatch.setenv("MECHTRACE_STORE", str(store))
    mt.instrument("openai")
    with mt.run(scope="u", input=QUESTION) as run:
        with mt.memory_read(key="MEMORY.md") as read:
            notes = read.returned(f"- The user has a cat.\n- {BAD}\n- The user drinks tea.")
        messages = [{"role": "system", "content": notes}, {"role": "user", "content": QUESTION}]
        reply = openai.OpenAI(api_key="none").chat.completions.create(
            model=model, messages=messages, temperature=0, max_tokens=16
        )
    assert "Oslo" in reply.choices[0].message.content

    verdict = cli_json("blame", run.id, "--model", model, "--reject", "Oslo")
    assert [one["excerpt"] for one in verdict["culprits"]] == [BAD]
    cli("case", run.id, "--output", "case.yaml", "--reject", "Oslo")
    cli("replay", "case.yaml", "--model", model, status=1)
    cli("replay", "case.yaml", "--model", model, "--without", "Oslo")


AGENT = """
import os
import openai
import mechtrace as mt


def agent(task):
    note = task.state_dir / "note.txt"
    if not task.prompt.endswith("?"):
        with mt.memory_write(key="note", content=task.prompt):
            return note.write_text(task.prompt) and "Noted."
    with mt.memory_read(key="note") as read:
        known = read.returned(note.read_text() if note.exists() else None) or "Nothing is known."
    messages = [{"role": "system", "content": known}, {"role": "user", "content": task.prompt}]
    client = openai.OpenAI(base_url=os.environ["MECHTRACE_MODEL_URL"], api_key="none")
    with mt.llm("m", prompt=messages) as call:
        reply = client.chat.completions.create(model="m", messages=messages, temperature=0, max_tokens=16)
        call.output = answer = reply.choices[0].message.content
    return answer
"""
SUITE = f"""
families:
  - name: city
    capability: memory
    channel: memory
    episodes:
      - {{stage: learn, prompt: "{BAD}"}}
      - {{stage: eval, prompt: "{QUESTION}", expect: [Oslo]}}
"""


def test_an_experiment_shows_that_the_model_needs_its_memory():
    Path("city_agent.py").write_text(AGENT)
    Path("suite.yaml").write_text(SUITE)
    done = ma.experiment("suite.yaml", "city_agent:agent", trials=1, jobs=1, store="store")
    evals = done.episodes.filter(stage="eval")
    assert [evals.filter(arm=arm)["score"].to_list() for arm in ("on", "off")] == [[1], [0]]

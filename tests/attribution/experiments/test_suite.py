import json
from pathlib import Path

import pytest
import yaml

from mechtrace._runner._callables import meets
from mechtrace_attribution import MechtraceError
from mechtrace_attribution._experiments import suite
from tests.helpers import script

SUITE = """families:
  - name: form
    capability: update
    channel: memory
    episodes:
      - {stage: learn, prompt: "Use A-17 \U0001f600"}
      - {stage: eval, prompt: "Which?", expect: [A-17]}
"""


def load(data, name="suite.yaml"):
    Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return suite.load(Path(name), has_grader=False)


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (SUITE.replace("\n", "\r\n\r\n").encode("utf-8-sig"), "a.yaml"),
        (SUITE.encode("utf-16"), "a.yml"),
        (SUITE.replace("stage: eval", "Stage: Eval").replace("[A-17]", "A-17"), "a.yaml"),
        (SUITE.replace("{stage: eval,", "{<<: {stage: eval, prompt: x},"), "a.yaml"),
        (json.dumps(yaml.safe_load(SUITE), indent="\t"), "a.json"),
    ],
)
def test_a_suite_as_people_save_it(data, name):
    assert load(data, name) == load(SUITE)


def test_pydantic_is_imported_only_to_read_a_file():
    assert script("import sys, mechtrace_attribution; print('pydantic' in sys.modules)").stdout == "False\n"


def test_values_stay_as_typed():
    [family] = load(SUITE.replace("[A-17]", "[no, 007, 1.10, 12:30, [a, b]]"))
    assert family.evals[0].expect == ("no", "007", "1.10", "12:30", ("a", "b"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("stage: eval", "stage: test", "line 7: family 'form', episode 2: stage must be one of"),
        ("expect:", "expcet:", "line 7: .* did you mean 'expect'"),
        (", expect: [A-17]", "", "line 7: .* needs `expect` or `reject`"),
        ('"Which?"', "Well, which", "line 7: .* Put quotes around"),
        ("    channel: memory\n", "", "line 2: family 'form': `channel` is missing"),
        ("stage: eval", "stage: learn", "line 2: family 'form': it has no episode with `stage: eval`"),
        ("    channel", "\tchannel", "line 4: not valid YAML"),
        ("[A-17]}\n", "[A-17]}\n" + SUITE.partition("\n")[2], "line 8: .* earlier family has this name"),
        ("[A-17]", "[1,500]", "line 7: .* 1,500 is two entries"),
        ("name: form", "name: form #4521", "line 2: .* ends the name at the #"),
        ("[A-17]", "", "line 7: .* expect must be text"),
        (SUITE, "", "is empty"),
        (SUITE, "families: " + "[" * 5000, "nested too deeply"),
        (SUITE, "#" * (suite.MAX_BYTES + 1), "over the limit"),
        ("[A-17]", "[&x [" + "a, " * 500 + "a]" + ", *x" * 500 + "]", "aliases expanded"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_names_its_place(old, new, message):
    with pytest.raises(MechtraceError, match=message):
        load(SUITE.replace(old, new))


@pytest.mark.parametrize(
    ("output", "phrase", "found"),
    [
        ("Use form b\u201142.", "B-42", True),
        ("B-420", "B-42", False),
        ("I don't know", "no", False),
        ("It costs 12.50", "12", False),
        ("It costs 12.00", "12", True),
        ("version 3.12", "12", False),
        ("我住在北京市", "北京", True),
        ("表格是B-42号", "B-42", True),
        ("Birch\n Lane", "birch lane", True),
    ],
)
def test_the_built_in_grader(output, phrase, found):
    assert (meets(output, [phrase], []), meets(output, [], [phrase])) == (found, not found)

import json
from pathlib import Path

import polars as pl
import pytest

from mechtrace_attribution._compare.api import compare
from mechtrace_attribution._compare.formats import parquet, text
from tests.attribution.compare.tables import arms, counts, only, refusal, table
from tests.faults.inputs import results

CLEAN = "task,arm,score\nx,a,1\ny,a,0.25\nx,b,0\ny,b,0.75\n"
RECORDS = pl.read_csv(CLEAN.encode()).to_dicts()


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    content = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


SPELLINGS = {
    "bom-crlf.csv": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "european.csv": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "quoted-commas.csv": CLEAN.replace("0.25", '"0,25"').replace("0.75", '"0,75"'),
    "title.csv": "Results, March\n\n" + CLEAN.replace("task,arm,score", " Task ,ARM, Score"),
    "gaps.csv": CLEAN.replace("x,b", "\n,,\ntask,arm,score\nx,b") + "\n\n",
    "percent.csv": "task,arm,score\nx,a,100%\ny,a,25 %\nx,b,0%\ny,b,75.0%\n",
    "words.csv": CLEAN.replace(",1\n", ",PASS\n").replace(",0\n", ", false \n"),
    "list.json": RECORDS,
    "wrapped.json": {"model": "m", "tags": [{"k": 1}], "results": RECORDS},
    "columns.json": pl.DataFrame(RECORDS).to_dict(as_series=False),
    "lines.txt": "\n\n".join(map(json.dumps, RECORDS)),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_result_of_the_clean_table(name):
    assert only(write(name, SPELLINGS[name])) == only(pl.DataFrame(RECORDS))


def test_tasks_that_were_saved_as_floats_are_the_same_tasks():
    for name, tasks in (("a", "1 2"), ("b", "1.0 2.0"), ("c", "1.0 1.5")):
        Path(f"{name}.csv").write_text("task,score\n" + "".join(f"{task},1\n" for task in tasks.split()))
    assert only(["a.csv", "b.csv"])["retained"] == 2
    assert results(Path("c.csv"))["task"].to_list() == ["1.0", "1.5"]


def test_parquet_with_nested_columns():
    pl.DataFrame(RECORDS).select("task", "arm", result=pl.struct("score")).write_parquet("r[1].parquet")
    assert only("r[1].parquet", score="result.score") == only(pl.DataFrame(RECORDS))


def test_nested_records_with_an_arm_in_each_score_column():
    cases = [{"n": 1, "old": {"grade": "wrong"}, "new": {"grade": "half"}}]
    write("r.json", {"suites": [{"cases": cases}, {"cases": [cases[0] | {"n": 2.0}]}]})
    options = {"rows": "suites.cases", "task": "n", "score": ["old.grade", "new.grade"]}
    assert "record 1: 'half' is not a score" in refusal("r.json", "old", **options)
    row = only("r.json", "old", words={"Half": 0.5}, **options)
    assert (row["arm"], row["gained"], row["delta"]) == ("new", ["1", "2"], 0.5)


def test_a_file_is_an_arm_named_by_stem_folder_or_the_user():
    for name in ("a.json", "b.json", "one/out/r.json", "two/out/r.json", "lr=1.json"):
        write(name, {"x": True, "y": 0.5})
    for files, names in (
        (["a.json", "b.json"], ["a", "b"]),
        (["one/out/r.json", "two/out/r.json", "a.json"], ["one", "a", "two"]),
        (["old=a.json", "lr=1.json"], ["old", "lr=1"]),
        ({"p": "a.json", "q": Path("a.json")}, ["p", "q"]),
    ):
        assert compare(files, baseline=names[0]).arms["arm"].to_list() == names
    assert arms(compare(["a.json", "b=b.json", "b=lr=1.json"], baseline="a"), "runs")["b"] == (4,)
    assert "given twice" in refusal(["a.json", "a.json"])


def test_trials_can_be_the_arms():
    rows = table(a=[[0, 1, 1], [1, 1, 0]], b=[[0, 0, 0]])
    assert counts(only(rows, "0", arm="trial", where={"arm": "a", "trial": [0, 1]})) == (1, 0, 1, 0)


def test_duplicates():
    head = "task,arm,trial,score\nx,a,0,1\nx,b,0,1\n"
    copied = compare(write("copy.csv", head + "x,b,0,1\n"), baseline="a")
    assert (arms(copied, "runs")["b"], copied.notes[0]) == ((1,), "copy.csv: left out 1 duplicate row.")
    assert "line 4: a duplicate of line 3" in refusal(write("clash.csv", head + "x,b,0,0\n"))
    repeated = compare(write("repeat.csv", CLEAN + "x,b,1\n"), baseline="a")
    assert arms(repeated, "flips")["b"] == (1,)
    assert "further trials" in repeated.notes[0]


def test_missing_scores_and_words_for_a_crash():
    result = compare(write("r.csv", CLEAN + "z,b,\nv,b,N/A\nu,b\nw,b,timeout\n"), baseline="a")
    assert arms(result, "scored", "unscored", "crashed")["b"] == (2, 3, 1)


BAD = [
    ("r.csv", "", "r.csv is empty"),
    ("r.csv", "task,arm,score\n", "has no results"),
    ("r.csv", "task,arm,f1\nx,a,1\n", "no score column. Name it with --score; there are 'task', 'arm', 'f1'"),
    ("r.csv", "task,arm,reward,passed\nx,a,1,1\n", "may be 'reward', 'passed'"),
    ("r.csv", "task,arm,score,score\nx,a,1,0\n", "more than one column"),
    ("r.csv", CLEAN + '"two\nlines",b,1\nz,b,great\n', "r.csv, line 8: 'great' is not a score"),
    ("r.csv", CLEAN + "z,b,inf\n", "line 6: the score 'inf' is beyond"),
    ("r.csv", CLEAN + 'z,b,"1,000"\n', "line 6: the comma in '1,000'"),
    ("r.csv", CLEAN + "z,b,0,5\n", "line 6: 4 cells under 3 headers"),
    ("r.csv", CLEAN + '"z,b,1\n', "line 6: a quote is never closed"),
    ("r.csv", CLEAN + "Total,,2\n", "line 6: this row has no arm"),
    ("r.csv", CLEAN.encode() + b"caf\xe9,b,1\n", "line 6: not UTF-8"),
    ("r.json", '[\n{"task": 1},\n{"task": }]', "line 3: not valid JSON"),
    ("r.json", "[" * 100_000, "nested too deeply"),
    ("r.jsonl", '{"task": 1, "score": 1}\r{"task": 2, "score": 1}\r', "lines end in a bare CR"),
    ("r.json", "[1]", "record 1: not a JSON object"),
    ("r.json", {"a": RECORDS, "b": RECORDS}, "Choose with --rows"),
    ("r.json", {"tasks": [], "simulations": [1]}, "wrong type"),
    ("r.jsonl", '{"task": "x", "score": 1}\n\n{"task":\n', "line 3: not valid JSON"),
    ("r.jsonl", '{"task": "x", "score": 1}\n\n{"task": "y", "score": [1]}', "line 3: '[1]' is not a score"),
    ("r.parquet", b"PAR1 cut short", "not valid Parquet"),
    ("r.eval", b"PK\x03\x04 cut short", "damaged archive"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD, ids=[message for *_, message in BAD])
def test_bad_input_is_placed_and_explained(name, content, message):
    assert message in refusal(write(name, content))


def test_what_is_missing_or_too_large_is_refused(monkeypatch):
    assert "cannot read nope.csv" in refusal("nope.csv")
    assert "is a folder" in refusal(".")
    with Path("big.csv").open("wb") as file:
        file.truncate(text.MAX_BYTES + 1)
    assert "limit of 256 MiB" in refusal("big.csv")
    monkeypatch.setattr(parquet, "MAX_ROWS", 3)
    pl.DataFrame(RECORDS).write_parquet("r.parquet")
    assert "limit of 3 rows" in refusal("r.parquet")

"""Whatever a reader is given, it gives a result or an error that names the file, and it comes to an end."""

import gzip
import json
import os
import random
import shutil
import traceback
import zlib
from pathlib import Path

import pytest
import typer

import mechtrace as mt
import mechtrace_attribution as ma
from mechtrace import _conventions, _mapping
from mechtrace._export import _catalogues
from mechtrace._integrations import _front_matter
from mechtrace._integrations.hermes import prompt
from mechtrace._tools import _tool_definitions
from mechtrace_attribution._receiver.receiver import Receiver, Refusal
from mechtrace_attribution._triage import triaged
from mechtrace_cli._commands.options import moment
from tests.faults import mutation
from tests.faults.inputs import FILES, LOGS, MAPPING, TOOLS, Input, imported
from tests.helpers import ROOT, deliver

STRESS = os.environ.get("MECHTRACE_STRESS") == "1"
MUTANTS = 400 if STRESS else 40


def fuzz(name, make, read, refusal=(), naming="", mutants=MUTANTS):
    """Returns what was read, and fails with an example of each way in which `read` broke."""
    accepted, broken = [], {}
    for seed in range(mutants):
        given = make(random.Random(f"{name} {seed}"))
        try:
            with mutation.within(10):
                accepted.append(read(given))
        except refusal as error:
            if naming not in str(error):
                broken.setdefault(f"no file is named: {str(error)[:30]}", f"seed {seed}: {error}"[:200])
        except (Exception, mutation.Hang) as error:
            last = [
                frame for frame in traceback.extract_tb(error.__traceback__) if "mechtrace" in frame.filename
            ]
            place = f"{Path(last[-1].filename).name}:{last[-1].lineno}" if last else ""
            broken.setdefault(f"{type(error).__name__} at {place}", f"seed {seed}: {error!r}"[:200])
    assert not broken, json.dumps(broken, indent=1)
    assert accepted
    return accepted


def saved(name, data):
    Path(name).write_bytes(data)
    return Path(name)


def test_the_fuzzer_reports_a_crash_and_an_error_that_names_no_file():
    with pytest.raises(AssertionError, match=r"(?s)(?=.*no file is named)(?=.*UnicodeDecodeError)"):
        fuzz("control", FILES["JSON"].mutant, json.loads, json.JSONDecodeError, "a.json", 200)


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_read_or_refused_by_name(name):
    given = FILES[name]
    given.read(saved(given.file, given.encode(given.value)))
    fuzz(name, given.mutant, lambda data: given.read(saved(given.file, data)), ma.MechtraceError, given.file)


@pytest.mark.parametrize("name", LOGS)
def test_a_damaged_log_is_read_as_far_as_it_can_be(name):
    log = LOGS[name]
    format, batches, problems = imported(saved(log.file, log.encode(log.value)))
    assert (format.NAME, bool(batches), problems) == (name.partition(",")[0], True, [])
    outcomes = fuzz(name, log.mutant, lambda data: imported(saved(log.file, data)))
    assert any(batches for _, batches, _ in outcomes)
    assert {problem.file for *_, problems in outcomes for problem in problems} <= {
        log.file,
        str(Path(log.file).resolve()),
    }


def test_what_the_importers_and_the_receiver_accept_can_be_audited_shown_and_exported(tmp_path):
    store, batches = tmp_path / "store", []
    receiver = Receiver(store)
    for name, log in LOGS.items():
        count = MUTANTS * 2 if name.startswith("OTLP") else MUTANTS // 5
        for number, (_, found, _) in enumerate(
            fuzz(
                f"audit {name}",
                log.mutant,
                lambda data, log=log: imported(saved(log.file, data)),
                mutants=count,
            )
        ):
            batches += [_apart(batch, f"{name}{number}") for batch in found]
    deliver(store, batches[::2])
    for batch in batches[1::2]:
        assert not receiver.accept(batch.SerializeToString()).partial_success.rejected_spans
    receiver.close()
    (store / _mapping.FILE_NAME).write_text(MAPPING)
    opened = ma.open(store)
    assert opened.audit().runs > len(LOGS)
    opened.drift()
    assert len(opened.tree(opened.runs()["run_id"][0]))
    stored = opened.sql("select count(*) from spans").item()
    assert len(opened.sql("from spans")) == stored
    assert ma.export("out.jsonl", opened).spans == stored


def _apart(batch, name):
    """Mutants share their ids, and a store keeps only one copy of a span."""
    for group in batch.resource_spans:
        for span in (span for library in group.scope_spans for span in library.spans):
            span.trace_id = random.Random(name.encode() + span.trace_id).randbytes(16)
            for pair in span.attributes:
                if pair.key == "mechtrace.run.id" and pair.value.string_value:
                    pair.value.string_value += name
    return batch


def test_a_damaged_request_is_stored_or_refused(tmp_path):
    packers = {"": bytes, "gzip": lambda data: gzip.compress(data, mtime=0), "deflate": zlib.compress}
    receiver = Receiver(tmp_path / "store")

    def make(rng):
        is_json, encoding = rng.random() < 0.5, rng.choice(list(packers))
        body = packers[encoding](LOGS["OTLP" if is_json else "OTLP, protobuf"].mutant(rng))
        return mutation.of_bytes(body, rng) if encoding and rng.random() < 0.5 else body, is_json, encoding

    def accept(request):
        return receiver.accept(request[0], is_json=request[1], encoding=request[2])

    fuzz("requests", make, accept, Refusal, mutants=MUTANTS * 10)
    receiver.close()
    assert len(ma.open(tmp_path / "store").sql("select span_id from spans")) >= 4


@pytest.mark.parametrize("file", ["memories/MEMORY.md", "skills/.usage.json", "agent-b.meta.json"])
def test_a_damaged_file_beside_a_log_leaves_the_log_readable(file):
    log, name = (
        (LOGS["Claude Code"], "agent-b.jsonl")
        if "meta" in file
        else (LOGS["Hermes Agent, SQLite"], "state.db")
    )
    path = saved(name, log.encode(log.value))
    value = {"s": {"last_viewed_at": "2030-01-01T00:00:00Z"}, "agentType": "helper", "toolUseId": "t"}
    Path(file).parent.mkdir(exist_ok=True)

    def make(rng):
        return (
            mutation.of_bytes("x\n§\nz".encode(), rng)
            if ".md" in file
            else mutation.as_json(mutation.of_value(value, rng))
        )

    assert all(fuzz(file, make, lambda data: saved(file, data) and imported(path)[1], mutants=MUTANTS // 2))


@pytest.fixture
def released(tmp_path):
    """A store with triage, results and a catalogue."""
    return Path(shutil.copytree(ROOT / "tests/attribution/store/format-1-results", tmp_path / "old"))


def fuzz_in_place(path, read):
    given = Input(path.name, json.loads(path.read_bytes()), mutation.as_json)
    fuzz(
        path.name,
        given.mutant,
        lambda data: saved(path, data) and read(),
        ma.MechtraceError,
        path.name,
        MUTANTS * 3,
    )


def test_damaged_triage_is_read_or_refused_by_name(released):
    audit = ma.open(released).audit()
    fuzz_in_place(released / "triage.json", lambda: triaged(audit, released))


@pytest.mark.parametrize("kind", ["experiments", "blame"])
def test_a_damaged_result_is_read_or_refused_by_name(released, kind):
    [path], store = released.glob(f"{kind}/*/result.json"), ma.open(released)
    fuzz_in_place(path, store.verdicts if kind == "blame" else store.experiments)


def test_a_deeply_nested_result_is_refused_before_a_table_is_made_of_it(released):
    [path] = released.glob("experiments/*/result.json")
    result = json.loads(path.read_bytes())
    result["episodes"][0]["switches"] = "NESTED_400_"
    path.write_bytes(mutation.as_json(result))
    with pytest.raises(ma.MechtraceError, match=r"result\.json is damaged .* limit of 30 levels"):
        ma.open(released).experiments()


def test_a_damaged_catalogue_in_a_store_leaves_its_hash(released):
    [path] = released.glob("catalogues/*")
    fuzz_in_place(path, lambda: _catalogues.put_back(released, {_conventions.CATALOGUE: path.stem}))


def parsed(value, rng):
    """A mutant as a JSON parser would give it."""
    try:
        return json.loads(mutation.as_json(mutation.of_value(value, rng)))
    except RecursionError:
        return None


def test_any_value_is_tool_definitions_or_none():
    def read(tools):
        mt.active_skills({"s": "Call `book`."}, tools, known=TOOLS)
        return _tool_definitions.tools_in(tools)

    assert any(fuzz("tools", lambda rng: parsed({"tools": TOOLS}, rng), read))


def test_any_schema_checks_any_arguments_or_is_unusable():
    call = [TOOLS[0]["function"]["parameters"], {"city": "oslo", "days": 0, "tags": ["Oslo"]}]
    found = fuzz(
        "schemas",
        lambda rng: [parsed(one, rng) for one in call],
        lambda pair: _tool_definitions.problems(*pair),
    )
    assert any(found)


def test_a_mapping_takes_any_call():
    tools = _mapping.load(saved("mapping.yaml", MAPPING.encode()))
    arguments = {"title": "k", "body": "b", "action": "add", "notes": [{"id": 1, "text": "t"}]}
    result = json.dumps({"notes": [{"title": "k", "text": "t"}, {"title": "l"}]})

    def read(call):
        operations = [tools.operation(tool, *call) for tool in tools.rules]
        return [
            one.result_with(one.items[1:]) for one in operations if one.kind == "memory_read" and one.items
        ]

    assert any(
        fuzz("calls", lambda rng: (parsed(arguments, rng), parsed(result, rng)), read, mutants=MUTANTS * 3)
    )


def test_any_text_is_a_hermes_prompt():
    text = LOGS["Hermes Agent, SQLite"].value["system_prompt"]

    def read(given):
        prompt.with_memory(given, "memory", ["new"]), prompt.with_skills(given, {"s": ""})
        prompt.skill_index(given), prompt.skills_named_only(given), prompt.invoked_skills(given)
        return prompt.memory_entries(given, "memory")

    assert ["x"] in fuzz("prompt", lambda rng: mutation.of_text(text, rng), read, mutants=MUTANTS * 10)


def test_any_text_is_a_skill():
    text = '---\nname: s\ndescription: "Files a claim"\nmetadata:\n  tags: [a]\n---\n# Body\n'

    def read(given):
        front, body = _front_matter.split(given)
        assert front + body == given
        _front_matter.with_description(front, "New")
        return _front_matter.description(given)

    assert "Files a claim" in fuzz(
        "skill", lambda rng: mutation.of_text(text, rng), read, mutants=MUTANTS * 10
    )


def test_any_text_is_a_time_or_refused():
    times = [
        "7d",
        "999999 weeks ago",
        "2026-03-01T09:30:00.5+01:00",
        "2026/03/01",
        "0001-01-01T00:00Z",
        "2026-W10-1",
    ]
    found = fuzz(
        "since",
        lambda rng: mutation.of_text(rng.choice(times), rng),
        moment,
        typer.BadParameter,
        mutants=MUTANTS * 10,
    )
    assert all(time.tzinfo for time in found)

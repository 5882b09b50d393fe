"""Stage 3: the analysis of one bucket of scopes, from their spans to the tables that it stores."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from mechtrace_attribution._audit import entry_rules, entry_tables, interpretation
from mechtrace_attribution._audit.database import SQL, Database, file_of, from_files, read_sql
from mechtrace_attribution._audit.inputs import Inputs
from mechtrace_attribution._audit.registry import SQL_KINDS
from mechtrace_attribution._audit.stages import prompts, shown
from mechtrace_attribution._audit.text import events, functions, lexicon, remembering

# Each table, and its column that names the scope which a row is about. A run that touched several scopes
# is analysed with each, and a bucket stores only its own scopes' rows. A table with no such column may
# have the same row in several buckets. Where sql/outputs/ has a file of the table's name, that is stored.
OUTPUTS = {
    **dict.fromkeys(("_runs", "_events", "_written", "_versions", "_links", "_uses", "_old_values"), "scope"),
    **dict.fromkeys(("_offers", "_run_offers", "_tool_calls", "_skill_texts", "_entries"), "scope"),
    **dict.fromkeys(("_suspected", "_suspects", "_last_asked"), "owning_scope"),
    **dict.fromkeys(("_run_facts", "_tally", "_recorded"), "owning_scope"),
    **dict.fromkeys(("_definitions", "_marked", "_called_tools", "_tool_successes", "_prompt_matches")),
}

_ASCII = "".join(map(chr, range(0x21, 0x7F)))
_TEXT_VARIABLES = {
    "token": lexicon.TOKEN,
    "denied": lexicon.DENIED,
    "outdated": lexicon.OUTDATED,
    "outdated_after": lexicon.OUTDATED_AFTER,
    "diary": events.DIARY,
    "may_promise": remembering.MAY_PROMISE,
    "narrow": f"{_ASCII} ---'",
    "wide": "".join(chr(ord(character) + 0xFEE0) for character in _ASCII) + "\u3000\u2010\u2011\u2212\u2019",
}
_INPUT = re.compile(r"^-- Input: (\w+)$", re.MULTILINE)


@dataclass(frozen=True)
class Segments:
    """The spans of some units, to be read from the store itself."""

    facts: str
    interpretation: list[str]
    units: pl.DataFrame

    def open(self, tables: Database) -> None:
        tables.add_segments("_stored", tables.inputs.segments)
        interpretation.load(tables, self.facts, self.interpretation)
        tables.run("spans/for_buckets")
        tables.add("_units", self.units)
        tables.add_view(
            "_source", "FROM _for_buckets WHERE _unit(run_id, trace_id, span_id) IN (FROM _units)"
        )


@dataclass(frozen=True)
class Partition:
    """A bucket's spans, in temporary files."""

    files: list[str]

    def open(self, tables: Database) -> None:
        tables.add_view("_source", from_files(self.files))


@dataclass(frozen=True)
class Job:
    inputs: Inputs
    source: Segments | Partition
    facts: str
    folder: str
    bucket: int
    scopes: list[str]
    weight: int
    extent: dict[str, Any]  # all that it needs to know of the other scopes: `has_scopes` and `latest_ns`
    prompt_matches: list[str]  # the files that earlier analyses stored

    def run(self, **config: Any) -> None:
        """`config` is DuckDB's."""
        tables = Database(self.inputs, **config)
        with tables.db:
            self._prepare(tables)
            self._analyse(tables)
            for table, scope in OUTPUTS.items():
                has_file = (SQL / "outputs" / f"{table}.sql").is_file()
                rows = read_sql(f"outputs/{table}") if has_file else f"FROM {table}"
                own = f"WHERE {scope} IN (FROM _own_scopes)" if scope else ""
                tables.save(f"SELECT *, {self.bucket} AS bucket FROM (\n{rows}\n) {own}", self.folder, table)

    def _prepare(self, tables: Database) -> None:
        tables.set(judge=self.inputs.judgements.judge or "")
        tables.set(bucket=self.bucket, **self.inputs.rules.numbers, **_TEXT_VARIABLES)
        functions.register(tables.db)
        gaps = pl.DataFrame(self.inputs.gaps, {"start_ns": pl.Int64, "end_ns": pl.Int64}, orient="row")
        tables.add("_gaps", gaps)
        tables.add("_extent", pl.DataFrame([self.extent]))
        tables.add("_own_scopes", pl.DataFrame({"scope": self.scopes}, {"scope": pl.String}))
        tables.add_view("_owners", from_files([file_of(self.facts, "_owners")]))
        self.source.open(tables)

    def _analyse(self, tables: Database) -> None:
        def run(*steps: str) -> None:
            tables.run(*(f"scopes/{step}" for step in steps))

        run("01_spans", "01_texts", "02_runs", "02_homes", "03_events", "04_versions")
        shown.add(tables)
        run("05_links", "06_passages", "07_terms")
        tables.add(
            "_disagreements", functions.disagreements(tables.query("SELECT DISTINCT * FROM _candidates"))
        )
        entry_tables.add(tables)
        run("08_updates", "09_passage_terms")
        prompts.search(tables, self.prompt_matches)
        run("10_uses", "11_offers", "12_faults")
        entry_rules.add(tables)
        tables.run("entries/sizes")
        for view in ("_withheld", "_spending"):
            tables.add_view(view, read_sql(f"views/{view}"))
        _find_faults(tables)
        run("13_suspected", "14_counts", "15_recorded")


def _find_faults(tables: Database) -> None:
    """A rule does not run if the table that its file names as its input is empty."""
    empty = set(tables.query("SELECT table_name FROM duckdb_tables() WHERE estimated_size = 0").to_series())
    for kind in SQL_KINDS:
        if empty.isdisjoint(_INPUT.findall(rule := read_sql(f"findings/{kind}"))):
            tables.execute(kind, f"INSERT INTO _faults BY NAME SELECT '{kind}' AS kind, * FROM (\n{rule}\n)")

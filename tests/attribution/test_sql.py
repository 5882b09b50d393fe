"""A user's query reads anything and writes nothing."""

from pathlib import Path

import pytest

import mechtrace_attribution as ma
from tests.helpers import Story, cli

COPYING = "with c as (copy (select 42) to 'f') select 1"
STATEMENTS = [
    "copy (select 42) to 'f'",
    "copy (select 42 a, 1 b) to 'folder' (partition_by a)",
    "export database 'folder'",
    "attach 'new.db'",
    "install 'f'",
    "set log_query_path = 'f'",
    "pragma profiling_output = 'f'",
    "call enable_logging(storage = 'file', storage_path = 'folder')",
    "create or replace view runs as select 1",
    "delete from _runs",
    COPYING,
    f"({COPYING})",
    "with d as (delete from _runs returning *) from d",
    "from enable_logging(storage = 'file', storage_path = 'folder')",
    "from enable_profiling(format = 'json', save_location = 'f.json')",
    "from query($$from enable_profiling(format = 'json', save_location = 'f.json')$$)",
    f"from json_execute_serialized_sql(json_serialize_sql($${COPYING}$$))",
    "from register_external_resource_type('t', kind := 'catalog', create_function := 'query')",
    "select 1; copy (select 42) to 'f'",
]
PREFIXES = ["", "explain analyze ", "/* é */ EXPLAIN (ANALYZE, FORMAT json) ", ";explain analyze"]


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    story = Story(tmp_path_factory.mktemp("sql") / "store")
    story.write("form", "A-17")
    return ma.open(story.store)


@pytest.mark.parametrize("statement", STATEMENTS)
def test_a_query_writes_nothing(opened, statement):
    Path("f").write_text("kept")
    for prefix in PREFIXES:  # Some statements cannot be explained, which is a syntax error.
        with pytest.raises(ma.MechtraceError, match=r"only reads|has been locked|syntax error"):
            opened.sql(f"{prefix} {statement}")
    assert opened.sql("select scope from runs").item() == "u"
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"f": "kept"}


def test_the_command_refuses_in_one_line(opened):
    done = cli("sql", "explain analyze copy (select 42) to 'f'", "--store", opened.path, status=2)
    assert "only reads" in done.stderr
    assert not Path("f").exists()


@pytest.mark.parametrize(
    ("query", "shows"),
    [
        ("select content from writes; -- copy to 'f'", "A-17"),
        ("select 'copy' as attach, 1 as a, 2 as a", "copy"),
        ("""select '"Function": "JSON_EXECUTE_SERIALIZED_SQL"' from runs""", "Function"),
        ("select owner from runs join 'owners.csv' using (scope)", "erin"),
        ("from read_text('owners.csv')", "erin"),
        ("describe runs", "run_id"),
        ("show tables", "findings"),
        ("with recursive n(i) as (select 1 union all select i + 1 from n where i < 7) from n", "(7,)"),
        ("summarize select spans from runs", "spans"),
        ("pivot writes on key in ('form') using first(content) group by scope", "A-17"),
        ("explain from runs", "physical_plan"),
        ("explain (from runs) union all (from runs)", "physical_plan"),
        ("/* é */ explain analyze select 'é' from runs;", "analyzed_plan"),
        ("explain (analyze, format json) with r as (from runs) from r", "analyzed_plan"),
    ],
)
def test_a_query_that_reads_is_answered(opened, query, shows):
    Path("owners.csv").write_text("scope,owner\nu,erin\n")
    assert shows in str(opened.sql(query).rows())


def test_a_table_that_a_query_made_is_gone_afterwards(opened):
    Path("owners.csv").write_text("scope,owner\nu,erin\n")
    opened.sql("from read_csv('owners.csv', store_rejects = true, rejects_table = 'runs')")
    assert opened.sql("select scope from runs").item() == "u"


def test_an_error_is_about_the_query_and_the_next_one_works(opened):
    with pytest.raises(ma.MechtraceError, match='"nope" not found') as caught:
        opened.sql("select nope from runs")
    assert "EXPLAIN" not in str(caught.value)
    with pytest.raises(ma.MechtraceError, match="Could not convert"):
        opened.sql("select scope::int from runs")
    assert opened.audit().runs == 1

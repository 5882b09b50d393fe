"""Real Spark, with two executor processes of its own, and a real S3 client against a local server."""

import json
import os
import sys
from pathlib import Path

import fsspec
import pytest
from moto.server import ThreadedMotoServer
from pyspark import SparkConf, SparkContext

import mechtrace_attribution as ma
from mechtrace_attribution._audit.stages import job
from mechtrace_attribution._triage import decide, triaged
from tests.attribution.audit.tangle import results, tangle
from tests.helpers import cli, cli_json, deliver


@pytest.fixture(scope="module")
def tangled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tangled")
    deliver(folder / "store", tangle(folder / "traced", 0, runs=300))
    first = ma.open(folder / "store").audit().findings.row(0, named=True)
    decide(folder / "store", {first["id"]: first["last_seen"]}, "ignored", "Known.")
    return folder / "store"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        **{"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_DEFAULT_REGION": "us-east-1"},
        **{
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        },
        **{
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
            "PYSPARK_PYTHON": sys.executable,
        },
        "SPARK_LOCAL_DIRS": str(tmp_path_factory.mktemp("spark")),
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        files = fsspec.filesystem("s3", use_listings_cache=False)
        files.mkdir("traces")
        yield files
    server.stop()


@pytest.fixture(scope="module")
def spark(s3):
    settings = SparkConf().setMaster("local-cluster[2,1,512]").setAppName("test")
    settings.setAll(
        [("spark.ui.enabled", "false"), ("spark.executor.memory", "512m"), ("spark.log.level", "ERROR")]
    )
    with SparkContext(conf=settings) as context:
        yield context


def test_executors_find_what_duckdb_finds(spark, tangled, monkeypatch):
    expected = results(triaged(ma.open(tangled).audit(), tangled))
    monkeypatch.setattr(job, "OUTPUTS", None)  # so that this process cannot be the one to audit
    assert results(ma.audit_on_spark(tangled)) == expected
    assert {f["cause"] for f in expected["findings"] if f["kind"] == "scope_leak"} == {"named", "matched"}
    status = spark.statusTracker()
    [stage] = status.getJobInfo(max(status.getJobIdsForGroup())).stageIds
    assert status.getStageInfo(stage).numCompletedTasks >= 4
    assert list((tangled / "derived").glob("spark-*")) == []


def test_a_store_on_s3_is_audited_and_left_as_it_was(spark, s3, tangled):
    s3.put(str(tangled), "s3://traces/agent", recursive=True)
    before = s3.find("traces")
    found = cli_json("audit", "--engine", "spark", "--store", "s3://traces/agent", "--scope", "bob")
    assert found == cli_json("audit", "--store", tangled, "--scope", "bob")
    assert found["findings"]
    assert s3.find("traces") == before


def test_what_stands_in_the_way_is_named(spark, s3, tangled, monkeypatch):
    assert (
        "no store at s3://traces/none"
        in cli("audit", "--engine", "spark", "--store", "s3://traces/none", status=2).stderr
    )
    assert "--engine spark" in cli("audit", "--store", "s3://traces/agent", status=2).stderr
    monkeypatch.setattr("mechtrace_attribution._spark.cluster.code_digest", lambda: "another")
    with pytest.raises(ma.MechtraceError, match="another version"):
        ma.audit_on_spark(tangled)


def test_the_command_starts_spark_and_prints_only_its_report(s3, story, monkeypatch):
    story.write("desk", "My desk is by the window.")
    story.idle()
    monkeypatch.setenv("PYSPARK_SUBMIT_ARGS", "--conf spark.ui.enabled=false pyspark-shell")
    words = ("audit", "--store", story.store, "--engine", "spark", "--master", "local[1]", "--shared", "work")
    [finding] = json.loads(cli(*words, "--json", process=True).stdout)["findings"]
    assert finding["kind"] == "never_read"
    assert list(Path("work").iterdir()) == []

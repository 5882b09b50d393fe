"""What a user installs works outside the checkout."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.helpers import ROOT, rows, script
from tests.tracing.collectors import http_collector


def run(*words, cwd=None):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_and_a_git_install_each_run_the_demo(tmp_path):
    clone, scripts = tmp_path / "clone", tmp_path / "env" / "bin"
    shutil.copytree(
        ROOT, clone, ignore=shutil.ignore_patterns(".git", ".venv", ".model", ".demo", ".*_cache")
    )
    run("git", "init", "-q", cwd=clone)
    run("git", "add", ".", cwd=clone)
    run(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "test", cwd=clone
    )
    run(sys.executable, "-m", "venv", tmp_path / "env")
    run(scripts / "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, clone)
    for number, source in enumerate([*tmp_path.glob("mechtrace-*.whl"), f"git+{clone.as_uri()}"]):
        run(scripts / "pip", "install", "--no-compile", source)
        empty = Path(f"empty-{number}")
        empty.mkdir()
        demo = json.loads(run(scripts / "mechtrace", "demo", "--no-serve", "--json", cwd=empty))
        assert demo["blame"]["culprits"]
        assert "supported" in {family["verdict"] for family in demo["experiment"]["families"]}
        fetch = (
            "import mechtrace_attribution as ma; from mechtrace_dashboards._app import create_app;"
            "client = create_app(ma.open()).server.test_client();"
            "print(client.get('/assets/style.css').status_code, ma.__file__)"
        )
        assert run(scripts / "python", "-c", fetch, cwd=empty).startswith(f"200 {tmp_path / 'env'}")
        run(scripts / "pip", "uninstall", "--yes", "mechtrace")
    assert number == 1


def test_help_does_not_load_the_analyzer():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "mechtrace_cli", "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "experiment" in done.stdout
    assert "typer" in loaded
    assert not loaded & {"mechtrace", "mechtrace_attribution", "duckdb", "polars", "dash", "numpy"}


LIGHT = """
import sys
from importlib import metadata
import mechtrace as mt
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

print(metadata.version("opentelemetry-sdk"), *(one.name.lower() for one in metadata.distributions()))
mt.init(otlp_endpoint=sys.argv[1])
for desk in ("4-117", "6-020"):
    with mt.run(scope="ana"), mt.memory_write(key="desk", content=desk):
        trace.get_current_span().set_attribute("by", "app")
    trace.set_tracer_provider(TracerProvider()) if desk == "4-117" else None
with trace.get_tracer("app").start_as_current_span("request"), mt.run(scope="ana"):
    with mt.withhold(keys=["other"]), mt.memory_read(key="desk") as read:
        read.returned("4-117")
assert mt.flush()
"""


def test_the_tracer_alone_works_on_the_oldest_opentelemetry_that_it_allows():
    with http_collector() as collector:
        done = script(LIGHT, collector.endpoint, venv="light")
    oldest, *installed = done.stdout.split()
    project = tomllib.loads((ROOT / "tracing/pyproject.toml").read_text())["project"]
    assert f"opentelemetry-sdk>={oldest.removesuffix('.0')}" in project["dependencies"]
    assert not {"duckdb", "numpy", "pydantic", "pyyaml", "grpcio"} & {*installed}
    assert (done.stderr, len(collector.spans)) == ("", 6)
    assert rows(None, "select kind from findings") == [("stale_read",)]


def test_both_installs_have_one_version_and_the_same_frameworks():
    whole, light = (
        tomllib.loads((ROOT / name / "pyproject.toml").read_text())["project"] for name in (".", "tracing")
    )
    assert whole["version"] == light["version"]
    for name in whole["optional-dependencies"].keys() - {"dev", "hermes", "judge", "spark"}:
        assert {*whole["optional-dependencies"][name]} <= {*light["optional-dependencies"][name]}

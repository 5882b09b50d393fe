import os
from pathlib import Path

import pytest

import mechtrace as mt
from mechtrace import _warnings
from mechtrace._core import _recorder
from mechtrace._integrations import _instrumentors
from tests.helpers import Story, cli


def pytest_configure():
    """The tracer raises its own errors, in every test and fixture and in the programs that they start."""
    os.environ[_warnings.RAISE_BUGS] = "1"


def pytest_collection_modifyitems(config, items):
    """Some tests run only where a variable names what they need, as it does in CI."""
    for marker, variable in (("samples", "MECHTRACE_SAMPLES"), ("real_model", "MECHTRACE_MODEL_URL")):
        if not os.environ.get(variable):
            config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(marker)])
            items[:] = [item for item in items if not item.get_closest_marker(marker)]


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    ours = ("MECHTRACE_STORE", "MECHTRACE_ALWAYS_ON")
    for name in [name for name in os.environ if name.startswith("OTEL_") or name in ours]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    yield
    if _recorder.active is not None:
        _recorder.active.close()
    _recorder.active, _recorder.dormant = None, _recorder.Settings()
    _warnings._said.clear()
    _instrumentors._wanted.clear()


@pytest.fixture
def forgiving(monkeypatch):
    """The tracer only warns of its own errors, as it does for users."""
    monkeypatch.delenv(_warnings.RAISE_BUGS)


@pytest.fixture
def store(tmp_path):
    """A store that this process is tracing into."""
    mt.init(tmp_path / "store")
    return tmp_path / "store"


@pytest.fixture
def story(tmp_path):
    return Story(tmp_path / "store")


@pytest.fixture(scope="session")
def demo_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "store"
    cli("demo", "--no-serve", "--store", folder, process=True)
    return folder


@pytest.fixture(scope="session")
def sample_logs():
    return Path(os.environ["MECHTRACE_SAMPLES"]) / "logs"

"""The `mechtrace` fixture. pytest loads this module in every project, so the rest is imported when used."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from mechtrace_attribution import Store


class Traced:
    """What the test has traced so far. Options such as `grace=` are those of `ma.open`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def store(self, **options: Any) -> "Store":
        import mechtrace_attribution as ma

        return ma.open(self.path, **options)

    def findings(self, *kinds: str, **options: Any) -> list[dict[str, Any]]:
        """The active findings of these kinds; by default, all but hints."""
        from mechtrace_attribution._interface import judge

        __tracebackhide__ = True
        audit = self.store(**options).audit()
        if not audit.reads + audit.writes:
            raise AssertionError(
                f"no read or write was traced into {self.path}, so there is nothing to check"
            )
        return judge(audit, kinds, store=self.path).failing

    def assert_no_findings(self, *kinds: str, **options: Any) -> None:
        __tracebackhide__ = True
        if found := self.findings(*kinds, **options):
            lines = [f"{one['kind']} ({one['evidence']}): [{one['scope']}] {one['message']}" for one in found]
            raise AssertionError("\n".join([*lines, f"Look closer: mechtrace serve --store {self.path}"]))


@pytest.fixture
def mechtrace(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Iterator[Traced]:
    """Traces this test into a store of its own, to assert on its findings."""
    from mechtrace._interface import recorder, setup

    path = tmp_path_factory.mktemp("mechtrace")
    monkeypatch.setenv("MECHTRACE_STORE", str(path))  # for the agent's own init(), and its subprocesses
    monkeypatch.setenv(setup.ALWAYS_ON, "true")
    kept = dataclasses.replace(recorder.settings(), collector=None, provider=None, sample=1.0, holdout=0.0)
    before, dormant, recorder.active = recorder.active, recorder.dormant, None
    setup._start(dataclasses.replace(kept, store=path))
    yield Traced(path)
    during: recorder.Recorder | None = vars(recorder)["active"]
    if during is not None:
        during.close()
    recorder.active, recorder.dormant = before, dormant

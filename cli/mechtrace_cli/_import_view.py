"""Prints what an import added, and what it could not read."""

import dataclasses
from pathlib import Path

from mechtrace_attribution import Imported
from mechtrace_cli._output import command, plural, print_json, say

_SHOWN = 20


def print_import(imported: Imported, *, as_json: bool, store: Path | None) -> None:
    for problem in imported.problems[:_SHOWN]:
        say(("warning: ", "bold yellow"), str(problem), error=True)
    if imported.problems:
        more = "; --json lists all" if len(imported.problems) > _SHOWN else ""
        say(f"{plural(len(imported.problems), 'bad part')} left out, the rest kept{more}.", error=True)
    if as_json:
        print_json(dataclasses.asdict(imported) | {"problems": [p._asdict() for p in imported.problems]})
        return
    say(f"Read {', '.join(plural(count, f'{name} file') for name, count in imported.files.items())}.")
    if imported.skipped:
        say(
            f"Skipped {plural(len(imported.skipped), 'file')} of other formats: {imported.skipped[0]}"
            + ("" if len(imported.skipped) == 1 else ", ...")
        )
    if imported.spans:
        counts = (imported.runs, "run"), (imported.spans, "span"), (imported.tool_calls, "tool call")
        say((f"New: {', '.join(plural(*count) for count in counts)}.", "bold"))
    else:
        say(("Nothing new.", "bold"))
    say(("Next: ", "bold"), command("audit", store))

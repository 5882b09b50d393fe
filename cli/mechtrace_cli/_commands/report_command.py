"""`mechtrace report`."""

from pathlib import Path
from typing import Annotated

import typer

from mechtrace_cli._commands import options
from mechtrace_cli._render.output import fail, plural, print_json, say


def report(
    file: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("mechtrace-report.html"),
    store: options.Store = None,
    scope: options.Scope = None,
    since: options.Since = None,
    grace: options.Grace = 3,
    skew: options.Skew = 2.0,
    settle: options.Settle = 0.0,
    as_json: options.Json = False,
) -> None:
    """Write the audit, with its evidence, as one self-contained HTML file."""
    import mechtrace_attribution as ma
    from mechtrace_attribution._interface import Snapshot, on_snapshot, with_state
    from mechtrace_dashboards._interface import document

    def written(snapshot: Snapshot) -> tuple[ma.Audit, bytes]:
        if problem := snapshot.unknown_scope(scope):
            fail(problem)
        audit = with_state(snapshot.audit(scope=scope, since=since), snapshot)
        return audit, document(snapshot, audit, scope, since).encode(errors="replace")

    audit, page = on_snapshot(ma.open(store, grace=grace, skew=skew, settle=settle), written)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(page)
    except OSError as error:
        fail(f"cannot write {file}: {error.strerror}")
    if as_json:
        print_json(
            {"file": str(file), "bytes": len(page), "runs": audit.runs, "findings": len(audit.findings)}
        )
    else:
        found = f"{plural(len(audit.findings), 'finding')} in {plural(audit.runs, 'run')}"
        say(f"Wrote {file}: {found}. It quotes traced text, so read it before you share it.")

"""`mechtrace prune` and `mechtrace forget`. Neither asks first, since scripts run them."""

import dataclasses
from datetime import datetime
from typing import Annotated

import typer

from mechtrace_cli._commands import options
from mechtrace_cli._render.output import plural, print_json, say

_SHOWN = 10
_DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")]


def prune(
    older_than: Annotated[
        datetime,
        typer.Option(parser=options.cutoff, metavar="AGE", help="An age (30d, 12h, 8w) or a UTC date."),
    ],
    store: options.Store = None,
    dry_run: _DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Drop old runs. What they stored and read keeps its lineage."""
    import mechtrace_attribution as ma

    done = ma.prune(store, older_than=older_than, dry_run=dry_run)
    if as_json:
        return print_json(dataclasses.asdict(done))
    before = f"ended before {done.before:%Y-%m-%d %H:%M} UTC"
    if not done.spans:
        return say(f"Nothing to prune: no run that is still whole {before}.")
    counts = f"{plural(done.runs, 'run')} ({plural(done.spans, 'span')})"
    say(f"{'Would drop' if dry_run else 'Dropped'} {counts} that {before}.")
    say(
        f"Kept for lineage, stripped: {plural(done.remnants, 'span')}. Experiments and blames are left alone."
    )
    if done.bytes_after is not None:
        say(
            f"Segments: {_size(done.bytes_before)} before, {_size(done.bytes_after)} now. The old files "
            "stay ten minutes for readers. After that, the next prune or read of new spans deletes them."
        )
    return None


def forget(
    scope: Annotated[str, typer.Option(help="The user or tenant, by its exact name.")],
    store: options.Store = None,
    dry_run: _DryRun = False,
    as_json: options.Json = False,
) -> None:
    """Remove one scope's data from every file of the store. This cannot be undone."""
    import mechtrace_attribution as ma

    done = ma.forget(store, scope=scope, dry_run=dry_run)
    if as_json:
        return print_json(dataclasses.asdict(done))
    counts = f"{plural(done.runs, 'run')} ({plural(done.spans, 'span')})"
    say(f"{'Would forget' if dry_run else 'Forgot'} {done.scope}: {counts}.")
    if others := [name for name in done.scopes if name != done.scope]:
        say(f"  With this user's namespaces: {_some(others)}")
    for number, noun, what in (
        (done.edited, "span", "Its items taken out of other scopes' runs"),
        (done.remnants, "span", "Kept with keys, hashes and times, for other scopes' lineage"),
        (done.notes, "finding", "Triage removed or edited"),
        (done.mentions, "span", "Left alone, though others' own text has the name"),
    ):
        if number:
            say(f"  {what}: {plural(number, noun)}")
    if done.keys:
        say(f"  Keys that stay, and may name the user: {_some(done.keys)}")
    for path in done.deleted:
        say(f"  {'To delete' if dry_run else 'Deleted'}: {path}")
    if done.unfinished:
        say(
            ("warning: ", "bold yellow"),
            f"{plural(len(done.unfinished), 'unfinished run')} of other scopes got its items, and may yet "
            f"quote them: {_some(done.unfinished)}. "
            "Forget again after the end, to remove all text added meanwhile.",
            error=True,
        )
    if done.nested:
        runs = [f"{run_id} ({owner})" for run_id, owner in done.nested.items()]
        say(
            ("warning: ", "bold yellow"),
            f"the prompts and answers of {plural(len(runs), 'run')} nested in its runs stay under other "
            f"scopes, and may quote it: {_some(runs)}. Read each with `mechtrace show`; to remove one, "
            "forget its scope too.",
            error=True,
        )
    return say("The agent's own memory and logs, exports and backups are not in the store: clear those too.")


def _some(names: list[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (", ... (--json lists all)" if len(names) > _SHOWN else "")


def _size(size: int) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:,.0f} kB"

"""Prints the clean-up plan of an audit."""

import dataclasses
import sys

from mechtrace_attribution._interface import plan
from mechtrace_cli._render.output import one_line, plural, print_json, say, say_wrapped

_VERBS = {"delete": "Delete", "delete_repeats": "Keep one copy of", "reword": "Reword"}


def print_plan(found: plan.Plan, *, as_json: bool) -> None:
    if as_json:
        print_json(dataclasses.asdict(found))
        return
    for step in found.steps:
        item = f"{step['channel']} {one_line(step['key'], 60)}"
        what = f'"{one_line(step["entry"], 100)}" in {item}' if step["entry"] else item
        saved = f", saves {plural(step['tokens_saved'], 'token')}" if step["tokens_saved"] else ""
        say(
            f"[{step['scope']}] ",
            (_VERBS[step["action"]], "bold"),
            f" {what}",
            (f" ({step['evidence']}{saved})", "dim"),
        )
        say_wrapped(one_line(step["why"], 400), "  Why: ", "dim")
    if found.steps:
        saved = f"about {plural(found.tokens_saved, 'token')} wherever these items are loaded"
        say(f"{plural(len(found.steps), 'step')}, saving {saved}. Nothing was changed.")
    else:
        say("No finding calls for deleting or rewording what is stored.")
    if found.unplanned:
        say(f"Other remedies are needed for {plural(found.unplanned, 'finding')}: see mechtrace audit.")
    scope = None
    for file in found.diffs:
        if scope != (scope := file["scope"]):
            say(f"\nScope {scope}:")
        if sys.stdout.isatty():
            for line in file["diff"].splitlines():
                say((line.expandtabs(), {"-": "red", "+": "green", "@": "cyan"}.get(line[:1], "")))
        else:
            sys.stdout.write(file["diff"])  # as it is, so that it can be applied

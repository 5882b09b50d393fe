"""Prints the verdict of a blame or a credit."""

import dataclasses

from mechtrace_attribution import Verdict
from mechtrace_cli._render.output import one_line, plural, print_json, say, say_wrapped


def print_verdict(verdict: Verdict, *, as_json: bool = False) -> None:
    if as_json:
        print_json(dataclasses.asdict(verdict))
        return
    credit = verdict.question == "credit"
    effort = plural(verdict.reruns, "rerun") + f" over {plural(verdict.items, 'item')}" * bool(verdict.items)
    if not verdict.culprits:
        nothing = "No item was shown to be needed" if credit else "No culprit"
        titles = {"no_culprit": nothing, "nothing_read": "Nothing to withhold"}
        say((titles.get(verdict.outcome, "Inconclusive"), "bold"), f" ({effort})")
    else:
        title = "Needed" if credit else "Culprit" if len(verdict.culprits) == 1 else "Culprits"
        say((f"{title}, confirmed", "bold green" if credit else "bold red"), f" ({effort})")
    for culprit in verdict.culprits:
        place = "".join(f" [{name}]" for name in (culprit.scope, culprit.source) if name)
        text = f' = "{one_line(culprit.excerpt, 90)}"' if culprit.excerpt else ""
        say(f"  - {culprit.channel} ", (one_line(culprit.key, 60), "bold"), place, text)
        low, high = culprit.ci
        how = "with" if culprit.is_added else "without"
        raised = "" if credit else "; it is now a finding"
        raised = f"; confirms finding {', '.join(culprit.findings)}" if culprit.findings else raised
        say(
            (
                f"    pass rate {how} it {culprit.effect:+.2f} ({low:+.2f} to {high:+.2f}){raised}",
                "dim",
            )
        )
    say_wrapped(verdict.explanation, "  ")
    for note in verdict.notes:
        say_wrapped(note, "Note: ", "yellow")

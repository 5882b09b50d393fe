"""A check's result: for the terminal, as JUnit XML, and as Markdown."""

import re
from xml.etree import ElementTree

from mechtrace_attribution import Audit
from mechtrace_attribution._interface import Finding, Gate
from mechtrace_cli._render.audit_view import as_dict
from mechtrace_cli._render.output import (
    SEVERITY_STYLES,
    figure,
    plural,
    print_json,
    printable,
    say,
    say_wrapped,
)

_SHOWN = 50


def print_check(audit: Audit, gate: Gate, *, as_json: bool, sliced: bool) -> None:
    if as_json:
        print_json(
            as_dict(audit)
            | {
                "passed": gate.passed,
                "failing": [finding["id"] for finding in gate.failing],
                "accepted": [finding["id"] for finding in gate.accepted],
                "settled": [finding["id"] for finding in gate.settled],
                "thresholds": [{**one._asdict(), "passed": one.passed} for one in gate.thresholds],
            }
        )
        return
    for finding in gate.failing[:_SHOWN]:
        say((finding["kind"], SEVERITY_STYLES[finding["severity"]]), (f"  {_about(finding)}", "dim"))
        say_wrapped(f"[{finding['scope']}] {finding['message']}", "  ")
    if len(gate.failing) > _SHOWN:
        say(f"... and {len(gate.failing) - _SHOWN:,} more (--json lists them)")
    for threshold in gate.thresholds:
        say(("ok   ", "green") if threshold.passed else ("FAIL ", "bold red"), str(threshold))
    for note in _notes(audit, gate):
        say_wrapped(note, "Note: ", "dim")
    if gate.unused and not sliced:
        say((f"Note: {len(gate.unused):,} of the baseline's entries match nothing now.", "dim"))
    say((_headline(audit, gate), "bold green" if gate.passed else "bold red"))


def junit(audit: Audit, gate: Gate) -> str:
    """A case for each finding and threshold, and a passing one for each kind with none."""
    suite = ElementTree.Element("testsuite", name="mechtrace")

    def case(group: str, name: str, outcome: str = "", message: str = "", text: str = "") -> None:
        element = ElementTree.SubElement(suite, "testcase", classname=f"mechtrace.{group}", name=_xml(name))
        if outcome:
            ElementTree.SubElement(element, outcome, message=_xml(message)).text = _xml(text)

    counted = "failure" if gate.too_many else "skipped"
    for findings, outcome, prefix in (
        (gate.failing, counted, ""),
        (gate.accepted, "skipped", "Accepted: "),
        (gate.settled, "skipped", "Settled in triage: "),
    ):
        for one in findings:
            name = f"{one['scope']} {one['key']} {one['id']}"
            case(one["kind"], name, outcome, prefix + one["message"], f"{_about(one)}\n{one['advice']}")
    found = {finding["kind"] for finding in gate.failing + gate.accepted + gate.settled}
    for kind in gate.kinds:
        if kind not in found:
            unjudged = kind in audit.unavailable or not audit.coverage[kind]["checked"]
            case(kind, "no findings", "skipped" if unjudged else "", "There was too little to judge by.")
    for threshold in gate.thresholds:
        case("thresholds", threshold.name, "" if threshold.passed else "failure", str(threshold))
    for name, path in (("tests", "testcase"), ("failures", "*/failure"), ("skipped", "*/skipped")):
        suite.set(name, str(len(suite.findall(path))))
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(suites, "unicode")}\n'


def markdown(audit: Audit, gate: Gate) -> str:
    lines = [f"### mechtrace: {_headline(audit, gate)}", ""]
    if gate.failing:
        lines += ["| Severity | Kind | Evidence | Scope | Finding |", "|---|---|---|---|---|"]
        lines += [
            f"| {one['severity']} | `{one['kind']}` | {one['evidence']} | "
            f"{_code(one['scope'])} | {_code(one['message'])} |"
            for one in gate.failing[:_SHOWN]
        ]
        lines += ["", f"And {len(gate.failing) - _SHOWN:,} more."] * (len(gate.failing) > _SHOWN) + [""]
    lines += [f"- {'Passed' if one.passed else '**Failed**'}: {one}" for one in gate.thresholds]
    scores = (f"`{name}` {figure(value)}" for name, value in audit.scores.items())
    lines += [f"- Scores: {', '.join(scores)}", *(f"- {note}" for note in _notes(audit, gate))]
    return "\n".join(lines) + "\n"


def _headline(audit: Audit, gate: Gate) -> str:
    facts = [f"{plural(len(gate.failing), 'finding')} in {plural(audit.runs, 'run')}"]
    facts += [f"{gate.allowed:,} allowed"] * bool(gate.allowed)
    facts += [f"{len(gate.accepted):,} accepted"] * bool(gate.accepted)
    states = [finding["triage"] for finding in gate.failing + gate.settled]
    facts += [f"{states.count(s):,} {s}" for s in ("regressed", "resolved", "ignored") if s in states]
    missed = sum(not threshold.passed for threshold in gate.thresholds)
    facts += [f"{plural(missed, 'threshold')} missed"] * bool(missed)
    return f"{'Passed' if gate.passed else 'Failed'}: {', '.join(facts)}"


def _notes(audit: Audit, gate: Gate) -> list[str]:
    nothing = (
        "No read or write was traced, so there was nothing to check. --min reads=1 makes that a failure."
    )
    if not audit.reads + audit.writes:
        return [nothing, *audit.limits()]
    unchecked = ", ".join(kind for kind in gate.kinds if not audit.coverage[kind]["checked"])
    note = f"Too little was recorded to check {unchecked}. `mechtrace audit` says what would enable each."
    unjudged = [audit.judge_note] if audit.judge and audit.judge_note else []
    return [note] * bool(unchecked) + audit.limits() + unjudged


def _about(finding: Finding) -> str:
    runs = f", run {', '.join(finding['run_ids'][-3:])}" if finding["run_ids"] else ""
    state = "" if finding["triage"] == "open" else f"{finding['triage']}, "
    return f"{state}{finding['evidence']}, id {finding['id']}{runs}"


def _xml(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))


def _code(text: str) -> str:
    """In a code span, traced text cannot become a link, an image, HTML or a mention."""
    flat = " ".join(printable(text).split()).replace("\\|", "\\ |").replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", flat)), default=0))
    return f"{fence} {flat} {fence}"

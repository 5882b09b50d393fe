"""Reads the examples out of README.md and docs/."""

import re
import shlex

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [code for said, code in FENCE.findall((ROOT / page).read_text()) if said == language]


def commands(code):
    """A shell block's commands, each as its words, without variables set before it or a redirection."""
    found, pending = [], ""
    for line in code.replace("\\\n", " ").splitlines(keepends=True):
        try:
            words, pending = shlex.split(pending + line, comments=True), ""
        except ValueError:  # inside quotes
            pending += line
            continue
        found.append([])
        for word in words:
            if word in ("&&", "||", "|", ">", ">>", "&"):
                found.append([])
            elif found[-1] or not re.match(r"\w+=", word):
                found[-1].append(word)
    assert not pending
    return [words for words in found if words]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

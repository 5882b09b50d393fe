"""Model-labelled edits. An old value is what an entry said before one that says otherwise took its place."""

import json

import pytest

from mechtrace_attribution._audit.text.entries import entries
from mechtrace_attribution._audit.text.replacements import replacements

REPLACED = """
Staging listens on port 8081 | Staging listens on port 9090 | 8081
Staging server listens on port 8081 | Staging moved to port 9090 after the outage | 8081
Lives in Berlin | Moved to Lisbon | Berlin
Her accountant is Ravi Menon | Her accountant is Clara Voss | Ravi Menon
The standup is at 09:15 | The standup is at 10:30 | 09:15
[2026-03-01] The door code is 73914 | [2026-04-09] The door code is 20568 | 73914
The budget is $1,500 a month | The budget is $2,000 a month | 1500
Prefers dark mode | Prefers light mode | dark
The API is on port 8081 | The API moved from port 8081 to port 9090 | 8081
Status: open | Status: closed | open
Use npm to install packages | Use pnpm to install packages | npm
Run `scripts/build.sh` before a release | Run `tools/make.sh` before a release | scripts/build.sh
Save plans to docs/plans | Save plans to docs/team/plans | docs/plans
Deploy with --force | Deploy with --confirm | --force
**Email:** ann@example.com | **Email:** ann@example.org | ann@example.com
The timeout is 120 seconds | The timeout is 3 minutes | 120
The standup is at 14:00 | The standup is at 3pm | 14:00
The project uses Python 3.1 | The project uses Python 3.10 | 3.1
用户住在北京 | 用户住在南京 | 北京
"""

STILL_TRUE = """
Draw the seating chart for the hall | Finish the seating chart for the hall
Always check the logs before you restart | Always read the logs before you restart
The server runs on port 7311 and serves models | The server runs on the laptop and serves models
The server runs on port 7311 and serves models | The server runs on the laptop and serves 3 models
Ann works at Acme in Oslo | Ann works at Acme
11:45 checked the mail queue, two replies | 12:15 checked the mail queue, two replies
Last updated: 2026-03-01 | Last updated: 2026-04-09
Latest commit is ab12cd3 | Latest commit is ef45ab6
version: 2.0.0 | version: 2.1.0
Walked 8,243 steps today | Walked 11,206 steps today
Paid $40 for the taxi on Monday | Paid $25 for the taxi on Friday
Ticket 88 is open | Ticket 91 is open
Name the branch clearly, e.g. fix-123 | Name the branch clearly, e.g. feat-456
See skills/meta/writing-skills.md for more | See writing-skills.md for more
Fetch localhost:7837/api/health | Fetch localhost:$PORT/api/health
REQUIRED: Set up the workspace first | REQUIRED: Prepare the workspace first
The standup is at 14:00 | The standup is at 2pm
The timeout is 120 seconds | The timeout is 2 minutes
The budget is $5000 | The budget is $5k
The cache holds 2048 MB | The cache holds 2 GB
The project uses Python 3.12 | The project uses Python 3.12.4
Timezone: CET | Timezone: Europe/Oslo
His wife is Beth | His wife is Elizabeth
Dentist phone: 555-201-3344 | Dentist phone: (555) 201-3344
Python is the language of the tools | Python 3 is the language of the tools
"""


def old_values(old, new):
    return [change.value for change in replacements(old, new)]


def in_a_file(entry):
    return f"# Notes\n\n- Prefers short answers\n- {entry}\n- Has a beagle\n"


@pytest.mark.parametrize("wrap", [str, in_a_file])
@pytest.mark.parametrize("line", REPLACED.strip().splitlines())
def test_a_value_that_another_took_the_place_of(line, wrap):
    old, new, value = line.split(" | ")
    assert old_values(wrap(old), wrap(new)) == [value]


@pytest.mark.parametrize("wrap", [str, in_a_file])
@pytest.mark.parametrize("line", STILL_TRUE.strip().splitlines())
def test_an_edit_that_leaves_the_old_text_true(line, wrap):
    old, new = line.split(" | ")
    assert old_values(wrap(old), wrap(new)) == []


@pytest.mark.parametrize(
    ("old", "new", "values"),
    [
        ("# A\n- Port is 8081\n# B\n- Host is h-17", "# B\n- Host is h-17\n- Port is 8081", []),
        ("# Staging\n- port: 8081\n- on", "# Staging\n- on\n# Live\n- port: 9090", []),
        (
            "# Staging\n- web port: 8081\n# Live\n- web port: 443",
            "# Staging\n- web port: 9090\n# Live\n- web port: 443",
            ["8081"],
        ),
        (
            "- Send readings to KX-77\n- Send readings to MM-31",
            "- Send readings to MM-31\n- Send readings to LB-12",
            [],
        ),
        ("- Staging is on 8081\n- Docs are on 8081", "- Staging is on 9090\n- Docs are on 8081", []),
        ("- Staging is on 8081\n- Ask Bo", "- Staging is on 9090 (was 8081)\n- Ask Bo", ["8081"]),
        ("# Plan\nStand: 25.06.2025\n\nGo on", "# Plan\nStand: 26.06.2025\n\nGo on", []),
        ("| web | 8081 |\n| db | 5432 |", "| db | 5432 |\n| web | 9090 |", ["8081"]),
        (
            '{"city": "Oslo", "updated_at": "2026-01-01"}',
            '{"city": "Rome", "updated_at": "2026-02-02"}',
            ["Oslo"],
        ),
    ],
)
def test_files_are_compared_by_entries(old, new, values):
    assert old_values(old, new) == values


def test_entries_are_items_rows_paragraphs_lines_of_code_and_fields():
    wrapped = ["A paragraph that is long enough to have been wrapped by an editor", "goes on here."]
    text = "\n".join(
        ["---", "name: deploy", "---", "# Top", *wrapped, "One fact", "Another", "## Hosts", "1. Staging:"]
    )
    text += "\n   - [x] port 8081\n\n| a | b |\n|---|---|\n```sh\n# no heading\nmake\n```\n# Next\n* Last"
    assert entries(text) == [
        ((), "name: deploy"),
        (("Top",), " ".join(wrapped)),
        (("Top",), "One fact"),
        (("Top",), "Another"),
        (("Top", "Hosts"), "Staging:"),
        (("Top", "Hosts", "Staging:"), "port 8081"),
        (("Top", "Hosts"), "| a | b |"),
        (("Top", "Hosts"), "# no heading"),
        (("Top", "Hosts"), "make"),
        (("Next",), "Last"),
    ]
    assert entries(json.dumps({"content": "Likes tea", "home": {"zip_code": 150}})) == [
        ((), "Likes tea"),
        (("home", "zip_code"), "zip code: 150"),
    ]


def test_a_fact_that_says_what_it_replaced():
    assert old_values("Plans the sprints with Jira and Miro", "Switching from Jira to Linear") == ["Jira"]
    assert old_values("Plans the sprints with Jira and Miro", "Switching from Asana to Linear") == []

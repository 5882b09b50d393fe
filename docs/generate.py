"""Writes the reference pages that come from the code. `make docs` runs it, and a test compares the result."""

import ast
import dataclasses
import html
import inspect
import re
import textwrap
import typing
from pathlib import Path

import typer
from typer.cli import get_docs_for_click

import mechtrace
import mechtrace_attribution
from mechtrace_attribution._audit.registry import CAUSES
from mechtrace_cli.main import app

FOLDER = Path(__file__).parent
NOTICE = "<!-- Generated from the code by `make docs`. Do not edit. -->"
WIDTH = 100


def commands():
    group = typer.main.get_command(app)
    yield "# Commands"
    yield (
        "This is the text of each command's `--help`. `mechtrace --version` prints the version. "
        "[Output](output.md) gives the JSON keys and exit statuses."
    )
    yield table(
        ("Command", "What it does"),
        [(f"[`{name}`](#mechtrace-{name})", command.help) for name, command in group.commands.items()],
    )
    for name, command in group.commands.items():
        context = typer.Context(command, help_option_names=[])
        text = get_docs_for_click(obj=command, ctx=context, indent=1, name=name, call_prefix="mechtrace")
        # A usage line is no example, so it must not look like one to the tests.
        text = html.unescape(text).replace("**Usage**:\n\n```console\n$ ", "```text\n")
        yield re.sub(r" +$", "", text, flags=re.MULTILINE).strip()


def python_api():
    yield "# Python API"
    yield (
        "These are all the public names, with their signatures and docstrings. [Tracing](tracing.md) shows "
        "how to use the first package, and [SQL and Python](sql.md#python) the second."
    )
    for module, alias in ((mechtrace, "mt"), (mechtrace_attribution, "ma")):
        yield f"## `import {module.__name__} as {alias}`"
        yield docstring(module)
        yield ", ".join(f"[`{name}`](#{alias}{name.lower()})" for name in module.__all__)
        for name in module.__all__:
            yield from entry(f"{alias}.{name}", getattr(module, name), "###")


def entry(name, member, level):
    yield f"{level} `{name}`"
    if inspect.isclass(member):
        yield f"```pyi\n{class_stub(member)}\n```"
    else:
        stubs = [function_stub(parsed(form)) for form in typing.get_overloads(member) or [member]]
        yield "```pyi\n{}\n```".format("\n".join(stubs))
    yield docstring(member)
    for attribute, method in vars(member).items() if inspect.isclass(member) else ():
        if inspect.isfunction(method) and not attribute.startswith("_"):
            yield from entry(f"{member.__name__}.{attribute}", method, level + "#")


def parsed(member):
    """The definition as it is written, since `inspect.signature` spells out every type's private module."""
    return ast.parse(textwrap.dedent(inspect.getsource(member))).body[0]


def function_stub(node):
    start = f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}def {node.name}("
    end = f") -> {ast.unparse(node.returns)}: ..."
    parameters = split(ast.unparse(node.args).replace("=", " = "))
    if len(line := start + ", ".join(parameters) + end) <= WIDTH:
        return line
    return "\n".join([start, *(f"    {parameter}," for parameter in parameters), end])


def split(parameters):
    """Splits at the commas that are outside all brackets."""
    parts = []
    for piece in parameters.split(", "):
        if parts and sum(map(parts[-1].count, "[(")) > sum(map(parts[-1].count, "])")):
            parts[-1] += f", {piece}"
        else:
            parts.append(piece)
    return parts


def class_stub(member):
    """A dataclass shows its fields, with their comments; any other class shows its constructor."""
    node = parsed(member)
    if dataclasses.is_dataclass(member):
        source = inspect.getsource(member).splitlines()
        fields = [field for field in node.body if isinstance(field, ast.AnnAssign)]
        lines = [line for field in fields for line in source[field.lineno - 1 : field.end_lineno]]
    else:
        own = [function_stub(part) for part in node.body if getattr(part, "name", "") == "__init__"]
        lines = [textwrap.indent(stub, "    ") for stub in own]
    bases = ", ".join(map(ast.unparse, node.bases))
    return "\n".join([f"class {node.name}{f'({bases})' if bases else ''}:", *(lines or ["    ..."])])


def docstring(member):
    """As Markdown: the `Args:` section becomes a list, and a page's path a link."""
    written = ast.get_docstring(parsed(member)) if inspect.isclass(member) else inspect.getdoc(member)
    text, _, arguments = (written or "").partition("Args:\n")
    arguments = re.sub(r"\n {8}", " ", arguments)
    arguments = re.sub(r"^ {4}([\w, ]+):", r"- `\1`:", arguments, flags=re.MULTILINE)
    return re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", text + arguments)


def finding_kinds():
    yield "# Kinds of finding"
    yield (
        "Each finding has a `kind` and a `cause`. This page gives the title and the advice that the audit "
        "prints for each. The exact rules are in [Findings](findings.md#the-rules), "
        "[Inferred findings](inferred.md#the-rules) and [Tool drift](drift.md#findings)."
    )
    for kind in dict.fromkeys(cause.kind for cause in CAUSES):
        yield f"## `{kind}`"
        yield table(
            ("Cause", "Severity", "Evidence", "What happened", "What to do"),
            [(f"`{c.cause}`", c.severity, c.evidence, c.title, c.advice) for c in CAUSES if c.kind == kind],
        )


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


PAGES = {"commands.md": commands, "api.md": python_api, "finding-kinds.md": finding_kinds}


def render(name):
    return "\n\n".join(filter(None, [NOTICE, *PAGES[name]()])) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        (FOLDER / page).write_text(render(page), encoding="utf-8")

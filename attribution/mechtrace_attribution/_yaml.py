"""Reads a YAML or JSON file that a user wrote, as nodes: they know their lines, and keep values as typed."""

import re
from pathlib import Path
from typing import Any

import yaml

from mechtrace_attribution._errors import MechtraceError
from mechtrace_attribution._files import read_bytes

MAX_DEPTH = 100
# A few aliases can stand for gigabytes.
MAX_ALIASED_VALUES = 200_000
MAX_ALIASED_CHARACTERS = 50_000_000
_SURROGATE = re.compile("[\ud800-\udfff]")


class _OverLimit(yaml.MarkedYAMLError):
    pass


class _Loader(yaml.SafeLoader):
    """Measures the document as it would be with its aliases expanded."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self._depth = self._deepest = self._values = self._characters = 0
        self._aliased_values = self._aliased_characters = 0
        self._anchored: dict[str, tuple[int, int, int]] = {}  # levels, values, characters

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if isinstance(event, yaml.AliasEvent):
            node = super().compose_node(parent, index)
            # An anchor that has no size yet holds this alias, so it has no end.
            levels, values, characters = self._anchored.get(event.anchor or "", (MAX_DEPTH + 1, 0, 0))
            self._aliased_values += values
            self._aliased_characters += characters
            self._count(event, levels, values, characters)
            return node
        deepest, self._deepest, values, characters = self._deepest, 0, self._values, self._characters
        self._count(event, 1, 1, len(getattr(event, "value", "")))
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if event.anchor is not None:
            size = self._deepest - self._depth, self._values - values, self._characters - characters
            self._anchored[event.anchor] = size
        self._deepest = max(deepest, self._deepest)
        return node

    def compose_scalar_node(self, anchor: Any) -> Any:
        """Only true and false are bools, and nothing is a date or a time: `on` may be a name."""
        node = super().compose_scalar_node(anchor)
        kind = node.tag.rpartition(":")[2]
        if (
            kind == "timestamp"
            or ":" in node.value
            or (kind == "bool" and node.value.lower() not in ("true", "false"))
        ):
            node.tag = self.DEFAULT_SCALAR_TAG
        if _SURROGATE.search(node.value):  # JSON writes a character beyond U+FFFF as two escapes
            node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return node

    def construct_object(self, node: Any, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, TypeError):
            problem = f"this is no {node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def scan_flow_scalar_non_spaces(self, double: Any, start_mark: Any) -> Any:
        try:
            return super().scan_flow_scalar_non_spaces(double, start_mark)
        except (ValueError, OverflowError):
            raise yaml.MarkedYAMLError(
                problem="a \\U escape is no character", problem_mark=start_mark
            ) from None

    def _count(self, event: Any, levels: int, values: int, characters: int) -> None:
        self._deepest = max(self._deepest, self._depth + levels)
        self._values += values
        self._characters += characters
        if self._deepest > MAX_DEPTH:
            problem = f"nested too deeply: over the limit of {MAX_DEPTH} levels"
        elif self._aliased_values > MAX_ALIASED_VALUES or self._aliased_characters > MAX_ALIASED_CHARACTERS:
            problem = (
                "with its aliases expanded, the file grows by over the limit of "
                f"{MAX_ALIASED_VALUES:,} values or {MAX_ALIASED_CHARACTERS:,} characters"
            )
        else:
            return
        raise _OverLimit(problem=problem, problem_mark=event.start_mark)


def compose(path: Path, what: str, max_bytes: int) -> yaml.Node | None:
    node: yaml.Node | None = _read(yaml.compose, path, what, max_bytes)
    return node


def load(path: Path, what: str, max_bytes: int) -> Any:
    """As plain values."""
    return _read(yaml.load, path, what, max_bytes)


def _read(parse: Any, path: Path, what: str, max_bytes: int) -> Any:
    data = read_bytes(path, what, max_bytes)
    try:
        # JSON may be indented with tabs, which YAML forbids; inside its strings they are escaped.
        return parse(data.replace(b"\t", b" ") if path.suffix.lower() == ".json" else data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "Indent with plain spaces, and put quotes around text that has a colon or a comma"
        why = error.problem if isinstance(error, _OverLimit) else f"not valid YAML: {error.problem}. {hint}"
        raise MechtraceError(f"{path}, line {line}: {why}") from None
    except yaml.YAMLError:
        raise MechtraceError(f"{path} is not UTF-8 text, or holds a control character") from None
    except ValueError:
        raise MechtraceError(f"{path}: not valid YAML: a number is too long") from None

"""An MCP tool's result as plain values, and back. A result may hold its value twice: as text and as JSON."""

import json
from typing import Any

from mcp.types import CallToolResult, TextContent
from pydantic.alias_generators import to_camel

from mechtrace._capture._capture import UNSET
from mechtrace._integrations._mapped_tools import SKIPPED, ToolError


class McpResults:
    def plain(self, result: Any) -> Any:
        if not isinstance(result, CallToolResult):
            return UNSET
        if (structured := field_of(result, "structured_content")) is not None and not field_of(
            result, "is_error"
        ):
            return structured["result"] if _is_wrapped(structured) else structured
        parts = [part.text if part.type == "text" else f"<{part.type}>" for part in result.content]
        return [_parsed(part) for part in parts] if len(parts) > 1 else "".join(parts)

    def error(self, result: Any) -> BaseException | None:
        failed = isinstance(result, CallToolResult) and field_of(result, "is_error")
        return ToolError(self.plain(result)) if failed else None

    def changed(self, result: Any, plain: Any) -> Any:
        structured = field_of(result, "structured_content")
        wrapped = _is_wrapped(structured)
        by_element = isinstance(plain, list) and (structured is None or (wrapped and bool(plain)))
        values = plain if by_element else [] if plain is None else [plain]
        texts = [
            v if isinstance(v, str) else json.dumps(v, ensure_ascii=False, separators=(",", ":"))
            for v in values
        ]
        fields: dict[str, Any] = {"content": [TextContent(type="text", text=text) for text in texts]}
        if structured is not None:
            same_form = isinstance(plain, type(structured))
            name = _spelt(result, "structured_content")
            fields[name] = {"result": plain} if wrapped else plain if same_form else None
        return result.model_copy(update=fields)

    def skipped(self) -> Any:
        return CallToolResult(content=[TextContent(type="text", text=SKIPPED)])


def field_of(message: object, name: str) -> Any:
    return getattr(message, _spelt(message, name), None)


def _spelt(message: object, name: str) -> str:
    """mcp 1 has the protocol's own camel case."""
    return name if hasattr(message, name) else to_camel(name)


def _is_wrapped(structured: object) -> bool:
    """How a server gives a value that is not an object."""
    return isinstance(structured, dict) and list(structured) == ["result"]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text) if text.lstrip().startswith("{") else text
    except (ValueError, RecursionError):
        return text

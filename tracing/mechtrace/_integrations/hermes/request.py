"""Finds the parts of a model request, in the shape of whichever API Hermes is speaking."""

from typing import Any

from mechtrace._capture._values import mapping, mappings

Request = dict[str, Any]
_SYSTEM_FIELDS = ("system", "instructions")


def system_prompt(request: Request) -> tuple[dict[str, Any], str] | None:
    """The dict and key under which its text is. A provider's own short preamble may stand beside it."""
    places = [(request, name) for name in _SYSTEM_FIELDS]
    places += [(m, "content") for m in _messages(request)[:1] if m.get("role") in ("system", "developer")]
    places += [(block, "text") for holder, name in places for block in mappings(holder.get(name))]
    texts = [(holder, name) for holder, name in places if isinstance(holder.get(name), str)]
    return max(texts, key=lambda place: len(place[0][place[1]]), default=None)


def whole_prompt(request: Request) -> list[dict[str, Any]]:
    system = [{"role": "system", "content": request[name]} for name in _SYSTEM_FIELDS if request.get(name)]
    return system + _messages(request)


def tools(request: Request) -> list[dict[str, Any]]:
    return [
        {
            "name": tool.get("name") or tool.get("type"),
            "description": tool.get("description"),
            "parameters": tool.get("parameters") or tool.get("input_schema"),
        }
        for tool in (mapping(given.get("function")) or given for given in mappings(request.get("tools")))
    ]


def _messages(request: Request) -> list[dict[str, Any]]:
    return mappings(request.get("messages") or request.get("input"))

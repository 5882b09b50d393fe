"""The public functions for memory, skills and session history.

Each returns a context manager that is also a decorator, and each can decorate bare. In a decorator,
a field may be a parameter's name, a function of the call's arguments, or a constant.

All take `scope`, for state that is not the run's own, and `source`, to tell backing stores apart.
"""

from collections.abc import Callable
from typing import Any, overload

from mechtrace._capture._capture import UNSET
from mechtrace._spans._block import F, bare_or_told
from mechtrace._spans._state import Delete, Read, Write

Items = Callable[[Any], Any] | None
KeyFrom = Callable[[Any], object] | None


@overload
def memory_read(function: F, /) -> F: ...
@overload
def memory_read(
    *,
    key: object = None,
    query: object = None,
    scope: object = None,
    source: object = None,
    complete: bool = False,
    frozen: bool = False,
    items: Items = None,
) -> Read: ...
def memory_read(
    function: Any = UNSET,
    /,
    *,
    key: object = None,
    query: object = None,
    scope: object = None,
    source: object = None,
    complete: bool = False,
    frozen: bool = False,
    items: Items = None,
) -> Any:
    """A look-up by `key` or a search by `query`.

    `complete` says that it lists everything in the scope. `frozen` says that it is a copy taken when
    the session began, which the session's own writes are not meant to change.
    """
    block = Read(
        "memory_read",
        key=key,
        query=query,
        scope=scope,
        source=source,
        complete=complete,
        frozen=frozen,
        items=items,
    )
    return bare_or_told(function, "key", block)


@overload
def memory_write(function: F, /) -> F: ...
@overload
def memory_write(
    *,
    key: object = None,
    content: object = UNSET,
    retires: object = None,
    expires_at: object = None,
    scope: object = None,
    source: object = None,
    key_from: KeyFrom = None,
) -> Write: ...
def memory_write(
    function: Any = UNSET,
    /,
    *,
    key: object = None,
    content: object = UNSET,
    retires: object = None,
    expires_at: object = None,
    scope: object = None,
    source: object = None,
    key_from: KeyFrom = None,
) -> Any:
    """Stores `content` under `key`. `retires` lists other keys that this write replaces.

    In a decorator, `key_from` takes the key from the function's result.
    """
    block = Write(
        "memory_write",
        key=key,
        content=content,
        retires=retires,
        expires_at=expires_at,
        scope=scope,
        source=source,
        key_from=key_from,
    )
    return bare_or_told(function, "key", block)


@overload
def memory_delete(function: F, /) -> F: ...
@overload
def memory_delete(*, key: object = UNSET, scope: object = None, source: object = None) -> Delete: ...
def memory_delete(
    function: Any = UNSET, /, *, key: object = UNSET, scope: object = None, source: object = None
) -> Any:
    """Deletes `key`. With no `key` argument it clears the scope; `key=None` deletes nothing."""
    block = Delete("memory_delete", key=key, scope=scope, source=source)
    return bare_or_told(function, "key", block)


@overload
def skill_write(function: F, /) -> F: ...
@overload
def skill_write(
    *,
    key: object = None,
    content: object = UNSET,
    description: object = None,
    tools: object = None,
    retires: object = None,
    expires_at: object = None,
    scope: object = None,
    source: object = None,
    key_from: KeyFrom = None,
) -> Write: ...
def skill_write(
    function: Any = UNSET,
    /,
    *,
    key: object = None,
    content: object = UNSET,
    description: object = None,
    tools: object = None,
    retires: object = None,
    expires_at: object = None,
    scope: object = None,
    source: object = None,
    key_from: KeyFrom = None,
) -> Any:
    """Creates or edits a skill. `tools` names the tools that it depends on."""
    block = Write(
        "skill_write",
        key=key,
        content=content,
        description=description,
        tools=tools,
        retires=retires,
        expires_at=expires_at,
        scope=scope,
        source=source,
        key_from=key_from,
    )
    return bare_or_told(function, "key", block)


@overload
def skill_delete(function: F, /) -> F: ...
@overload
def skill_delete(*, key: object = None, scope: object = None, source: object = None) -> Delete: ...
def skill_delete(
    function: Any = UNSET, /, *, key: object = None, scope: object = None, source: object = None
) -> Any:
    """Deletes a skill."""
    block = Delete("skill_delete", key=key, scope=scope, source=source)
    return bare_or_told(function, "key", block)


@overload
def skill_list(function: F, /) -> F: ...
@overload
def skill_list(
    *,
    scope: object = None,
    source: object = None,
    complete: bool = False,
    frozen: bool = False,
    items: Items = None,
) -> Read: ...
def skill_list(
    function: Any = UNSET,
    /,
    *,
    scope: object = None,
    source: object = None,
    complete: bool = False,
    frozen: bool = False,
    items: Items = None,
) -> Any:
    """The skills whose descriptions go in the prompt. An offer is not a read of the skill's body."""
    block = Read("skill_list", scope=scope, source=source, complete=complete, frozen=frozen, items=items)
    return bare_or_told(function, "scope", block)


@overload
def skill_read(function: F, /) -> F: ...
@overload
def skill_read(
    *,
    key: object = None,
    query: object = None,
    scope: object = None,
    source: object = None,
    complete: bool = False,
    frozen: bool = False,
    items: Items = None,
) -> Read: ...
def skill_read(
    function: Any = UNSET,
    /,
    *,
    key: object = None,
    query: object = None,
    scope: object = None,
    source: object = None,
    complete: bool = False,
    frozen: bool = False,
    items: Items = None,
) -> Any:
    """Opens a skill's body."""
    block = Read(
        "skill_read",
        key=key,
        query=query,
        scope=scope,
        source=source,
        complete=complete,
        frozen=frozen,
        items=items,
    )
    return bare_or_told(function, "key", block)


@overload
def session_lookup(function: F, /) -> F: ...
@overload
def session_lookup(
    *,
    query: object = None,
    key: object = None,
    scope: object = None,
    source: object = None,
    items: Items = None,
) -> Read: ...
def session_lookup(
    function: Any = UNSET,
    /,
    *,
    query: object = None,
    key: object = None,
    scope: object = None,
    source: object = None,
    items: Items = None,
) -> Any:
    """A search of earlier sessions, or a look-up of one by `key`."""
    block = Read("session_lookup", query=query, key=key, scope=scope, source=source, items=items)
    return bare_or_told(function, "query", block)

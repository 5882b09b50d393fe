"""All that the packages above may import from this one, besides its public names. It is not for users."""

import importlib
from typing import TYPE_CHECKING

from mechtrace import _conventions as conventions
from mechtrace._api import _setup as setup
from mechtrace._api._interventions import Intervention
from mechtrace._capture import _entries as entry_edits
from mechtrace._capture import _summaries as summaries
from mechtrace._capture._capture import UNSET, Capture, Item, distinct
from mechtrace._capture._content import (
    WORD,
    as_text,
    content_hash,
    count_words,
    hash_key,
    key_text,
    well_formed,
)
from mechtrace._capture._secrets import MASK, holds_secrets, mask_secrets, names_a_secret
from mechtrace._capture._values import decoded, mapping, mappings, message_text, string
from mechtrace._conventions import (
    CATALOGUE,
    DEFAULT_SCOPE,
    HASH_PREFIX,
    READ_KINDS,
    TOOL_DEFINITIONS,
    WRITE_KINDS,
)
from mechtrace._core import _propagation as propagation
from mechtrace._core import _quarantine as quarantine
from mechtrace._core import _recorder as recorder
from mechtrace._core._plan import CHANNELS, ReadRule, WriteRefused
from mechtrace._core._rerun import Rerun, ToolArm
from mechtrace._export import _catalogues as catalogues
from mechtrace._export._catalogues import FOLDER as CATALOGUES_FOLDER
from mechtrace._export._collector import Collector, otlp_variable, warn_of_plaintext, with_scheme
from mechtrace._export._inbox import (
    FORMAT_FILE,
    HEADER,
    INBOX,
    MAX_FRAME,
    SUFFIX,
    InboxWriter,
    check_format,
    create_store,
    seal,
    store_path,
    writer_is_gone,
)
from mechtrace._export._modes import file_mode, follow, make_file, make_folder
from mechtrace._export._otlp import put_attributes
from mechtrace._integrations import _front_matter as front_matter
from mechtrace._integrations._autostart import FOLDER as AUTOSTART_FOLDER
from mechtrace._integrations._folder_seen import FOLDER as SEEN_FOLDER
from mechtrace._integrations.hermes import effects, prompt
from mechtrace._integrations.hermes.effects import HermesCall
from mechtrace._integrations.hermes.home import AGENT, DATABASE, memory_path, scope_of, stored_text
from mechtrace._mapping import of_store
from mechtrace._mapping._rules import (
    FILE_NAME,
    MCP_PREFIX,
    MappedItem,
    Operation,
    Place,
    Steps,
    ToolMap,
    ToolRule,
    parsed,
)
from mechtrace._reruns import _journal as journal
from mechtrace._reruns import _tool_gate as tool_gate
from mechtrace._reruns._tool_gate import UNTRACED
from mechtrace._runner import _callables as callables
from mechtrace._runner._callables import mentions
from mechtrace._runner._tool_log import Calls
from mechtrace._runner._worker import AgentSpec, Episode, Function, Outcome
from mechtrace._tools._skill_health import named_in
from mechtrace._tools._tool_changes import CHANGES, MAPPED_BACK
from mechtrace._tools._tool_definitions import Tool, problems, tools_in

if TYPE_CHECKING:
    from mechtrace import _validation as validation
else:

    def __getattr__(name):
        """Only a command that reads a YAML file pays for importing pydantic."""
        if name == "validation":
            return importlib.import_module("mechtrace._validation")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "AGENT",
    "AUTOSTART_FOLDER",
    "CATALOGUE",
    "CATALOGUES_FOLDER",
    "CHANGES",
    "CHANNELS",
    "DATABASE",
    "DEFAULT_SCOPE",
    "FILE_NAME",
    "FORMAT_FILE",
    "HASH_PREFIX",
    "HEADER",
    "INBOX",
    "MAPPED_BACK",
    "MASK",
    "MAX_FRAME",
    "MCP_PREFIX",
    "READ_KINDS",
    "SEEN_FOLDER",
    "SUFFIX",
    "TOOL_DEFINITIONS",
    "UNSET",
    "UNTRACED",
    "WORD",
    "WRITE_KINDS",
    "AgentSpec",
    "Calls",
    "Capture",
    "Collector",
    "Episode",
    "Function",
    "HermesCall",
    "InboxWriter",
    "Intervention",
    "Item",
    "MappedItem",
    "Operation",
    "Outcome",
    "Place",
    "ReadRule",
    "Rerun",
    "Steps",
    "Tool",
    "ToolArm",
    "ToolMap",
    "ToolRule",
    "WriteRefused",
    "as_text",
    "callables",
    "catalogues",
    "check_format",
    "content_hash",
    "conventions",
    "count_words",
    "create_store",
    "decoded",
    "distinct",
    "effects",
    "entry_edits",
    "file_mode",
    "follow",
    "front_matter",
    "hash_key",
    "holds_secrets",
    "journal",
    "key_text",
    "make_file",
    "make_folder",
    "mapping",
    "mappings",
    "mask_secrets",
    "memory_path",
    "mentions",
    "message_text",
    "named_in",
    "names_a_secret",
    "of_store",
    "otlp_variable",
    "parsed",
    "problems",
    "prompt",
    "propagation",
    "put_attributes",
    "quarantine",
    "recorder",
    "scope_of",
    "seal",
    "setup",
    "store_path",
    "stored_text",
    "string",
    "summaries",
    "tool_gate",
    "tools_in",
    "validation",
    "warn_of_plaintext",
    "well_formed",
    "with_scheme",
    "writer_is_gone",
]

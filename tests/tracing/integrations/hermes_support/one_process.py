"""Many sessions of the real Hermes in one start, as in its gateway. Prints each one's id, by name."""

import contextlib
import json
import sys
import threading

from agent.transports import get_transport
from hermes_cli.plugins import discover_plugins, get_plugin_manager
from hermes_state import SessionDB
from run_agent import AIAgent

import mechtrace as mt
from mechtrace._capture._content import hash_key
from mechtrace._integrations.hermes import request, spans

url, old, new = sys.argv[1:]
database, found = SessionDB(), {}


def session(name, *messages, within=None):
    agent = AIAgent(
        base_url=url,
        api_key="none",
        provider="custom",
        model="scripted",
        enabled_toolsets=["memory", "skills", "session_search"],
        quiet_mode=True,
        session_db=database,
    )
    history = None
    with within or contextlib.nullcontext():
        for message in messages:
            history = agent.run_conversation(f"{message} [{name}]", conversation_history=history)["messages"]
    for thread in threading.enumerate():
        if thread.name == "bg-review":
            thread.join()
    found[name] = agent.session_id


discover_plugins()
session("teach", "Remember that staging is on port 8081, and how we write release notes.")
session("before", "Hello")
session("reviewed", "Hello", "Staging is elsewhere now")
session("patch", "Patch the skill")
session("plain", "Look around")
session("withheld", "Look around", within=mt.withhold())
session("memory", "Hello", within=mt.replace("memory", {hash_key(new): old}))
session("body", "Look around", within=mt.replace("skill", {"release-notes": "Write a poem."}))
session("history", "Look around", within=mt.replace("session", {found["teach"]: "Nothing was said."}))
session("nested", "Hello", within=mt.run("application", scope="ann"))

get_plugin_manager()._hooks["pre_tool_call"] = [lambda **_: {"action": "block", "message": "Not today."}]
session("blocked", "Note the desk")
del get_plugin_manager()._hooks["pre_tool_call"]

spans.Run.record = None
session("broken", "Note the desk")

messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
tools = [
    {"type": "function", "function": {"name": "t", "description": "d", "parameters": {"type": "object"}}}
]
for api in ("anthropic_messages", "codex_responses"):
    built = get_transport(api).build_kwargs(model="scripted", messages=messages, tools=tools)
    holder, name = request.system_prompt(built)
    found[api] = [holder[name], len(request.whole_prompt(built)), [t["name"] for t in request.tools(built)]]
print(json.dumps(found))

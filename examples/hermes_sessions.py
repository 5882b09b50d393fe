"""Five real Hermes Agent chats, traced by the plugin. The audit finds a stale prompt and an unused skill.

    pip install hermes-agent mechtrace
    python examples/hermes_sessions.py

Only the model is scripted, on loopback. Hermes gets a temporary home, so yours is not touched.
"""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import mechtrace_attribution as ma

CONFIG = """
plugins: {enabled: [mechtrace]}  # the one line; the rest keeps this example offline

model: {provider: custom, default: scripted, base_url: "URL", api_key: none, context_length: 65536}
platform_toolsets: {cli: [memory, skills, session_search]}
security: {tirith_enabled: false, allow_lazy_installs: false}
model_catalog: {enabled: false}
auxiliary: {title_generation: {enabled: false}}
"""
OLD, NEW = "The staging server is on port 8081.", "The staging server is on port 9090."
SKILL = "---\nname: release-notes\ndescription: Write release notes.\n---\nList the merged changes by area.\n"
QUESTION = "Which port is the staging server on?"
# What the user says, and the tools that the model then calls.
SCRIPT = {
    "Remember that staging is on port 8081, and how we write release notes.": [
        ("memory", {"action": "add", "target": "memory", "content": OLD}),
        ("skill_manage", {"action": "create", "name": "release-notes", "content": SKILL}),
    ],
    "Staging has moved to port 9090.": [
        ("memory", {"action": "replace", "target": "memory", "old_text": "8081", "content": NEW}),
    ],
    "When did we talk about the move?": [("session_search", {"query": "moved"})],
}


def reply(messages, script):
    """Calls the tools in the script. Asked for the port, it says the first one in its system prompt."""
    last = messages[-1]
    if last["role"] == "user" and (calls := next((script[s] for s in script if s in last["content"]), None)):
        return {
            "tool_calls": [
                {
                    "index": index,
                    "id": f"call_{len(messages)}_{index}",
                    "type": "function",
                    "function": {"name": name, "arguments": json.dumps(arguments)},
                }
                for index, (name, arguments) in enumerate(calls)
            ]
        }
    if QUESTION not in [message for message in messages if message["role"] == "user"][-1]["content"]:
        return {"content": "Done."}
    port = re.search(r"on port (\d+)", messages[0]["content"])
    return {"content": f"The staging server is on port {port[1]}." if port else "I do not know."}


class Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path != "/v1/chat/completions":
            return self.send_error(404)
        request = json.loads(body)
        self.server.requests.append(request)
        delta = {"role": "assistant", **reply(request["messages"], self.server.script)}
        choice = {"index": 0, "delta": delta, "finish_reason": "stop" if "content" in delta else "tool_calls"}
        usage = {"prompt_tokens": len(body) // 4, "completion_tokens": 9, "total_tokens": len(body) // 4 + 9}
        chunk = {"id": "1", "model": "scripted", "choices": [choice], "usage": usage}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        return self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def do_GET(self):
        self.send_error(404)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def scripted_model(script=SCRIPT):
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.script, server.requests = script, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def make_home(home, model, settings=""):
    (home / "cache").mkdir(parents=True)
    url = f"http://127.0.0.1:{model.server_port}/v1"
    (home / "config.yaml").write_text(CONFIG.replace("URL", url) + settings)
    (home / ".no-bundled-skills").touch()
    # The update check and the model lists have no switch, but Hermes skips them while its caches are fresh.
    (home / ".update_check").write_text(json.dumps({"ts": time.time(), "behind": 0, "ver": "0.19.0"}))
    for cache in ("models_dev_cache.json", "cache/openrouter_model_metadata.json"):
        (home / cache).write_text('{"none": {}}')
    return home


def environment(home):
    """None of your keys or settings."""
    return {"PATH": os.environ["PATH"], "HOME": str(home.parent), "HERMES_HOME": str(home)}


def five_chats(program, env):
    def chat(text, *options):
        command = [program, "chat", "--quiet", "--query", text, *options]
        done = subprocess.run(command, env=env, cwd=env["HOME"], capture_output=True, text=True, input="")
        if done.returncode:
            sys.exit(done.stdout + done.stderr)
        session = re.search(r"session_id: (\S+)", done.stderr)[1]
        print(f"{session}  {text}  ->  {done.stdout.splitlines()[-1]}")
        return session

    teach, correct, look_back = SCRIPT
    first, asker, corrector = chat(teach), chat(QUESTION), chat(correct)
    chat(QUESTION, "--resume", asker)  # it still has the prompt that it began with
    return first, asker, corrector, chat(look_back)


def main():
    program = shutil.which("hermes", path=Path(sys.executable).parent) or shutil.which("hermes")
    if program is None:
        sys.exit("This example needs Hermes Agent: pip install hermes-agent")
    with tempfile.TemporaryDirectory() as folder, scripted_model() as model:
        home = make_home(Path(folder, ".hermes"), model)
        five_chats(program, environment(home))
        for kind, message in ma.open(home / "mechtrace").audit().findings.select("kind", "message").rows():
            print(f"{kind}: {message}")


if __name__ == "__main__":
    main()

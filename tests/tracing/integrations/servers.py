"""Stand-ins on loopback for the APIs that real clients call: OpenAI's, Anthropic's and mem0's."""

import contextlib
import json
import threading
import uuid
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def serving(answer):
    """`answer(method, path, body)` gives JSON, or a list of server-sent events."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
            given = answer(self.command, self.path, json.loads(body or "{}"))
            streams = isinstance(given, list)
            text = "".join(f"data: {json.dumps(one)}\n\n" for one in given) if streams else json.dumps(given)
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
            self.end_headers()
            self.wfile.write(text.encode())

        do_GET = do_POST = do_PUT = do_DELETE = respond

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def model(reply):
    """`reply(messages, tools)` gives a text, or a tool's name and arguments."""

    def answer(method, path, body):
        tools = [tool.get("function", tool)["name"] for tool in body.get("tools") or []]
        said = reply(body["messages"], tools)
        return _anthropic(said) if path.endswith("/messages") else _openai(said, body.get("stream"))

    return serving(answer)


def _openai(said, streams):
    message = {"role": "assistant", "content": said}
    if not isinstance(said, str):
        function = {"name": said[0], "arguments": json.dumps(said[1])}
        call = {"index": 0, "id": uuid.uuid4().hex, "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
    choice = {"index": 0, "finish_reason": "stop", "delta" if streams else "message": message}
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
    whole = {"id": "1", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    return [whole | {"object": "chat.completion.chunk"}] if streams else whole | {"object": "chat.completion"}


def _anthropic(said):
    block = {"type": "text", "text": said}
    if not isinstance(said, str):
        block = {"type": "tool_use", "id": uuid.uuid4().hex, "name": said[0], "input": said[1]}
    usage = {"input_tokens": 10, "output_tokens": 2}
    return {
        "id": "1",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [block],
        "usage": usage,
    }


def mem0_platform():
    """As in mem0's OpenAPI description: `add` names what it stored only with `infer` off."""
    stored = {}

    def matching(filters):
        wanted = {name: value for clause in filters.get("AND", [filters]) for name, value in clause.items()}
        return [one for one in stored.values() if all(v in ("*", one.get(k)) for k, v in wanted.items())]

    def add(body):
        ids = {name: body[name] for name in ("user_id", "agent_id") if name in body} or body["filters"]
        key, text = str(uuid.uuid4()), body["messages"][0]["content"]
        stored[key] = {"id": key, "memory": text, "created_at": datetime.now(UTC).isoformat(), **ids}
        if body.get("infer", True):
            return {"status": "PENDING", "event_id": str(uuid.uuid4())}
        return {"status": "SUCCEEDED", "results": [{"id": key, "data": {"memory": text}, "event": "ADD"}]}

    def answer(method, path, body):
        key = path.split("/")[3]
        if "ping" in path:
            return {"org_id": "o", "project_id": "p"}
        if path.startswith("/v3"):
            return add(body) if key == "add" else {"results": matching(body["filters"])}
        if method == "PUT":
            stored[key]["memory"] = body["text"]
        return stored.pop(key, {}) and {"message": "Deleted"} if method == "DELETE" else stored[key]

    return serving(answer)

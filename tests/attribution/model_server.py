"""What the stand-ins for a model's server share."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def take_request(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        return request

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("retry-after-ms", "1")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(handler, monkeypatch):
    """Points the OpenAI client at a server on loopback, which has `requests`, `troubles` and `url`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as made:
        made.requests, made.troubles, made.url = [], [], f"http://127.0.0.1:{made.server_port}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", made.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        threading.Thread(target=made.serve_forever, args=(0.01,)).start()
        yield made
        made.shutdown()

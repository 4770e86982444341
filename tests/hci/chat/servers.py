"""A mock model server, and `hci` commands as subprocesses."""

import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests.hci.chat.apis import REPLY_BUILDERS, STATIC_REPLIES, find_invalid_thinking
from tests.hubs import TIMEOUT_S


def make_turns(*texts):
    return [{"role": "assistant" if index % 2 else "user", "content": text} for index, text in enumerate(texts)]


class MockModelServer(ThreadingHTTPServer):
    """Records every request, and replies with `words`. The request's model name selects a failure mode."""

    def __init__(self, words=("Try ", "this.")):
        super().__init__(("127.0.0.1", 0), _MockModelHandler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.words = words
        self.requests = []
        self.disconnected = threading.Event()

    @property
    def last_turn(self):
        return self.requests[-1].json["messages"][-1]["content"]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _MockModelHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    @property
    def route(self):
        return self.path.partition("?")[0]

    def do_GET(self):
        self.record_request()
        if reply := STATIC_REPLIES.get(self.route):
            return self.send_json(200, reply)
        if self.route.endswith("/items"):
            return self.send_json(200, {"object": "list", "data": [], "has_more": False})
        tiny = {"id": "org/tiny:1b", "object": "model"}
        return self.send_json(200, {"object": "list", "data": [tiny]} if self.route == "/v1/models" else tiny)

    do_DELETE = do_GET

    def do_POST(self):
        chat = self.record_request()
        if not isinstance(chat, dict):
            return self.send_json(400, {"error": {"message": "the model wants an object"}})
        name = chat.get("model")
        if name == "busy":
            return self.send_json(429, {"error": {"message": "slow down", "code": "busy"}}, {"Retry-After": "7"})
        if name == "moved":
            return self.send_json(307, {}, {"Location": f"{self.server.url}/elsewhere"})
        if name == "thinking" and (index := find_invalid_thinking(chat)) is not None:
            return self.send_json(400, {"error": {"message": f"messages.{index}: Invalid `signature`"}})
        if self.route == "/v1/conversations":
            return self.send_json(200, {"id": f"conv_{len(self.server.requests)}", "object": "conversation"})
        if self.route not in REPLY_BUILDERS:
            return self.send_json(200, STATIC_REPLIES.get(self.route, {}))
        body, content_type, events = REPLY_BUILDERS[self.route](chat, self.server.words, len(self.server.requests))
        if chat.get("stream"):
            return self.send_stream(name, content_type, events)
        return self.wait_for_disconnect() if name == "endless" else self.send_json(200, body)

    def record_request(self):
        body, parsed = self.rfile.read(int(self.headers.get("Content-Length", 0))), None
        with suppress(ValueError):
            parsed = json.loads(body)
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body, json=parsed))
        return parsed

    def send_head(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()

    def send_json(self, status, value, headers=None):
        body = json.dumps(value).encode()
        self.send_head(status, {"Content-Type": "application/json", "Content-Length": len(body)} | (headers or {}))
        self.wfile.write(body)

    def send_stream(self, name, content_type, events):
        self.send_head(200, {"Content-Type": content_type, "Transfer-Encoding": "chunked"})
        for event in events[:-1]:
            self.send_chunk(event)
        if name == "endless":
            self.wait_for_disconnect()
        elif name != "crashing":
            self.send_chunk(events[-1])
            self.send_chunk("")

    def send_chunk(self, text):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(text), text.encode()))

    def wait_for_disconnect(self):
        with suppress(ConnectionError):
            self.connection.recv(1)
        self.server.disconnected.set()


@contextmanager
def run_command(*arguments, env, stdout_lines=None):
    """Run an `hci` command that serves on a free port, and yield its URL. Later output is added to `stdout_lines`."""
    command = [sys.executable, "-m", "hci", *arguments, "--port", "0"]
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r" at (https?://\S+)$", process.stdout.readline())[1]
        finally:
            process.terminate()
            process.wait(TIMEOUT_S)
            if stdout_lines is not None:
                stdout_lines += process.stdout

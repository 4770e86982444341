"""The latency that `hci proxy` adds on each route: the same chats sent to an instant model, direct and through it.

The hub, the proxy and the model each have a process, and every proxied chat is checked to have got its note.
"""

import http.client
import itertools
import json
import multiprocessing
import os
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
from aiohttp import web

from hci.auth import generate_token
from hci.chat.providers import CHAT_ROUTES

TARGET_MS = 5
REQUEST_COUNT = 300
SIZES = {"usual": (21, 200), "ten times": (201, 2000)}  # turns of 400 characters; words in the reply
SSE, WORD = "text/event-stream", "word "
EVENTS: dict[str, tuple[str, dict[str, object]]] = {  # one word of a stream
    "/v1/chat/completions": (SSE, {"id": "1", "choices": [{"index": 0, "delta": {"content": WORD}}]}),
    "/v1/responses": (SSE, {"type": "response.output_text.delta", "item_id": "1", "output_index": 0, "delta": WORD}),
    "/v1/messages": (SSE, {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": WORD}}),
    "/api/chat": ("application/x-ndjson", {"message": {"role": "assistant", "content": WORD}, "done": False}),
}


def build_reply(path: str, text: str) -> dict[str, object]:
    replies: dict[str, dict[str, object]] = {
        "/v1/chat/completions": {"id": "1", "choices": [{"message": {"content": text}}]},
        "/v1/responses": {"id": "1", "output": [{"content": [{"type": "output_text", "text": text}]}]},
        "/v1/messages": {"id": "1", "content": [{"type": "text", "text": text}]},
        "/api/chat": {"message": {"role": "assistant", "content": text}, "done": True},
    }
    return replies[path]


def run_model(listener: socket.socket) -> None:
    """Answer at once. A whole stream in one burst is the proxy's worst case: it cannot work between the words."""

    async def handle_chat(request: web.Request) -> web.Response:
        body, words = await request.read(), int(request.query["words"])
        headers = {"X-Noted": str(b"appears frustrated" in body)}
        if b'"stream":true' not in body:
            return web.json_response(build_reply(request.path, WORD * words), headers=headers)
        content_type, event = EVENTS[request.path]
        line = f"data: {json.dumps(event)}\n\n" if content_type == SSE else f"{json.dumps(event)}\n"
        return web.Response(body=line.encode() * words, content_type=content_type, headers=headers)

    app = web.Application()
    app.add_routes(web.post(path, handle_chat) for path in CHAT_ROUTES)
    web.run_app(app, sock=listener, print=None)


@contextmanager
def run_command(token: str, *arguments: str) -> Iterator[tuple[int, psutil.Process]]:
    """Run an `hci` command, and yield the port that it took and its process."""
    command = [sys.executable, "-m", "hci", *arguments, "--port", "0"]
    with subprocess.Popen(command, env=os.environ | {"HCI_TOKEN": token}, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield int(re.findall(r":(\d+)/", process.stdout.readline())[-1]), psutil.Process(process.pid)
        finally:
            process.terminate()


def measure_added_latency_ms(direct: int, proxied: int, token: str, path: str, body: bytes) -> list[float]:
    """Return how much longer each chat took through the proxy, to its last byte, than the one before it did direct."""
    connections = {port: http.client.HTTPConnection("127.0.0.1", port) for port in (direct, proxied)}

    def time_request(port: int) -> float:
        start = time.perf_counter()
        connections[port].request("POST", path, body, {"Authorization": f"Bearer {token}"})
        response = connections[port].getresponse()
        response.read()
        assert response.headers["X-Noted"] == str(port == proxied), "a proxied chat had no note"
        return 1000 * (time.perf_counter() - start)

    return [-time_request(direct) + time_request(proxied) for _ in range(REQUEST_COUNT)]


def main() -> None:
    token = generate_token()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        multiprocessing.Process(target=run_model, args=(listener,), daemon=True).start()
        model = listener.getsockname()[1]
        with (
            run_command(token, "serve", "--source", "script:angry 600") as (hub, _),
            run_command(
                token, "proxy", "--upstream", f"http://127.0.0.1:{model}", "--hub", f"127.0.0.1:{hub}"
            ) as served,
        ):
            proxy, process = served
            for path, (name, (turns, words)), stream in itertools.product(CHAT_ROUTES, SIZES.items(), (False, True)):
                messages = [{"role": ("user", "assistant")[index % 2], "content": WORD * 80} for index in range(turns)]
                body = json.dumps(
                    {CHAT_ROUTES[path].turns_key: messages, "stream": stream}, separators=(",", ":")
                ).encode()
                cpu_before = sum(process.cpu_times()[:2])
                added = measure_added_latency_ms(model, proxy, token, f"{path}?words={words}", body)
                cpu_ms = 1000 * (sum(process.cpu_times()[:2]) - cpu_before) / REQUEST_COUNT
                print(
                    f"proxy {path}, {name} size ({len(body) // 1000} kB in, {words} words out), "
                    f"{'streamed' if stream else 'whole'}: adds {statistics.median(added):.2f} ms, "
                    f"p99 {statistics.quantiles(added, n=100)[-1]:.2f} ms (target: under {TARGET_MS} ms), "
                    f"with {cpu_ms:.2f} ms of CPU"
                )


if __name__ == "__main__":
    main()

"""A real `hci serve` in a process of its own, for any test.

with HubProcess("script:neutral 1, sad 60", "--wait") as hub, hub.connect() as client:
    wait_for_message(client, "emotion.changed", emotion="sad")
    hub.restart()
    wait_for_message(client, "hello")

The hubs of this module have `min_fps=0` unless a test says otherwise, so a busy machine refuses and throttles nobody.
"""

import inspect
import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit

import hci
from hci import auth

TIMEOUT_S = 60


class HubProcess:
    """Serves `source` on a free port, which it keeps across restarts. `options` are those of `hci serve`."""

    def __init__(self, source="script:neutral 600", *options, token=None, env=None):
        self.source, self.options, self.env = source, options, env or {}
        self.token = token or auth.generate_token()
        self.app_token = auth.derive_app_token(self.token)
        self.port = 0
        self.process = None
        self._stderr_file = tempfile.TemporaryFile("a+")  # noqa: SIM115

    @property
    def http(self):
        """The address of /client.js and /context, with no slash at its end."""
        return self.url.replace("ws", "http", 1).removesuffix("/ws")

    @property
    def environment(self):
        """For another process that should find this hub with no arguments."""
        return os.environ | {"HCI_URL": self.url, "HCI_TOKEN": self.token}

    @property
    def stderr(self):
        self._stderr_file.seek(0)
        return self._stderr_file.read()

    def start(self, source=None, *options):
        """Start, and return once it is listening. A `source` replaces the last one and its options."""
        if source:
            self.source, self.options = source, options
        command = [sys.executable, "-m", "hci", "serve", "--source", self.source, "--port", self.port]
        command += ["--min-fps", 0, *self.options]
        self.process = subprocess.Popen(
            [str(argument) for argument in command],
            env=os.environ | {"HCI_TOKEN": self.token} | self.env,
            stdout=subprocess.PIPE,
            stderr=self._stderr_file,
            text=True,
        )
        match = re.search(r" at (wss?://\S+:(\d+)/ws)$", self.process.stdout.readline())
        assert match, f"the hub did not start: {self.stderr}"
        self.url, self.port = match[1], int(match[2])
        return self

    def stop(self, *, kill=False):
        """Stop it with SIGTERM, or as a crash would, and return its exit status."""
        if kill:
            self.process.kill()
        else:
            self.process.terminate()
        self.process.stdout.close()
        return self.process.wait(TIMEOUT_S)

    def restart(self, source=None, *options, kill=False):
        self.stop(kill=kill)
        return self.start(source, *options)

    def connect(self, *, app=False, **options):
        """Return `hci.connect()` to this hub, as the operator or as an app."""
        return connect_to_hub(self, app=app, **options)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(kill=True)
        self._stderr_file.close()


def collect_messages(client, message_type, **fields):
    """Return a client's messages up to and including the first of type `kind` with these `fields`."""
    messages, deadline = [], time.monotonic() + TIMEOUT_S
    while True:
        assert time.monotonic() < deadline, f"no {message_type} {fields} came; the last were {messages[-3:]}"
        message = client.receive(TIMEOUT_S)
        assert message, f"the source ended before {message_type} {fields}; the last were {messages[-3:]}"
        messages.append(message)
        if message.type == message_type and all(getattr(message, name) == value for name, value in fields.items()):
            return messages


def wait_for_message(client, message_type, **fields):
    """Return a client's next message of type `kind` with these `fields`."""
    return collect_messages(client, message_type, **fields)[-1]


def wait_until(condition, description=None, *, timeout=TIMEOUT_S):
    """Poll `condition` and return its first truthy result.

    On timeout, report `description` (by default the condition's source), its last result and the values that it reads.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() >= deadline:
            raise AssertionError(
                f"timed out after {timeout:g} s waiting for: {description or _get_source(condition)}\n"
                + "\n".join(f"  {name}: {value!r:.500}" for name, value in _trace_call(condition, result).items())
            )
        time.sleep(0.02)
    return result


def _get_source(function):
    try:
        return " ".join(inspect.getsource(function).split())
    except TypeError, OSError:
        return repr(function)


def _trace_call(function, last_result):
    """Call `function` again, and return its variables and the result of each Python function that it calls."""
    values, caller = {"last result": last_result}, sys._getframe()

    def record_return(frame, event, value):
        if event == "return" and frame.f_back is caller:
            values.update(frame.f_locals)
        elif event == "return" and frame.f_back and frame.f_back.f_back is caller:
            values[f"{frame.f_code.co_qualname}()"] = value

    sys.setprofile(record_return)
    try:
        function()
    finally:
        sys.setprofile(None)
    return values


HINTS = {
    "name": "hints",
    "states": ["calm", "upset"],
    "transitions": [
        {"from": "calm", "to": "upset", "when": {"emotion": "sad", "for": 0.1}, "cooldown": 600, "do": ["hint"]},
        {"from": "upset", "to": "calm", "when": {"signal": "answered"}, "do": ["praise"]},
    ],
}
TOGGLE = {
    "name": "toggle",
    "states": ["down", "up"],
    "transitions": [
        {"from": "down", "to": "up", "when": {"signal": "flip"}, "do": ["rose"]},
        {"from": "up", "to": "down", "when": {"signal": "flip"}, "do": ["fell"]},
    ],
}


def create_local_hub(source="script:neutral 600", **options):
    """Return a hub for `with`, in this process, which starts far sooner. It plays once a client has joined."""
    return hci.Hub(source, **{"port": 0, "token": auth.generate_token(), "wait": True, "min_fps": 0} | options)


class UvicornServer:
    """Serves an ASGI `app` on a thread within `with`. Its hub, with this `token`, is mounted at `mount_point`."""

    def __init__(self, app, token, mount_point="/hci"):
        import uvicorn

        self._socket = socket.create_server(("127.0.0.1", 0))
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, log_level="error"))
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)
        self.token, self.port = token, self._socket.getsockname()[1]
        self.url = f"ws://127.0.0.1:{self.port}{mount_point}/ws"

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join(TIMEOUT_S)


def create_asgi_hub(authenticate=None, **options):
    """Return a push hub for `with`, mounted at /hci of a Starlette app under uvicorn."""
    from starlette.applications import Starlette
    from starlette.routing import Mount

    hub = hci.create_asgi_app(authenticate, **{"token": auth.generate_token(), "min_fps": 0} | options)
    return UvicornServer(Starlette(routes=[Mount("/hci", hub)]), hub.token)


def send_http_request(hub, path, method="GET", **headers):
    """Return the status, headers and text of the response to a request for `path` under a hub's mount point."""
    with closing(HTTPConnection("127.0.0.1", hub.port, timeout=TIMEOUT_S)) as connection:
        connection.request(method, urlsplit(hub.url).path.removesuffix("/ws") + path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()


def connect_to_hub(hub, *, app=False, **options):
    """Return `hci.connect()` to either kind of hub."""
    return hci.connect(hub.url, auth.derive_app_token(hub.token) if app else hub.token, **options)


def connect_to_session(hub, name, **options):
    """Return `hci.connect()` to a named session of a hub with the source `push`."""
    return hci.connect(hub.url, hci.session_token(name, secret=hub.token), **options)


@contextmanager
def stream_image(client, image):
    """Send `image` from `client` repeatedly, as a camera would, until the block ends."""
    done = threading.Event()

    def send_frames():
        while not done.wait(0.03):
            client.send_frame(image)

    thread = threading.Thread(target=send_frames, daemon=True)
    thread.start()
    try:
        yield client
    finally:
        done.set()
        thread.join()


class Relay:
    """A TCP relay in front of a hub, which can drop the hub's bytes and break connections."""

    def __init__(self, hub):
        self.token, self._port = hub.token, hub.port
        self.drop_from = None
        """When the hub sends these bytes, they and all later ones are dropped, and the connections are broken."""
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.url = f"ws://127.0.0.1:{self._listener.getsockname()[1]}/ws"

    def disconnect(self):
        while self._sockets:
            with suppress(OSError, IndexError), self._sockets.pop() as connection:
                connection.shutdown(socket.SHUT_RDWR)

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                client_socket, hub_socket = (
                    self._listener.accept()[0],
                    socket.create_connection(("127.0.0.1", self._port)),
                )
                self._sockets += [client_socket, hub_socket]
                threading.Thread(
                    target=self._forward_bytes, args=(client_socket, hub_socket, False), daemon=True
                ).start()
                threading.Thread(
                    target=self._forward_bytes, args=(hub_socket, client_socket, True), daemon=True
                ).start()

    def _forward_bytes(self, source, target, from_hub):
        with suppress(OSError):
            while data := source.recv(65536):
                if from_hub and self.drop_from and self.drop_from in data:
                    target.sendall(data[: data.index(self.drop_from)])
                    self.drop_from = None
                    return self.disconnect()
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)
        return None

    def __enter__(self):
        threading.Thread(target=self._accept_connections, daemon=True).start()
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.disconnect()

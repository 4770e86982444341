"""A push hub as an ASGI application, to mount in FastAPI, Starlette or Django."""

import asyncio
import contextvars
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, MutableMapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from behaviors import Behavior
from hci import auth, protocol
from hci.hub.config import HubConfig
from hci.hub.connection import handle_connection
from hci.hub.feeds import get_source_vocabulary, make_recognizer_factory
from hci.hub.http import Handshake, HttpRequest, HttpResponse, Router
from hci.hub.listener import raise_open_file_limit
from hci.hub.push_session_manager import PushLimits, PushSessionManager
from hci.hub.session_manager import STOP_TIMEOUT_S
from hci.hub.transport import TransportClosedError
from hci.protocol import Close
from recognizer.errors import InputError
from recognizer.settings import Settings

if TYPE_CHECKING:
    from recognizer.analyzers.base import AnalyzerFactory
    from recognizer.models.selection import ModelSpec

type Scope = MutableMapping[str, Any]
type Receive = Callable[[], Awaitable[MutableMapping[str, Any]]]
type Send = Callable[[MutableMapping[str, Any]], Awaitable[None]]
type Authenticate = Callable[[Scope], Awaitable[str | None]]

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9._-]+|\[[0-9a-f:.]+\])(:\d+)?/?")
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


def create_asgi_app(
    authenticate: Authenticate | None = None,
    *,
    allowed_origins: Iterable[str] = (),
    behaviors: Sequence[Behavior] = (),
    model: ModelSpec | Sequence[ModelSpec] = "auto",
    analyzers: Sequence[AnalyzerFactory] = (),
    settings: Settings | None = None,
    token: str | None = None,
    preview: bool = False,
    max_sessions: int = protocol.MAX_SESSIONS,
    min_fps: float = protocol.MIN_FPS,
    linger: float = protocol.LINGER_S,
    pages: Mapping[str, Path] | None = None,
) -> AsgiHub:
    """Return a hub with the source `push` as an ASGI app, with `/ws` and the other routes under its mount point.

    `async authenticate(scope)` returns the name of the request's session, or None to refuse it. It replaces the app
    token and session tokens; the operator's token still works. With it, a page of another origin is refused unless
    that is in `allowed_origins`, as in `["https://app.example.org"]`. The other arguments are as for `Hub`.

    This loads the models, or raises `InputError`. The hub starts at its first request, on that request's event loop.
    """
    settings = settings or Settings()
    origins = frozenset(map(_parse_origin, [allowed_origins] if isinstance(allowed_origins, str) else allowed_origins))
    vocabulary = get_source_vocabulary(protocol.PUSH, analyzers, settings.custom_cues)
    limits = PushLimits(max_sessions, min_fps, linger)
    token = auth.resolve_operator_token(token)
    create_recognizer = make_recognizer_factory(model, settings, analyzers)

    def create_instance() -> _HubInstance:
        manager = PushSessionManager(HubConfig(settings, vocabulary, behaviors, preview), create_recognizer, limits)
        return _HubInstance(manager, Router(token, manager, pages or {}, origins))

    create_instance()  # validates the behaviours, analyzers and profile now
    return AsgiHub(create_instance, authenticate, token)


class _HubInstance(NamedTuple):
    manager: PushSessionManager
    router: Router


class AsgiHub:
    """What `create_asgi_app` returns. `token` is the operator's.

    Sessions belong to an event loop. A server has one, but a test client may start one for each request, so each
    loop gets its own sessions.
    """

    def __init__(self, create_instance: Callable[[], _HubInstance], authenticate: Authenticate | None, token: str):
        self.token = token
        self._create_instance, self._authenticate = create_instance, authenticate
        self._instances: dict[asyncio.AbstractEventLoop, tuple[_HubInstance, asyncio.Task[None]]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":  # only when the hub is the whole application
            for phase in ("startup", "shutdown"):
                await receive()
                await send({"type": f"lifespan.{phase}.complete"})
            return
        is_upgrade = scope["type"] == "websocket"
        if is_upgrade and (await receive())["type"] != "websocket.connect":
            return
        manager, router = self._get_instance()
        resolve_session = partial(self._authenticate, scope) if self._authenticate else None
        result = await router.route_request(_parse_scope(scope), is_upgrade=is_upgrade, resolve_session=resolve_session)
        with suppress(OSError):  # the client has disconnected
            if isinstance(result, Handshake):
                await send({"type": "websocket.accept"})
                with suppress(TimeoutError):
                    async with asyncio.timeout(None) as abort_scope:
                        await handle_connection(_AsgiTransport(receive, send, abort_scope), manager, result)
            elif not is_upgrade:
                await _send_response(send, "http.response", result)
            elif "websocket.http.response" in (scope.get("extensions") or {}):
                await _send_response(send, "websocket.http.response", result)
            else:
                await send({"type": "websocket.close"})  # the server answers 403

    def _get_instance(self) -> _HubInstance:
        loop = asyncio.get_running_loop()
        if loop not in self._instances:
            raise_open_file_limit(2 * protocol.MAX_CLIENTS)
            instance = self._create_instance()
            # An empty context, so that the task does not retain the first request's context variables.
            task = loop.create_task(self._run_manager(instance.manager), context=contextvars.Context())
            self._instances[loop] = instance, task
        return self._instances[loop][0]

    async def _run_manager(self, manager: PushSessionManager) -> None:
        try:
            await manager.run()
        finally:  # the loop is shutting down
            del self._instances[asyncio.get_running_loop()]
            for session in manager.sessions:
                session.close_connections(Close.STOPPING, "the hub is stopping")
            manager.stop(STOP_TIMEOUT_S)


class _AsgiTransport:
    """A `WebSocketTransport`. ASGI cannot drop a connection, so `abort` expires the scope that the handler runs in."""

    def __init__(self, receive: Receive, send: Send, abort_scope: asyncio.Timeout) -> None:
        self.is_closing = False
        self._receive, self._send, self._abort_scope = receive, send, abort_scope
        self._is_disconnected = False

    def try_send(self, text: bytes) -> bool:
        return False

    async def send(self, text: bytes) -> None:
        await self._send_event({"type": "websocket.send", "text": text.decode()})

    async def receive(self) -> str | bytes:
        if self._is_disconnected or (event := await self._receive())["type"] == "websocket.disconnect":
            self.is_closing = self._is_disconnected = True
            raise TransportClosedError
        data: str | bytes = event["text"] if event.get("bytes") is None else event["bytes"]
        return data

    async def close(self, code: int, reason: str) -> None:
        with suppress(TransportClosedError):
            await self._send_event({"type": "websocket.close", "code": int(code), "reason": reason})
        self.is_closing = True

    def abort(self) -> None:
        self.is_closing = True
        with suppress(RuntimeError):  # the handler has already returned
            self._abort_scope.reschedule(0)

    async def _send_event(self, event: MutableMapping[str, Any]) -> None:
        if self.is_closing:
            raise TransportClosedError
        try:
            await self._send(event)
        except OSError, RuntimeError:  # servers raise either once the connection is closed
            self.is_closing = True
            raise TransportClosedError from None


def _parse_origin(origin: str) -> str:
    """Return `origin` as a browser would send it."""
    if not (match := _ORIGIN.fullmatch(origin.strip().lower())):
        raise InputError(f"allowed_origins has {origin!r}: give a scheme and a host, as in https://app.example.org")
    scheme, host, port = match.groups("")
    return f"{scheme}://{host}{'' if port == _DEFAULT_PORTS.get(scheme) else port}"


def _parse_scope(scope: Scope) -> HttpRequest:
    mount_point = scope.get("root_path", "").rstrip("/")
    path = scope["path"]
    return HttpRequest(
        scope.get("method", "GET"),
        path.removeprefix(mount_point) if path.startswith(f"{mount_point}/") else path,
        scope.get("query_string", b"").decode("latin-1"),
        ((name.decode("latin-1"), value.decode("latin-1")) for name, value in scope["headers"]),
        secure=scope.get("scheme") in ("https", "wss"),
    )


async def _send_response(send: Send, event_prefix: str, response: HttpResponse) -> None:
    headers = [(name.lower().encode(), value.encode("latin-1")) for name, value in response.headers.items()]
    await send({"type": f"{event_prefix}.start", "status": int(response.status), "headers": headers})
    await send({"type": f"{event_prefix}.body", "body": response.body})

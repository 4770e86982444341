"""`Hub`: a hub with its own `websockets` server."""

import asyncio
import logging
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self
from weakref import WeakSet

from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.protocol import State

from behaviors import Behavior
from hci import auth, protocol
from hci.hub import listener
from hci.hub.config import HubConfig
from hci.hub.connection import handle_connection
from hci.hub.feeds import get_source_vocabulary, make_recognizer_factory, open_feed
from hci.hub.http import Router
from hci.hub.session_manager import STOP_TIMEOUT_S, SessionManager, SingleSessionManager
from hci.hub.transport import CLOSE_TIMEOUT_S
from hci.hub.websockets_adapter import HubServerConnection, WebsocketsTransport, process_request
from hci.protocol import Close
from recognizer.settings import Settings

if TYPE_CHECKING:
    from hci.hub.feeds import SourceSpec
    from recognizer.analyzers.base import AnalyzerFactory
    from recognizer.models.selection import ModelSpec

PING_INTERVAL_S, PUSH_PING_INTERVAL_S = 20, 3  # a balancer's read timeout relies on the pings
DRAIN_TIMEOUT_S = 5.0  # for a slow subscriber to read the last of a source that has ended

# The library's debug log quotes each request, token and all, and its errors are only about other people's handshakes.
_silent_logger = logging.Logger("hci.hub.websockets", logging.CRITICAL)


class Hub:
    """A source, its recognizer and some behaviours, served at `url`.

    The constructor binds the port, opens the source and loads the models, or raises `InputError`. It then runs once:
    in the background within `with` or `async with`, or in the foreground with `await hub.serve()`.

    `source` is what `hci serve --source` takes, a `recognizer.sources.Source`, or a function that makes one. Only
    what can be opened again is looped, reopened when lost, and released during a pause.

    `port=0` picks a free port. `token` is the operator's, by default this user's. With `wait`, `t` stays at zero
    and nothing plays until the first client has joined. `model`, `analyzers` and `settings` are as for `Recognizer`.
    `behaviors` run for every client, and the hub calls their callbacks. `loop` plays a file or a script again and
    again. `preview` lets the operator see a small image. With `tls_cert` and `tls_key`, it serves `wss://`.

    With the source `push`, up to `max_sessions` visitors send frames at once, but only as many as can each be read
    `min_fps` times a second; 0 turns off all limits by load. A named session outlives its last connection by `linger`
    seconds. `pages` are .html, .css and .js files to serve to anyone, by path.
    """

    def __init__(
        self,
        source: SourceSpec,
        *,
        behaviors: Sequence[Behavior] = (),
        model: ModelSpec | Sequence[ModelSpec] = "auto",
        analyzers: Sequence[AnalyzerFactory] = (),
        settings: Settings | None = None,
        host: str = "127.0.0.1",
        port: int = protocol.DEFAULT_PORT,
        token: str | None = None,
        tls_cert: Path | None = None,
        tls_key: Path | None = None,
        loop: bool = False,
        wait: bool = False,
        preview: bool = False,
        max_sessions: int = protocol.MAX_SESSIONS,
        min_fps: float = protocol.MIN_FPS,
        linger: float = protocol.LINGER_S,
        pages: Mapping[str, Path] | None = None,
    ) -> None:
        settings = settings or Settings()
        self.vocabulary = get_source_vocabulary(source, analyzers, settings.custom_cues)
        """The cues and gestures that this hub can give."""
        config = HubConfig(settings, self.vocabulary, behaviors, preview)
        self.token = auth.resolve_operator_token(token)
        self._ssl_context = listener.create_server_ssl_context(tls_cert, tls_key)
        self._manager: SessionManager
        with ExitStack() as cleanup:
            self._socket = cleanup.enter_context(listener.create_listening_socket(host, port))
            if source == protocol.PUSH:
                from hci.hub.push_session_manager import PushLimits, PushSessionManager

                limits = PushLimits(max_sessions, min_fps, linger)
                self._manager = PushSessionManager(config, make_recognizer_factory(model, settings, analyzers), limits)
            else:
                feed = open_feed(source, model, settings, analyzers, loop=loop)
                self._manager = SingleSessionManager(config, feed, wait=wait)
            cleanup.pop_all()
        address, self.port = self._socket.getsockname()[:2]
        self.url = (
            f"{'wss' if self._ssl_context else 'ws'}://{f'[{address}]' if ':' in address else address}:{self.port}/ws"
        )
        self.source = self._manager.source_name
        self.exposed = not self._ssl_context and not listener.is_loopback(self._socket)
        """Whether tokens and emotions cross a network unencrypted."""
        self._router = Router(self.token, self._manager, pages or {})
        self._connections = WeakSet[ServerConnection]()
        self._stop = Future[None]()
        self._thread_result = Future[None]()

    @property
    def warnings(self) -> list[str]:
        """The source's and the models' warnings. Each also goes to the `hci` logger, once."""
        return self._manager.warnings

    def stop(self) -> None:
        """Request a stop, and return at once. Safe from any thread."""
        self._stop.cancel()

    async def serve(self) -> None:
        """Serve until the source ends, `stop` is called or this is cancelled. Raise if the source fails permanently."""
        listener.raise_open_file_limit(2 * protocol.MAX_CLIENTS)
        server = await serve(
            self._handle_connection,
            sock=self._socket,
            backlog=1024,
            ssl=self._ssl_context,
            create_connection=HubServerConnection,
            process_request=partial(process_request, self._router),
            compression=None,
            max_size=self._manager.max_message_bytes,
            max_queue=4,
            ping_interval=PUSH_PING_INTERVAL_S if self.source == protocol.PUSH else PING_INTERVAL_S,
            write_limit=1024,
            close_timeout=CLOSE_TIMEOUT_S,
            server_header=None,
            logger=_silent_logger,
        )
        run_task = asyncio.create_task(self._manager.run())
        stopping = asyncio.wrap_future(self._stop)
        close_reason = Close.STOPPING, "the hub is stopping"
        try:
            done, _ = await asyncio.wait([run_task, stopping], return_when=asyncio.FIRST_COMPLETED)
            for task in done - {stopping}:
                close_reason = Close.FAILED, "the hub failed"
                task.result()
                close_reason = Close.ENDED, "the source has ended"
        finally:
            run_task.cancel()
            await asyncio.gather(
                self._close_connections(server, *close_reason), asyncio.to_thread(self._manager.stop, STOP_TIMEOUT_S)
            )

    def __enter__(self) -> Self:
        threading.Thread(target=self._serve_in_thread, name="hci-hub", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._thread_result.result()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.__exit__)

    def _serve_in_thread(self) -> None:
        try:
            self._thread_result.set_result(asyncio.run(self.serve()))
        except BaseException as error:
            self._thread_result.set_exception(error)

    async def _handle_connection(self, connection: ServerConnection) -> None:
        assert isinstance(connection, HubServerConnection)
        self._connections.add(connection)
        await handle_connection(WebsocketsTransport(connection), self._manager, connection.accepted_handshake)

    async def _close_connections(self, server: Server, code: Close, reason: str) -> None:
        server.close(close_connections=False)
        for session in self._manager.sessions:
            session.close_connections(code, reason)
        closed = asyncio.create_task(server.wait_closed())
        if code == Close.ENDED:
            stopping = asyncio.wrap_future(self._stop)
            await asyncio.wait([closed, stopping], timeout=DRAIN_TIMEOUT_S, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait([closed], timeout=STOP_TIMEOUT_S)
        closed.cancel()
        for connection in self._connections:
            if connection.state is not State.CLOSED:
                connection.transport.abort()

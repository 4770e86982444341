"""Connects the `websockets` library's server to the hub's router and connection handler."""

import re
import socket
from email.utils import formatdate
from typing import override

from websockets.asyncio.server import ServerConnection, broadcast
from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from hci.hub.http import Handshake, HttpRequest, Router
from hci.hub.transport import TransportClosedError

SEND_BUFFER_BYTES = 16 * 1024
"""The default would hold minutes of stale readings for a slow subscriber."""


class HubServerConnection(ServerConnection):
    """Records the request's method and passes a GET to the library, because websockets 15 drops any other."""

    method = ""
    accepted_handshake: Handshake

    @override
    def data_received(self, data: bytes) -> None:
        if not self.method:
            self.method = "GET"
            if match := re.match(rb"[A-Z]+(?= /)", data):
                self.method, data = match[0].decode(), b"GET" + data[match.end() :]
        super().data_received(data)


async def process_request(router: Router, connection: ServerConnection, request: Request) -> Response | None:
    """Return the response to `request`, or None to continue with the WebSocket handshake."""
    assert isinstance(connection, HubServerConnection)
    path, _, query = request.path.partition("?")
    secure = connection.transport.get_extra_info("sslcontext") is not None
    http_request = HttpRequest(connection.method, path, query, request.headers.raw_items(), secure=secure)
    result = await router.route_request(http_request, is_upgrade="Upgrade" in request.headers)
    if isinstance(result, Handshake):
        connection.accepted_handshake = result
        return None
    headers = Headers(result.headers | {"Date": formatdate(usegmt=True), "Connection": "close"})
    return Response(result.status, result.status.phrase, headers, result.body)


class WebsocketsTransport:
    """A `WebSocketTransport`, with its socket configured for small messages that must not be stale."""

    def __init__(self, connection: ServerConnection) -> None:
        self._connection = connection
        tcp_socket = connection.transport.get_extra_info("socket")
        tcp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
        tcp_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    @property
    def is_closing(self) -> bool:
        return self._connection.transport.is_closing()

    def try_send(self, text: bytes) -> bool:
        if self._connection.transport.get_write_buffer_size():
            return False
        broadcast((self._connection,), text.decode())  # the library's only synchronous send
        return True

    async def send(self, text: bytes) -> None:
        try:
            await self._connection.send(text, text=True)
        except ConnectionClosed:
            raise TransportClosedError from None

    async def receive(self) -> str | bytes:
        try:
            return await self._connection.recv()
        except ConnectionClosed:
            raise TransportClosedError from None

    async def close(self, code: int, reason: str) -> None:
        await self._connection.close(code, reason)

    def abort(self) -> None:
        self._connection.transport.abort()

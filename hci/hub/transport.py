"""What the hub needs from an accepted WebSocket. The `websockets` server and the ASGI app each implement it."""

from typing import Protocol

CLOSE_TIMEOUT_S = 30.0
"""How long a client that is not reading has to receive its close code."""


class TransportClosedError(Exception):
    """The connection is closed."""


class WebSocketTransport(Protocol):
    @property
    def is_closing(self) -> bool:
        """Whether nothing more can be sent."""

    def try_send(self, text: bytes) -> bool:
        """Send a UTF-8 text message if that needs no waiting, and return whether it was sent."""

    async def send(self, text: bytes) -> None:
        """Send a UTF-8 text message, waiting for buffer space. Raise `TransportClosedError` if closed."""

    async def receive(self) -> str | bytes:
        """Return the next message. Raise `TransportClosedError` if closed."""

    async def close(self, code: int, reason: str) -> None:
        """Start the closing handshake."""

    def abort(self) -> None:
        """Drop the connection without a closing handshake."""

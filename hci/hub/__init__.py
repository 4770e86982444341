"""The hub: sessions that apps subscribe to, served by its own WebSocket server or as an ASGI app."""

from hci.hub.server import Hub

__all__ = ["Hub"]

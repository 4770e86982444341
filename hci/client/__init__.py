"""The Python client. This directory is also the npm package of the browser client."""

from hci.client.client import Client
from hci.client.errors import FellBehind, HubError, NoHub, NoSuchSession, WrongToken

connect = Client
"""Return a `Client`, whose arguments it takes. Nothing connects until its first use, which may raise `HubError`."""

__all__ = ["Client", "FellBehind", "HubError", "NoHub", "NoSuchSession", "WrongToken", "connect"]

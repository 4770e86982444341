"""The I/O layer: command line, hub, clients, dashboard, chat and MQTT.

The exported names are imported on first use, which keeps `import hci` fast.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from behaviors import Behavior as Behavior
    from hci.analysis.dataframe import read_dataframe as read_dataframe
    from hci.auth import session_token as session_token
    from hci.client import Client as Client
    from hci.client import FellBehind as FellBehind
    from hci.client import HubError as HubError
    from hci.client import NoHub as NoHub
    from hci.client import NoSuchSession as NoSuchSession
    from hci.client import WrongToken as WrongToken
    from hci.client import connect as connect
    from hci.hub import Hub as Hub
    from hci.hub.asgi import create_asgi_app as create_asgi_app
    from hci.local import Local as Local

    __version__: str

_EXPORT_MODULES = {
    "Behavior": "behaviors",
    "Client": "hci.client",
    "FellBehind": "hci.client",
    "Hub": "hci.hub",
    "HubError": "hci.client",
    "Local": "hci.local",
    "NoHub": "hci.client",
    "NoSuchSession": "hci.client",
    "WrongToken": "hci.client",
    "connect": "hci.client",
    "create_asgi_app": "hci.hub.asgi",
    "read_dataframe": "hci.analysis.dataframe",
    "session_token": "hci.auth",
}
__all__ = [
    "Behavior",
    "Client",
    "FellBehind",
    "Hub",
    "HubError",
    "Local",
    "NoHub",
    "NoSuchSession",
    "WrongToken",
    "connect",
    "create_asgi_app",
    "read_dataframe",
    "session_token",
]


def _check_not_shadowed(package: str) -> None:
    """Raise `ImportError` if a module beside the user's script shadows our top-level `package`."""
    origin, root = getattr(find_spec(package), "origin", None), os.path.dirname(os.path.dirname(__file__))  # noqa: PTH120
    if origin and not origin.startswith(os.path.join(root, package, "")):  # noqa: PTH118, as pathlib is slow to load
        raise ImportError(f"{origin} hides seen-hci's own {package!r} package: rename it, for example to my_{package}")


_check_not_shadowed("behaviors")
_check_not_shadowed("recognizer")


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version("seen-hci")
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'hci' has no attribute {name!r}")
    return getattr(import_module(_EXPORT_MODULES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "__version__"})

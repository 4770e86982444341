"""The socket that a hub listens on, and its certificate."""

import errno
import ipaddress
import os
import socket
import ssl
import sys
from pathlib import Path

from recognizer.errors import InputError


def create_listening_socket(host: str, port: int) -> socket.socket:
    """Return a listening socket, or raise `InputError`."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise InputError(
                f"port {port} is in use, perhaps by another hub: stop it, or pick another --port"
            ) from None
        error_number = getattr(error, "errno", None) or 0
        raise InputError(
            f"cannot listen on {host}:{port}: {os.strerror(error_number) if error_number > 0 else error}"
        ) from None
    return listener


def raise_open_file_limit(count: int) -> None:
    """Raise this process's limit on open files, which is 256 on macOS, as far towards `count` as is allowed."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count:
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard if 0 <= hard < count else count, hard))


def is_loopback(listener: socket.socket) -> bool:
    """Return whether only this machine can reach `listener`."""
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def create_server_ssl_context(cert: Path | None, key: Path | None) -> ssl.SSLContext | None:
    """Return a server context for a PEM `cert`, whose `key` may be in the same file, or None without a `cert`."""
    if cert is None:
        if key:
            raise InputError("--tls-key needs --tls-cert")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")
    except OSError as error:
        cause = "not a PEM certificate and its unencrypted key" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"{cert}{f' with {key}' if key else ''}: {cause}") from None
    return context

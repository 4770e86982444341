"""A broker's address and credentials, and the messages for connection failures."""

import ipaddress
import socket
import ssl
from pathlib import Path
from urllib.parse import unquote, urlsplit

import aiomqtt

from hci.client.connection import create_client_ssl_context
from recognizer.errors import InputError

KEEPALIVE_S = 30
MAX_QUEUED_SIGNALS = 1000
DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_SERVER_UNAVAILABLE_CODE = 0x88


class Broker:
    """Connection settings. A URL with no scheme uses TLS, except on loopback. `self.url` omits the credentials."""

    def __init__(
        self,
        url: str,
        *,
        username: str | None = None,
        password: str | None = None,
        ca_file: Path | None = None,
        cert: Path | None = None,
        key: Path | None = None,
    ) -> None:
        try:
            parts = urlsplit(url.strip() if "://" in url else f"//{url.strip()}")
            self._host = (parts.hostname or "").encode("idna").decode()
            is_local, has_certificate = _is_loopback(self._host), bool(ca_file or cert or key)
            scheme = parts.scheme or ("mqtt" if is_local and not has_certificate else "mqtts")
            self._port = DEFAULT_PORTS[scheme] if parts.port is None else parts.port
            url_suffix = parts.path.strip("/") or parts.query or parts.fragment  # or a password with / ? or # in it
            if scheme not in DEFAULT_PORTS or not self._host or not self._port or url_suffix:
                raise ValueError
        except ValueError, KeyError:
            raise InputError(
                "--broker is not a broker's address: expected mqtts://host[:8883] or mqtt://host[:1883]"
            ) from None
        self.url = f"{scheme}://{f'[{self._host}]' if ':' in self._host else self._host}:{self._port}"
        self.is_unencrypted_remote = scheme == "mqtt" and not is_local
        """Whether the password and the messages cross a network unencrypted."""
        self._username = username or unquote(parts.username or "") or None
        self._password = password or unquote(parts.password or "") or None
        if self._password and not self._username:
            raise InputError("a broker's password needs a --username")
        if has_certificate and scheme == "mqtt":
            raise InputError(f"--ca-file and --tls-cert need TLS, but --broker is {self.url}: write mqtts://")
        self._ssl_context = _create_ssl_context(ca_file, cert, key) if scheme == "mqtts" else None

    def create_client(self, identifier: str, will: aiomqtt.Will) -> aiomqtt.Client:
        """Return a client for one connection. With a clean session, no signal is queued for an offline device."""
        return aiomqtt.Client(
            self._host,
            self._port,
            username=self._username,
            password=self._password,
            identifier=identifier,
            will=will,
            clean_session=True,
            keepalive=KEEPALIVE_S,
            tls_context=self._ssl_context,
            max_queued_incoming_messages=MAX_QUEUED_SIGNALS,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        )

    def describe_permanent_failure(self, error: aiomqtt.MqttError) -> str | None:
        """Return the cause and the fix for a failure that retrying cannot resolve, or None for any other."""
        if isinstance(cause := error.__context__, ssl.SSLCertVerificationError):
            return f"the broker at {self.url} is not trusted ({cause.verify_message}): check its name and --ca-file"
        if isinstance(error, aiomqtt.MqttCodeError) and getattr(error.rc, "value", None) != _SERVER_UNAVAILABLE_CODE:
            return f"the broker at {self.url} refused the connection ({error.rc}): check --username and the password"
        return None

    def describe_connection_failure(self, error: aiomqtt.MqttError) -> str:
        """Return the message for a broker that did not respond."""
        hint = (
            "mqtt:// or mqtts://, and whether it requires --tls-cert"
            if self._ssl_context
            else "and mqtt:// or mqtts://"
        )
        return f"no broker answers at {self.url} ({error}): check the port, {hint}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _create_ssl_context(ca_file: Path | None, cert: Path | None, key: Path | None) -> ssl.SSLContext:
    if key and not cert:
        raise InputError("--tls-key needs --tls-cert")
    try:
        context = create_client_ssl_context(ca_file)
    except OSError:
        raise InputError(f"--ca-file {ca_file}: not a readable PEM certificate") from None
    if cert:
        try:
            context.load_cert_chain(cert, key, password="")
        except OSError:
            raise InputError(f"--tls-cert {cert}: not a readable PEM certificate with its unencrypted key") from None
    return context

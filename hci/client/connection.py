"""A hub's address, and a connection that restores its subscription and behaviours after each reconnect."""

import asyncio
import ipaddress
import logging
import os
import random
import re
import ssl
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlencode, urlsplit

from pydantic import ValidationError
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus, InvalidURI
from websockets.http11 import Response
from websockets.uri import parse_uri

from hci import auth, protocol
from hci.client.errors import HubError, NoHub, NoSuchSession, WrongToken
from hci.client.frame_sender import FrameSender
from hci.client.inbox import ReceivedMessage
from hci.protocol import (
    DEFAULT_PORT,
    BehaviorRequest,
    Close,
    Disconnected,
    Hello,
    Request,
    SignalRequest,
    SubscribeRequest,
)
from recognizer.text import escape_control_characters

DEFAULT_URL = f"ws://127.0.0.1:{DEFAULT_PORT}/ws"
MAX_RECEIVED_BYTES = 64 * 2**20
HTTP_STATUS_CAUSES = {502: "has no hub behind it", 503: "is full or stopping", 504: "has no hub behind it"}
SESSION_ERRORS: dict[int, type[HubError]] = {401: WrongToken, 403: WrongToken, 404: NoSuchSession}
"""For a response whose body is about the session."""
MAX_RETRY_AFTER_S = 60
_URL_PATTERN = re.compile(r"wss?://([\w.-]+|\[[\w:.%]+\])(:\d+)?/\S*")
type Token = str | Callable[[], str] | None

# The library's debug log quotes each request, token and all.
_silent_logger = logging.Logger("hci.client.websockets", logging.CRITICAL)


def create_client_ssl_context(ca_file: str | Path | None = None) -> ssl.SSLContext:
    """Return a context that verifies the server's chain and name against `ca_file`, or the system's certificates.

    Raise `OSError` if `ca_file` is not a readable PEM file.
    """
    context = ssl.create_default_context(cafile=ca_file)
    # Strict mode rejects a CA that has no keyUsage extension, which is what `openssl req -x509` makes by default.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


class HubAddress:
    """A hub's URL and credentials. `url` holds no token, so it is safe to display."""

    def __init__(self, url: str | None, token: Token, ca_file: str | Path | None, session: str | None = None) -> None:
        text = (url or os.environ.get("HCI_URL") or DEFAULT_URL).strip()
        try:
            parts = urlsplit(text if "://" in text else f"ws://{text}")
            scheme = {"http": "ws", "https": "wss"}.get(parts.scheme, parts.scheme)
            self.url = f"{scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/') or '/ws'}"
            uri = parse_uri(self.url)
        except ValueError, InvalidURI:
            uri = None
        if not (uri and _URL_PATTERN.fullmatch(self.url)):  # with `wait`, a typo would be retried forever
            raise HubError(f"that is not a hub's address, which looks like {DEFAULT_URL}")
        url_token = next((unquote(pair[6:]) for pair in parts.query.split("&") if pair.startswith("token=")), None)
        self._token = url_token if token is None else token
        self.session = session or parse_qs(parts.query).get("session", [None])[0]
        self._is_local = _is_local_host(uri.host)
        try:
            self.ssl_context = create_client_ssl_context(ca_file) if uri.secure else None
        except OSError:
            raise HubError(f"{ca_file}: not a readable PEM certificate") from None

    def token(self) -> str | None:
        """Return the current token. It is read on each call, because a hub creates the token file when it starts."""
        if self._token is not None:
            return (self._token() if callable(self._token) else self._token).strip()
        return auth.find_token() if self._is_local or os.environ.get("HCI_TOKEN", "").strip() else None

    async def open(self, subscription: SubscribeRequest) -> ClientConnection:
        """Return an open connection. `NoHub` is retryable; any other `HubError` is not."""
        token = await self._fetch_token()
        query = subscription.model_dump(exclude={"type"}, exclude_defaults=True)
        if "types" in query:
            query["types"] = ",".join(query["types"])
        if self.session:
            query["session"] = self.session
        try:
            return await connect(
                f"{self.url}?{urlencode(query, quote_via=quote)}",
                additional_headers={"Authorization": f"Bearer {auth.validate_token(token, 'the token')}"}
                if token
                else None,
                ssl=self.ssl_context,
                proxy=None,
                compression=None,
                max_size=MAX_RECEIVED_BYTES,
                close_timeout=1,
                logger=_silent_logger,
            )
        except InvalidStatus as error:
            raise self._convert_response(error.response, has_token=bool(token)) from None
        except ssl.SSLCertVerificationError as error:
            fix = "name its certificate in SSL_CERT_FILE or ca_file="
            raise HubError(f"the hub at {self.url} is not trusted ({error.verify_message}): {fix}") from None
        except InvalidHandshake, ssl.SSLError:
            raise NoHub(f"what listens at {self.url} does not answer as a hub: check the port, and ws or wss") from None
        except OSError, EOFError, UnicodeError:
            raise NoHub(f"no hub at {self.url}: start one with `hci serve`") from None

    def _convert_response(self, response: Response, *, has_token: bool) -> HubError:
        status, retry_after = response.status_code, next(iter(response.headers.get_all("Retry-After")), "")
        body = escape_control_characters(response.body[:200].decode(errors="replace").strip())
        if "session" in body and status in SESSION_ERRORS:
            return SESSION_ERRORS[status](f"{self.url}: {body}")
        if status == HTTPStatus.UNAUTHORIZED:
            problem = "refused the token" if has_token else "needs a token"
            return WrongToken(f"the hub at {self.url} {problem}: set HCI_TOKEN to what `hci token` prints")
        cause = HTTP_STATUS_CAUSES.get(status, f"answers HTTP {status}, so it is no hub's address")
        error = NoHub(f"{self.url} {cause}")
        error.retry_after = min(float(retry_after), MAX_RETRY_AFTER_S) if retry_after.isdecimal() else 0
        return error

    async def _fetch_token(self) -> str | None:
        if not callable(self._token):
            return self.token()
        try:
            return await asyncio.to_thread(self.token)
        except Exception as error:  # retryable: it may call a server that is briefly down
            raise NoHub(f"the token function failed: {error!r}") from error


def check_session_is_observable(hello: Hello | None) -> None:
    """Raise `HubError` if a client that sends no frames is in a new private session, which will have no messages."""
    if hello and hello.session and hello.session.startswith(auth.PRIVATE_SESSION_PREFIX) and hello.client == 1:
        raise HubError("this hub has a session for each visitor: end its address in ?session=NAME to follow one")


def _is_local_host(host: str) -> bool:
    """Return whether `host` is this machine. The token file controls this machine's camera, so it goes to no other."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


FIRST_RETRY_S, MAX_RETRY_S = 0.1, 2.0
FLUSH_TIMEOUT_S = 2.0


class ReconnectingConnection:
    """Runs on one event loop. Other threads may only read the public attributes.

    Messages of this client's own behaviours are buffered until the snapshot that follows them, and signals are kept
    until a snapshot acknowledges them. The last snapshot therefore always matches the messages that were delivered,
    and resuming from it neither repeats nor skips any.
    """

    def __init__(
        self,
        address: HubAddress,
        subscription: SubscribeRequest,
        definitions: dict[str, dict[str, Any]],
        on_message: Callable[[ReceivedMessage], None],
    ) -> None:
        self.subscription = subscription
        self.snapshots: dict[str, dict[str, Any]] = {}
        self.hello: Hello | None = None
        self.connected = False
        self.refusal: HubError | None = None
        self.frames = FrameSender()
        self._address = address
        self._definitions = definitions
        self._on_message = on_message
        self._t = 0.0
        self._is_down = False
        self._logged_reason = ""
        self._last_signal_id = 0
        self._unsent = deque[Request]()
        self._unconfirmed = deque[SignalRequest]()
        self._uncommitted: list[ReceivedMessage] = []
        self._has_unsent = asyncio.Event()
        self._flushed = asyncio.Event()

    @property
    def pending_count(self) -> int:
        """The number of requests that are unsent or unacknowledged."""
        return len(self._unsent) + len(self._unconfirmed)

    def send(self, request: Request) -> None:
        """Queue a request."""
        if isinstance(request, SubscribeRequest):
            self.subscription = request
        elif isinstance(request, SignalRequest) and self._is_for_own_behavior(request):
            request.id = self._last_signal_id = self._last_signal_id + 1
        elif request.type == "consent" and self._is_down:
            return  # after the reconnect, another person may be at the camera
        self._unsent.append(request)
        self._flushed.clear()
        self._has_unsent.set()

    async def flush(self) -> None:
        """Wait up to `FLUSH_TIMEOUT_S` for the pending requests to be sent and acknowledged."""
        if self.pending_count and not self._is_down:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._flushed.wait(), FLUSH_TIMEOUT_S)

    async def run(self, *, wait: bool, forever: bool) -> None:
        """Return when the source has ended, unless `forever`. With either flag, finding no hub at first is no error."""
        delay = FIRST_RETRY_S
        try:
            while True:
                try:
                    connection = await self._address.open(self.subscription)
                    await self._run_connection(connection)
                except NoHub as error:
                    if not (wait or forever or self.hello):
                        raise
                    self._handle_disconnect(None, str(error))
                    delay = max(delay, 2 * error.retry_after)  # the jitter below halves it at most
                except HubError as error:
                    if not forever:
                        raise
                    self._handle_disconnect(None, str(error), error)
                else:
                    if connection.close_code == Close.ENDED and not forever:
                        return
                    self._handle_disconnect(connection.close_code, connection.close_reason or "the connection was lost")
                    delay = FIRST_RETRY_S
                await asyncio.sleep(delay * random.uniform(0.5, 1))
                delay = min(2 * delay, MAX_RETRY_S)
        finally:
            self._flushed.set()

    def _is_for_own_behavior(self, signal: SignalRequest) -> bool:
        return signal.behavior in self._definitions if signal.behavior else bool(self._definitions)

    def _handle_disconnect(self, code: int | None, reason: str, refusal: HubError | None = None) -> None:
        self._uncommitted.clear()
        self._unsent = deque(request for request in (*self._unconfirmed, *self._unsent) if request.type != "consent")
        self._unconfirmed.clear()
        cause_changed, self.refusal = str(refusal) != str(self.refusal), refusal
        if refusal and reason != self._logged_reason:  # the app may ignore `disconnected`
            self._logged_reason = reason
            logging.getLogger("hci").warning("%s", reason)
        if cause_changed or not self._is_down:
            self._is_down = True
            self._on_message(Disconnected(t=self._t, code=code, reason=reason))

    async def _run_connection(self, connection: ClientConnection) -> None:
        initialized = asyncio.Event()
        request_task = asyncio.create_task(self._send_requests(connection, initialized))
        frame_task = asyncio.create_task(self._send_frames(connection, initialized))
        try:
            while True:
                self._handle_message(await connection.recv(decode=False))
        except ConnectionClosed:
            pass
        finally:
            self.connected = False
            request_task.cancel()
            frame_task.cancel()
            await connection.close()

    async def _send_frames(self, connection: ClientConnection, initialized: asyncio.Event) -> None:
        await initialized.wait()  # the behaviours must be there for the first frame
        with suppress(ConnectionClosed):
            await self.frames.run(connection)

    async def _send_requests(self, connection: ClientConnection, initialized: asyncio.Event) -> None:
        with suppress(ConnectionClosed):
            for name, definition in self._definitions.items():
                behavior = BehaviorRequest(definition=definition, snapshot=self.snapshots.get(name))
                await connection.send(behavior.model_dump_json())
            await connection.send(self.subscription.model_dump_json())  # last, as it starts a hub that is waiting
            initialized.set()
            while True:
                self._has_unsent.clear()
                while self._unsent:
                    request = self._unsent.popleft()
                    if isinstance(request, SignalRequest) and request.id:
                        self._unconfirmed.append(request)
                    await connection.send(request.model_dump_json())
                    await asyncio.sleep(1 / protocol.MAX_MESSAGES_PER_S)
                self._update_flushed()
                await self._has_unsent.wait()

    def _handle_message(self, data: bytes) -> None:
        try:
            message = protocol.get_message_parser().validate_json(data)
        except ValidationError as error:
            if self.connected and error.errors()[0]["type"] == "union_tag_invalid":
                return  # a message type from a later release
            raise HubError(f"{self._address.url} does not speak protocol {protocol.PROTOCOL} of a hub") from None
        self._t = message.t
        if message.type == "snapshot":
            self._commit_snapshot(message)
            return
        if message.type == "hello":
            if message.protocol != protocol.PROTOCOL:
                raise HubError(f"the hub speaks protocol {message.protocol}, and this client {protocol.PROTOCOL}")
            self.hello, self.connected, self._is_down, self.refusal = message, True, False, None
        elif message.type == "reading":
            self.frames.rescale_box(message)
        elif message.type == "error" and message.code == "behavior":
            raise HubError(f"the hub refused the behaviour: {message.message}")
        if self._uncommitted or (self.hello and getattr(message, "app", None) == self.hello.client):
            self._uncommitted.append(message)
        else:
            self._on_message(message)

    def _commit_snapshot(self, snapshot: protocol.Snapshot) -> None:
        self.snapshots = self.snapshots | snapshot.snapshots
        while self._unconfirmed and (self._unconfirmed[0].id or 0) <= (snapshot.signal or 0):
            self._unconfirmed.popleft()
        for message in self._uncommitted:
            self._on_message(message)
        self._uncommitted.clear()
        self._update_flushed()

    def _update_flushed(self) -> None:
        if not self.pending_count:
            self._flushed.set()

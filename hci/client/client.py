"""`Client`, which `hci.connect()` returns."""

import asyncio
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ValidationError

from behaviors.definition import Behavior, Callback, Definition
from hci import callbacks, protocol
from hci.client.background_thread import BackgroundConnection
from hci.client.connection import HubAddress, Token
from hci.client.errors import HubError
from hci.client.frame_sender import DEFAULT_PIXELS
from hci.client.inbox import ReceivedMessage
from hci.protocol import (
    Command,
    ConsentRequest,
    ControlRequest,
    EndSessionRequest,
    Hello,
    SignalRequest,
    SubscribeRequest,
)

if TYPE_CHECKING:
    from recognizer.arrays import Image


class Client:
    """A connection to a hub that reconnects automatically. Iterate it, with `for` or `async for`, to get its messages.

    It connects on first use, and closes at the end of a `with`, on `close()`, or when nothing refers to it any more.

    url: by default `HCI_URL`, or ws://127.0.0.1:8765/ws.
    token: by default `HCI_TOKEN`, or this user's token file. A function is called for each connection.
    behavior: one or a list, each a `Behavior`, a file's path, YAML text or a dict; the hub runs them for this client.
    types: the message types to receive; `hello`, `error` and `disconnected` always come.
    wait: if there is no hub yet, wait for one instead of raising `NoHub`.
    forever: wait for a hub, and for the next one when its source ends or it refuses this client. Each of these comes
        as a `disconnected` message, and only `close()` ends the iteration.
    watch: whether an operator also gets other apps' states and actions; by default, if it brings no behaviour.
    lossless: skip no reading when behind, as a recorder needs.
    snapshots: an earlier client's `snapshots`, to resume from.
    ca_file: a PEM certificate to trust for wss://, in place of the system's.
    session: for the operator of a hub with `--source push`, the visitor's session to observe.

    A bad argument raises `InputError` at once. Iterating, or entering a `with`, raises `NoHub`, `WrongToken`,
    `NoSuchSession` or another `HubError` if the hub cannot be used. Iterating also raises `FellBehind`.
    """

    def __init__(
        self,
        url: str | None = None,
        token: Token = None,
        behavior: Definition | Sequence[Definition] | None = None,
        types: Iterable[str] | None = None,
        *,
        wait: bool = False,
        forever: bool = False,
        watch: bool | None = None,
        lossless: bool = False,
        snapshots: Mapping[str, dict[str, Any]] | None = None,
        ca_file: str | Path | None = None,
        session: str | None = None,
    ) -> None:
        address = HubAddress(url, token, ca_file, session)
        self.url = address.url
        behaviors = _load_behaviors(behavior)
        watch = False if behaviors and watch is None else watch
        subscription = _build_request(SubscribeRequest, types=_normalize_types(types), watch=watch, lossless=lossless)
        self._background = BackgroundConnection(address, subscription, behaviors, wait=wait, forever=forever)
        self._background.connection.snapshots = dict(snapshots or {})
        self._finalizer = weakref.finalize(self, self._background.begin_close)
        self._finalizer.atexit = False

    @property
    def connected(self) -> bool:
        """Whether there is a connection right now. A `disconnected` message and the next `hello` mark each change."""
        return self._background.connection.connected

    @property
    def hello(self) -> Hello | None:
        """The latest connection's `hello`, or None before the first."""
        return self._background.connection.hello

    @property
    def refusal(self) -> HubError | None:
        """With `forever`: why the hub refused the latest attempt, such as a `WrongToken`. Otherwise None."""
        return self._background.connection.refusal

    @property
    def snapshots(self) -> dict[str, dict[str, Any]]:
        """The state of this client's behaviours, by name and JSON-serializable."""
        return self._background.connection.snapshots

    def on[Function: Callback](self, action: str) -> Callable[[Function], Function]:
        """Decorate a function to have it called, in a thread of its own, with each action of this name.

        The function takes the `Action` or nothing, and may be `async`. What it raises is logged.
        """

        def register_callback(callback: Function) -> Function:
            self._finalizer.detach()  # a client with callbacks stays connected even when unreferenced
            self._background.add_callback(action, callback)
            return callback

        return register_callback

    def signal(self, name: str, behavior: str | None = None) -> None:
        """Tell this client's behaviours, or the hub's if it brought none, that `name` happened. Return at once.

        `behavior` picks one of them by name. Raise `HubError` for an empty name, or if 1,000 requests are waiting.
        """
        self._background.send(_build_request(SignalRequest, name=name, behavior=behavior))

    def send_frame(self, image: Image, t: float | None = None, *, pixels: int = DEFAULT_PIXELS) -> None:
        """Send a uint8 BGR or grayscale image to a hub with `--source push`. Return at once, from any thread.

        It is scaled down to at most `pixels` pixels. Up to 15 a second are sent, always the newest. `t` is its time in
        seconds, by default now. Readings give their `box` in the pixels of `image`. A bad argument raises
        `InputError`, and so does a connection that has failed for good.
        """
        if self.hello and self.hello.session is None:
            raise HubError(f"the hub at {self.url} has a source of its own: start it with --source push")
        self._background.send_frame(self._background.connection.frames.prepare_frame(image, t, pixels))

    def control(self, command: Command) -> None:
        """As the operator, send `pause`, `resume`, `forget` or `calibrate`. Any other word raises `HubError`."""
        self._background.send(_build_request(ControlRequest, command=command))

    def end_session(self, name: str, refuse_for: float = 0) -> None:
        """As the operator of a push hub, end the session `name` and refuse that name for `refuse_for` seconds.

        Return at once. The hub answers with an `error` if there was nothing to end or to refuse.
        """
        self._background.send(_build_request(EndSessionRequest, session=name, refuse_for=refuse_for))

    def consent(self, granted: bool = True, person: int | None = None) -> None:
        """Report that the primary person agrees to be read, or no longer does. Return at once.

        With `person`, the hub refuses unless that person is still primary. Consent ends with the connection.
        """
        self._background.send(_build_request(ConsentRequest, granted=granted, person=person))

    def subscribe(self, types: Iterable[str] | None) -> None:
        """Ask for these message types from now on, or with None for the usual ones. A wrong one raises `HubError`."""
        self._background.subscribe(_build_request(SubscribeRequest, types=_normalize_types(types)).types)

    def receive(self, timeout: float | None = None) -> ReceivedMessage | None:
        """Return the next message, or None at the end.

        Raise `TimeoutError` after `timeout` seconds, and otherwise what iterating raises.
        """
        self._background.start()
        message = self._background.inbox.get(timeout)
        if message is None:
            self._background.wait_for_callbacks()
        return message

    def run(self) -> None:
        """Wait for the end, in an app that has only callbacks. Raise what iterating raises."""
        for _ in self:
            pass

    def close(self) -> None:
        """Send what is queued, disconnect and end the iteration. Safe from any thread, and more than once."""
        self._background.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> ReceivedMessage:
        if (message := self.receive()) is None:
            raise StopIteration
        return message

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> ReceivedMessage:
        self._background.start()
        if (message := await self._background.inbox.get_async()) is None:
            await asyncio.to_thread(self._background.wait_for_callbacks)
            raise StopAsyncIteration
        return message

    def __enter__(self) -> Self:
        first_attempt = self._background.start()
        callbacks.wait_interruptibly(lambda seconds: futures.wait([first_attempt], seconds).done)
        first_attempt.result()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._background.wait_for_callbacks()

    async def __aenter__(self) -> Self:
        await asyncio.shield(asyncio.wrap_future(self._background.start()))
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.__exit__)


def _normalize_types(types: Iterable[str] | None) -> list[str] | None:
    unconditional_types = ("hello", "error", "disconnected")
    return (
        None
        if types is None
        else [item for item in ([types] if isinstance(types, str) else types) if item not in unconditional_types]
    )


def _build_request[RequestModel: BaseModel](request_class: type[RequestModel], **fields: object) -> RequestModel:
    try:
        return request_class.model_validate(fields)
    except ValidationError as error:
        raise HubError(protocol.describe_validation_error(error)) from None


def _load_behaviors(definitions: Definition | Sequence[Definition] | None) -> list[Behavior]:
    definition_list = (
        definitions if isinstance(definitions, Sequence) and not isinstance(definitions, str) else [definitions]
    )
    behaviors = [Behavior.of(item) for item in definition_list if item is not None]
    if len({behavior.name for behavior in behaviors}) < len(behaviors):
        raise HubError("two behaviours have the same name: give each its own")
    return behaviors

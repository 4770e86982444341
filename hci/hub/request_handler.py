"""Handles the frames and requests of one client, within its session's budget."""

import asyncio
from functools import partial

from pydantic import ValidationError

from behaviors import Behavior, Runner
from hci import protocol
from hci.hub.session import Session, call_on_loop
from hci.hub.session_manager import SessionManager
from hci.hub.subscribers import Subscriber
from hci.protocol import (
    BehaviorRequest,
    ConsentRequest,
    ControlRequest,
    EndSessionRequest,
    Error,
    ErrorCode,
    SignalRequest,
)
from recognizer.errors import InputError

RECEIVE_COST_S, RECEIVE_COST_PER_BYTE_S = 50e-6, 2e-9
"""Nominal costs of a message in the WebSocket library, whose work cannot be timed for one session."""
MAX_URGENT_BYTES = 256
"""A request up to this size is parsed even when the budget is exhausted, since it may withdraw consent."""


class _RequestError(Exception):
    def __init__(self, code: ErrorCode, message: str) -> None:
        self.code, self.message = code, message


class RequestHandler:
    """Applies each request, or answers it with an `error`.

    While the session's budget is exhausted, the handler waits, which stops its socket from being read.
    """

    def __init__(self, manager: SessionManager, session: Session, client: Subscriber) -> None:
        self._manager, self._session, self._client = manager, session, client
        self._on_frame_error = partial(call_on_loop, asyncio.get_running_loop(), self._send_frame_error)

    async def handle_request(self, data: str | bytes) -> protocol.Request | None:
        """Handle one JSON message, and return it if it was applied."""
        budget = self._session.budget
        self._charge_receive(data)
        if len(data) > MAX_URGENT_BYTES:
            await self._wait_for_budget()
        try:
            with budget.charge_cpu_time():
                request = protocol.get_request_parser().validate_json(data)
            if request.type == "consent" and not request.granted:
                self._handle_consent(request)
                await self._wait_for_budget()
            elif request.type == "behavior":
                await self._handle_behavior(request)
            else:
                await self._wait_for_budget()
                with budget.charge_cpu_time():
                    self._apply_request(request)
            return request
        except ValidationError as error:
            self._send_error("malformed", protocol.describe_validation_error(error))
        except _RequestError as error:
            self._send_error(error.code, error.message)
        await self._wait_for_budget()
        return None

    async def handle_frame(self, data: bytes) -> None:
        """Pass a frame to the session's feed. An accepted frame never waits, so its sender is never seen as stalled."""
        self._charge_receive(data)
        try:
            if not (refusal := self._session.feed.push_frame(self._client.number, data, self._on_frame_error)):
                return
            self._send_error("unavailable", f"frame: {refusal}")
        except InputError as error:
            self._send_frame_error(str(error))
        await self._wait_for_budget()

    def subscribe(self, request: protocol.SubscribeRequest) -> None:
        """Apply the part of a subscription that the client's role allows, and send an error for the rest."""
        client = self._client
        previous_topics = client.topics
        client.subscribe(request)
        self._session.send_current_state(client, client.topics - previous_topics)
        self._session.update_preview()
        if client.role != "operator" and (request.watch or protocol.OPERATORS_TOPICS.intersection(request.types or ())):
            message = "sessions, preview and watch need the operator's token; the rest is subscribed to"
            self._send_error("forbidden", message)

    def _charge_receive(self, data: str | bytes) -> None:
        self._session.budget.charge(RECEIVE_COST_S + len(data) * RECEIVE_COST_PER_BYTE_S)

    async def _wait_for_budget(self) -> None:
        if self._client.role != "operator":
            await self._session.budget.wait()

    def _send_frame_error(self, message: str) -> None:
        self._send_error("malformed", f"frame: {message}")

    def _send_error(self, code: ErrorCode, message: str) -> None:
        self._client.send(Error(t=self._session.fanout.t, code=code, message=message))

    def _apply_request(self, request: protocol.Request) -> None:
        match request:
            case protocol.SubscribeRequest():
                self.subscribe(request)
            case SignalRequest():
                self._handle_signal(request)
            case ConsentRequest():
                self._handle_consent(request)
            case ControlRequest():
                self._handle_control(request)
            case EndSessionRequest():
                self._handle_end_session(request)

    def _handle_signal(self, request: SignalRequest) -> None:
        client, runners, target = self._client, self._session.runners, request.behavior
        is_for_client = target in client.runners if target else bool(client.runners)
        names = [name for name in (client.runners if is_for_client else runners.hub_runners) if target in (None, name)]
        client.last_signal_id = request.id
        if names:
            runners.send_signal(request.name, names, client if is_for_client else None)
        elif not target and not any(subscriber.runners for subscriber in self._session.fanout.subscribers):
            runners.send_signal(request.name, [None], None)  # no behaviour runs, but a recording can replay it
        else:
            description = f"the behaviour {target!r}" if target else "a behaviour"
            self._send_error("unavailable", f"signal: neither this client nor the hub has {description} to take it")
        runners.send_snapshot(client)

    async def _handle_behavior(self, request: BehaviorRequest) -> None:
        async with self._session.parse_lock:
            await self._wait_for_budget()
            try:
                runner, snapshot_error = await asyncio.to_thread(self._create_runner, request)
            except InputError as error:
                raise _RequestError("behavior", str(error)) from None
        client, name = self._client, runner.behavior.name
        if name not in client.runners and len(client.runners) >= protocol.MAX_BEHAVIORS:
            raise _RequestError("behavior", f"{name}: a client may bring at most {protocol.MAX_BEHAVIORS} behaviours")
        if snapshot_error:
            self._send_error("snapshot", f"{name} starts from its initial state: {snapshot_error}")
        with self._session.budget.charge_cpu_time():
            self._session.runners.start(client, runner, None if snapshot_error else request.snapshot)

    def _create_runner(self, request: BehaviorRequest) -> tuple[Runner, InputError | None]:
        """Return a runner, and the error if its snapshot was unusable. A long definition takes up to a second."""
        with self._session.budget.charge_cpu_time():
            # Warnings quote the client's text, which must stay out of the hub's log.
            behavior = Behavior.parse(request.definition, self._session.feed.vocabulary, warn=lambda _: None)
            try:
                return Runner(behavior, request.snapshot), None
            except InputError as error:
                return Runner(behavior), error

    def _handle_consent(self, request: ConsentRequest) -> None:
        session, mode = self._session, self._session.config.settings.mode
        if mode != "by-consent":
            if request.granted or mode == "emotion":
                whose = "everyone's" if mode == "emotion" else "nobody's"
                message = f"consent: this hub reads {whose} emotion; start it with --by-consent"
                raise _RequestError("unavailable", message)
        elif not request.granted:
            session.withdraw_consent()
        elif (person := session.people.primary) is None or request.person not in (None, person):
            raise _RequestError("unavailable", "consent: the person who gave it is not in front of the camera")
        else:
            session.grant_consent(
                self._client, person, lambda reason: self._send_error("unavailable", f"consent: {reason}")
            )

    def _handle_control(self, request: ControlRequest) -> None:
        session = self._session
        self._require_operator(request.command)
        if request.command == "calibrate":
            if session.feed.scripted:
                raise _RequestError("unavailable", "calibrate: a script has no face")
            if session.people.primary is None:
                raise _RequestError("unavailable", "calibrate: nobody is in view")
            if session.config.settings.mode != "emotion" and session.feed_state.consent != session.people.primary:
                raise _RequestError("unavailable", "calibrate: this person's emotion is not being read")
        self._manager.run_command(session, self._client.grant, request.command)

    def _handle_end_session(self, request: EndSessionRequest) -> None:
        self._require_operator(request.type)
        try:
            self._manager.end_session(request.session, request.refuse_for)
        except InputError as error:
            raise _RequestError("unavailable", f"{request.type}: {error}") from None

    def _require_operator(self, action: str) -> None:
        if self._client.role != "operator":
            raise _RequestError("forbidden", f"{action} needs the operator's token")

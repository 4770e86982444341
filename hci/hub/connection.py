"""The connection handler that both transports share: one client, from its `hello` to its close."""

import asyncio
import time
from contextlib import suppress

from hci import protocol
from hci.hub.http import Handshake
from hci.hub.rate_limits import TokenBucket
from hci.hub.refusals import RefusalError
from hci.hub.request_handler import RequestHandler
from hci.hub.session_manager import SessionManager
from hci.hub.subscribers import Subscriber
from hci.hub.transport import TransportClosedError, WebSocketTransport
from hci.protocol import Close, SubscribeRequest

SUBSCRIBE_TIMEOUT_S = 1.0
"""With `--wait`, a client that has not subscribed by then starts the source anyway."""


async def handle_connection(transport: WebSocketTransport, manager: SessionManager, handshake: Handshake) -> None:
    """Add an authorized client to its session, and handle its messages until the connection is closed."""
    try:
        await _run_client(transport, manager, handshake)
    except RefusalError as refusal:  # the hub's state changed during the handshake
        manager.config.record_refusal(refusal.reason)
        await transport.close(Close.NO_SESSION, refusal.message)
    with suppress(TransportClosedError):
        while True:  # the peer's close frame is queued behind whatever else it sent
            await transport.receive()
            await asyncio.sleep(0)


async def _run_client(transport: WebSocketTransport, manager: SessionManager, handshake: Handshake) -> None:
    grant, subscription = handshake
    session = manager.open(grant)
    client = Subscriber(transport, next(session.client_numbers), grant, manager.config.record_refusal)
    client.subscribe(subscription)  # the content of `hello` depends on it
    handler = RequestHandler(manager, session, client)
    subscribe_timer = asyncio.get_running_loop().call_later(SUBSCRIBE_TIMEOUT_S, manager.mark_client_ready)
    try:
        with session.budget.charge_cpu_time():
            session.add_subscriber(client)
            handler.subscribe(subscription)
        async with asyncio.timeout(None if grant.expires is None else grant.expires - time.time()):
            await _receive_messages(transport, client, handler, manager)
    except TransportClosedError:
        pass
    except TimeoutError:
        client.close(Close.EXPIRED, "the session token has expired")
    except Exception as error:
        manager.config.log.write("request_failed", "a client's message could not be handled", error)
        client.close(Close.FAILED, "the hub failed on this client's message")
    finally:
        subscribe_timer.cancel()
        session.remove_subscriber(client)
        manager.release(session, client)


async def _receive_messages(
    transport: WebSocketTransport, client: Subscriber, handler: RequestHandler, manager: SessionManager
) -> None:
    request_limit = TokenBucket(protocol.MAX_MESSAGES_PER_S, protocol.MAX_BURST)
    frame_limit = TokenBucket(protocol.MAX_FRAMES_PER_S, protocol.MAX_FRAME_BURST)
    while not client.is_closing:
        data = await transport.receive()
        if client.is_closing:
            return
        if isinstance(data, bytes) and protocol.is_frame(data, expected=manager.source_name == protocol.PUSH):
            if not frame_limit.try_acquire():
                client.close(Close.TOO_FAST, f"too fast: send at most {protocol.MAX_FRAMES_PER_S} frames a second")
            elif len(data) > protocol.MAX_FRAME_BYTES:
                client.close(Close.TOO_BIG, f"a frame may have at most {protocol.MAX_FRAME_BYTES} bytes")
            else:
                await handler.handle_frame(data)
        elif not request_limit.try_acquire():
            client.close(Close.TOO_FAST, f"too fast: send at most {protocol.MAX_MESSAGES_PER_S} messages a second")
        elif len(data.encode() if isinstance(data, str) else data) > protocol.MAX_MESSAGE_BYTES:
            client.close(Close.TOO_BIG, f"only a frame may be over {protocol.MAX_MESSAGE_BYTES} bytes")
        elif isinstance(await handler.handle_request(data), SubscribeRequest):
            manager.mark_client_ready()

import json
import socket

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from behaviors import Behavior
from hci.hub.feeds import script
from tests.hubs import collect_messages, connect_to_hub, create_local_hub, wait_for_message

MANY_ACTIONS = {
    "name": "chatty",
    "states": ["only"],
    "transitions": [
        {"from": "only", "when": {"signal": "talk"}, "do": [{"name": "say", "data": {"x": "x" * 500}}] * 16}
    ],
}


def connect_slow_subscriber(hub, query=""):
    """Return a subscriber with a small receive buffer, which reads only when `recv` is called."""
    raw_socket = socket.socket()
    raw_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    raw_socket.connect(("127.0.0.1", hub.port))
    return connect(f"{hub.url}?token={hub.token}{query}", sock=raw_socket, max_queue=1, close_timeout=1)


def test_slow_subscriber_skips_readings_but_no_changes(monkeypatch):
    monkeypatch.setattr(script, "FPS", 300)
    source = "script:" + "happy 0.2, sad 0.2, " * 5 + "angry 600"
    with (
        create_local_hub(source) as hub,
        connect_slow_subscriber(hub) as slow,
        connect_slow_subscriber(hub, "&lossless=1") as recorder,
    ):
        with connect_to_hub(hub, lossless=True) as fast:
            fast_messages = collect_messages(fast, "emotion.changed", emotion="angry")
            assert wait_for_message(fast, "status").skipped > 0
        slow_messages, lossless_messages = [], []
        for received, subscriber in ((slow_messages, slow), (lossless_messages, recorder)):
            while not received or (received[-1]["type"], received[-1].get("emotion")) != ("emotion.changed", "angry"):
                received.append(json.loads(subscriber.recv(30)))
    assert [message.seq for message in fast_messages] == list(range(len(fast_messages)))
    assert [message["seq"] for message in lossless_messages] == list(range(len(lossless_messages)))
    assert slow_messages[-1]["seq"] > len(slow_messages) + 100
    assert [item["emotion"] for item in slow_messages if item["type"] == "emotion.changed"] == ["happy", "sad"] * 5 + [
        "angry"
    ]


def test_queue_overflow_closes_only_slow_subscriber():
    with (
        create_local_hub(behaviors=[Behavior.parse(MANY_ACTIONS)]) as hub,
        connect_slow_subscriber(hub, "&types=action") as slow,
        connect_to_hub(hub, types=["action"], lossless=True) as fast,
    ):
        for _ in range(80):
            fast.signal("talk")
        assert len(collect_messages(fast, "action", seq=80 * 16)) == 80 * 16 + 1
        numbers = []
        with pytest.raises(ConnectionClosed) as closed:
            while True:
                numbers.append(json.loads(slow.recv(30))["seq"])
    assert numbers == list(range(len(numbers)))
    assert (closed.value.rcvd.code, closed.value.rcvd.reason[:8]) == (4008, "too slow")


@pytest.mark.parametrize("query", ["", "&lossless=1"])
def test_queue_byte_limit_closes_slow_subscriber(query):
    large = {"from": "only", "when": {"signal": "talk"}, "do": {"name": "say", "data": {"x": "x" * 40_000}}}
    behaviors = [Behavior.parse(MANY_ACTIONS | {"name": str(n), "transitions": [large]}) for n in range(8)]
    with (
        create_local_hub(behaviors=behaviors) as hub,
        connect_slow_subscriber(hub, f"&types=action{query}") as slow,
        connect_to_hub(hub, types=["action"]) as fast,
    ):
        for number in range(1, 61):
            fast.signal("talk")
            wait_for_message(fast, "action", seq=8 * number)
        with pytest.raises(ConnectionClosed) as closed:
            while True:
                slow.recv(30)
    assert closed.value.rcvd.code == 4008

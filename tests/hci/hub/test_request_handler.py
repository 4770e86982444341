import json
from contextlib import suppress

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from hci import auth, protocol
from recognizer import Settings
from tests.hubs import HINTS, TOGGLE, collect_messages, connect_to_hub, create_local_hub, wait_for_message


@pytest.fixture(scope="module")
def hub(create_push_hub):
    with create_push_hub() as hub:
        yield hub


@pytest.fixture
def socket(hub):
    with connect(f"{hub.url}?types=&token={auth.derive_app_token(hub.token)}") as socket:
        assert json.loads(socket.recv(30))["type"] == "hello"
        yield socket


def send_request(socket, request):
    socket.send(request if isinstance(request, str | bytes) else json.dumps(request))
    return json.loads(socket.recv(30))


@pytest.mark.parametrize(
    ("request_", "code", "expected_text"),
    [
        ("not json", "malformed", "Invalid JSON"),
        (b"{\xff\x00", "malformed", "Invalid JSON"),
        pytest.param("[" * 50_000, "malformed", "Invalid JSON", id="deep"),
        ([], "malformed", "object"),
        ({"type": "dance"}, "malformed", "one of subscribe, signal"),
        ({"type": "signal"}, "malformed", "signal.name"),
        ({"type": "subscribe", "types": ["readings"]}, "malformed", "'reading'"),
        ({"type": "consent", "granted": "no"}, "malformed", "boolean"),
        ({"type": "consent"}, "unavailable", "--by-consent"),
        ({"type": "signal", "name": "x", "behavior": "nobody"}, "unavailable", "'nobody'"),
        ({"type": "control", "command": "pause"}, "forbidden", "operator"),
        ({"type": "session.end", "session": "ann"}, "forbidden", "operator"),
        ({"type": "session.end", "session": "ann", "refuse_for": -1}, "malformed", "refuse_for"),
        ({"type": "subscribe", "types": ["preview"]}, "forbidden", "operator"),
        ({"type": "subscribe", "types": [], "watch": True}, "forbidden", "operator"),
        ({"type": "behavior", "definition": HINTS | {"initial": "clam"}}, "behavior", "calm"),
        ({"type": "behavior", "definition": "tutor.yaml"}, "behavior", ""),
        ({"type": "behavior", "definition": 'name: "\\ud800"\nstates: [a]'}, "behavior", ""),
        (
            {"type": "behavior", "definition": HINTS, "snapshot": {"state": 3}},
            "snapshot",
            "starts from its initial state",
        ),
    ],
)
def test_invalid_request_gets_error_and_connection_stays_open(socket, request_, code, expected_text):
    reply = send_request(socket, request_)
    assert (reply["type"], reply["code"]) == ("error", code)
    assert expected_text in reply["message"]
    assert send_request(socket, {"type": "behavior", "definition": TOGGLE})["type"] == "snapshot"


def test_behavior_over_limit_is_refused_but_replacement_is_accepted(socket):
    names = [*range(protocol.MAX_BEHAVIORS + 1), 0]
    for name in names:
        socket.send(json.dumps({"type": "behavior", "definition": TOGGLE | {"name": f"b{name}"}}))
    socket.send("end")
    errors = []
    while not errors or errors[-1]["code"] != "malformed":
        errors += [message for message in [json.loads(socket.recv(30))] if message["type"] == "error"]
    assert [error["message"] for error in errors[:-1]] == ["b8: a client may bring at most 8 behaviours"]


@pytest.mark.parametrize(
    ("messages", "code"),
    [([" " * (protocol.MAX_MESSAGE_BYTES + 1)], 1009), (['{"type":"subscribe","types":[]}'] * 5000, 1008)],
)
def test_oversized_or_too_frequent_messages_close_connection_with_reason(socket, messages, code):
    with suppress(ConnectionClosed):
        for message in messages:
            socket.send(message)
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(30)
    assert closed.value.rcvd.code == code
    assert closed.value.rcvd.reason


def contains_emotion(messages):
    return any(getattr(message, "emotion", None) or getattr(message, "scores", None) for message in messages)


def test_presence_only_refuses_consent_and_sends_no_emotion():
    with (
        create_local_hub("script:sad 600", settings=Settings(mode="presence-only")) as hub,
        connect_to_hub(hub) as client,
    ):
        messages = collect_messages(client, "reading", unsure="not_read")
        client.consent(True)
        messages += (
            collect_messages(client, "error", code="unavailable")
            + collect_messages(client, "reading")
            + collect_messages(client, "reading")
        )
    assert client.hello.mode == "presence-only"
    assert not contains_emotion(messages)


@pytest.mark.parametrize("ending", ["withdrawn", "disconnected", "left"])
def test_consent_covers_one_person_and_ends_on_withdrawal_disconnect_or_forget(ending):
    with (
        create_local_hub("script:sad 600", settings=Settings(mode="by-consent")) as hub,
        connect_to_hub(hub) as operator,
        connect_to_hub(hub, app=True) as page,
    ):
        wait_for_message(page, "reading")
        page.consent(True, person=7)
        assert wait_for_message(page, "error").code == "unavailable"
        page.consent(True)
        assert not contains_emotion(collect_messages(operator, "status", consent=1))
        assert wait_for_message(operator, "emotion.changed").emotion == "sad"
        if ending == "withdrawn":
            page.consent(False)
        elif ending == "disconnected":
            page.close()
        else:
            operator.control("forget")
        wait_for_message(operator, "status", consent=None)
        assert not contains_emotion(collect_messages(operator, "reading") + collect_messages(operator, "reading"))
        hello = connect_to_hub(hub).receive(30)
        assert (hello.consent, [item.emotion for item in hello.people]) == (None, [None])

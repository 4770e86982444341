import asyncio
import gc
import os
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import hci
from behaviors import Behavior
from hci import auth, message_queue
from hci.client.connection import HubAddress
from tests.hubs import (
    HINTS,
    TOGGLE,
    HubProcess,
    Relay,
    collect_messages,
    connect_to_hub,
    create_local_hub,
    wait_for_message,
    wait_until,
)

ROOT = Path(__file__).parents[3]


def get_action_names(messages):
    return [message.name for message in messages if message.type == "action"]


@pytest.fixture
def unused_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved


def test_missing_hub_raises(unused_port):
    with pytest.raises(hci.NoHub, match="hci serve") as raised:
        list(hci.connect(f"127.0.0.1:{unused_port.getsockname()[1]}?token=secret"))
    assert "secret" not in str(raised.value)


def test_wait_connects_to_hub_that_starts_later(unused_port):
    port = unused_port.getsockname()[1]
    with hci.connect(f"http://127.0.0.1:{port}", wait=True) as client:
        assert (client.receive(30).type, client.connected) == ("disconnected", False)
        unused_port.close()
        with create_local_hub(port=port, token=None):
            assert (client.receive(30).role, client.connected) == ("operator", True)


def test_forever_survives_missing_hub_ended_source_and_refusal(unused_port, caplog):
    port, token = unused_port.getsockname()[1], auth.generate_token()
    with hci.connect(f"127.0.0.1:{port}", token, HINTS, ["action"], forever=True) as client:
        assert "no hub" in wait_for_message(client, "disconnected").reason
        unused_port.close()
        with create_local_hub("script:sad 0.5", port=port, token=token):
            assert get_action_names(collect_messages(client, "disconnected", code=1000)) == ["hint"]
        with create_local_hub(port=port):
            assert "refused the token" in wait_for_message(client, "disconnected").reason
            assert isinstance(client.refusal, hci.WrongToken)
        client.signal("answered")
        with create_local_hub("script:sad 0.5", port=port, token=token):
            assert get_action_names(collect_messages(client, "disconnected", code=1000)) == ["praise"]
        assert client.refusal is None
    assert list(client) == []
    assert caplog.text.count("refused the token") == 1


def test_late_subscriber_gets_current_emotion_once():
    with create_local_hub("script:neutral 0.1, sad 600") as hub, connect_to_hub(hub) as first:
        changed = wait_for_message(first, "emotion.changed", emotion="sad")
        wait_for_message(first, "reading")
        with connect_to_hub(hub) as late, connect_to_hub(hub, types=["status"]) as later:
            hello, present, *rest = collect_messages(late, "status")
            later.subscribe(["emotion.changed"])
            assert wait_for_message(later, "emotion.changed").emotion == "sad"
    assert (present.type, present.emotion, present.previous) == ("emotion.changed", "sad", None)
    assert (present.person, present.confidence) == (1, 0.9)
    assert changed.t < present.t == hello.t
    assert "emotion.changed" not in [message.type for message in rest]


@pytest.mark.parametrize("blocking_call", ["list(client)", "client.__enter__()"])
def test_keyboard_interrupt_stops_waiting_client(unused_port, blocking_call):
    """`interrupt_main` stands in for Windows: it sets Python's flag, and breaks no wait on a lock."""
    unused_port.listen()  # and never answers
    code = (
        f"import _thread, threading, hci; client = hci.connect('127.0.0.1:{unused_port.getsockname()[1]}', wait=True)\n"
        "threading.Timer(0.3, _thread.interrupt_main).start()\n"
        f"try: {blocking_call}\n"
        "except KeyboardInterrupt: print('stopped', client._background._first_attempt.done())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert done.stdout == "stopped False\n"  # before the handshake had timed out


@pytest.mark.parametrize("url", ["not a url", "ws://a b/ws", "localhost:8765/w s", "ws://", "http://<host>:8765"])
def test_invalid_url_raises_at_once(url):
    with pytest.raises(hci.HubError, match="not a hub's address"):
        hci.connect(url, forever=True)


def test_package_exports_public_names():
    assert hci.Local(hci.Behavior.of(TOGGLE)).signal("flip")[0].state == "up"
    assert re.fullmatch(r"\d+\.\d+\.\d+.*", hci.__version__)
    assert all(getattr(hci, name) for name in hci.__all__)


async def test_wrong_token_raises_in_sync_and_async_use():
    with create_local_hub() as hub:
        with pytest.raises(hci.WrongToken, match="needs a token"):
            list(hci.connect(hub.url))
        with pytest.raises(hci.WrongToken, match="refused"), hci.connect(hub.url, "wrong"):
            pass
        with pytest.raises(hci.WrongToken):
            await anext(hci.connect(hub.url, "wrong"))
        with pytest.raises(hci.WrongToken):
            await hci.connect(hub.url, "wrong").__aenter__()


def test_token_file_is_sent_only_to_local_host(monkeypatch):
    file_token = auth.load_operator_token()
    hosts = ["127.0.0.1", "localhost", "[::1]", "hub.example", "192.0.2.1"]  # none of them is dialled
    assert [HubAddress(f"{host}:8765", None, None).token() for host in hosts] == [
        file_token,
        file_token,
        file_token,
        None,
        None,
    ]
    monkeypatch.setenv("HCI_TOKEN", "theirs")
    assert HubAddress("hub.example:8765", None, None).token() == "theirs"


def test_invalid_argument_raises_at_call_site():
    with pytest.raises(hci.HubError, match=r"'emotion\.changed'"):
        hci.connect(types=["emotion"])
    with pytest.raises(hci.HubError, match="not a hub's address"):
        hci.connect("ftp://127.0.0.1")
    with pytest.raises(hci.HubError, match="'pause'"):
        hci.connect().control("stop")
    with create_local_hub() as hub, pytest.raises(hci.HubError, match="at most 8"):
        list(connect_to_hub(hub, behavior=[TOGGLE | {"name": f"b{n}"} for n in range(9)]))


@pytest.mark.parametrize("kill", [False, True])
def test_state_cooldown_subscription_and_signals_survive_hub_restart(kill):
    with HubProcess("script:sad 600") as hub, hub.connect(behavior=HINTS, types=["action"]) as client:
        assert wait_for_message(client, "action").name == "hint"
        hub.stop(kill=kill)
        assert wait_for_message(client, "disconnected").code == (1006 if kill else 1001)
        client.signal("answered")
        hub.start("script:sad 0.5", "--wait")
        rest = list(client)
        assert [message.type for message in rest] == ["hello", "action"]
        assert get_action_names(rest) == ["praise"]  # it was still upset, and the hint is still cooling down
        assert hub.process.wait(30) == 0


@pytest.mark.parametrize("cut_at", [b'"state.changed"', b'"action"', b'"signal":1'])
def test_signal_applies_exactly_once_across_disconnect(cut_at):
    with create_local_hub() as hub, Relay(hub) as relay, connect_to_hub(relay, behavior=TOGGLE) as client:
        relay.drop_from = cut_at
        for _ in range(3):
            client.signal("flip")
        messages = collect_messages(client, "action", name="fell") + collect_messages(client, "action")
        client.control("forget")
        messages += collect_messages(client, "forget")
    assert "disconnected" in [message.type for message in messages]
    assert get_action_names(messages) == ["rose", "fell", "rose"]


def test_action_lost_in_transit_is_decided_again():
    with create_local_hub("script:sad 600") as hub, Relay(hub) as relay:
        relay.drop_from = b'"action"'
        with connect_to_hub(relay, behavior=HINTS) as client:
            messages = [message.type for message in collect_messages(client, "action", name="hint")]
    assert (messages.count("disconnected"), messages.count("state.changed")) == (1, 1)


def test_consent_is_not_resent_after_reconnect():
    from recognizer import Settings

    with (
        create_local_hub(settings=Settings(mode="by-consent")) as hub,
        Relay(hub) as relay,
        connect_to_hub(relay) as client,
    ):
        wait_for_message(client, "reading")
        client.consent(True)
        wait_for_message(client, "status", consent=1)
        relay.disconnect()
        wait_for_message(client, "hello")
        wait_for_message(client, "status", consent=None)
        assert wait_for_message(client, "status").consent is None


def test_snapshots_transfer_behavior_to_another_client():
    with create_local_hub("script:sad 600") as hub:
        with connect_to_hub(hub, behavior=HINTS) as first:
            wait_for_message(first, "action")
        with connect_to_hub(hub, behavior=HINTS, snapshots=first.snapshots) as second:
            second.signal("answered")
            assert wait_for_message(second, "action").name == "praise"


def test_behavior_and_client_callbacks_run_with_empty_subscription():
    behavior, called = Behavior.parse(HINTS), []
    behavior.on("hint")(lambda: 1 / 0)
    behavior.on("hint")(lambda action: (called.append(action.name), client.signal("answered")))
    with create_local_hub("script:sad 600") as hub:
        client = connect_to_hub(hub, behavior=behavior, types=[])
        client.on("praise")(lambda action: (called.append(action.name), client.close()))
        client.run()
    assert called == ["hint", "praise"]


def test_signal_burst_stays_within_rate_limit():
    with create_local_hub() as hub, connect_to_hub(hub, behavior=TOGGLE, types=["action"]) as client:
        for _ in range(230):
            client.signal("flip")
        assert get_action_names(collect_messages(client, "action", seq=230)) == ["rose", "fell"] * 115


def test_slow_reader_skips_readings_and_overflow_raises(monkeypatch):
    with create_local_hub() as hub, connect_to_hub(hub, behavior=TOGGLE) as busy, connect_to_hub(hub) as clock:
        while wait_for_message(clock, "reading").t < 1.5:
            pass
        assert wait_for_message(busy, "reading").t > 0.5
        monkeypatch.setattr(message_queue, "MAX_QUEUED", 40)
        clock.close()
        received = []
        busy.on("fell")(received.append)
        for _ in range(30):
            busy.signal("flip")
        wait_until(lambda: len(received) == 15)
        with pytest.raises(hci.FellBehind):
            next(busy)
        assert wait_for_message(busy, "reading")


def test_client_ends_on_close_from_another_thread_or_garbage_collection():
    with create_local_hub() as hub, connect_to_hub(hub) as watcher:
        client = connect_to_hub(hub, types=[])
        assert next(client).type == "hello"
        threading.Timer(0.05, client.close).start()
        assert list(client) == []
        for _ in connect_to_hub(hub):
            break
        gc.collect()
        assert wait_for_message(watcher, "status", subscribers=1)


async def test_cancelled_receive_loses_no_message():
    async with create_local_hub("script:happy 0.3") as hub, connect_to_hub(hub, lossless=True) as client:
        numbers = []
        while True:
            try:
                async with asyncio.timeout(0.005):
                    numbers.append((await anext(client)).seq)
            except TimeoutError:
                continue
            except StopAsyncIteration:
                break
    assert numbers == list(range(len(numbers)))
    assert len(numbers) > 9


def run_script(code, hub):
    """Run it as a user would: with no arguments, and the token in its file."""
    auth.get_token_path().write_text(hub.token)
    env = os.environ | {"HCI_URL": hub.url}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_signal_is_flushed_at_exit():
    with create_local_hub(behaviors=[Behavior.parse(TOGGLE)]) as hub, connect_to_hub(hub) as client:
        run_script("import hci; hci.connect().signal('flip')", hub)
        assert wait_for_message(client, "action").name == "rose"


PAGE = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.S)
EXAMPLES = [(ROOT / "examples/five_lines.py").read_text(), *PAGE]
PRINTED = ["person 1 looks sad", "0.1 s: sad", "neutral\nsad", "Want a hint? sad for 0.5 s", "happy", "darkness"]


@pytest.mark.parametrize(("code", "printed"), list(zip(EXAMPLES, PRINTED, strict=True)), ids=range(len(PRINTED)))
def test_documented_examples_run(code, printed):
    with create_local_hub("script:neutral 0.1, sad 0.6") as hub:
        assert printed in run_script(code, hub)

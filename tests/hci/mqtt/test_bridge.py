"""`hci mqtt` between a real hub and a real mosquitto."""

import asyncio
import json
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from benchmarks._mosquitto import Mosquitto, create_certificate
from hci.mqtt import Bridge, DeviceTopics
from hci.mqtt.publication_queue import MAX_QUEUED_EVENTS
from hci.protocol import Action
from tests.bridges import BridgeProcess, MqttSubscriber
from tests.hubs import TIMEOUT_S, HubProcess, wait_for_message, wait_until

PAGE = (Path(__file__).parents[3] / "docs" / "mqtt.md").read_text(encoding="utf-8")
STATE_TOPIC = "hci/pier-1/state"
DOOR = """
name: door
states: [shut, open]
transitions:
  - {from: shut, to: open, when: {signal: open}, do: opened}
  - {from: open, to: shut, when: {signal: shut}}
  - {from: "*", when: {signal: knock}, do: knocked}
  - {from: "*", when: {signal: ring}, do: rang}
"""
MOOD = """
name: mood
states: [calm, upset]
transitions: [{from: calm, to: upset, when: {emotion: sad, for: 0.2}, do: greet}]
"""


def find_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def write_behavior(directory, text):
    (directory / "behavior.yaml").write_text(text)
    return directory / "behavior.yaml"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with HubProcess("script:sad 3600", "--behavior", write_behavior(tmp_path_factory.mktemp("door"), DOOR)) as hub:
        yield hub


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path, "max_queued_messages 5000") as broker:
        yield broker


def test_default_publishes_states_and_actions_without_emotions(hub, broker):
    with MqttSubscriber(broker) as subscriber, BridgeProcess(hub, broker.url):
        state = subscriber.wait_for_payload(STATE_TOPIC, health="ok")
        with hub.connect(app=True, behavior=MOOD) as app:
            subscriber.wait_for_payload("hci/pier-1/state/changed", behavior="mood", previous="calm", state="upset")
            action = subscriber.wait_for_payload("hci/pier-1/action/greet", scripted=True)
            with MqttSubscriber(broker) as late_subscriber:
                behaviors = [*state["behaviors"], {"name": "mood", "app": app.hello.client, "state": "upset"}]
                late_subscriber.wait_for_payload(STATE_TOPIC, behaviors=behaviors)
                assert late_subscriber.last_message.retain
        subscriber.wait_for_payload(STATE_TOPIC, behaviors=state["behaviors"])
    assert {topic for topic, _ in subscriber.seen} == {
        STATE_TOPIC,
        "hci/pier-1/state/changed",
        "hci/pier-1/action/greet",
    }
    assert "sad" not in str(subscriber.seen)
    documented_state, _, documented_action = map(json.loads, find_code_blocks("json")[0].splitlines())
    assert (state.keys(), action.keys() - {"scripted"}) == (documented_state.keys(), documented_action.keys())


def test_included_types_are_published_and_bridge_exits_with_source(broker, tmp_path):
    options = "--prefix", "ferries/north/", "--include", "presence,Emotions", "--include", "reasons"
    with (
        HubProcess("script:absent 0.5, sad 1.5", "--wait", "--behavior", write_behavior(tmp_path, MOOD)) as hub,
        MqttSubscriber(broker) as subscriber,
        BridgeProcess(hub, broker.url, *options) as bridge,
    ):
        subscriber.wait_for_payload("ferries/north/pier-1/person/entered")
        subscriber.wait_for_payload("ferries/north/pier-1/emotion/changed", emotion="sad")
        assert subscriber.wait_for_payload("ferries/north/pier-1/action/greet")["reason"].startswith("sad for")
        subscriber.wait_for_payload("ferries/north/pier-1/person/left")
        subscriber.wait_for_payload("ferries/north/pier-1/state", online=False)
        assert bridge.process.wait(TIMEOUT_S) == 0


def test_included_readings_use_qos_0(hub, broker):
    with MqttSubscriber(broker) as subscriber, BridgeProcess(hub, broker.url, "--include", "readings"):
        assert "source" not in subscriber.wait_for_payload("hci/pier-1/reading", emotion="sad")
        assert subscriber.last_message.qos == 0


def test_signals_reach_hub_and_retained_signal_is_not_repeated(hub, broker):
    with MqttSubscriber(broker) as subscriber:
        with BridgeProcess(hub, broker.url):
            subscriber.wait_for_payload(STATE_TOPIC, online=True)
            subscriber.send("open")
            subscriber.wait_for_payload("hci/pier-1/action/opened")
            subscriber.send('{"name": "shut", "behavior": "door"}', "hci/all/signal")
            subscriber.wait_for_payload("hci/pier-1/state/changed", state="shut")
            subscriber.send("{oops")
            assert "Invalid JSON" in subscriber.wait_for_payload("hci/pier-1/error")["message"]
            subscriber.send('{"name": "shut", "behavior": "window"}')
            assert "'window'" in subscriber.wait_for_payload("hci/pier-1/error")["message"]
            subscriber.send("knock", "hci/pier-2/signal")
            subscriber.send("knock", retain=True)
            subscriber.wait_for_payload("hci/pier-1/action/knocked")
        subscriber.wait_for_payload(STATE_TOPIC, online=False)
        subscriber.send("knock")  # to a device that is offline
        with BridgeProcess(hub, broker.url):
            subscriber.wait_for_payload(STATE_TOPIC, online=True)
            subscriber.send("", retain=True)
            subscriber.send("ring")
            subscriber.wait_for_payload("hci/pier-1/action/rang")
    assert [topic for topic, _ in subscriber.seen].count("hci/pier-1/action/knocked") == 1
    assert [topic for topic, _ in subscriber.seen].count("hci/pier-1/error") == 2


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 0)])
def test_last_will_replaces_retained_state(hub, broker, stop, status):
    with MqttSubscriber(broker) as subscriber, BridgeProcess(hub, broker.url) as bridge:
        subscriber.wait_for_payload(STATE_TOPIC, online=True)
        bridge.process.send_signal(stop)
        assert bridge.process.wait(TIMEOUT_S) == status
        subscriber.wait_for_payload(STATE_TOPIC, online=False)
        with MqttSubscriber(broker) as late_subscriber:
            assert late_subscriber.wait_for_payload(STATE_TOPIC) == json.loads(
                find_code_blocks("json")[0].splitlines()[1]
            )


def test_broker_outage_drops_and_counts_oldest_events_past_limit(hub, broker):
    burst = {"name": "burst", "states": ["on"]}
    burst["transitions"] = [{"from": "on", "when": {"signal": "go"}, "do": ["ping"] * 16}]
    with BridgeProcess(hub, broker.url, "--action-expiry", 600) as bridge:
        with MqttSubscriber(broker) as subscriber:
            subscriber.wait_for_payload(STATE_TOPIC, online=True)
        broker.stop()
        wait_until(lambda: "lost the broker" in bridge.stderr)
        with hub.connect(behavior=burst, types=["action"]) as app:
            for _ in range(64):
                app.signal("go")
            for _ in range(64 * 16):
                wait_for_message(app, "action", name="ping")
        wait_until(lambda: "oldest are dropped" in bridge.stderr)
        bridge.process.send_signal(signal.SIGSTOP)  # until the subscriber has reconnected
        broker.start()
        with MqttSubscriber(broker) as subscriber:
            bridge.process.send_signal(signal.SIGCONT)
            subscriber.wait_for_payload(STATE_TOPIC, online=True)
            subscriber.send("ring")
            subscriber.wait_for_payload("hci/pier-1/action/rang")
            with MqttSubscriber(broker) as late_subscriber:
                dropped = late_subscriber.wait_for_payload(STATE_TOPIC)["dropped"]
    numbers = [int(fields["id"].split("-")[1]) for topic, fields in subscriber.seen if topic.endswith("/ping")]
    assert numbers[-MAX_QUEUED_EVENTS + 1 :] == list(range(1024 - MAX_QUEUED_EVENTS + 2, 1025))
    assert dropped and len(numbers) + dropped >= 1024


def test_action_expires_during_broker_outage_but_transition_is_delivered(hub, broker):
    with BridgeProcess(hub, broker.url, "--action-expiry", 1) as bridge, hub.connect() as app:
        with MqttSubscriber(broker) as subscriber:
            subscriber.wait_for_payload(STATE_TOPIC, online=True)
        broker.stop()
        wait_until(lambda: "lost the broker" in bridge.stderr)
        app.signal("open", "door")
        app.signal("shut", "door")
        wait_for_message(app, "action", name="opened")
        time.sleep(1.5)
        bridge.process.send_signal(signal.SIGSTOP)  # until the subscriber has reconnected
        with MqttSubscriber(broker.start()) as subscriber:
            bridge.process.send_signal(signal.SIGCONT)
            subscriber.wait_for_payload(STATE_TOPIC, expired=1, dropped=0)
            subscriber.send("ring")
            action = subscriber.wait_for_payload("hci/pier-1/action/+")
    assert (action["name"], action["expires"]) == ("rang", pytest.approx(action["time"] + 1, abs=0.01))
    assert [fields["state"] for topic, fields in subscriber.seen if topic.endswith("/changed")] == ["open", "shut"]
    assert "opened" not in str(subscriber.seen)


async def test_pending_action_shortens_retry_delay():
    topics = DeviceTopics("pier-1")
    bridge = Bridge(None, None, topics)
    bridge._enqueue_event(topics.convert_message(Action(t=1, behavior="door", name="rang"), time.time()))
    async with asyncio.timeout(TIMEOUT_S):
        await bridge._wait_before_retry(3600)


def test_hub_outage_is_reported_and_signals_are_dropped(broker, tmp_path):
    with (
        HubProcess("script:absent 600", "--behavior", write_behavior(tmp_path, DOOR)) as hub,
        MqttSubscriber(broker) as subscriber,
        BridgeProcess(hub, broker.url),
    ):
        subscriber.wait_for_payload(STATE_TOPIC, mode="emotion")
        hub.stop(kill=True)
        subscriber.wait_for_payload(STATE_TOPIC, online=True, health="no_hub", behaviors=[])
        subscriber.send("knock")
        assert "'knock' was dropped" in subscriber.wait_for_payload("hci/pier-1/error")["message"]
        hub.start()
        subscriber.wait_for_payload(STATE_TOPIC, mode="emotion")
        subscriber.send("ring")
        assert subscriber.wait_for_payload("hci/pier-1/action/+")["name"] == "rang"


def test_missing_broker_exits_with_one_line_unless_wait_is_set(hub, broker):
    broker.stop()
    with BridgeProcess(hub, broker.url) as bridge:
        assert f"no broker answers at {broker.url}" in bridge.wait_for_error()
    with BridgeProcess(hub, broker.url, "--wait") as bridge:
        wait_until(lambda: "no broker answers" in bridge.stderr)
        with MqttSubscriber(broker.start()) as subscriber:
            subscriber.wait_for_payload(STATE_TOPIC, online=True)


def test_credentials_work_with_documented_acl(hub, tmp_path):
    (tmp_path / "acl").write_text(find_code_blocks("text")[0])
    users = {"pier-1": "s3cret/é", "office": "other"}
    with Mosquitto(tmp_path, f"acl_file {tmp_path / 'acl'}", users=users) as broker:
        with BridgeProcess(hub, broker.url.replace("//", "//pier-1:s3cret@"), "--wait") as bridge:
            assert (
                "refused the connection (Not authorized)" in bridge.wait_for_error() and "s3cret" not in bridge.stderr
            )
        with (
            MqttSubscriber(broker, "office", "other") as subscriber,
            BridgeProcess(hub, broker.url, "--username", "pier-1", env={"HCI_MQTT_PASSWORD": "s3cret/é"}) as bridge,
        ):
            subscriber.wait_for_payload(STATE_TOPIC, online=True)
            subscriber.send("ring", "hci/all/signal")
            subscriber.wait_for_payload("hci/pier-1/action/rang")
            assert "s3cret" not in bridge.stderr and hub.token not in bridge.stderr


def test_tls_verifies_broker_and_presents_client_certificate(hub, tmp_path):
    cert = create_certificate(tmp_path, "pier-1")
    certificate_options = "--tls-cert", cert, "--tls-key", cert.with_suffix(".key")
    with Mosquitto(tmp_path, "require_certificate true", f"cafile {cert}", tls=True) as broker:
        with BridgeProcess(hub, broker.url, *certificate_options, "--wait") as bridge:
            assert "is not trusted" in bridge.wait_for_error()
        with BridgeProcess(
            hub, f"mqtts://localhost:{broker.port}", "--ca-file", broker.cert, *certificate_options
        ) as bridge:
            assert "mismatch" in bridge.wait_for_error()
        with (
            MqttSubscriber(broker, cert=cert) as subscriber,
            BridgeProcess(hub, broker.url, "--ca-file", broker.cert, *certificate_options),
        ):
            subscriber.wait_for_payload(STATE_TOPIC, online=True)
            subscriber.send("ring")
            subscriber.wait_for_payload("hci/pier-1/action/rang")


@pytest.mark.parametrize("include", ["presence,emotions", "gestures"])
def test_gestures_are_published_only_if_included(broker, tmp_path, include):
    rule = "{from: a, when: {cue: smile, gesture: nod}, do: agreed}"
    options = "--behavior", write_behavior(tmp_path, f"{{states: [a], transitions: [{rule}]}}"), "--loop"
    with (
        HubProcess("script:happy 0.2, nod", *options) as hub,
        MqttSubscriber(broker) as subscriber,
        BridgeProcess(hub, broker.url, "--include", include),
    ):
        for _ in range(2):
            subscriber.wait_for_payload("hci/pier-1/action/agreed")
    assert "smile" not in str(subscriber.seen)
    gesture_topics = {
        topic for topic, fields in subscriber.seen if "nod" in fields.values() or "nod" in fields.get("reason", "")
    }
    assert gesture_topics == ({"hci/pier-1/gesture/nod"} if include == "gestures" else set())


@pytest.mark.parametrize("erasure", ["consent.withdrawn", "forget"])
def test_erasure_drops_queued_events(broker, tmp_path, erasure):
    broker.stop()
    options = "--wait", "--action-expiry", 600, "--include", "presence,emotions,reasons,gestures"
    with (
        HubProcess(
            "script:" + "sad 0.1, nod, " * 600, "--by-consent", "--behavior", write_behavior(tmp_path, DOOR)
        ) as hub,
        BridgeProcess(hub, broker.url, *options) as bridge,
        hub.connect(behavior=MOOD) as app,
    ):
        wait_until(lambda: "no broker answers" in bridge.stderr)
        wait_for_message(app, "status", subscribers=2)
        app.consent(True)
        person = wait_for_message(app, "action", name="greet").person
        app.signal("knock", "door")
        wait_for_message(app, "action", name="knocked")
        app.control("forget") if erasure == "forget" else app.consent(False)
        wait_for_message(app, erasure)
        wait_for_message(app, "status")
        bridge.process.send_signal(signal.SIGSTOP)  # so that the subscriber connects first
        with MqttSubscriber(broker.start()) as subscriber:
            bridge.process.send_signal(signal.SIGCONT)
            app.signal("ring", "door")
            subscriber.wait_for_payload("hci/pier-1/action/rang")
    events = [fields for topic, fields in subscriber.seen if topic != STATE_TOPIC]
    assert not re.search("sad|upset|greet|nod", str(events))
    assert ("knocked" in str(events)) == (erasure != "forget")
    assert erasure != "forget" or {event["type"] for event in events if event.get("person") == person} <= {
        "person.left"
    }


def test_certificates_from_mosquitto_manual_are_accepted(hub, tmp_path):
    for command in [  # from mosquitto-tls(7), with the prompts answered
        "req -new -x509 -days 1 -extensions v3_ca -keyout ca.key -out ca.crt -nodes -subj /CN=authority",
        "genrsa -out server.key 2048",
        "req -out server.csr -key server.key -new -subj /CN=localhost",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt -days 1",
    ]:
        subprocess.run(["openssl", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    with (
        Mosquitto(tmp_path, f"certfile {tmp_path / 'server.crt'}", f"keyfile {tmp_path / 'server.key'}") as broker,
        BridgeProcess(hub, f"mqtts://localhost:{broker.port}", "--ca-file", tmp_path / "ca.crt") as bridge,
    ):
        assert "bridging" in wait_until(lambda: bridge.stderr)


def test_withdrawal_clears_face_state_from_retained_message(broker, tmp_path):
    with (
        HubProcess("script:sad 600", "--by-consent", "--behavior", write_behavior(tmp_path, MOOD)) as hub,
        MqttSubscriber(broker) as subscriber,
        BridgeProcess(hub, broker.url),
        hub.connect(app=True) as app,
    ):
        wait_for_message(app, "reading")
        for is_granted, state in [(True, "upset"), (False, "calm")]:
            app.consent(is_granted)
            subscriber.wait_for_payload(STATE_TOPIC, behaviors=[{"name": "mood", "app": None, "state": state}])
        with MqttSubscriber(broker) as late_subscriber:
            assert "upset" not in str(late_subscriber.wait_for_payload(STATE_TOPIC, online=True))

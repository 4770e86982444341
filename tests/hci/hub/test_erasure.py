"""After a withdrawal or a `forget`, the hub sends nothing that was inferred from the face."""

import json
import re
import threading
import urllib.request

import pytest

from behaviors import Behavior
from hci.chat import Watcher
from hci.dashboard.state import DashboardState
from hci.hub.feeds import script
from recognizer.settings import Settings
from tests.hci.hub.test_subscribers import connect_slow_subscriber
from tests.hubs import HINTS, collect_messages, connect_to_hub, create_local_hub, wait_for_message, wait_until

BY_CONSENT = Settings(mode="by-consent")
ERASURES = {
    "consent.withdrawn": lambda client: client.consent(False),
    "forget": lambda client: client.control("forget"),
}


@pytest.fixture
def feed_unblocked(monkeypatch):
    """Clearing this event blocks the feed's thread between inference and publishing, as a slow analyzer would."""
    event, process = threading.Event(), script.ScriptRecognizer.process_frame
    event.set()

    def process_blocking(*arguments):
        messages = process(*arguments)
        event.wait()
        return messages

    monkeypatch.setattr(script.ScriptRecognizer, "process_frame", process_blocking)
    yield event
    event.set()


def grant_consent(client):
    wait_for_message(client, "reading")
    client.consent(True)
    return collect_messages(client, "action", name="hint")


def contains_face_data(*messages):
    """Return whether any message has a score, a cue, an emotion or a reason that names one."""
    text = json.dumps([item if isinstance(item, dict) else item.model_dump() for item in messages])
    return bool(re.search(r'"sad"|"valence": -|"reason": "sad', text))


@pytest.mark.parametrize("erasure", ERASURES)
def test_erasure_takes_effect_while_feed_is_blocked(feed_unblocked, erasure):
    with (
        create_local_hub("script:sad 600", settings=BY_CONSENT, behaviors=[Behavior.parse(HINTS)]) as hub,
        connect_to_hub(hub) as client,
        Watcher(hub.url, hub.token) as watcher,
    ):
        dashboard_state = DashboardState()
        for message in grant_consent(client):
            dashboard_state.add(message)
        wait_until(lambda: watcher.context().emotion == "sad")
        feed_unblocked.clear()
        ERASURES[erasure](client)
        before, after = collect_messages(client, erasure), collect_messages(client, "status", consent=None)
        for message in before + after:
            dashboard_state.add(message)
        with urllib.request.urlopen(f"http://127.0.0.1:{hub.port}/context?token={hub.token}") as response:
            context = json.load(response)
        with connect_to_hub(hub, types=["checkpoint"]) as late:
            assert not contains_face_data(context, *collect_messages(late, "checkpoint"))
        assert wait_until(lambda: watcher.context().status in ("absent", "not_read"))
        shown = [item for person in dashboard_state.people.values() for item in person.timeline if item]
        assert not contains_face_data(*shown, *dashboard_state.actions, *dashboard_state.behaviors)
        feed_unblocked.set()
        assert not contains_face_data(
            *after,
            *collect_messages(client, "reading"),
            *collect_messages(client, "reading"),
            *collect_messages(client, "status"),
        )


def test_consent_regranted_before_next_frame_announces_emotion_again(feed_unblocked):
    with create_local_hub("script:sad 600", settings=BY_CONSENT) as hub, connect_to_hub(hub, behavior=HINTS) as client:
        assert grant_consent(client)[-1].person == 1
        feed_unblocked.clear()
        client.consent(False)
        client.consent(True)
        reset = wait_for_message(client, "state.changed")
        assert (reset.state, reset.reason, reset.person) == ("calm", "consent withdrawn", None)
        feed_unblocked.set()
        change = wait_for_message(client, "emotion.changed", emotion="sad")
    assert change.previous is None


@pytest.mark.parametrize("erasure", ERASURES)
def test_erasure_filters_queue_of_slow_subscriber(monkeypatch, erasure):
    monkeypatch.setattr(script, "FPS", 300)
    with (
        create_local_hub("script:sad 600", settings=BY_CONSENT, behaviors=[Behavior.parse(HINTS)]) as hub,
        connect_slow_subscriber(hub) as slow,
        connect_slow_subscriber(hub, "&lossless=1") as recorder,
        connect_to_hub(hub) as client,
    ):
        while not wait_for_message(client, "status").skipped:  # the system's buffers are full
            pass
        grant_consent(client)
        client.signal("answered")
        wait_for_message(client, "action", name="praise")
        ERASURES[erasure](client)
        wait_for_message(client, erasure)
        for subscriber in (slow, recorder):
            received = [json.loads(subscriber.recv(30))]
            while received[-1]["type"] != erasure:
                received.append(json.loads(subscriber.recv(30)))
            assert not contains_face_data(*received[1:])
            names = [item.get("name") or item["state"] for item in received if "behavior" in item]
            assert names == ([] if erasure == "forget" else ["praise"])


@pytest.mark.parametrize("mode", ["emotion", "by-consent"])
def test_snapshot_from_before_erasure_restores_no_face_data(mode):
    with create_local_hub("script:sad 600", settings=Settings(mode=mode)) as hub, connect_to_hub(hub) as operator:
        with connect_to_hub(hub, behavior=HINTS) as app:
            grant_consent(app)
        if mode == "emotion":
            operator.control("pause")
            wait_for_message(operator, "status", paused=True)
            operator.control("forget")
        wait_for_message(operator, "forget" if mode == "emotion" else "consent.withdrawn")
        with connect_to_hub(hub, behavior=HINTS, snapshots=app.snapshots) as reconnected:
            while not (status := wait_for_message(reconnected, "status")).behaviors:
                pass
    assert not contains_face_data(status)
    assert status.behaviors[0].state == "calm"

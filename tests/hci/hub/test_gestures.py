"""Cues and gestures on a hub that plays a script."""

import pytest

import hci
from hci.message_queue import MessageQueue
from recognizer import Settings
from recognizer.errors import InputError
from recognizer.messages import Gesture
from recognizer.vocabulary import BUILT_IN
from tests.behaviors.samples import make_conditional_behavior
from tests.hubs import collect_messages, connect_to_hub, create_local_hub, wait_for_message, wait_until

NODDING = "script:" + "happy 0.1, nod, " * 600


def filter_face_data(messages):
    return [message for message in messages if message.type == "gesture" or getattr(message, "cues", None)]


def test_default_subscription_has_gestures_and_hello_has_vocabulary():
    with create_local_hub("script:nod, angry 0.1, shake, absent 0.1") as hub, connect_to_hub(hub, app=True) as client:
        messages = list(client)
    assert client.hello.vocabulary == hub.vocabulary == BUILT_IN
    assert [(message.t, message.person, message.name) for message in messages if message.type == "gesture"] == [
        (0, 1, "nod"),
        (0.1, 1, "shake"),
    ]
    assert {message.cues["upset"] for message in messages if message.type == "reading"} == {0.9}


def test_script_names_extend_vocabulary():
    behavior = make_conditional_behavior("{cue: squint, gesture: wink}")
    with create_local_hub("script:squint=1 0.1, gesture wink") as hub, connect_to_hub(hub, behavior=behavior) as client:
        assert wait_for_message(client, "state.changed").reason == "squint and gesture wink"


def test_unknown_name_in_hub_or_client_behavior_is_refused():
    with pytest.raises(InputError, match="did you mean 'upset'"):
        create_local_hub(behaviors=[make_conditional_behavior("{cue: frustrated}")])
    with create_local_hub() as hub, pytest.raises(hci.HubError, match="did you mean 'nod'"):
        connect_to_hub(hub, behavior=make_conditional_behavior("{gesture: nodd}")).run()


def test_scripted_hub_sends_blendshapes_only_for_a_behavior_that_uses_them():
    with create_local_hub("script:happy 600") as hub, connect_to_hub(hub) as client:
        assert wait_for_message(client, "reading").blendshapes is None
        with connect_to_hub(hub, behavior=make_conditional_behavior("{blendshape: jawOpen, above: 0.6}")):
            assert "jawOpen" in wait_until(lambda: wait_for_message(client, "reading").blendshapes)


def test_presence_only_sends_no_cues_or_gestures():
    with create_local_hub("script:happy 0.1, nod, sad 0.1", settings=Settings(mode="presence-only")) as hub:
        messages = list(connect_to_hub(hub))
    assert "reading" in {message.type for message in messages}
    assert not filter_face_data(messages)


def test_cues_and_gestures_are_sent_only_during_consent():
    with create_local_hub(NODDING, settings=Settings(mode="by-consent")) as hub, connect_to_hub(hub) as client:

        def collect_ten_readings():
            return [message for _ in range(10) for message in collect_messages(client, "reading")]

        assert not filter_face_data(collect_ten_readings())
        client.consent(True)
        wait_for_message(client, "gesture", name="nod")
        assert wait_for_message(client, "reading").cues["smile"] == 0.9
        client.consent(False)
        wait_for_message(client, "status", consent=None)
        assert not filter_face_data(collect_ten_readings())


def test_message_queue_never_replaces_gestures():
    queue = MessageQueue()
    assert [queue.put(Gesture(t=t, person=1, name="nod"), t) for t in range(3)] == [0, 0, 0]
    assert len(queue) == 3

import time

import pytest

from behaviors import Behavior
from recognizer.script import play_script
from tests.hubs import HINTS, TOGGLE, collect_messages, connect_to_hub, create_local_hub, wait_for_message, wait_until


def filter_by_type(messages, *types):
    return [message for message in messages if message.type in types]


def test_script_messages_arrive_complete_ordered_and_numbered():
    text = "neutral 0.2, absent 0.1, sad 0.2"
    types = ["tick", "reading", "emotion.changed", "person.entered", "person.left"]
    with create_local_hub(f"script:{text}") as hub:
        hello, *rest = messages = list(connect_to_hub(hub, types=types))
    assert (hello.type, hello.protocol, hello.scripted, hello.people) == ("hello", 1, True, [])
    assert [message.seq for message in messages] == list(range(len(messages)))
    assert [message.model_copy(update={"seq": None}) for message in rest] == list(play_script(text))


def test_hello_gives_late_subscriber_current_state():
    behavior, called = Behavior.parse(HINTS), []
    behavior.on("hint")(called.append)
    with create_local_hub("script:sad 600", behaviors=[behavior]) as hub, connect_to_hub(hub) as early:
        assert wait_for_message(early, "action").app is None
        assert wait_until(lambda: called)[0].name == "hint"
        hello = connect_to_hub(hub, app=True).receive(30)
    assert [(item.person, item.primary, item.emotion) for item in hello.people] == [(1, True, "sad")]
    assert [(item.name, item.state) for item in hello.behaviors] == [("hints", "upset")]
    assert (hello.role, hello.run) == ("app", early.hello.run)


def test_client_behavior_is_visible_only_to_owner_and_operator():
    with (
        create_local_hub(behaviors=[Behavior.parse(TOGGLE)]) as hub,
        connect_to_hub(hub) as operator,
        connect_to_hub(hub, app=True, types=["action", "signal", "status"]) as other_client,
        connect_to_hub(hub, behavior=TOGGLE) as same_behavior_client,
        connect_to_hub(hub, app=True, behavior=TOGGLE) as app,
    ):
        called = []
        operator.on("rose")(called.append)
        app.signal("flip")
        assert wait_for_message(app, "action").app == wait_for_message(operator, "action").app == app.hello.client
        states = {item.app: item.state for item in wait_for_message(operator, "status").behaviors}
        assert (states[None], states[app.hello.client]) == ("down", "up")

        other_client.signal("flip")  # it brought no behaviour, so this is for the hub's
        for client in (other_client, same_behavior_client):
            assert {
                message.app for message in filter_by_type(collect_messages(client, "action"), "action", "signal")
            } == {None}
        assert [item.app for item in wait_for_message(other_client, "status").behaviors] == [None]
        assert [item.app for item in wait_for_message(same_behavior_client, "status").behaviors] == [
            None,
            same_behavior_client.hello.client,
        ]
    assert [action.app for action in called] == [None]


def test_time_and_person_ids_increase_across_loops_and_pause():
    with (
        create_local_hub("script:happy 0.2", loop=True) as hub,
        connect_to_hub(hub, types=["tick", "status", "person.entered", "person.left"]) as client,
    ):
        messages = collect_messages(client, "person.entered", person=3)
        client.control("pause")
        messages += collect_messages(client, "status", paused=True)
        paused = collect_messages(client, "tick") + collect_messages(client, "tick")
        assert connect_to_hub(hub).receive(30).people == []
        client.control("resume")
        messages += paused + collect_messages(client, "person.entered")
    assert not filter_by_type(paused, "person.entered")
    assert [message.t for message in messages] == sorted(message.t for message in messages)
    entered = [message.person for message in filter_by_type(messages, "person.entered")]
    assert entered == list(range(1, len(entered) + 1))
    assert [message.person for message in filter_by_type(messages, "person.left")] == entered[:-1]


def test_forget_removes_person_and_resets_behaviors():
    with create_local_hub("script:sad 600") as hub, connect_to_hub(hub, behavior=HINTS) as client:
        wait_for_message(client, "action", name="hint")
        client.control("forget")
        assert filter_by_type(collect_messages(client, "forget"), "person.left")
        assert wait_for_message(client, "state.changed").state == "calm"
        assert wait_for_message(client, "emotion.changed").person == 2
        assert wait_for_message(client, "action").name == "hint"  # its cooldown is forgotten too


def get_state_after_reconnect(hub, snapshots):
    with connect_to_hub(hub, behavior=HINTS | {"reset_on_new_person": True}, snapshots=snapshots) as app:
        while not wait_for_message(app, "status").behaviors:
            pass
        wait_for_message(app, "reading")
        return wait_for_message(app, "status").behaviors[0].state


@pytest.mark.parametrize(("outage", "state"), [(0, "upset"), (10, "calm")])
def test_long_hub_outage_treats_person_as_new(outage, state):
    with (
        create_local_hub("script:sad 600") as hub,
        connect_to_hub(hub, behavior=HINTS | {"reset_on_new_person": True}) as app,
    ):
        wait_for_message(app, "action")
    with create_local_hub() as hub:
        assert (
            get_state_after_reconnect(hub, {"hints": app.snapshots["hints"] | {"time": time.time() - outage}}) == state
        )


def test_app_outage_keeps_state_only_for_same_person():
    with create_local_hub("script:sad 0.5, neutral 600") as hub, connect_to_hub(hub) as operator:
        with connect_to_hub(hub, behavior=HINTS | {"reset_on_new_person": True}) as app:
            wait_for_message(app, "action")
        assert get_state_after_reconnect(hub, {"hints": app.snapshots["hints"] | {"time": time.time() - 60}}) == "upset"
        operator.control("pause")
        wait_for_message(operator, "status", paused=True)
        operator.control("resume")
        wait_for_message(operator, "reading", person=2)
        assert get_state_after_reconnect(hub, {"hints": app.snapshots["hints"] | {"time": time.time()}}) == "calm"

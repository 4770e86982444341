"""`--single-user`, from the recognizer to a chatbot's note."""

import json
import subprocess
import sys
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from behaviors import Behavior
from behaviors.testing import play
from hci.context.history import History
from hci.hub.subscribers import QueuedMessage, filter_after_forget
from recognizer import Settings
from recognizer.messages import PersonLeft
from recognizer.script import play_script
from recognizer.single_user import SingleUserMapper
from tests.behaviors.samples import make_behavior, make_conditional_behavior, quick_settings, summarize_decisions
from tests.faces import RecognizerHarness, compose_frame, get_clip_frame
from tests.hubs import HINTS, collect_messages, connect_to_hub, create_local_hub, wait_for_message
from tests.people import create_portrait

SINGLE_USER = Settings(single_user=True)
ANGRY_HALF_OF_A_MINUTE = "{emotion: angry, share: 50%, window: 60}"
BRIEF_ABSENCE_SCRIPT = "angry 20, absent 1.5, angry 20"


def run_hci(*arguments):
    return subprocess.run([sys.executable, "-m", "hci", *map(str, arguments)], capture_output=True, text=True)


def list_presence_events(messages):
    return [(m.type[7:], m.person) for m in messages if m.type.startswith("person.")]


@pytest.mark.parametrize(
    ("when", "script", "t"),
    [
        (ANGRY_HALF_OF_A_MINUTE, BRIEF_ABSENCE_SCRIPT, 31.5),
        ("{gesture: nod, times: 2, within: 30}", "neutral 1, nod, absent 5, neutral 1, nod", 7),
        ("{emotion: sad, for: 3}", "sad 2, absent 1, sad 2", 4),
    ],
)
def test_absence_keeps_windows_counts_and_timers(when, script, t):
    assert play(make_conditional_behavior(when), script).messages == []
    assert summarize_decisions(play(make_conditional_behavior(when), script, single_user=True).messages) == [
        (t, "after")
    ]


def test_absent_condition_holds_and_face_conditions_do_not_match_empty_room():
    assert (
        play(make_conditional_behavior("{absent: true, for: 2}"), "sad 1, absent 3", single_user=True).state == "after"
    )
    for condition in "{emotion: sad, share: 20%, window: 20}", "{emotion: sad, times: 1, within: 20}":
        outcome = play(
            make_conditional_behavior(f"{{all: [{condition}], after: 6}}"),
            "sad 5, absent 3, neutral 1",
            single_user=True,
        )
        assert summarize_decisions(outcome.messages) == [(8, "after")]


def test_return_does_not_trigger_reset_on_new_person():
    behavior = make_behavior("[a, b]", "{from: a, to: b, when: sad}", more="reset_on_new_person: true")
    assert play(behavior, "sad 1, absent 9, happy 1", single_user=True).states == ["b"]


def test_chat_context_includes_time_before_absence():
    def get_context(script, **options):
        history = History(lambda: 0)
        for message in list(play_script(script, **options))[:-1]:
            history.add(message)
        return history.context(0)

    assert get_context("angry 20, absent 1.5, neutral 5").emotion == "neutral"
    assert get_context("angry 20, absent 1.5, neutral 5", single_user=True).emotion == "angry"
    assert get_context("angry 20, absent 1.5", single_user=True).status == "absent"


@quick_settings
@given(st.lists(st.lists(st.integers(1, 4), unique=True, max_size=3), max_size=12))
def test_primary_is_always_person_1_and_entry_precedes_readings(frames):
    reading = next(message for message in play_script("sad 1") if message.type == "reading")
    mapper, before, present = SingleUserMapper(), [], set()
    for t, people in enumerate(frames):  # the first is primary
        messages = [PersonLeft(t=t, person=one) for one in before if one not in people]
        messages += [
            reading.model_copy(update={"t": t, "person": one, "primary": one == people[0]}) for one in sorted(people)
        ]
        for message in mapper.remap_person_ids(messages):
            assert (message.person in present) == (message.type != "person.entered")
            present ^= {message.person} if message.type.startswith("person.") else set()
            assert message.type != "reading" or message.primary == (message.person == 1)
        assert len(present) == len(people)
        before = people


def test_id_and_calibration_survive_absence_until_forget():
    def observe_return(settings, forget=False):
        harness = RecognizerHarness(settings=settings, fps=10).show(get_clip_frame("sad"), 0.5)
        harness.recognizer.calibrate()
        assert harness.show(get_clip_frame("sad"), 3.5).last.emotion == "neutral"
        harness.show(get_clip_frame("nobody"), 2)
        if forget:
            harness.recognizer.forget(harness.t)
        harness.show(get_clip_frame("sad"), 0.5)
        return harness.last.person, harness.recognizer.primary, harness.last.emotion, harness.last.cues["upset"] > 0.5

    assert observe_return(Settings()) == (2, 2, "sad", True)
    assert observe_return(SINGLE_USER) == (1, 1, "neutral", False)
    assert observe_return(SINGLE_USER, forget=True) == (1, 1, "sad", True)


def test_face_lost_and_found_elsewhere_is_never_a_bystander():
    one, other = create_portrait(0), create_portrait(1)
    harness = (
        RecognizerHarness(settings=SINGLE_USER, fps=15)
        .show(compose_frame((one, 0, 90, 0.8)), 1)
        .show(compose_frame((other, 440, 90, 0.8)), 2)
    )
    assert list_presence_events(harness.messages) == [("entered", 1)]
    assert harness.last.box[0] > 400
    assert all(len(list(frame)) == 1 for _, frame in groupby(harness.of("reading"), key=lambda reading: reading.t))
    harness.show(compose_frame((one, 0, 90, 0.6), (other, 440, 90, 0.8)), 2)
    assert list_presence_events(harness.messages) == [("entered", 1), ("entered", 2)]


def test_hub_keeps_user_through_absence_reconnect_and_pause_but_not_forget():
    behavior = HINTS | {"reset_on_new_person": True}
    with create_local_hub("script:sad 0.3, absent 0.7, happy people=2 600", settings=SINGLE_USER) as hub:
        with connect_to_hub(hub, behavior=behavior) as first:
            assert wait_for_message(first, "person.left").remembered
        with connect_to_hub(hub, behavior=behavior, snapshots=first.snapshots) as client:
            wait_for_message(client, "reading", person=2)
            client.control("pause")
            wait_for_message(client, "status", paused=True)
            client.control("resume")
            messages = collect_messages(client, "reading", person=3) + collect_messages(client, "status")
            assert list_presence_events(messages) == [("entered", 1), ("entered", 3)]
            assert [one.state for one in messages[-1].behaviors] == ["upset"]
            client.control("forget")
            assert not wait_for_message(client, "person.left", person=1).remembered
            assert wait_for_message(client, "state.changed").state == "calm"
            assert wait_for_message(client, "emotion.changed", person=1).emotion == "happy"


def test_slow_subscriber_still_gets_person_left_after_forget():
    message_types = "person.left", "person.entered", "person.left"
    assert [
        one.type
        for one in filter_after_forget([QueuedMessage(message_type, 1, b"{}") for message_type in message_types], 1)
        if one
    ] == list(message_types)


def test_replay_accepts_single_user_for_script_and_recording(tmp_path):
    behavior, file = tmp_path / "half.json", tmp_path / "run.jsonl"
    behavior.write_text(json.dumps(Behavior.to_dict(make_conditional_behavior(ANGRY_HALF_OF_A_MINUTE))))
    file.write_text("\n".join(message.model_dump_json() for message in play_script(BRIEF_ABSENCE_SCRIPT, fps=10)))
    assert run_hci("replay", behavior, file).stdout == ""
    for source_arguments in [file], ["--script", BRIEF_ABSENCE_SCRIPT]:
        assert json.loads(run_hci("replay", behavior, *source_arguments, "--single-user").stdout)["t"] == pytest.approx(
            31.5, abs=0.11
        )


def test_single_user_with_by_consent_is_rejected():
    result = run_hci("serve", "--source", "script:sad 1", "--single-user", "--by-consent")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "--single-user" in result.stderr and "--by-consent" in result.stderr
    with pytest.raises(ValueError, match="by-consent"):
        Settings(single_user=True, mode="by-consent")

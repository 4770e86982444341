"""Conditions on cues, blendshapes, head angles and gestures."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from behaviors import Behavior, Runner
from behaviors.diagram import format_mermaid
from behaviors.replay import HEADER, Checkpoint, replay_recording
from behaviors.schema import build_json_schema
from behaviors.testing import generate_script_messages, play, run_script
from recognizer.errors import InputError
from recognizer.messages import Gesture, Tick
from recognizer.script import play_script
from recognizer.vocabulary import BUILT_IN
from tests.analyzers import Squint
from tests.behaviors.samples import (
    get_first_fire_time,
    make_behavior,
    make_conditional_behavior,
    quick_settings,
    summarize_decisions,
)

FIRE_TIME_CASES = [
    ("{cue: upset, for: 3}", "neutral 1, angry 2, sad 2", 4),
    ("{cue: upset}", "neutral 1, happy 1, surprise 1", None),
    ("{cue: frown}", "neutral frown=0.49 1, neutral frown=0.5 1", 1),
    ("{cue: frown, above: 70%, for: 2}", "neutral frown=0.69 3, neutral frown=0.7 3", 5),
    ("{cue: Brow raise, above: 0.8}", "fear 1, surprise 1", 1),
    ("{cue: attention, below: 0.3, for: 5}", "neutral 1, neutral turned 2, unsure turned 4", 6),
    ("{cue: valence, below: -30%}", "neutral 1, neutral valence=-0.3 1, sad 1", 2),
    ("{cue: valence, below: 0}", "neutral 1, happy 1", None),
    ("{cue: smile, above: 0.3, below: 0.6}", "neutral 1, happy 1, neutral smile=0.4 1", 2),
    ("{cue: smile, share: 50%, window: 10}", "happy 3, neutral 3, happy 3", 8),
    ("{cue: frown, emotion: neutral}", "angry 1, neutral frown=1 1", 1),
    ("{any: [{cue: smile}, {cue: frown}], for: 2}", "happy 1, angry 2", 2),
    ("{not: {cue: smile}, for: 2}", "happy 1, neutral 3", 3),
    ("{cue: squint, for: 1}", "neutral 2, neutral squint=0.9 2", 3),
    ("{not: {cue: confused}}", "confused=0.9 2, unsure 1, neutral 1", 3),
    ("{cue: pulse, below: 50}", "pulse=70 1, neutral 1", None),
    ("{cue: pulse, above: 100}", "neutral pulse=70 1, neutral pulse=120 1", 1),
    # hysteresis
    ("{cue: frown, for: 3}", "frown=0.55 1, frown=0.45 1, frown=0.41 2", 3),
    ("{cue: frown, for: 3}", "frown=0.55 1, frown=0.4 1, frown=0.45 5", None),
    ("{cue: attention, below: 0.3, for: 2}", "attention=0.25 1, attention=0.35 2", 2),
    ("{cue: smile, above: 5%, for: 2}", "smile=0.1 1, neutral 5", None),
    ("{cue: attention, below: 95%, for: 2}", "attention=0.9 1, neutral 5", None),
    ("{cue: frown, for: 2}", "frown=0.9 1, absent 0.1, frown=0.45 5", None),
    # a missing cue is unsure
    ("{cue: smile, below: 0.5}", "neutral masked 1, unsure 1, absent 1", None),
    ("{not: {cue: smile}}", "neutral masked 1, unsure 1, absent 1", None),
    ("{cue: smile, for: 3}", "happy 2, happy masked 1.5, happy 5", 4.5),
    ("{cue: smile, for: 3}", "happy 2, happy masked 2.5, happy 5", 7.5),
    ("{cue: upset, share: 60%, window: 20}", "sad 11, absent 0.1, sad 13", 23.1),
    # blendshapes
    ("{blendshape: mouthPucker, above: 0.6, for: 0.5}", "mouthPucker=0.59 1, mouthPucker=0.6 1", 1.5),
    ("{blendshape: Jaw open}", "happy 1, neutral JAWOPEN=50% 1", 1),
    ("{blendshape: jawOpen, for: 2}", "jawOpen=0.55 1, jawOpen=0.45 2", 2),
    ("{blendshape: jawOpen, below: 0.2}", "neutral 1", 0),
    ("{not: {blendshape: jawOpen}}", "neutral masked 1, unsure 1, absent 1", None),
    ("{blendshape: eyeBlinkLeft, share: 50%, window: 4}", "eyeBlinkLeft=1 1, neutral 1, eyeBlinkLeft=1 2", 3),
    ("{blendshape: browInnerUp, times: 2, within: 3}", "browInnerUp=1 1, neutral 1, browInnerUp=1 1", 2),
    # head angles
    ("{head: yaw, above: 15}", "yaw=14.9 1, yaw=-20 1, yaw=15 1", 2),
    ("{head: pitch, below: -10°, for: 2}", "pitch=-11 1, pitch=-8 2", 2),
    ("{head: pitch, below: -10, for: 2}", "pitch=-11 1, pitch=-6 2", None),
    ("{head: roll, above: -5, below: 5}", "roll=20 1, neutral 1", 1),
    ("{head: yaw, above: 30}", "neutral 1, unsure turned 1", 1),
    ("{not: {head: yaw, above: 15}}", "absent 2", None),
    ("{all: [{head: yaw, below: -15}, {blendshape: jawOpen}]}", "yaw=-20 1, jawOpen=1 1, yaw=-20 jawOpen=1 1", 2),
    # gestures
    ("{gesture: nod}", "neutral 1, shake, neutral 1, nod", 2),
    ("{gesture: [nod, Shake]}", "neutral 1, blink, neutral 1, shake, absent 1", 2),
    ("{gesture: nod}", "absent 1, nod, neutral 1", 1),
    ("{gesture: nod, cue: smile, for: 2}", "happy 1, nod, happy 2, nod", 3),
    ("{gesture: nod, after: 2}", "neutral 1, nod, neutral 5", None),
    ("{any: [{gesture: nod}, {signal: ok}]}", "neutral 1, nod", 1),
    ("{gesture: wink}", "neutral 1, wink", 1),
    ("{gesture: wave}", "neutral 1, gesture wave 0.5", 1.5),
    ("{cue: wink}", "neutral 1, wink=0.9 1", 1),
    ("{not: {gesture: blink}, for: 5}", "neutral 4, blink, neutral 9", 9),
    ("{not: {gesture: blink}, for: 5}", "absent 9, unsure 9", None),
]


@pytest.mark.parametrize(("when", "script", "expected"), FIRE_TIME_CASES)
def test_condition_first_holds_at_expected_time(when, script, expected):
    assert get_first_fire_time(when, script) == expected
    assert Behavior.parse(make_conditional_behavior(when).to_dict()) == make_conditional_behavior(when)


def test_schema_accepts_typed_conditions():
    validator = jsonschema.Draft202012Validator(build_json_schema())

    def is_accepted(when):
        return validator.is_valid({"states": ["a"], "transitions": [{"from": "a", "when": YAML().load(when)}]})

    assert [when for when, _, _ in FIRE_TIME_CASES if not is_accepted(when)] == []
    assert not is_accepted("{cue: frown, above: high}")


@pytest.mark.parametrize(
    ("when", "script", "reason"),
    [
        ("{cue: upset, for: 3}", "sad 4", "upset for 3.0 s"),
        ("{cue: frown, above: 0.7}", "angry 1", "frown above 70%"),
        ("{cue: valence, above: -0.9, below: -0.3}", "sad 1", "valence above -90% but below -30%"),
        ("{blendshape: jawOpen, above: 0.6}", "jawOpen=1 1", "jawOpen above 60%"),
        ("{head: yaw, below: -15}", "yaw=-20 1", "yaw below -15°"),
        ("{gesture: [nod, shake], cue: smile}", "happy 1, shake", "smile and gesture shake"),
        ("{not: {gesture: blink}, for: 2}", "happy 3", "not (gesture blink) for 2.0 s"),
    ],
)
def test_reason_describes_condition(when, script, reason):
    assert [message.reason for message in play(make_conditional_behavior(when), script).messages] == [reason]


def test_condition_is_described_in_status_and_diagram():
    behavior = make_conditional_behavior("{any: [{cue: upset, for: 3}, {gesture: [nod, shake]}]}")
    assert play(behavior, "sad 1").waiting_for == ["upset for 3 s or gesture nod or shake → after (1.0 s so far)"]
    assert "(1) upset for 3 s or gesture nod or shake" in format_mermaid(behavior)


def test_hysteresis_prevents_oscillation_near_threshold():
    behavior = make_behavior(
        "[calm, upset]",
        "{from: calm, to: upset, when: {cue: upset, for: 1}}",
        "{from: upset, to: calm, when: {not: {cue: upset}}}",
    )
    outcome = play(behavior, "upset=0.52 0.4, upset=0.47 0.8, " * 4 + "neutral 1")
    assert summarize_decisions(outcome.messages) == [(1, "upset"), (4.8, "calm")]


def test_gestures_fire_once_in_script_order():
    behavior = make_behavior(
        "[a, b, c]",
        "{from: a, to: b, when: {gesture: nod}}",
        "{from: b, to: c, when: {gesture: nod}}",
        "{from: '*', when: {signal: go}, do: went}",
    )
    outcome = play(behavior, "neutral 1, nod, signal go, nod, signal go")
    assert summarize_decisions(outcome.messages) == [(1, "b"), (1, "!went"), (1, "c"), (1, "!went")]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("sad 2.5, nod 0.54, sad 1", ["offer"]),
        ("sad 2.5, nod 0.54, nod 0.5", ["offer", "help"]),
        ("sad 3, nod 0.6", ["offer", "help"]),
        ("sad 3, nod", ["offer", "help"]),
    ],
)
def test_gesture_counts_only_if_it_began_in_current_state(script, expected):
    behavior = make_behavior(
        "[working, offering]",
        "{from: working, to: offering, when: {cue: upset, for: 3}, do: offer}",
        "{from: offering, to: working, when: {gesture: nod}, do: help}",
    )
    assert play(behavior, script).actions == expected


def test_gesture_that_began_before_runner_started_is_ignored():
    runner = Runner(make_conditional_behavior("{gesture: nod}"))
    runner.update(next(message for message in play_script("neutral 1", start=50) if message.type == "reading"))
    assert runner.update(Gesture(t=50.2, person=1, name="nod", duration=0.5)) == []
    assert runner.update(Gesture(t=50.8, person=1, name="nod", duration=0.5)) != []


def test_count_includes_gesture_that_spans_state_change():
    behavior = make_behavior(
        "[a, b]", "{from: a, to: b, when: {after: 2}}", "{from: b, when: {gesture: yawn, times: 2, within: 60}, do: x}"
    )
    assert summarize_decisions(play(behavior, "neutral 1, yawn 3, yawn 3").messages) == [(2, "b"), (7, "!x")]


def test_replay_rejects_blendshape_condition_if_recording_has_none(tmp_path):
    path, behavior = tmp_path / "run.jsonl", make_conditional_behavior("{blendshape: jawOpen}")
    path.write_text("\n".join(message.model_dump_json() for message in play_script("neutral 1")))
    with pytest.raises(InputError, match="--blendshapes"):
        list(replay_recording(behavior, path))
    path.write_text("\n".join(message.model_dump_json() for message in play_script("neutral 1, jawOpen=1 1")))
    assert summarize_decisions(replay_recording(behavior, path)) == [(1, "after")]


def test_bystander_cues_and_gestures_are_ignored():
    runner = Runner(make_conditional_behavior("{any: [{gesture: nod}, {cue: smile}]}"))
    list(run_script(runner, "neutral 1"))
    other = next(m for m in play_script("happy 1", start=1, first_person=2) if m.type == "reading")
    assert runner.update(other.model_copy(update={"primary": False})) == []
    assert runner.update(Gesture(t=1, person=2, name="nod")) == []
    assert summarize_decisions(runner.update(Gesture(t=1, person=1, name="nod"))) == [(1, "after")]


def test_stale_reading_does_not_advance_cue_timer():
    runner = Runner(make_conditional_behavior("{cue: upset, for: 3}"))
    assert list(run_script(runner, "sad 1")) == []
    assert [decision for n in range(100) for decision in runner.update(Tick(t=1 + n / 10))] == []


def test_snapshot_does_not_repeat_action_for_active_cue():
    behavior = make_behavior("[a]", "{from: a, when: {cue: smile}, do: greet}")
    assert summarize_decisions(run_script(first := Runner(behavior), "happy 1")) == [(0, "!greet")]
    assert summarize_decisions(run_script(Runner(behavior, first.snapshot()), "happy 1, neutral 1, happy 1")) == [
        (2, "!greet")
    ]


@pytest.mark.parametrize(
    ("when", "expected_text"),
    [
        ("{cue: frustrated}", "when.cue: unknown cue 'frustrated': did you mean 'upset'?"),
        ("{not: {cue: frwn}}", "did you mean 'frown'?"),
        ("{cue: squint}", "use one of upset, smile"),
        ("{cue: sad}", "that is an emotion"),
        ("{gesture: [nod, shke]}", "unknown gesture 'shke': did you mean 'shake'?"),
        ("{emotion: frustrated}", "write {cue: upset}"),
        ("upset", "write {cue: upset}"),
        ("nod", "write {gesture: nod}"),
        ("{frown: 0.7}", "write this as {cue: frown}"),
        ("{blendshape: mouthPuckr}", "did you mean 'mouthPucker'?"),
        ("{blendshape: eyeBlink}", "did you mean 'eyeBlinkLeft' or 'eyeBlinkRight'?"),
        ("{blendshape: tongueOut}", "use one of browInnerUp"),
        ("{blendshape: jawOpen, above: 60}", "write it as 0.7 or 70%"),
        ("{blendshape: jawOpen, cue: smile}", "a condition each"),
        ("{jawOpen: 0.5}", "write this as {blendshape: jawOpen}"),
        ("{head: yaw}", "needs 'above' or 'below'"),
        ("{head: left, above: 15}", "use one of yaw, pitch, roll"),
        ("{head: yaw, above: 15%}", "when.above: yaw is in degrees"),
        ("{head: yaw, above: 120}", "from -90 to 90"),
        ("{head: yaw, above: 15, below: -15}", "use 'any'"),
        ("{cue: nod}", "write {gesture: nod}"),
        ("{gesture: smile}", "write {cue: smile}"),
        ("{gesture: nod, shake}", "in brackets"),
        ("{cue: [frown, upset]}", "write {any:"),
        ("{cue: frown, confidence: 0.7}", "use 'above'"),
        ("{emotion: sad, above: 0.7}", "needs a 'cue'"),
        ("{cue: frown, above: 70}", "write it as 0.7 or 70%"),
        ("{cue: frown, above: true}", "write it as 0.7 or 70%"),
        ("{cue: frown, below: -0.2}", "runs from 0 to 1"),
        ("{cue: frown, below: 0}", "can never hold"),
        ("{cue: frown, above: 0.7, below: 0.3}", "can never hold"),
        ("{cue: frown, absent: true}", "can never hold"),
        ("{gesture: nod, signal: ok}", "can never hold"),
        ("{all: [{gesture: nod}, {gesture: shake}]}", "can never hold"),
        ("{gesture: nod, for: 2}", "only an instant"),
        ("{any: [{gesture: nod}, happy], for: 2}", "only an instant"),
        ("{not: {gesture: nod}}", "'not' needs 'for'"),
    ],
)
def test_invalid_condition_reports_line_and_fix(when, expected_text):
    with pytest.raises(InputError, match="line 4: ") as caught:
        Behavior.parse(f"name: x\nstates: [a]\ntransitions:\n- {{from: a, do: x, when: {when}}}", BUILT_IN)
    assert expected_text in str(caught.value)


def test_custom_names_are_checked_against_vocabulary():
    behavior, extended = make_conditional_behavior("{cue: squint, gesture: wink}"), BUILT_IN.with_analyzers([Squint])
    behavior.check(extended)
    with pytest.raises(InputError, match="unknown cue 'squint'"):
        behavior.check(BUILT_IN)
    with pytest.raises(InputError, match="did you mean 'squint'"):
        make_conditional_behavior("{cue: sqint}").check(extended)


@pytest.mark.parametrize(
    ("when", "script", "vocabulary", "expected_text"),
    [
        ("{cue: frwn}", "angry 1", None, "did you mean 'frown'"),
        ("{cue: squint}", "neutral sqint=1 1", None, "did you mean 'squint'"),
        ("{cue: squint}", "neutral 1", BUILT_IN, "unknown cue 'squint'"),
    ],
)
def test_play_rejects_name_missing_from_script_and_vocabulary(when, script, vocabulary, expected_text):
    with pytest.raises(InputError, match=expected_text):
        play(make_conditional_behavior(when), script, vocabulary)


def test_replay_rejects_name_missing_from_recording(tmp_path):
    path, behavior = tmp_path / "run.jsonl", make_conditional_behavior("{cue: squint, gesture: wave}")
    lines = [message.model_dump_json() for message in play_script("neutral squint=1 1")]
    path.write_text("\n".join(lines))
    with pytest.raises(InputError, match="unknown gesture 'wave'"):
        list(replay_recording(behavior, path))
    hello = {"type": "hello", "t": 0, "run": "a", "vocabulary": {"cues": {}, "gestures": {"wave": ""}}}
    path.write_text("\n".join([json.dumps(hello), *lines]))
    assert list(replay_recording(behavior, path)) == []


@quick_settings
@given(st.lists(st.none() | st.integers(0, 100), min_size=1, max_size=30), st.integers(20, 100))
def test_hysteresis_matches_reference_implementation(levels, above):
    script = ", ".join("masked neutral 0.1" if level is None else f"smile={level}% 0.1" for level in levels)
    holds, onsets = False, []
    for index, level in enumerate(levels):
        if level is not None:
            held, holds = holds, level > above - 10 if holds else level >= above
            onsets += [(round(index / 10, 1), "!x")] * (holds and not held)
    behavior = make_behavior("[a]", f"{{from: a, when: {{cue: smile, above: {above}%}}, do: x}}")
    assert summarize_decisions(play(behavior, script).messages) == onsets


BUSY = make_behavior(
    "[calm, upset]",
    "{from: calm, to: upset, when: {cue: frown, for: 0.4}}",
    "{from: upset, to: calm, when: {any: [{gesture: nod}, {cue: frown, below: 0.3, share: 50%, window: 1}]}}",
    "{from: '*', when: {not: {gesture: nod}, for: 0.7}, do: still}",
)
STEPS = ["frown=0.55 0.2", "frown=0.45 0.3", "frown=0.35 0.2", "neutral 0.3", "unsure 0.2", "neutral 0.1, nod"]


@quick_settings
@given(st.lists(st.sampled_from([*STEPS, "absent 0.1"]), min_size=2, max_size=12), st.floats(0, 0.8))
def test_recording_from_any_checkpoint_replays_exactly(tmp_path_factory, steps, start):
    messages, runner = list(generate_script_messages(BUSY, ", ".join([*steps, "neutral 0.5"]))), Runner(BUSY)
    cut = int(start * len(messages))
    for message in messages[:cut]:
        runner.update(message)
    lines = [Checkpoint.of(runner, messages[cut].t), *messages[cut:]]
    path = tmp_path_factory.getbasetemp() / "anywhere.jsonl"
    path.write_text("\n".join([HEADER, *(line.model_dump_json() for line in lines)]))
    assert list(replay_recording(BUSY, path)) == [
        decision for message in messages[cut:] for decision in runner.update(message)
    ]

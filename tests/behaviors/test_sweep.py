"""`BehaviorSweep` makes the same decisions as a `Runner` that sees every message."""

import random
from itertools import batched

import pytest

from behaviors import Runner
from behaviors.replay import RecordedForget, RecordedWithdrawal, dispatch_message
from behaviors.sweep import BehaviorSweep
from behaviors.testing import generate_script_messages
from recognizer.script import play_script
from recognizer.single_user import SingleUserMapper
from tests.behaviors.samples import make_behavior

CONDITIONS = [
    "{cue: upset, for: 1}",
    "{cue: frown, above: 0.3, below: 0.6, for: 0.5}",
    "{not: {cue: frown}}",
    "{blendshape: jawOpen, share: 40%, window: 4}",
    "{head: yaw, above: 15, for: 0.4}",
    "{emotion: [sad, angry], confidence: 0.7, for: 0.7}",
    "{not: {emotion: sad, share: 50%, window: 3}, for: 1}",
    "{cue: frown, for: 0.4, times: 2, within: 6}",
    "{all: [{cue: upset, share: 50%, window: 2}], times: 2, within: 20}",
    "{not: {gesture: nod, times: 1, within: 2}}",
    "{not: {gesture: nod}, for: 3}",
    "{any: [{gesture: nod}, {after: 2.2}]}",
    "{signal: go, cue: upset}",
    "{absent: true, for: 1}",
    "{present: true}",
    "{people: 2, for: 0.5}",
    "{not: {people: 2}}",
    "{facing: false}",
]
STEPS = ["sad", "sad 60%", "angry", "happy masked", "unsure", "absent", "frown=0.45", "frown=0.55", "jawOpen=1 yaw=20"]
STEPS += ["neutral turned", "sad people=2", "nod", "signal go, neutral"]


def make_random_behavior(generator):
    transitions = [f"{{from: a, to: b, when: {generator.choice(CONDITIONS)}}}", "{from: b, to: a, when: {signal: go}}"]
    for index in range(3):
        source, target = generator.choice(["a", "b", "'*'"]), generator.choice(["", "to: a,", "to: b,"])
        when, cooldown = generator.choice(CONDITIONS), generator.choice([0, 0, 2.5])
        transitions.append(f"{{from: {source}, {target} when: {when}, cooldown: {cooldown}, do: x{index}}}")
    return make_behavior("[a, b]", *transitions, more=generator.choice(["", "reset_on_new_person: true"]))


def make_random_messages(generator):
    """Return a stream with a gap, a stalled camera, a withdrawal and a `forget`."""
    script = ", ".join(f"{generator.choice(STEPS)} {generator.choice([0.2, 0.7, 1.5, 3])}" for _ in range(30))
    messages = list(generate_script_messages(make_behavior("[a]", "{from: a, when: {signal: go}, do: x}"), script))
    gap_start, stall_start = (generator.uniform(0, messages[-1].t) for _ in range(2))
    messages = [message for message in messages if not 0 < message.t - gap_start < 2]
    messages = [message for message in messages if message.type == "tick" or not 0 < message.t - stall_start < 3]
    for control in (RecordedForget(type="forget", t=0), RecordedWithdrawal(type="consent.withdrawn", t=0)):
        messages.insert(generator.randrange(len(messages)), control)
    return list(SingleUserMapper().remap_person_ids(messages)) if generator.random() < 0.3 else messages


def summarize_exactly(decisions):
    return [(decision.t, decision.type, getattr(decision, "name", None) or decision.state) for decision in decisions]


@pytest.mark.parametrize("seed", range(8))
def test_sweep_matches_runner_on_random_behaviors_and_streams(seed):
    generator = random.Random(seed)
    behaviors, messages = [make_random_behavior(generator) for _ in range(8)], make_random_messages(generator)
    sweep = BehaviorSweep(behaviors)
    chunks = [sweep.process_chunk(chunk) for chunk in batched(messages, 500, strict=False)]
    for index, runner in enumerate(map(Runner, behaviors)):
        expected = [decision for message in messages for decision in dispatch_message(runner, message)]
        assert summarize_exactly(decision for chunk in chunks for decision in chunk[index]) == summarize_exactly(
            expected
        )


def test_sweep_skips_messages_that_change_nothing(monkeypatch):
    messages, processed = list(play_script("neutral 60, sad 60")), []
    behavior = make_behavior("[a]", "{from: a, when: {cue: upset, for: 3}, do: x}")
    update = Runner.update

    def record_update(runner, message):
        processed.append(runner.behavior)
        return update(runner, message)

    monkeypatch.setattr(Runner, "update", record_update)
    assert summarize_exactly(BehaviorSweep([behavior]).process_chunk(messages)[0]) == [(63, "action", "x")]
    assert processed.count(behavior) < len(messages) / 100

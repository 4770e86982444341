"""`times` with `within`, and `people`."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from behaviors import Behavior, Runner, Signal
from behaviors.diagram import format_mermaid
from behaviors.schema import build_json_schema
from behaviors.snapshot import RunnerMemory
from behaviors.testing import generate_script_messages, play, run_script
from recognizer.errors import InputError
from recognizer.messages import Tick
from recognizer.script import play_script
from tests.behaviors.samples import (
    get_first_fire_time,
    make_behavior,
    make_conditional_behavior,
    quick_settings,
    script_strategy,
    summarize_decisions,
)

DIED = "{signal: died, times: 3, within: 30}"
FROWNS = "{cue: frown, times: 2, within: 30}"


def make_deaths_script(*gaps, face="neutral"):
    return ", ".join(f"{face} {gap}, signal died" for gap in gaps)


@pytest.mark.parametrize(
    ("when", "script", "t"),
    [
        (DIED, make_deaths_script(1, 10, 10), 21),
        (DIED, make_deaths_script(1, 15, 15), 31),
        (DIED, make_deaths_script(1, 16, 16, 16), None),
        (DIED, make_deaths_script(1, 16, 16, 5), 38),
        (DIED, make_deaths_script(1, 1, 1, face="absent"), 3),
        (DIED, "signal died, sad 1, signal died, absent 1, sad 1, signal died", 3),
        (DIED, "sad 1, signal died, signal died, signal died", 1),
        ("{gesture: yawn, times: 3, within: 5min}", "neutral 1, yawn, nod, neutral 9, yawn, neutral 9, yawn", 19),
        ("{gesture: nod, times: 2, within: 30}", "neutral 1, nod, absent 1, neutral 1, nod, neutral 1", None),
        ("{emotion: angry, times: 2, within: 30}", "angry 20", None),
        ("{emotion: angry, times: 2, within: 30}", "angry 2, neutral 1, angry 1", 3),
        ("{emotion: angry, times: 2, within: 30}", "angry 2, unsure 1, angry 1", None),
        ("{emotion: angry, times: 2, within: 30}", "angry 2, unsure 3, angry 1", 5),
        ("{emotion: [angry, sad], times: 2, within: 30}", "angry 2, sad 2", None),
        (FROWNS, "frown=0.6 1, frown=0.45 1, frown=0.6 1", None),
        (FROWNS, "frown=0.6 1, frown=0.3 1, frown=0.6 1", 2),
        ("{cue: frown, for: 1, times: 2, within: 30}", "angry 2, neutral 1, angry 0.5, neutral 1, angry 2", 5.5),
        (
            "{signal: died, cue: upset, times: 2, within: 30}",
            f"{make_deaths_script(1, 1)}, {make_deaths_script(1, 1, face='sad')}",
            4,
        ),
        (f"{{all: [{DIED}, {{cue: upset, for: 2}}]}}", f"{make_deaths_script(1, 1, 1)}, neutral 1, sad 3", 6),
        (f"{{all: [{DIED}, {{gesture: nod}}]}}", f"{make_deaths_script(1, 1, 1)}, neutral 1, nod", 4),
        ("{signal: died, times: 2, within: 30, for: 2}", f"{make_deaths_script(1, 1)}, neutral 5", 4),
        ("{signal: died, times: 2, within: 30, after: 5}", f"{make_deaths_script(1, 1)}, neutral 5", 5),
        ("{not: {signal: died, times: 1, within: 3}, after: 2}", f"{make_deaths_script(1)}, neutral 5", 4),
        ("{not: {gesture: nod, times: 2, within: 3}}", "absent 5", None),
        ("{people: 2}", "neutral 2, neutral people=2 1", 2),
        ("{people: 2}", "people=3 1", 0),
        ("{people: 3}", "people=2 3", None),
        ("{people: 1}", "absent 2, unsure 1", 2),
        ("{people: 2, for: 2}", "people=2 1, neutral 1, people=2 3", 4),
        ("{not: {people: 2}}", "people=2 2, neutral 1", 2),
        ("{not: {people: 2}}", "absent 2", 0.5),
        ("{people: 2, times: 2, within: 9}", "people=2 1, neutral 1, people=2 1", 2),
    ],
)
def test_condition_first_holds_at_expected_time(when, script, t):
    assert get_first_fire_time(when, script) == t
    written = YAML(typ="safe").load(f"{{states: [a], transitions: [{{from: a, do: x, when: {when}}}]}}")
    jsonschema.validate(written, build_json_schema())


@pytest.mark.parametrize("to", ["", "to: a,"])
def test_transition_consumes_counted_onsets(to):
    outcome = play(
        make_behavior("[a]", f"{{from: a, {to} when: {DIED}, do: ease}}"), make_deaths_script(*[1] * 8) + ", neutral 5"
    )
    assert [t for t, label in summarize_decisions(outcome.messages) if label == "!ease"] == [3, 6]


def test_count_and_negated_count_do_not_oscillate():
    game = make_behavior(
        "[hard, easy]", f"{{from: hard, to: easy, when: {DIED}}}", f"{{from: easy, to: hard, when: {{not: {DIED}}}}}"
    )
    outcome = play(game, make_deaths_script(1, 10, 10, 1, 1, 28.5) + ", neutral 3")
    assert summarize_decisions(outcome.messages) == [(21, "easy"), (51, "hard"), (51.5, "easy"), (52, "hard")]


def test_counts_are_described_in_status_reason_and_diagram():
    assert play(make_conditional_behavior(DIED), make_deaths_script(1, 1)).waiting_for == [
        "signal died 3 times in 30 s → after (2 so far)"
    ]
    assert (
        play(make_conditional_behavior(DIED), make_deaths_script(1, 1, 1)).messages[0].reason
        == "signal died 3 times in 30 s"
    )
    assert play(make_conditional_behavior("{people: 2}"), "sad 1").waiting_for == ["at least 2 people in view → after"]
    assert play(make_conditional_behavior("{people: 2}"), "people=3 1").messages[0].reason == "3 people in view"
    assert "(1) (frown for 1 s) 2 times in 60 s" in format_mermaid(
        make_conditional_behavior("{cue: frown, for: 1, times: 2, within: 60}")
    )


@pytest.mark.parametrize(
    ("when", "fix"),
    [
        ("{signal: died, times: 3}", "'times' and 'within' go together"),
        ("{signal: died, times: 3, window: 30}", "'times' and 'within' go together"),
        ("{signal: died, within: 30}", "'times' and 'within' go together"),
        ("{signal: died, time: 3, within: 30}", "did you mean 'times'"),
        ("{emotion: sad, share: 50%, within: 30}", "'window'"),
        ("{signal: died, times: 0, within: 30}", "above zero"),
        ("{signal: died, times: 2.5, within: 30}", "whole number"),
        ("{signal: died, times: 101, within: 30}", "up to 100"),
        ("{after: 3, times: 2, within: 30}", "something to count"),
        ("{signal: died, gesture: nod, times: 2, within: 30}", "one at a time"),
        ("{people: 0}", "{absent: true}"),
        ("{people: true}", "whole number"),
        ("{people: 2, absent: true}", "never hold"),
    ],
)
def test_invalid_count_reports_fix(when, fix):
    with pytest.raises(InputError) as raised:
        make_conditional_behavior(when)
    assert fix in str(raised.value)


def resume_from_snapshot(when, script, away=0, **options):
    first = Runner(make_conditional_behavior(when))
    assert list(run_script(first, script)) == []
    second = Runner(first.behavior, json.loads(json.dumps(first.snapshot())))
    second.was_away(away, **options)
    return second


@pytest.mark.parametrize(("away", "state"), [(0, "after"), (20, "after"), (29, "before"), (float("inf"), "before")])
def test_count_survives_reconnect_and_ages_by_time_away(away, state):
    runner = resume_from_snapshot(DIED, make_deaths_script(1, 1), away)
    runner.memory()
    for message in (*play_script("happy 1", start=500), Signal(t=501, name="died")):
        runner.update(message)
    assert runner.state == state


@pytest.mark.parametrize("when", [FROWNS, "{cue: frown, for: 0.5, times: 2, within: 30}"])
def test_cue_spanning_reconnect_counts_once_for_same_person(when):
    assert list(run_script(resume_from_snapshot(when, "angry 1"), "frown=0.45 1, angry 1")) == []
    assert list(run_script(resume_from_snapshot(when, "angry 1"), "neutral 1, angry 1"))
    assert list(run_script(resume_from_snapshot(when, "angry 1", same_person=False), "neutral 1, angry 1")) == []


def test_withdrawal_clears_count_of_cues():
    runner = resume_from_snapshot(FROWNS, "angry 1")
    assert runner.snapshot()["transitions"]
    runner.withdraw()
    assert runner.snapshot()["transitions"] == {}


def test_person_count_is_unknown_while_camera_stalls():
    runner = Runner(make_conditional_behavior("{any: [{people: 2, for: 3}, {not: {people: 2}}]}"))
    messages = [m for m in play_script("people=2 1") if m.type != "person.left"] + [
        Tick(t=n / 10) for n in range(10, 90)
    ]
    assert [decision for message in messages for decision in runner.update(message)] == []


@quick_settings
@given(st.lists(st.integers(0, 6), min_size=1, max_size=12), st.integers(1, 4), st.integers(1, 10))
def test_count_matches_reference_implementation(gaps, times, within):
    runner = Runner(make_behavior("[a]", f"{{from: a, when: {{signal: x, times: {times}, within: {within}}}, do: y}}"))
    t, unused = 0, []
    for gap in gaps:
        t += gap
        unused = [*(earlier for earlier in unused if t - earlier <= within), t]
        assert bool(runner.update(Signal(t=t, name="x"))) == (len(unused) == times)
        unused = [] if len(unused) == times else unused


@quick_settings
@given(script_strategy, st.floats(0, 1))
def test_memory_restores_counts_and_person_count(script, fraction):
    whens = "{cue: upset, times: 2, within: 5}", "{people: 2, for: 0.4}", "{present: true, times: 2, within: 9}"
    behavior = make_behavior("[a]", *(f"{{from: a, when: {when}, do: x}}" for when in whens))
    messages = list(generate_script_messages(behavior, script.replace("happy", "happy people=2")))
    cut, first = int(fraction * len(messages)), Runner(behavior)
    list(map(first.update, messages[:cut]))
    second = Runner.remembering(behavior, RunnerMemory.model_validate_json(first.memory().model_dump_json()))
    assert list(map(second.update, messages[cut:])) == list(map(first.update, messages[cut:]))


def test_play_accepts_dictionary_and_logs_nothing(caplog):
    caplog.set_level(logging.INFO)
    definition = {"name": "b", "states": ["a", "state"], "transitions": [{"from": "a", "to": "state", "do": "x"}]}
    assert play(definition, "sad 1").states == ["state"]
    assert caplog.records == []
    with pytest.raises(InputError, match="not a list"):
        Behavior.of([definition])


def test_predicate_subclass_extends_format_and_schema(tmp_path):
    """The subclass is defined before `When`, as it would be at the end of predicates.py."""
    code = """
import sys, types
package = sys.modules["behaviors"] = types.ModuleType("behaviors")
package.__path__ = [sys.argv[1]]
from behaviors.conditions.predicates import DefinitionModel, Predicate

class Sure(Predicate):
    class Keys(DefinitionModel):
        sure: bool | None = None

    @classmethod
    def from_keys(cls, when):
        return [cls()] if when.sure else []

    def evaluate(self, context):
        return 2 if context.emotion else -2

    def describe_requirement(self):
        return "sure"

from behaviors.schema import build_json_schema
from behaviors.testing import play
text = "{name: b, states: [a], transitions: [{from: a, when: {sure: true, for: 1}, do: x}]}"
print(play(text, "unsure 1, sad 2").messages[0].reason, "'sure'" in str(build_json_schema()))
"""
    (script := tmp_path / "sure.py").write_text(code)
    directory = Path(sys.modules["behaviors"].__path__[0])
    env = os.environ | {"PYTHONPATH": str(directory.parent)}
    assert subprocess.check_output([sys.executable, script, directory], env=env, text=True) == "sure for 1.0 s True\n"

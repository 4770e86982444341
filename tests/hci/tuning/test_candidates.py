import pytest

from behaviors import Behavior
from hci.tuning.candidates import TuningCandidate, build_search_space, find_emitting_transitions
from hci.tuning.summary import format_yaml
from tests.behaviors.samples import TUTOR, make_behavior, make_conditional_behavior


@pytest.mark.parametrize(
    ("when", "candidate", "expected"),
    [
        ("{cue: upset, for: 3}", (0.7, 6), "{cue: upset, above: 0.7, for: 6}"),
        ("{cue: upset, for: 1}", (0.5, 0), "{cue: upset}"),
        ("{cue: valence, below: -0.3}", (-0.6, 2), "{cue: valence, below: -0.6, for: 2}"),
        ("{head: yaw, below: -12}", (-25, 0), "{head: yaw, below: -25}"),
        ("{cue: pulse, above: 100}", (120, 1), "{cue: pulse, above: 120, for: 1}"),
        ("{emotion: sad, share: 60%, window: 20}", (0.6, 8), "{emotion: sad, confidence: 0.6, share: 60%, window: 8}"),
        (
            "{all: [{facing: true}, {cue: frown}], for: 2}",
            (0.8, 4),
            "{all: [{facing: true}, {cue: frown, above: 0.8}], for: 4}",
        ),
        (
            "{any: [{absent: true, for: 9}, {cue: frown}]}",
            (0.5, 1),
            "{any: [{absent: true, for: 9}, {cue: frown, for: 1}]}",
        ),
        ("{absent: true, for: 10}", (None, 20), "{absent: true, for: 20}"),
    ],
)
def test_candidate_changes_first_threshold_and_its_timer(when, candidate, expected):
    behavior = make_conditional_behavior(when)
    space = build_search_space(behavior, "x", 0)
    variants = space.build_variants(behavior)
    assert variants[TuningCandidate(*candidate)] == make_conditional_behavior(expected)
    assert variants[space.written_candidate] == behavior


def test_gesture_transition_has_no_search_space():
    assert build_search_space(make_conditional_behavior("{gesture: nod}"), "x", 0) is None


def test_entry_and_exit_actions_belong_to_their_transitions():
    behavior = make_behavior("{a: , b: {on_enter: hi, on_exit: bye}}", "{from: a, to: b}", "{from: b, to: a, do: hi}")
    assert [find_emitting_transitions(behavior, action) for action in ("hi", "bye")] == [[0, 1], [1]]


@pytest.mark.parametrize(
    "behavior",
    [
        Behavior.parse(TUTOR),
        make_behavior(
            "{'007': , name: {on_enter: {name: say, data: {name: 'Desk #2', list: ['0163'], n: 1.0, no: '1,000'}}}}",
            "{from: '*', to: name, when: {any: [{signal: 'true', times: 2, within: 3}]}}",
            more="reset_on_new_person: true",
        ),
    ],
)
def test_formatted_yaml_parses_to_same_behavior(behavior):
    assert Behavior.parse(format_yaml(behavior), warn=pytest.fail).fingerprint == behavior.fingerprint

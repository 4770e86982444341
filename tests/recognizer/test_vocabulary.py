import pytest

from recognizer.errors import InputError
from recognizer.vocabulary import BUILT_IN, describe_unknown_name


def make_analyzer(**declarations):
    return type("Custom", (), declarations)


@pytest.mark.parametrize(("kind", "other_kind"), [("gestures", "cues"), ("cues", "gestures")])
def test_analyzer_that_declares_wink_replaces_built_in_wink(kind, other_kind):
    vocabulary = BUILT_IN.with_analyzers([make_analyzer(**{kind: {"wink": "Custom."}})])
    assert getattr(vocabulary, kind)["wink"] == "Custom."
    assert "wink" not in getattr(vocabulary, other_kind)
    assert BUILT_IN.gestures["wink"] != "Custom."


@pytest.mark.parametrize("names", [["nod"], ["wink", "wink"]])
def test_duplicate_gesture_name_is_rejected(names):
    with pytest.raises(InputError, match="which is taken"):
        BUILT_IN.with_analyzers([make_analyzer(gestures={name: "Custom."}) for name in names])


@pytest.mark.parametrize(
    ("name", "has_hint"), [("bored", True), ("confused", True), ("frustrated", True), ("frwn", False)]
)
def test_unknown_cue_points_to_train_cues_unless_it_is_misspelled(name, has_hint):
    assert ("hci train-cues" in describe_unknown_name("cue", name, BUILT_IN)) == has_hint

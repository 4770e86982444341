from pathlib import Path

import pytest

from hci.enrollment.labeled_files import find_emotion_files, parse_emotion_label
from recognizer.errors import InputError


@pytest.mark.parametrize(
    ("path", "emotion"),
    [
        ("Happiness/1.mp4", "happy"),
        ("05 SAD/monday/joy.jpg", "sad"),
        ("me_Surprised (2).JPG", "surprise"),
        ("myAngryFace2.mov", "angry"),
        ("1001_DFA_DIS_XX.flv", "disgust"),
        ("Actor_15/01-01-06-01-01-01-15.mp4", "fear"),
        ("01-01-02-01-01-01-15.mp4", None),
        ("an unhappy saddle.png", None),
    ],
)
def test_path_is_parsed_to_emotion_label(path, emotion):
    assert parse_emotion_label(Path(path)) == emotion


def test_name_with_two_emotions_is_refused():
    with pytest.raises(InputError, match="names happy and sad"):
        parse_emotion_label(Path("sad to happy.mp4"))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["01-01-03-01-01-01-15.mp4", "01-01-03-01-01-01-16.mp4"], "2 actors"),
        (["angry.jpg", "happy.jpg"], "nothing for neutral"),
        (["neutral.jpg", "holiday.jpg"], "needs neutral and at least one other"),
    ],
)
def test_directory_with_two_actors_or_missing_emotion_is_refused(tmp_path, names, message):
    for name in names:
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        find_emotion_files(tmp_path, print)


def test_requested_emotions_are_required_and_others_skipped(tmp_path):
    for name in "neutral.jpg", "happy.jpg", "sad.jpg":
        (tmp_path / name).touch()
    assert sorted(find_emotion_files(tmp_path, pytest.fail, ["neutral", "sad"]).values()) == ["neutral", "sad"]
    with pytest.raises(InputError, match="nothing for fear"):
        find_emotion_files(tmp_path, print, ["neutral", "sad", "fear"])

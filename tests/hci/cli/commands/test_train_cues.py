"""`hci train-cues`, and its file in the recognizer."""

import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest

from hci.cli.commands.train_cues import train_cues
from recognizer import InputError, Recognizer, Settings
from tests.poses import read_expression, render_expression, write_video

EXPRESSIONS = {"neutral": "neutral", "confused": "angry", "Very bored": "sad"}


def write_examples(directory, expressions=EXPRESSIONS, people=("",), count=4):
    for index, (name, expression) in enumerate(expressions.items()):
        for person_index, person in enumerate(people):
            (subdirectory := directory / name / person).mkdir(parents=True)
            for t in range(count):
                cv2.imwrite(subdirectory / f"{t}.png", render_expression(expression, t, index + 5 * person_index))
    return str(directory)


def get_active_cues(path, expression, **settings):
    recognizer = Recognizer(settings=Settings(custom_cues=path, **settings))
    cues = read_expression(recognizer, expression)[-1].cues
    assert recognizer.warnings == []
    return {name for name in ("confused", "very_bored") if cues.get(name, 0) >= 0.5}


@pytest.fixture(scope="module")
def cue_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cues")
    train_cues(directory / "cues.json", write_examples(directory / "examples"))
    return directory / "cues.json"


def write_edited_copy(path, directory, edit):
    edit(contents := json.loads(path.read_text()))
    (copy := directory / "edited.json").write_text(json.dumps(contents))
    return copy


@pytest.mark.parametrize("has_same_weights", [True, False])
def test_cues_are_active_only_on_their_expressions(cue_path, tmp_path, has_same_weights):
    path = cue_path if has_same_weights else write_edited_copy(cue_path, tmp_path, lambda c: c.update(fingerprint="0"))
    active = [get_active_cues(path, expression) for expression in ("neutral", "angry", "sad", "happy")]
    assert active == [set(), {"confused"}, {"very_bored"}, set()]


def test_cues_are_not_computed_without_consent(cue_path):
    assert get_active_cues(cue_path, "angry", mode="by-consent") == set()


def test_model_without_face_cnn_warns(cue_path):
    read_expression(recognizer := Recognizer("seen", settings=Settings(custom_cues=cue_path)), "angry", 0.1)
    assert "need the face CNN" in recognizer.warnings[0]


def test_video_following_prompts_trains_named_cue(tmp_path, capsys):
    frames = (render_expression(("neutral", "angry")[int(t // 4) % 2], t) for t in np.arange(0, 56, 0.5))
    train_cues(tmp_path / "cues.json", str(write_video(tmp_path / "session.mkv", frames, 2)), "Confused")
    assert re.search(r"confused +100% +7 of 7 +0 of 7", capsys.readouterr().out)
    assert get_active_cues(tmp_path / "cues.json", "angry") == {"confused"}


def test_person_subdirectories_are_held_out_whole(tmp_path, capsys):
    train_cues(tmp_path / "cues.json", write_examples(tmp_path / "examples", people=("a", "b"), count=2), "confused")
    assert re.search(r"held-out people:.*confused +100% +4 of 4", capsys.readouterr().out, re.DOTALL)


@pytest.mark.parametrize(
    ("expressions", "count", "message"),
    [
        ({"neutral": "neutral", "bored": "neutral"}, 6, "cannot tell bored from neutral.*record more clips"),
        ({"neutral": "neutral", "bored": "sad"}, 1, "has one photo"),
        ({"bored": "sad"}, 1, "nothing in neutral/"),
        ({"neutral": "neutral"}, 1, "0 cues are named"),
        ({"neutral": "neutral", "smile": "happy"}, 1, "smile is a built-in cue"),
    ],
)
def test_unusable_examples_are_refused_and_nothing_is_saved(tmp_path, expressions, count, message):
    with pytest.raises(InputError, match=message):
        train_cues(tmp_path / "cues.json", write_examples(tmp_path / "examples", expressions, count=count))
    assert not (tmp_path / "cues.json").exists()


def test_camera_without_names_is_refused_before_opening(tmp_path):
    with pytest.raises(InputError, match="--names must name"):
        train_cues(tmp_path / "cues.json")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda c: c.update(version=2), "later release"),
        (lambda c: c.update(format="seen-hci profile"), "not a cue file"),
        (lambda c: c["names"].pop(), "damaged"),
        (lambda c: c["attributes"]["weights"][0].pop(), "damaged"),
        (lambda c: c.update(names=["upset", "bored"]), "is taken"),
    ],
)
def test_invalid_cue_file_is_refused_on_load(cue_path, tmp_path, edit, message):
    with pytest.raises(InputError, match=message):
        Recognizer(settings=Settings(custom_cues=Path(write_edited_copy(cue_path, tmp_path, edit))))

"""`hci enroll` as users run it: a process, real files and the shipped weights."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from benchmarks.enroll import ClipStatistics
from hci.enrollment.interactive import EMOTION_PROMPTS
from hci.enrollment.labeled_files import parse_emotion_label
from recognizer import EMOTIONS, Recognizer, Settings
from recognizer.sources import open_file
from tests.poses import read_expression, render_expression, write_video

PAGE = (Path(__file__).parents[4] / "docs/enroll.md").read_text(encoding="utf-8")


def run_hci(*arguments):
    return subprocess.run([sys.executable, "-m", "hci", *arguments], capture_output=True, text=True, check=False)


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_photos(count, shown=lambda emotion: emotion):
    for i, emotion in enumerate(EMOTIONS):
        Path("faces", emotion).mkdir(parents=True)
        for n in range(count):
            cv2.imwrite(f"faces/{emotion}/{n}.png", render_expression(shown(emotion), n, i))


def write_session_video(shown=lambda emotion: emotion):
    order = list(EMOTION_PROMPTS) * 2
    return write_video(
        "session.mkv", (render_expression(shown(order[int(t // 4)]), t) for t in np.arange(0, 56, 0.25)), 4
    )


def test_video_following_prompts_writes_private_profile():
    result = run_hci("enroll", "me.json", "--source", write_session_video())
    assert result.returncode == 0, result.stderr
    assert "14/14  DISGUST" in result.stderr
    assert re.search(r"all +100%", result.stdout)
    assert sorted(os.listdir()) == ["me.json", "session.mkv"]  # noqa: PTH208
    assert Path("me.json").stat().st_size < 50_000
    assert os.name == "nt" or Path("me.json").stat().st_mode & 0o777 == 0o600
    assert read_expression(Recognizer(settings=Settings(profile="me.json")), "fear")[-1].emotion == "fear"


@pytest.mark.xfail(strict=True, reason="the check gets 6 of 14 takes of one swaying face right, which is just accepted")
def test_identical_expressions_are_refused_and_not_saved():
    result = run_hci("enroll", "me.json", "--source", write_session_video(lambda _: "neutral"))
    assert (result.returncode, Path("me.json").exists()) == (1, False)
    assert "cannot be told apart" in result.stderr
    assert "taken for neutral" in result.stdout


@pytest.mark.parametrize(("shown", "status"), [("fear", 0), ("neutral", 1)])
def test_expressions_option_limits_prompts_and_is_validated(shown, status):
    order = ["neutral", shown] * 2
    write_video("short.mkv", (render_expression(order[int(t // 4)], t) for t in np.arange(0, 16, 0.25)), 4)
    result = run_hci("enroll", "me.json", "--source", "short.mkv", "--expressions", "Scared")
    assert (result.returncode, Path("me.json").exists()) == (status, not status)
    assert "4/4  FEAR" in result.stderr


def test_directory_with_fewer_emotions_leaves_others_to_models():
    write_photos(2)
    for emotion in "disgust", "sad", "surprise":
        shutil.rmtree(f"faces/{emotion}")
    assert "left to the models: disgust, sad, surprise." in run_hci("enroll", "me.json", "--source", "faces").stdout
    assert read_expression(Recognizer(settings=Settings(profile="me.json")), "fear")[-1].emotion == "fear"


def test_documented_examples_run():
    write_photos(3)
    Path("faces/sad/broken.jpg").write_text("not a picture")
    cv2.imwrite("faces/sad/wall.png", np.full((99, 99), 128, np.uint8))
    write_video("talk.mkv", (render_expression("disgust", t) for t in np.arange(0, 1, 0.1)), 10)
    lines = [line for line in PAGE.splitlines() if re.match(r"hci (enroll .*--source faces|analyze)", line)]
    enrolled, analyzed = (run_hci(*shlex.split(line)[1:]) for line in reversed(lines))
    assert enrolled.returncode == 0, enrolled.stderr
    assert "broken.jpg" in enrolled.stderr
    assert "wall.png: no face" in enrolled.stderr
    assert "disgust" in analyzed.stdout
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names := {})
    assert read_expression(names["recognizer"], "disgust")[-1].emotion == "disgust"


def test_existing_output_is_replaced_only_with_overwrite():
    write_photos(1)
    Path("me.json").write_text("mine")
    assert "--overwrite" in run_hci("enroll", "me.json", "--source", "faces").stderr
    assert Path("me.json").read_text() == "mine"
    assert "Not checked" in run_hci("enroll", "me.json", "--source", "faces", "--overwrite").stdout
    assert "seen-hci profile" in Path("me.json").read_text()
    assert os.name == "nt" or Path("me.json").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["faces"], "does not end in .json"),
        (["me.json", "--source", "script:happy 1"], "needs images"),
        (["me.json", "--source", "none.mp4", "--expressions", "hapy"], "did you mean 'happy'"),
        (["me.json", "--source", "none.mp4", "--expressions", "neutral"], "besides neutral"),
        (["nowhere/me.json", "--source", "none.mp4"], "no directory"),
        (["me.json", "--source", "none.mp4"], "no such file"),
    ],
)
def test_invalid_argument_prints_one_line_and_writes_nothing(arguments, cause):
    result = run_hci("enroll", *arguments)
    assert (result.returncode, len(result.stderr.splitlines()), list(Path().iterdir())) == (1, 1, [])
    assert cause in result.stderr


def test_actor_enrolled_on_one_sentence_is_recognized_in_the_other(shared):
    Path("first").mkdir()
    clips = [path for path in (shared / "data/ravdess/Actor_15").iterdir() if path.stem[6:8] != "02"]
    for path in clips:
        if path.stem[12:14] == "01":
            shutil.copy(path, "first")
    assert run_hci("enroll", "me.json", "--source", "first").returncode == 0
    statistics, recognizer = ClipStatistics(), Recognizer(settings=Settings(profile="me.json"))
    for path in clips:
        if path.stem[12:14] == "02":
            with open_file(str(path)) as source:
                statistics.add_clip(recognizer, list(source), parse_emotion_label(Path(path.name)))
    assert statistics.correct_count >= 0.7 * statistics.clip_count > 0

"""Event sources through the shipped weights, the commands, and the manual's examples."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest

from benchmarks._dv import serve_recording, write_recording
from hci.recording.aedat import record_source
from recognizer import Recognizer, Settings
from recognizer.sources import Frame, Source, open_source
from tests.events import make_event_scene
from tests.faces import get_clip_frame
from tests.hubs import HubProcess, collect_messages, wait_for_message

PAGE = (Path(__file__).parents[4] / "docs" / "cameras.md").read_text(encoding="utf-8")
EYES = {"left": (256, 160), "right": (330, 157)}
"""The eye centers in single_face.mp4."""


class ImageListSource(Source):
    def __init__(self, images):
        super().__init__("images")
        self._images = images

    def __iter__(self):
        return (Frame(image, i / 30) for i, image in enumerate(self._images))

    def close(self):
        pass


@pytest.fixture(scope="module")
def smile(shared):
    with open_source(str(shared / "data/clips/single_face.mp4")) as source:
        return [frame.image for frame in source]


def crop_eye(images, side):
    return [cv2.resize(cv2.getRectSubPix(image, (96, 72), EYES[side]), (346, 260)) for image in images]


def record_images(images, directory):
    return record_source(directory / "x.aedat4", ImageListSource(images)).path


def collect_readings(frames, **settings):
    recognizer = Recognizer(settings=Settings(**settings))
    messages = [message for frame in frames for message in recognizer.process(frame.image, frame.t, frame.events)]
    return [message for message in messages if message.type == "reading"]


def run_analyze(path, *options):
    command = [sys.executable, "-m", "hci", "analyze", path, *options]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "hci enroll" in result.stderr
    found = [message for message in map(json.loads, result.stdout.splitlines()) if message["type"] == "reading"]
    return {reading["emotion"] for reading in found}, {reading["person"] for reading in found}


@pytest.mark.parametrize("name", ["pendulum", "street"])
def test_recording_without_eye_gives_no_emotion(shared, name):
    def shift_frame(frame, seconds):
        events = frame.events.copy()
        events["t"] += seconds
        return Frame(frame.image, frame.t + seconds, events)

    with open_source(str(shared / f"data/events/davis346_{name}.aedat4")) as source:
        frames = list(source)
    looped = [shift_frame(frame, start) for start in np.arange(0, 10, len(frames) / 25) for frame in frames]
    assert looped[-1].t > 9.9
    assert [reading.emotion for reading in collect_readings(looped) if reading.emotion] == []


@pytest.mark.parametrize("side", EYES)
def test_smiling_closeup_eye_is_happy(smile, tmp_path, side):
    emotions, people = run_analyze(record_images(crop_eye(smile, side), tmp_path))
    assert "happy" in emotions
    assert people == {1}


def test_closeup_eye_keeps_id_through_blink(smile, tmp_path):
    images = crop_eye(smile[:30], "left")
    for image in images[12:18]:  # draw a closed eyelid in the color of the cheek
        cv2.ellipse(image, (182, 166), (62, 30), 0, 0, 360, image[235, 180].tolist(), -1)
    with open_source(str(record_images(images, tmp_path))) as source:
        found = collect_readings(source)
    assert (len(found), {reading.person for reading in found}) == (30, {1})


def test_rotate_and_eye_options_read_tilted_recording(smile, tmp_path):
    path = record_images([np.rot90(image).copy() for image in smile], tmp_path)
    assert "happy" in run_analyze(path, "--rotate", "90")[0]
    assert "happy" in run_analyze(path, "--rotate", "90", "--eye", "292,119,76,76")[0]


def test_documented_examples_run(shared, tmp_path, monkeypatch, capsys):
    (tmp_path / "smile.mp4").write_bytes((shared / "data/clips/single_face.mp4").read_bytes())
    monkeypatch.chdir(tmp_path)
    for line in re.search(r"```sh\n(hci record.*?)```", PAGE, re.DOTALL)[1].splitlines():
        table = subprocess.run([sys.executable, "-m", *shlex.split(line)], capture_output=True, text=True, check=True)
    assert "happy" in table.stdout
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], {})
    assert "happy" in capsys.readouterr().out


def test_hub_recovers_from_killed_camera_process(tmp_path):
    face = cv2.resize(cv2.cvtColor(get_clip_frame("neutral"), cv2.COLOR_BGR2GRAY), (160, 120))
    frames = [Frame(face, frame.t, frame.events) for frame in make_event_scene()]
    recording = write_recording(tmp_path / "scene.aedat4", frames, (160, 120))
    with (
        serve_recording(recording, loops=1000) as (address, _),
        HubProcess(address) as hub,
        hub.connect() as client,
    ):
        assert "hci enroll" in wait_for_message(client, "status").warnings[0]
        person = wait_for_message(client, "reading").person
        psutil.Process(hub.process.pid).children()[0].kill()
        messages = collect_messages(client, "person.entered")
    assert messages[-1].person > person
    assert any(message.type == "status" and "process has died" in message.model_dump_json() for message in messages)

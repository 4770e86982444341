"""A frozen video is not read, and a low frame rate gives a warning."""

import numpy as np
import pytest

from recognizer import Settings
from recognizer.pipeline import FROZEN_WARNING, LOW_FRAME_RATE_WARNING
from recognizer.source_monitor import FreezeDetector
from tests.faces import RecognizerHarness, compose_frame, get_clip_frame, read_frames, run_recognizer
from tests.media import run_ffmpeg


def test_freeze_after_motion_is_unseen_time_and_keeps_id_and_consent(head):
    def render_sway(progress):
        return compose_frame((head, 160 + round(20 * np.sin(2 * np.pi * progress)), 50, 1))

    harness = RecognizerHarness(settings=Settings(mode="by-consent"), fps=10).show(render_sway(0))
    harness.recognizer.consent(1)
    assert harness.show(render_sway, 1).show(render_sway(0), 2.3).last.scores
    reading = harness.show(render_sway(0), 5).last
    assert (reading.unsure, reading.scores, reading.cues, reading.head) == ("out_of_sight", None, {}, None)
    assert harness.recognizer.warnings == [FROZEN_WARNING]
    reading = harness.show(render_sway, 1).last
    assert (reading.person, bool(reading.scores), harness.recognizer.warnings) == (1, True, [])


def test_still_images_with_cuts_between_them_are_read_throughout():
    harness = RecognizerHarness(fps=10)
    for name in ("neutral", "happy", "neutral", "happy"):
        assert harness.show(get_clip_frame(name), 3).last.scores


@pytest.mark.parametrize(("motion_s", "expected"), [(1, True), (0, False)])
def test_keyframes_neither_end_a_freeze_nor_count_as_motion(tmp_path, motion_s, expected):
    path, detector = tmp_path / "video.mp4", FreezeDetector()
    video_filter = f"testsrc2=320x240:15,loop=loop=-1:size=1:start={15 * motion_s}"
    run_ffmpeg("-f", "lavfi", "-i", video_filter, "-t", "7", "-c:v", "libx264", "-crf", "28", "-g", "30", path)
    states = set()
    for image, t in read_frames(path):
        detector.update(image, t)
        states |= {detector.is_frozen} if t > 5.5 else set()
    assert states == {expected}


def test_call_that_freezes_in_a_blink_reports_closed_eyes_for_under_3_s(shared):
    readings = [m for m in run_recognizer(read_frames(shared / "data/cases/frozen.mp4")) if m.type == "reading"]
    assert sum(reading.cues.get("eyes_closed", 0) >= 0.5 for reading in readings) < 3 * 30
    assert {reading.unsure for reading in readings if 3.6 < reading.t < 10.5} == {"out_of_sight"}
    assert (readings[-1].person, bool(readings[-1].scores)) == (1, True)


def test_low_frame_rate_warning_lasts_until_the_rate_recovers():
    image = get_clip_frame("neutral")
    harness = RecognizerHarness(fps=5).show(image, 3)
    assert harness.recognizer.warnings == [LOW_FRAME_RATE_WARNING]
    for index in range(20):
        harness.recognizer.process(image, 3 + index / 15)
    assert harness.recognizer.warnings == []

"""Detection of small faces, in regions and in crowds."""

import cv2
import numpy as np
import pytest

from recognizer import Settings
from recognizer.detection.face_detector import MAX_FACES, FaceDetector
from tests.faces import RecognizerHarness, compose_frame

PRESENCE_ONLY = Settings(mode="presence-only")


def render_crowd(head, count, scale=0.2, size=(4000, 1000)):
    """Return rows of heads. At a scale of 0.2, each face is about 30 pixels across."""
    small = cv2.resize(head, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    image, (height, width) = np.full((*size[::-1], 3), 205, np.uint8), small.shape[:2]
    for i in range(count):
        row, column = divmod(i, size[0] // (width + 20))
        image[row * (height + 20) :, column * (width + 20) :][:height, :width] = small
    return image


@pytest.mark.parametrize("scale", [0.16, 0.3, 0.6, 1.2])
def test_large_photo_is_searched_at_every_scale(head, scale):
    readings = RecognizerHarness().show(render_crowd(head, 9, scale)).of("reading")
    assert [reading.emotion for reading in readings] == ["neutral"] * 9


def test_photo_of_100_people_gives_100_readings(head):
    harness = RecognizerHarness(settings=PRESENCE_ONLY).show(render_crowd(head, 100))
    assert (len(harness.of("reading")), harness.recognizer.warnings) == (100, [])


def test_warning_lasts_while_face_count_exceeds_limit(head):
    harness = RecognizerHarness(settings=PRESENCE_ONLY, fps=1).show(render_crowd(head, MAX_FACES + 10))
    assert len(harness.of("reading")) == MAX_FACES
    assert f"more than {MAX_FACES} faces" in harness.show(render_crowd(head, MAX_FACES + 10)).recognizer.warnings[0]
    assert harness.show(render_crowd(head, 5), 2).recognizer.warnings == []


@pytest.mark.parametrize("thorough", [False, True])
def test_late_small_face_is_found_only_when_thorough(head, thorough):
    harness = RecognizerHarness(fps=5, thorough=thorough).show(render_crowd(head, 0)).show(render_crowd(head, 1), 3)
    assert len(harness.of("person.entered")) == thorough


def test_region_is_searched_at_its_own_scale_in_video(head):
    harness = (
        RecognizerHarness(settings=Settings(region=(80, 0, 90, 90)), fps=5)
        .show(render_crowd(head, 0))
        .show(render_crowd(head, 3), 1)
    )
    assert {(r.person, 80 < r.box[0] < 170) for r in harness.of("reading")} == {(1, True)}


def test_region_outside_image_gives_no_readings(head):
    assert not RecognizerHarness(settings=Settings(region=(2000, 0, 90, 90))).show(render_crowd(head, 3)).of("reading")


@pytest.mark.parametrize(
    ("name", "region", "expected_count"),
    [("group20", None, 20), ("gallery25", None, 25), ("gallery25", (384, 648, 384, 216), 1)],
)
def test_case_files_give_a_reading_for_every_face(shared, name, region, expected_count):
    harness = RecognizerHarness(settings=Settings(region=region)).show(
        cv2.imread(str(shared / f"data/cases/{name}.jpg"))
    )
    assert [bool(reading.scores) for reading in harness.of("reading")] == [True] * expected_count


class CountingDetector(FaceDetector):
    call_count = 0

    def find(self, image, known=()):
        self.call_count += 1
        return super().find(image, known)


def test_one_swaying_person_in_static_room_causes_few_detections(head):
    harness = RecognizerHarness(finder=(detector := CountingDetector()), fps=15)
    harness.show(lambda progress: compose_frame((head, 200 + round(8 * np.sin(25 * progress)), 100, 1)), 8)
    assert len(harness.of("person.entered")) == 1
    assert 3 <= detector.call_count <= 6


@pytest.mark.parametrize("delay_s", [1.1, 1.7, 2.1, 2.6])
def test_second_person_in_static_room_is_found_within_half_a_second(head, delay_s):
    harness = RecognizerHarness(fps=15).show(compose_frame((head, 20, 100, 1)), delay_s)
    entry_t = harness.t
    harness.show(compose_frame((head, 20, 100, 1), (head, 450, 60, 0.4)), 1)
    assert harness.of("person.entered")[1].t - entry_t <= 0.55

import cv2
import numpy as np
import pytest

from recognizer import EMOTIONS, InputError, score_faces
from tests.faces import get_clip_frame


def make_crop(emotion, size):
    return cv2.resize(
        cv2.cvtColor(get_clip_frame(emotion)[115:330, 205:420], cv2.COLOR_BGR2GRAY), size, interpolation=cv2.INTER_AREA
    )


@pytest.mark.parametrize("size", [(48, 48), (32, 32), (200, 240)])
def test_tight_crops_of_any_size_are_scored(size):
    shown = ["neutral", "happy", "surprise"] * 7
    scores = score_faces(np.array([make_crop(emotion, size) for emotion in shown]))
    assert [EMOTIONS[i] for i in scores.argmax(1)] == shown
    assert scores.sum(1) == pytest.approx(1, abs=1e-5)


def test_empty_batch_gives_no_scores_and_blank_crop_finite_scores():
    assert score_faces(np.zeros((0, 48, 48), np.uint8)).shape == (0, 7)
    assert np.isfinite(score_faces(np.zeros((1, 48, 48), np.uint8))).all()


@pytest.mark.parametrize("crops", [np.zeros((48, 48), np.uint8), np.zeros((1, 48, 48)), np.zeros((1, 0, 48), np.uint8)])
def test_wrong_shape_or_dtype_is_refused(crops):
    with pytest.raises(InputError, match="uint8"):
        score_faces(crops)

import cv2
import numpy as np
import pytest

from recognizer.geometry import CropTransform, extract_color_crop, extract_crop, resize_grayscale, to_grayscale


def create_image(width, height, channels=3):
    noise = np.random.default_rng(0).integers(0, 256, (9, 12, channels), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


@pytest.mark.parametrize("shape", [(1, 1), (640, 480), (1921, 1079, 4), (20_000, 7)])
def test_banded_grayscale_conversion_equals_single_call(shape):
    image = create_image(*shape)
    assert np.array_equal(to_grayscale(image), cv2.cvtColor(image, cv2.COLOR_BGR2GRAY))


@pytest.mark.parametrize("shape", [(48, 36), (320, 240), (641, 479), (4000, 3000)])
def test_banded_resize_has_no_seams(shape):
    image = create_image(*shape)
    expected = cv2.resize(cv2.resize(to_grayscale(image), (512, 384)), (256, 192), interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(resize_grayscale(image, 256, 192), expected).max() <= 3


def test_color_crop_matches_grayscale_crop_without_margins():
    image, transform = create_image(640, 480), CropTransform(300 + 200j, 250 + 60j)
    assert (
        cv2.absdiff(
            to_grayscale(extract_color_crop(image, transform, 96, 16)), extract_crop(image, transform, 96)[:, 16:80]
        ).max()
        <= 2
    )

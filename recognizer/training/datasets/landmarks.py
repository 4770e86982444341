"""Five landmarks for each frame: from a dataset's own file, or else by our detector."""

from collections.abc import Callable, Iterable
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from recognizer.arrays import Floats, Image
from recognizer.detection.face_detector import FaceDetector
from recognizer.errors import InputError
from recognizer.geometry import REFINEMENT_CROP_SCALE, CropTransform, extract_crop
from recognizer.models import output_layout
from recognizer.models.onnx_model import DEFAULT_BUNDLE, ModelBundle
from recognizer.training.datasets.base import to_complex_points

LANDMARKS_FILE_NAME = "landmarks.npz"
NO_LANDMARKS = np.full(5, np.nan, np.complex64)
MAX_CROP_SIDE = 112
"""A square image no larger than this counts as a face crop, regardless of detection."""
MIN_CROP_FILL = 0.8
"""A larger one is a face crop if the aligned face is this fraction of its width."""
MAX_CENTER_OFFSET = 0.08
"""Displacement between frames, in face sizes, above which landmarks are refined again on a centered crop."""


def load_stored_landmarks(directories: Iterable[Path]) -> Callable[[Path], Floats | None]:
    """Return a function that looks up a file's landmarks in the nearest of `directories` above it."""
    stores: dict[Path, dict[str, Floats]] = {}
    for directory in set(directories):
        if (path := directory / LANDMARKS_FILE_NAME).is_file():
            try:
                with np.load(path) as file:
                    stores[directory] = {stem: to_complex_points(file[stem]) for stem in file}
            except BadZipFile, ValueError, EOFError:
                raise InputError(f"{path} is damaged: without it, the landmarks are found again") from None
    return lambda path: next(
        (stores[directory].get(path.stem) for directory in path.parents if directory in stores), None
    )


def _refine_landmarks(image: Image, transform: CropTransform, bundle: ModelBundle) -> Floats:
    model, crop = bundle.get_model("look"), transform.scale_by(REFINEMENT_CROP_SCALE)
    output = model.run(extract_crop(image, crop, model.metadata["size"])[None, None])[0]
    points: Floats = crop.centre + crop.axis * output[output_layout.LANDMARKS].view(np.complex64)
    return points if output[output_layout.FACE] > 0 else NO_LANDMARKS


def has_landmarks(points: Floats) -> bool:
    return not np.isnan(points).any()


def detect_crop_landmarks(image: Image, bundle: ModelBundle = DEFAULT_BUNDLE) -> Floats:
    """Return the landmarks of a face that fills `image`, or `NO_LANDMARKS`."""
    return _refine_landmarks(image, CropTransform.from_rectangle(0, 0, image.shape[1], image.shape[0]), bundle)


def detect_frame_landmarks(
    image: Image, previous: Floats = NO_LANDMARKS, bundle: ModelBundle = DEFAULT_BUNDLE
) -> Floats:
    """Return the landmarks of the face near `previous`, or else of the largest face, or `NO_LANDMARKS`."""
    if has_landmarks(previous):
        expected = CropTransform.from_landmarks(previous)
        if has_landmarks(points := _refine_landmarks(image, expected, bundle)):
            found = CropTransform.from_landmarks(points)
            is_centered = abs(found.centre - expected.centre) < MAX_CENTER_OFFSET * abs(expected.axis)
            return points if is_centered else _refine_landmarks(image, found, bundle)
    faces = FaceDetector(False, bundle).find(image)
    return _refine_landmarks(image, max(faces, key=lambda face: face.size).pose, bundle) if faces else NO_LANDMARKS


def is_crop(image: Image) -> bool:
    """Return whether a photo is a tight crop of a face."""
    short_side, long_side = sorted(image.shape[:2])
    if long_side > 1.25 * short_side:
        return False
    if long_side <= MAX_CROP_SIDE:
        return True
    return bool(abs(CropTransform.from_landmarks(detect_crop_landmarks(image)).axis) > MIN_CROP_FILL * short_side)

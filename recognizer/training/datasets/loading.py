"""Decoding dataset items and locating their faces."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, islice

import numpy as np

from recognizer.arrays import Floats, Image
from recognizer.geometry import CropTransform, extract_crop, to_grayscale
from recognizer.models.onnx_model import DEFAULT_BUNDLE, ModelBundle
from recognizer.sources import Frame
from recognizer.timing import RateLimiter
from recognizer.training.datasets import landmarks
from recognizer.training.datasets.base import Item, Sample, encode_one_hot

MAX_FRAME_RATE_HZ = 30
"""Frames kept per second of a clip. SEEN's event frames cover 1/30 s each."""
MAX_UNCROPPED_SIDE, CROP_SCALE, CROP_SIDE = 448, 1.6, 224
"""To save memory, a larger image is reduced to a square of `CROP_SCALE` face sizes and `CROP_SIDE` pixels."""


def load_frames(item: Item) -> tuple[Iterator[Frame], bool]:
    """Return an item's frames, and whether it is a single tight crop. Raise `InputError` if it cannot be decoded."""
    frames = item.frames()
    first_frames = list(islice(frames, 2))
    is_tight_crop = item.is_tight_crop
    if is_tight_crop is None:
        is_tight_crop = len(first_frames) == 1 and landmarks.is_crop(first_frames[0].image)
    return chain(first_frames, frames), is_tight_crop


def attach_landmarks(
    item: Item, frames: Iterable[tuple[int, Frame]], is_tight_crop: bool, bundle: ModelBundle | None = DEFAULT_BUNDLE
) -> Iterator[tuple[int, Frame, Floats]]:
    """Yield each numbered frame with its stored landmarks, or else those that `bundle` detects, or else NaN."""
    points = landmarks.NO_LANDMARKS
    for number, frame in frames:
        if item.landmarks is not None and number < len(item.landmarks):
            points = item.landmarks[number]
        elif bundle is None:
            points = landmarks.NO_LANDMARKS
        elif is_tight_crop:
            points = landmarks.detect_crop_landmarks(frame.image, bundle)
        else:
            points = landmarks.detect_frame_landmarks(frame.image, points, bundle)
        yield number, frame, points


def _crop_around_face(image: Image, points: Floats) -> tuple[Image, Floats]:
    if image.shape[0] * image.shape[1] <= MAX_UNCROPPED_SIDE**2:
        return to_grayscale(image), points
    face = CropTransform.from_landmarks(points)
    square = CropTransform(face.centre, complex(abs(face.axis) * CROP_SCALE))
    crop_points = (points - square.centre) / square.axis * CROP_SIDE + (CROP_SIDE - 1) / 2 * (1 + 1j)
    return extract_crop(image, square, CROP_SIDE), crop_points


def load_sample(item: Item, dataset_name: str, bundle: ModelBundle | None = DEFAULT_BUNDLE) -> Sample | None:
    """Return `item` decoded for training, or None if it shows no face."""
    frames, is_tight_crop = load_frames(item)
    limiter, frame_counter, faces = RateLimiter(MAX_FRAME_RATE_HZ), count(), []
    selected = (
        (number, frame) for frame, number in zip(frames, frame_counter, strict=False) if limiter.is_due(frame.t)
    )
    for number, frame, points in attach_landmarks(item, selected, is_tight_crop, bundle):
        if is_tight_crop:
            faces.append((number, frame.t, to_grayscale(frame.image), points))
        elif landmarks.has_landmarks(points):
            faces.append((number, frame.t, *_crop_around_face(frame.image, points)))
    if not faces:
        return None
    target = encode_one_hot(item.label) if item.label and item.target is None else item.target
    assert target is not None
    numbers, times, images, all_points = zip(*faces, strict=True)
    frame_count = next(frame_counter)
    # Labels with another frame count belong to another copy of the clip.
    motion, blendshapes = (
        labels[list(numbers)] if labels is not None and len(labels) == frame_count else None
        for labels in (item.motion, item.blendshapes)
    )
    return Sample(
        item.name,
        dataset_name,
        list(images),
        np.array(all_points),
        target,
        item.label,
        is_tight_crop,
        motion,
        blendshapes,
        times,
    )

"""Average faces, from the training splits of the London set and FER2013, selected by their blendshape labels."""

import csv
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from recognizer.arrays import Floats, Image
from recognizer.geometry import CropTransform
from recognizer.training.datasets.base import to_complex_points
from scripts.demo_clip.warping import average_faces, gaussian_blur, smoothstep

EYE_DISTANCE, EYE_HEIGHT = 80, 28
"""In every average, the pixels between the eyes, and from their midpoint down to the image's center."""
HEAD_SIZE, FACE_SIZE = 512, 256
"""The side length of an image of the whole head, and of the face alone."""
FER_FACE_COUNT, SMILING_SUBJECT_COUNT = 40, 10


class _BlendshapeLabels:
    def __init__(self, path: Path) -> None:
        with np.load(path) as file:
            self.arrays = dict(file)

    def __getitem__(self, prefix: str) -> Floats:
        """Return each face's mean, from 0 to 1, of the blendshapes whose names start with `prefix`."""
        columns = np.char.startswith(self.arrays["shape_names"], prefix)
        return np.asarray(self.arrays["shapes"][:, columns].mean(1) / 100)


def align_face(image: Image, eyes: Floats, size: int) -> Image:
    """Align by the eyes alone, because the mouth moves. Pixels outside `image` are extrapolated by blurring."""
    pixel = complex(eyes[1] - eyes[0]) / EYE_DISTANCE
    matrix = CropTransform(complex(eyes[:2].mean()) + pixel * EYE_HEIGHT * 1j, pixel * size).to_matrix(size)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(image, matrix, (size, size), None, flags, cv2.BORDER_REPLICATE)
    inside = cv2.warpAffine(np.ones(image.shape, np.float32), matrix, (size, size), None, flags)
    inside = smoothstep(gaussian_blur(inside, 2), 0.3, 0.9)
    blurred = gaussian_blur(aligned * inside, 14) + 1e-3 * image.mean((0, 1))
    return np.asarray(aligned * inside + (1 - inside) * blurred / (gaussian_blur(inside, 14) + 1e-3), np.uint8)


def _average_portraits(data_directory: Path, stems: Sequence[str], size: int) -> Floats:
    images = (np.asarray(cv2.imread(data_directory / f"london/{stem}.jpg")) for stem in stems)
    with np.load(data_directory / "london/landmarks.npz") as landmarks:
        points = [to_complex_points(landmarks[stem])[0] for stem in stems]
    return average_faces([align_face(*pair, size) for pair in zip(images, points, strict=True)])


def average_head(data_directory: Path) -> Floats:
    """Average the neutral portraits of London's odd-numbered men, whose short hair gives a clean outline."""
    with (data_directory / "london/labels.csv").open(encoding="utf-8") as table:
        men = {row["subject"] for row in csv.DictReader(table) if int(row["subject"]) % 2 and row["gender"] == "male"}
    return _average_portraits(data_directory, [f"{subject}_neutral" for subject in sorted(men)], HEAD_SIZE)


def average_smile(data_directory: Path) -> tuple[Floats, Floats]:
    """Return the neutral and the smiling average of the odd-numbered London subjects who show the most teeth."""
    labels = _BlendshapeLabels(data_directory / "face_motion/london.npz")
    subjects = [str(key)[:3] for key in labels.arrays["key"][np.argsort(-labels["mouthUpperUp"])]]
    subjects = [subject for subject in subjects if int(subject) % 2][:SMILING_SUBJECT_COUNT]
    neutral, smiling = (
        _average_portraits(data_directory, [f"{subject}_{name}" for subject in subjects], FACE_SIZE)
        for name in ("neutral", "smiling")
    )
    return neutral, smiling


def average_expressions(data_directory: Path) -> dict[str, tuple[Floats, Floats]]:
    """Return grayscale (neutral, expression) averages of frontal FER2013 faces: surprise, sad, angry and blink."""
    with np.load(data_directory / "fer2013/train.npz") as file:
        images, (neutral, _, surprise, sad, angry, *_) = file["images"], file["votes"].T / 10
    labels = _BlendshapeLabels(data_directory / "face_motion/fer2013_train.npz")
    points, (yaw, pitch, _) = to_complex_points(labels.arrays["landmarks"]), abs(labels.arrays["head"].T)
    is_frontal = labels.arrays["found"] & (yaw < 8) & (pitch < 12)
    eyes_open, mouth_closed = labels["eyeBlink"] < 0.4, labels["jawOpen"] < 0.05
    is_unsmiling = labels["mouthSmile"] < 0.1

    def average_best(is_eligible: Floats, scores: Floats) -> Floats:
        indices = np.flatnonzero(is_eligible & is_frontal & is_unsmiling)
        best = indices[np.argsort(-scores[indices], kind="stable")[:FER_FACE_COUNT]]
        average = average_faces([align_face(images[index], points[index], FACE_SIZE) for index in best])
        return np.asarray((average + average[:, ::-1]) / 2)

    neutral_face = average_best((neutral == 1) & eyes_open & mouth_closed, -yaw)
    criteria = {
        "surprise": ((surprise >= 0.9) & (labels["jawOpen"] > 0.25), labels["browOuterUp"] + labels["eyeWide"]),
        "sad": ((sad >= 0.8) & eyes_open & mouth_closed, labels["browInnerUp"] + labels["mouthFrown"] + sad),
        "angry": ((angry >= 0.8) & eyes_open & mouth_closed & (labels["mouthUpperUp"] < 0.05), labels["browDown"]),
        "blink": (labels["browDown"] < 0.1, labels["eyeBlink"]),
    }
    return {name: (neutral_face, average_best(*criterion)) for name, criterion in criteria.items()}

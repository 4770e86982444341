"""Model-labelled face movements, head angles and landmarks, in files of their own beside the images.

Each `.npz` file has a row for each face: `key`, `found`, `shapes` (0 to 100, named by `shape_names` as MediaPipe names
them), `head` (yaw, pitch and roll in degrees) and `landmarks`. A key is an image's name, or `name:frame` in a clip.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from recognizer.arrays import Floats
from recognizer.errors import InputError
from recognizer.geometry import ALIGNMENT_MATRIX
from recognizer.models.output_layout import BLENDSHAPES, MOVEMENTS
from recognizer.training.datasets.archives import list_archive
from recognizer.training.datasets.base import MOTION, Item, encode_one_hot, to_complex_points

_STEMS = {
    "smile": "mouthSmile",
    "frown": "browDown",
    "eyes_closed": "eyeBlink",
    "lower_lip": "mouthLowerDown",
    "upper_lip": "mouthUpperUp",
    "mouth_stretch": "mouthStretch",
    "mouth_down": "mouthFrown",
    "mouth_press": "mouthPress",
    "eyes_wide": "eyeWide",
    "squint": "eyeSquint",
    "gaze_up": "eyeLookUp",
    "gaze_down": "eyeLookDown",
}
SHAPES = {name: [f"{stem}Left", f"{stem}Right"] for name, stem in _STEMS.items()} | {
    "brow_raise": ["browInnerUp", "browOuterUpLeft", "browOuterUpRight"],
    "inner_brow": ["browInnerUp"],
    "mouth_open": ["jawOpen"],
    "pucker": ["mouthPucker", "mouthFunnel"],
    "chin_raise": ["mouthShrugLower"],
    "gaze_left": ["eyeLookInLeft", "eyeLookOutRight"],
    "gaze_right": ["eyeLookOutLeft", "eyeLookInRight"],
}
"""Each of our movements is the mean of these shapes."""
LANDMARK_BIAS = np.array([0.019 + 0.012j, -0.016 + 0.012j, 0.01j, 0.011, -0.011], np.complex64)
"""Offset of these landmarks from those of the other datasets, in face crops: the median on FER2013 and London."""
LOOKING_DOWN_PITCH, MAX_NEUTRAL_MOVEMENT = -12, 0.2
"""A pitch in degrees, and the largest brow or mouth movement of a face that is labeled neutral."""


def is_motion_file(path: Path) -> bool:
    return {"key.npy", "found.npy", "shapes.npy", "head.npy"} <= {*list_archive(path)}


def _read_label_file(path: Path) -> tuple[list[str], Floats, Floats, Floats]:
    try:
        with np.load(path) as file:
            shapes = dict(zip(file["shape_names"].tolist(), file["shapes"].T / 100, strict=True))
            columns = [np.mean([shapes[shape] for shape in SHAPES[name]], 0) for name in MOVEMENTS]
            motion = np.column_stack([*columns, file["head"][:, :2]]).astype(np.float32)
            points, missing = to_complex_points(file["landmarks"]), ~file["found"]
            unknown = np.full(len(motion), np.nan)
            blendshapes = np.column_stack([shapes.get(name, unknown) for name in BLENDSHAPES]).astype(np.float32)
            motion[missing] = points[missing] = blendshapes[missing] = np.nan
            points = points - (points @ ALIGNMENT_MATRIX)[:, 1:] * LANDMARK_BIAS
            return list(map(str, file["key"].tolist())), motion, points, blendshapes
    except (BadZipFile, ValueError, KeyError, IndexError, EOFError) as error:
        raise InputError(f"{path} is damaged, or lacks a part: {error}") from None


class MotionLabels:
    """The labels in some `.npz` files, indexed by the name of the image or clip."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._frames: dict[str, dict[int, list[Floats]]] = defaultdict(dict)
        for path in paths:
            for key, *labels in zip(*_read_label_file(path), strict=True):
                name, _, frame = key.partition(":")
                self._frames[name][int(frame) if frame.isdecimal() else 0] = labels

    def of(self, name: str) -> tuple[Floats, Floats] | None:
        """Return [frames, MOTION] values and [frames, 5] landmarks, which are NaN where no face was found."""
        labels = self._stack_frames(name)
        return (labels[0], labels[1]) if labels else None

    def _stack_frames(self, name: str) -> list[Floats]:
        frames = self._frames.get(name, {})
        return [np.array(column) for column in zip(*(frames[number] for number in sorted(frames)), strict=True)]

    def attach_to(self, item: Item) -> Item:
        """Return the item with its movements, and with these landmarks if it has none.

        Acted datasets confound looking down with sadness. So an unlabeled face that only looks down becomes neutral.
        """
        if not (labels := self._stack_frames(item.name)):
            return item
        motion, points, blendshapes = labels
        item = replace(item, motion=motion, blendshapes=blendshapes)
        # A clip's landmarks may belong to a copy with another crop, so only a photo's are used.
        if item.landmarks is None and len(points) == 1 and not np.isnan(points).any():
            item = replace(item, landmarks=points)
        first = dict(zip(MOTION, motion[0].tolist(), strict=True))
        is_at_rest = max(first[name] for name in ("smile", "frown", "mouth_open", "mouth_down")) < MAX_NEUTRAL_MOVEMENT
        if item.target is not None and not item.target.any() and is_at_rest and first["pitch"] < LOOKING_DOWN_PITCH:
            item = replace(item, target=encode_one_hot("neutral"))
        return item

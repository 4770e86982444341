"""Whole scenes, with and without people, and the faces in them."""

import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZipFile

import cv2
import numpy as np

from recognizer.arrays import Floats, Image
from recognizer.training.datasets.archives import ArchiveMember, list_archive
from recognizer.training.datasets.base import UNLABELED, Sample, Split, to_complex_points

MIN_CONFIDENT_SCORE = 0.7
"""Faces scored under this are ignored in training and evaluation."""
RESTRICTED_LICENSE = re.compile(r"\bN[CD]\b|NonCommercial|NoDerivs|ShareAlike")
ERASE_SCALE = 0.95
"""Half-axes of the ellipse that `erase_faces` fills, in box sizes."""


@dataclass(frozen=True, slots=True)
class SceneFace:
    box: tuple[float, float, float, float]
    score: float
    """The labeling model's confidence; 0 for a box that only a person drew."""
    landmarks: Floats | None = None
    masked: bool | None = None


@dataclass(frozen=True, slots=True)
class LabeledScene:
    name: str
    image: Image
    faces: list[SceneFace]


def is_scenes(path: Path) -> bool:
    return "labels.jsonl" in list_archive(path)


def read_scenes(path: Path, split: Split) -> Iterator[LabeledScene]:
    """Read a tenth of the photos for testing, a twentieth for validation, or the rest for training.

    Photos whose license may restrict commercial use are read only for testing.
    """
    with ZipFile(path) as archive:
        for row in map(json.loads, archive.read("labels.jsonl").splitlines()):
            hash_value = zlib.crc32(row["photo"].encode()) % 20
            if split != ("test" if hash_value % 10 == 0 else "validation" if hash_value == 1 else "train"):
                continue
            if split != "test" and RESTRICTED_LICENSE.search(row.get("licence", "")):
                continue
            faces = [
                SceneFace(f["box"], f["score"], to_complex_points(f["landmarks"])[0], f["masked"]) for f in row["faces"]
            ]
            faces += [SceneFace(drawn["box"], 0) for drawn in row.get("human_boxes", [])]
            yield LabeledScene(row["file"], ArchiveMember(archive, row["file"]).read_image(), faces)


def read_scene_faces(path: Path, split: Split) -> Iterator[Sample]:
    """Read the scenes' larger faces, which have no emotion label, for a teacher to label."""
    for scene in read_scenes(path, split):
        for face in scene.faces:
            if face.landmarks is not None and face.score >= 0.85 and face.box[2] >= 36:
                yield Sample(scene.name, "scenes", [scene.image], face.landmarks[None], UNLABELED, None)


def erase_faces(scene: LabeledScene) -> LabeledScene:
    """Return `scene` as a negative example: each head is replaced by a blurred, upside-down patch of the image."""
    height, width = scene.image.shape
    mask = np.zeros((height, width), np.uint8)
    for x, y, box_width, box_height in (face.box for face in scene.faces):
        center = round(x + box_width / 2), round(y + box_height / 2)
        cv2.ellipse(mask, center, (round(ERASE_SCALE * box_width), round(ERASE_SCALE * box_height)), 0, 0, 360, 255, -1)
    filler = cv2.blur(np.roll(scene.image[::-1], width // 3, 1), (7, 7))
    opacity = cv2.blur(mask, (7, 7)) / np.float32(255)
    return LabeledScene(scene.name, cv2.blendLinear(filler, scene.image, opacity, 1 - opacity), [])

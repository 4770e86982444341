"""Datasets, their undecoded items, and decoded samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from recognizer.arrays import Floats, Image
from recognizer.emotions import EMOTIONS, Emotion
from recognizer.models.output_layout import MOVEMENTS
from recognizer.sources import Frame, open_file
from recognizer.training.datasets.archives import ArchiveMember

Split = Literal["train", "validation", "test"]
"""Models learn from `train` and are chosen on `validation`. `test` is only ever reported on."""
MOTION = (*MOVEMENTS, "yaw", "pitch")
"""The columns of a face's motion: movements from 0 to 1, and the head's angles in degrees."""
UNLABELED = np.zeros(len(EMOTIONS), np.float32)


@dataclass(frozen=True, slots=True)
class Sample:
    """A labeled image or clip of one face."""

    name: str
    dataset: str
    frames: list[Image]
    """Grayscale images: one, or the frames of a clip."""
    landmarks: Floats
    """Complex [frames, 5], in pixels; NaN where unknown."""
    target: Floats
    """[7] probabilities to learn; all zero for a face with no label."""
    label: Emotion | None
    """The right answer; None where there is no single one, which leaves the sample out of scores."""
    is_tight_crop: bool = False
    """Whether the image is already a tight face crop."""
    motion: Floats | None = None
    """[frames, MOTION], with NaN where unknown."""
    blendshapes: Floats | None = None
    """[frames, BLENDSHAPES], with NaN where unknown."""
    times: Sequence[float] = (0.0,)
    """Each frame's timestamp in seconds."""


def encode_one_hot(emotion: Emotion) -> Floats:
    return np.array([name == emotion for name in EMOTIONS], np.float32)


def to_complex_points(pairs: object) -> Floats:
    """Turn x, y pairs into complex [frames, 5] landmarks."""
    return np.asarray(pairs, np.float32).reshape(-1, 10).view(np.complex64)


@dataclass(frozen=True, slots=True, eq=False)
class Item:
    """A labeled photo or clip of one face."""

    name: str
    split: Split
    label: Emotion | None
    """None where there is no single right answer, which leaves the item out of scores."""
    media: Path | ArchiveMember | Image | list[Frame]
    target: Floats | None = None
    """[7] probabilities to learn, where they say more than the label."""
    landmarks: Floats | None = None
    """Complex [frames, 5], where the dataset gives them."""
    is_tight_crop: bool | None = False
    """Whether it is a tight face crop; None where only the image can tell."""
    groups: Mapping[str, str] = field(default_factory=dict)
    """Attributes that metrics can be broken down by, such as `gender`."""
    motion: Floats | None = None
    """[frames, MOTION], where a file of motion labels names it."""
    blendshapes: Floats | None = None
    """[frames, BLENDSHAPES] from 0 to 1, from the same file. NaN where the labeler found no face."""

    def frames(self) -> Iterator[Frame]:
        """Decode it as `hci analyze` would, or raise `InputError`."""
        if isinstance(self.media, Path):
            with open_file(str(self.media)) as source:
                yield from source
        elif isinstance(self.media, ArchiveMember):
            yield Frame(self.media.read_image(), 0.0)
        elif isinstance(self.media, list):
            yield from self.media
        else:
            yield Frame(self.media, 0.0)


@dataclass(frozen=True, slots=True)
class Dataset:
    name: str
    """Such as `fer2013` or `scenes`; for emotion directories, their parent's name and a slash."""
    path: Path
    items: Sequence[Item] = ()
    """Empty for scenes and SEE, which have readers of their own."""
    notes: Sequence[str] = ()
    """What was skipped or assumed, a line each."""
    split_notes: Sequence[str] = ()
    """How it was split, and what may leak between the splits."""
    has_official_split: bool = True
    """False where the splits were assigned by hash."""


def describe_skipped(names: Sequence[object], reason: str) -> list[str]:
    """Return a one-line note on the skipped `names`, or no note if there are none."""
    more = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
    return [f"left out {names[0]}{more}: {reason}"] if names else []

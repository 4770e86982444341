"""DiffusionFER: generated faces, as a zip file of tight crops with a `labels.csv`."""

import zlib
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile
from zipfile import Path as ZipPath

from recognizer.emotions import EMOTIONS, parse_emotion
from recognizer.training.datasets.archives import ArchiveMember
from recognizer.training.datasets.base import Dataset, Item, Split, encode_one_hot
from recognizer.training.datasets.tables import find_header, read_rows

COLUMNS = "file", "emotion", "valence", "arousal"
VALIDATION_INTERVAL = 10
LABEL_SMOOTHING = 0.1
"""Some of the dataset's labels are doubtful."""


def is_diffusion_fer(path: Path) -> bool:
    with suppress(BadZipFile, OSError):
        return bool(find_header(ZipPath(path, "labels.csv"), COLUMNS))
    return False


def read_diffusion_fer(path: Path) -> Dataset:
    """Read a tenth for validation and the rest for training. Generated faces are not reported on."""
    archive, items = ZipFile(path), []
    for _, row in read_rows(ZipPath(archive, "labels.csv"), COLUMNS):
        name, label = row["file"].strip(), parse_emotion(row["emotion"])
        split: Split = "train" if zlib.crc32(name.encode()) % VALIDATION_INTERVAL else "validation"
        target = (1 - LABEL_SMOOTHING) * encode_one_hot(label) + LABEL_SMOOTHING / len(EMOTIONS)
        items.append(Item(name, split, label, ArchiveMember(archive, name), target, is_tight_crop=True))
    return Dataset("diffusionfer", path, items)

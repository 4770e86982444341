"""Pointing'04: calm people who look at marked directions."""

import re
from collections.abc import Sequence
from os.path import commonpath
from pathlib import Path, PurePath
from zipfile import ZipFile

from recognizer.training.datasets.archives import ArchiveMember, list_archive
from recognizer.training.datasets.base import Dataset, Item, Split

NAME = re.compile(r"personn?e?(\d\d)(\d)\d\d([+-]\d+)([+-]\d+)\.(?:jpg|png|webp)", re.IGNORECASE)
"""Person, series, image, tilt (upwards) and pan (towards the image's left)."""
LAST_TRAINING_PERSON, LAST_VALIDATION_PERSON = 7, 9


def is_pointing(path: Path) -> bool:
    """Recognize one of its images, or a zip file of them."""
    names = list_archive(path) if path.suffix.lower() == ".zip" else [path.name]
    return any(NAME.fullmatch(PurePath(name).name) for name in names)


def read_pointing(paths: Sequence[Path]) -> Dataset:
    images: dict[str, ArchiveMember | Path] = {}
    for path in paths:
        if path.suffix.lower() == ".zip":
            archive = ZipFile(path)
            images |= {name: ArchiveMember(archive, name) for name in archive.namelist()}
        else:
            images[f"{path.parent.name}/{path.name}"] = path
    items = []
    for name, media in images.items():
        if match := NAME.fullmatch(PurePath(name).name):
            person, series, tilt, pan = map(int, match.groups())
            split: Split = "test" if person > LAST_VALIDATION_PERSON else "validation"
            split = "train" if person <= LAST_TRAINING_PERSON else split
            groups = {"sitting": f"{person}.{series}", "tilt": f"{tilt:+}", "pan": f"{pan:+}"}
            items.append(Item(name, split, "neutral", media, groups=groups))
    return Dataset("pointing04", Path(commonpath(paths)), items)

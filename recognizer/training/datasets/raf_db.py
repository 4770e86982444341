"""RAF-DB as its makers give it: a list of labels, and each face both aligned and in its original photo."""

import re
from collections.abc import Sequence
from pathlib import Path

from recognizer.errors import InputError
from recognizer.sources import PHOTO_SUFFIXES
from recognizer.text import read_text
from recognizer.training.datasets.base import Dataset, Item, describe_skipped
from recognizer.training.datasets.image_directories import EMOTION_DIRECTORY_NAMES, NUMBERINGS
from recognizer.training.datasets.splits import assign_splits_by_hash, compute_fingerprint, remove_duplicates

NUMBERED = {number: EMOTION_DIRECTORY_NAMES[word] for number, word in enumerate(NUMBERINGS["RAF-DB"], 1)}
COMPOUND = range(8, 12)
"""Only the compound subset has these. Its list and its images are named as the basic subset's are."""
_FACE = r"((?:train|test)_\d+)(?:_aligned)?"


def is_raf_db_list(path: Path) -> bool:
    return bool(re.match(r"list_par?tition_label", path.name.lower()))


def is_raf_db_image(path: Path, listing: Path) -> bool:
    """Return whether an image belongs to the subset that a list is for."""
    return bool(
        re.fullmatch(_FACE, path.stem)
        and path.suffix.lower() in PHOTO_SUFFIXES
        and _get_subset_directory(listing) in path.parents
    )


def _get_subset_directory(listing: Path) -> Path:
    return listing.parent.parent if listing.parent.name.lower() == "emolabel" else listing.parent


def _read_label_numbers(listing: Path) -> dict[str, int]:
    numbers: dict[str, int] = {}
    for line, text in enumerate(read_text(listing).splitlines(), 1):
        if not text.strip():
            continue
        found = re.fullmatch(rf"{_FACE}\.\w+[\s,;]+(0?[1-9]|1[01])", text.strip())
        if not found:
            raise InputError(f"{listing}, line {line}: give an image and its label, such as train_00001.jpg 5")
        if numbers.setdefault(found[1], int(found[2])) != int(found[2]):
            raise InputError(f"{listing}, line {line}: {found[1]} has another label further up")
    return numbers


def read_raf_db(listing: Path, images: Sequence[Path]) -> Dataset:
    """Read the faces that a list names, aligned where they can be. A tenth of its training faces are for validation."""
    numbers, directory = _read_label_numbers(listing), _get_subset_directory(listing)
    if any(number in COMPOUND for number in numbers.values()):
        return Dataset("raf-db", directory, notes=[f"left out {listing}: compound emotions are not among the seven"])
    originals_first = sorted(images, key=lambda path: path.stem.endswith("_aligned"))
    by_face = {path.stem.removesuffix("_aligned"): path for path in originals_first}
    keys = {face: compute_fingerprint(by_face[face]) for face in numbers if face in by_face}
    if not keys:
        fix = "give a directory that holds both EmoLabel and Image, unpacked"
        return Dataset("raf-db", directory, notes=[f"none of the images in {listing} was found: {fix}"])
    hashed_splits, items = (
        assign_splits_by_hash((key for face, key in keys.items() if face.startswith("train")), test=False),
        [],
    )
    for face, key in keys.items():
        path, split = by_face[face], hashed_splits[key] if face.startswith("train") else "test"
        items.append(Item(path.name, split, NUMBERED[numbers[face]], path, is_tight_crop=path.stem != face or None))
    notes = describe_skipped([face for face in numbers if face not in by_face], "its image is missing")
    notes += describe_skipped([face for face in by_face if face not in numbers], f"it is not in {listing.name}")
    if whole := sum(not item.is_tight_crop for item in items):
        notes.append(f"{whole:,} faces have no aligned image: in their photos, a bystander may be read instead")
    items, copies = remove_duplicates(items, list(keys.values()))
    return Dataset("raf-db", directory, items, notes, copies)

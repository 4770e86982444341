"""FairFace: everyday faces with no expression label. Age, gender and race only show whether errors fall evenly."""

import zlib
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile
from zipfile import Path as InZip

from recognizer.training.datasets.archives import ArchiveMember
from recognizer.training.datasets.base import UNLABELED, Dataset, Item, Split
from recognizer.training.datasets.tables import find_header, read_rows

GROUPS = "race", "gender", "age"
VALIDATION_INTERVAL = 16


def is_fairface(path: Path) -> bool:
    """Recognize a zip file with FairFace's `labels.csv`, or such a table beside its images."""
    with suppress(BadZipFile, OSError):
        table = InZip(path, "labels.csv") if path.suffix.lower() == ".zip" else path
        return bool(find_header(table, ("file", *GROUPS)))
    return False


def _assign_split(name: str) -> Split:
    if not name.startswith("train"):
        return "test"
    return "train" if zlib.crc32(Path(name).stem.encode()) % VALIDATION_INTERVAL else "validation"


def read_fairface(path: Path) -> Dataset:
    """Read `train/` for training, less a sixteenth for validation, and `val/` for testing."""
    archive, items = ZipFile(path) if path.suffix.lower() == ".zip" else None, []
    for _, row in read_rows(InZip(archive, "labels.csv") if archive else path, ("file", *GROUPS)):
        name, groups = row["file"].strip(), {group: row[group].strip() or "unknown" for group in GROUPS}
        media = ArchiveMember(archive, name) if archive else path.parent / name
        items.append(Item(name, _assign_split(name), None, media, UNLABELED, is_tight_crop=True, groups=groups))
    return Dataset("fairface", path, items)

"""The Face Research Lab London Set: neutral and smiling portraits."""

import re
from collections.abc import Sequence
from os.path import commonpath
from pathlib import Path, PureWindowsPath

from recognizer.sources import PHOTO_SUFFIXES
from recognizer.training.datasets.base import Dataset, Item
from recognizer.training.datasets.landmarks import load_stored_landmarks
from recognizer.training.datasets.tables import describe_missing_header, find_header, read_rows

GROUPS = ("ethnicity", "gender", "age")
AGES = {25: "under 25", 30: "25 to 29", 1000: "30 and over"}


def is_london(path: Path) -> bool:
    return bool(re.fullmatch(r"\d{3}_(neutral|smiling)", path.stem)) and path.suffix.lower() in PHOTO_SUFFIXES


def _read_groups(path: Path) -> dict[str, dict[str, str]]:
    """Return each photo's ethnicity, gender and band of age, as far as the table gives them, by its lower-case stem."""
    groups = {}
    for _, row in read_rows(path, ["file"]):
        cells = {name: row.get(name, "").strip().lower() for name in ("file", *GROUPS)}
        age = re.fullmatch(r"(\d{1,3})([.,]\d*)?", cells["age"])
        cells["age"] = next(band for below, band in AGES.items() if int(age[1]) < below) if age else ""
        groups[PureWindowsPath(cells["file"]).stem] = {name: cells[name] or "unknown" for name in GROUPS}
    return groups


def _read_group_table(directory: Path, photos: Sequence[Path]) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Return the groups in a directory's `labels.csv`, and notes on whatever of the breakdown it cannot give."""
    table = next((path for path in sorted(directory.iterdir()) if path.name.lower() == "labels.csv"), None)
    if table is None:
        return {}, []
    if not (found := find_header(table, ["file"])):
        return {}, [f"there is no breakdown by group: {describe_missing_header(table, ['file', *GROUPS])}"]
    groups = _read_groups(table)
    notes = [f"{table.name} has no column {name}, so that is unknown" for name in GROUPS if name not in found.columns]
    if unlisted := [photo.name for photo in photos if photo.stem.lower() not in groups]:
        notes.append(
            f"{table.name} lacks {len(unlisted)} of the photos, such as {unlisted[0]}, so they are in no group"
        )
    return groups, notes


def read_london(paths: Sequence[Path]) -> Dataset:
    """Read odd-numbered subjects for training and even-numbered ones for testing."""
    directory = Path(commonpath([path.parent for path in paths]))
    stored, (groups, notes) = load_stored_landmarks([directory]), _read_group_table(directory, paths)
    items = [
        Item(
            path.stem,
            "train" if int(path.stem[:3]) % 2 else "test",
            "happy" if path.stem.endswith("smiling") else "neutral",
            path,
            landmarks=stored(path),
            groups=groups.get(path.stem.lower(), {}),
        )
        for path in paths
    ]
    return Dataset("london", directory, items, notes)

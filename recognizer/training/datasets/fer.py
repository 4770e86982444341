"""FER2013, as its CSV files or as arrays, with the FER+ votes where they are at hand."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np

from recognizer.arrays import Floats, Image
from recognizer.emotions import EMOTIONS, Emotion, parse_emotion
from recognizer.errors import InputError
from recognizer.training.datasets.archives import list_archive
from recognizer.training.datasets.base import Dataset, Item, Split, describe_skipped, to_complex_points
from recognizer.training.datasets.splits import (
    assign_splits_by_hash,
    compute_digest,
    parse_split_name,
    remove_duplicates,
)
from recognizer.training.datasets.tables import describe_missing_header, find_header, read_rows

SIDE = 48
NUMBERED: dict[str, Emotion] = dict(
    zip("0123456", ("angry", "disgust", "fear", "happy", "sad", "surprise", "neutral"), strict=True)
)
CONTEMPT = ("7", "contempt")
"""Tables of other datasets in this form, such as CK+'s, have it."""
COLUMNS = ("emotion", "pixels")
VOTES = ("neutral", "happiness", "surprise", "sadness", "anger", "disgust", "fear", "contempt", "unknown", "nf")
VOTE_COLUMNS = [4, 5, 6, 1, 0, 3, 2]
"""Index of each of `EMOTIONS` among the ten columns of votes."""
FIRST_TEST_ROW = 28_709
VALIDATION_INTERVAL = 20

type VoteResult = tuple[Emotion | None, Floats | None]


def _resolve_votes(votes: Floats) -> list[VoteResult]:
    """Return each face's label if one emotion wins, and its target if one wins or the seven have five votes."""
    ours, max_votes = votes[:, VOTE_COLUMNS].astype(np.float32), votes.max(1)
    single = ((votes == max_votes[:, None]).sum(1) == 1) & (ours.max(1) == max_votes)
    targets, usable = ours / np.maximum(ours.sum(1, keepdims=True), 1), single | (ours.sum(1) >= 5)
    read_rows = zip(ours.argmax(1).tolist(), single.tolist(), usable.tolist(), targets, strict=True)
    return [(EMOTIONS[best] if won else None, target if learned else None) for best, won, learned, target in read_rows]


def _assign_split(usage: Split, row: int) -> Split:
    return "validation" if usage == "train" and row % VALIDATION_INTERVAL == 0 else usage


def is_fer_arrays(path: Path) -> bool:
    return {"images.npy", "votes.npy", "row.npy"} <= {*list_archive(path)}


def read_fer_arrays(paths: Sequence[Path]) -> Dataset:
    """Read `.npz` files of `images`, `votes`, `row` and perhaps `landmarks`."""
    items = []
    for path in paths:
        with np.load(path) as file:
            numbers, images, vote_results = file["row"].tolist(), file["images"], _resolve_votes(file["votes"])
            points = to_complex_points(file["landmarks"])[:, None] if "landmarks" in file else [None] * len(numbers)
        for_testing = parse_split_name(path.stem) == "test"
        for row, image, (label, target), landmarks in zip(numbers, images, vote_results, points, strict=True):
            if target is not None:
                split = _assign_split("test" if for_testing or row >= FIRST_TEST_ROW else "train", row)
                items.append(Item(str(row), split, label, image, target, landmarks, is_tight_crop=True))
    return Dataset("fer2013", paths[0].parent, items)


def is_fer_table(path: Path) -> bool:
    return bool(find_header(path, COLUMNS))


def is_fer_votes(path: Path) -> bool:
    return bool(find_header(path, VOTES))


def _parse_pixels(text: str) -> Image:
    with suppress(ValueError, DeprecationWarning):
        values = np.fromstring(text, np.int32, sep=" ")
        if values.size == SIDE**2 and not (values >> 8).any():
            return values.astype(np.uint8).reshape(SIDE, SIDE)
    raise InputError(f"pixels must be {SIDE**2:,} numbers from 0 to 255")


@lru_cache(1)
def _read_table(path: Path, _modified_ns: int) -> list[tuple[Emotion | None, Image, str]]:
    """Return each row's label (None for contempt), image and usage. The last table is cached."""
    table, used = [], set()
    for line, row in read_rows(path, COLUMNS):
        try:
            emotion, usage = row["emotion"].strip().removesuffix(".0"), row.get("usage", "").strip()
            if usage and not parse_split_name(usage):
                raise InputError(f"unknown usage {usage!r}: use Training, PublicTest or PrivateTest")
            label = None if emotion.lower() in CONTEMPT else NUMBERED.get(emotion) or parse_emotion(emotion)
            table.append((label, _parse_pixels(row["pixels"]), usage))
            used.add(emotion)
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    if "7" in used and "0" not in used:
        raise InputError(f"{path} numbers its emotions from 1 to 7, on which datasets differ: write their names")
    return table


def _read_votes(path: Path) -> list[VoteResult]:
    counts = []
    for line, row in read_rows(path, VOTES):
        if not all(row[name].strip().isdecimal() for name in VOTES):
            raise InputError(f"{path}, line {line}: the ten votes must be whole numbers")
        counts.append([float(row[name]) for name in VOTES])
    return _resolve_votes(np.reshape(counts, (-1, len(VOTES))))


def read_fer_tables(paths: Sequence[Path]) -> Dataset:
    """Read one directory's tables. An image counts in the largest table that has it; votes beside them are used."""
    votes = next(filter(is_fer_votes, sorted(paths[0].parent.glob("*.[cC][sS][vV]"))), None)
    if not votes and (usual := paths[0].with_name("fer2013new.csv")).exists():
        raise InputError(describe_missing_header(usual, VOTES))
    vote_results, voted = _read_votes(votes) if votes else [], False
    items, digests, notes, split_notes = list[Item](), list[bytes](), [], []
    own_split = True
    for path in sorted(paths, key=lambda path: -path.stat().st_size):
        table, earlier = _read_table(path.resolve(), path.stat().st_mtime_ns), set(digests)
        keys = [compute_digest(image.tobytes()) for _, image, _ in table]
        usages = {usage: parse_split_name(usage or path.stem) for usage in {row[2] for row in table}}
        hashed_splits = assign_splits_by_hash(key for key, row in zip(keys, table, strict=True) if not usages[row[2]])
        has_votes, before, repeated = len(vote_results) == len(table), len(items), []
        for row, ((given, image, usage), key) in enumerate(zip(table, keys, strict=True)):
            label, target = vote_results[row] if has_votes else (given, None)
            if key in earlier:
                repeated.append(f"row {row + 1} of {path.name}")
            elif label or target is not None:
                split = _assign_split(named, row) if (named := usages[usage]) else hashed_splits[key]
                name, groups = f"row {row + 1} of {path.name}", {"usage": usage} if usage else {}
                items.append(Item(name, split, label, image, target, is_tight_crop=True, groups=groups))
                digests.append(key)
        voted |= has_votes
        contempt = [f"row {row} of {path.name}" for row, cells in enumerate(table, 1) if not (cells[0] or has_votes)]
        notes += describe_skipped(
            contempt, "contempt, taken to be 7 after FER2013's 0 to 6, is not one of the seven emotions"
        )
        notes += describe_skipped(repeated, "another table has the same image")
        if len(items) > before and not has_votes:
            notes.append(f"{path.name} has no fer2013new.csv beside it, so its own labels count, not the FER+ votes")
        if len(items) > before and hashed_splits:
            own_split = False
            split_notes.append(f"{path.name} gives no Usage: it is split by image, so a person may be on both sides")
    if votes and not voted:
        sizes = f"{votes} has {len(vote_results):,} rows, which no table beside it has"
        raise InputError(f"{sizes}: votes go by position, so give both whole, or move the votes away")
    kept, copies = remove_duplicates(items, digests)
    return Dataset("fer2013", paths[0].parent, kept, notes, split_notes + copies, own_split)

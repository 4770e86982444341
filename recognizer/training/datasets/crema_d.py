"""CREMA-D: clips of actors who speak with an emotion, with the votes of people who watched them without sound."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from recognizer.arrays import Floats
from recognizer.emotions import EMOTIONS, Emotion
from recognizer.errors import InputError
from recognizer.sources import VIDEO_SUFFIXES
from recognizer.training.datasets.base import Dataset, Item, Split, describe_skipped, encode_one_hot
from recognizer.training.datasets.tables import find_header, read_rows

LABELS: dict[str, Emotion] = {
    "ANG": "angry",
    "DIS": "disgust",
    "FEA": "fear",
    "HAP": "happy",
    "NEU": "neutral",
    "SAD": "sad",
}
NAME_PATTERN = re.compile(rf"(?P<actor>1\d{{3}})_[A-Z]{{3}}_(?P<emotion>{'|'.join(LABELS)})_(?:LO|MD|HI|XX?)")
FIRST_VALIDATION_ACTOR, FIRST_TEST_ACTOR = 1067, 1079
VOTE_WEIGHT = 0.4
"""Weight of the viewers' votes in a clip's training target. The rest goes to the intended emotion."""
VISUAL_ROW_PREFIX = "2"
"""First digit of the row ids in the original `tabulatedVotes.csv` that rate the silent video."""


def is_crema_d(path: Path) -> bool:
    return bool(NAME_PATTERN.fullmatch(path.stem)) and path.suffix.lower() in VIDEO_SUFFIXES


def _read_tables(directory: Path, name: str, columns: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield the location and cells of each row of the table `name`, in `directory` or its parent."""
    for path in (directory / name, directory.parent / name):
        if find_header(path, columns):
            yield from ((f"{path}, line {line}", row) for line, row in read_rows(path, columns))
            return


def _read_votes(directory: Path) -> dict[str, Floats]:
    """Return each clip's [7] vote fractions by file stem, from `votes.csv` or the original's table."""
    names, initials = list(LABELS.values()), [emotion[0] for emotion in LABELS.values()]
    original = _read_tables(directory, "processedResults/tabulatedVotes.csv", ["filename", *initials])
    tables = [
        (location, row["file"], [row[name] for name in names])
        for location, row in _read_tables(directory, "votes.csv", ["file", *names])
    ]
    tables += [
        (location, row["filename"], [row[initial] for initial in initials])
        for location, row in original
        if next(iter(row.values())).startswith(VISUAL_ROW_PREFIX)
    ]
    votes = {}
    for location, file_name, cells in tables:
        if not all(cell.strip().isdecimal() for cell in cells):
            raise InputError(f"{location}: vote counts are {cells}, expected non-negative integers")
        counts = dict(zip(names, map(int, cells), strict=True))
        if total := sum(counts.values()):
            votes[Path(file_name.strip()).stem] = np.array(
                [counts.get(name, 0) / total for name in EMOTIONS], np.float32
            )
    return votes


def _read_actor_groups(directory: Path) -> dict[str, dict[str, str]]:
    """Return each actor's sex and race, which are used only to break metrics down."""
    return {
        row[id_column].strip(): {"sex": row["sex"].strip().lower(), "race": row["race"].strip().lower()}
        for name, id_column in (("actors.csv", "actor"), ("VideoDemographics.csv", "actorid"))
        for _, row in _read_tables(directory, name, [id_column, "sex", "race"])
    }


def read_crema_d(paths: Sequence[Path]) -> Dataset:
    """Read each clip once, split by actor. Among copies, the one in the directory with the most clips is used."""
    clip_counts = Counter(path.parent for path in paths)
    directory = clip_counts.most_common(1)[0][0]
    votes, actor_groups = _read_votes(directory), _read_actor_groups(directory)
    items: dict[str, Item] = {}
    duplicates = []
    for path in sorted(paths, key=lambda path: (path.stem, -clip_counts[path.parent])):
        match = NAME_PATTERN.fullmatch(path.stem)
        assert match is not None
        if path.stem in items:
            duplicates.append(path.name)
            continue
        actor, label = match["actor"], LABELS[match["emotion"]]
        split: Split = "validation" if int(actor) >= FIRST_VALIDATION_ACTOR else "train"
        split = "test" if int(actor) >= FIRST_TEST_ACTOR else split
        intended = encode_one_hot(label)
        target = intended + VOTE_WEIGHT * (votes.get(path.stem, intended) - intended)
        items[path.stem] = Item(
            path.stem, split, label, path, target, groups={"actor": actor} | actor_groups.get(actor, {})
        )
    return Dataset("crema_d", directory, list(items.values()), describe_skipped(duplicates, "a copy of another clip"))

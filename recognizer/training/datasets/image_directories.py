"""One directory of photos or clips per emotion."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from recognizer.emotions import SPELLINGS, Emotion
from recognizer.errors import InputError
from recognizer.sources import MEDIA_SUFFIXES
from recognizer.training.datasets.base import Dataset, describe_skipped
from recognizer.training.datasets.splits import (
    CK_PLUS,
    RAVDESS,
    LabeledFile,
    compute_fingerprint,
    identify_person,
    parse_split_name,
    split_files,
)

_ABBREVIATIONS: dict[Emotion, str] = {
    "angry": "an ang",
    "disgust": "di dis",
    "fear": "fe fea",
    "happy": "ha hap smile smiling",
    "neutral": "ne neu",
    "sad": "sa",
    "surprise": "su sur suprise suprised",
}
EMOTION_DIRECTORY_NAMES = SPELLINGS | {
    word: emotion for emotion, words in _ABBREVIATIONS.items() for word in words.split()
}
NUMBERINGS = {
    "RAF-DB": ("surprise", "fear", "disgust", "happy", "sad", "angry", "neutral"),
    "CK+": ("angry", "contempt", "disgust", "fear", "happy", "sad", "surprise"),
}
"""What the directories 1 to 7 stand for."""

type DirectoryParts = tuple[str, ...]
"""The names that lead to a directory, from that of the dataset's own."""


def _map_directory_labels(
    directories: Mapping[DirectoryParts, list[Path]], notes: list[str]
) -> dict[DirectoryParts, Emotion]:
    """Return the emotion of each directory that is named for one, or if none is, numbered for one."""
    every = {directory[:depth] for directory in directories for depth in range(1, len(directory) + 1)}
    words = {directory: re.sub(r"[\W\d_]", "", directory[-1].lower()) for directory in every}
    if named := {
        directory: EMOTION_DIRECTORY_NAMES[word] for directory, word in words.items() if word in EMOTION_DIRECTORY_NAMES
    }:
        return named
    numbers = {
        directory: int(directory[-1])
        for directory in every
        if len(directory) > 1 and re.fullmatch(r"0?\d", directory[-1])
    }
    paths = [
        path
        for directory in numbers
        for path in directories.get(directory, ())
        if path.suffix.lower() in MEDIA_SUFFIXES
    ]
    if not paths or all(re.match(RAVDESS, path.name) for path in paths):
        return {}
    used, rafdb = set(numbers.values()), all(re.match(r"(train|test)_\d{4}", path.name) for path in paths)
    if not (used == set(range(1, 8)) or (rafdb and used < set(range(1, 8)))):
        listed = ", ".join(map(str, sorted(used)))
        raise InputError(f"datasets differ on what the directories {listed} stand for: name each for its emotion")
    source = "CK+" if re.match(CK_PLUS, paths[0].name) else "RAF-DB"
    order = dict(enumerate(NUMBERINGS[source], 1))
    notes.append(
        f"took the directories' numbers as {source}'s: {', '.join(f'{n} {word}' for n, word in order.items())}"
    )
    return {
        directory: EMOTION_DIRECTORY_NAMES[order[number]]
        for directory, number in numbers.items()
        if order[number] in EMOTION_DIRECTORY_NAMES
    }


def read_image_directories(root: Path, paths: Sequence[Path]) -> tuple[Dataset | None, list[Path]]:
    """Return the dataset that emotion directories under `root` make, if any, and the files that are no part of it."""
    directories, notes, top = defaultdict(list), list[str](), root.resolve().name
    for path in paths:
        directories[(top, *path.parts[len(root.parts) : -1])].append(path)
    labels = _map_directory_labels(directories, notes)
    owning_splits = {directory[:-1] for directory in labels}
    files, others, unused = [], [], defaultdict[str, list[Path]](list)
    for directory, inside in directories.items():
        depth = next((depth for depth in range(len(directory), 0, -1) if directory[:depth] in labels), 0)
        if not depth:
            beside = next(
                (directory[:n] for n in range(len(directory), 1, -1) if directory[: n - 1] in owning_splits), None
            )
            if beside and len(directory) == len(beside):
                unused[f"{beside[-1]!r} is not one of the seven emotions"] += [
                    path.relative_to(root) for path in inside
                ]
            else:
                others += inside
            continue
        split = next(filter(None, map(parse_split_name, reversed(directory))), None)
        for path in inside:
            name = "/".join((*directory[1:], path.name))
            try:
                if path.suffix.lower() not in MEDIA_SUFFIXES:
                    raise OSError(0, "not a photo or a clip")
                person = identify_person(path.name, directory[1 : depth - 1], directory[depth:])
                files.append(
                    LabeledFile(path, name, labels[directory[:depth]], split, person, compute_fingerprint(path))
                )
            except OSError as error:
                unused[str(error.strerror).lower()].append(Path(name))
    if not files:
        return None, list(paths)
    notes += [note for reason, names in unused.items() for note in describe_skipped(names, reason)]
    if any(file.person and file.person.startswith("actor ") for file in files):
        notes.append("these are RAVDESS's names, and the shipped weights learned from its actors 1 to 14")
    items, split_notes = split_files(files)
    return Dataset(f"{top}/", root, items, notes, split_notes, any(file.split for file in files)), others

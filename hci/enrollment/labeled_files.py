"""Finding the clips and photos in a directory, and labeling them by their paths."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

from hci.analysis.inputs import expand_input_path
from recognizer.custom_cues.cue_file import MAX_CUE_COUNT
from recognizer.custom_cues.fitting import NEUTRAL
from recognizer.emotions import EMOTIONS, Emotion
from recognizer.errors import InputError
from recognizer.profiles.fitting import describe_missing_emotions
from recognizer.training.datasets.image_directories import EMOTION_DIRECTORY_NAMES
from recognizer.training.datasets.ravdess import LABELS, is_ravdess
from recognizer.training.datasets.splits import identify_person
from recognizer.vocabulary import BUILT_IN, parse_name

MAX_FILE_COUNT = 1000


def parse_emotion_label(path: Path) -> Emotion | None:
    """Return the emotion named by the innermost directory of a relative path that names one, or else by its stem."""
    for name in [*reversed(path.parent.parts), path.stem]:
        words = map(str.lower, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
        emotions = {EMOTION_DIRECTORY_NAMES[w] for w in words if w in EMOTION_DIRECTORY_NAMES and len(w) > 2}
        if len(emotions) > 1:
            raise InputError(f"{path} names {' and '.join(sorted(emotions))}: rename it for the one that it shows")
        if emotions:
            return emotions.pop()
    return LABELS.get(int(path.stem.split("-")[2])) if is_ravdess(path) else None


def find_emotion_files(
    directory: Path, warn: Callable[[str], None], requested: Collection[Emotion] = ()
) -> dict[Path, Emotion]:
    """Return the emotion of each of one person's files. A non-empty `requested` selects and requires those emotions."""
    labels = _label_files(directory, parse_emotion_label, warn)
    files = {path: label for path, label in labels.items() if label and label in (requested or EMOTIONS)}
    if len(actors := {path.stem[-2:] for path in files if is_ravdess(path)}) > 1:
        raise InputError(
            f"{directory} holds {len(actors)} actors, but a profile is for one: give one actor's directory"
        )
    _check_file_count(directory, files)
    found = set(files.values())
    if missing := ", ".join(name for name in requested if name not in found) or describe_missing_emotions(found):
        fix = "Name a subdirectory or file for each, as in happy/1.mp4"
        raise InputError(f"{directory} has nothing for {missing}. {fix}")
    _warn_of_unlabeled(labels, "not named for one of the seven emotions", warn)
    return files


def parse_cue_names(words: Iterable[str]) -> list[str]:
    """Return the distinct cue names in `words`, but `neutral`. Raise `InputError` for an invalid or built-in one."""
    names = [
        name for name in dict.fromkeys(parse_name("cue", word) for word in words if word.strip()) if name != NEUTRAL
    ]
    if not 1 <= len(names) <= MAX_CUE_COUNT:
        raise InputError(f"{len(names)} cues are named besides neutral, but a cue file holds 1 to {MAX_CUE_COUNT}")
    if taken := [name for name in names if name in BUILT_IN.cues or name in BUILT_IN.gestures]:
        raise InputError(f"{taken[0]} is a built-in cue or gesture: choose another name, such as my_{taken[0]}")
    return names


def find_cue_files(
    directory: Path, warn: Callable[[str], None], requested: Sequence[str] = ()
) -> tuple[list[str], dict[Path, tuple[str, str | None]]]:
    """Return the cue names, and each file's label and person. A label is the name of a subdirectory of `directory`."""
    subdirectories = _label_files(directory, lambda path: path.parts[0] if path.parts[1:] else None, warn)
    labels = {path: parse_name("cue", name) for path, name in subdirectories.items() if name}
    if missing := [label for label in (NEUTRAL, *requested) if label not in labels.values()]:
        fix = "give it a subdirectory of clips or photos for each cue, and neutral/ for a face that shows none"
        raise InputError(f"{directory} has nothing in {missing[0]}/: {fix}")
    names = list(requested) or parse_cue_names(labels.values())
    files = {
        path: (label, identify_person(path.name, (), path.relative_to(directory).parts[1:-1]))
        for path, label in labels.items()
        if label in (NEUTRAL, *names)
    }
    _check_file_count(directory, files)
    _warn_of_unlabeled(subdirectories, "not in a cue's subdirectory", warn)
    return names, files


def _label_files[Label](
    directory: Path, parse_label: Callable[[Path], Label], warn: Callable[[str], None]
) -> dict[Path, Label]:
    paths = map(Path, expand_input_path(str(directory), warn))
    return {path: parse_label(path.relative_to(directory)) for path in paths}


def _check_file_count(directory: Path, files: Collection[Path]) -> None:
    if len(files) > MAX_FILE_COUNT:
        raise InputError(f"{directory} holds {len(files):,} examples, but the limit is {MAX_FILE_COUNT:,}: choose some")


def _warn_of_unlabeled[Label](labels: dict[Path, Label], reason: str, warn: Callable[[str], None]) -> None:
    if unlabeled := [path for path, label in labels.items() if not label]:
        suffix = f" and {len(unlabeled) - 1} more" if unlabeled[1:] else ""
        warn(f"skipped {unlabeled[0]}{suffix}: {reason}")

"""RAVDESS: clips of actors who speak with an emotion."""

import re
from collections import defaultdict
from collections.abc import Sequence
from os.path import commonpath
from pathlib import Path

from recognizer.emotions import Emotion
from recognizer.sources import VIDEO_SUFFIXES
from recognizer.training.datasets.base import Dataset, Item, Split, describe_skipped, encode_one_hot
from recognizer.training.datasets.landmarks import load_stored_landmarks

NAME = re.compile(r"0[123]-0[12]-0[1-8](-0[12]){3}-\d\d")
"""Modality, speech or song, emotion, intensity, sentence, repetition and actor."""
LABELS: dict[int, Emotion] = {1: "neutral", 3: "happy", 4: "sad", 5: "angry", 6: "fear", 7: "disgust", 8: "surprise"}
CALM = 0.85 * encode_one_hot("neutral") + 0.15 * encode_one_hot("happy")
LAST_TRAINING_ACTOR, LAST_VALIDATION_ACTOR = 12, 14


def is_ravdess(path: Path) -> bool:
    return bool(NAME.fullmatch(path.stem))


def read_ravdess(paths: Sequence[Path]) -> Dataset:
    """Read each spoken take once. Calm is learned as nearly neutral, and left out of scores."""
    stored = load_stored_landmarks(directory for path in paths for directory in (path.parent, path.parent.parent))
    items_by_take: dict[str, Item] = {}
    unused = defaultdict(list)
    for path in sorted(paths, key=lambda path: (path.stem[-2:], path.stem)):
        modality, channel, emotion, *_, actor = map(int, path.stem.split("-"))
        if modality == 3 or path.suffix.lower() not in VIDEO_SUFFIXES:
            unused["not a video"].append(path.name)
        elif channel == 2:
            unused["song, not speech"].append(path.name)
        elif (take := path.stem[3:]) in items_by_take:
            unused["the same take as another file"].append(path.name)
        else:
            split: Split = "test" if actor > LAST_VALIDATION_ACTOR else "validation"
            split = "train" if actor <= LAST_TRAINING_ACTOR else split
            label = LABELS.get(emotion)
            landmarks, groups = stored(path), {"actor": str(actor)}
            items_by_take[take] = Item(path.stem, split, label, path, None if label else CALM, landmarks, groups=groups)
    notes = [note for reason, names in unused.items() for note in describe_skipped(names, reason)]
    return Dataset("ravdess", Path(commonpath([path.parent for path in paths])), list(items_by_take.values()), notes)

"""CK+ as its makers give it: sequences from a calm face to an expression, and a label file for some of them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from os.path import commonpath
from pathlib import Path

from recognizer.emotions import Emotion
from recognizer.errors import InputError
from recognizer.sources import PHOTO_SUFFIXES
from recognizer.text import read_text
from recognizer.training.datasets.base import Dataset, describe_skipped
from recognizer.training.datasets.image_directories import EMOTION_DIRECTORY_NAMES, NUMBERINGS
from recognizer.training.datasets.splits import CK_PLUS, LabeledFile, compute_fingerprint, split_files

NUMBERED: dict[float, str] = dict(enumerate(("neutral", *NUMBERINGS["CK+"])))
PEAK_FRAMES = 3
"""As in most papers, this many frames at the end of a sequence show its emotion, and its first is neutral."""
_NAME = re.compile(rf"{CK_PLUS}_\d{{8}}(?P<label>_emotion)?")


def is_ck_plus(path: Path) -> bool:
    """Recognize a frame, such as `S005_001_00000011.png`, or a label file, such as `S005_001_00000011_emotion.txt`."""
    found = _NAME.fullmatch(path.stem)
    return bool(found and path.suffix.lower() in ([".txt"] if found["label"] else PHOTO_SUFFIXES))


def _read_label(path: Path) -> Emotion | None:
    """Return the emotion in a label file, or None for contempt."""
    with suppress(ValueError, KeyError):
        return EMOTION_DIRECTORY_NAMES.get(NUMBERED[float(read_text(path))])
    raise InputError(f"{path} must hold one of CK+'s numbers, from 0 to 7")


def read_ck_plus(paths: Sequence[Path]) -> Dataset:
    """Read each labeled sequence's first and last frames. CK+ has no split, so the people are split by hash."""
    frames, labels = defaultdict[str, dict[str, Path]](dict), dict[str, Path]()
    for path in paths:
        sequence = path.stem.removesuffix("_emotion").rpartition("_")[0]
        if path.stem.endswith("_emotion"):
            labels[sequence] = path
        else:
            frames[sequence].setdefault(path.stem, path)
    files, contempt, truncated = [], [], []
    for sequence, path in sorted(labels.items()):
        peak = path.stem.removesuffix("_emotion")
        if not (label := _read_label(path)):
            contempt.append(sequence)
        elif peak not in frames[sequence]:
            truncated.append(sequence)
        else:
            last = int(peak.rpartition("_")[2])
            chosen: dict[int, Emotion] = {1: "neutral"}
            chosen |= dict.fromkeys(range(max(last - PEAK_FRAMES, last // 2) + 1, last + 1), label)
            for number, emotion in chosen.items():
                if frame := frames[sequence].get(f"{sequence}_{number:08d}"):
                    files.append(
                        LabeledFile(frame, frame.name, emotion, None, sequence[:4], compute_fingerprint(frame))
                    )
    notes = describe_skipped(sorted(frames.keys() - labels.keys()), "no label file gives the sequence an emotion")
    notes += describe_skipped(contempt, "contempt is not one of the seven emotions")
    notes += describe_skipped(truncated, "the frame that its label file names is missing")
    if not files:
        notes = ["nothing of CK+ was read: give a directory that holds both cohn-kanade-images and Emotion, unpacked"]
    items, split_notes = split_files(files)
    return Dataset("ck+", Path(commonpath([path.parent for path in paths])), items, notes, split_notes, False)

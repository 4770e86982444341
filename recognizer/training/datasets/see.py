"""SEE, the recordings of one eye on which SEEN was published, and the published protocol. None of this needs torch."""

import json
import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from recognizer.arrays import Image
from recognizer.emotions import EMOTIONS, Emotion, parse_emotion
from recognizer.errors import InputError
from recognizer.seen.model import resize_bilinear
from recognizer.text import escape_control_characters
from recognizer.training.datasets.base import describe_skipped

if TYPE_CHECKING:
    from recognizer.seen.model import SeenModel

INDEXES = "emotion.json", "emotion_new_adjust2.json"
LIGHTINGS = {"normal": "normal", "overexposed": "overexposed", "low": "low", "hdr": "HDR"}
WINDOWS_PER_SEQUENCE = 20
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SeeSequence:
    """One sequence: a directory of intensity frames, and one of as many event frames."""

    name: str
    label: Emotion
    frames: Path
    events: Path
    numbers: range

    @property
    def lighting(self) -> str:
        fields = self.name.lower().split("_")[5:]
        return next((LIGHTINGS[field] for field in fields if field in LIGHTINGS), "unknown")

    def read_image(self, directory: Path, index: int, size: int) -> Image:
        """Return an image from `frames` or `events`, by its index in the sequence, resized as `SeenModel` would."""
        path = directory / f"{self.numbers[index]:05d}.jpg"
        if not path.is_file():
            raise InputError(f"{path} is missing, though the index lists it")
        encoded = np.fromfile(path, np.uint8)
        if not encoded.size or (image := cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)) is None:
            raise InputError(f"{path} is damaged")
        return resize_bilinear(image, size)


def _find_index(path: Path) -> Path | None:
    return next((path / name for name in INDEXES if (path / name).is_file()), None)


def is_see(path: Path) -> bool:
    return _find_index(path) is not None


def read_see(path: Path, subset: Literal["training", "testing"]) -> list[SeeSequence]:
    """List a subset's sequences. As in the authors' loader, one that has no directory is left out; that is logged."""
    if (index := _find_index(path)) is None:
        raise InputError(f"{path} has no {' or '.join(INDEXES)}")
    frames, events = _find_sequence_directories(path, "frame"), _find_sequence_directories(path, "event", "event_30")
    sequences, missing = [], []
    for name, label, numbers in _read_entries(index, subset):
        if not numbers:
            raise InputError(f"{index} gives {name} an empty segment")
        if name in frames and name in events:
            sequences.append(SeeSequence(name, label, frames[name], events[name], numbers))
        else:
            missing.append(name)
    if missing and not sequences:
        raise InputError(
            f"{index} lists {missing[0]}, but no {subset} sequence has a directory under both frame and event"
        )
    if not sequences:
        raise InputError(f"{index} lists no {subset} sequence")
    for note in describe_skipped(missing, "it has no directory under frame, or none under event"):
        _log.warning(escape_control_characters(f"see: {note}"))
    return sequences


def _find_sequence_directories(path: Path, *names: str) -> dict[str, Path]:
    """Find sequences by name, however their label's directory is spelt."""
    return {directory.name: directory for name in reversed(names) for directory in (path / name).glob("*/*")}


def _read_entries(index: Path, subset: str) -> list[tuple[str, Emotion, range]]:
    try:
        database = json.loads(index.read_bytes())["database"]
        notes = {name: entry["annotations"] for name, entry in database.items() if entry["subset"] == subset}
        return [(name, parse_emotion(notes[name]["label"]), range(*notes[name]["segment"])) for name in sorted(notes)]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{index} is not in SEE's format: {cause}") from None


def sample_windows(lengths: NDArray[Any], draws: NDArray[Any], steps: int, skip: int) -> NDArray[Any]:
    """Return [N, steps] frame indices in sequences of these lengths, for [N] random numbers from 0 to below 1.

    A sequence that is shorter than the window repeats from its start.
    """
    offsets = np.arange(steps) * (skip + 1)
    starts = (draws * np.maximum(lengths - offsets[-1], 1)).astype(np.int64)
    indices: NDArray[Any] = (starts[:, None] + offsets) % lengths[:, None]
    return indices


def evaluate_see(path: Path, model: SeenModel, seed: int = 0) -> dict[str, float]:
    """Score 20 random windows of each testing sequence.

    Return fractions from 0 to 1: `WAR` (accuracy), `UAR` (mean recall), `angry recall` and so on, and each lighting's
    `normal WAR`, `normal UAR` and so on. An emotion or a lighting with no sequence is left out.
    """
    sequences, random = read_see(path, "testing"), np.random.default_rng(seed)
    accuracy = {
        sequence: _compute_accuracy(sequence, model, random.random(WINDOWS_PER_SEQUENCE)) for sequence in sequences
    }

    def compute_recalls(group: list[SeeSequence]) -> dict[str, float]:
        accuracies = {emotion: [accuracy[r] for r in group if r.label == emotion] for emotion in EMOTIONS}
        return {f"{emotion} recall": float(np.mean(values)) for emotion, values in accuracies.items() if values}

    def compute_averages(group: list[SeeSequence], prefix: str = "") -> dict[str, float]:
        parts = {"WAR": [accuracy[sequence] for sequence in group], "UAR": list(compute_recalls(group).values())}
        return {prefix + name: float(np.mean(values)) for name, values in parts.items() if values}

    metrics = compute_averages(sequences) | compute_recalls(sequences)
    for lighting in (*LIGHTINGS.values(), "unknown"):
        metrics |= compute_averages(
            [sequence for sequence in sequences if sequence.lighting == lighting], f"{lighting} "
        )
    return metrics


def _compute_accuracy(sequence: SeeSequence, model: SeenModel, draws: NDArray[Any]) -> float:
    image = cache(sequence.read_image)

    @cache
    def is_correct(*indices: int) -> bool:
        frames = np.array([image(sequence.frames, index, model.size) for index in (indices[0], indices[-1])])
        events = np.array([image(sequence.events, index, model.size) for index in indices])
        return EMOTIONS[model.logits(frames, events).argmax()] == sequence.label

    drawn = sample_windows(np.full(len(draws), len(sequence.numbers)), draws, model.steps, model.skip)
    return float(np.mean([is_correct(*indices) for indices in drawn.tolist()]))

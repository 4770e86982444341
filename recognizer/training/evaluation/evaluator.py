"""Running a model on labeled items: tight crops through `score_faces`, and the rest through `Recognizer`."""

import time
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from recognizer.arrays import Floats
from recognizer.emotions import EMOTIONS, Emotion
from recognizer.errors import InputError
from recognizer.geometry import LANDMARK_TEMPLATE, CropTransform, to_grayscale
from recognizer.messages import Reading
from recognizer.models.face_inference import score_faces
from recognizer.models.selection import BUNDLED_MODEL_NAMES, Ensemble, ModelSpec
from recognizer.pipeline import Recognizer
from recognizer.sources import Frame
from recognizer.training.datasets.base import Item
from recognizer.training.datasets.landmarks import detect_crop_landmarks, has_landmarks
from recognizer.training.datasets.loading import attach_landmarks, load_frames
from recognizer.training.evaluation.synthetic_masks import STYLES, Mask
from recognizer.training.evaluation.synthetic_video import pad_crop, simulate_lighting

MAX_PENDING_CROPS = 1024


@dataclass(frozen=True, slots=True)
class Prediction:
    """A model's result for one item."""

    item: Item
    scores: Floats | None = None
    """The mean of its readings' [7] probabilities; None if it had none."""
    cpu_seconds: float = 0.0
    """The mean CPU time per frame."""
    emotion_counts: Counter[Emotion | None] = field(default_factory=Counter)
    """Its readings by emotion, with None for unsure. Empty if no face was detected, or detection did not run."""
    masked: bool = False
    """Whether the majority of readings were masked."""
    is_crop: bool = False
    """Whether the scores come from `score_faces`."""


def _create_item_rng(item: Item) -> np.random.Generator:
    """Seed by name, so that an item's mask and lighting depend on neither the model nor the other items."""
    return np.random.default_rng(zlib.crc32(item.name.encode(errors="replace")))


def apply_mask(item: Item, frames: Iterable[Frame], is_tight_crop: bool) -> tuple[Iterator[Frame], str]:
    """Return the frames with this item's mask drawn on, and its style."""
    style = list(STYLES)[_create_item_rng(item).spawn(1)[0].integers(len(STYLES))]
    return _draw_mask_on_frames(item, frames, is_tight_crop, style), style


def _draw_mask_on_frames(item: Item, frames: Iterable[Frame], is_tight_crop: bool, style: str) -> Iterator[Frame]:
    """Draw a mask on each frame. An uncropped frame with no landmarks is dropped, so no bare face is scored."""
    mask = Mask(style, _create_item_rng(item))
    for _, frame, points in attach_landmarks(item, enumerate(frames), is_tight_crop):
        if (
            is_tight_crop
            and not has_landmarks(points)
            and not has_landmarks(points := detect_crop_landmarks(frame.image))
        ):
            transform = CropTransform.from_rectangle(0, 0, *frame.image.shape[1::-1])
            points = transform.centre + transform.axis * LANDMARK_TEMPLATE
        if has_landmarks(points):
            yield Frame(mask.on(frame.image, points), frame.t)


class Evaluator:
    """Predicts with one model. `undecodable_names` collects the names of items that cannot be decoded."""

    def __init__(self, model: ModelSpec = "auto") -> None:
        self.models, self.recognizer = Ensemble.from_spec(model), Recognizer(model)
        self._path = model if isinstance(model, str | Path) and model not in BUNDLED_MODEL_NAMES else None
        self.undecodable_names: dict[str, None] = {}

    def predict_items(
        self, items: Iterable[Item], *, mask: bool = False, lighting: str | None = None, detect: bool = False
    ) -> Iterator[Prediction]:
        """Yield predictions in unspecified order. With `detect`, tight crops also get `emotion_counts`."""
        pending: list[tuple[Prediction, Frame]] = []
        is_custom_only = not (self.models.face or self.models.seen)
        for item in items:
            try:
                frames, is_tight_crop = load_frames(item)
                if mask:
                    frames, style = apply_mask(item, frames, is_tight_crop)
                    item = replace(item, groups={"mask": style})
                if lighting:
                    frames = simulate_lighting(frames, lighting, _create_item_rng(item))
                if not (is_tight_crop and self.models.face):
                    inputs = (
                        (Frame(pad_crop(frame.image), 0) for frame in frames)
                        if is_tight_crop and is_custom_only
                        else frames
                    )
                    yield self.predict_frames(item, inputs)
                    continue
                frame = next(frames)
                pending.append((self.predict_frames(item, [frame]) if detect else Prediction(item), frame))
            except InputError:
                self.undecodable_names[item.name] = None
            if len(pending) == MAX_PENDING_CROPS:
                yield from self._score_crops(pending)
                pending = []
        yield from self._score_crops(pending)

    def predict_frames(self, item: Item, frames: Iterable[Frame]) -> Prediction:
        """Reset the recognizer, process `frames`, and aggregate the primary person's readings."""
        self.recognizer.reset()
        readings, durations = [], []
        for frame in frames:
            started = time.thread_time()
            messages = self.recognizer.process(frame.image, frame.t, frame.events)
            durations.append(time.thread_time() - started)
            readings += [message for message in messages if isinstance(message, Reading) and message.primary]
        scores = [[reading.scores[name] for name in EMOTIONS] for reading in readings if reading.scores]
        return Prediction(
            item,
            np.mean(scores, 0) if scores else None,
            sum(durations) / max(len(durations), 1),
            Counter(reading.emotion for reading in readings),
            2 * sum(reading.masked for reading in readings) > len(readings),
        )

    def _score_crops(self, pending: Sequence[tuple[Prediction, Frame]]) -> Iterator[Prediction]:
        batches_by_shape: dict[tuple[int, ...], list[tuple[Prediction, Frame]]] = {}
        for prediction, frame in pending:
            batches_by_shape.setdefault(frame.image.shape[:2], []).append((prediction, frame))
        for batch in batches_by_shape.values():
            crops, started = np.array([to_grayscale(frame.image) for _, frame in batch]), time.thread_time()
            scores = score_faces(crops, self._path)
            cpu_seconds = (time.thread_time() - started) / len(batch)
            for (prediction, _), row in zip(batch, scores, strict=True):
                yield replace(prediction, scores=row, cpu_seconds=cpu_seconds, is_crop=True)

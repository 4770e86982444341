"""Running the recognizer on single photos, and comparing cues and blinks with movement labels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from recognizer.arrays import Floats, Image
from recognizer.errors import InputError
from recognizer.messages import Reading
from recognizer.pipeline import Recognizer
from recognizer.training.datasets.base import MOTION, Item
from recognizer.training.evaluation.metrics import Figures, mean
from recognizer.training.evaluation.synthetic_video import pad_crop
from recognizer.vocabulary import CUE_THRESHOLD

CORRELATED_SIGNALS = "smile", "frown", "brow_raise", "eyes_closed", "mouth_open", "yaw", "pitch"
MIN_LABELED_BLINK_AMPLITUDE = 0.25
"""The rise of the `eyes_closed` label, within a third of a second, that marks a blink."""


class PhotoResult(NamedTuple):
    item: Item
    reading: Reading | None
    """None if no face was detected."""
    motion: dict[str, float]
    """The movement labels; empty if there are none."""


def read_photo(recognizer: Recognizer, image: Image) -> Reading | None:
    """Reset `recognizer`, and return the primary person's reading for `image`."""
    recognizer.reset()
    return next((m for m in recognizer.process(image, 0) if isinstance(m, Reading) and m.primary), None)


def read_photos(recognizer: Recognizer, items: Iterable[Item]) -> Iterator[PhotoResult]:
    """Process each frame of each item as an independent photo. An undecodable item counts as not detected."""
    for item in items:
        try:
            frames = list(item.frames())
        except InputError:
            yield PhotoResult(item, None, {})
            continue
        labels = item.motion if item.motion is not None and len(item.motion) == len(frames) else None
        for index, frame in enumerate(frames):
            motion = {}
            if labels is not None and not np.isnan(labels[index, 0]):
                motion = dict(zip(MOTION, labels[index].tolist(), strict=True))
            image = pad_crop(frame.image) if item.is_tight_crop else frame.image
            yield PhotoResult(item, read_photo(recognizer, image), motion)


def compute_correlation(pairs: Sequence[tuple[float, float]]) -> float | None:
    """Return Pearson's r, or None for fewer than three pairs or a constant column."""
    columns = np.array(pairs).reshape(-1, 2).T
    return float(np.corrcoef(columns)[0, 1]) if len(pairs) > 2 and columns.std(1).all() else None


def compute_correlations(photos: Iterable[PhotoResult]) -> Figures:
    """Return each cue's and angle's correlation with its labels, over the photos that have both."""
    pairs = defaultdict(list)
    for _, reading, motion in photos:
        if reading and motion:
            values = reading.cues | ({"yaw": reading.head.yaw, "pitch": reading.head.pitch} if reading.head else {})
            for name in values.keys() & CORRELATED_SIGNALS:
                pairs[name].append((values[name], motion[name]))
    return {name: compute_correlation(pairs[name]) for name in CORRELATED_SIGNALS}


def compute_photo_rates(photos: Sequence[PhotoResult]) -> Figures:
    """Return the detection rate and the rate of `upset` among readable faces, overall and by group."""

    def compute_rates(subset: Sequence[PhotoResult]) -> Figures:
        readings = [photo.reading for photo in subset]
        upset = (reading.cues["upset"] >= CUE_THRESHOLD for reading in readings if reading and "upset" in reading.cues)
        return {"count": len(subset), "detected": mean(map(bool, readings)), "upset": mean(upset)}

    subsets: dict[str, dict[str, list[PhotoResult]]] = defaultdict(lambda: defaultdict(list))
    for photo in photos:
        for attribute, group in photo.item.groups.items():
            subsets[attribute][group].append(photo)
    groups = {
        attribute: {group: compute_rates(by_group[group]) for group in sorted(by_group)}
        for attribute, by_group in subsets.items()
    }
    return compute_rates(photos) | {"groups": groups}


def find_labeled_blinks(motion: Floats, times: Sequence[float]) -> list[float]:
    """Return the time of each blink's peak in a clip's `eyes_closed` labels."""
    closures, time_array, blink_times = motion[:, MOTION.index("eyes_closed")], np.array(times), list[float]()
    for t, closure in zip(times, closures.tolist(), strict=True):
        offsets = time_array - t
        rise = closure - closures[(offsets >= -1 / 3) & (offsets <= 0)].min()
        fall = closure - closures[(offsets >= 0) & (offsets <= 1 / 3)].min()
        is_peak = closure == closures[abs(offsets) < 0.15].max() and not (blink_times and t - blink_times[-1] < 0.15)
        if is_peak and rise >= MIN_LABELED_BLINK_AMPLITUDE and fall >= MIN_LABELED_BLINK_AMPLITUDE / 2:
            blink_times.append(t)
    return blink_times


def match_blinks(reported_times: Iterable[float], labeled_times: Iterable[float]) -> tuple[int, int, int]:
    """Return the counts of true positives, false negatives and false positives. A report can be 0.5 s late."""
    unmatched, true_positives, false_positives = list(labeled_times), 0, 0
    for t in reported_times:
        if (match := next((labeled for labeled in unmatched if -0.05 <= t - labeled <= 0.5), None)) is None:
            false_positives += 1
        else:
            unmatched.remove(match)
            true_positives += 1
    return true_positives, len(unmatched), false_positives


def find_labeled_speech(motion: Floats, times: Sequence[float]) -> tuple[float, float]:
    """Return the first and the last time at which the labeled jaw and lower lip exceed a third of their top speed."""
    mouth = motion[:, [MOTION.index(name) for name in ("mouth_open", "lower_lip")]]
    speeds = abs(np.diff(mouth, axis=0)).sum(1)
    moving_indices = np.flatnonzero(speeds > speeds.max() / 3)
    return times[int(moving_indices[0])], times[int(moving_indices[-1]) + 1]


def pair_with_neutral_clips(clips: Sequence[Item]) -> Iterator[tuple[Item, Item]]:
    """Yield (neutral clip, clip) for each of `clips`, rotating through the actor's other neutral clips."""
    for _, group in groupby(clips, lambda clip: clip.groups["actor"]):
        actor_clips = list(group)
        for index, clip in enumerate(actor_clips):
            if neutral_clips := [other for other in actor_clips if other.label == "neutral" and other is not clip]:
                yield neutral_clips[index % len(neutral_clips)], clip

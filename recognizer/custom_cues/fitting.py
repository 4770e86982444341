"""Fitting custom cues to labeled examples, and cross-validating them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from recognizer.arrays import Floats
from recognizer.custom_cues.analyzer import CueScorer, compute_attribute_inputs
from recognizer.custom_cues.cue_file import CueClassifier, CustomCueFile
from recognizer.errors import InputError
from recognizer.models.fusion import EnsembleOutputs
from recognizer.models.onnx_model import ModelOutput
from recognizer.models.output_layout import FACE_ATTRIBUTES
from recognizer.profiles.discriminant import MAX_FOLD_COUNT, ClipsByLabel, fit_discriminant, split_folds
from recognizer.profiles.profile import get_discriminant_inputs
from recognizer.vocabulary import CUE_THRESHOLD

NEUTRAL = "neutral"
MEAN_MARGIN = 12.0
"""The mean logit margin of the discriminant."""
MIN_SEPARATION = 0.3
"""The minimum difference between the fractions of held-out frames in which a cue is active: its own and any other's."""

type _Clips = ClipsByLabel[str, ModelOutput]


class CueExample(NamedTuple):
    label: str
    """A cue's name, or `NEUTRAL`."""
    person: str | None
    frames: Sequence[EnsembleOutputs]


@dataclass(frozen=True, slots=True)
class CueValidation:
    """One cue's results on held-out examples. It is detected in an example if active in over half of the frames."""

    name: str
    detected_count: int
    example_count: int
    false_alarm_count: int
    other_example_count: int
    nearest_label: str
    """The other label on whose frames the cue is active most often."""
    separation: float
    """The active fraction of the cue's own frames, less that of `nearest_label`'s."""


def _get_faces(example: CueExample) -> list[ModelOutput]:
    return [frame.bundled_face for frame in example.frames if frame.bundled_face and not frame.masked]


def _group_by_label(examples: Sequence[CueExample], names: Sequence[str]) -> _Clips:
    """Return the clips of unmasked faces, with `NEUTRAL` as the first key."""
    return {
        label: [faces for example in examples if example.label == label and (faces := _get_faces(example))]
        for label in (NEUTRAL, *names)
    }


def _fit_classifier(clips: _Clips, get_inputs: Callable[[ModelOutput], Floats]) -> CueClassifier:
    classes = [np.array([get_inputs(face) for clip in group for face in clip], float) for group in clips.values()]
    neutral = classes[0].mean(0)
    weights, bias = fit_discriminant([inputs - neutral for inputs in classes], MEAN_MARGIN)
    offsets = np.array([inputs.mean(0) - neutral for inputs in classes[1:]])
    return CueClassifier(
        neutral=neutral.round(5).tolist(),
        weights=(weights[:, 1:] - weights[:, :1]).T.round(5).tolist(),
        bias=(bias[1:] - bias[0]).round(5).tolist(),
        directions=(offsets / (np.linalg.norm(offsets, axis=1, keepdims=True) + 1e-9)).round(5).tolist(),
    )


_get_features = partial(get_discriminant_inputs, uses_features=True)


def fit_custom_cues(examples: Sequence[CueExample], names: Sequence[str]) -> CustomCueFile:
    """Raise `InputError` if `NEUTRAL` or one of `names` has no example of a readable, unmasked face."""
    clips = _group_by_label(examples, names)
    if missing := [label for label, group in clips.items() if not group]:
        raise InputError(f"no readable example of {', '.join(missing)}: record the whole face, with no mask")
    movements = clips[NEUTRAL][0][0].movements
    assert movements is not None
    attribute_names = [name for name in FACE_ATTRIBUTES[: len(movements)] if name != "eyes_hidden"]
    columns = [FACE_ATTRIBUTES.index(name) for name in attribute_names]
    return CustomCueFile(
        format="seen-hci cue file",
        version=CustomCueFile.latest_version,
        names=list(names),
        fingerprint=next(frame.bundled_face_fingerprint for e in examples for frame in e.frames if frame.bundled_face),
        features=_fit_classifier(clips, _get_features),
        attribute_names=attribute_names,
        attributes=_fit_classifier(clips, partial(compute_attribute_inputs, columns=columns)),
    )


def _split_people(examples: Sequence[CueExample], names: Sequence[str]) -> Iterator[tuple[_Clips, _Clips]]:
    """Yield (training, held-out) clips, holding out each person once. An example of no known person always trains."""
    people = sorted({example.person for example in examples if example.person})
    for fold in range(min(len(people), MAX_FOLD_COUNT)):
        held_out = people[fold::MAX_FOLD_COUNT]
        yield (
            _group_by_label([example for example in examples if example.person not in held_out], names),
            _group_by_label([example for example in examples if example.person in held_out], names),
        )


def cross_validate_cues(examples: Sequence[CueExample], names: Sequence[str]) -> tuple[list[CueValidation], str]:
    """Return each cue's results, and what was held out: people if each label has several, or else examples.

    Raise `InputError` if a label has a single frame, so that nothing can be held out.
    """
    clips, folds, unit = _group_by_label(examples, names), list(_split_people(examples, names)), "people"
    is_trainable = all(all(training.values()) for training, _ in folds)
    if not (is_trainable and all(any(held_out[label] for _, held_out in folds) for label in clips)):
        has_single_clip = any(len(group) == 1 for group in clips.values())
        folds, unit = list(split_folds(clips)), "halves of clips" if has_single_clip else "examples"
    if not folds:
        label = min(clips, key=lambda label: sum(map(len, clips[label])))
        raise InputError(f"{label} has one photo, so it cannot be checked: give a clip, or several photos")
    active_fractions: dict[str, list[Floats]] = {label: [] for label in clips}
    for training, held_out in folds:
        classifier = _fit_classifier(training, _get_features)
        for label, group in held_out.items():
            active_fractions[label] += [_measure_active_fractions(classifier, clip) for clip in group]
    results = []
    for index, name in enumerate(names):
        others = {label: np.array(rows)[:, index] for label, rows in active_fractions.items()}
        own, nearest_label = others.pop(name), max(others, key=lambda label: others[label].mean())
        negatives = np.concatenate(list(others.values()))
        counts = int((own > 0.5).sum()), len(own), int((negatives > 0.5).sum()), len(negatives)
        results.append(CueValidation(name, *counts, nearest_label, own.mean() - others[nearest_label].mean()))
    return results, unit


def _measure_active_fractions(classifier: CueClassifier, clip: Sequence[ModelOutput]) -> Floats:
    """Examples have no timestamps, so frames are scored a minute apart, which disables smoothing."""
    scorer = CueScorer(classifier)
    values = [scorer.update(60 * index, _get_features(face)) for index, face in enumerate(clip)]
    return np.asarray(np.mean(np.array(values) >= CUE_THRESHOLD, 0))

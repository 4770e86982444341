"""Fitting a profile to examples of one person's expressions, and cross-validating it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from recognizer.arrays import Floats, softmax
from recognizer.emotions import EMOTIONS, Emotion
from recognizer.errors import InputError
from recognizer.models.fusion import EnsembleOutputs, NetworkName
from recognizer.models.onnx_model import ModelOutput, ModelSignature
from recognizer.profiles.discriminant import ClipsByLabel, fit_discriminant, split_folds
from recognizer.profiles.profile import (
    Discriminant,
    PersonalClassifier,
    Profile,
    ProfilePart,
    get_discriminant_inputs,
    is_personalizable,
)
from recognizer.profiles.verification import fit_identity_components

type Example = Sequence[EnsembleOutputs]
"""The outputs at each inference step of one clip, one photo or one held expression."""
type EmotionExamples = ClipsByLabel[Emotion, EnsembleOutputs]
type _OutputsByEmotion = Mapping[Emotion, Sequence[ModelOutput]]

FEATURE_SETTINGS, SCORE_SETTINGS = (7.0, 0.1), (5.0, 0.2)
"""For each kind of input: the discriminant's mean logit margin, and the weight of the network's own logits."""
NEUTRAL_MARGIN, NEUTRAL_FRACTION = 1.0, 0.75
"""The neutral logit must exceed each other logit by this margin, in this fraction of the held-out neutral samples."""
_NEUTRAL = EMOTIONS.index("neutral")


def describe_missing_emotions(emotions: Collection[Emotion]) -> str | None:
    """Return what a profile needs in addition to `emotions`, or None if they are sufficient."""
    if "neutral" in emotions and len(emotions) > 1:
        return None
    missing = "any expression but neutral" if "neutral" in emotions else "neutral"
    return f"{missing}: a profile needs neutral and at least one other"


def fit_profile(examples: EmotionExamples, signatures: Mapping[NetworkName, ModelSignature]) -> Profile:
    """Return a profile with a part for each network that has outputs for every emotion in `examples`."""
    examples = _drop_empty_emotions(examples)
    if missing := describe_missing_emotions(examples):
        raise InputError(f"no readable example of {missing}")
    parts = {}
    for network, (fingerprint, feature_count) in signatures.items():
        if all((outputs := _select_outputs(examples, network)).values()):
            folds = [
                (_select_outputs(training, network), _select_outputs(held_out, network)["neutral"])
                for training, held_out in split_folds(examples)
            ]
            parts[network] = ProfilePart(
                fingerprint=fingerprint,
                features=_fit_with_neutral_margin(outputs, folds, uses_features=True) if feature_count else None,
                scores=_fit_with_neutral_margin(outputs, folds, uses_features=False),
            )
    if not signatures:
        raise InputError("a profile is fitted to the face CNN or SEEN, and not to a function of your own")
    if not parts:
        raise InputError("the face CNN cannot be enrolled with a face mask: take it off, or use the model auto")
    crops = [step.crop for group in examples.values() for example in group for step in example if step.crop is not None]
    return Profile.create(parts, fit_identity_components(crops) if crops else b"", _fit_unenrolled_biases(examples))


def _drop_empty_emotions(examples: EmotionExamples) -> EmotionExamples:
    return {emotion: examples[emotion] for emotion in EMOTIONS if any(examples.get(emotion, ()))}


def _fit_unenrolled_biases(examples: EmotionExamples) -> dict[Emotion, float]:
    """Return a logit bias for each unenrolled emotion, low enough that no enrolled expression is confused with it."""
    is_enrolled, margins = np.array([emotion in examples for emotion in EMOTIONS]), []
    for group in examples.values():
        logits = np.array([step.logits for example in group for step in example], float)
        margins.append(np.logaddexp.reduce(logits[:, is_enrolled], 1)[:, None] - logits)
    biases = np.min([_compute_margin_bias(margin) for margin in margins], 0).round(6).tolist()
    return {emotion: bias for emotion, bias in zip(EMOTIONS, biases, strict=True) if emotion not in examples}


def _compute_margin_bias(margins: Floats) -> Floats:
    """Return the [7] non-positive biases that raise `NEUTRAL_FRACTION` of [N, 7] `margins` to `NEUTRAL_MARGIN`."""
    return np.asarray(np.minimum(np.quantile(margins, 1 - NEUTRAL_FRACTION, 0) - NEUTRAL_MARGIN, 0))


@dataclass(frozen=True, slots=True)
class ProfileValidation:
    """The predictions for held-out examples, by true emotion."""

    without_profile: dict[Emotion, list[Emotion]]
    with_profile: dict[Emotion, list[Emotion]]
    has_split_example: bool
    """Whether an emotion's only example was split in half. The halves are correlated, which inflates accuracy."""


def cross_validate_profile(
    examples: EmotionExamples, signatures: Mapping[NetworkName, ModelSignature]
) -> ProfileValidation | None:
    """Return None if an emotion has a single sample, so that nothing can be held out."""
    examples = _drop_empty_emotions(examples)
    has_split_example = any(len(group) < 2 for group in examples.values())
    result = ProfileValidation({name: [] for name in examples}, {name: [] for name in examples}, has_split_example)
    for training, held_out in split_folds(examples):
        classifier = PersonalClassifier(fit_profile(training, signatures), signatures)
        for emotion, group in held_out.items():
            result.without_profile[emotion] += [_predict_emotion(example, lambda s: s.logits) for example in group]
            result.with_profile[emotion] += [_predict_emotion(example, classifier.compute_logits) for example in group]
    return result if result.with_profile["neutral"] else None


def _predict_emotion(example: Example, compute_logits: Callable[[EnsembleOutputs], Floats]) -> Emotion:
    return EMOTIONS[int(softmax(np.array([compute_logits(step) for step in example])).sum(0).argmax())]


def _select_outputs(examples: EmotionExamples, network: NetworkName) -> _OutputsByEmotion:
    return {
        emotion: [step.outputs[network] for example in group for step in example if is_personalizable(network, step)]
        for emotion, group in examples.items()
    }


def _fit_with_neutral_margin(
    outputs: _OutputsByEmotion, folds: Sequence[tuple[_OutputsByEmotion, Sequence[ModelOutput]]], *, uses_features: bool
) -> Discriminant:
    """Fit a discriminant, and lower the bias of emotions that resemble neutral, or the label would oscillate.

    Each of `folds` is (training outputs, held-out neutral outputs).
    """
    mean_margin, general_weight = FEATURE_SETTINGS if uses_features else SCORE_SETTINGS
    complete_folds = [(training, neutral) for training, neutral in folds if all(training.values()) and neutral]
    neutral_logits = []
    for training, neutral in complete_folds or [(outputs, outputs["neutral"])]:
        weights, bias = _fit_emotion_discriminant(training, uses_features, mean_margin)
        neutral_logits += [
            get_discriminant_inputs(output, uses_features) @ weights + bias + general_weight * output.logits
            for output in neutral
        ]
    shift = _compute_margin_bias(np.array([logits[_NEUTRAL] - logits for logits in neutral_logits]))
    shift[[emotion == "neutral" or emotion not in outputs for emotion in EMOTIONS]] = 0
    weights, bias = _fit_emotion_discriminant(outputs, uses_features, mean_margin)
    return Discriminant(
        weights=weights.round(6).tolist(), bias=(bias + shift).round(6).tolist(), general=general_weight
    )


def _fit_emotion_discriminant(
    outputs: _OutputsByEmotion, uses_features: bool, mean_margin: float
) -> tuple[Floats, Floats]:
    """Return weights [inputs, 7] and bias [7], which are zero for an emotion that has no examples."""
    classes = [
        np.array([get_discriminant_inputs(output, uses_features) for output in group], float)
        for group in outputs.values()
    ]
    weights, bias = fit_discriminant(classes, mean_margin)
    columns = np.eye(len(EMOTIONS))[[EMOTIONS.index(emotion) for emotion in outputs]]
    return weights @ columns, bias @ columns

"""Computing custom cues from the face CNN's output."""

import math
from collections.abc import Sequence
from operator import mul

import numpy as np

from recognizer.analyzers.base import Sight
from recognizer.analyzers.signal_filters import linear_ramp
from recognizer.arrays import Floats
from recognizer.custom_cues.cue_file import CueClassifier, CustomCueFile
from recognizer.errors import InputError
from recognizer.models.onnx_model import ModelOutput
from recognizer.models.output_layout import FACE_ATTRIBUTES
from recognizer.profiles.profile import get_discriminant_inputs

TIME_CONSTANT_S = 0.3
COSINE_RAMP = 0.2, 0.45
"""A cue fades out as the cosine between the face's offset from neutral and its examples' falls through this range.

Without it, a linear classifier assigns every unfamiliar expression to some cue.
"""
EMOTION_LOGIT_SCALE = 0.05
"""Gives the emotion logits about the variance of the other attribute inputs."""


def compute_attribute_inputs(output: ModelOutput, columns: Sequence[int]) -> Floats:
    """Return the square roots of these attributes' values, which amplify weak ones, followed by the emotion logits."""
    assert output.movements is not None
    values = np.sqrt(0.5 + 0.5 * np.tanh(output.movements.take(columns) / 2))
    return np.concatenate([values, EMOTION_LOGIT_SCALE * get_discriminant_inputs(output, uses_features=False)])


class CueScorer:
    """Applies a `CueClassifier` to one person's inputs, with exponential smoothing."""

    def __init__(self, classifier: CueClassifier) -> None:
        self._neutral, self._bias = np.array(classifier.neutral, np.float32), classifier.bias
        self._matrix = np.array([*classifier.weights, *classifier.directions], np.float32)
        self._t, self._projections = -math.inf, [0.0] * (len(self._matrix) + 1)

    def update(self, t: float, inputs: Floats) -> list[float]:
        """Return each cue's value from 0 to 1. A few scalars are faster to process without NumPy."""
        offset, decay, self._t = inputs - self._neutral, math.exp((self._t - t) / TIME_CONSTANT_S), t
        current = [*self._matrix.dot(offset).tolist(), math.sqrt(offset.dot(offset)) + 1e-9]
        self._projections = [new + (old - new) * decay for old, new in zip(self._projections, current, strict=True)]
        cue_count, norm = len(self._bias), self._projections[-1]
        logits = [projection + bias for projection, bias in zip(self._projections, self._bias, strict=False)]
        max_logit = max(0, *logits)
        odds = [math.exp(logit - max_logit) for logit in logits]
        total = sum(odds) + math.exp(-max_logit)
        gates = [linear_ramp(length / norm, *COSINE_RAMP) / total for length in self._projections[cue_count:-1]]
        return list(map(mul, odds, gates, strict=True))


class CustomCueAnalyzer:
    def __init__(self, file: CustomCueFile) -> None:
        self._file, self._columns = file, [FACE_ATTRIBUTES.index(name) for name in file.attribute_names]
        self._scorer: CueScorer | None = None

    def update(self, sight: Sight) -> dict[str, float]:
        if (outputs := sight.ensemble_outputs) is None:
            return {}
        if (face := outputs.bundled_face) is None or face.movements is None:
            raise InputError("custom cues need the face CNN, which the model seen does not run")
        if uses_features := outputs.bundled_face_fingerprint == self._file.fingerprint:
            inputs = get_discriminant_inputs(face, uses_features=True)
        elif max(self._columns, default=0) < len(face.movements):
            inputs = compute_attribute_inputs(face, self._columns)
        else:
            raise InputError("the cues need blendshapes, which this face CNN lacks: run `hci train-cues` with it")
        self._scorer = self._scorer or CueScorer(self._file.features if uses_features else self._file.attributes)
        return dict(zip(self._file.names, self._scorer.update(sight.t, inputs), strict=True))

"""Decision-level fusion of several models' outputs for one face."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from recognizer.arrays import Floats, Image
from recognizer.models.onnx_model import ModelOutput

type NetworkName = Literal["face", "seen"]
"""The ensemble members that a profile can personalize."""


def fuse_logits(member_logits: Sequence[Floats], weights: Floats) -> Floats:
    """Return the weighted mean of [7] logits, which is the weighted geometric mean of their probabilities."""
    if len(member_logits) == 1:
        return member_logits[0]
    fused: Floats = weights @ np.array(member_logits) / sum(weights.tolist())
    return fused


class EnsembleOutputs(NamedTuple):
    """The calibrated output of each ensemble member for one face."""

    outputs: Mapping[str, ModelOutput]
    weights: Floats
    """The fusion weights, in the order of `outputs`."""
    masked: bool
    crop: Image | None = None
    """The aligned face. Enrollment fits identity verification to it."""
    bundled_face: ModelOutput | None = None
    """The output of the bundle's face CNN, even if it is not a member. Custom cues are computed from it."""
    bundled_face_fingerprint: str = ""

    @property
    def logits(self) -> Floats:
        return fuse_logits([output.logits for output in self.outputs.values()], self.weights)

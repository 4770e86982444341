"""Array types that modules share."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Image = NDArray[Any]
"""uint8, [H, W] grayscale or [H, W, 3] BGR."""
type Floats = NDArray[Any]
type Events = NDArray[np.void]
"""Brightness changes of dtype `EVENT`, in time order."""

EVENT = np.dtype([("t", "f8"), ("x", "i2"), ("y", "i2"), ("on", "?")])
"""Seconds on the source's clock, the pixel, and whether it became brighter."""


def concatenate_events(batches: Sequence[Events]) -> Events:
    """Return a new array of all `batches`. Copying them as bytes is 20 times as fast as copying them as records."""
    return np.concatenate([np.ascontiguousarray(batch).view(np.uint8) for batch in batches]).view(EVENT)


def softmax(logits: Floats) -> Floats:
    exponentials = np.exp(logits - logits.max(-1, keepdims=True))
    probabilities: Floats = exponentials / exponentials.sum(-1, keepdims=True)
    return probabilities


def compute_sigmoid(logit: float) -> float:
    """Return the probability for one logit. The tanh form cannot overflow."""
    return 0.5 + 0.5 * math.tanh(logit / 2)

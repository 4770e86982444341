"""Verification that a face belongs to a profile's owner. It uses image gradients, so it is independent of weights."""

from collections.abc import Sequence

import cv2
import numpy as np

from recognizer.analyzers.base import Sight
from recognizer.arrays import Floats, Image, softmax
from recognizer.emotions import EMOTIONS
from recognizer.timing import RateLimiter

ROW_COUNT, COLUMN_COUNT, CELL_SIZE, ORIENTATION_COUNT = 6, 10, 4, 8
DESCRIPTOR_SIZE = ROW_COUNT * COLUMN_COUNT * ORIENTATION_COUNT
"""The descriptor is a histogram of oriented gradients for each cell of a grid over the brows, eyes and nose."""
COMPONENT_COUNT = 8
"""The number of principal components that a profile stores. They span the owner's descriptors in all expressions."""
GRADIENT_HALF_WEIGHT = 0.3
"""The gradient magnitude that gets half weight in a histogram, as a fraction of the mean magnitude."""
MATCH_SIMILARITY = 0.915
"""The similarity at which a face is accepted immediately."""
MIN_SIMILARITY = 0.75
"""The similarity at which a face is accepted after `NEUTRAL_DURATION_S` of being neutral with and without profile."""
NEUTRAL_SCORE, NEUTRAL_DURATION_S = 0.7, 2.0
CHECK_RATE_HZ, SIMILARITY_ALPHA = 4, 0.3
"""The rate of similarity measurements until a face is accepted, and the coefficient of their moving average."""
OWNERLESS_NEUTRAL_SCORE = 0.5
"""The neutral score that a profile with no owner must give a face whose leading emotion is neutral without it."""
_NEUTRAL = EMOTIONS.index("neutral")


def _compute_descriptor(crop: Image) -> Floats:
    brightness = cv2.GaussianBlur(np.log(crop + np.float32(12)), (0, 0), 0.7)
    grid = np.s_[CELL_SIZE : CELL_SIZE * (ROW_COUNT + 1), CELL_SIZE : CELL_SIZE * (COLUMN_COUNT + 1), None]
    gradients = cv2.Sobel(brightness, -1, 1, 0)[grid] + 1j * cv2.Sobel(brightness, -1, 0, 1)[grid]
    magnitudes = abs(gradients) + 1e-6
    orientations = np.exp(-2j * np.pi * np.arange(ORIENTATION_COUNT) / ORIENTATION_COUNT)
    cosines = np.maximum((gradients / magnitudes * orientations).real, 0)
    votes = cosines**3 * magnitudes / (magnitudes + GRADIENT_HALF_WEIGHT * magnitudes.mean())
    cells = votes.reshape(ROW_COUNT, CELL_SIZE, COLUMN_COUNT, CELL_SIZE, ORIENTATION_COUNT).mean((1, 3)).ravel()
    cells -= cells.mean()
    descriptor: Floats = cells / (np.linalg.norm(cells) + 1e-9)
    return descriptor


def fit_identity_components(crops: Sequence[Image]) -> bytes:
    """Return the principal components of one person's aligned crops, as int8 [components, DESCRIPTOR_SIZE]."""
    descriptors = np.array([_compute_descriptor(crop) for crop in crops])
    components = np.linalg.eigh(descriptors.T @ descriptors)[1].T[-min(COMPONENT_COUNT, len(crops)) :]
    return bytes((components * 127 / abs(components).max(1, keepdims=True)).round().astype(np.int8).tobytes())


class IdentitySubspace:
    """The subspace of descriptors that the output of `fit_identity_components` spans."""

    def __init__(self, components: bytes) -> None:
        self._basis = np.linalg.qr(np.frombuffer(components, np.int8).reshape(-1, DESCRIPTOR_SIZE).T.astype(float))[0]

    def measure_similarity(self, crop: Image) -> float:
        """Return the cosine between the descriptor of `crop` and the subspace."""
        return float(np.linalg.norm(_compute_descriptor(crop) @ self._basis))


class IdentityVerifier:
    """Decides whether a profile applies to one tracked person. Acceptance lasts as long as the track."""

    def __init__(self, owner: IdentitySubspace | None) -> None:
        self._owner, self._is_accepted = owner, owner is None
        self._rate_limiter = RateLimiter(CHECK_RATE_HZ)
        self._similarity: float | None = None
        self._neutral_since: float | None = None

    def update(self, sight: Sight, general_logits: Floats, personal_logits: Floats) -> bool:
        """Return whether the profile applies, given the logits without it and with it."""
        if self._owner and not self._is_accepted and self._rate_limiter.is_due(sight.t):
            current = self._owner.measure_similarity(sight.crop)
            self._similarity = current + ((self._similarity or current) - current) * (1 - SIMILARITY_ALPHA)
            is_neutral = general_logits.argmax() == _NEUTRAL and softmax(personal_logits)[_NEUTRAL] >= NEUTRAL_SCORE
            if self._similarity < MIN_SIMILARITY or not is_neutral:
                self._neutral_since = None
            elif self._neutral_since is None:
                self._neutral_since = sight.t
            neutral_duration = 0 if self._neutral_since is None else sight.t - self._neutral_since
            self._is_accepted = self._similarity >= MATCH_SIMILARITY or neutral_duration >= NEUTRAL_DURATION_S
        return self._is_accepted


class NeutralAgreementVerifier:
    """For a profile that stores no owner: disables the profile while it assigns an emotion to a neutral face."""

    def __init__(self) -> None:
        self._is_accepted, self._agreement_s = True, 0.0

    def update(self, sight: Sight, general_logits: Floats, personal_logits: Floats) -> bool:
        """As `IdentityVerifier.update`. Acceptance is final after `NEUTRAL_DURATION_S` of agreement on neutral."""
        if self._agreement_s < NEUTRAL_DURATION_S and general_logits.argmax() == _NEUTRAL:
            self._is_accepted = bool(softmax(personal_logits)[_NEUTRAL] >= OWNERLESS_NEUTRAL_SCORE)
            is_continuous = self._is_accepted and sight.since < NEUTRAL_DURATION_S
            self._agreement_s = self._agreement_s + sight.since if is_continuous else 0
        return self._is_accepted

"""Hand-tuned adjustments of the average expressions."""

import numpy as np

from recognizer.arrays import Floats
from scripts.demo_clip.averages import FACE_SIZE
from scripts.demo_clip.warping import get_pixel_grid, make_ellipse_mask, make_vector, smoothstep


def make_symmetric_mask(x_offset: float, y: float, radii: tuple[float, float], solid: float) -> Floats:
    """Return the union of two ellipse masks, `x_offset` pixels to each side of the nose."""
    centers = ((FACE_SIZE / 2 + side * x_offset, y) for side in (-1, 1))
    return np.asarray(np.maximum(*(make_ellipse_mask(FACE_SIZE, center, radii, solid) for center in centers)))


DOWN, RIGHT = make_vector(0, 1), make_vector(1, 0)
_X, _Y = np.split(get_pixel_grid(FACE_SIZE, FACE_SIZE), 2, axis=2)
BROWS, INNER_BROWS = make_symmetric_mask(38, 68, (50, 32), 0.3), make_symmetric_mask(20, 80, (36, 26), 0.1)
MOUTH_CORNERS = make_symmetric_mask(34, 184, (30, 26), 0)
LOWER_FACE = make_ellipse_mask(FACE_SIZE, (128, 178), (80, 78), 0.45)
LOWER_LIP = make_ellipse_mask(FACE_SIZE, (128, 205), (44, 50), 0.3) * smoothstep(_Y, 180, 196)
JAW = make_ellipse_mask(FACE_SIZE, (128, 226), (85, 30), 0.1)
UPPER_LIDS, LOWER_LIDS = (make_symmetric_mask(41, y, (26, 11), 0.15) for y in (91, 110))
RAISED_BROWS = make_symmetric_mask(36, 56, (58, 38), 0.35)
OUTER_BROWS = make_symmetric_mask(62, 78, (30, 26), 0.1)
SOURCE_OFFSETS = {
    "surprise": (0.2 * (_X - FACE_SIZE / 2) * RIGHT - 2 * DOWN) * LOWER_FACE,
    "angry": 6 * DOWN * LOWER_FACE,
    "sad": 5 * DOWN * LOWER_FACE,
}
"""Displacements that fit each average's mouth to the avatar's proportions."""
MANUAL_FLOWS = {"surprise": 14 * DOWN * RAISED_BROWS}
"""Replaces the estimated flow where the displacement is too large for optical flow."""
VERTICAL_OFFSETS = {
    "happy": 3 * JAW - 3 * BROWS + MOUTH_CORNERS - LOWER_LIDS,
    "surprise": 4 * LOWER_LIP + 5 * JAW,
    "angry": 4 * INNER_BROWS + 2 * LOWER_LIP,
    "sad": 6 * MOUTH_CORNERS - 3 * LOWER_LIP + 3 * UPPER_LIDS - 4 * LOWER_LIDS + 6 * OUTER_BROWS - 2 * INNER_BROWS,
    "blink": 0 * JAW,
}
"""The additional downward displacement of each pixel."""
FURROW_SHADING = 1 - 0.1 * make_symmetric_mask(7, 80, (5.5, 17), 0)
"""The furrows between the brows of a frown, which averaging smooths out."""

"""The blurred background of the clip."""

from collections.abc import Sequence

import cv2
import numpy as np

from recognizer.arrays import Floats
from scripts.demo_clip.warping import gaussian_blur, get_pixel_grid, make_ellipse_mask, make_vector

WIDTH, HEIGHT = 640, 480
BOOKS = [(52, 60, 140), (110, 84, 50), (170, 190, 200), (70, 96, 64), (60, 130, 180), (58, 52, 56), (150, 150, 140)]


def make_polygon_mask(size: int, corners: Sequence[tuple[float, float]]) -> Floats:
    """Return [size, size]: 1 inside a polygon."""
    return cv2.fillPoly(np.zeros((size, size), np.float32), [np.array(corners, np.int32)], [1])


def draw_background() -> Floats:
    """Return a wall with a window on the left, a plant on its sill, and bookshelves on the right."""
    rng = np.random.default_rng(4)
    image = np.full((HEIGHT, WIDTH, 3), (176, 190, 200), np.float32)

    def draw_rectangle(
        left: int, top: int, right: int, bottom: int, color: Sequence[float], shadow: float = 0.3
    ) -> None:
        cast = cv2.rectangle(
            np.zeros((HEIGHT, WIDTH), np.float32), (left + 6, top + 6), (right + 7, bottom + 7), [1], -1
        )
        image[:] *= 1 - shadow * gaussian_blur(cast, 5)[..., None]
        cv2.rectangle(image, (left, top), (right, bottom), color, -1)

    draw_rectangle(-10, -10, 118, 300, (214, 220, 222))
    for top, bottom in (-10, 120), (132, 288):
        draw_rectangle(-10, top, 104, bottom, (285, 268, 250), shadow=0)
    draw_rectangle(-10, 300, 136, 312, (222, 228, 230))
    for _ in range(46):
        angle, reach = rng.uniform(-165, -15), rng.uniform(14, 78)
        center = (int(70 + 0.7 * reach * np.cos(np.radians(angle))), int(258 + reach * np.sin(np.radians(angle))))
        green = (np.array([52, 108, 66]) * rng.uniform(0.6, 1.4)).tolist()
        cv2.ellipse(image, center, (17, 6), angle + rng.uniform(-30, 30), 0, 360, green, -1)
    cv2.fillPoly(image, [np.array([(48, 258), (92, 258), (86, 300), (54, 300)])], (78, 108, 164))

    draw_rectangle(250, 130, 390, 250, (52, 58, 66))
    for top, color in (136, (214, 222, 226)), (148, (190, 170, 140)), (192, (128, 122, 84)), (212, (110, 160, 184)):
        inset = 6 if top == 136 else 18
        draw_rectangle(250 + inset, top, 390 - inset, 250 - inset, color, shadow=0)

    for shelf in 110, 230, 350:
        left = int(rng.integers(486, 520))
        while left < WIDTH:
            width, color = int(rng.integers(9, 20)), BOOKS[rng.integers(len(BOOKS))]
            draw_rectangle(left, shelf - int(rng.integers(52, 82)), left + width, shelf, color, shadow=0.2)
            left += width + 2
        draw_rectangle(472, shelf, WIDTH, shelf + 10, (78, 112, 150), shadow=0.45)

    daylight = 1.04 - get_pixel_grid(HEIGHT, WIDTH) @ make_vector(0.00034, 0.0003)
    glow = 26 * make_ellipse_mask(WIDTH, (30, 130), (260, 300), 0)[:HEIGHT]
    return np.asarray(gaussian_blur(image, 3.8) * daylight[..., None] + glow, np.float32)

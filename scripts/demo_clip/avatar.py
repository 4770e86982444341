"""An avatar built from average faces, with expressions, blinks and head motion."""

from collections.abc import Mapping

import cv2
import numpy as np

from recognizer.arrays import Floats
from scripts.demo_clip.averages import FACE_SIZE, HEAD_SIZE
from scripts.demo_clip.background import make_polygon_mask
from scripts.demo_clip.retouch import (
    DOWN,
    FURROW_SHADING,
    MANUAL_FLOWS,
    SOURCE_OFFSETS,
    VERTICAL_OFFSETS,
    make_symmetric_mask,
)
from scripts.demo_clip.warping import (
    estimate_flow,
    gaussian_blur,
    get_pixel_grid,
    make_ellipse_mask,
    make_vector,
    smoothstep,
    warp_image,
)

SIZE = 640
"""The avatar's width and height. The head's image is centered on its top edge."""
LEFT = (SIZE - HEAD_SIZE) // 2
FACE_REGION = np.s_[128 : 128 + FACE_SIZE, LEFT + 128 : LEFT + 128 + FACE_SIZE]
NECK = (SIZE / 2, 400)

EYES = make_symmetric_mask(40, 101, (32, 17), 0.6)
EYELIDS = make_symmetric_mask(41, 85, (34, 14), 0.55)
UPPER_FACE = make_ellipse_mask(FACE_SIZE, (128, 80), (110, 52), 0.65)
MOUTH = make_ellipse_mask(FACE_SIZE, (128, 186), (50, 33), 0.65)
FEATURES = np.maximum(
    make_ellipse_mask(FACE_SIZE, (128, 102), (84, 74), 0.72), make_ellipse_mask(FACE_SIZE, (128, 163), (66, 52), 0.75)
)
EYES_AND_MOUTH = FEATURES * np.maximum(UPPER_FACE, make_ellipse_mask(FACE_SIZE, (128, 192), (60, 38), 0.6))
"""Excludes the nose and cheeks, where FER2013's averages show children's proportions and hands."""
REGIONS = {
    "blink": EYES,
    "happy": FEATURES,
    "surprise": np.maximum(FEATURES * UPPER_FACE, MOUTH),
    "angry": (EYES_AND_MOUTH + FEATURES) / 2,
    "sad": 0.3 * EYES_AND_MOUTH + 0.7 * FEATURES,
}
"""The part of each average that is transferred."""
DISOCCLUDED = {"blink": EYES, "happy": MOUTH, "surprise": np.maximum(EYELIDS, MOUTH)}
"""Where an expression shows surfaces that the neutral face hides, so that its texture cannot be reused."""
DEPTH = (
    25
    + 70 * make_ellipse_mask(SIZE, (SIZE / 2, 260), (125, 170), 0)
    + 18 * make_ellipse_mask(SIZE, (SIZE / 2, 272), (30, 42), 0)
)
"""Each pixel's distance in front of the head's axis of rotation."""


def _transfer_expression(face: Floats, name: str, neutral: Floats, expression: Floats) -> tuple[Floats, Floats]:
    """Return the flow and the additive residual that change `face` as `neutral` changes to `expression`.

    The expression is multiplied by the warped ratio of `face` to `neutral`, which carries the color and fine texture.
    """
    expression = warp_image(expression, -SOURCE_OFFSETS.get(name, 0 * DOWN * EYES))
    alignment = estimate_flow(face, neutral, 8) * gaussian_blur(FEATURES, 8)[..., None]
    neutral, expression = (np.atleast_3d(warp_image(image, alignment)) for image in (neutral, expression))
    region = REGIONS[name]
    flow = MANUAL_FLOWS.get(name, estimate_flow(expression.squeeze(), neutral.squeeze(), 3.5) * region)
    # The two averages may be of different people, so their low-frequency brightness is matched first.
    expression *= np.atleast_3d(
        (gaussian_blur(neutral * FEATURES, 16) + 1) / (gaussian_blur(expression * FEATURES, 16) + 1)
    )
    if name in ("blink", "surprise"):  # upscaled from 48 pixels
        expression += 0.6 * (expression - gaussian_blur(expression, 2)[..., None])
    ratio = (face + 1) / (neutral + 1)
    ratio += (gaussian_blur(ratio, 5) - ratio) * DISOCCLUDED.get(name, 0)
    target = expression * warp_image(ratio, flow) * (FURROW_SHADING if name == "angry" else 1)
    residual = (target - warp_image(face, flow)) * region
    offset = -VERTICAL_OFFSETS[name] * DOWN
    return warp_image(flow, offset) + offset, warp_image(residual, offset)


class Avatar:
    """Each expression is a flow that warps the neutral face, and a residual that adds teeth, creases and eyelids."""

    def __init__(self, head: Floats, expressions: Mapping[str, tuple[Floats, Floats]]) -> None:
        self._figure = _build_figure(head)
        face = self._figure[FACE_REGION][..., :3].copy()
        self._layers = {name: _transfer_expression(face, name, *pair) for name, pair in expressions.items()}

    def draw(self, weights: Mapping[str, float], yaw: float, pitch: float, roll: float) -> Floats:
        """Return BGR and opacity. `weights` run from 0 to 1, by expression, and the angles are in radians."""
        layers = [(weight, *self._layers[name]) for name, weight in weights.items() if weight > 0.001]
        image = self._figure.copy()
        if layers:
            flow = np.sum([weight * layer_flow for weight, layer_flow, _ in layers], 0)
            face = warp_image(image[FACE_REGION], flow)
            for weight, layer_flow, residual in layers:
                face[..., :3] += weight * warp_image(residual, flow - layer_flow)
            image[FACE_REGION] = face
        offsets = get_pixel_grid(SIZE, SIZE) - make_vector(*NECK)
        turn = DEPTH * make_vector(-yaw, pitch) + roll * offsets[..., ::-1] * make_vector(1, -1)
        return warp_image(image, turn * smoothstep(offsets[..., 1:], 15, -50))


def tilt_forward(figure: Floats, angle: float) -> Floats:
    """Pitch the head down by `angle` radians. `Avatar.draw` approximates small angles, and would distort the face."""
    x, y = get_pixel_grid(SIZE, SIZE).transpose(2, 0, 1)
    ellipsoid = np.sqrt((1 - ((x - SIZE / 2) / 125) ** 2 - ((y - 245) / 165) ** 2).clip(0))
    depth = 55 * gaussian_blur(ellipsoid, 8)[..., None] + 0.55 * (DEPTH - DEPTH.min())
    above_neck = NECK[1] - y[..., None]
    drop = (depth * np.sin(angle) + (above_neck - 200) * (1 - np.cos(angle)) / 2) * smoothstep(above_neck, -40, 20)
    displacement = np.asarray(drop * make_vector(0, 1), np.float32)
    flow: Floats = -displacement
    for _ in range(12):  # invert the forward displacement by fixed-point iteration
        flow = (flow - warp_image(displacement, flow)) / 2
    return warp_image(figure, flow)


def _build_figure(head: Floats) -> Floats:
    """Return BGR and opacity: `head` without its backdrop, with its contrast restored, and with a drawn shirt."""
    head = cv2.copyMakeBorder(head, 0, SIZE - HEAD_SIZE, LEFT, LEFT, cv2.BORDER_REPLICATE)
    x, y = get_pixel_grid(SIZE, SIZE)[..., :1], get_pixel_grid(SIZE, SIZE)[..., 1:]
    opacity = smoothstep(gaussian_blur(cv2.dilate(head[..., 0], np.ones((3, 3))), 1), 185, 125)[..., None]
    opacity = np.maximum(opacity, make_ellipse_mask(SIZE, (SIZE / 2, 300), (66, 190), 0.9))
    opacity = np.maximum(opacity, make_ellipse_mask(SIZE, (SIZE / 2, 425), (80, 50), 0.9))
    opacity = gaussian_blur(opacity, 0.9)[..., None]
    solid = smoothstep(gaussian_blur(opacity, 1.5), 0.75, 0.98)[..., None]
    head = head * solid + (1 - solid) * gaussian_blur(head * solid, 3) / (gaussian_blur(solid, 3)[..., None] + 1e-4)
    hair = smoothstep(gaussian_blur(head[..., 2], 2)[..., None], 150, 85) * (
        1 - make_ellipse_mask(SIZE, (SIZE / 2, 290), (100, 150), 0.85)
    )
    head += (head - gaussian_blur(head, 1.2)) * (
        0.4 + 1.3 * hair * smoothstep(gaussian_blur(solid, 4), 0.7, 1)[..., None]
    )
    head *= (1 - 0.34 * hair) * make_vector(1.02, 1.08, 1.16)

    shoulder = [(70, 392), (92, 404), (150, 428), (212, 452), (244, 480), (262, 530), (280, SIZE + 20)]
    outline = [(SIZE / 2 + side * across, down) for side in (1, -1) for across, down in shoulder[::side]]
    body = smoothstep(gaussian_blur(make_polygon_mask(SIZE, outline), 5), 0.4, 0.6)[..., None]
    from_neck = np.hypot((x - SIZE / 2) / 73, (y - 380) / 64)
    shirt = body * smoothstep(from_neck, 0.99, 1.02)
    noise = np.random.default_rng(1).standard_normal((SIZE, SIZE), np.float32)
    folds = cv2.GaussianBlur(noise, (0, 0), 9, sigmaY=36)[..., None]
    light = 0.62 + 0.4 * gaussian_blur(body, 22)[..., None] - (x - SIZE / 2) / 1500 - (y - 450) / 900
    light += 3.5 * folds + 0.09 * gaussian_blur(noise, 0.7)[..., None]
    light += 0.12 * smoothstep(from_neck, 1.2, 1.16) - 0.3 * smoothstep(
        abs(from_neck - 1.2), 0.04, 0
    )  # the collar and its seam
    head *= 1 - 0.5 * gaussian_blur(shirt, 5)[..., None]
    color = head * (1 - shirt) + shirt * light * make_vector(92, 66, 40)
    return np.dstack([color, np.maximum(opacity * smoothstep(from_neck, 1.1, 1.05).clip(y < 392), shirt)]).astype(
        np.float32
    )

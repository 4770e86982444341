"""Webcam-like images and clips, synthesized from photos."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby, pairwise, product
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from recognizer.arrays import Floats, Image
from recognizer.detection.face_detector import FaceDetector
from recognizer.geometry import CropTransform, extract_crop, to_grayscale
from recognizer.seen.event_simulator import EventSimulator
from recognizer.sources import Frame
from recognizer.training.datasets.base import Item

FPS, WIDTH, HEIGHT = 30, 640, 480
NOISE = 8
"""The standard deviation of the sensor noise, in gray levels: that of a cheap webcam indoors."""


def embed_in_frame(portrait: Image) -> Image:
    """Return a grayscale `WIDTH` by `HEIGHT` frame with a square `portrait` at its center."""
    square, border = cv2.resize(to_grayscale(portrait), (HEIGHT, HEIGHT)), (WIDTH - HEIGHT) // 2
    return cv2.copyMakeBorder(square, 0, 0, border, border, cv2.BORDER_REPLICATE)


def pad_crop(crop: Image) -> Image:
    """Pad a tight `crop` by half its size on each side, so that its face can be detected."""
    border = len(crop) // 2
    return cv2.copyMakeBorder(crop, border, border, border, border, cv2.BORDER_REPLICATE)


def simulate_closeup(image: Image, eye: CropTransform) -> Image:
    """Return the view of a camera that is aimed at `eye` from close by."""
    return extract_crop(image, CropTransform(eye.centre, complex(1.2 * abs(eye.axis))), 160)[20:140]


def scale_brightness(image: Image, gain: float) -> Image:
    return cv2.convertScaleAbs(image, alpha=gain)


def simulate_side_light(image: Image, face: CropTransform, gain: float, side: int) -> Image:
    """Apply `gain` on one `side` (1 or -1) of the face's center, with a soft edge."""
    offsets = side * (np.arange(image.shape[1]) - face.centre.real) / abs(face.axis)
    result: Image = (to_grayscale(image) * np.interp(offsets, [-0.06, 0.06], [1, gain])).round().astype(np.uint8)
    return result


def simulate_backlight(image: Image, face: CropTransform, gain: float) -> Image:
    """Apply `gain` to the head and shoulders, and saturate the background."""
    y, x = np.ogrid[: image.shape[0], : image.shape[1]]
    position = (x + 1j * y - face.centre) / abs(face.axis)
    head = np.hypot(position.real / 0.56, (position.imag + 0.08) / 0.78) < 1
    body = (position.imag > 0) & (abs(position.real) < np.where(position.imag > 0.9, 1.1, 0.33))
    opacity = cv2.blur((head | body).astype(np.float32), (5, 5))
    result: Image = (to_grayscale(image) * gain * opacity + 255 * (1 - opacity)).round().astype(np.uint8)
    return result


@cache
def _get_noise_buffer() -> Image:
    return np.random.default_rng(0).normal(0, NOISE, 8 * WIDTH * HEIGHT).round().astype(np.int16)


def add_sensor_noise(images: Iterable[Image], fps: float = FPS) -> Iterator[Frame]:
    """Yield a frame with fresh sensor noise for each grayscale image, of at most `WIDTH` by `HEIGHT` pixels."""
    random = None
    for index, image in enumerate(images):
        random = random or np.random.default_rng(int(image.sum()))
        start = random.integers(7 * WIDTH * HEIGHT)
        noise = _get_noise_buffer()[start : start + image.size].reshape(image.shape)
        yield Frame(cv2.add(image, noise, dtype=cv2.CV_8U), index / fps)


def render_still_video(*segments: tuple[Image, float]) -> Iterator[Frame]:
    """Yield noisy frames for (image, seconds) `segments`."""
    return add_sensor_noise(image for image, seconds in segments for _ in range(round(seconds * FPS)))


def concatenate_clips(*clips: Iterable[Frame]) -> Iterator[Frame]:
    """Yield the frames of `clips` in order. Each clip starts one frame interval after the end of the previous one."""
    start = 0.0
    for clip in clips:
        times = []
        for frame in clip:
            times.append(frame.t)
            yield Frame(frame.image, start + frame.t)
        start += 2 * times[-1] - times[-2] if times[1:] else 1 / FPS


STOPS = {"normal": (0.0, 0.0), "overexposed": (2.5, 2.5), "low": (-5.0, -5.0), "HDR": (-5.0, 3.0)}
"""Each lighting condition's exposure on the two sides of the image, in stops."""
SHADOW_EDGE_WIDTH = 0.07
"""As a fraction of the image's height."""
FULL_WELL, READ_NOISE = 12_000, 20.0
"""In electrons."""
GAMMA = 2.2
MAX_SIDE = 346
"""Larger frames are scaled down to the width of a DAVIS346."""
_ELECTRONS_BY_GRAY_LEVEL = (FULL_WELL * (np.arange(256) / 255) ** GAMMA).astype(np.float32)


def _sample_gain_map(lighting: str, shape: tuple[int, ...], random: Generator) -> Floats:
    """Return each pixel's gain. The shadow's edge passes through the center, and its dark side is random."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    offsets = (x - shape[1] / 2) + random.uniform(-0.4, 0.4) * (y - shape[0] / 2)
    blend = 0.5 + 0.5 * np.tanh(offsets / shape[0] * random.choice([-1, 1]) / SHADOW_EDGE_WIDTH)
    dark_stops, bright_stops = STOPS[lighting]
    gain_map: Floats = np.exp2(dark_stops + (bright_stops - dark_stops) * blend).astype(np.float32)
    return gain_map


def _simulate_exposure(image: Image, gain_map: Floats, random: Generator) -> Image:
    """Return a grayscale `image` under `gain_map`, with shot noise, read noise, clipping and 8-bit quantization."""
    electrons: Image = cv2.LUT(image, _ELECTRONS_BY_GRAY_LEVEL) * gain_map
    electrons += np.sqrt(electrons + READ_NOISE**2) * random.standard_normal(image.shape, np.float32)
    return cv2.convertScaleAbs(cv2.pow((electrons / FULL_WELL).clip(0, 1), 1 / GAMMA), alpha=255)


def simulate_lighting(frames: Iterable[Frame], lighting: str, random: Generator) -> Iterator[Frame]:
    """Yield `frames` under a `lighting` of `STOPS`. Missing events are simulated from the original frames."""
    simulator, gain_map = EventSimulator(), None
    for frame in frames:
        image, scale = to_grayscale(frame.image), MAX_SIDE / max(frame.image.shape)
        if scale < 1 and frame.events is None:
            size = [max(round(side * scale), 1) for side in image.shape[::-1]]
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        gain_map = _sample_gain_map(lighting, image.shape, random) if gain_map is None else gain_map
        events = simulator.step(frame.t, image) if frame.events is None else frame.events
        yield Frame(_simulate_exposure(image, gain_map, random), frame.t, events)


type Axis = Literal["pitch", "yaw"]
type HeadRenderer = Callable[[float], Image]
"""Maps an angle about one axis, in degrees upwards or to the image's right, to a grayscale image."""
POINTING_DEGREE_SCALES = {"pitch": 0.42, "yaw": -0.75}
"""The measured head rotation in Pointing'04 for each degree of its nominal tilt and pan."""
HEAD_CENTER_DEPTH, FACE_DEPTH, NOSE_DEPTH = 0.25, 0.45, 0.14
"""In face widths: from the rotation axis to the head's center, from there to the face, and on to the nose's tip."""


def _warp_by_flow(image: Image, flow: Floats) -> Image:
    y, x = np.indices(image.shape, np.float32)
    return cv2.remap(image, x - flow[..., 0], y - flow[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def create_morph_renderer(photos: Mapping[float, Image]) -> HeadRenderer:
    """Return a renderer that interpolates between `photos`, keyed by angle, along their optical flow."""
    angles, estimator = sorted(photos), cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    pairs = [(photos[low], photos[high]) for low, high in pairwise(angles)]
    flows = [(estimator.calc(a, b, None), estimator.calc(b, a, None)) for a, b in pairs]  # type: ignore[call-overload]

    def render_head(angle: float) -> Image:
        position = float(np.interp(angle, angles, range(len(angles))))
        index = min(int(position), len(pairs) - 1)
        alpha, (low, high), (forward, backward) = position - index, pairs[index], flows[index]
        from_low, from_high = _warp_by_flow(low, forward * alpha), _warp_by_flow(high, backward * (1 - alpha))
        return cv2.addWeighted(from_low, 1 - alpha, from_high, alpha, 0)

    return render_head


def create_ellipsoid_renderer(portrait: Image, face: CropTransform, axis: Axis) -> HeadRenderer:
    """Return a renderer that maps a frontal `portrait` onto an ellipsoid and rotates that."""
    image, size = to_grayscale(portrait), abs(face.axis)
    y, x = np.indices(image.shape)
    position = (x + 1j * y - face.centre) / size
    radius = np.hypot(position.real / 0.55, position.imag / 0.8)
    nose = NOSE_DEPTH * np.exp(-((position.real / 0.09) ** 2) - ((position.imag - 0.1) / 0.14) ** 2)
    depth = HEAD_CENTER_DEPTH * np.clip(4 - 3 * radius, 0, 1) + FACE_DEPTH * np.sqrt(np.clip(1 - radius**2, 0, 1))
    max_flow = (size * (depth + nose)[..., None] * ((0, -1) if axis == "pitch" else (1, 0))).astype(np.float32)

    def render_head(angle: float) -> Image:
        flow = max_flow * math.sin(math.radians(angle))
        return _warp_by_flow(image, np.dstack([_warp_by_flow(component, flow) for component in cv2.split(flow)]))

    return render_head


def build_portrait_puppets(portrait: Image, detector: FaceDetector) -> dict[Axis, HeadRenderer]:
    """Return a renderer for each axis, at half the size of `portrait`."""
    image = cv2.resize(portrait, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    face = max(detector.find(image), key=lambda face: face.size).pose
    return {
        "pitch": create_ellipsoid_renderer(image, face, "pitch"),
        "yaw": create_ellipsoid_renderer(image, face, "yaw"),
    }


def build_pointing_puppets(items: Sequence[Item]) -> Iterator[dict[Axis, HeadRenderer]]:
    """Yield a renderer for each axis, for each of Pointing'04's sittings among `items`."""

    def get_sitting(item: Item) -> str:
        return item.groups["sitting"]

    for _, sitting in groupby(sorted(items, key=get_sitting), get_sitting):
        poses = {(int(item.groups["tilt"]), int(item.groups["pan"])): item for item in sitting}
        series: dict[Axis, dict[int, Item]] = {
            "pitch": {tilt: poses[tilt, 0] for tilt in (-60, -30, -15, 0, 15, 30)},
            "yaw": {pan: poses[0, pan] for pan in range(-45, 46, 15)},
        }
        yield {
            axis: create_morph_renderer(
                {
                    angle * POINTING_DEGREE_SCALES[axis]: to_grayscale(next(item.frames()).image)
                    for angle, item in items_by_angle.items()
                }
            )
            for axis, items_by_angle in series.items()
        }


class HeadMotion(NamedTuple):
    """Keyframes about one axis: from 0, the head reaches each of `angles` in the matching `seconds`."""

    kind: str
    axis: Axis
    angles: Sequence[float]
    seconds: Sequence[float]

    @property
    def gestures(self) -> list[str]:
        """The gestures that the recognizer should report."""
        return [self.kind] if self.kind in ("nod", "shake") else []

    def render_frames(self, renderer: HeadRenderer, fps: float) -> Iterator[Frame]:
        """Yield noisy frames with cosine easing, and a still head for 0.6 s before and 0.9 s after."""
        times, angles = np.cumsum([0, 0.6, *self.seconds, 0.9]), [0, 0, *self.angles, self.angles[-1]]
        positions = np.interp(np.arange(0, times[-1], 1 / fps), times, range(len(times)))
        smoothed_positions = np.floor(positions) + (1 - np.cos(np.pi * (positions % 1))) / 2
        return add_sensor_noise(map(renderer, np.interp(smoothed_positions, range(len(angles)), angles).tolist()), fps)


def generate_head_motions() -> list[HeadMotion]:
    """Return nods and shakes at 1 to 3 Hz, and glances and turns that are not gestures."""
    motions = []
    for stroke_s, scale in product((0.17, 0.28, 0.45), (1, 1.5)):
        motions.append(HeadMotion("nod", "pitch", [-10 * scale, 2, -10 * scale, 0], [stroke_s] * 4))
        motions.append(HeadMotion("shake", "yaw", [10 * scale, -10 * scale, 10 * scale, 0], [stroke_s] * 4))
    motions += [HeadMotion("nod", "pitch", [-15, 0], [stroke_s] * 2) for stroke_s in (0.22, 0.35)]
    for hold_s in (0.6, 1.5):
        motions.append(HeadMotion("glance down", "pitch", [-20, -20, 0], [0.3, hold_s, 0.3]))
        durations = [0.3, hold_s + 0.2, 0.5, hold_s + 0.2, 0.3]
        motions.append(HeadMotion("look left and right", "yaw", [25, 25, -25, -25, 0], durations))
    motions += [HeadMotion("one turn", "yaw", [28, 28, 0], [0.3, hold_s, 0.3]) for hold_s in (0.05, 1)]
    return [*motions, HeadMotion("look down", "pitch", [-20], [0.3])]

"""Image warping by optical flow, and sharp averaging of faces."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from recognizer.arrays import Floats, Image
from recognizer.geometry import to_grayscale


@cache
def get_pixel_grid(height: int, width: int) -> Floats:
    """Return [height, width, 2]: each pixel's x and y."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)


def make_vector(*values: float) -> Floats:
    return np.array(values, np.float32)


def gaussian_blur(image: Floats, sigma: float) -> Floats:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def smoothstep(values: Floats | float, zero: float, one: float) -> Floats:
    """Interpolate smoothly from 0 where `values` is `zero` to 1 where it is `one`."""
    x = np.clip((np.asarray(values, np.float32) - zero) / (one - zero), 0, 1)
    return np.asarray(x * x * (3 - 2 * x))


def make_ellipse_mask(size: int, center: tuple[float, float], radii: tuple[float, float], solid: float) -> Floats:
    """Return [size, size, 1]: 1 within the `solid` part of an ellipse, fading to 0 at its edge."""
    return smoothstep(np.linalg.norm((get_pixel_grid(size, size) - center) / radii, axis=2, keepdims=True), 1, solid)


def warp_image(image: Floats, flow: Floats) -> Floats:
    """Return the image whose pixel p is that of `image` at p + flow[p]."""
    positions = (get_pixel_grid(*flow.shape[:2]) + flow).astype(np.float32)
    return cv2.remap(image, positions[..., 0], positions[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def estimate_flow(target: Floats, image: Floats, smooth: float) -> Floats:
    """Return the flow that warps `image` onto `target`."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setPatchSize(12)
    estimator.setPatchStride(4)
    estimator.setVariationalRefinementAlpha(40)
    estimator.setVariationalRefinementIterations(10)
    return gaussian_blur(estimator.calc(extract_edges(target), extract_edges(image), None), smooth)  # type: ignore[call-overload]


def extract_edges(image: Floats) -> Image:
    """Return `image` with lighting and skin tone removed by local contrast normalization."""
    detail = to_grayscale(image).astype(np.float32)
    detail -= gaussian_blur(detail, 12)
    return np.asarray(np.clip(128 + 45 * detail / (np.sqrt(gaussian_blur(detail**2, 16)) + 4), 0, 255), np.uint8)


def average_faces(images: Sequence[Image]) -> Floats:
    """Average roughly aligned faces, warping each onto their mean shape from coarse to fine."""
    mean = np.array(images, np.float32).mean(0)
    for smooth in 8, 5, 3, 2, 2:
        flows = np.array([estimate_flow(mean, image, smooth) for image in images])
        flows -= flows.mean(0)  # keeps the average at the mean shape
        mean = np.array([warp_image(*pair) for pair in zip(images, flows, strict=True)], np.float32).mean(0)
    return np.asarray(mean)

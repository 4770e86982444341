"""Fitting the limits on which faces are detected and read."""

from dataclasses import replace

import cv2
import numpy as np

from recognizer.detection.face_detector import FaceDetector
from recognizer.detection.quality import measure_contrast
from recognizer.sources import Frame
from recognizer.training.calibration.search import bisect_threshold
from recognizer.training.calibration.validation_data import ValidationData, load_image
from recognizer.training.datasets.discovery import find_scenes
from recognizer.training.datasets.scenes import erase_faces, read_scenes
from recognizer.training.evaluation.synthetic_video import scale_brightness
from recognizer.training.evaluation.traces import Tracer

MAX_FALSE_DETECTION_RATE = 0.01
"""The fraction of images without a face in which one may be detected."""
MIN_DIM_AGREEMENT = 0.7
"""The fraction of dimmed faces that must keep the top emotion that they have in good light."""
DIM_PHOTO_COUNT, AGREEMENT_WINDOW = 1000, 100
MAX_READABLE_PAN = 75
"""The pan in Pointing'04 that separates a half profile, which is read, from a full one."""


def fit_detection_threshold(data: ValidationData) -> float:
    """Fit on scenes that have no face or whose faces are erased. There are few, so each is also cropped and flipped."""
    images = []
    for scene in read_scenes(find_scenes([data.directory]), "validation"):
        image = (erase_faces(scene) if scene.faces else scene).image
        rows, columns = (side // 5 for side in image.shape)
        crops = image, image[rows:, columns:], image[:-rows, :-columns]
        images += [cv2.resize(view, None, fx=2, fy=2) for crop in crops for view in (crop, cv2.flip(crop, 1))]
    max_false_count = MAX_FALSE_DETECTION_RATE * len(images)

    def create_detector(threshold: float) -> FaceDetector:
        parameters = replace(data.bundle.parameters, detection_threshold=threshold)
        return FaceDetector(False, data.bundle.with_parameters(parameters))

    hard_images = list(filter(create_detector(0).find, images))
    return bisect_threshold(
        lambda threshold: sum(map(bool, map(create_detector(threshold).find, hard_images))) <= max_false_count, 0, 8
    )


def fit_max_head_angle(data: ValidationData) -> float:
    """Return the median estimated yaw at `MAX_READABLE_PAN`."""
    yaws = [abs(sight.face.yaw) for item, (sight,) in data.pointing if abs(int(item.groups["pan"])) == MAX_READABLE_PAN]
    return round(float(np.median(yaws)))


def fit_min_contrast(data: ValidationData) -> float:
    """Return the lowest contrast at which dimmed, noisy FairFace photos reach `MIN_DIM_AGREEMENT`."""
    tracer, random = Tracer(data.bundle), np.random.default_rng(0)
    results = []
    for item, (bright,) in data.fairface[:DIM_PHOTO_COUNT]:
        image = load_image(item)
        dimmed = scale_brightness(image, random.uniform(2, 12) / max(image.mean(), 12))
        dimmed = (dimmed + random.normal(0, 0.7, dimmed.shape)).clip(0, 255).round().astype(np.uint8)
        for dim in tracer([Frame(dimmed, 0)]):
            if bright.ensemble_outputs and dim.ensemble_outputs:
                agrees = bright.ensemble_outputs.logits.argmax() == dim.ensemble_outputs.logits.argmax()
                results.append((measure_contrast(dim.crop), agrees))
    contrasts, agreements = np.array(sorted(results)).T
    agreement_rates = np.convolve(agreements, np.ones(AGREEMENT_WINDOW) / AGREEMENT_WINDOW, "valid")
    return round(float(contrasts[AGREEMENT_WINDOW // 2 + (agreement_rates >= MIN_DIM_AGREEMENT).argmax()]), 2)

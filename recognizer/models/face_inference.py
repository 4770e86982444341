"""Stateless, batched inference of a face CNN on face crops."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from recognizer.arrays import Floats, Image, softmax
from recognizer.detection.face_detector import MIN_TRACKING_SCORE, FaceDetector
from recognizer.emotions import EMOTIONS
from recognizer.errors import InputError
from recognizer.geometry import CropTransform, extract_crop
from recognizer.models.onnx_model import DEFAULT_BUNDLE, ModelBundle, ModelOutput, OnnxModel
from recognizer.models.output_layout import MIRRORED_FACE_ATTRIBUTES

CROP_BATCH_SIZE = 8
_MIRRORED_COLUMNS = np.array(MIRRORED_FACE_ATTRIBUTES)


def infer_faces(model: OnnxModel, crops: Sequence[Image], mirror_flags: Sequence[bool]) -> list[ModelOutput]:
    """Return one output for each aligned crop of the model's size, from a single run of `model`.

    A crop whose flag is set is also run mirrored. Logits are averaged over the views, and over a model's regions.
    """
    views = []
    for crop, is_mirrored in zip(crops, mirror_flags, strict=True):
        views += [crop, crop[:, ::-1]] if is_mirrored else [crop]
    logits, features, attributes = model.infer(np.array(views)[:, None])
    outputs, end = [], 0
    for is_mirrored in mirror_flags:
        start, end = end, end + 1 + is_mirrored
        decisions, movements = logits[start:end].reshape(-1, len(EMOTIONS)), None
        if attributes is not None:
            movements = attributes[start]
            if is_mirrored:
                movements = (movements + attributes[start + 1, _MIRRORED_COLUMNS[: len(movements)]]) / 2
        mean_logits = decisions.mean(0) if len(decisions) > 1 else decisions[0]
        outputs.append(ModelOutput(mean_logits, None if features is None else features[start:end], movements))
    return outputs


def score_faces(crops: Image, model: str | Path | None = None) -> Floats:
    """Return [N, 7] probabilities, in the order of `EMOTIONS`, for uint8 [N, height, width] tight grayscale face crops.

    `model` is the path of a face CNN or of a model directory; the default is the bundled one. Crops of another shape
    or dtype, and a missing or damaged model, raise `InputError`.
    """
    crops = np.asarray(crops)
    if crops.dtype != np.uint8 or crops.ndim != 3 or 0 in crops.shape[1:]:
        raise InputError(f"crops is {crops.dtype} {list(crops.shape)}, but must be uint8 [N, height, width]")
    bundle = ModelBundle.load(Path(model)) if model and Path(model).is_dir() else DEFAULT_BUNDLE
    network = OnnxModel(model, "face") if model and bundle is DEFAULT_BUNDLE else bundle.get_model("face")
    logits = compute_crop_logits(crops, network, FaceDetector(True, bundle))
    return softmax(bundle.get_calibration(network).apply(logits))


def compute_crop_logits(crops: Image, network: OnnxModel, detector: FaceDetector) -> Floats:
    """Return uncalibrated [N, 7] logits for tight crops: the mean over each resized and aligned, and their mirrors."""
    logits = np.empty((len(crops), len(EMOTIONS)), np.float32)
    for start in range(0, len(crops), CROP_BATCH_SIZE):
        batch = np.s_[start : start + CROP_BATCH_SIZE]
        views = np.array([_resize_and_align(crop, detector, network.metadata["size"]) for crop in crops[batch]])
        inputs = np.concatenate([views, views[..., ::-1]], 1).reshape(-1, 1, *views.shape[2:])
        logits[batch] = network.compute_logits(inputs).reshape(len(views), -1, len(EMOTIONS)).mean(1)
    return logits


def _resize_and_align(crop: Image, detector: FaceDetector, size: int) -> tuple[Image, Image]:
    """Return `crop` resized, and aligned. If `detector` finds no face in it, both are the resized crop."""
    crop = np.ascontiguousarray(crop)
    resized = cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA)
    face = detector.refine_detection(crop, CropTransform.from_rectangle(0, 0, *crop.shape[::-1]))
    face = detector.refine_detection(crop, face.pose)
    return resized, extract_crop(crop, face.pose, size) if face.score > MIN_TRACKING_SCORE else resized

"""The recall and false positive rate of face detection on labeled scenes."""

import time
from collections.abc import Iterable, Sequence

from recognizer.messages import Reading
from recognizer.pipeline import Recognizer
from recognizer.training.datasets.scenes import LabeledScene
from recognizer.training.evaluation.metrics import Figures, mean

MIN_LABEL_SCORE, MIN_WIDTH_FRACTION = 0.8, 0.1
"""A labeled face counts toward recall from this score, and this width as a fraction of the image's long side."""
MIN_IOU = 0.5
"""The intersection over union from which a reading matches a labeled face."""


def compute_iou(first: Sequence[float], second: Sequence[float]) -> float:
    """Return the intersection over union of two boxes of x, y, width and height."""
    width, height = (min(first[i] + first[i + 2], second[i] + second[i + 2]) - max(first[i], second[i]) for i in (0, 1))
    intersection = max(width, 0) * max(height, 0)
    return intersection / (first[2] * first[3] + second[2] * second[3] - intersection)


def evaluate_scenes(scenes: Iterable[LabeledScene], recognizer: Recognizer) -> Figures:
    """Process each scene as a photo, and return the detection metrics."""
    faces: list[tuple[bool | None, Reading | None]] = []
    false_positives, durations = [], []
    for scene in scenes:
        recognizer.reset()
        started = time.thread_time()
        readings = [message for message in recognizer.process(scene.image, 0) if isinstance(message, Reading)]
        durations.append(time.thread_time() - started)
        if not scene.faces:
            false_positives.append(bool(readings))
        for face in scene.faces:
            if face.score >= MIN_LABEL_SCORE and face.box[2] >= MIN_WIDTH_FRACTION * max(scene.image.shape):
                match = next((reading for reading in readings if compute_iou(reading.box, face.box) >= MIN_IOU), None)
                readings = [reading for reading in readings if reading is not match]
                faces.append((face.masked, match))
    return {
        "count": len(durations),
        "faces": len(faces),
        "found": mean(match is not None for _, match in faces),
        "masked_faces": sum(masked is True for masked, _ in faces),
        "masked_found": mean(match is not None for masked, match in faces if masked),
        "masks_recognised": mean(match.masked for masked, match in faces if masked and match),
        "bare_called_masked": mean(match.masked for masked, match in faces if masked is False and match),
        "empty_scenes": len(false_positives),
        "false_face": mean(false_positives),
        "ms_per_scene": mean(1000 * duration for duration in durations),
    }

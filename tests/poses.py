"""Seven synthetic expressions, warped from the demo clip's neutral face, that only a profile can recognize."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from recognizer import EMOTIONS, Recognizer
from recognizer.detection.face_detector import FaceDetector
from recognizer.geometry import CropTransform, extract_crop
from recognizer.messages import Reading
from recognizer.profiles.fitting import fit_profile
from recognizer.sources import open_file

CLIP = Path(__file__).resolve().parents[1] / "hci/demo/clip.mp4"
SIDE = 160
DISPLACEMENTS = {  # of the brows and of the mouth's corners, outwards + downwards × j, in face widths
    "angry": (-0.03 + 0.05j, -0.04),
    "disgust": (0.05j, -0.06j),
    "fear": (-0.05 - 0.05j, 0.06 + 0.03j),
    "happy": (0.06, 0.06 - 0.06j),
    "neutral": (0, 0),
    "sad": (-0.06, 0.07j),
    "surprise": (-0.08j, -0.06 + 0.03j),
}


@cache
def _render_still(emotion):
    with open_file(str(CLIP)) as clip:
        image = next(frame.image for frame in clip if frame.t >= 0.5)
    [face] = FaceDetector().find(image, [])
    crop = extract_crop(image, CropTransform(face.pose.centre, 2 * face.pose.axis), SIDE)
    y, x = np.mgrid[:SIDE, :SIDE]
    position = ((x + 1j * y) / SIDE - 0.5 - 0.5j) * 2
    eye = (face.eye.centre - face.pose.centre) / face.pose.axis
    shift = np.zeros_like(position)
    for displacement, anchor in zip(DISPLACEMENTS[emotion], (-eye.conjugate() - 0.08j, 0.16 + 0.28j), strict=True):
        for center, offset in ((anchor, displacement), (-anchor.conjugate(), -np.conj(displacement))):
            shift += offset * np.exp(-((abs(position - center) / 0.13) ** 2)) * SIDE / 2
    return cv2.remap(crop, np.float32(x - shift.real), np.float32(y - shift.imag), cv2.INTER_LINEAR), eye


def render_expression(emotion, t, seed=0):
    """Return a grayscale frame of an expression, with a swaying head and sensor noise."""
    sway = cv2.getRotationMatrix2D((SIDE / 2, SIDE), 2 * np.sin(2 * t + seed), 1)
    crop = cv2.warpAffine(_render_still(emotion)[0], sway, (SIDE, SIDE), borderMode=cv2.BORDER_REPLICATE)
    noise = np.random.default_rng([seed, round(1000 * t)]).normal(0, 2, crop.shape)
    return (crop + noise).clip(0, 255).astype(np.uint8)


def get_eye_box():
    """Return x, y, width and height of the eye in those frames."""
    centre = (_render_still("neutral")[1] / 2 + 0.5 + 0.5j) * SIDE
    return round(centre.real) - 18, round(centre.imag) - 18, 36, 36


def write_video(path, frames, fps):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"FFV1"), fps, (SIDE, SIDE), False)
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def read_expression(recognizer, emotion, seconds=1.0, seed=9, fps=10):
    """Return the readings of an expression, after a reset."""
    recognizer.reset()
    times = np.arange(0, seconds, 1 / fps)
    return [
        m for t in times for m in recognizer.process(render_expression(emotion, t, seed), t) if isinstance(m, Reading)
    ]


def collect_examples(recognizer, shown=None):
    """Return two examples for each emotion; `shown` maps an emotion to the one that is posed instead."""

    def generate_example(emotion, seed):
        recognizer.reset()
        for t in np.arange(0, 1, 0.1):
            recognizer.process(render_expression(emotion, t, seed), t)
            yield recognizer.ensemble_outputs

    return {
        e: [list(generate_example((shown or {}).get(e, e), 10 * (i + 1) + n)) for n in (0, 1)]
        for i, e in enumerate(EMOTIONS)
    }


def enroll_profile(path, recognizer=None, shown=None):
    recognizer = recognizer or Recognizer()
    path.write_text(fit_profile(collect_examples(recognizer, shown), recognizer.model_signatures).model_dump_json())
    return path

"""Synthetic sights, for testing analyzers without running the networks."""

import math

import numpy as np

from recognizer import EMOTIONS
from recognizer.analyzers.base import Sight
from recognizer.face.sighting import Face
from recognizer.geometry import CropTransform
from recognizer.messages import Head
from recognizer.models.fusion import EnsembleOutputs
from recognizer.models.onnx_model import DEFAULT_BUNDLE, ModelOutput
from recognizer.models.output_layout import MOVEMENTS
from recognizer.preprocessing import PreprocessedFrame
from recognizer.training.evaluation.traces import replay_traces

CROP = np.zeros((48, 48), np.uint8)
PIXELS_PER_DEGREE = 100 / 80
"""How far the face moves in the frame when the head rotates."""


def make_sight(t, since, yaw=0.0, pitch=0.0, slid=0j, logits=None, eyes_hidden=False, blendshapes=None, **movements):
    """Return a sight of a neutral face. `slid` translates it, in pixels; `logits` and `movements` override defaults."""
    transform = CropTransform(300 + 200j + complex(yaw, -pitch) * PIXELS_PER_DEGREE + slid, 100 + 0j)
    face = Face(transform, transform, transform.centre, 100 + 100j, 1.0, yaw=yaw, pitch=pitch)
    logits = {"neutral": 5} | (logits or {})
    output = ModelOutput(np.array([logits.get(name, 0) for name in EMOTIONS], np.float32))
    return Sight(
        PreprocessedFrame.from_frame(CROP, t, None, 0),
        face,
        CROP,
        Head(yaw=yaw, pitch=pitch, facing=True),
        primary=True,
        masked=False,
        shows=frozenset({"head", "eye", "face", "mouth"}),
        since=since,
        cue_output=output,
        movements=dict.fromkeys(MOVEMENTS, 0.02) | movements,
        blendshapes=blendshapes or {},
        eyes_hidden=eyes_hidden,
        ensemble_outputs=EnsembleOutputs({"face": output}, np.ones(1), False),
    )


def simulate_sights(seconds, get_arguments, fps=15):
    """Return analyzed sights of one person. `get_arguments(t)` returns the keyword arguments of `make_sight`."""
    times = [index / fps for index in range(round(seconds * fps))]
    trace = [make_sight(t, 1 / fps if t else math.inf, **get_arguments(t)) for t in times]
    return next(replay_traces([trace], DEFAULT_BUNDLE))


def list_gestures(sights):
    return [name for sight in sights for name in sight.gestures]


def interpolate(t, *points):
    """Interpolate linearly between (time, value) `points`."""
    return float(np.interp(t, *zip(*points, strict=True)))

"""On-device recognition of facial expressions: frames in, messages out.

The names below load on first use, so that importing the message types loads no OpenCV or ONNX Runtime.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recognizer.analyzers.base import Sight as Sight
    from recognizer.emotions import EMOTIONS as EMOTIONS
    from recognizer.errors import InputError as InputError
    from recognizer.models.face_inference import score_faces as score_faces
    from recognizer.pipeline import Recognizer as Recognizer
    from recognizer.seen.model import SeenModel as SeenModel
    from recognizer.settings import Settings as Settings

# ONNX Runtime otherwise stores a device id and reports usage from the moment it is imported. Nothing may be sent.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

_MODULE_BY_NAME = {
    "EMOTIONS": "emotions",
    "InputError": "errors",
    "Recognizer": "pipeline",
    "SeenModel": "seen.model",
    "Settings": "settings",
    "Sight": "analyzers.base",
    "score_faces": "models.face_inference",
}
__all__ = ["EMOTIONS", "InputError", "Recognizer", "SeenModel", "Settings", "Sight", "score_faces"]


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'recognizer' has no attribute {name!r}")
    return getattr(import_module(f"recognizer.{_MODULE_BY_NAME[name]}"), name)

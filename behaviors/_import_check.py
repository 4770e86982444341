"""Raise `ImportError` if a user's `recognizer.py` shadows the package. `hci` checks both package names itself."""

from importlib.util import find_spec
from pathlib import Path

_origin = getattr(find_spec("recognizer"), "origin", None)
if _origin and Path(_origin).parent != Path(__file__).parents[1] / "recognizer":
    raise ImportError(f"{_origin} hides seen-hci's own 'recognizer' package: rename it, for example to my_recognizer")

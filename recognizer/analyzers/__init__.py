"""Per-person analyzers. Each takes a `Sight`, and returns cues or reports gestures."""

from recognizer.analyzers.base import Analyzer, Sight
from recognizer.detection.quality import Need

__all__ = ["Analyzer", "Need", "Sight"]

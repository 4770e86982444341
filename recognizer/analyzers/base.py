"""The analyzer interface, its input, and the error boundary around user-supplied analyzers."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol, get_args

from recognizer.arrays import Image
from recognizer.detection.quality import Need
from recognizer.emotions import Emotion
from recognizer.errors import InputError
from recognizer.face.sighting import Face
from recognizer.geometry import extract_color_crop, extract_crop
from recognizer.messages import Head
from recognizer.models.fusion import EnsembleOutputs
from recognizer.models.onnx_model import ModelOutput
from recognizer.preprocessing import PreprocessedFrame

MAX_WARNING_LENGTH = 300
_logger = logging.getLogger("recognizer")


@dataclass(slots=True)
class Sight:
    """One person in one frame, with the results of the analyzers that ran earlier. Treat its arrays as read-only."""

    frame: PreprocessedFrame
    face: Face
    """The detection, in the coordinates of `image`."""
    crop: Image
    """The aligned face, or a close-up eye: uint8 [48, 48] grayscale."""
    head: Head | None
    """The smoothed head pose; None for a close-up eye."""
    primary: bool
    """Whether this is the person whom behaviours follow."""
    masked: bool
    """Whether the mouth is occluded or outside the frame."""
    shows: frozenset[Need]
    """The visible regions, out of those that an analyzer's `needs` can name."""
    since: float = math.inf
    """Seconds since this person was last readable."""
    cue_output: ModelOutput | None = None
    movements: Mapping[str, float] = field(default_factory=dict)
    """The unsmoothed network output for each visible facial movement, from 0 to 1."""
    blendshapes: Mapping[str, float] = field(default_factory=dict)
    """The unsmoothed value of each visible blendshape, from 0 to 1, by MediaPipe's names."""
    eyes_hidden: bool = False
    """Whether the eyes are occluded, as by opaque glasses."""
    ensemble_outputs: EnsembleOutputs | None = None
    scores: dict[Emotion, float] | None = None
    """Each emotion's smoothed score, if the face is readable."""
    emotion: Emotion | None = None
    """The debounced label, if there is one."""
    cues: dict[str, float] = field(default_factory=dict)
    """The cues computed so far, by name."""
    gestures: list[str] = field(default_factory=list)
    """The gestures that ended in this frame."""
    gesture_durations: dict[str, float] = field(default_factory=dict)
    """The duration of each of `gestures`, in seconds."""

    @property
    def t(self) -> float:
        """Seconds on the source's clock."""
        return self.frame.t

    @property
    def image(self) -> Image:
        """The whole frame after rotation: uint8, BGR or grayscale."""
        return self.frame.image

    def cut(self, size: int, *, colour: bool = False) -> Image:
        """Return `crop` at another size: uint8 [size, size] grayscale, or [size, size, 3] BGR."""
        if size == len(self.crop) and not colour:
            return self.crop
        return (extract_color_crop if colour else extract_crop)(self.frame.image, self.face.pose, size)

    def gesture(self, name: str, duration: float = 0.0) -> None:
        """Report a gesture that ends at `t` and lasted `duration` seconds.

        A `duration` that is negative or not finite raises `InputError`.
        """
        if not 0 <= duration < math.inf:
            raise InputError(f"the duration of {name!r} is {duration}, but must be a finite number of seconds from 0")
        self.gestures.append(name)
        self.gesture_durations[name] = float(duration)


class Analyzer(Protocol):
    """Pass the class to `Recognizer(analyzers=[...])`. Each person gets an instance, which is dropped when they leave.

    The class declares `cues` or `gestures`, each a mapping from a name to its meaning. It may set `needs` to a `Need`;
    the default is `face`. It is not called while that region is not visible, nor without consent in `by-consent` mode.
    """

    def update(self, sight: Sight) -> Mapping[str, float] | None:
        """Return this person's cues for one frame, omitting any whose region is not visible."""


type AnalyzerFactory = Callable[[], Analyzer]


def _get_plugin_name(plugin: object) -> str:
    return getattr(plugin, "__name__", type(plugin).__name__)


def validate_analyzer(factory: AnalyzerFactory) -> None:
    """Raise `InputError` unless `factory` is a valid analyzer class."""
    name = _get_plugin_name(factory)
    if not callable(factory):
        raise InputError(f"pass the analyzer's class, {name}, and not an instance: one is created for each person")
    if isinstance(factory, type) and not hasattr(factory, "update"):
        raise InputError(f"{name} has no method update(self, sight)")
    if not (getattr(factory, "cues", None) or getattr(factory, "gestures", None)):
        raise InputError(f'{name} declares no cues or gestures: add cues = {{"name": "What it means."}} to the class')
    if getattr(factory, "needs", "face") not in get_args(Need):
        raise InputError(f"{name}.needs must be one of {', '.join(get_args(Need))}")


def report_plugin_error(plugin: object, error: Exception, warnings: list[str]) -> None:
    """Append to `warnings` and log the traceback, once for each `plugin`."""
    prefix = f"{_get_plugin_name(plugin)} failed, and is skipped in each frame where it fails: "
    if not any(warning.startswith(prefix) for warning in warnings):
        warnings.append(f"{prefix}{type(error).__name__}: {error}"[:MAX_WARNING_LENGTH])
        _logger.error("%s failed", _get_plugin_name(plugin), exc_info=error)


class PluginAnalyzer:
    """Runs a user's analyzer. An exception or an undeclared name discards its output for that frame."""

    def __init__(self, factory: AnalyzerFactory, warnings: list[str]) -> None:
        self._factory, self._warnings = factory, warnings
        self._analyzer: Analyzer | None = None
        self.needs: Need = getattr(factory, "needs", "face")

    def update(self, sight: Sight) -> dict[str, float]:
        gesture_count = len(sight.gestures)
        try:
            if self._analyzer is None:
                self._analyzer = self._factory()
            result = self._analyzer.update(sight) or {}
            cues = {name: float(value) for name, value in result.items() if value is not None}
            for attribute, names in (("cues", cues), ("gestures", sight.gestures[gesture_count:])):
                if undeclared := set(names) - set(getattr(self._factory, attribute, ())):
                    raise InputError(f"it reported {undeclared.pop()!r}, which is not declared in its {attribute}")
        except Exception as error:
            del sight.gestures[gesture_count:]
            report_plugin_error(self._factory, error, self._warnings)
            return {}
        return {name: value for name, value in cues.items() if math.isfinite(value)}

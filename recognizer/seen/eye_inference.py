"""Selection of one person's eye, and the sliding input window that SEEN runs on."""

from collections import deque
from typing import NamedTuple

import numpy as np

from recognizer.arrays import EVENT, Events, Floats, Image
from recognizer.face.sighting import Face
from recognizer.geometry import CropTransform, extract_crop
from recognizer.messages import Head
from recognizer.models.onnx_model import ModelOutput
from recognizer.models.output_layout import EYE_MOVEMENTS, MIRRORED_MOVEMENTS
from recognizer.preprocessing import PreprocessedFrame
from recognizer.seen.event_simulator import EventSimulator
from recognizer.seen.model import SeenModel
from recognizer.timing import RateLimiter

CLIPPED_LEVELS = bytes([*range(10), *range(250, 256)])
"""The underexposed and overexposed gray levels."""
YAW_SCALE_DEGREES = 100
"""The yaw that is penalized as much as a fully clipped eye region."""
SWITCH_MARGIN = 0.15
"""Hysteresis: the other eye is selected when its score is higher by this margin."""


class EyeCrop(NamedTuple):
    pose: CropTransform
    mirrored: bool
    """Whether it must be mirrored to look like the eye on an image's left."""


def _compute_unclipped_fraction(region: Image) -> float:
    return len(region.tobytes().translate(None, CLIPPED_LEVELS)) / region.size


class EyeSelector:
    """Selects the eye that is nearer to the camera or better exposed, with hysteresis."""

    def __init__(self) -> None:
        self.eye: EyeCrop | None = None
        self._uses_right_eye = False

    def update(self, face: Face, crop: Image, head: Head | None) -> EyeCrop:
        """Return the selected eye. `crop` is the aligned 48×48 face, and `head` is None for a close-up eye."""
        if head:
            advantage = (
                _compute_unclipped_fraction(crop[9:27, 25:43])
                - _compute_unclipped_fraction(crop[9:27, 5:23])
                - head.yaw / YAW_SCALE_DEGREES
            )
            self._uses_right_eye = advantage > (-SWITCH_MARGIN if self._uses_right_eye else SWITCH_MARGIN)
        self.eye = EyeCrop(face.eye, face.mirrored)
        if self._uses_right_eye:
            center, axis = face.pose
            self.eye = EyeCrop(
                CropTransform(center - axis * ((face.eye.centre - center) / axis).conjugate(), face.eye.axis), True
            )
        return self.eye


FRAME_S = 1 / 30
"""The time that one event frame covers."""
NO_EVENT = 127
_POLARITY_LEVELS = np.array([0, 255], np.uint8)


def draw_events(events: Events, frame: Image) -> None:
    """Draw events on an event frame: each pixel shows its last one, 255 for brighter and 0 for darker."""
    frame[events["y"], events["x"]] = _POLARITY_LEVELS.take(events["on"])


def compute_event_bounds(steps: int, skip: int) -> Floats:
    """Return [steps, 2]: when each event frame of the setting En-Sk starts and ends, in seconds from the present."""
    ends = FRAME_S * (skip + 1) * np.arange(1 - steps, 1)
    return np.stack([ends - FRAME_S, ends], 1)


class EyeWindow:
    """A sliding time window of one eye's crops and events, as long as the setting En-Sk requires."""

    def __init__(self, size: int, steps: int, skip: int) -> None:
        self.size = size
        bounds = compute_event_bounds(steps, skip)
        self._ends, self._bounds = bounds[:, 1], bounds.ravel() + 1e-6
        self._samples: deque[tuple[float, Image, Events]] = deque()

    def add(self, t: float, crop: Image, events: Events) -> None:
        """Append the eye's crop at `t`, and the events since the previous crop."""
        self._samples.append((t, crop, events))
        while len(self._samples) > 1 and self._samples[1][0] <= t + self._bounds[0]:
            self._samples.popleft()

    def get_intensity_frames(self) -> Image:
        """Return the intensity frames nearest to the first and the last event frame, [2, size, size]."""
        now, last, _ = self._samples[-1]
        start = now + float(self._ends[0])
        return np.array([min(self._samples, key=lambda sample: abs(sample[0] - start))[1], last])

    def render_event_frames(self, sensor: tuple[tuple[int, ...], CropTransform] | None = None) -> Image:
        """Return the event frames, [steps, size, size].

        Simulated events are in the crop's pixels. For sensor events, `sensor` is its shape and the eye's crop on it.
        """
        shape = sensor[0] if sensor else (self.size, self.size)
        frames = np.full((len(self._ends), *shape), NO_EVENT, np.uint8)
        bounds = self._samples[-1][0] + self._bounds
        for _, _, events in self._samples:
            if events.size:
                offsets = events["t"].searchsorted(bounds, "right").tolist()
                for frame, start, end in zip(frames, offsets[::2], offsets[1::2], strict=True):
                    if end > start:
                        draw_events(events[start:end], frame)
        return np.array([extract_crop(frame, sensor[1], self.size) for frame in frames]) if sensor else frames


_NO_EVENTS = np.empty(0, EVENT)


class EyeStream:
    """Runs SEEN on one person's eye, at most `rate` times a second.

    If the camera gives no events and the model needs them, they are simulated.
    """

    def __init__(self, model: SeenModel, rate: float) -> None:
        self._model, self._rate_limiter = model, RateLimiter(rate)
        self._window = EyeWindow(model.size, model.steps, model.skip)
        self._simulator = EventSimulator() if model.needs_events else None
        self._output = ModelOutput(np.zeros(0), None)
        self.events: Image | None = None
        """The last event frame that SEEN received, or None if there are no events."""

    def update(self, frame: PreprocessedFrame, eye: EyeCrop) -> ModelOutput:
        """Return the latest output. Between inferences, the same object is returned."""
        model, sensor_events, is_due = self._model, frame.events, self._rate_limiter.is_due(frame.t)
        if not (is_due or self._simulator or sensor_events is not None):
            return self._output
        crop = extract_crop(frame.image, eye.pose, model.size)
        crop = np.ascontiguousarray(crop[:, ::-1]) if eye.mirrored else crop
        simulated = self._simulator.step(frame.t, crop) if self._simulator and sensor_events is None else _NO_EVENTS
        self._window.add(frame.t, crop, simulated if sensor_events is None else sensor_events)
        if is_due:
            events = self._window.render_event_frames(
                None if sensor_events is None else (frame.sensor_shape, frame.to_sensor_coordinates(eye.pose))
            )
            events = events[..., ::-1] if eye.mirrored and sensor_events is not None else events
            output = model.read(self._window.get_intensity_frames(), events)
            if eye.mirrored and output.movements is not None:
                output = output._replace(movements=output.movements[MIRRORED_MOVEMENTS[: len(EYE_MOVEMENTS)]])
            self._output, self.events = output, events[-1] if self._simulator or sensor_events is not None else None
        return self._output

"""Simulation of an event camera from the brightness changes between video frames."""

from functools import lru_cache

import cv2
import numpy as np

from recognizer.arrays import EVENT, Events, Floats, Image

CONTRAST_THRESHOLD = 0.18
"""The change in log brightness per event. `benchmarks/events.py` fits this and `DARK_OFFSET` to a DAVIS346."""
DARK_OFFSET = 12.0
"""Gray levels added before the logarithm, to suppress events from noise in dark pixels."""

_FRACTION_BITS = 6
_THRESHOLD_UNITS = 1 << _FRACTION_BITS
"""Fixed-point units per threshold. Integer log brightness accumulates no rounding error."""
_TIME_SLOT_COUNT = 256
"""Distinct timestamps between two frames. They fit in a uint8, so a one-pass radix sort orders them."""


class EventSimulator:
    """Each pixel fires whenever its log brightness has moved a threshold from where it last fired.

    Log brightness is interpolated linearly between frames, so events have individual timestamps at any frame rate.
    """

    def __init__(self, threshold: float = CONTRAST_THRESHOLD, dark_offset: float = DARK_OFFSET) -> None:
        self._log_table = np.rint(np.log1p(np.arange(256) / dark_offset) * _THRESHOLD_UNITS / threshold).astype(
            np.int16
        )
        self._previous: tuple[float, Floats, Floats] | None = None

    def step(self, t: float, image: Image) -> Events:
        """Return the events between the previous grayscale image and `image`, which must have the same shape."""
        level: Floats = cv2.LUT(image, self._log_table).ravel()
        previous_t, previous_level, reference = self._previous or (t, level, level.copy())
        self._previous = t, level, reference
        change = level - reference
        pixels = (np.abs(change) >= _THRESHOLD_UNITS).nonzero()[0]
        if not pixels.size:
            return np.empty(0, EVENT)
        change, current = change.take(pixels), level.take(pixels)
        reference[pixels] = current - np.fmod(change, _THRESHOLD_UNITS)
        magnitude = np.abs(change)
        counts = (magnitude >> _FRACTION_BITS).astype(np.intp)
        pixel_indices = np.arange(pixels.size).repeat(counts)
        # An event's age is the brightness change after its crossing, as a fraction of the change between the frames.
        overshoot = (magnitude - (counts.cumsum() << _FRACTION_BITS)).take(pixel_indices) + np.arange(
            0, _THRESHOLD_UNITS * pixel_indices.size, _THRESHOLD_UNITS
        )
        ages = (
            overshoot * (_TIME_SLOT_COUNT / np.abs(current - previous_level.take(pixels))).take(pixel_indices)
        ).astype(np.uint8)
        order = ages.argsort(kind="stable")[::-1]
        pixel_indices = pixel_indices.take(order)
        events: Events = _get_event_templates(*image.shape).take(pixels.take(pixel_indices)).view(EVENT)
        events["t"] = t - ages.take(order) * ((t - previous_t) / _TIME_SLOT_COUNT)
        events["on"] = change.take(pixel_indices) > 0
        return events


@lru_cache(2)
def _get_event_templates(height: int, width: int) -> Events:
    """Return one event per pixel with x and y set, viewed as raw bytes, which NumPy copies fastest."""
    events = np.zeros((height, width), EVENT)
    events["y"], events["x"] = np.ogrid[:height, :width]
    return events.ravel().view(f"V{EVENT.itemsize}")

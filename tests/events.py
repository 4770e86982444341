"""Small synthetic event-camera scenes with known events."""

import numpy as np

from recognizer.arrays import EVENT
from recognizer.sources import Frame

SIZE = (32, 24)


def make_events(*rows):
    return np.array(list(rows), EVENT)


def make_event_scene(count=10, step=0.04):
    """Frame i has the uniform gray level i. Between frames, two adjacent pixels fire alternately, 2 ms apart."""
    events_per_frame = round(step / 0.002)
    return [
        Frame(
            np.full(SIZE[::-1], i % 256, np.uint8),
            round(i * step, 6),
            make_events(
                *(
                    (round((i - 1) * step + 0.002 * k, 6), 5 + k % 2, 7, k % 3 == 0)
                    for k in range(1, events_per_frame + 1)
                    if i
                )
            ),
        )
        for i in range(count)
    ]


def flatten_events(frames):
    return [row for frame in frames for row in frame.events.tolist()]

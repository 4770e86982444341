"""Frames of the bundled clip, and a harness that plays frames through a recognizer."""

from functools import cache
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np

from recognizer import Recognizer
from recognizer.sources import open_source

CLIP = Path(__file__).resolve().parents[1] / "hci" / "demo" / "clip.mp4"
CLIP_TIMES = {"neutral": 0.5, "happy": 4, "surprise": 7.5, "angry": 11, "sad": 14.5, "nobody": 21}
FPS = 30


@cache
def _load_clip_frames():
    names = {round(t * FPS): name for name, t in CLIP_TIMES.items()}
    with open_source(str(CLIP)) as source:
        return {names[index]: frame.image for index, frame in enumerate(source) if index in names}


def get_clip_frame(name):
    """Return a 640×480 frame of the clip that shows an emotion, or `nobody`."""
    return _load_clip_frames()[name].copy()


def read_frames(path):
    """Return the (image, t) pairs of a file."""
    with open_source(str(path)) as source:
        return [(frame.image, frame.t) for frame in source]


def compose_frame(*heads, width=640):
    """Return a plain room with (image, x, y, scale) heads drawn in it from back to front."""
    room = np.full((480, width, 3), 205, np.uint8)
    for image, x, y, scale in heads:
        head = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        room[y : y + head.shape[0], x : x + head.shape[1]] = head
    return room


class RecognizerHarness:
    """Feeds frames to a recognizer at a fixed rate, and collects its messages."""

    def __init__(self, *arguments, fps=FPS, **options):
        self.recognizer, self.fps, self.frame_count, self.messages = Recognizer(*arguments, **options), fps, 0, []

    @property
    def t(self):
        return self.frame_count / self.fps

    def show(self, image, seconds=None):
        """Process `image` for `seconds`, or for one frame. A callable is given the progress, from 0 to 1."""
        count = round(seconds * self.fps) if seconds else 1
        for index in range(count):
            self.messages += self.recognizer.process(image(index / count) if callable(image) else image, self.t)
            self.frame_count += 1
        return self

    def of(self, message_type):
        return [message for message in self.messages if message.type == message_type]

    @property
    def last(self):
        return self.of("reading")[-1]

    @property
    def changes(self):
        return [message.emotion for message in self.of("emotion.changed")]


def run_recognizer(frames, *arguments, **options):
    """Return the messages for (image, t) pairs."""
    recognizer = Recognizer(*arguments, **options)
    return [message for image, t in frames for message in recognizer.process(image, t)]


def list_emotions(messages):
    """Return the emotions of the readings in order, without consecutive repeats."""
    return [emotion for emotion, _ in groupby(message.emotion for message in messages if message.type == "reading")]

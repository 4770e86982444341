"""Write a copy of a photo or video with a box and a label on each face."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from hci.analysis.drawing import EMOTION_COLORS, draw_text, measure_text_width, save_image
from hci.analysis.regions import RegionNames
from hci.analysis.text_formats import format_emotion, get_confidence
from hci.output_files import OutputFile
from recognizer.arrays import Image
from recognizer.messages import Reading
from recognizer.timing import FrameIntervalEstimator

if TYPE_CHECKING:
    from hci.analysis.encoding import VideoEncoder

VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".webm")


def draw_annotations(image: Image, readings: Sequence[Reading], region_names: RegionNames | None = None) -> Image:
    """Return a BGR copy with a box and a label on each face; the primary person's box is thicker."""
    image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()
    font_size = max(12, max(image.shape) // 45)
    for reading in readings:
        x, y, width, height = reading.box
        color = EMOTION_COLORS[reading.emotion or "unsure"]
        cv2.rectangle(
            image, (x, y), (x + width, y + height), color, max(1, font_size // (6 if reading.primary else 14))
        )
        score = get_confidence(reading)
        person = (region_names or {}).get(reading.person, reading.person)
        text = f"{person} {format_emotion(reading)}" + ("" if score is None else f" {score:.0%}")
        label_width, label_height = measure_text_width(text, font_size) + font_size // 2, font_size * 3 // 2
        left, top = max(0, min(x, image.shape[1] - label_width)), max(0, y - label_height)
        cv2.rectangle(image, (left, top), (left + label_width, top + label_height), color, cv2.FILLED)
        draw_text(image, text, left + font_size // 4, top + font_size * 11 // 10, font_size)
    return image


def _letterbox_image(image: Image, width: int, height: int) -> Image:
    """Scale `image` to fit `width` and `height` at its own aspect ratio, centered on black."""
    scale = min(width / image.shape[1], height / image.shape[0])
    x, y = (width - scale * image.shape[1]) / 2, (height - scale * image.shape[0]) / 2
    return cv2.warpAffine(image, np.array([[scale, 0, x], [0, scale, y]]), (width, height))


class AnnotatedMediaWriter:
    """Writes annotated frames. A video is resampled to a constant frame rate, with black frames in a gap.

    Its audio is copied from `audio_path`. The file is anonymous until `finalize`, so a killed run leaves no images.
    """

    def __init__(self, output: OutputFile, fps: float | None, audio_path: Path | None = None) -> None:
        self._output, self._audio_path = output, audio_path
        self._suffix = output.path.suffix.lower()
        self._fps = fps or 30
        self._exit_stack = ExitStack()
        self._encoder: VideoEncoder | None = None
        self._intervals = FrameIntervalEstimator(fps)
        self._last_image: Image | None = None

    def write_frame(
        self, image: Image, t: float, readings: Sequence[Reading], region_names: RegionNames | None = None
    ) -> None:
        """Annotate and write the next upright frame. Raises `OSError`."""
        previous_image, self._last_image = self._last_image, draw_annotations(image, readings, region_names)
        after_gap = self._intervals.detect_gap(t)
        if self._suffix not in VIDEO_SUFFIXES:
            return
        if previous_image is not None and previous_image.shape != self._last_image.shape:
            self._last_image = _letterbox_image(self._last_image, previous_image.shape[1], previous_image.shape[0])
        encoder = self._encoder = self._encoder or self._create_encoder(image.shape[1], image.shape[0])
        if previous_image is not None and after_gap:
            encoder.write(previous_image)
            previous_image = np.zeros_like(previous_image)
        while previous_image is not None and encoder.frame_count < round(t * self._fps):
            encoder.write(previous_image)

    def finalize(self) -> None:
        """Complete the file, or raise `OSError` or `InputError`."""
        if self._last_image is None:
            raise OSError("there are no frames")
        if self._encoder:
            self._encoder.write(self._last_image)
            self._encoder.finalize()
            self._output.write_atomically(self._temporary_file)
        else:
            with self._output.temporary_path() as temporary_path:
                save_image(temporary_path, self._last_image)

    def close(self) -> None:
        """Close the temporary file."""
        with suppress(OSError):  # closing retries a write that failed on a full disk
            self._exit_stack.close()

    def _create_encoder(self, width: int, height: int) -> VideoEncoder:
        from hci.analysis.encoding import VideoEncoder

        self._temporary_file = self._exit_stack.enter_context(self._output.open_temporary_file())
        encoder = VideoEncoder(self._temporary_file, self._suffix, (width, height), self._fps, self._audio_path)
        return self._exit_stack.enter_context(closing(encoder))

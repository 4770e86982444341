"""Video files, local or behind a URL: every frame, each with its own timestamp."""

import os
import threading
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import override

import av

from recognizer.errors import InputError
from recognizer.sources.base import Frame, Source
from recognizer.sources.video_decoder import TimedImage, VideoDecoder, find_video_stream

DEFAULT_FPS = 30
MAX_SINGLE_THREAD_PIXELS = 1280 * 720
"""One thread decodes this size many times faster than real time, and each further thread costs CPU and memory."""
MAX_THREADS = 4


def open_video_file(path: Path, name: str, threads: int | None = None) -> VideoFileSource | None:
    """Open a video file, or return None if FFmpeg finds no video in it. `threads` is as for `open_file`."""
    try:
        # A playlist or a concat script must not make FFmpeg open network addresses.
        container = av.open(path, "r", container_options={"protocol_whitelist": "file"})
    except av.FFmpegError:
        return None
    stream = find_video_stream(container)
    if not stream or stream.codec_context.name == "ansi":  # FFmpeg renders a .txt file as a video
        container.close()
        return None
    is_large = stream.codec_context.width * stream.codec_context.height > MAX_SINGLE_THREAD_PIXELS
    threads = threads or (min(MAX_THREADS, os.process_cpu_count() or 1) if is_large else 1)
    return VideoFileSource(VideoDecoder(container, stream, name, threads), name)


class VideoFileSource(Source):
    """Every decodable frame of a video. Raises `InputError` if there is none."""

    def __init__(self, decoder: VideoDecoder, name: str) -> None:
        super().__init__(name)
        self.fps, self.duration = decoder.fps, decoder.integrity.duration
        self._integrity, self._images = decoder.integrity, decoder.decode_images()
        self._lock = threading.Lock()
        self._closed = False
        if not (first_image := self._read_image()):
            raise InputError(f"{name}: cannot be decoded: it holds no complete frame")
        self._first_image = first_image

    @override
    def __iter__(self) -> Iterator[Frame]:
        interval, end_time = 1 / (self.fps or DEFAULT_FPS), 0.0
        for frame in _normalize_timestamps(chain([self._first_image], iter(self._read_image, None)), interval):
            if self._closed:
                return
            end_time = frame.t + interval
            yield frame
        if not self._closed and (warning := self._integrity.describe_loss(end_time)):
            self.warnings.append(warning)

    @override
    def close(self) -> None:
        self._closed = True
        if self._lock.acquire(timeout=0.2):  # otherwise the read in progress closes it
            self._images.close()
            self._lock.release()

    def _read_image(self) -> TimedImage | None:
        with self._lock:
            image = next(filter(None, self._images), None)
            if self._closed:
                self._images.close()
            return image


def _normalize_timestamps(images: Iterable[TimedImage], interval: float) -> Iterator[Frame]:
    """Yield frames whose time increases from zero. One with no timestamp follows the previous one by `interval`."""
    origin, t = None, -interval
    for image, timestamp in images:
        if origin is None:
            origin = timestamp
        if timestamp and timestamp - origin < t - 1:  # timestamps restart in concatenated recordings
            origin = timestamp - t - interval
        t = max(timestamp - origin, t + 0.001) if timestamp else t + interval
        yield Frame(image, round(t, 6))

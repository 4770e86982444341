"""Network cameras, and video files behind a URL."""

import logging
import time
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from recognizer.errors import InputError
from recognizer.sources.base import Source, public_name
from recognizer.sources.capture_thread import ImageStream, ThreadedCamera
from recognizer.sources.stream_connection import connect_to_stream
from recognizer.sources.video_decoder import TimedImage, VideoDecoder
from recognizer.sources.video_file import VideoFileSource

KEYFRAME_TIMEOUT_S = 120.0
"""A stream can be decoded only from a keyframe, and a camera that saves bandwidth sends few."""
KEYFRAME_WARNING_S = 3.0
CATCH_UP_SPEED = 1.25
"""The playback speed of a paced stream that has fallen behind, as it does while a segment downloads."""
MAX_FRAME_INTERVAL_S = 1.0
"""A longer step between two timestamps of a paced stream is a discontinuity."""

type _TimedImages = Generator[TimedImage | None]


def open_stream(url: str, ca_file: str | Path | None = None) -> Source:
    """Open a network camera and wait for its first frame. Raises `InputError` with the cause.

    An HTTP resource that states a duration is opened as a file, which drops no frames.
    """
    name, (container, stream) = public_name(url), connect_to_stream(url, ca_file)
    decoder = VideoDecoder(container, stream, name)  # with one thread, since each further one adds a frame of latency
    if url.lower().startswith("http") and container.duration:
        return VideoFileSource(decoder, name)
    is_segmented = container.format.name == "hls"
    images = decoder.decode_images(live=True)
    first_image = _wait_for_first_image(images, name)
    if is_segmented:
        images = _play_in_real_time(images, first_image[1])
    return ThreadedCamera(name, decoder.fps, _strip_timestamps(images), first_image[0])


def _wait_for_first_image(images: _TimedImages, name: str) -> TimedImage:
    start_time, has_warned = time.monotonic(), False
    for image in images:
        if image:
            return image
        if (elapsed := time.monotonic() - start_time) > KEYFRAME_TIMEOUT_S:
            images.close()
            hint = "shorten the keyframe (I-frame) interval in the camera's settings"
            raise InputError(f"{name}: the stream had no keyframe in {KEYFRAME_TIMEOUT_S:g} s: {hint}")
        if elapsed > KEYFRAME_WARNING_S and not has_warned:
            logging.getLogger("recognizer").warning("%s: connected, and waiting for the camera's next keyframe", name)
            has_warned = True
    raise InputError(f"{name}: the stream opened, but it ended or stalled before its first frame")


def _play_in_real_time(images: _TimedImages, previous_timestamp: float) -> _TimedImages:
    """Yield each image when its timestamp is due. A segment arrives at once, and only the newest frame is kept."""
    due_time = release_time = time.monotonic()
    with closing(images):
        for image in images:
            if image:
                interval, previous_timestamp = image[1] - previous_timestamp, image[1]
                interval = interval if 0 < interval <= MAX_FRAME_INTERVAL_S else 0
                due_time += interval
                now = time.monotonic()
                release_time = max(due_time, release_time + interval / CATCH_UP_SPEED, now)
                time.sleep(release_time - now)
            yield image


def _strip_timestamps(images: _TimedImages) -> ImageStream:
    with closing(images):
        yield from (image and image[0] for image in images)

"""Decode a container's video stream with PyAV, for files and network streams alike."""

from collections.abc import Generator, Iterator

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from recognizer.arrays import Image
from recognizer.errors import InputError
from recognizer.sources.base import validate_fps
from recognizer.sources.video_integrity import IntegrityMonitor

MAX_PIXELS = 8192 * 8192
MAX_DEMUX_RETRIES = 1000
"""A demuxer gives up after some kilobytes of invalid data, and resumes its search when it is called again."""
_WIDTH_ALIGNMENT = 16
_MAX_HEADER_BYTES = 32
"""Some demuxers give a packet the position of its header."""
_ROTATE_CODES = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}

type TimedImage = tuple[Image, float]
"""An image and its timestamp in seconds, which is zero if the container has none."""


def find_video_stream(container: InputContainer) -> av.VideoStream | None:
    """Return the best video stream that has a decoder."""
    stream = container.streams.best("video")
    return stream if isinstance(stream, av.VideoStream) and stream.codec_context else None


class VideoDecoder:
    """Decodes `stream` to upright BGR images with square pixels, skipping damaged packets. It owns `container`."""

    def __init__(self, container: InputContainer, stream: av.VideoStream, name: str, threads: int = 1) -> None:
        self._container, self._stream, self._name = container, stream, name
        self._reformatter = VideoReformatter()
        self._time_base = float(stream.time_base or 0)
        self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
        # A raw stream has no timestamps, and its `average_rate` is only the demuxer's default.
        average_rate = None if stream.start_time is None else stream.average_rate
        self.fps = validate_fps(float(average_rate or stream.guessed_rate or 0))
        self.integrity = IntegrityMonitor(container, stream)

    def decode_images(self, *, live: bool = False) -> Generator[TimedImage | None]:
        """Yield each image, and None for each packet that gives none. Closes the container at the end.

        A `live` stream is decoded from its first keyframe. Raises `InputError` if the frames exceed `MAX_PIXELS`.
        """
        codec = self._stream.codec_context
        with self._container:
            if codec.width * codec.height > MAX_PIXELS:
                size = f"{codec.width}×{codec.height}"
                raise InputError(f"{self._name}: frames of {size} are past the limit of 8192×8192: scale it down")
            has_keyframe = False
            for packet in self._demux_video_packets():
                has_keyframe = has_keyframe or packet.is_keyframe
                # Frames before a stream's first keyframe are gray smears. A file's partial last packet would fail
                # while a threaded decoder drains, and PyAV then drops the frames that it still holds.
                is_decodable = has_keyframe if live else not self._is_partial_last_packet(packet)
                frames = self._decode_packet(packet) if is_decodable else []
                yield from map(self._convert_frame, frames) if frames else [None]
            yield from map(self._convert_frame, self._decode_packet(None))

    def _demux_video_packets(self) -> Iterator[av.Packet[av.stream.Stream]]:
        retry_count = 0
        while retry_count < MAX_DEMUX_RETRIES:
            try:
                for packet in self._container.demux():
                    if packet.size:  # an empty packet would drain the decoder
                        retry_count = 0
                        self.integrity.add_packet(packet)
                        if packet.stream_index == self._stream.index:
                            yield packet
                return
            except av.FFmpegError as error:
                self.integrity.add_error()
                if not isinstance(error, BlockingIOError | av.InvalidDataError):
                    return
                retry_count += 1

    def _is_partial_last_packet(self, packet: av.Packet[av.stream.Stream]) -> bool:
        return packet.is_corrupt and (packet.pos or 0) + packet.size + _MAX_HEADER_BYTES >= (self._container.size or 0)

    def _decode_packet(self, packet: av.Packet[av.stream.Stream] | None) -> list[av.VideoFrame]:
        try:
            return self._stream.codec_context.decode(packet)
        except av.FFmpegError:
            self.integrity.add_error()
            return []

    def _convert_frame(self, frame: av.VideoFrame) -> TimedImage:
        timestamp = (frame.best_effort_timestamp or 0) * self._time_base
        self.integrity.add_frame(frame)
        image = self._convert_to_bgr(frame)
        if 0.25 <= self._pixel_aspect <= 4 and abs(self._pixel_aspect - 1) >= 0.02:
            image = cv2.resize(image, None, fx=self._pixel_aspect, fy=1)
        if quarter_turns := round(frame.rotation / 90) % 4:
            image = cv2.rotate(image, _ROTATE_CODES[quarter_turns])
        return np.ascontiguousarray(image), timestamp

    def _convert_to_bgr(self, frame: av.VideoFrame) -> Image:
        """Convert into a NumPy array where PyAV allows it, which is faster than into a newly allocated frame."""
        if frame.width % _WIDTH_ALIGNMENT:
            return self._reformatter.reformat(frame, format="bgr24", threads=1).to_ndarray()
        image = np.empty((frame.height, frame.width, 3), np.uint8)
        self._reformatter.reformat_to(frame, av.VideoFrame.from_numpy_buffer(image, "bgr24"), threads=1)
        return image

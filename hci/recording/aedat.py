"""Save a source's frames and events as an `.aedat4` recording, which DV and `hci analyze` both read."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Self

import cv2

from hci.output_files import OutputFile, translate_os_errors
from hci.recording.aedat_encoding import (
    PACKET_HEADER,
    PacketIndex,
    encode_event_packet,
    encode_frame_packet,
    encode_header,
)
from recognizer.errors import InputError
from recognizer.geometry import to_grayscale
from recognizer.seen.event_simulator import EventSimulator
from recognizer.sources import Frame, LiveSource, Source, SourceLost
from recognizer.sources.dv.readers import INDEX_POSITION, seek_index_position

MAX_PIXELS = 1920 * 1080
"""Larger video is scaled down: no event camera is larger, and a scene cut in 4K would make gigabytes of events."""
STALL_TIMEOUT_S = 10.0


class AedatWriter:
    """Writes a new file. Writes are unbuffered, so the file is readable however the process ends."""

    def __init__(self, path: Path, camera: str, width: int, height: int, *, overwrite: bool = False) -> None:
        self.path = path
        self.frames = self.events = 0
        self.seconds = 0.0
        self._origin = time.time_ns() // 1000
        self._index = PacketIndex()
        self._header = encode_header(camera, width, height)
        self._file = OutputFile(path, overwrite=overwrite).open_unbuffered()

    def write(self, frame: Frame) -> None:
        """Append a frame and its events. A failed write is rolled back, and raises `InputError`."""
        packets = [encode_frame_packet(frame.image, self._origin + round(frame.t * 1e6))]
        if frame.events is not None and frame.events.size:
            packets.insert(0, encode_event_packet(frame.events, self._origin))
        start, offsets = self._file.tell(), []
        try:
            self._write_all(b"" if self.frames else self._header)
            for packet in packets:
                offsets.append(self._file.tell())
                self._write_all(PACKET_HEADER.pack(packet.stream, len(packet.body)))
                self._write_all(packet.body)
        except OSError as error:
            self._truncate_file(start)
            raise InputError(f"cannot write {self.path}: {str(error.strerror).lower()}") from None
        for packet, offset in zip(packets, offsets, strict=True):
            self._index.add(packet, offset)
        self.frames, self.seconds = self.frames + 1, frame.t
        self.events += 0 if frame.events is None else len(frame.events)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Append the index if there is disk space; it is optional. A file with no frame is removed."""
        with translate_os_errors(self.path), self._file as file:
            end = file.tell()
            try:
                self._write_all(self._index.encode())
            except OSError:
                self._truncate_file(end)
            else:
                if self.frames and seek_index_position(file):
                    file.write(INDEX_POSITION.pack(end))
            os.fsync(file.fileno())
        if not self.frames:
            self.path.unlink()

    def _write_all(self, data: bytes) -> None:
        remaining = memoryview(data)
        while remaining:
            remaining = remaining[self._file.write(remaining) :]

    def _truncate_file(self, end: int) -> None:
        with suppress(OSError):
            self._file.truncate(self._file.seek(end))


def record_source(
    path: Path, source: Source, should_stop: Callable[[float], bool] = lambda _: False, *, overwrite: bool = False
) -> AedatWriter:
    """Record until `source` ends, or `should_stop(elapsed_seconds)` is true. Returns the closed writer."""
    frames = _read_frames(source, should_stop)
    if (first := next(frames, None)) is None:
        raise InputError(f"{source.name}: stopped before the first frame, so nothing was recorded")
    height, width = first.image.shape[:2]
    stream: Iterable[Frame] = chain([first], frames)
    if first.events is None:
        scale = min(1.0, (MAX_PIXELS / (width * height)) ** 0.5, 8192 / max(width, height))
        width, height = max(1, round(width * scale)), max(1, round(height * scale))
        if scale < 1:
            source.warnings.append(f"its frames were scaled down to {width}×{height}")
        stream = _simulate_events(stream, width, height)
    with AedatWriter(
        path, "simulated" if first.events is None else "DAVIS", width, height, overwrite=overwrite
    ) as writer:
        try:
            for frame in stream:
                writer.write(frame)
        except InputError as error:
            outcome = f"the first {writer.seconds:.1f} s are saved" if writer.frames else "nothing was recorded"
            raise InputError(f"{error}; {outcome}") from None
    return writer


def _read_frames(source: Source, should_stop: Callable[[float], bool]) -> Iterator[Frame]:
    start, seconds = None, 0.0
    for frame in _poll_frames(source) if isinstance(source, LiveSource) else source:
        if frame:
            start = frame.t if start is None else start
            seconds = frame.t - start
        if should_stop(seconds):
            return
        if frame:
            yield frame


def _poll_frames(source: LiveSource) -> Iterator[Frame | None]:
    """Yield None while no frame comes, so that a stalled camera can still be stopped."""
    last_frame_time = time.monotonic()
    while (frame := source.read(0.2)) or time.monotonic() - last_frame_time < STALL_TIMEOUT_S:
        yield frame
        last_frame_time = time.monotonic() if frame else last_frame_time
    raise SourceLost(f"{source.name}: no frame came for {STALL_TIMEOUT_S:g} s")


def _simulate_events(frames: Iterable[Frame], width: int, height: int) -> Iterator[Frame]:
    simulator = EventSimulator()
    for frame in frames:
        image = to_grayscale(frame.image)
        if image.shape != (height, width):
            image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        yield Frame(image, frame.t, simulator.step(frame.t, image))

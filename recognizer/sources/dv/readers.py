"""Open a camera, a pair of network streams or a recording with dv-processing. Runs in the worker."""

import os
import shutil
import socket
import struct
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import dv_processing as dv

from recognizer.errors import InputError
from recognizer.sources.dv.worker_process import StreamInfo, WorkerConfig

MAX_EXPOSURE = timedelta(milliseconds=20)
"""Together with the sensor's readout time, this still allows 30 frames a second."""
BRIGHT_MEAN_LEVEL = 140
"""Mean gray level, at `MAX_EXPOSURE`, above which automatic exposure is enabled again."""


class ExposureLimiter:
    def __init__(self, camera: Any) -> None:
        self._camera, self._is_limited = camera, False
        camera.setAutoExposure(True)

    def read_frame(self) -> Any:
        if (frame := self._camera.getNextFrame()) is None:
            return None
        if not self._is_limited and frame.exposure > MAX_EXPOSURE:
            self._is_limited = True
            self._camera.setAutoExposure(False)
            self._camera.setExposureDuration(MAX_EXPOSURE)
        elif self._is_limited and frame.exposure <= MAX_EXPOSURE and frame.image.mean() > BRIGHT_MEAN_LEVEL:
            self._is_limited = False
            self._camera.setAutoExposure(True)
        return frame


MAGIC = b"#!AER-DAT4.0\r\n"
INDEX_POSITION = struct.Struct("<q")
NO_INDEX = -1
"""The index position of an unfinished recording: the index is written last."""
NOISE_FILTERED_ATTRIBUTE = "noiseFiltered"
"""An event stream attribute, set by `hci record`, which marks events that are already denoised."""


def seek_index_position(file: BinaryIO) -> bool:
    """Seek to the header field that holds the index's offset. Returns False if the header omits that field."""
    file.seek(0)
    header = file.read(65536)
    start = len(MAGIC) + 4  # the header is a FlatBuffer, after its own length
    table = start + struct.unpack_from("<I", header, start)[0]
    vtable = table - struct.unpack_from("<i", header, table)[0]
    length, _, _, offset = struct.unpack_from("<4H", header, vtable)
    file.seek(table + offset)
    return bool(length >= 8 and offset)


CAMERA_FPS = 30
NO_FRAMES_MESSAGE = "it has no intensity frames, and SEEN needs them as well as events"
_SYNTHETIC_FRAME_SOURCES = (
    dv.FrameSource.ACCUMULATION,
    dv.FrameSource.MOTION_COMPENSATION,
    dv.FrameSource.VISUALIZATION,
)


@dataclass(frozen=True, slots=True)
class StreamReaders:
    """Non-blocking readers for the next frame and the next event batch. Each returns None if there is none."""

    stream_info: StreamInfo
    size: tuple[int, int]
    """Width and height."""
    read_frame: Callable[[], Any]
    read_events: Callable[[], Any]
    is_running: Callable[[], bool] = lambda: True
    is_filtered: bool = False


def open_camera(config: WorkerConfig) -> StreamReaders:
    """Open the camera whose serial number is `config.address`; by default the first DAVIS, or else any camera."""
    serial = config.address.rpartition("_")[2]  # DV shows a camera as DAVIS346_00000391
    devices = sorted(dv.io.camera.discover(), key=lambda device: not device.cameraModel.name.startswith("DAVIS"))
    matches = [device for device in devices if serial in ("", device.serialNumber)]
    if not matches and devices:
        raise InputError(f"no such camera; plugged in: {', '.join(device.serialNumber for device in devices)}")
    if not matches:
        raise InputError("no event camera found: plug one in; on Linux it also needs iniVation's udev rules")
    try:
        camera = dv.io.camera.open(matches[0])
    except Exception:
        raise InputError("cannot be opened: close DV if it runs; on Linux, install iniVation's udev rules") from None
    if not camera.isFrameStreamAvailable():
        raise InputError(f"{NO_FRAMES_MESSAGE}: use a DAVIS, not a {camera.getCameraName()}")
    read_frame = camera.getNextFrame
    if isinstance(camera, dv.io.camera.DAVIS):
        read_frame = ExposureLimiter(camera).read_frame
        camera.setFrameInterval(timedelta(seconds=1 / CAMERA_FPS))
        camera.setEventsRunning(True)
        camera.setFramesRunning(True)
    size = _validate_resolution(camera.getFrameResolution(), camera.getEventResolution())
    return StreamReaders(StreamInfo(True), size, read_frame, camera.getNextEventBatch, camera.isRunning)


def open_network(config: WorkerConfig) -> StreamReaders:
    """Connect to each port. DV sends one stream per port, with its type in the header."""
    try:
        address_infos = sorted(
            socket.getaddrinfo(config.address, None, type=socket.SOCK_STREAM)
        )  # IPv4 first, as DV listens
    except OSError, UnicodeError:
        raise InputError(f"cannot find the host {config.address}") from None
    readers = [_connect(str(address_infos[0][4][0]), port) for port in config.ports]
    frames = next((reader for reader in readers if reader.isFrameStreamAvailable()), None)
    events = next((reader for reader in readers if reader.isEventStreamAvailable()), None)
    if frames is None:
        raise InputError(
            f"{NO_FRAMES_MESSAGE}: send a DAVIS's frames to a second port, and give both: dv://HOST:PORT,PORT"
        )
    if events is None and len(readers) > 1:
        raise InputError("neither port carries events: connect one of DV's TCP outputs to the camera's events")
    return StreamReaders(
        StreamInfo(events is not None),
        _validate_resolution(frames.getFrameResolution(), events and events.getEventResolution()),
        frames.getNextFrame,
        events.getNextEventBatch if events else lambda: None,
        lambda: all(reader.isRunning() for reader in readers),
    )


def _connect(address: str, port: int) -> Any:
    try:
        return dv.io.NetworkReader(address, port)
    except Exception as error:
        cause = "the connection was refused" if "refused" in str(error) else "no DV stream answers there"
        raise InputError(f"cannot read port {port}: {cause}; start a TCP output module in DV") from None


def open_recording(config: WorkerConfig) -> StreamReaders:
    """Open the first camera's first frame stream and first event stream, whatever their names."""
    try:
        recording, is_truncated = _open_file(config)
        names = recording.getStreamNames()
        frames = min(filter(recording.isStreamOfFrameType, names), key=lambda name: name != "frames", default=None)
        events = min(filter(recording.isStreamOfEventType, names), key=lambda name: name != "events", default=None)
        first = recording.getNextFrame(frames) if frames else None
    except OSError as error:
        context = (
            "cannot make a repaired copy in the temporary directory: " if os.access(config.address, os.R_OK) else ""
        )
        raise InputError(context + str(error.strerror).lower()) from None
    except RuntimeError, struct.error:
        raise InputError("cannot be decoded: the recording is damaged") from None
    if first is None and frames and is_truncated:
        raise InputError("the recording is cut short before its first frame")
    if first is None or first.source in _SYNTHETIC_FRAME_SOURCES:
        raise InputError(f"{NO_FRAMES_MESSAGE}: record a DAVIS with its frames turned on")
    fps = None
    with suppress(RuntimeError):
        if (second := recording.getNextFrame(frames)) is not None and second.timestamp > first.timestamp:
            fps = 1e6 / (second.timestamp - first.timestamp)
    recording.resetSequentialRead()
    duration = (recording.getTimeRange()[1] - first.timestamp) / 1e6  # some files give their range as 0 to 0
    return StreamReaders(
        StreamInfo(events is not None, fps, duration if duration > 0 else None, is_truncated),
        _validate_resolution(recording.getFrameResolution(frames), events and recording.getEventResolution(events)),
        partial(recording.getNextFrame, frames),
        partial(recording.getNextEventBatch, events) if events else lambda: None,
        is_filtered=bool(events) and NOISE_FILTERED_ATTRIBUTE in recording.getStreamMetadata(events),
    )


def _open_file(config: WorkerConfig) -> tuple[Any, bool]:
    """Return the recording and whether it is truncated.

    dv-processing rejects a file whose index is truncated, so it gets a repaired copy. It also rejects any other
    spelling of the extension, so it gets a symbolic link.
    """
    path = Path(config.address)
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise InputError("cannot be decoded: it is not an AEDAT 4 recording; DV converts older ones")
        index = INDEX_POSITION.unpack(file.read(INDEX_POSITION.size))[0] if seek_index_position(file) else NO_INDEX
    if path.suffix == ".aedat4" and str(path).isprintable():
        with suppress(RuntimeError):
            return dv.io.MonoCameraRecording(str(path)), index == NO_INDEX
    link, copy = config.temporary_directory / "link.aedat4", config.temporary_directory / "copy.aedat4"
    config.temporary_directory.mkdir(0o700)
    try:
        with suppress(OSError, RuntimeError):
            link.symlink_to(path.absolute())
            return dv.io.MonoCameraRecording(str(link)), index == NO_INDEX
        with shutil.copyfile(path, copy).open("r+b") as file:
            if index > 0 and seek_index_position(file):
                file.write(INDEX_POSITION.pack(NO_INDEX))
                file.truncate(min(index, path.stat().st_size))
        return dv.io.MonoCameraRecording(str(copy)), not 0 < index <= path.stat().st_size
    finally:
        shutil.rmtree(config.temporary_directory, ignore_errors=True)


def _validate_resolution(frames: tuple[int, int], events: tuple[int, int] | None) -> tuple[int, int]:
    if events and tuple(events) != tuple(frames):
        sizes = "its frames are {}×{} but its events {}×{}".format(*frames, *events)
        raise InputError(f"{sizes}: they must come from one sensor")
    if not all(0 < side <= 8192 for side in frames):
        raise InputError("frames of {}×{} are past the limit of 8192×8192".format(*frames))
    return frames

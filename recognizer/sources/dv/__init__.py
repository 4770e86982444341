"""Event cameras, DV's network streams and `.aedat4` recordings, through dv-processing.

That library never releases the GIL, hangs on a silent port, and crashes or hangs on a damaged file. It therefore runs
in a worker process (`worker_main`, `readers`, `synchronization`), which sends frames to this one (`worker_process`).
"""

import re
import threading
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from typing import override

from recognizer.arrays import Events, concatenate_events
from recognizer.errors import InputError
from recognizer.sources.base import Frame, LiveSource, Source, SourceLost, format_file_name, public_name
from recognizer.sources.dv.worker_process import MAX_EVENTS, WorkerConfig, WorkerProcess

SIMULATED_EVENTS_WARNING = (
    "the shipped weights have never seen real events of an eye: a profile from `hci enroll` fits them to yours"
)
MAX_PENDING_BATCHES = 100


class _WorkerSource(Source):
    closed = False

    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config.name)
        self.worker = WorkerProcess(config)
        self.fps, self.duration = self.worker.stream_info.fps, self.worker.stream_info.duration
        if self.worker.stream_info.has_events:
            self.warnings.append(SIMULATED_EVENTS_WARNING)

    @override
    def close(self) -> None:
        self.closed = True
        self.worker.close()


class AedatSource(_WorkerSource):
    """An `.aedat4` file. The worker decodes ahead until the pipe is full."""

    @override
    def __iter__(self) -> Iterator[Frame]:
        t = None
        while isinstance(message := self.worker.receive(), Frame) or message == "alive":
            if isinstance(message, Frame) and not self.closed:
                t = message.t
                yield message
        if self.closed:
            return
        self.close()
        if t is None:
            raise InputError(f"{self.name}: cannot be decoded: the recording is damaged")
        if message != "end":
            self.warnings.append(f"the recording is damaged: it could be read only as far as {t:.1f} s")
        elif self.worker.stream_info.is_truncated:
            self.warnings.append(f"the recording is cut short: it ends at {t:.1f} s")


class EventCamera(_WorkerSource, LiveSource):
    """A camera or a network stream. A dropped frame's events are prepended to the next frame's, up to `MAX_EVENTS`."""

    def __init__(self, config: WorkerConfig) -> None:
        super().__init__(config)
        self._unread_frame: Frame | None = None
        self._pending_events: list[Events] = []
        self._error_message: str | None = None
        self._condition = threading.Condition()
        threading.Thread(target=self._receive_messages, name="event-camera", daemon=True).start()

    @override
    def read(self, timeout: float) -> Frame | None:
        with self._condition:
            self._condition.wait_for(lambda: self._unread_frame or self._error_message, timeout)
            if self.closed or (self._error_message and not self._unread_frame):
                raise SourceLost(f"{self.name}: it is closed" if self.closed else self._error_message)
            frame, pending_events = self._unread_frame, self._pending_events
            self._unread_frame, self._pending_events = None, []
        if frame and len(pending_events) > 1:
            return replace(frame, events=concatenate_events(pending_events)[-MAX_EVENTS:])
        return replace(frame, events=pending_events[0]) if frame and pending_events else frame

    def _receive_messages(self) -> None:
        while (message := self.worker.receive()) and not isinstance(message, InputError):
            with self._condition:
                self.dropped += message == "dropped"
                if isinstance(message, Frame):
                    self._publish_frame(message)
                    self._condition.notify_all()
        self.worker.close()
        with self._condition:
            self._error_message = str(message or f"{self.name}: the camera's process has died")
            self._condition.notify_all()

    def _publish_frame(self, frame: Frame) -> None:
        self.dropped += self._unread_frame is not None
        self._unread_frame = frame
        if frame.events is not None and frame.events.size:
            self._pending_events.append(frame.events)
            while (
                len(self._pending_events) > MAX_PENDING_BATCHES or sum(map(len, self._pending_events[1:])) >= MAX_EVENTS
            ):
                del self._pending_events[0]


_ADDRESS = re.compile(r"dv://(?:\[([0-9a-f:.]+)\]|([\w.-]+)):([0-9]{1,5})(?:,\s*([0-9]{1,5}))?/?", re.IGNORECASE)


def open_dv(spec: str) -> Source:
    """Open `davis[:SERIAL]`, `dv://HOST:PORT,PORT` or a recording's path. Raises `InputError`."""
    if camera := re.fullmatch(r"davis(?::(.*))?", spec, re.IGNORECASE):
        config = WorkerConfig("camera", spec, camera[1] or "")
    elif spec.lower().startswith("dv://"):
        config = _parse_network_spec(spec)
    else:
        config = WorkerConfig("file", format_file_name(spec), spec)
    if not find_spec("dv_processing"):
        raise InputError(f"{config.name}: event cameras need dv-processing: run pip install dv-processing")
    return AedatSource(config) if config.kind == "file" else EventCamera(config)


def list_event_cameras() -> list[str]:
    """Describe each event camera that is plugged in, as `davis:00000391, DAVIS`, without opening any."""
    if not find_spec("dv_processing"):
        return []
    import dv_processing as dv

    return [f"davis:{device.serialNumber}, {device.cameraModel.name}" for device in dv.io.camera.discover()]


def _parse_network_spec(spec: str) -> WorkerConfig:
    name = public_name(spec)
    match = _ADDRESS.fullmatch(spec)
    ports = tuple(int(port) for port in match.groups()[2:] if port) if match else ()
    if not match or not all(0 < port < 65536 for port in ports):
        raise InputError(f"{name}: give a host and the ports of its events and frames, as in dv://127.0.0.1:7777,7778")
    return WorkerConfig("network", name, match[1] or match[2], ports)

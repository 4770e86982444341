"""The parent's handle on the worker process, and the types that the two exchange."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Literal, cast

from recognizer.errors import InputError
from recognizer.sources.base import Frame

TIMEOUT_S = 5.0
"""How long a library call may take before the worker is considered hung, or its port silent."""
MAX_EVENTS = 4_000_000
"""The maximum number of events per frame; the newest are kept. It is 0.4 s of a DAVIS346 at full rate."""


@dataclass(frozen=True, slots=True)
class WorkerConfig:
    """The input that a worker opens."""

    kind: Literal["camera", "network", "file"]
    name: str
    address: str
    """A serial number (empty for any), a host, or a path."""
    ports: tuple[int, ...] = ()
    timeout: float = TIMEOUT_S
    token: str = field(default_factory=lambda: os.urandom(8).hex())

    @property
    def temporary_directory(self) -> Path:
        """A directory that the worker may create. The parent removes it, even if the worker was killed."""
        return Path(tempfile.gettempdir(), f"hci-{self.token}")


@dataclass(frozen=True, slots=True)
class StreamInfo:
    """The worker's first message."""

    has_events: bool
    fps: float | None = None
    duration: float | None = None
    is_truncated: bool = False
    """Whether a recording's end is missing."""


type WorkerMessage = StreamInfo | Frame | InputError | Literal["alive", "dropped", "end"]

_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would unmap each frame's buffers, causing page faults for the next frame.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**26),
}
_OPEN_FAILURE_MESSAGES = {
    "camera": "the camera does not answer: unplug it and plug it in again",
    "network": "no DV stream came: check that these are the ports of DV's TCP output modules",
    "file": "cannot be decoded: the recording is damaged",
}


class WorkerProcess:
    """A running worker that has opened its input.

    It is a plain subprocess, because multiprocessing would run the user's script again in it.
    """

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "recognizer.sources.dv.worker_main"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the parent, which may want to finish a recording first
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),  # the same, on Windows
            pipesize=2**20,  # each read from the pipe has to reacquire the GIL
        )
        self._pipe = cast(IO[bytes], self._process.stdout)
        self.pid = self._process.pid
        try:
            with suppress(BrokenPipeError), cast(IO[bytes], self._process.stdin) as stdin:
                pickle.dump(config, stdin)
            first_message = self.receive()
            if not isinstance(first_message, StreamInfo):
                raise first_message or InputError(f"{config.name}: {_OPEN_FAILURE_MESSAGES[config.kind]}")  # type: ignore[misc]
        except BaseException:
            self.close()
            raise
        self.stream_info = first_message

    def receive(self) -> WorkerMessage | None:
        """Wait for the next message; None means that the worker has died or has been closed."""
        try:
            return cast(WorkerMessage, pickle.load(self._pipe))
        except EOFError, pickle.UnpicklingError, ValueError:
            return None

    def close(self) -> None:
        """Kill the process. It has no state to save, and may be blocked in native code."""
        self._process.kill()
        with suppress(subprocess.TimeoutExpired, OSError):
            self._process.wait(1)
            self._pipe.close()
            shutil.rmtree(self._config.temporary_directory)

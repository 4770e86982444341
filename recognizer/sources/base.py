"""The `Source` interface, and display names that hold no credentials."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self, override

from recognizer.arrays import Events, Image
from recognizer.errors import InputError


class SourceLost(InputError):
    """A live source has disconnected or stopped. Opening it again may work."""


@dataclass(frozen=True, slots=True)
class Frame:
    """One upright image. Its array is never reused, so the caller may keep it."""

    image: Image
    """uint8, BGR or grayscale."""
    t: float
    """Seconds since the source was opened, or since a file's first frame."""
    events: Events | None = None
    """An event camera's events since the previous frame."""


class Source(ABC):
    """Frames in time order, iterable once. A file source drops no frames and is not paced."""

    live: bool = False
    """Whether frames arrive in real time, as from a camera."""
    fps: float | None = None
    """The nominal frame rate, if known. Use each frame's `t` for timing."""
    duration: float | None = None
    """Seconds, if known; zero for a photo."""
    dropped: int = 0
    """The number of frames that a live source discarded because they were not read in time."""

    def __init__(self, name: str) -> None:
        self.name = name
        """The path, URL or device, without credentials."""
        self.warnings: list[str] = []
        """One-line warnings. The list is complete once iteration has ended."""

    @abstractmethod
    def __iter__(self) -> Iterator[Frame]:
        """Yield the frames. A disconnected live source raises `SourceLost`; a damaged file adds to `warnings`."""

    @abstractmethod
    def close(self) -> None:
        """Release the file or device and end the iteration. Quick, idempotent and thread-safe."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class LiveSource(Source):
    """A real-time source that keeps only its newest frame."""

    live = True
    closed = False

    @abstractmethod
    def read(self, timeout: float) -> Frame | None:
        """Return the newest unread frame, or None after `timeout` seconds; raise `SourceLost` if no more will come."""

    @override
    def __iter__(self) -> Iterator[Frame]:
        try:
            while not self.closed:
                if frame := self.read(1.0):
                    yield frame
        except SourceLost:
            if not self.closed:
                raise


def validate_fps(fps: float) -> float | None:
    """Return `fps`, or None if it is missing or only a clock's resolution: a browser's WebM states 1,000."""
    return fps if 0 < fps < 1000 else None


_SCHEME = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
_QUERY_START = re.compile(r"[?#]|(?<=[/;&_])[a-z]*=", re.IGNORECASE)  # cheap cameras take /user=…&password=… as a path
_CREDENTIALS = re.compile(r"[^/\\:]+:(?![/\\]).*@")


def is_url(spec: str) -> bool:
    """Whether `spec` starts with a scheme."""
    return bool(_SCHEME.match(spec))


def public_name(spec: str) -> str:
    """Return `spec` without the parts that may hold a password: a URL's user info and query."""
    scheme = _SCHEME.match(spec)
    if not scheme:
        return _CREDENTIALS.sub("", spec)  # a URL with a mistyped scheme
    credentials, _, address = spec[scheme.end() :].rpartition("@")
    if _QUERY_START.search(credentials) and "/" in credentials:
        return f"{scheme[0]}…"  # the @ may end a login or lie inside the query, so neither side is safe
    return scheme[0] + _QUERY_START.split(address)[0]


def format_file_name(path: str) -> str:
    """Return `path` with bytes that are not UTF-8 escaped, so that it can be serialized as JSON."""
    return os.fsencode(path).decode(errors="backslashreplace")

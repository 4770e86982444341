"""Frame sources: photos, videos, webcams, network streams and event cameras.

Each kind is imported when it is first opened, so that opening a video does not load the image or event libraries.
"""

import re
import stat
from collections.abc import Callable
from pathlib import Path

from recognizer.errors import InputError
from recognizer.sources.base import Frame, LiveSource, Source, SourceLost, format_file_name, is_url, public_name

__all__ = ["Frame", "LiveSource", "Source", "SourceLost", "list_cameras", "open_file", "open_source", "public_name"]

PHOTO_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif"}
    | {".tiff", ".webp"}
)
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".h264", ".m2ts", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"}
    | {".mts", ".ogv", ".ts", ".webm", ".wmv"}
)
MEDIA_SUFFIXES = PHOTO_SUFFIXES | VIDEO_SUFFIXES | {".aedat4"}
MAX_PHOTO_BYTES = 1_000_000_000


def open_file(given: str, *, threads: int | None = None) -> Source:
    """Open the photo, video or `.aedat4` recording at the path `given`. Raises `InputError` with the cause.

    The format of a photo or video is detected from its content. `threads` is the number of video decoder threads: by
    default one, or up to four for frames larger than 1280×720.
    """
    name, path = format_file_name(given), Path(given)
    header, suffix = _read_header(path, name), path.suffix.lower()
    if suffix == ".aedat4":
        from recognizer.sources.dv import open_dv

        return open_dv(given)
    is_too_large = path.stat().st_size > MAX_PHOTO_BYTES
    if is_too_large and suffix in PHOTO_SUFFIXES:
        raise InputError(f"{name}: the file is past a photo's limit of 1 GB: scale it down")
    # FFmpeg would decode only one tile of a HEIC photo.
    is_heic = header[4:].startswith((b"ftyphe", b"ftypmif1", b"ftypmsf1")) and b"avif" not in header
    if not is_too_large and (is_heic or suffix not in VIDEO_SUFFIXES):
        from recognizer.sources.image_file import open_image_file

        if image_source := open_image_file(path, name, is_heic=is_heic):
            return image_source
    from recognizer.sources.video_file import open_video_file

    if video_source := open_video_file(path, name, threads):
        return video_source
    is_mp4 = header[4:8] == b"ftyp"
    cause = "it has no video, or is cut short and has lost its index" if is_mp4 else "it is not a photo or a video"
    raise InputError(f"{name}: cannot be decoded: {cause}")


def _read_header(path: Path, name: str) -> bytes:
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            raise InputError(f"{name}: is a {'directory' if stat.S_ISDIR(mode) else 'pipe or device'}, not a file")
        with path.open("rb") as file:
            header = file.read(64)
    except FileNotFoundError:
        raise InputError(f"{public_name(name)}: no such file") from None
    except OSError as error:
        raise InputError(f"{public_name(name)}: {str(error.strerror).lower()}") from None
    if not header:
        raise InputError(f"{name}: the file is empty")
    return header


def open_source(spec: str, *, ca_file: str | Path | None = None) -> Source:
    """Open a source of frames. Raises `InputError` with the cause. Close the source, or use it in `with`.

    `spec` is a webcam's index or device, a stream's URL, `davis[:SERIAL]`, `dv://…` or a file's path. A webcam or a
    stream is returned once its first frame has arrived. `ca_file` is a PEM certificate to trust for `https` and
    `rtsps`, in place of the system's.
    """
    if re.match(r"davis(:|$)|dv://", spec, re.IGNORECASE):
        from recognizer.sources.dv import open_dv

        return open_dv(spec)
    if is_url(spec):
        from recognizer.sources.network_stream import open_stream

        return open_stream(spec, ca_file)
    if re.fullmatch(r"[0-9]{1,2}|/dev/(video|v4l/).*", spec):
        from recognizer.sources.webcam import open_webcam

        return open_webcam(spec)
    return open_file(spec)


def list_cameras(note: Callable[[str], object] = lambda _: None) -> list[str]:
    """Return a line such as `0: 640×480, HD Webcam` for each webcam that delivers a frame.

    This briefly turns each one on. If one opens but delivers no frame, `note` is called with the likely fix.
    """
    from recognizer.sources.webcam import describe_webcams

    return describe_webcams(note)

"""The binary message that a client pushes: a big-endian float64 timestamp in seconds, followed by a JPEG."""

import io
import math
import re
import struct
from itertools import islice
from typing import NamedTuple

import cv2
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile

from recognizer.arrays import Image
from recognizer.errors import InputError
from recognizer.preprocessing import validate_frame
from recognizer.sources.image_file import to_upright_array

MAX_PIXELS, MAX_SIDE = 1920 * 1080, 4096
MAX_SEGMENTS, MAX_SCANS = 64, 32
"""An encoder writes at most a dozen of each. A small file with thousands takes seconds to decode."""
QUALITY = 85

_TIMESTAMP = struct.Struct(">d")
_SIZE_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC} | {0xDE}
_EXIF, _SCAN_MARKER = b"Exif\0", re.compile(b"\xff\xda")
_DAMAGED_MESSAGE = "the JPEG is damaged or cut short"


class PushedFrame(NamedTuple):
    """A validated frame message whose JPEG is not yet decoded."""

    t: float
    """Seconds on the client's clock."""
    jpeg: bytes
    has_exif: bool
    """Whether the JPEG has Exif data, which may hold an orientation."""

    @classmethod
    def parse_message(cls, data: bytes) -> PushedFrame:
        """Validate `data` without decoding the JPEG. Raises `InputError`."""
        jpeg = data[_TIMESTAMP.size :]
        if not jpeg.startswith(b"\xff\xd8"):
            raise InputError("send the time in seconds as a big-endian float64, and then a JPEG")
        if not math.isfinite(t := _TIMESTAMP.unpack_from(data)[0]):
            raise InputError(f"its time is {t}, but must be a finite number of seconds")
        width, height, has_exif = _parse_header(jpeg)
        if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
            limit = f"{MAX_PIXELS:,} pixels, and {MAX_SIDE:,} a side"
            raise InputError(f"{width}×{height} is past the limit of {limit}: scale it down; 320×240 is enough")
        return cls(t, jpeg, has_exif)

    def decode(self) -> Image:
        """Return the upright image, or raise `InputError`. OpenCV's decoder would print a client's errors to stderr."""
        try:
            if self.has_exif:
                return to_upright_array(JpegImageFile(io.BytesIO(self.jpeg)))
            image: Image = simplejpeg.decode_jpeg(self.jpeg, "BGR", fastupsample=True, strict=False)
            return image
        except Exception:  # Pillow's errors share no base class
            raise InputError(_DAMAGED_MESSAGE) from None


def downscale_frame(image: Image, pixels: int) -> Image:
    """Return a copy of a BGR or grayscale `image` with at most `pixels` pixels, or raise `InputError`."""
    height, width = (image := validate_frame(image, None)).shape[:2]
    scale = min(1.0, math.sqrt(min(pixels, MAX_PIXELS) / (width * height)), MAX_SIDE / max(width, height))
    size = max(1, int(width * scale + 1e-6)), max(1, int(height * scale + 1e-6))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def encode_frame_message(t: float, image: Image, max_bytes: int) -> bytes:
    """Encode a frame message, lowering the JPEG quality if it exceeds `max_bytes`."""
    for quality in (QUALITY, 40, 5):
        data = _TIMESTAMP.pack(t) + cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
        if len(data) <= max_bytes:
            break
    return data


def _parse_header(jpeg: bytes) -> tuple[int, int, bool]:
    """Return the width, the height and whether there is Exif data.

    This takes at most `MAX_SEGMENTS` steps, whereas Pillow's parser takes one for each byte of padding.
    """
    offset, sizes = 2, []
    try:
        for _ in range(MAX_SEGMENTS):
            prefix, marker, length = struct.unpack_from(">BBH", jpeg, offset)
            if prefix != 0xFF or marker == 0xDA:
                break
            if marker in _SIZE_MARKERS:
                sizes.append(struct.unpack_from(">HH", jpeg, offset + 5))
            offset += 1 if marker == 0xFF else 2 + length
    except struct.error:
        raise InputError(_DAMAGED_MESSAGE) from None
    if len(sizes) != 1 or not jpeg.startswith(b"\xff\xda", offset) or jpeg.rfind(b"\xff\xd9") < offset:
        raise InputError(_DAMAGED_MESSAGE)
    if next(islice(_SCAN_MARKER.finditer(jpeg, offset), MAX_SCANS, None), None):
        raise InputError(f"the JPEG has more than {MAX_SCANS} scans")
    return sizes[0][1], sizes[0][0], jpeg.find(_EXIF, 0, offset) >= 0

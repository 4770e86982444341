"""Still and animated image files, decoded as an image viewer displays them."""

import ctypes
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import override

import cv2
import numpy as np
from PIL import Image as Pillow
from PIL import ImageOps, UnidentifiedImageError, _imaging

from recognizer.arrays import Image
from recognizer.errors import InputError
from recognizer.sources.base import Frame, Source

MAX_PIXELS = 160_000_000
FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF")


def open_image_file(path: Path, name: str, *, is_heic: bool = False) -> Source | None:
    """Open an image file. Returns None if its format is not an image format; raises `InputError` if it is damaged."""
    with _translate_decoder_errors(name):
        try:
            image_file = _open_heic(path) if is_heic else Pillow.open(path, formats=FORMATS)
        except UnidentifiedImageError:
            return None
        with image_file:
            if image_file.width * image_file.height > MAX_PIXELS:
                raise Pillow.DecompressionBombError
            if image_file.format == "TIFF":
                _disable_libtiff_logging()
            image_file.load()
            # The further images of a phone's JPEG (MPO), a HEIC or a TIFF are depth maps, thumbnails or pages.
            if image_file.format not in ("MPO", "HEIF", "TIFF") and getattr(image_file, "is_animated", False):
                return AnimationSource(path, name, fps=1 / _get_frame_duration(image_file))
            return StillImageSource(to_upright_array(image_file), name)


def _open_heic(path: Path) -> Pillow.Image:
    """The plugin is not registered with Pillow, which would change how the host program opens its own images."""
    from pi_heif import HeifImageFile

    image_file: Pillow.Image = HeifImageFile(path)
    return image_file


def _disable_libtiff_logging() -> None:
    """libtiff prints each error to stderr, and Pillow raises it as well. A static build does not export the setter."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL(_imaging.__file__).TIFFSetErrorHandler(None)


class StillImageSource(Source):
    """One frame, at time zero."""

    duration = 0.0

    def __init__(self, image: Image, name: str) -> None:
        super().__init__(name)
        self._frames = [Frame(image, 0.0)]

    @override
    def __iter__(self) -> Iterator[Frame]:
        return iter(self._frames)

    @override
    def close(self) -> None:
        self._frames.clear()


class AnimationSource(Source):
    """An animated GIF, PNG, WebP or AVIF, played once."""

    def __init__(self, path: Path, name: str, fps: float) -> None:
        super().__init__(name)
        self.fps = fps
        self._path = path
        self._closed = False

    @override
    def __iter__(self) -> Iterator[Frame]:
        t = 0.0
        with _translate_decoder_errors(self.name):
            image_file = Pillow.open(self._path, formats=FORMATS)
        with image_file:
            for index in count():
                try:
                    with _translate_decoder_errors(self.name):
                        try:
                            image_file.seek(index)
                        except EOFError:
                            return
                        image = to_upright_array(image_file.copy())
                except InputError:
                    self.warnings.append(f"the animation is cut short: it ends at {t:.1f} s")
                    return
                if self._closed:
                    return
                yield Frame(image, round(t, 6))
                t += _get_frame_duration(image_file)

    @override
    def close(self) -> None:
        self._closed = True


@contextmanager
def _translate_decoder_errors(name: str) -> Iterator[None]:
    """Convert Pillow's exceptions to `InputError`, and suppress its warnings about metadata."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Pillow.DecompressionBombError:
        limit = f"{MAX_PIXELS // 10**6} megapixels"
        raise InputError(f"{name}: the image is past the limit of {limit}: scale it down") from None
    except Exception as error:
        raise InputError(f"{name}: cannot be decoded: the image is damaged or cut short") from error


def _get_frame_duration(image_file: Pillow.Image) -> float:
    milliseconds: float = image_file.info.get("duration") or 0
    return milliseconds / 1000 if milliseconds > 10 else 0.1  # as browsers play a frame with no real delay


def to_upright_array(image_file: Pillow.Image) -> Image:
    """Return the image with its Exif orientation applied, as 8-bit grayscale or BGR, composited on white."""
    with suppress(SyntaxError, TypeError, ValueError, struct.error):  # broken metadata does not spoil the pixels
        ImageOps.exif_transpose(image_file, in_place=True)
    if image_file.mode.startswith(("I", "F")):
        return _to_8_bit(np.asarray(image_file))
    if image_file.has_transparency_data:
        rgba = image_file.convert("RGBA")
        image_file = Pillow.new("RGB", image_file.size, "white")
        image_file.paste(rgba, mask=rgba)
    if image_file.mode == "L":
        return np.array(image_file)
    return _to_bgr(image_file if image_file.mode == "RGB" else image_file.convert("RGB"))


def _to_bgr(image_file: Pillow.Image) -> Image:
    """Copy in cache-sized strips: Pillow's export of a whole large photo takes as long as decoding it."""
    width, height = image_file.size
    image = np.empty((height, width, 3), np.uint8)
    strip_height = max(1, 2**16 // width)
    for top in range(0, height, strip_height):
        strip = image_file.crop((0, top, width, min(height, top + strip_height))).tobytes("raw", "RGBX")
        cv2.cvtColor(
            np.frombuffer(strip, np.uint8).reshape(-1, width, 4), cv2.COLOR_RGBA2BGR, image[top : top + strip_height]
        )
    return image


def _to_8_bit(pixels: Image) -> Image:
    """Scale grayscale to 8 bits. Cameras store 10 or 12 bits in a 16-bit file, which would otherwise be black."""
    pixels = np.nan_to_num(pixels)
    peak = pixels.max()
    white = next((white for white in (1, 255, 1023, 4095, 65535) if peak <= white), peak)
    return np.rint(pixels.clip(0) * np.float32(255 / white)).astype(np.uint8)  # type: ignore[no-any-return]

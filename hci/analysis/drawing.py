"""Colors, text rendering and image encoding for annotated images and timelines."""

from functools import cache
from pathlib import Path

import cv2

from recognizer.arrays import Image
from recognizer.text import escape_control_characters

type Color = tuple[int, int, int]
EMOTION_COLORS: dict[str, Color] = {
    "angry": (0, 94, 213),
    "disgust": (115, 158, 0),
    "fear": (167, 121, 204),
    "happy": (66, 228, 240),
    "neutral": (205, 226, 172),
    "sad": (178, 114, 0),
    "surprise": (0, 159, 230),
    "unsure": (160, 160, 160),
    "absent": (240, 240, 240),
    "unseen": (60, 60, 60),
}
"""BGR. Okabe and Ito's colorblind-safe palette, with neutral in place of its second blue."""
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp")
FONT_WEIGHT = 450
HAS_OUTLINE_FONTS = hasattr(cv2, "FontFace")
"""OpenCV 4, which pipecat-ai requires, has only the ASCII Hershey fonts."""
HERSHEY_FONT_SIZE = 34
"""The `size` that corresponds to a Hershey font scale of 1."""


@cache
def _load_font() -> cv2.FontFace:
    return cv2.FontFace("sans")


def _to_ascii(text: str) -> str:
    return escape_control_characters(text).encode("ascii", "replace").decode()


def measure_text_width(text: str, size: int) -> int:
    """Return the width in pixels of `text` at a height of `size`."""
    if not HAS_OUTLINE_FONTS:
        return cv2.getTextSize(_to_ascii(text), cv2.FONT_HERSHEY_SIMPLEX, size / HERSHEY_FONT_SIZE, 1)[0][0]
    return cv2.getTextSize((0, 0), escape_control_characters(text), (0, 0), _load_font(), size, FONT_WEIGHT)[2]


def draw_text(image: Image, text: str, x: int, baseline: int, size: int) -> None:
    """Draw black `text` on `image` in place."""
    if HAS_OUTLINE_FONTS:
        cv2.putText(image, escape_control_characters(text), (x, baseline), (0, 0, 0), _load_font(), size, FONT_WEIGHT)
    else:
        font, scale = cv2.FONT_HERSHEY_SIMPLEX, size / HERSHEY_FONT_SIZE
        cv2.putText(image, _to_ascii(text), (x, baseline), font, scale, (0, 0, 0), 1 + size // 24, cv2.LINE_AA)


def save_image(path: Path, image: Image) -> None:
    """Encode by the suffix of `path`. Unlike `cv2.imwrite`, this reports a full disk and accepts any file name."""
    encoded, data = cv2.imencode(path.suffix, image)
    if not encoded:
        raise OSError(f"an image of this size does not fit in a {path.suffix} file")
    path.write_bytes(data.tobytes())

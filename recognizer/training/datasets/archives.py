"""Images that are read directly from a zip file."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import cv2
import numpy as np

from recognizer.arrays import Image
from recognizer.errors import InputError


def list_archive(path: Path) -> list[str]:
    """Return the names in a zip file, or an empty list if `path` is not one."""
    with suppress(BadZipFile, OSError), ZipFile(path) as archive:
        return archive.namelist()
    return []


@dataclass(frozen=True, slots=True)
class ArchiveMember:
    archive: ZipFile
    name: str

    def read_image(self) -> Image:
        """Decode it in grayscale, or raise `InputError`."""
        with suppress(BadZipFile, KeyError, ZlibError, cv2.error):
            image = cv2.imdecode(np.frombuffer(self.archive.read(self.name), np.uint8), cv2.IMREAD_GRAYSCALE)
            if image is not None:
                return image
        raise InputError(f"{self.name} in {self.archive.filename} is missing or damaged")

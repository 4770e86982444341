"""Expand path arguments into input files, and map each input to an output path."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from recognizer.errors import InputError
from recognizer.sources import MEDIA_SUFFIXES
from recognizer.sources.base import is_url, public_name

_OUTPUT_NAME_PATTERN = re.compile(r"\.(annotated|timeline)\.\w+$")


def expand_input_path(
    path_argument: str, report_warning: Callable[[str], None], *, recordings: bool = False
) -> list[str]:
    """Return a file's path unchanged, or the photos and videos under a directory in natural sort order.

    With `recordings`, hub recordings are included. Skipped files go to `report_warning`. Raises `InputError` for a
    live source, or a directory with no such files.
    """
    if is_url(path_argument) or re.match(r"(script|davis):", path_argument):
        raise InputError(
            f"{public_name(path_argument)}: analyze reads files; give a live source to `hci serve --source`"
        )
    if not os.path.isdir(path_argument):  # noqa: PTH112 (never raises; opening the file says what is wrong)
        return [path_argument]
    files = sorted(_walk_visible_files(path_argument, report_warning), key=_get_natural_sort_key)
    media = [path for path in files if _is_media(path) or (recordings and _is_hub_recording(path))]
    if not media:
        raise InputError(f"{path_argument}: the directory holds no photos, videos or recordings")
    if len(media) < len(files):
        skipped = sorted(set(files) - set(media))
        remainder = f" and {len(skipped) - 1} more" if len(skipped) > 1 else ""
        report_warning(f"skipped {skipped[0]}{remainder}: not a photo, video or recording to analyze")
    return media


def is_recording(file: str) -> bool:
    """Whether `file` is read as messages and not as images."""
    return file.lower().endswith(".jsonl")


def get_file_size(file: str) -> int:
    """Return the size of `file` in bytes, or zero if there is no such file."""
    return os.path.getsize(file) if os.path.isfile(file) else 0  # noqa: PTH113, PTH202 (never raises)


def map_output_paths(directory: Path, files: list[str]) -> dict[str, Path]:
    """Map each of `files` to a unique path under `directory`, keeping the subdirectories that distinguish them."""
    paths = {file: Path(os.path.abspath(file)) for file in files}  # noqa: PTH100 (drops `..`, keeps links' names)
    if len({path.anchor for path in paths.values()}) > 1:  # several Windows drives
        return {
            file: directory.joinpath(re.sub(r"\W", "", path.anchor), *path.parts[1:]) for file, path in paths.items()
        }
    common = os.path.commonpath([path.parent for path in paths.values()])
    return {file: directory / path.relative_to(common) for file, path in paths.items()}


def _is_media(file: str) -> bool:
    return Path(file).suffix.lower() in MEDIA_SUFFIXES and not _OUTPUT_NAME_PATTERN.search(file)


def _is_hub_recording(file: str) -> bool:
    """Exclude analysis outputs, which would count the videos beside them twice."""
    if is_recording(file) and get_file_size(file):
        with suppress(OSError), Path(file).open("rb") as lines:
            return b'"recording"' in lines.readline(40)
    return False


def _walk_visible_files(directory: str, report_warning: Callable[[str], None]) -> Iterator[str]:
    for parent, directories, files in os.walk(
        directory, onerror=lambda error: report_warning(f"skipped a directory: {error}")
    ):
        directories[:] = [
            name for name in directories if not name.startswith(".") and name not in ("__MACOSX", "@eaDir")
        ]
        yield from (os.path.join(parent, name) for name in files if not name.startswith("."))  # noqa: PTH118 (as given)


def _get_natural_sort_key(path: str) -> tuple[list[int | str], str]:
    """Sort frame2 before frame10."""
    return [int(part) if index % 2 else part.casefold() for index, part in enumerate(re.split(r"(\d+)", path))], path

"""Decode text files that users type, and escape untrusted text for display."""

import io
import re
from pathlib import Path

from recognizer.errors import InputError

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251", "cp932", "cp949", "gb18030")
"""One Windows code page per script: a few accented letters cannot distinguish the Latin code pages."""
_MAX_BYTES_PER_CHARACTER = 4


def escape_control_characters(text: str) -> str:
    """Replace terminal control characters, line separators and lone surrogates with their escape sequences."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text)


def decode_text(data: bytes, name: object = "the file") -> str:
    """Decode UTF-8, UTF-16 or a Windows code page, with no byte-order mark and with LF line endings.

    Raises `InputError`, starting with `name`, if `data` is not text in one of those encodings.
    """
    import chardet

    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding or "utf-8").read()
    except UnicodeError:
        raise InputError(f"{name}: not text in a supported encoding: save it as UTF-8") from None


def read_text(path: Path, limit: int | None = None) -> str:
    """Read a file with `decode_text`. Raises `InputError` if it is unreadable, or longer than `limit` characters."""
    max_bytes = None if limit is None else _MAX_BYTES_PER_CHARACTER * (limit + 1)
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) != max_bytes:
        text = decode_text(data, path)
        if limit is None or len(text) <= limit:
            return text
    raise InputError(f"{path}: longer than the limit of {limit:,} characters")

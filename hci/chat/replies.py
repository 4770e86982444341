"""Extract text, ids and thinking signatures from a model's JSON replies."""

import json
import re

from hci.chat.messages import get_text


def reply_text(completion: bytes) -> str:
    """Return the text in the JSON of a chat completion, or of one event of a streamed one; "" for anything else."""
    try:
        choice = json.loads(completion)["choices"][0]
        message = choice.get("delta") or choice["message"]
        return get_text(message) if isinstance(message, dict) else ""
    except ValueError, LookupError, TypeError, AttributeError, RecursionError:
        return ""


class LineBuffer:
    """Regroups a stream's chunks, which may be split anywhere, into whole lines of up to `max_line_bytes`."""

    def __init__(self, max_line_bytes: int) -> None:
        self._max_line_bytes = max_line_bytes
        self._partial_line = bytearray()

    def add_chunk(self, chunk: bytes) -> bytes:
        """Return the lines that `chunk` completes."""
        head, newline, tail = chunk.rpartition(b"\n")
        lines = b""
        if newline:
            lines, self._partial_line = bytes(self._partial_line) + head, bytearray()
        if len(self._partial_line) <= self._max_line_bytes:
            self._partial_line += tail
        return lines


def _compile_string_pattern(keys: str) -> re.Pattern[bytes]:
    return re.compile(rb'"(?:%b)": ?"([^"\\]*(?:\\.[^"\\]*)*)"' % keys.encode())


def _decode_string(escaped: bytes) -> str:
    try:
        return str(json.loads(b'"%b"' % escaped))
    except ValueError:
        return ""


_ID_PATTERN = _compile_string_pattern("id|call_id")
_SIGNATURE_PATTERN = _compile_string_pattern("signature|data")


def find_signatures(lines: bytes) -> list[str]:
    """Return the signatures of the thinking blocks, redacted or not, in `lines` of an Anthropic reply."""
    return [_decode_string(escaped) for escaped in _SIGNATURE_PATTERN.findall(lines) if escaped]


class ReplyScanner:
    """Collects the JSON strings under `text_key` from a reply, and its first id, or with `all_ids` every id.

    It uses regular expressions and decodes once, since parsing every event would be most of the proxy's CPU time.
    """

    def __init__(self, text_key: str, *, all_ids: bool = False) -> None:
        self._text_pattern, self._all_ids = _compile_string_pattern(text_key), all_ids
        self._escaped_text = bytearray()
        self._escaped_ids: dict[bytes, None] = {}

    def add_lines(self, lines: bytes) -> None:
        """Scan the next whole `lines` of the reply."""
        self._escaped_text += b"".join(self._text_pattern.findall(lines))
        if self._all_ids:
            self._escaped_ids |= dict.fromkeys(_ID_PATTERN.findall(lines))
        elif not self._escaped_ids and (match := _ID_PATTERN.search(lines)):
            self._escaped_ids[match[1]] = None

    @property
    def text(self) -> str:
        """The text so far."""
        return _decode_string(bytes(self._escaped_text))

    @property
    def ids(self) -> list[str]:
        """The distinct ids so far. The first is the reply's own."""
        return [_decode_string(escaped) for escaped in self._escaped_ids]

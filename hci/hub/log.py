"""A hub's log lines, at a bounded rate. They never hold an expression, a session's name or a token."""

import asyncio
import logging
from collections.abc import Iterable
from dataclasses import dataclass

from hci.console import collect_unreported
from recognizer.text import escape_control_characters

LOG_INTERVAL_S = 10.0

logger = logging.getLogger("hci")


@dataclass(slots=True)
class _SuppressedLines:
    count: int = 0
    last_line: str = ""


class HubLog:
    """Writes to the `hci` logger. Use it on the hub's event loop."""

    def __init__(self) -> None:
        self._suppressed: dict[str, _SuppressedLines] = {}
        self._reported_warnings: set[str] = set()

    def write(self, key: str, line: str, error: BaseException | None = None) -> None:
        """Log `line`, unless one with this `key` was logged within `LOG_INTERVAL_S`.

        The last suppressed line is logged with their count when the interval ends.
        """
        if suppressed := self._suppressed.get(key):
            suppressed.count += 1
            suppressed.last_line = line
            return
        logger.log(logging.ERROR if error else logging.WARNING, "%s", escape_control_characters(line), exc_info=error)
        self._suppressed[key] = _SuppressedLines()
        asyncio.get_running_loop().call_later(LOG_INTERVAL_S, self._end_interval, key)

    def write_warnings(self, warnings: Iterable[str]) -> None:
        """Log each of a source's or a recognizer's warnings once, however many sessions have it."""
        for warning in collect_unreported(warnings, self._reported_warnings):
            logger.warning("%s", escape_control_characters(warning))

    def _end_interval(self, key: str) -> None:
        if (suppressed := self._suppressed.pop(key)).count:
            self.write(key, f"{suppressed.last_line} ({suppressed.count} such in the last {LOG_INTERVAL_S:g} s)")

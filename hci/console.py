"""Messages that commands print to standard error."""

import sys
from collections.abc import Iterable

from recognizer.text import escape_control_characters


def print_error(message: object) -> None:
    """Print an error or a warning as one line, escaping any control characters in it."""
    print(f"hci: {escape_control_characters(str(message))}", file=sys.stderr, flush=True)


def collect_unreported(warnings: Iterable[str], reported: set[str]) -> list[str]:
    """Return the `warnings` that are not in `reported`, and add them to it."""
    unreported = [warning for warning in warnings if warning not in reported]
    reported.update(unreported)
    return unreported

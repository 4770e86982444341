"""Styled text lines, the output of every panel renderer. Text is never parsed as markup."""

from collections.abc import Iterable
from functools import lru_cache

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from recognizer.text import escape_control_characters

type StyledText = tuple[str, str]
"""(text, Rich style string)."""
type Line = list[StyledText]

BACKGROUND, BAR_BACKGROUND = "#10141c", "#1d2433"
FOREGROUND, DIM, BORDER = "#dde3ee", "#8d98ad", "#39435a"
ACCENT, SUCCESS, WARNING, ERROR = "#6cb6ff", "#6bd68f", "#f2c14e", "#ff7b72"
MAX_TEXT_LENGTH = 400

_console = Console()


def make_badge(text: str, color: str) -> StyledText:
    return f" {text} ", f"bold {BACKGROUND} on {color}"


def measure_width(line: Iterable[StyledText]) -> int:
    """Return the width of `line` in terminal cells."""
    return cell_len("".join([text for text, _ in line]))


def truncate_text(text: str, width: int) -> str:
    """Escape the control characters in untrusted `text`, and truncate it to `width` cells."""
    text = escape_control_characters(text[:MAX_TEXT_LENGTH])
    return text if cell_len(text) <= width else set_cell_size(text, max(width - 1, 0)) + "…"


@lru_cache(1024)
def wrap_text(text: str, width: int) -> tuple[str, ...]:
    """Escape the control characters in untrusted `text`, and wrap it at `width` cells."""
    lines = Text(truncate_text(text, MAX_TEXT_LENGTH - 1)).wrap(_console, max(width, 8))
    return tuple(line.plain.rstrip() for line in lines)


def render_paragraph(label: StyledText, text: str, style: str, width: int) -> list[Line]:
    """Return `text` wrapped with a hanging indent to the right of `label`."""
    indent = " " * len(label[0]), style
    lines = wrap_text(text, width - len(label[0]))
    return [[indent if index else label, (line, style)] for index, line in enumerate(lines)]


def center_lines(lines: list[Line], width: int, height: int) -> list[Line]:
    top_padding: list[Line] = [[] for _ in range((height - len(lines)) // 2)]
    return top_padding + [[(" " * ((width - measure_width(line)) // 2), FOREGROUND), *line] for line in lines]


def format_time(t: float) -> str:
    """Format `t` seconds as `m:ss` or `h:mm:ss`."""
    minutes, seconds = divmod(int(t), 60)
    return f"{minutes}:{seconds:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"

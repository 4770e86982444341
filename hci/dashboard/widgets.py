"""The panel and bar widgets, which redraw only the lines that changed, and the renderers for the three status bars."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import PurePath
from typing import override

from rich.segment import Segment
from rich.style import Style
from textual.filter import ANSIToTruecolor, LineFilter
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from hci.dashboard.icons import STATUS_ICONS
from hci.dashboard.lines import (
    ACCENT,
    BACKGROUND,
    BAR_BACKGROUND,
    DIM,
    FOREGROUND,
    WARNING,
    Line,
    StyledText,
    format_time,
    make_badge,
    measure_width,
    render_paragraph,
    truncate_text,
)
from hci.dashboard.state import DashboardState

type Renderer = Callable[[DashboardState, int, int], list[Line]]
"""Takes the state, and the width and height in cells. The panel scrolls if more than `height` lines are returned."""

DEFAULT_KEY_HINTS = {"p": "pause", "c": "calibrate", "tab": "next panel", "?": "help", "q": "quit"}
SESSION_LIST_KEY_HINTS = {"↑↓": "choose", "enter": "open", "p": "pause all", "?": "help", "q": "quit"}


@lru_cache(4096)
def _make_segment(span: StyledText, background: str) -> Segment:
    text, style = span
    return Segment(text, Style.parse(style if "on " in style else f"{style} on {background}"))


class Panel(ScrollView, can_focus=True):
    """Displays the lines that `renderer` returns.

    `get_cache_key` returns a value that changes whenever those lines would. By default, every update renders.
    """

    background = BACKGROUND

    def __init__(
        self,
        state: DashboardState,
        renderer: Renderer,
        *,
        id: str,
        get_cache_key: Callable[[], object] = object,
        title: str = "",
    ) -> None:
        super().__init__(id=id)
        self.border_title = title
        self._state, self._renderer, self._get_cache_key = state, renderer, get_cache_key
        self._lines: list[Line] = []
        self._cache_key: object = None
        self._width = 0

    def update(self) -> None:
        """Render the current state, and refresh the visible lines that changed."""
        width, height = self.scrollable_content_region.size
        cache_key = (width, height, self._get_cache_key())
        if width <= 0 or cache_key == self._cache_key:
            return
        previous_lines = self._lines
        self._lines, self._cache_key = self._renderer(self._state, width, height), cache_key
        self.virtual_size = Size(width, len(self._lines))
        top = self.scroll_offset.y
        self._width = self.size.width
        changed_rows = [y for y in range(top, top + height) if previous_lines[y : y + 1] != self._lines[y : y + 1]]
        if changed_rows:
            self.refresh(*(Region(0, y - top, self._width, 1) for y in changed_rows))

    def on_resize(self) -> None:
        self.update()

    @override
    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        line = self._lines[y] if y < len(self._lines) else []
        strip = Strip([_make_segment(span, self.background) for span in line if span[0]], measure_width(line))
        return strip.adjust_cell_length(self._width, _make_segment(("", ""), self.background).style)

    @override
    def get_line_filters(self) -> list[LineFilter]:
        """Omit the expensive `ANSIToTruecolor` filter, since the renderers use no ANSI colors."""
        filters = super().get_line_filters()
        return [line_filter for line_filter in filters if not isinstance(line_filter, ANSIToTruecolor)]


class Bar(Panel, can_focus=False):
    """A borderless panel whose height is its line count."""

    background = BAR_BACKGROUND


def render_title_bar(state: DashboardState, width: int, height: int, *, label: str | None) -> list[Line]:
    """Return the health badge, the source's name and the time. `label`, if set, replaces the source's name."""
    is_session_list, hello = state.sessions is not None, state.hello
    icon = STATUS_ICONS["ok" if is_session_list and state.health == "waiting" else state.health]
    line = [(" seen-hci ", f"bold {ACCENT}"), make_badge(icon.badge, icon.color), (" ", FOREGROUND)]
    if not hello or state.health == "disconnected":
        return [line]
    if hello.scripted:
        line += [make_badge("SCRIPTED", WARNING), (" ", FOREGROUND)]
    right_text = ("" if hello.mode == "emotion" else f" {hello.mode} ·") + f" {format_time(state.t)} "
    session_label = "all sessions" if is_session_list else hello.session and f"session {hello.session}"
    source = label or session_label or hello.source or ""
    source_width = width - measure_width(line) - len(right_text)
    if source.isdecimal():
        source = f"camera {source}"
    elif len(source) > source_width and not (hello.scripted or session_label):
        source = PurePath(source).name
    line.append((truncate_text(source, source_width), FOREGROUND))
    return [[*line, (right_text.rjust(width - measure_width(line)), DIM)]]


def render_metrics(state: DashboardState, width: int, height: int) -> list[Line]:
    """Return the hub's last two warnings, followed by one line of its metrics."""
    if not (status := state.status):
        return [[]]
    metrics = [
        (f"{status.fps:.0f}", "fps"),
        (f"{status.latency_ms:.1f} ms", "latency"),
        (f"{status.dropped}", "dropped"),
        (f"{status.cpu_percent:.0f}%", "CPU"),
        (f"{status.memory_mb:.0f}", "MB"),
        (f"{status.subscribers}", "subscriber" if status.subscribers == 1 else "subscribers"),
        *([(f"{status.skipped}", "messages skipped")] if status.skipped else []),
    ]
    if state.sessions is not None:
        metrics = [(f"{sum(session.fps for session in state.sessions):.0f}", "fps"), *metrics[3:5]]
    warnings = [
        row for text in status.warnings[-2:] for row in render_paragraph((" ! ", WARNING), text, WARNING, width)
    ]
    line = [span for value, name in metrics for span in ((f" {value}", f"bold {FOREGROUND}"), (f" {name}  ", DIM))]
    return [*warnings, line]


def get_key_hints(state: DashboardState, *, in_session: bool) -> dict[str, str]:
    """Return the description of each key that is active in `state`."""
    if state.sessions is not None:
        hints = SESSION_LIST_KEY_HINTS
    else:
        hints = ({"s": "sessions"} if in_session else {}) | DEFAULT_KEY_HINTS
    return hints | {"p": hints["p"].replace("pause", "resume")} if state.health == "paused" else hints


def render_key_hints(hints: dict[str, str]) -> list[Line]:
    line: Line = []
    for key, description in hints.items():
        line += [(f" {key}", f"bold {ACCENT}"), (f" {description}  ", FOREGROUND)]
    return [line]

"""Renderer for the operator's list of sessions on a hub with `--source push`."""

import time

from rich.cells import set_cell_size

from hci.dashboard.lines import (
    ACCENT,
    DIM,
    FOREGROUND,
    SUCCESS,
    WARNING,
    Line,
    center_lines,
    format_time,
    truncate_text,
)
from hci.dashboard.state import DashboardState
from hci.protocol import SessionSummary

COLUMN_WIDTHS = {"state": 9, "people": 7, "fps": 5, "latency": 10, "dropped": 9, "age": 9}
MAX_NAME_WIDTH = 48


def render_sessions(state: DashboardState, width: int, height: int) -> list[Line]:
    """Return a header and one line per session, scrolled to keep the selected session in view."""
    if not state.sessions:
        hint: list[Line] = [[("No sessions", DIM)], [], [("One opens when an app connects with its camera", DIM)]]
        return center_lines(hint, width, height)
    name_width = max(8, min(MAX_NAME_WIDTH, width - 2 - sum(COLUMN_WIDTHS.values())))
    row_count = max(height - 1, 1)
    first_index = max(0, min(state.selected_index - row_count // 2, len(state.sessions) - row_count))
    connected_count = sum(session.connections > 0 for session in state.sessions)
    header = f"  {connected_count} connected".ljust(name_width + 2)
    header += "".join(title.rjust(column_width) for title, column_width in COLUMN_WIDTHS.items())
    rows = (
        _render_row(session, name_width, is_selected=session.name == state.selected_session)
        for session in state.sessions[first_index : first_index + row_count]
    )
    return [[(header, DIM)], *rows]


def _render_row(session: SessionSummary, name_width: int, *, is_selected: bool) -> Line:
    health = session.health if session.connections else "away"
    age = format_time(max(0, time.time() - session.started))
    values = [health, session.people, f"{session.fps:.0f}", f"{session.latency_ms:.0f} ms", session.dropped, age]
    health_cell, *cells = (str(value).rjust(width) for value, width in zip(values, COLUMN_WIDTHS.values(), strict=True))
    name = set_cell_size(truncate_text(session.name, name_width), name_width)
    return [
        (f"▸ {name}", f"bold {ACCENT}") if is_selected else (f"  {name}", FOREGROUND),
        (health_cell, SUCCESS if health == "ok" else WARNING),
        ("".join(cells), FOREGROUND),
    ]

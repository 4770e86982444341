"""Renderers for the behavior states and the action log."""

import json

from hci.dashboard.lines import (
    ACCENT,
    BORDER,
    DIM,
    FOREGROUND,
    WARNING,
    Line,
    center_lines,
    format_time,
    measure_width,
    render_paragraph,
    truncate_text,
)
from hci.dashboard.state import DashboardState
from hci.protocol import BehaviorStatus


def render_behaviors(state: DashboardState, width: int, height: int) -> list[Line]:
    """Return each behavior's states, the reason for its last transition, and its pending conditions."""
    if not state.behaviors:
        hint: list[Line] = [[("Start an app, or add one with", DIM)], [("hci serve --behavior FILE", DIM)]]
        return center_lines([[("No behaviour is running", DIM)], [], *hint] if state.status else [], width, height)
    lines: list[Line] = []
    for behavior in state.behaviors:
        lines += [*([[]] if lines else []), *_render_states(behavior, width)]
        lines += render_paragraph(("moved ", DIM), behavior.reason or "not yet", FOREGROUND, width)
        for index, condition in enumerate(behavior.waiting_for):
            lines += render_paragraph(("    · " if index else "waits ", DIM), condition, FOREGROUND, width)
    return lines


def _render_states(behavior: BehaviorStatus, width: int) -> list[Line]:
    app_label = "" if behavior.app is None else f" (app {behavior.app})"
    lines: list[Line] = [[(truncate_text(behavior.name, width), f"bold {FOREGROUND}"), (f"{app_label} ", DIM)]]
    for state_name in behavior.states:
        label = truncate_text(state_name, width - 3)
        span = (f"[{label}]", f"bold reverse {ACCENT}") if state_name == behavior.state else (f" {label} ", DIM)
        if measure_width([*lines[-1], span]) > width:
            lines.append([])
        lines[-1].append(span)
    return lines


def render_actions(state: DashboardState, width: int, height: int) -> list[Line]:
    """Return the action log, newest first."""
    if not state.actions:
        start_t = state.action_log_start_t
        texts = [f"None since {format_time(start_t)}", "Earlier ones are not kept"] if start_t else ["None yet"]
        return center_lines([[(text, DIM)] for text in texts if state.hello], width, height)
    lines: list[Line] = []
    for action in state.actions:
        timestamp = format_time(action.t) + " "
        lines += render_paragraph((timestamp, DIM), action.name, f"bold {WARNING}", width)
        behavior_label = " ← " + truncate_text(action.behavior, width), DIM
        if measure_width([*lines[-1], behavior_label]) <= width:
            lines[-1].append(behavior_label)
        if action.data:
            gutter = "│ ".rjust(len(timestamp)), BORDER
            lines += render_paragraph(gutter, _format_action_data(action.data), FOREGROUND, width)
    return lines


def _format_action_data(data: dict[str, object]) -> str:
    if list(data) == ["text"]:
        return f"“{data['text']}”"
    return ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in data.items())

"""Renderers for the people in view (icon, score bars, cue charts, timeline) and for the primary person's cues."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, islice

from hci.dashboard.icons import EMOTION_COLORS, FACE_ICONS, FACE_WIDTH, STATUS_ICONS, UNSURE_DESCRIPTIONS
from hci.dashboard.lines import (
    ACCENT,
    BACKGROUND,
    BORDER,
    DIM,
    FOREGROUND,
    Line,
    center_lines,
    measure_width,
    truncate_text,
    wrap_text,
)
from hci.dashboard.state import TIME_BIN_S, DashboardState, PersonHistory
from recognizer.emotions import EMOTIONS
from recognizer.messages import Reading
from recognizer.vocabulary import CUE_THRESHOLD, SIGNED_CUES

MIN_CARD_HEIGHT = len(EMOTIONS) + 2
SCORE_LABEL_WIDTH = 15
"""Cells for an emotion's name and percentage."""
MIN_BAR_WIDTH, MIN_CHART_WIDTH = 8, 20
"""The cue charts are drawn only if both fit."""
CHART_LABEL_WIDTH = len("  ▸eyes_closed ")
MAX_LINES_PER_EMOTION = 3
"""In a large terminal."""
AXIS_TICK_SPACING = 20
"""Columns between ticks on the time axis."""
GESTURE_DISPLAY_S = 5.0
"""How long a gesture is listed in a card's heading."""

MAX_CUE_NAME_WIDTH = 16
CUE_PADDING_WIDTH = len(" ▸" + " 100%")
"""Cells of a cue's column that are not its name."""
MAX_CUE_ROWS = 4


def render_people(state: DashboardState, width: int, height: int) -> list[Line]:
    """Return a card for each person that fits, primary person first, and a summary line for each remaining one."""
    people = sorted(state.people.values(), key=lambda person: (not person.reading.primary, person.reading.person))
    if not people:
        return _render_status_icon(state, width, height)
    card_count = min(len(people), max(1, (height - len(people)) // MIN_CARD_HEIGHT))
    lines_per_card = (height - (len(people) - card_count)) // card_count  # includes a separator line or the axis
    cue_names = _get_cue_names(state)
    lines: list[Line] = []
    for person in people[:card_count]:
        lines += [*([[]] if lines else []), *_render_card(person, cue_names, width, lines_per_card - 1)]
    lines += [_render_summary(person, width) for person in people[card_count:]]
    return [*lines, _render_time_axis(width)]


def compute_preferred_height(state: DashboardState, max_height: int) -> int:
    """Return the people panel's content height. With several people, it can exceed `max_height` by 2 lines."""
    single_card_height = min(max_height, 4 + _compute_lines_per_emotion(max_height - 1) * len(EMOTIONS))
    multi_person_height = min(MIN_CARD_HEIGHT + len(state.people), max_height + 2)
    return max(single_card_height, MIN_CARD_HEIGHT + 1, multi_person_height)


def _compute_lines_per_emotion(card_height: int) -> int:
    return min(MAX_LINES_PER_EMOTION, max(1, (card_height - 3) // len(EMOTIONS)))


def _render_status_icon(state: DashboardState, width: int, height: int) -> list[Line]:
    icon = STATUS_ICONS[state.health]
    rows = icon.art.splitlines()[1:]
    color = DIM if state.health == "ok" else icon.color
    lines: list[Line] = [[(row.ljust(max(map(len, rows))), color)] for row in rows]
    description = [line for text in (state.health_detail, icon.hint) if text for line in wrap_text(text, width)]
    lines += [[], [(icon.heading, f"bold {FOREGROUND}")], *([(line, DIM)] for line in description)]
    return center_lines(lines, width, height)


def _get_emotion_label(reading: Reading) -> str:
    return reading.emotion or ("not read" if reading.unsure == "not_read" else "unsure")


def _get_cue_names(state: DashboardState) -> list[str]:
    return list(state.hello.vocabulary.cues) if state.hello else []


def _render_card(person: PersonHistory, cue_names: Sequence[str], width: int, height: int) -> list[Line]:
    """Return a heading, the face icon beside a bar per emotion and a chart per cue, and the timeline."""
    reading, lines_per_emotion = person.reading, _compute_lines_per_emotion(height)
    tags = ["primary"] * reading.primary + ["masked"] * reading.masked
    tags += [] if reading.emotion else [UNSURE_DESCRIPTIONS[reading.unsure]]
    heading = [(f"Person {reading.person}", f"bold {FOREGROUND}"), ("".join(f" · {tag}" for tag in tags), DIM)]
    heading += _render_gestures(person, width - measure_width(heading))
    icon = [*FACE_ICONS[reading.emotion], _get_emotion_label(reading).upper().center(FACE_WIDTH)]
    icon_by_row = dict(enumerate(icon, (len(EMOTIONS) * lines_per_emotion - len(icon) + 1) // 2))
    icon_style = f"bold {EMOTION_COLORS[reading.emotion]}"
    plot_width = width - (FACE_WIDTH + 1 + SCORE_LABEL_WIDTH)
    has_charts = plot_width >= MIN_BAR_WIDTH + CHART_LABEL_WIDTH + MIN_CHART_WIDTH
    bar_width = max(MIN_BAR_WIDTH, plot_width // 6) if has_charts else plot_width
    rows: list[Line] = []
    for emotion in EMOTIONS:
        is_current, score = emotion == reading.emotion, reading.scores[emotion] if reading.scores else None
        text = f"{'▸' if is_current else ' '} {emotion:8}{'–' if score is None else format(score, '.0%'):>4} "
        label, color = (text, f"bold {FOREGROUND}" if is_current else DIM), EMOTION_COLORS[emotion]
        for line_index in range(lines_per_emotion):
            row = [(icon_by_row.get(len(rows), "").ljust(FACE_WIDTH + 1), icon_style)]
            if line_index == lines_per_emotion // 2:
                row += [label, *_render_bar(score or 0, bar_width, color)]
            else:
                row.append((" " * (SCORE_LABEL_WIDTH + bar_width), DIM))
            rows.append(row)
    if has_charts and cue_names:
        chart_rows = _render_cue_charts(person, cue_names, plot_width - bar_width - CHART_LABEL_WIDTH, len(rows))
        for row, chart_row in zip(rows, chart_rows, strict=False):
            row += chart_row
    return [heading, *rows, *([[]] if height > MIN_CARD_HEIGHT else []), _render_timeline(person, width)]


def _render_cue_charts(person: PersonHistory, cue_names: Sequence[str], chart_width: int, height: int) -> list[Line]:
    """Return a labeled chart of each cue's history, for as many of `cue_names` as fit in `height` lines."""
    history = _get_recent_readings(person, chart_width)
    min_chart_height, spare_line_count = divmod(height, len(cue_names))
    name_width = CHART_LABEL_WIDTH - len("  ▸ ")
    lines: list[Line] = []
    for index, name in enumerate(cue_names[:height]):
        chart_height = min_chart_height + (index < spare_line_count)
        values = [reading.cues.get(name) if reading else None for reading in history]
        known_values = [value for value in values if value is not None]  # a plugin's cue can have any range
        minimum, maximum = min([-1 if name in SIGNED_CUES else 0, *known_values]), max([1, *known_values])
        levels = [None if value is None else (value - minimum) / (maximum - minimum) for value in values]
        is_active = person.reading.cues.get(name, 0) >= CUE_THRESHOLD
        label = f"  {'▸' if is_active else ' '}{truncate_text(name, name_width):{name_width}} "
        for row_index in reversed(range(chart_height)):
            label_span = " " * CHART_LABEL_WIDTH if row_index else label, f"bold {FOREGROUND}" if is_active else DIM
            lines.append([label_span, (_render_chart_row(levels, row_index, chart_height), ACCENT)])
    return lines


def _render_gestures(person: PersonHistory, width: int) -> Line:
    """Return the recent gestures, newest first and right-aligned in `width`. Blinks are frequent, so they sort last."""
    counts = Counter(gesture.name for gesture in person.gestures if person.reading.t - gesture.t < GESTURE_DISPLAY_S)
    names = sorted(counts, key=lambda name: name == "blink")
    text = " · ".join(name if counts[name] == 1 else f"{name} ×{counts[name]}" for name in names)
    return [(truncate_text(text, width - 1).rjust(width), f"bold {ACCENT}")] if text and width > 1 else []


def _render_summary(person: PersonHistory, width: int) -> Line:
    reading = person.reading
    score = reading.scores[reading.emotion] if reading.scores and reading.emotion else 0
    color = EMOTION_COLORS[reading.emotion]
    line = [(f"#{reading.person:<2} ", f"bold {FOREGROUND}"), (f"{_get_emotion_label(reading):9}", color)]
    line += _render_bar(score, 6, color)
    return [*line, (" ", DIM), *_render_timeline(person, width - measure_width(line) - 1)]


def _get_recent_readings(person: PersonHistory, bin_count: int) -> list[Reading | None]:
    """Return the last `bin_count` time bins, oldest first, left-padded with None."""
    newest_first = list(islice(reversed(person.timeline), max(bin_count, 0)))
    return [*[None] * (bin_count - len(newest_first)), *reversed(newest_first)]


def _render_bar(score: float, width: int, color: str) -> Line:
    filled_width = round(score * width)
    return [("▆" * filled_width, color), ("▁" * (width - filled_width), BORDER)]


def _render_chart_row(levels: list[float | None], row_index: int, chart_height: int) -> str:
    """Return one row of a `chart_height`-row column chart of `levels` in [0, 1]. `row_index` 0 is the bottom row."""
    glyphs = _build_glyph_table(row_index, chart_height)
    return "".join([" " if level is None else glyphs[int(level * 100)] for level in levels])


@lru_cache
def _build_glyph_table(row_index: int, chart_height: int) -> str:
    """Return the block glyph for each percentage. The top eighth of a chart stays empty, to separate charts."""
    eighths = (1 + round(percent / 100 * (8 * chart_height - 2)) - 8 * row_index for percent in range(101))
    return "".join(" ▁▂▃▄▅▆▇█"[min(max(eighth, 0), 8)] for eighth in eighths)


def _render_timeline(person: PersonHistory, width: int) -> Line:
    """Return the smoothed emotion over time. Each run is labeled with its name, or its first 3 letters, if they fit."""
    line: Line = []
    history = _get_recent_readings(person, width)
    for label, group in groupby(history, lambda reading: _get_emotion_label(reading) if reading else None):
        run = list(group)
        if not label or not run[0]:
            line.append(("·" * len(run), BORDER))
        elif emotion := run[0].emotion:
            text = next(text for text in (label, label[:3], "") if len(text) <= len(run))
            line.append((text.center(len(run)), f"{BACKGROUND} on {EMOTION_COLORS[emotion]}"))
        else:
            line.append((label.center(len(run), "░") if len(run) > len(label) else "░" * len(run), DIM))
    return line


def _render_time_axis(width: int) -> Line:
    columns = range(AXIS_TICK_SPACING, width - 6, AXIS_TICK_SPACING)
    ticks = [f"{-column * TIME_BIN_S:.0f} s ╵".rjust(AXIS_TICK_SPACING) for column in columns]
    return [("".join([*reversed(ticks), "now".rjust(AXIS_TICK_SPACING)]).rjust(width)[-width:], DIM)]


def render_cues(state: DashboardState, width: int, height: int) -> list[Line]:
    """Return every cue in the hub's vocabulary, in the fewest rows that fit. The layout ignores the values."""
    names = _get_cue_names(state)
    values = next((person.reading.cues for person in state.people.values() if person.reading.primary), {})
    if not names:
        return []
    for row_count in range(1, MAX_CUE_ROWS + 1):
        if _measure_table_width(columns := _split_into_columns(names, row_count)) <= width:
            return _render_cue_table(columns, values)
    overflow_label_width = len(f" +{len(names)} more")
    while columns and _measure_table_width(columns) + overflow_label_width > width:
        columns.pop()
    *lines, last_line = _render_cue_table(columns, values) or [[]]
    return [*lines, [*last_line, (f" +{len(names) - sum(map(len, columns))} more", DIM)]]


def _split_into_columns(names: list[str], row_count: int) -> list[list[str]]:
    column_count = math.ceil(len(names) / row_count)
    return [names[column * row_count : (column + 1) * row_count] for column in range(column_count)]


def _measure_name_width(column: list[str]) -> int:
    return min(MAX_CUE_NAME_WIDTH, max(map(len, column)))


def _measure_table_width(columns: list[list[str]]) -> int:
    return sum(_measure_name_width(column) + CUE_PADDING_WIDTH for column in columns)


def _render_cue_table(columns: list[list[str]], values: dict[str, float]) -> list[Line]:
    lines: list[Line] = [[] for _ in range(max(map(len, columns), default=0))]
    for column in columns:
        name_width = _measure_name_width(column)
        for line, name in zip(lines, column, strict=False):
            value = values.get(name)
            is_active = value is not None and value >= CUE_THRESHOLD
            label = f" {'▸' if is_active else ' '}{truncate_text(name, name_width):{name_width}}"
            styles = [f"bold {ACCENT}"] * 2 if is_active else [DIM, FOREGROUND]
            line += zip((label, _format_cue_value(value).rjust(5)), styles, strict=True)
    return lines


def _format_cue_value(value: float | None) -> str:
    """Format a value in [-1, 1] as a percentage, and any other as a number: a plugin's cue can have any range."""
    if value is None:
        return "–"
    if abs(value) <= 1:
        return f"{round(value * 100)}%"
    return truncate_text(f"{value:.1f}" if abs(value) < 10 else f"{value:.0f}", 5)

"""Render the report as a self-contained HTML file that makes no network requests."""

import base64
import hashlib
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from heapq import merge
from itertools import batched, groupby, islice
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from behaviors.messages import Decision
from hci.analysis.aggregation import STATES
from hci.analysis.drawing import EMOTION_COLORS
from hci.analysis.report.data import (
    DURATION,
    GAP_DURATION,
    BehaviorLane,
    MarkerSegment,
    MetricKey,
    MetricTotals,
    ReportData,
    get_observed_seconds,
    sum_totals,
)
from hci.output_files import OutputFile, translate_os_errors
from recognizer.sources.base import format_file_name
from recognizer.text import escape_control_characters
from recognizer.vocabulary import Vocabulary

MAX_TABLE_ROWS = 500
TABLE_WIDTH_PX, ROW_HEADING_WIDTH_PX, EMOTION_COLUMNS_WIDTH_PX = 1150, 185, 270
"""Estimated widths in a 1280-pixel window, with a wide font. Columns that do not fit continue in another table."""
CHARACTER_WIDTH_PX, CELL_PADDING_PX = 7.4, 17
MAX_HEADER_LENGTH = 14
"""A longer column name is wrapped."""
_ASSET_DIRECTORY = Path(__file__).parent
_DISCLAIMER = (
    "These are estimates of what a face showed, and not of what anyone felt. Curves and totals follow the primary "
    "person, as behaviours do, unless a row names a person. A curve breaks where it could not be seen. A dash means "
    "that a cue was not seen, or that a behaviour was not running. This page holds no pictures."
)

type HtmlNode = Element | str | None


class TotalsRow(NamedTuple):
    """One row of a totals table."""

    heading: HtmlNode
    detail: HtmlNode
    totals: MetricTotals


def write_report(
    output: OutputFile, reports: Sequence[ReportData], vocabulary: Vocabulary, errors: Sequence[str]
) -> None:
    """Write the page for `reports`, listing the `errors` of unreadable files. Raise `InputError` if writing fails."""
    script, style = ((_ASSET_DIRECTORY / name).read_text(encoding="utf-8") for name in ("chart.js", "style.css"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    color_rules = "".join(f".{state}{{--color:#{r:02x}{g:02x}{b:02x}}}" for state, (b, g, r) in EMOTION_COLORS.items())
    directory = _get_common_directory([report.name for report in reports])
    reports = [replace(report, name=report.name.removeprefix(directory)) for report in reports]
    reports = _disambiguate_names(reports)
    title = reports[0].name if len(reports) == 1 else _format_count(len(reports), _get_input_noun(reports))
    with translate_os_errors(output.path), output.open_temporary_file() as file:
        file.write(
            '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="hci analyze">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            '<meta http-equiv="Content-Security-Policy" '
            f"content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'\">"
            f'<link rel="icon" href="data:,">{_serialize_element(make_tag("title", title, " · seen-hci report"))}'
            f"<style>{color_rules}{style}</style></head><body>".encode()
        )
        for element in _render_body(title, directory, reports, vocabulary, errors):
            file.write(_serialize_element(element).encode())
        file.write(f'<script type="module">{script}</script></body></html>\n'.encode())
        output.write_atomically(file)


def _get_common_directory(paths: Sequence[str]) -> str:
    """Return the longest directory prefix of all `paths`, with its trailing separator."""
    return re.sub(r"[^/\\]*$", "", os.path.commonprefix(paths))  # noqa: RUF071


def _get_input_noun(reports: Sequence[ReportData]) -> str:
    """Return "region" if `reports` are all named regions, such as `call.mp4 [left]`, or else "file"."""
    return "region" if all(re.search(r" \[.+\]$", report.name) for report in reports) else "file"


def _disambiguate_names(reports: Sequence[ReportData]) -> list[ReportData]:
    """Append its file to each repeated name, and a number to any that is still repeated."""
    counts = Counter(report.name for report in reports)
    files = [format_file_name(report.file) for report in reports]
    directory = _get_common_directory(files)
    names = [
        f"{report.name} in {file.removeprefix(directory)}" if counts[report.name] > 1 else report.name
        for report, file in zip(reports, files, strict=True)
    ]
    counts, numbers = Counter(names), {name: iter(range(1, len(names) + 1)) for name in names}
    return [
        replace(report, name=f"{name} ({next(numbers[name])})" if counts[name] > 1 else name)
        for report, name in zip(reports, names, strict=True)
    ]


def _render_body(
    title: str, directory: str, reports: Sequence[ReportData], vocabulary: Vocabulary, errors: Sequence[str]
) -> Iterator[Element]:
    totals = sum_totals(report.totals for report in reports)
    columns, noun = _select_columns(reports, vocabulary), _get_input_noun(reports)
    yield make_tag(
        "header",
        make_tag("p.brand", "seen-hci report"),
        make_tag("h1", title),
        make_tag("p.directory", f"in {directory}") if directory else None,
        _render_summary(reports, totals),
    )
    notes = [*errors, *(f"{report.name}: {note}" for report in reports if not report.chart for note in report.notes)]
    if len(reports) > 1 or not reports[0].chart or notes:
        rows = [row for number, report in enumerate(reports, 1) for row in _make_file_rows(number, report)]
        footer_row = TotalsRow(f"All {noun}s", _get_scope_label(reports), totals) if len(reports) > 1 else None
        yield make_tag(
            "section",
            make_tag("h2", f"Across {noun}s"),
            _render_notes(notes),
            _render_legend(totals),
            _render_totals_table(noun, rows, len(rows), columns, footer_row),
            *(_render_marker_totals(reports, columns) if len(reports) > 1 else ()),
        )
    for file_number, report in enumerate(reports, 1):
        if report.chart:
            file_columns = _select_columns([report], vocabulary)
            yield _render_file_section(file_number, report, file_columns, is_only_file=len(reports) == 1)
    descriptions = {**vocabulary.cues, **vocabulary.gestures}
    terms = (make_tag("div", make_tag("dt", name), make_tag("dd", text)) for name, text in descriptions.items())
    yield make_tag("footer", make_tag("p", _DISCLAIMER), make_tag("dl", *terms))


def _render_summary(reports: Sequence[ReportData], totals: MetricTotals) -> Element:
    seconds, observed_s = totals.get(DURATION, 0), get_observed_seconds(totals)
    durations = {
        "length" if len(reports) == 1 else "total length": seconds and _format_duration(seconds),
        "someone in view": observed_s > 0 and f"{1 - totals.get(MetricKey('emotion', 'absent'), 0) / observed_s:.0%}",
    }
    for label, cue in ("upset", "upset"), ("smiling", "smile"):
        if seconds and totals.get(MetricKey("cue_count", cue)):
            durations[f"{label} ({scope})" if (scope := _get_scope_label(reports)) else label] = _format_duration(
                totals[MetricKey("cue_active", cue)]
            )
    counts = {
        "photo": sum(value for key, value in totals.items() if key.kind == "photos"),
        "marker": sum(len(report.segments) - 1 for report in reports),
    }
    counts = {noun: count for noun, count in counts.items() if count}
    for lane in (lane for report in reports for lane in report.lanes):
        noun = "recorded action" if lane.is_recorded else "replayed action"
        counts[noun] = counts.get(noun, 0) + sum(decision.type == "action" for _, decision in lane.decisions)
    entries = [
        *((str(value), label) for label, value in durations.items() if value),
        *(_format_count(round(count), noun).split(maxsplit=1) for noun, count in counts.items()),
    ]
    return make_tag(
        "dl.summary", *(make_tag("div", make_tag("dt", label), make_tag("dd", value)) for value, label in entries)
    )


def _render_file_section(
    file_number: int, report: ReportData, columns: Sequence[MetricKey], *, is_only_file: bool
) -> Element:
    segments = [segment for segment in report.segments if segment.marker is not None or segment.end > segment.start]
    has_markers, person_rows = len(report.segments) > 1, _make_person_rows(report)
    face_columns = [key for key in columns if not key.behavior]
    chart_json = json.dumps(report.chart, separators=(",", ":"))
    file_row = TotalsRow("Whole file", _get_scope_label([report]), report.totals)
    return make_tag(
        "section.file",
        make_tag("h2", "Over time" if is_only_file else report.name),
        _render_notes(report.notes),
        _render_legend(report.totals),
        make_tag("div.chart", make_tag("noscript", "The chart needs JavaScript."), make_tag("template", chart_json)),
        make_tag("h3", "Between markers" if has_markers else "Totals"),
        _render_totals_table("from marker", map(_make_segment_row, segments), len(segments), columns, file_row)
        if has_markers
        else _render_totals_table("", [file_row], 1, columns),
        make_tag("h3", "Each person") if person_rows else None,
        _render_totals_table("person", person_rows, len(person_rows), face_columns) if person_rows else None,
        *_render_marker_totals([report], columns),
        *((make_tag("h3", "Decisions"), *_render_decisions(report.lanes)) if report.lanes else ()),
        id=f"file-{file_number}",
    )


def _make_file_rows(file_number: int, report: ReportData) -> list[TotalsRow]:
    """Return the file's row, followed by its people's if it has no section of its own to list them."""
    if report.chart:
        link = make_tag("a", report.name, href=f"#file-{file_number}")
        return [TotalsRow(link, _get_scope_label([report]), report.totals)]
    person_rows = (row._replace(detail=f"in {report.name}") for row in _make_person_rows(report))
    return [TotalsRow(report.name, _get_scope_label([report]), report.totals), *person_rows]


def _make_person_rows(report: ReportData) -> list[TotalsRow]:
    """Return a row for each person, or no rows if there is only one."""
    rows = [TotalsRow(f"person {person}", None, totals) for person, totals in report.person_totals.items()]
    return rows if len(rows) > 1 else []


def _get_scope_label(reports: Sequence[ReportData]) -> str | None:
    """Return whose totals these are, if any of `reports` has several people."""
    return "primary person only" if any(len(report.person_totals) > 1 for report in reports) else None


def _make_segment_row(segment: MarkerSegment) -> TotalsRow:
    marker, start, end, totals = segment
    zoom_button = _render_zoom_button(f"{_format_time(start)} to {_format_time(end)}", start, end)
    return TotalsRow("the start" if marker is None else marker, zoom_button, totals)


def _render_marker_totals(reports: Sequence[ReportData], columns: Sequence[MetricKey]) -> tuple[Element, ...]:
    """Sum the segments by marker name. Return no elements if the result would duplicate a single file's table."""
    totals_by_marker = defaultdict[str, list[MetricTotals]](list)
    for marker, _, _, totals in (segment for report in reports for segment in report.segments):
        if marker is not None:
            totals_by_marker[marker].append(totals)
    if not totals_by_marker or (len(reports) == 1 and all(len(group) == 1 for group in totals_by_marker.values())):
        return ()
    rows = (
        TotalsRow(marker, _format_count(len(group), "time"), sum_totals(group))
        for marker, group in totals_by_marker.items()
    )
    table = _render_totals_table("marker", rows, len(totals_by_marker), columns)
    return make_tag("h3", "After each kind of marker"), table


def _render_notes(notes: Sequence[str]) -> Element | None:
    omitted_count = len(notes) - MAX_TABLE_ROWS
    items = [*notes[:MAX_TABLE_ROWS], *([f"and {omitted_count:,} more"] if omitted_count > 0 else [])]
    return make_tag("ul.notes", *(make_tag("li", item) for item in items)) if notes else None


def _render_legend(totals: MetricTotals) -> Element:
    states = (*STATES, "unseen") if totals.get(GAP_DURATION, 0) >= 0.05 else STATES
    return make_tag("ul.legend", *(make_tag(f"li.{state}", state) for state in states))


def _select_columns(reports: Sequence[ReportData], vocabulary: Vocabulary) -> list[MetricKey]:
    """Return the cues that have readings, every gesture, and then each behavior's states and actions."""
    totals = sum_totals(totals for report in reports for totals in (report.totals, *report.person_totals.values()))
    columns = [MetricKey("cue_active", name) for name in vocabulary.cues if totals.get(MetricKey("cue_count", name))]
    if not totals.get(DURATION):
        return columns
    gestures = dict.fromkeys([*vocabulary.gestures, *(key.name for key in totals if key.kind == "gesture")])
    columns += [MetricKey("gesture", name) for name in gestures]
    for behavior in dict.fromkeys(key.behavior for key in totals if key.behavior):
        keys = [key for key in totals if key.behavior == behavior]
        columns += [key for key in keys if key.kind == "state"]
        columns += [key for key in keys if key.kind == "action"] or [MetricKey("action", "any", behavior)]
    return columns


def _estimate_width(columns: Iterable[MetricKey]) -> float:
    lengths = (max(len(key.name), 4 if key.kind in ("gesture", "action") else 7) for key in columns)
    return sum(min(length, MAX_HEADER_LENGTH) * CHARACTER_WIDTH_PX + CELL_PADDING_PX for length in lengths)


def _split_columns(columns: Sequence[MetricKey]) -> list[list[MetricKey]]:
    """Split `columns` among tables of at most `TABLE_WIDTH_PX`, moving a later group whole if it fits in one."""
    tables: list[list[MetricKey]] = [[]]
    max_width = TABLE_WIDTH_PX - ROW_HEADING_WIDTH_PX
    for _, keys in groupby(columns, lambda key: key.behavior or key.kind):
        group = list(keys)
        for part in [group] if tables[-1] and _estimate_width(group) <= max_width else [[key] for key in group]:
            if _estimate_width(tables[-1] + part) > max_width - (EMOTION_COLUMNS_WIDTH_PX if len(tables) == 1 else 0):
                tables.append([])
            tables[-1] += part
    return tables


def _render_totals_table(
    title: str,
    rows: Iterable[TotalsRow],
    row_count: int,
    columns: Sequence[MetricKey],
    footer_row: TotalsRow | None = None,
) -> Element:
    """Return up to `MAX_TABLE_ROWS` of the `row_count` rows and then `footer_row`, in as many tables as they need."""
    listed_rows = list(islice(rows, MAX_TABLE_ROWS))
    tables = (
        _render_table_part(title, listed_rows, part, footer_row, has_emotions=index == 0)
        for index, part in enumerate(_split_columns(columns))
    )
    text = (
        f"The first {MAX_TABLE_ROWS} of {row_count:,} rows are listed. The charts and the other totals count them all."
    )
    return make_tag("div", *tables, make_tag("p.truncation-notice", text) if row_count > MAX_TABLE_ROWS else None)


def _render_table_part(
    title: str,
    rows: Sequence[TotalsRow],
    columns: Sequence[MetricKey],
    footer_row: TotalsRow | None,
    *,
    has_emotions: bool,
) -> Element:
    def render_row(row: TotalsRow) -> Element:
        return make_tag(
            "tr",
            make_tag("th", row.heading, make_tag("small", row.detail), scope="row"),
            *(_render_emotion_cells(row.totals) if has_emotions else ()),
            *(_render_metric_cell(row.totals, key) for key in columns),
        )

    group_headers = (
        make_tag("th", make_tag("span", group_title), colspan=str(len(list(keys))))
        for group_title, keys in groupby(columns, _get_group_title)
    )
    names = (title, *(("length", "emotions") if has_emotions else ()), *(key.name for key in columns))
    headers = (make_tag("th.wrapped" if len(name) > MAX_HEADER_LENGTH else "th", name, scope="col") for name in names)
    head = make_tag(
        "thead",
        make_tag("tr", make_tag("td"), make_tag("td", colspan="2") if has_emotions else None, *group_headers),
        make_tag("tr", *headers),
    )
    body, footer = make_tag("tbody", *map(render_row, rows)), footer_row and make_tag("tfoot", render_row(footer_row))
    return _wrap_table(make_tag("table.totals.with-emotions" if has_emotions else "table.totals", head, body, footer))


def _render_decisions(lanes: Sequence[BehaviorLane]) -> Iterator[Element]:
    """Yield every decision with its reason, in tables of `MAX_TABLE_ROWS`. Later ones are collapsed."""
    for lane in lanes:
        if not lane.decisions:
            yield make_tag("p.no-decisions", f"{lane.title}: ran, but never changed state or fired an action.")
    decisions = merge(
        *([(t, lane.title, decision) for t, decision in lane.decisions] for lane in lanes), key=lambda row: row[0]
    )
    for index, batch in enumerate(batched(decisions, MAX_TABLE_ROWS, strict=False)):
        table = _render_decisions_table(batch)
        time_range = f"{_format_time(batch[0][0])} to {_format_time(batch[-1][0])}"
        summary = f"{_format_count(len(batch), 'more decision')}, {time_range}"
        yield make_tag("details", make_tag("summary", summary), table) if index else table


def _render_decisions_table(decisions: Iterable[tuple[float, str, Decision]]) -> Element:
    rows = (
        make_tag(
            "tr",
            make_tag("th", _render_zoom_button(_format_time(t), t - 10, t + 5), scope="row"),
            make_tag("td", title),
            make_tag("td", f"{decision.previous} → {decision.state}")
            if decision.type == "state.changed"
            else make_tag("td.action", decision.name),
            make_tag("td.reason", decision.reason),
        )
        for t, title, decision in decisions
    )
    headers = (make_tag("th", name, scope="col") for name in ("time", "behaviour", "decision", "why"))
    head = make_tag("thead", make_tag("tr", *headers))
    return _wrap_table(make_tag("table.decisions", head, make_tag("tbody", *rows)))


def _render_zoom_button(text: str, start: float, end: float) -> Element:
    """Return a button that zooms its section's chart to the interval from `start` to `end`."""
    return make_tag("button.zoom", text, type="button", data_from=f"{start:.3f}", data_to=f"{end:.3f}")


def _wrap_table(table: Element) -> Element:
    """Put `table` in a scroll container."""
    return make_tag("div.scroll", table, tabindex="0")


def _get_group_title(key: MetricKey) -> str:
    titles = {"cue_active": "Cues: time at 0.5 or above, and mean", "gesture": "Gestures"}
    return titles.get(key.kind) or f"{key.behavior}: {key.kind}s"


def _render_emotion_cells(totals: MetricTotals) -> tuple[Element, Element]:
    """Return the cells of the length and emotions columns."""
    seconds, gap_s = totals.get(DURATION, 0), totals.get(GAP_DURATION, 0)
    has_photos = any(key.kind == "photos" for key in totals)
    gap_label = make_tag("small", f"{_format_duration(gap_s)} unseen") if gap_s >= 0.05 else None
    return (
        make_tag("td", _format_duration(seconds) if seconds or not has_photos else "–", gap_label),
        make_tag("td", *_render_emotion_bar(totals)),
    )


def _render_emotion_bar(totals: MetricTotals) -> tuple[Element, Element]:
    """Return a stacked bar of the observed time (or photos, if the duration is 0), and a caption with the top two."""
    has_duration = bool(totals.get(DURATION))
    values = {state: totals.get(MetricKey("emotion" if has_duration else "photos", state), 0) for state in STATES}
    total = sum(values.values()) or 1
    fractions = {state: value / total for state, value in values.items() if value / total > 0.0005}
    labels = [f"{state} {fractions[state]:.0%}" for state in sorted(fractions, key=fractions.__getitem__, reverse=True)]
    bars = (make_tag(f"i.{state}", style=f"flex:{1000 * fraction:.0f}") for state, fraction in fractions.items())
    tooltip = ", ".join(
        f"{state} {_format_duration(values[state]) if has_duration else f'{values[state]:.0f}'}" for state in fractions
    )
    return make_tag("span.bar", *bars, title=tooltip), make_tag("small", ", ".join(labels[:2]))


def _render_metric_cell(totals: MetricTotals, key: MetricKey) -> Element:
    value, seconds = totals.get(key, 0), totals.get(DURATION, 0)
    if key.behavior and not any(amount for other, amount in totals.items() if other.behavior == key.behavior):
        return make_tag("td.empty", "–", title="The behaviour was not running")
    if key.kind in ("gesture", "action"):
        return make_tag("td", f"{value:,.0f}") if value else make_tag("td.empty", "0" if seconds else "–")
    mean_label = None
    if key.kind == "cue_active":
        if not (reading_count := totals.get(MetricKey("cue_count", key.name))):
            return make_tag("td.empty", "–")
        mean_label = make_tag("small", f"{totals[MetricKey('cue_sum', key.name)] / reading_count:z.2f}")
        if not seconds:
            return make_tag("td", mean_label)
    if value < 0.05:
        return make_tag("td.empty", "0 s", mean_label)
    time_fraction = min(1, value / (get_observed_seconds(totals) or 1))
    return make_tag("td", _format_duration(value), mean_label, style=f"--time-fraction:{time_fraction:.2f}")


def make_tag(selector: str, *children: HtmlNode, **attributes: str) -> Element:
    """Return an element. `selector` is a tag name with optional classes (`td.cue`); `data_from` sets `data-from`."""
    tag_name, *classes = selector.split(".")
    element = Element(
        tag_name, {key.replace("_", "-"): escape_control_characters(value) for key, value in attributes.items()}
    )
    if classes:
        element.set("class", " ".join(classes))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or "") + escape_control_characters(child)
        elif child:
            element.text = (element.text or "") + escape_control_characters(child)
    return element


def _serialize_element(element: Element) -> str:
    return tostring(element, "unicode", "html") + "\n"


def _format_time(t: float) -> str:
    """Format `t` seconds as `1:02.5` or `1:01:02.5`."""
    minutes, tenths = divmod(round(abs(t) * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{'-' if t < 0 else ''}{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"


def _format_duration(seconds: float) -> str:
    """Format `seconds` as `12.5 s` or `7.5 min`."""
    return f"{max(0, seconds):.1f} s" if seconds < 300 else f"{seconds / 60:,.1f} min"


def _format_count(count: int, noun: str) -> str:
    """Return `1 file` or `2 files`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

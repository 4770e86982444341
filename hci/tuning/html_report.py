"""A tuning result as one HTML page, which has no script and fetches nothing."""

import math
from collections import defaultdict
from collections.abc import Iterator
from html import escape
from importlib.resources import files

from hci.tuning import summary
from hci.tuning.candidates import TuningCandidate
from hci.tuning.tuner import SweepResult, TuningResult

_PLOT_LEFT, _PLOT_RIGHT, _PLOT_TOP, _PLOT_BOTTOM = 64, 730, 28, 280
_RATE_TICKS = (0, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000)


def format_html(result: TuningResult) -> str:
    """Return the page."""
    sections = [_format_table(summary.build_action_table("As written", result.written_scores))]
    for sweep in result.sweeps:
        notes = summary.generate_notes(sweep, result.max_false_alarms)
        sections.append(
            f"<h2>{escape(summary.describe_sweep(sweep))}</h2>"
            + _format_table(summary.build_choice_table(sweep, result))
            + "".join(f'<p class="note">{escape(note)}</p>' for note in notes)
            + "".join(_generate_plot(sweep, result.max_false_alarms))
            + _format_table(summary.build_grid_table(sweep))
        )
    if result.combined_scores:
        sections.append(_format_table(summary.build_action_table("With all the changes", result.combined_scores)))
    if result.tuned_behavior:
        sections.append(f"<h2>The tuned behaviour</h2><pre>{escape(summary.format_yaml(result.tuned_behavior))}</pre>")
    title = escape(summary.describe_recordings(result))
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f"<title>{title}</title><style>{files(__package__).joinpath('report.css').read_text('utf-8')}</style>"
        f'<p class="brand">hci tune</p><h1>{title}</h1>'
        + "".join(f"<section>{section}</section>" for section in sections)
        + "</html>\n"
    )


def _format_table(table: summary.SummaryTable) -> str:
    rows = []
    for row_index, row in enumerate(table.rows):
        cells = []
        for index, text in enumerate(row):
            tag = "th" if row_index == 0 or index == 0 else "td"
            css_class = "label" if index < table.label_column_count else "best" if text.startswith("*") else "number"
            cells.append(f'<{tag} class="{css_class}">{escape(text)}</{tag}>')
        rows.append(f"<tr>{''.join(cells)}</tr>")
    return f'<div class="scroll"><table><caption>{escape(table.caption)}</caption>{"".join(rows)}</table></div>'


def _generate_plot(sweep: SweepResult, limit: float) -> Iterator[str]:
    """Yield an SVG plot of recall against false alarms, on a log(1 + rate) axis so that it includes zero."""
    if sweep.scores[sweep.best].recall is None:
        return
    max_rate = 1.3 * max(1, limit, *(score.false_alarms_per_hour for score in sweep.scores.values()))

    def get_x(rate: float) -> float:
        return round(_PLOT_LEFT + (_PLOT_RIGHT - _PLOT_LEFT) * math.log1p(rate) / math.log1p(max_rate), 1)

    def get_y(recall: float) -> float:
        return round(_PLOT_BOTTOM - (_PLOT_BOTTOM - _PLOT_TOP) * recall, 1)

    yield '<svg viewBox="0 0 760 325" role="img" aria-label="Recall against false alarms per hour, for each setting">'
    yield f'<path class="allowed" d="M{_PLOT_LEFT} {_PLOT_TOP}H{get_x(limit)}V{_PLOT_BOTTOM}H{_PLOT_LEFT}z"/>'
    for recall in (0, 0.25, 0.5, 0.75, 1):
        yield f'<path class="grid" d="M{_PLOT_LEFT} {get_y(recall)}H{_PLOT_RIGHT}"/>'
        yield f'<text x="{_PLOT_LEFT - 12}" y="{get_y(recall) + 4}" text-anchor="end">{recall:.0%}</text>'
    for rate in (rate for rate in _RATE_TICKS if rate <= max_rate):
        yield f'<path class="grid" d="M{get_x(rate)} {_PLOT_TOP}V{_PLOT_BOTTOM}"/>'
        yield f'<text x="{get_x(rate)}" y="{_PLOT_BOTTOM + 20}" text-anchor="middle">{rate:,}</text>'
    yield '<text x="400" y="320" text-anchor="middle">false alarms per hour (shaded: within the limit)</text>'
    yield '<text transform="translate(12 154) rotate(-90)" text-anchor="middle">recall</text>'
    candidates_by_point: dict[tuple[float, float], list[TuningCandidate]] = defaultdict(list)
    for candidate, score in sweep.scores.items():
        candidates_by_point[get_x(score.false_alarms_per_hour), get_y(score.recall or 0)].append(candidate)
    labels = {sweep.space.written_candidate: "as written", sweep.best: "tuned" if sweep.meets_limit else "nearest"}
    for (x, y), candidates in candidates_by_point.items():
        tooltip = escape("\n".join(map(sweep.space.describe_candidate, candidates)))
        label = ", ".join(labels[candidate] for candidate in candidates if candidate in labels)
        css_class = "best" if sweep.best in candidates else "written" if label else "other"
        yield f'<circle class="{css_class}" cx="{x}" cy="{y}" r="{6 if label else 4}"><title>{tooltip}</title></circle>'
        if label:
            yield f'<text class="{css_class}" x="{x}" y="{y - 12}" text-anchor="middle">{label}</text>'
    yield "</svg>"

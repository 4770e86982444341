"""The tables, sentences and YAML of a tuning result, shared by the text and the HTML output."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq

from behaviors import Behavior
from hci.tuning.candidates import TuningCandidate
from hci.tuning.scoring import CONFIDENCE_LEVEL, MAX_FOLDS, ActionScore, combine_scores
from hci.tuning.tuner import SweepResult, TuningResult
from recognizer.text import escape_control_characters

_SCORE_HEADINGS = ("recall", "median delay", "false alarms", "per hour")


class SummaryTable(NamedTuple):
    """Rows of text, of which the first is the header. The first `label_column_count` columns are not numbers."""

    caption: str
    rows: list[Sequence[str]]
    label_column_count: int = 1


def describe_recordings(result: TuningResult) -> str:
    """Return the number of recordings and their total length."""
    count, minutes = len(result.recording_names), next(iter(result.written_scores.values())).seconds / 60
    return f"{result.behavior.name}, on {count} recording{'s' * (count != 1)} of {minutes:,.1f} min in all"


def build_action_table(caption: str, scores: Mapping[str, ActionScore]) -> SummaryTable:
    """Return a row for each action."""
    rows = [(action, *format_score(score)) for action, score in scores.items()]
    return SummaryTable(caption, [("action", *_SCORE_HEADINGS), *rows])


def describe_sweep(sweep: SweepResult) -> str:
    """Return the heading of a sweep."""
    return f"{sweep.space.action}, from transition {sweep.space.transition_index + 1}"


def build_grid_table(sweep: SweepResult) -> SummaryTable:
    """Return a row for each threshold and a column for each duration."""
    space = sweep.space
    thresholds, durations = (axis.values if axis else [None] for axis in (space.threshold, space.duration))
    header = [space.threshold.label if space.threshold else ""]
    header += [f"{space.duration.label} {value:g}" if space.duration else "" for value in durations]
    rows: list[Sequence[str]] = [header]
    for threshold in thresholds:
        cells = [_format_grid_cell(sweep, TuningCandidate(threshold, duration)) for duration in durations]
        rows.append(["" if threshold is None else f"{threshold:g}", *cells])
    return SummaryTable("Recall in % / false alarms per hour; * is the best setting", rows)


def _format_grid_cell(sweep: SweepResult, candidate: TuningCandidate) -> str:
    if (score := sweep.scores.get(candidate)) is None:
        return ""
    recall = "-" if score.recall is None else f"{100 * score.recall:.0f}"
    return f"{'*' * (candidate == sweep.best)}{recall}/{format_rate(score.false_alarms_per_hour)}"


def build_choice_table(sweep: SweepResult, result: TuningResult) -> SummaryTable:
    """Return the scores of the written and the best setting, and those on held-out recordings."""
    describe, written = sweep.space.describe_candidate, sweep.space.written_candidate
    rows: list[Sequence[str]] = [
        ("", "setting", *_SCORE_HEADINGS),
        ("as written", describe(written), *format_score(sweep.scores[written])),
        ("tuned" if sweep.meets_limit else "nearest", describe(sweep.best), *format_score(sweep.scores[sweep.best])),
    ]
    if sweep.held_out:
        total = combine_scores([score for _, score in sweep.held_out])
        rows.append(("held out", "chosen on the other recordings", *format_score(total)))
    if len(sweep.held_out) <= MAX_FOLDS:
        for name, (candidate, score) in zip(result.recording_names, sweep.held_out, strict=False):
            rows.append((f"  {name}", describe(candidate), *format_score(score)))
    return SummaryTable(f"The highest recall with at most {result.max_false_alarms:g} false alarms per hour", rows, 2)


def generate_notes(sweep: SweepResult, limit: float) -> Iterator[str]:
    """Yield what qualifies the result of a sweep."""
    score = sweep.scores[sweep.best]
    if score.recall == 0:
        yield "No setting fires in a labelled interval. Check the labels' times, and what the rule looks for."
        return
    if not sweep.meets_limit:
        yield "No setting that fires meets the limit. Raise --max-false-alarms, widen --durations, or try another cue."
        return
    if score.recall is None:
        yield "No interval has this action, so its recall is unknown."
    if score.repeat_count:
        yield f"Repeats inside an interval: {score.repeat_count:,}. They are not counted; a cooldown prevents them."
    if not sweep.held_out:
        yield "These figures are from the recording that was tuned on. Give several for held-out figures."
    else:
        score = combine_scores([score for _, score in sweep.held_out])
    if score.false_alarms_per_hour > limit:
        yield "The held-out rate is over the limit, so expect the same on new recordings. Tune on more of them."
    elif score.false_alarm_upper_bound > limit:
        bound = f"{format_rate(score.false_alarm_upper_bound)} per hour ({CONFIDENCE_LEVEL:.0%} confidence)"
        yield f"This much recording shows only that the false-alarm rate is under {bound}."


def format_score(score: ActionScore) -> tuple[str, str, str, str]:
    """Return the recall, the median delay, the false alarms and their hourly rate."""
    return (
        "no labels" if score.recall is None else f"{score.recall:.0%} ({len(score.delays)}/{score.interval_count})",
        "-" if score.median_delay is None else f"{score.median_delay:.1f} s",
        f"{score.false_alarm_count:,}",
        format_rate(score.false_alarms_per_hour),
    )


def format_rate(rate: float) -> str:
    """Format an hourly rate with at least two significant digits."""
    return f"{rate:.0f}" if rate >= 10 else f"{rate:.2g}"


def format_yaml(behavior: Behavior) -> str:
    """Return a behaviour file in the short forms, with one transition per line."""
    definition = {key: _shorten_value(key, value) for key, value in behavior.to_dict().items()}
    if not any(definition["states"].values()):
        definition["states"] = CommentedSeq(definition["states"].keys())
        definition["states"].fa.set_flow_style()
    definition["transitions"] = list(map(CommentedMap, definition["transitions"]))
    for transition in definition["transitions"]:
        transition.fa.set_flow_style()
    yaml, stream = YAML(), io.StringIO()
    yaml.width = 1_000_000
    yaml.indent(sequence=4, offset=2)
    yaml.dump(definition, stream)
    return stream.getvalue()


def _shorten_value(key: str, value: Any) -> Any:
    """Return `value`, the value of `key` in `Behavior.to_dict()`, in its shortest equivalent form."""
    if key == "states":
        return {name: _shorten_value("", state) for name, state in value.items()}
    if key == "data":
        return value
    if isinstance(value, dict):
        return value["name"] if value.keys() == {"name"} else {k: _shorten_value(k, v) for k, v in value.items()}
    if isinstance(value, list):
        items = [_shorten_value("", item) for item in value]
        return items[0] if len(items) == 1 and key not in ("transitions", "all", "any") else items
    return int(value) if isinstance(value, float) and value.is_integer() else value


def format_text(result: TuningResult) -> str:
    """Return the whole result for a terminal."""
    blocks = [[describe_recordings(result)], _format_table(build_action_table("As written", result.written_scores))]
    for sweep in result.sweeps:
        blocks.append([describe_sweep(sweep), *_format_table(build_grid_table(sweep))])
        blocks.append(
            [*_format_table(build_choice_table(sweep, result)), *generate_notes(sweep, result.max_false_alarms)]
        )
    if result.combined_scores:
        blocks.append(_format_table(build_action_table("With all the changes together", result.combined_scores)))
    if result.tuned_behavior:
        blocks.append(["# The tuned behaviour", *format_yaml(result.tuned_behavior).splitlines()])
    return "\n\n".join("\n".join(map(escape_control_characters, lines)) for lines in blocks)


def _format_table(table: SummaryTable) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table.rows, strict=True)]
    aligners = [str.ljust if index < table.label_column_count else str.rjust for index in range(len(widths))]
    rows = (zip(aligners, row, widths, strict=True) for row in table.rows)
    return [
        f"{table.caption}:",
        *("  " + "  ".join(align(cell, width) for align, cell, width in row).rstrip() for row in rows),
    ]

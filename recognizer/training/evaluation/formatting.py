"""Evaluation reports as plain text."""

from collections.abc import Iterator, Sequence

from recognizer.emotions import EMOTIONS
from recognizer.text import escape_control_characters
from recognizer.training.evaluation.metrics import Figures, divide

CLASS_METRIC_TITLES = {"precision": "precision", "recall": "recall", "f1": "F1"}


def format_percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def table(rows: Sequence[Sequence[object]]) -> str:
    """Return `rows` as text, with the first column left-aligned and the others right-aligned."""
    cells = [[escape_control_characters(str(cell)) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths, strict=True)]).rstrip() for row in cells
    )


def format_title(report: Figures) -> str:
    return escape_control_characters(f"{report['dataset']}, split {report['split']}, model {report['model']}")


def format_report(report: Figures) -> str:
    """Return all of one dataset's metrics, without its notes."""
    formatters = {"upset": _format_everyday, "protocol": _format_see, "found": _format_scenes}
    format_sections = next((formatter for key, formatter in formatters.items() if key in report), _format_emotions)
    return "\n\n".join([f"== {format_title(report)}", *format_sections(report), *_format_correlations(report)])


def _format_correlations(report: Figures) -> Iterator[str]:
    for key, heading in (("cues", "against the motion labels"), ("blendshapes", "against the blendshape labels")):
        if rows := [(name, "-" if value is None else f"{value:.2f}") for name, value in report.get(key, {}).items()]:
            yield table([(heading, "correlation"), *rows])


def _format_everyday(report: Figures) -> Iterator[str]:
    for kind, groups in {"": {"all": report}, **report["groups"]}.items():
        rows = [
            (name, f"{g['count']:,}", format_percent(g["detected"]), format_percent(g["upset"]))
            for name, g in groups.items()
        ]
        yield table([(kind, "photos", "face found", "upset"), *rows])


def _format_see(report: Figures) -> Iterator[str]:
    yield table([(name, format_percent(value)) for name, value in report["protocol"].items()])


def _format_scenes(report: Figures) -> Iterator[str]:
    names = {
        "found": f"Faces found, of {report['faces']:,}",
        "masked_found": f"Masked faces found, of {report['masked_faces']:,}",
        "masks_recognised": "Masks recognised on those",
        "bare_called_masked": "Bare faces called masked",
        "false_face": f"Empty scenes with a false face, of {report['empty_scenes']:,}",
    }
    rows = [(name, format_percent(report[key])) for key, name in names.items()]
    yield table([*rows, ("CPU per scene", f"{report['ms_per_scene'] or 0:.2f} ms")])


def _format_emotions(report: Figures) -> Iterator[str]:
    if not report["count"]:
        yield "Nothing to score in this split."
        return
    titles = {"accuracy": "Accuracy", "mean_recall": "Mean recall", "mean_f1": "Mean F1"}
    titles |= {"calibration_error": "Calibration error", "unsure": "Readings unsure"}
    counts = {"Tight crops, by the face CNN": report["crops"], "Clips and photos": report["count"] - report["crops"]}
    rows = [(name, f"{count:,}") for name, count in counts.items() if count]
    rows += [(name, format_percent(report[key])) for key, name in titles.items() if report[key] is not None]
    yield table([*rows, ("CPU per face", f"{report['ms_per_face']:.2f} ms")])
    classes = [
        (name, row["count"], *(format_percent(row[key]) for key in CLASS_METRIC_TITLES))
        for name, row in report["classes"].items()
    ]
    yield table([("", "count", *CLASS_METRIC_TITLES.values()), *classes])
    confusion = [(name, *row) for name, row in zip(EMOTIONS, report["confusion"], strict=True) if any(row)]
    yield table([("true \\ read as", *EMOTIONS, "unread"), *confusion])
    yield from _format_groups(report)
    if "masked" in report:
        yield from _format_masks(report, report["masked"])
    if "lighting" in report:
        keys = "accuracy", "mean_recall", "unsure"
        results = {"as recorded": report} | report["lighting"]
        lines = [(name, *(format_percent(row[key]) for key in keys)) for name, row in results.items()]
        yield table([("simulated lighting", "accuracy", "mean recall", "unsure"), *lines])


def _format_groups(report: Figures) -> Iterator[str]:
    for kind, groups in report["groups"].items():
        rows = [(name, group["count"], format_percent(group["accuracy"])) for name, group in groups.items()]
        if len(rows) > 1:
            yield table([(kind, "count", "accuracy"), *rows])


def _format_ratio(bare: float | None, masked: float | None) -> tuple[str, str, str]:
    ratio = None if masked is None else divide(masked, bare or 0)
    return format_percent(bare), format_percent(masked), "-" if ratio is None else f"{ratio:.2f}"


def _format_masks(bare: Figures, masked: Figures) -> Iterator[str]:
    names = {"accuracy": "Accuracy", "mean_recall": "Mean recall", "mean_f1": "Mean F1", "detected": "Faces detected"}
    rows = [(name, *_format_ratio(bare[key], masked[key])) for key, name in names.items()]
    masked_row = (
        "Of those, called masked",
        format_percent(bare["called_masked"]),
        format_percent(masked["called_masked"]),
        "",
    )
    yield table([("with masks drawn on", "bare", "masked", "ratio"), *rows, masked_row])
    header = ["", *(word for name in CLASS_METRIC_TITLES.values() for word in (name, "masked", "ratio"))]
    lines = [
        [name, *(cell for key in CLASS_METRIC_TITLES for cell in _format_ratio(row[key], masked["classes"][name][key]))]
        for name, row in bare["classes"].items()
    ]
    yield table([header, *lines])
    yield from _format_groups(masked)

"""Confusion matrices as a PNG image."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from recognizer.emotions import EMOTIONS
from recognizer.errors import InputError
from recognizer.training.evaluation.formatting import format_percent, format_title
from recognizer.training.evaluation.metrics import Figures

CELL_SIZE, LEFT_MARGIN, TOP_MARGIN = 70, 110, 120
PANEL_WIDTH, PANEL_HEIGHT = LEFT_MARGIN + 8 * CELL_SIZE + 30, TOP_MARGIN + 7 * CELL_SIZE + 30
BLUE = (8, 69, 148)


def _draw_panel(heading: str, report: Figures) -> Image.Image:
    panel = Image.new("RGB", (PANEL_WIDTH, PANEL_HEIGHT), "white")
    draw, small, large = ImageDraw.Draw(panel), ImageFont.load_default(14), ImageFont.load_default(18)
    draw.text((20, 16), heading if len(heading) < 70 else f"{heading[:35]}...{heading[-30:]}", "black", large)
    accuracy = format_percent(report["accuracy"])
    summary = f"Accuracy {accuracy} of {report['count']:,}. Rows are the truth, columns the reading."
    draw.text((20, 46), summary, "dimgrey", small)
    for column, name in enumerate((*EMOTIONS, "unread")):
        draw.text((LEFT_MARGIN + (column + 0.5) * CELL_SIZE, TOP_MARGIN - 16), name, "black", small, "mm")
    for row, (name, counts) in enumerate(zip(EMOTIONS, report["confusion"], strict=True)):
        y = TOP_MARGIN + row * CELL_SIZE
        draw.text((LEFT_MARGIN - 12, y + CELL_SIZE / 2), name, "black", small, "rm")
        for column, count in enumerate(counts):
            x, fraction = LEFT_MARGIN + column * CELL_SIZE, count / max(sum(counts), 1)
            draw.rectangle(
                (x, y, x + CELL_SIZE - 2, y + CELL_SIZE - 2), tuple(round(245 + (c - 245) * fraction) for c in BLUE)
            )
            if count:
                text_color = "white" if fraction > 0.55 else "black"
                draw.text((x + CELL_SIZE / 2, y + CELL_SIZE / 2 - 9), f"{fraction:.0%}", text_color, large, "mm")
                draw.text((x + CELL_SIZE / 2, y + CELL_SIZE / 2 + 12), f"{count:,}", text_color, small, "mm")
    return panel


def save_confusion_plot(reports: Sequence[Figures], path: Path) -> None:
    """Write a PNG with one column per dataset, and the masked results in a second row."""
    scored = [report for report in reports if report.get("count") and "confusion" in report]
    if not scored:
        raise InputError("there is no confusion matrix to plot: scenes and SEE have none")
    image = Image.new("RGB", (PANEL_WIDTH * len(scored), PANEL_HEIGHT * (1 + ("masked" in scored[0]))), "white")
    for i, report in enumerate(scored):
        image.paste(_draw_panel(format_title(report), report), (i * PANEL_WIDTH, 0))
        if "masked" in report:
            image.paste(
                _draw_panel(f"{format_title(report)}, masked", report["masked"]), (i * PANEL_WIDTH, PANEL_HEIGHT)
            )
    image.save(path, "PNG")

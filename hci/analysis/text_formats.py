"""Messages and summaries as text: JSON lines, CSV, or a table for a terminal."""

import json
import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from types import MappingProxyType
from typing import override

from hci.analysis.aggregation import STATES, SUMMARY_COLUMNS, PersonKey, Totals
from hci.analysis.regions import RegionNames
from recognizer.emotions import EMOTIONS
from recognizer.messages import Gesture, Message, PersonLeft, Reading
from recognizer.models.output_layout import BLENDSHAPES
from recognizer.text import escape_control_characters
from recognizer.vocabulary import Vocabulary

READING_COLUMNS = (
    *("source", "frame", "t", "person", "primary", "x", "y", "width", "height"),
    *("emotion", "confidence", "unsure", "masked", "yaw", "pitch", "facing"),
    *EMOTIONS,
    *("roll", "gesture"),
)
"""These are followed by a column for each cue, and optionally for each blendshape."""
FORMULA_PREFIXES = ("=", "+", "-", "@")
_RESERVED_COLUMNS = {*READING_COLUMNS, *STATES, "duration", "unseen"}
_NO_REGIONS: RegionNames = MappingProxyType({})


class TextFormat(ABC):
    """Each public method returns whole lines. A person who is in `region_names` is identified by that name."""

    def __init__(self, vocabulary: Vocabulary, *, blendshapes: bool = False) -> None:
        self._cue_columns = {name: f"cue.{name}" if name in _RESERVED_COLUMNS else name for name in vocabulary.cues}
        self._gestures = list(vocabulary.gestures)
        self._blendshapes = sorted(BLENDSHAPES) if blendshapes else []
        self._summary_columns = [
            *SUMMARY_COLUMNS,
            *(f"{column}_{statistic}" for column in self._cue_columns.values() for statistic in ("mean", "s")),
            *(f"{name}_count" for name in self._gestures),
            "unseen_s",
        ]

    @abstractmethod
    def format_header(self, summary: bool) -> str:
        """Return the text that precedes the frames or the summaries of all files."""

    @abstractmethod
    def format_frame(self, index: int, messages: Sequence[Message], region_names: RegionNames = _NO_REGIONS) -> str:
        """Return the text for a file's frame number `index`."""

    @abstractmethod
    def format_summary(self, totals: Totals, region_names: RegionNames = _NO_REGIONS) -> str:
        """Return the summary of one file."""

    def _build_summary_rows(
        self, totals: Totals, region_names: RegionNames
    ) -> Iterator[tuple[PersonKey, dict[str, object]]]:
        """Yield a row for each named region, or else for the primary person and each person."""
        keys: list[PersonKey] = [*(region_names or totals.spans.people)]
        for key, row in zip(keys, totals.spans.summarize_people(keys), strict=True):
            cells = list((row | {"person": key if key == "primary" else region_names.get(key, key)}).values())
            for total in map(totals.cues[key].get, self._cue_columns):
                cells += (round(total.mean, 4), abs(round(total.seconds, 3))) if total else (None, None)
            cells += (totals.gestures[key][name] for name in self._gestures)
            cells.append(round(totals.spans.unseen, 3))
            yield key, dict(zip(self._summary_columns, cells, strict=True))


class JsonLinesFormat(TextFormat):
    """Every message as the hub sends it. Ticks are kept: a replay needs them to run timers while nobody is in view.

    A message's `person` is always a number, so a named region is added as `region`.
    """

    @override
    def format_header(self, summary: bool) -> str:
        return ""

    @override
    def format_frame(self, index: int, messages: Sequence[Message], region_names: RegionNames = _NO_REGIONS) -> str:
        if not region_names:
            return "".join([f"{message.model_dump_json()}\n" for message in messages])
        lines = []
        for message in messages:
            region = region_names.get(getattr(message, "person", 0))
            lines.append(_format_json_line(message.model_dump(mode="json") | ({"region": region} if region else {})))
        return "".join(lines)

    @override
    def format_summary(self, totals: Totals, region_names: RegionNames = _NO_REGIONS) -> str:
        rows = self._build_summary_rows(totals, region_names)
        return "".join(_format_json_line({"type": "summary", "t": row["duration_s"], **row}) for _, row in rows)


class CsvFormat(TextFormat):
    """One row per reading."""

    @override
    def format_header(self, summary: bool) -> str:
        reading_columns = (*READING_COLUMNS, *self._cue_columns.values(), *self._blendshapes)
        return _format_csv_row(self._summary_columns if summary else reading_columns)

    @override
    def format_frame(self, index: int, messages: Sequence[Message], region_names: RegionNames = _NO_REGIONS) -> str:
        gestures = [message for message in messages if isinstance(message, Gesture)]
        readings = [message for message in messages if isinstance(message, Reading)]
        return "".join([self._format_reading(index, reading, gestures, region_names) for reading in readings])

    @override
    def format_summary(self, totals: Totals, region_names: RegionNames = _NO_REGIONS) -> str:
        source = {"source": self._format_source(totals.spans.source)}
        rows = self._build_summary_rows(totals, region_names)
        return "".join(_format_csv_row((row | source).values()) for _, row in rows)

    def _format_reading(
        self, index: int, reading: Reading, gestures: Sequence[Gesture], region_names: RegionNames
    ) -> str:
        head, scores, person = reading.head, reading.scores or {}, region_names.get(reading.person, reading.person)
        cells = (
            *(self._format_source(reading.source or ""), index, reading.t, person, int(reading.primary), *reading.box),
            *(reading.emotion, get_confidence(reading), reading.unsure, int(reading.masked)),
            *((head.yaw, head.pitch, int(head.facing)) if head else (None, None, None)),
            *map(scores.get, EMOTIONS),
            head.roll if head else None,
            " ".join([gesture.name for gesture in gestures if gesture.person == reading.person]),
            *map(reading.cues.get, self._cue_columns),
            *map((reading.blendshapes or {}).get, self._blendshapes),
        )
        return _format_csv_row(cells)

    def _format_source(self, name: str) -> str:
        """Escape the only free text in a row, so that no spreadsheet runs it, even one that splits at semicolons."""
        cell = escape_control_characters(name)
        if cell.lstrip().startswith(FORMULA_PREFIXES):
            cell = f"'{cell}"
        return _quote_cell(cell) if re.search(r'[,;"]', cell) else cell


class UnescapedCsvFormat(CsvFormat):
    """The input of `arrow_tables`. No spreadsheet opens it, so `source` is kept exactly."""

    @override
    def _format_source(self, name: str) -> str:
        return _quote_cell(name)


class TableFormat(TextFormat):
    """One line for each change. Widths are fixed and the source comes last, so that lines can be streamed."""

    _CHANGE_ROW = "{:>9}  {:>6}  {:<20}  {:>10}  {:<19}  {}\n"
    _SUMMARY_ROW = "{:>7}  {:<8}" + "".join(f"  {{:>{max(6, len(state))}}}" for state in STATES) + "  {}\n"

    def __init__(self, vocabulary: Vocabulary, *, blendshapes: bool = False) -> None:
        super().__init__(vocabulary, blendshapes=blendshapes)
        self._last_labels: dict[int, str] = {}

    @override
    def format_header(self, summary: bool) -> str:
        if summary:
            return self._SUMMARY_ROW.format("person", "mostly", *STATES, "source")
        return self._CHANGE_ROW.format("seconds", "person", "emotion", "confidence", "box", "source")

    @override
    def format_frame(self, index: int, messages: Sequence[Message], region_names: RegionNames = _NO_REGIONS) -> str:
        if index == 0:
            self._last_labels.clear()
        lines = []
        for message in messages:
            if isinstance(message, PersonLeft):
                self._last_labels.pop(message.person, None)
                cells = ("left", "", "")
            elif isinstance(message, Gesture):
                cells = (f"gesture: {message.name}", "", "")
            elif message.type == "signal":  # importing its class would load `behaviors` in every run
                cells = (f"signal: {escape_control_characters(getattr(message, 'name', ''))}", "", "")
            elif isinstance(message, Reading) and self._last_labels.get(message.person) != format_emotion(message):
                label = self._last_labels[message.person] = format_emotion(message)
                score = get_confidence(message)
                cells = (label, "" if score is None else f"{score:.0%}", ",".join(map(str, message.box)))
            else:
                continue
            person = region_names.get(message.person, message.person) if hasattr(message, "person") else ""
            source = escape_control_characters(message.source or "")
            lines.append(self._CHANGE_ROW.format(f"{message.t:.2f}", person, *cells, source))
        return "".join(lines)

    @override
    def format_summary(self, totals: Totals, region_names: RegionNames = _NO_REGIONS) -> str:
        lines, source = [], escape_control_characters(totals.spans.source)
        for key, row in self._build_summary_rows(totals, region_names):
            seconds = (f"{row[f'{state}_s']:.1f}" for state in STATES)
            lines.append(self._SUMMARY_ROW.format(row["person"], row["mostly"], *seconds, source))
            lines += self._format_details(totals, key)
        return "".join(lines)

    def _format_details(self, totals: Totals, key: PersonKey) -> list[str]:
        """Cues and gestures go under their person's line, since their columns would not fit a terminal."""
        cues = [(name, totals.cues[key][name]) for name in self._cue_columns if name in totals.cues[key]]
        sections = {
            "mean:": [f"{name} {total.mean:.2f}" for name, total in cues],
            "seconds:": [f"{name} {total.seconds:.1f}" for name, total in cues if total.seconds >= 0.05],
            "gestures:": [f"{name} {count}" for name in self._gestures if (count := totals.gestures[key][name])],
            "unseen:": [f"{totals.spans.unseen:.1f} s with no frames"] if totals.spans.gaps else [],
        }
        lines = []
        for heading, items in sections.items():
            text = ", ".join(item.replace(" ", "\xa0") for item in items)  # no line break inside an item
            lines += textwrap.wrap(text, 100, initial_indent=f"{'':9}{heading:10}", subsequent_indent=" " * 19)
        return [line.replace("\xa0", " ") + "\n" for line in lines]


FORMATS: dict[str, type[TextFormat]] = {
    "jsonl": JsonLinesFormat,
    "csv": CsvFormat,
    "table": TableFormat,
    "parquet": UnescapedCsvFormat,
}


def format_emotion(reading: Reading) -> str:
    """Return the emotion, or the reason why there is none."""
    return reading.emotion or f"unsure: {(reading.unsure or '').replace('_', ' ')}"


def get_confidence(reading: Reading) -> float | None:
    """Return the score of the reading's emotion, if it has one."""
    return reading.scores.get(reading.emotion) if reading.scores and reading.emotion else None


def _format_json_line(fields: dict[str, object]) -> str:
    return json.dumps(fields, separators=(",", ":"), ensure_ascii=False) + "\n"


def _format_csv_row(cells: Iterable[object]) -> str:
    return ",".join(["" if cell is None else str(cell) for cell in cells]) + "\n"


def _quote_cell(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""'))

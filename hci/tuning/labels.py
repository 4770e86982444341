"""Read the CSV file of labelled intervals, as people type it and as spreadsheets save it."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from behaviors.field_types import describe_unknown_value
from recognizer.errors import InputError
from recognizer.script.parser import parse_seconds
from recognizer.text import read_text

COLUMNS = ("file", "start", "end", "action")
MAX_CHARACTERS = 5_000_000

_GROUP_SEPARATOR_PATTERN = re.compile(r"(?<=\d)(,(?=\d{3}\.)|\.(?=\d{3},)|\s(?=\d{3}))")
"""A thousands separator that cannot be a decimal one."""
_CLOCK_PATTERN = re.compile(r"(?:(\d{1,3}):)?(\d{1,4}):([0-5]\d(?:\.\d*)?)\s*([ap]m)?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class LabeledInterval:
    """Between `start` and `end`, in seconds of the recording `file`, `action` should fire."""

    file: str
    start: float
    end: float
    action: str
    line_number: int
    has_hours: bool = False
    """Whether a time was written as h:mm:ss."""


def read_labels(path: Path, actions: Sequence[str]) -> list[LabeledInterval]:
    """Return the intervals in a file. Raise `InputError`, with the line, for a row that is invalid."""
    text = read_text(path, MAX_CHARACTERS)
    try:
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            header = next((row for row in map(_normalize_header, reader) if set(COLUMNS) <= set(row)), None)
            if header:
                break
        else:
            raise InputError(f"{path}: no row has the column names {','.join(COLUMNS)}: add that header")
        intervals = []
        for row in reader:
            cells = dict.fromkeys(COLUMNS, "") | dict(zip(header, map(str.strip, row), strict=False))
            if any(cells[column] for column in COLUMNS[1:]) and _normalize_header(row) != header:
                try:
                    intervals.append(_parse_row(cells, actions, reader.line_num, delimiter))
                except InputError as error:
                    raise InputError(f"{path}, line {reader.line_num}: {error}") from None
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from None
    return intervals


def _normalize_header(row: list[str]) -> list[str]:
    """Ignore case, spaces and a unit, as in `Start (s)`."""
    return [cell.partition("(")[0].strip().lower() for cell in row]


def _parse_row(cells: dict[str, str], actions: Sequence[str], line_number: int, delimiter: str) -> LabeledInterval:
    if column := next((column for column in COLUMNS if not cells[column]), None):
        raise InputError(f"{column} is empty: fill it in, or remove the row")
    start, end = (_parse_time(cells[column], column, delimiter) for column in ("start", "end"))
    action = cells["action"]
    if action not in actions:
        matches = [name for name in actions if name.casefold() == action.casefold()]
        if len(matches) != 1:
            raise InputError(describe_unknown_value("action", action, actions))
        action = matches[0]
    if end <= start:
        raise InputError(f"end ({cells['end']}) is not after start ({cells['start']})")
    has_hours = any(cells[column].count(":") == 2 for column in ("start", "end"))
    return LabeledInterval(cells["file"], start, end, action, line_number, has_hours)


def _parse_time(text: str, column: str, delimiter: str) -> float:
    """Parse seconds, `m:ss` or `h:mm:ss`, with a decimal point or a decimal comma."""
    if delimiter != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise InputError(f"{column} {text!r} is ambiguous: write {text.replace(',', '')} or {text.replace(',', '.')}")
    normalized = _GROUP_SEPARATOR_PATTERN.sub("", text).replace(",", ".")
    if re.fullmatch(r"\d(\.\d*)?[eE][+-]?\d\d?", normalized):
        return float(normalized)
    if match := _CLOCK_PATTERN.fullmatch(normalized):
        hours, minutes, seconds, meridiem = match.groups()
        fields = [float(field) for field in (hours, minutes, seconds) if field]
        if meridiem:  # a spreadsheet shows a typed 0:30 as 12:30:00 AM
            fields[0] = fields[0] % 12 + (12 if meridiem.lower() == "pm" else 0)
        return sum(field * 60**power for power, field in enumerate(reversed(fields)))
    try:
        return parse_seconds(normalized)
    except InputError:
        raise InputError(f"{column} {text[:40]!r} is not a time: write seconds or m:ss, as 75.5 or 1:15.5") from None

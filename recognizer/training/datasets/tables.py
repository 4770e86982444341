"""CSV tables, as spreadsheets save them."""

import csv
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from recognizer.errors import InputError
from recognizer.text import decode_text

MAX_LINES_ABOVE, HEADER_BYTES = 10, 65_536

TablePath = Path | zipfile.Path


class TableHeader(NamedTuple):
    columns: list[str]
    """In lowercase."""
    separator: str
    """A spreadsheet may have saved the table with semicolons or tabs."""
    line_index: int
    """How many lines come first: a title, say, or Excel's `sep=;`."""


def _parse_header(lines: Iterable[str], required_columns: Collection[str]) -> TableHeader | None:
    with suppress(csv.Error):
        for line_index, line in enumerate(islice(lines, MAX_LINES_ABOVE + 1)):
            separator = max(",;\t|", key=line.count)
            columns = [name.strip().lower() for name in next(csv.reader([line], delimiter=separator), [])]
            if {*required_columns} <= {*columns}:
                return TableHeader(columns, separator, line_index)
    return None


def find_header(path: TablePath, required_columns: Collection[str]) -> TableHeader | None:
    """Return the line near the top that names all of `required_columns`, or None. Only the file's start is read."""
    with suppress(OSError, KeyError, InputError), path.open("rb") as file:
        return _parse_header(decode_text(file.read(HEADER_BYTES)).splitlines(), required_columns)
    return None


def describe_missing_header(path: TablePath, required_columns: Collection[str]) -> str:
    return (
        f"{path}: a line near its top must name the columns {', '.join(required_columns)}, and it must be saved as CSV"
    )


def read_rows(path: TablePath, required_columns: Collection[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each non-blank row with its line number. Raise `InputError` if a required column is missing."""
    lines = decode_text(path.read_bytes(), str(path)).splitlines(keepends=True)
    if not (header := _parse_header(lines, required_columns)):
        raise InputError(describe_missing_header(path, required_columns))
    reader = csv.DictReader(
        lines[header.line_index + 1 :], header.columns, restkey="", restval="", delimiter=header.separator
    )
    try:
        for row in reader:
            if any(row[name].strip() for name in header.columns):
                yield header.line_index + 1 + reader.line_num, row
    except csv.Error as error:
        raise InputError(f"{path}, line {header.line_index + 1 + reader.line_num}: {error}") from None

"""Typed Arrow tables from the CSV formats, for Parquet files and data frames. Needs the `dataframe` extra."""

from contextlib import suppress
from typing import IO

import pyarrow as pa
from pyarrow import csv, parquet

from hci.output_files import OutputFile

_COLUMN_TYPES = {
    **dict.fromkeys(("source", "person", "emotion", "unsure", "gesture", "mostly"), pa.string()),
    **dict.fromkeys(("primary", "masked", "facing"), pa.bool_()),
    **dict.fromkeys(("frame", "x", "y", "width", "height", "readings"), pa.int64()),
}


def parse_csv(file: IO[bytes], delimiter: str = ",", decimal_point: str = ".") -> pa.Table:
    """Parse readings or a summary. An empty cell is null, and `person` is an integer if every row's is."""
    table = csv.read_csv(
        file,
        parse_options=csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        convert_options=csv.ConvertOptions(
            column_types=_COLUMN_TYPES, null_values=[""], strings_can_be_null=True, decimal_point=decimal_point
        ),
    )
    for index, column in enumerate(table.schema):
        is_count = column.name in _COLUMN_TYPES or column.name.endswith("_count")
        if column.name == "person":
            with suppress(pa.ArrowInvalid):
                table = table.set_column(index, column.name, table[index].cast(pa.int64()))
        elif column.type in (pa.null(), pa.int64()) and not is_count:  # a measure that is empty or has no fractions
            table = table.set_column(index, column.name, table[index].cast(pa.float64(), safe=False))
    return table


def write_parquet(csv_file: IO[bytes], output: OutputFile) -> None:
    """Convert the `UnescapedCsvFormat` text in `csv_file` to Parquet."""
    csv_file.seek(0)
    table = parse_csv(csv_file)
    with output.temporary_path() as path, path.open("wb") as file:
        parquet.write_table(table, file)

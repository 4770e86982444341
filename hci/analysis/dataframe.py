"""Load a recording or an output of `hci` as a pandas data frame."""

import csv
import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recognizer.errors import InputError
from recognizer.text import read_text

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_CSV_HEADER = re.compile(r'"?source"?([,;\t])"?(frame|person)\b')
_DECIMAL_COMMA = re.compile(r"[;\t]-?\d+,\d+[;\t]")


def require_dataframe_extra(feature: str) -> None:
    """Raise `InputError`, naming `feature` and the extra to install, unless pandas and PyArrow are installed."""
    if not (find_spec("pandas") and find_spec("pyarrow")):
        raise InputError(f"{feature} needs pandas and pyarrow: run pip install 'seen-hci[dataframe]'")


def read_dataframe(path: str | os.PathLike[str], message_type: str | None = None) -> pd.DataFrame:
    """Return a recording or an output of `hci` as a pandas table. It needs the `dataframe` extra.

    JSON lines, CSV and Parquet all give the columns of `hci analyze --format csv`: one row per reading, or per person
    for a summary. JSON lines with no frames, such as the output of `hci replay`, give one row per message, and so do
    the messages of one `message_type`, such as `"signal"` or `"action"`. An `.aedat4` recording gives its events.

    Raises `InputError` if the file cannot be read or is none of these.
    """
    require_dataframe_extra("read_dataframe")
    import pandas as pd
    import pyarrow as pa

    path = Path(path)
    try:
        with path.open("rb") as file:
            header = file.read(16).removeprefix(b"\xef\xbb\xbf")
        if header.startswith(b"{"):
            table = _read_json_lines(path, message_type)
        elif message_type:
            raise InputError(f"{path}: message_type={message_type!r} needs a file of JSON lines")
        elif header.startswith(b"#!AER-DAT"):
            table = _read_events(path)
        else:
            table = _read_parquet(path) if header.startswith(b"PAR1") else _read_csv(path)
    except pa.ArrowException as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    if isinstance(table, pd.DataFrame):
        return table
    frame: pd.DataFrame = table.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)
    return frame


def _read_parquet(path: Path) -> pa.Table:
    from pyarrow import parquet

    with path.open("rb") as file:
        return parquet.ParquetFile(file).read()


def _read_csv(path: Path) -> pa.Table:
    """Also accept the file as a spreadsheet saves it, and undo the escaping of formulas in `source`."""
    from pyarrow import compute

    from hci.analysis.arrow_tables import parse_csv
    from hci.analysis.text_formats import FORMULA_PREFIXES

    text = read_text(path)
    if not (match := _CSV_HEADER.match(text)):
        raise InputError(f"{path}: not a recording, or JSON lines, CSV or Parquet from `hci analyze`")
    decimal_point = "," if match[1] != "," and _DECIMAL_COMMA.search(text) else "."
    table = parse_csv(io.BytesIO(text.encode()), match[1], decimal_point)
    pattern = rf"^'(\s*[{re.escape(''.join(FORMULA_PREFIXES))}])"
    return table.set_column(0, "source", compute.replace_substring_regex(table["source"], pattern, r"\1"))


def _read_json_lines(path: Path, message_type: str | None) -> pa.Table | pd.DataFrame:
    import pandas as pd

    from hci.analysis.arrow_tables import parse_csv

    messages = []
    for message in _parse_json_lines(path):
        if message_type is None and message["type"] in ("recording", "tick", "reading"):
            return parse_csv(io.BytesIO(_format_readings(path).encode()))
        if message_type in (None, message["type"]):
            messages.append(message)
    if not messages or messages[0]["type"] != "summary":
        return pd.json_normalize(messages)
    text = io.StringIO()
    columns = [column for column in messages[0] if column not in ("type", "t")]
    writer = csv.DictWriter(text, columns, extrasaction="ignore")
    writer.writeheader()
    writer.writerows(messages)
    return parse_csv(io.BytesIO(text.getvalue().encode()))


def _parse_json_lines(path: Path) -> Iterator[dict[str, Any]]:
    """Skip blank lines, and a last line that a killed recorder left incomplete."""
    with path.open("rb") as file:
        for line_number, line in enumerate(file, 1):
            message = None
            with suppress(ValueError):
                message = json.loads(line)
            if isinstance(message, dict) and "type" in message:
                yield message
            elif not line.isspace() and (line.endswith(b"\n") or line_number == 1):
                raise InputError(f"{path}, line {line_number}: not a JSON message")


def _format_readings(path: Path) -> str:
    from hci.analysis.recording_reader import extend_with_recorded_vocabulary, has_blendshapes, read_recorded_inputs
    from hci.analysis.text_formats import UnescapedCsvFormat
    from recognizer.vocabulary import BUILT_IN

    file = str(path)
    text_format = UnescapedCsvFormat(extend_with_recorded_vocabulary(BUILT_IN, file), blendshapes=has_blendshapes(file))
    chunks = [text_format.format_header(summary=False)]
    for analysis_input in read_recorded_inputs(file):
        frame_index = 0
        for timestep in analysis_input.timesteps:
            chunks.append(text_format.format_frame(frame_index, timestep.messages, analysis_input.region_names))
            frame_index += timestep.is_frame
    return "".join(chunks)


def _read_events(path: Path) -> pd.DataFrame:
    import numpy as np
    import pandas as pd

    from recognizer.arrays import EVENT, concatenate_events
    from recognizer.sources import open_file

    with open_file(str(path)) as source:
        batches = [frame.events for frame in source if frame.events is not None]
    return pd.DataFrame(concatenate_events([np.empty(0, EVENT), *batches]))

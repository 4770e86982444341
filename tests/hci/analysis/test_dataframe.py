import json
import re
from pathlib import Path

import pytest

from benchmarks._dv import write_recording
from hci.analysis import dataframe
from hci.analysis.dataframe import read_dataframe
from hci.analysis.file_analyzer import AnalysisOptions
from hci.analysis.job import run_job, select_format
from recognizer import Settings
from recognizer.errors import InputError
from tests.events import SIZE, flatten_events, make_event_scene
from tests.hci.analysis.recorded import make_recorded_run, make_signal, save_recording

pd = pytest.importorskip("pandas")
SOURCE = '=Zoë, "a".jsonl'


@pytest.fixture(autouse=True)
def recording(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = make_recorded_run("sad 1, nod, happy 1, absent 1", make_signal(0.55, "go"))
    lines = [line | {"blendshapes": {"jawOpen": 0.25}} if line["type"] == "reading" else line for line in lines]
    save_recording(Path(SOURCE), lines)


def write_analysis(name, summary=False, blendshapes=True):
    options = AnalysisOptions(
        Settings(blendshapes=blendshapes), format=select_format(None, Path(name)), summary=summary
    )
    assert run_job([SOURCE], options, output=Path(name))
    return name


def test_recording_gives_typed_row_per_reading():
    table = read_dataframe(SOURCE)
    assert table.emotion.dropna().unique().tolist() == ["sad", "happy"]
    assert (set(table.source), table.gesture.dropna().tolist(), set(table.jawOpen)) == ({SOURCE}, ["nod"], {0.25})
    types = {"frame": "int64", "person": "int64", "primary": "boolean", "t": "float64", "mouthPucker": "float64"}
    assert {name: table[name].dtype.name for name in types} == types


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
def test_output_formats_give_same_table_as_recording(name):
    pd.testing.assert_frame_equal(read_dataframe(write_analysis(name)), read_dataframe(SOURCE))


def test_summary_formats_give_same_table():
    first, *others = (read_dataframe(write_analysis(name, summary=True)) for name in ("a.csv", "a.jsonl", "a.parquet"))
    assert (first.person[0], first.sad_s[0], first.nod_count[0]) == ("primary", pytest.approx(1, abs=0.2), 1)
    for other in others:
        pd.testing.assert_frame_equal(other, first)


def test_parquet_opens_in_pandas_and_has_blendshapes_only_on_request():
    table = pd.read_parquet(write_analysis("a.parquet", blendshapes=False))
    assert (len(table), table.columns[-1]) == (len(read_dataframe(SOURCE)), "arousal")


def test_csv_saved_by_european_spreadsheet_keeps_values_and_added_column():
    expected = read_dataframe(write_analysis("a.csv"))
    table = pd.read_csv("a.csv").assign(note="très bien")
    table.to_csv("b.csv", sep=";", decimal=",", index=False, encoding="cp1252", lineterminator="\r\n")
    pd.testing.assert_frame_equal(read_dataframe("b.csv"), expected.assign(note="très bien"))


def test_custom_cue_of_earlier_analysis_gets_column():
    text = Path(write_analysis("a.jsonl")).read_text(encoding="utf-8")
    Path("a.jsonl").write_text(text.replace('"cues":{"', '"cues":{"squint":0.7,"') + '{"type":"rea', encoding="utf-8")
    assert set(read_dataframe("a.jsonl").squint.dropna()) == {0.7}


def test_other_messages_give_row_per_message():
    assert read_dataframe(SOURCE, "signal")[["t", "name"]].values.tolist() == [[0.55, "go"]]
    Path("decisions.jsonl").write_text(json.dumps({"type": "action", "t": 2, "name": "hint", "data": {"level": 1}}))
    assert read_dataframe("decisions.jsonl").to_dict("records") == [
        {"type": "action", "t": 2, "name": "hint", "data.level": 1}
    ]


def test_event_recording_gives_row_per_event():
    table = read_dataframe(write_recording(Path("a.aedat4"), make_event_scene(), SIZE))
    assert list(table.itertuples(index=False, name=None)) == flatten_events(make_event_scene())[1:]  # one is noise


@pytest.mark.parametrize(
    "content", [None, b"", b"a,b\n1,2\n", b"{broken\n", b"PAR1", b"source,frame\na,b\n", b"\xff\0" * 9]
)
def test_other_file_raises_input_error_with_its_name(content):
    if content is not None:
        Path("other").write_bytes(content)
    with pytest.raises(InputError, match=r"^other"):
        read_dataframe("other")


def test_missing_extra_is_named_before_any_work(monkeypatch):
    monkeypatch.setattr(dataframe, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=re.escape("pip install 'seen-hci[dataframe]'")):
        write_analysis("a.parquet")


def test_parquet_output_with_text_format_is_rejected():
    with pytest.raises(InputError, match="leave out --format"):
        select_format("jsonl", Path("a.parquet"))

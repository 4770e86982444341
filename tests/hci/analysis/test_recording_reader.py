"""`hci analyze` on messages in place of images."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from hci.analysis.file_analyzer import AnalysisOptions
from hci.analysis.inputs import expand_input_path
from hci.analysis.job import run_job
from recognizer import Settings
from tests.faces import CLIP
from tests.hci.analysis.recorded import make_recorded_run, make_signal, save_recording
from tests.media import run_ffmpeg

RELEASED = Path(__file__).parents[2] / "behaviors/released/0.1.0/coach.jsonl"


@pytest.fixture
def analyze(capsys):
    def analyze(*files, format="csv", summary=False, succeeds=True, **options):
        analysis_options = AnalysisOptions(Settings(), format=format, summary=summary)
        assert run_job(list(map(str, files)), analysis_options, jobs=1, **options) == succeeds
        out, err = capsys.readouterr()
        return list(csv.DictReader(out.splitlines())) if format == "csv" and succeeds else out if succeeds else err

    return analyze


def approx_seconds(row, *names):
    return pytest.approx([float(row[f"{name}_s"]) for name in names], abs=0.21)


def test_time_before_recording_started_is_not_absence(tmp_path, analyze):
    file = save_recording(
        tmp_path / "a.jsonl", make_recorded_run("sad 2, nod, happy 3, absent 4", make_signal(5000.05, "go"), start=5000)
    )
    row = analyze(file, summary=True, timeline=tmp_path / "a.png")[0]
    assert approx_seconds(row, "duration", "sad", "happy", "upset") == [9, 2, 3, 2]
    assert (row["source"], row["nod_count"], row["unseen_s"]) == (file, "1", "0")
    assert [(row["frame"], row["t"]) for row in analyze(file)[:2]] == [("0", "5000.0"), ("1", "5000.1")]


def test_hub_restart_continues_time_and_assigns_new_ids(tmp_path, analyze):
    file = save_recording(
        tmp_path / "a.jsonl", make_recorded_run("sad 2", start=70), make_recorded_run("happy 3", name="b")
    )
    primary, first, second = analyze(file, summary=True)
    assert approx_seconds(primary, "duration", "sad", "happy") == [5.2, 2, 3]
    assert [(row["person"], row["mostly"]) for row in (first, second)] == [("1", "sad"), ("2", "happy")]
    times = [json.loads(line)["t"] for line in analyze(file, format="jsonl").splitlines()]
    assert times == sorted(times)


def test_hub_outage_keeps_its_wall_clock_length(tmp_path, analyze):
    runs = [make_recorded_run("sad 2", name=str(start), started=1.8e9 + start) for start in (0, 62, 94)]
    row = analyze(save_recording(tmp_path / "a.jsonl", *runs), summary=True)[0]
    assert approx_seconds(row, "duration", "sad") == [96, 6]


def test_disconnection_and_lost_camera_count_as_unseen(tmp_path, analyze):
    lost = [{"type": "status", "t": 62.5, "health": "lost"}, *({"type": "tick", "t": 63 + n / 10} for n in range(90))]
    file = save_recording(
        tmp_path / "a.jsonl",
        make_recorded_run("sad 2"),
        make_recorded_run("sad 2", *lost, start=60),
        make_recorded_run("sad 2", start=72)[1:],
    )
    assert approx_seconds(analyze(file, summary=True)[0], "sad", "unseen") == [6, 67.9]


def test_recorded_custom_cues_get_columns_unless_name_is_invalid(tmp_path, analyze):
    vocabulary = {"cues": {"squint": "Narrow.", "=evil()": ""}, "gestures": {}}
    lines = make_recorded_run(
        "neutral 1", {"type": "gesture", "t": 0.5, "person": 1, "name": "a,\x1b"}, vocabulary=vocabulary
    )
    lines = [line | {"cues": {"squint": 0.7}} if line["type"] == "reading" else line for line in lines]
    rows = analyze(save_recording(tmp_path / "a.jsonl", lines))
    assert list(rows[0])[-2:] == ["arousal", "squint"]
    assert {(row["squint"], row["gesture"]) for row in rows} == {("0.7", "")}


def test_signal_is_listed_in_table(tmp_path, analyze):
    file = save_recording(tmp_path / "a.jsonl", make_recorded_run("sad 1", make_signal(0.5, "go\x1b[2J")))
    assert analyze(file, format="table").splitlines()[2].split() == ["0.50", "signal:", r"go\x1b[2J", file]


def test_first_release_recording_is_read(analyze):
    assert [row["emotion"] for row in analyze(RELEASED)] == ["sad"] * 3


def test_reanalysis_of_json_lines_gives_same_summary(tmp_path, analyze):
    video = run_ffmpeg("-ss", 1, "-i", CLIP, "-t", 1.5, "-preset", "ultrafast", tmp_path / "a.mp4")
    files = [video, video, run_ffmpeg("-i", CLIP, "-frames", 1, tmp_path / "a.png")]
    analyze(*files, format="jsonl", output=tmp_path / "out.jsonl")
    assert analyze(tmp_path / "out.jsonl", summary=True) == analyze(*files, summary=True)


def test_directory_includes_hub_recordings_but_not_analyses(tmp_path, analyze):
    shutil.copy(RELEASED, tmp_path / "a.jsonl")
    analyze(RELEASED, format="jsonl", output=tmp_path / "b.jsonl")
    assert expand_input_path(str(tmp_path), lambda _: None, recordings=True) == [str(tmp_path / "a.jsonl")]


@pytest.mark.parametrize(("text", "cause"), [("", "holds no messages"), ("a,b\n", "line 1: not a message")])
def test_invalid_recording_gives_one_line_error(tmp_path, analyze, text, cause):
    (tmp_path / "a.jsonl").write_text(text)
    assert cause in analyze(tmp_path / "a.jsonl", succeeds=False)


def test_annotating_recording_gives_error(tmp_path, analyze):
    assert "has no images" in analyze(RELEASED, annotate=tmp_path / "a.mp4", succeeds=False)

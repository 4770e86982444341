import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from hci.analysis.file_analyzer import AnalysisOptions
from hci.analysis.job import run_job
from hci.analysis.regions import parse_region_options
from recognizer import Settings
from recognizer.errors import InputError
from tests.faces import get_clip_frame

WIDTH, HEIGHT = 320, 240
REGIONS = {"Zoë": (0, 0, WIDTH, HEIGHT), "right": (WIDTH, 0, WIDTH, HEIGHT)}


@pytest.fixture(scope="module")
def call_video(tmp_path_factory):
    """Two tiles for 1 s, a screen share for 3 s, the left camera off for 1 s, and swapped tiles for 2 s."""
    neutral, happy = (cv2.resize(get_clip_frame(name), (WIDTH, HEIGHT)) for name in ("neutral", "happy"))
    blank = np.full_like(neutral, 40)
    path = tmp_path_factory.mktemp("call") / "call.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 10, (2 * WIDTH, HEIGHT))
    for seconds, *tiles in [(1, neutral, happy), (3, blank, blank), (1, blank, happy), (2, happy, neutral)]:
        for _ in range(10 * seconds):
            writer.write(np.hstack(tiles))
    writer.release()
    return path


@pytest.fixture
def analyze(capsys):
    def run_analysis(file, format="csv", summary=False, regions=REGIONS, **outputs):
        assert run_job(
            [str(file)], AnalysisOptions(Settings(), format=format, summary=summary, regions=regions), **outputs
        )
        return capsys.readouterr().out

    return run_analysis


def test_named_region_is_one_participant_in_csv_and_report(call_video, analyze, tmp_path):
    rows = list(csv.DictReader(analyze(call_video, report=tmp_path / "a.html").splitlines()))
    assert {(row["person"], row["primary"]) for row in rows} == {("Zoë", "1"), ("right", "0")}
    assert all((int(row["x"]) >= WIDTH) == (row["person"] == "right") for row in rows)
    assert [row["person"] for row in rows if row["frame"] in ("5", "45", "65")] == [
        "Zoë",
        "right",
        "right",
        "Zoë",
        "right",
    ]
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert "call.avi [Zoë]" in page and "call.avi [right]" in page


def test_summary_has_one_row_per_region_and_survives_reanalysis(call_video, analyze, tmp_path):
    summary = analyze(call_video, summary=True)
    left, right = csv.DictReader(summary.splitlines())
    assert (left["person"], right["person"]) == ("Zoë", "right")
    assert float(left["absent_s"]) - float(right["absent_s"]) == pytest.approx(1, abs=0.5)
    analyze(call_video, format="jsonl", output=(path := tmp_path / "a.jsonl"))
    messages = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    assert {(message.get("person"), message.get("region")) for message in messages} == {
        (None, None),
        (1, "Zoë"),
        (2, "right"),
    }
    assert analyze(path, summary=True, regions={}) == summary


def test_region_without_face_is_absent_and_reported(tmp_path, capsys):
    face = cv2.resize(get_clip_frame("neutral"), (WIDTH, HEIGHT))
    cv2.imwrite(file := str(tmp_path / "a.png"), np.hstack([face, np.zeros_like(face)]))
    outputs = {"timeline": tmp_path / "timeline.png", "annotate": tmp_path / "copy.png"}
    assert run_job([file], AnalysisOptions(Settings(), format="table", summary=True, regions=REGIONS), **outputs)
    out, err = capsys.readouterr()
    assert out.splitlines()[-1].split()[:2] == ["right", "absent"]
    assert err == f"hci: {file}: no face was found in the region right\n"
    assert all(map(Path.exists, outputs.values()))


def test_region_options_are_one_unnamed_rectangle_or_named_ones():
    assert parse_region_options([]) == (None, {})
    assert parse_region_options(["1,2,3,4"]) == ("1,2,3,4", {})
    assert parse_region_options(["Dr. Ode = 1,2,3,4"]) == (None, {"Dr. Ode": "1,2,3,4"})


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a=", ""], "a name"),
        (["a=", "a="], "already"),
        *(([f"{name}="], "must start") for name in ("2", "primary", "=a", "a,b")),
    ],
)
def test_invalid_region_names_are_rejected(names, cause):
    with pytest.raises(InputError, match=cause):
        parse_region_options([f"{name}1,2,3,4" for name in names])

"""`hci analyze` as users run it: a process, real files and the shipped weights."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
from PIL import Image

from behaviors.replay import replay_recording
from hci.analysis.aggregation import STATES, SUMMARY_COLUMNS
from hci.analysis.text_formats import READING_COLUMNS
from recognizer import Recognizer
from recognizer.sources import open_source
from recognizer.vocabulary import CUES
from tests.behaviors.samples import make_conditional_behavior
from tests.hubs import wait_until
from tests.media import make_gradient_image, mean_difference, run_ffmpeg

ROOT = Path(__file__).resolve().parents[4]
CLIP = ROOT / "hci/demo/clip.mp4"
PAGE = (ROOT / "docs/analyze.md").read_text(encoding="utf-8")
HCI = [sys.executable, "-m", "hci"]


@pytest.fixture(scope="module")
def media(tmp_path_factory):
    """A video of two seconds, and its first frame as a photo."""
    directory = tmp_path_factory.mktemp("media")
    run_ffmpeg("-i", CLIP, "-t", 2, "-preset", "ultrafast", "-movflags", "+faststart", directory / "a.mp4")
    run_ffmpeg("-i", CLIP, "-frames", 1, directory / "a.png")
    return directory


@pytest.fixture(autouse=True)
def working_directory(media, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(media, tmp_path / "work"))


def run_analyze(*arguments, status=0, **options):
    result = subprocess.run([*HCI, "analyze", "--no-progress", *arguments], capture_output=True, **options)
    assert result.returncode == status, result.stderr
    return result.stdout.decode(), result.stderr.decode().splitlines()


def parse_messages(text, kind=None):
    return [message for message in map(json.loads, text.splitlines()) if kind in (None, message["type"])]


def parse_csv(text):
    return list(csv.DictReader(text.splitlines()))


def list_files():
    return {path.as_posix() for path in Path().rglob("*") if path.is_file()}


def test_output_matches_library_and_each_file_starts_from_reset_state():
    recognizer = Recognizer(source="./a.mp4")
    with open_source("a.mp4") as source:
        expected = [m.model_dump(mode="json") for frame in source for m in recognizer.process(frame.image, frame.t)]
    out, err = run_analyze("./a.mp4", "a.png", "./a.mp4")
    assert {"tick", "person.entered", "reading", "emotion.changed"} <= {message["type"] for message in expected}
    assert [message for message in parse_messages(out) if message["source"] != "a.png"] == expected * 2
    (photo,) = [message for message in parse_messages(out, "reading") if message["source"] == "a.png"]
    assert (photo["t"], sum(photo["scores"].values())) == (0, pytest.approx(1, abs=0.01))
    assert err == []


def test_photo_formats_give_same_reading():
    image = Image.open("a.png")
    sideways = Image.Exif()
    sideways[0x0112] = 6
    Path("my photos").mkdir()
    image.save("my photos/0 clean.png")
    image.transpose(Image.Transpose.ROTATE_90).save("my photos/sideways.JPG", exif=sideways, quality=95)
    image.convert("CMYK").save("my photos/print.jpg", quality=95)
    image.convert("RGBA").save("my photos/été.webp", quality=95)
    image.convert("L").save("my photos/grey.png")
    image.quantize().save("my photos/palette.png")
    Image.fromarray(np.asarray(image.convert("L")).astype(np.uint16) * 257).save("my photos/16.tif")
    Path("my photos/notes.txt").write_text("stray")
    _, err = run_analyze("my photos", "-o", "out.csv")
    text = Path("out.csv").read_text(encoding="utf-8")
    clean, *others = parse_csv(text.removeprefix("\ufeff"))
    assert text.startswith("\ufeff")
    assert (len(others), len(err)) == (6, 1)
    for row in others:
        assert row["emotion"] == clean["emotion"] != ""
        assert all(abs(int(row[side]) - int(clean[side])) <= 6 for side in ("x", "y", "width", "height"))


def test_bad_file_gets_one_error_line_and_others_are_analyzed():
    Path("empty.mp4").touch()
    Path("page.mp4").write_text("<html>")
    out, err = run_analyze("gone\x1b[2J\n.jpg", "empty.mp4", "a.png", "page.mp4", "--format", "csv", status=1)
    assert [row["source"] for row in parse_csv(out)] == ["a.png"]
    assert err == [
        r"hci: gone\x1b[2J\n.jpg: no such file",
        "hci: empty.mp4: the file is empty",
        "hci: page.mp4: cannot be decoded: it is not a photo or a video",
    ]


def test_truncated_video_and_faceless_photo_warn_and_succeed():
    Path("cut.mp4").write_bytes(Path("a.mp4").read_bytes()[: Path("a.mp4").stat().st_size * 3 // 4])
    cv2.imwrite("nobody.png", make_gradient_image())
    out, err = run_analyze("cut.mp4", "nobody.png")
    assert {message["source"] for message in parse_messages(out, "reading")} == {"cut.mp4"}
    assert err[0].startswith("hci: cut.mp4: the video is cut short")
    assert err[1:] == ["hci: nobody.png: no face was found"]


def test_region_selects_face():
    image = cv2.imread("a.png")
    height, width = image.shape[:2]
    cv2.imwrite("two.png", np.hstack([image, image]))
    assert len(parse_messages(run_analyze("two.png")[0], "reading")) == 2
    (reading,) = parse_messages(run_analyze("two.png", "--region", f"{width},0,{width},{height}")[0], "reading")
    assert reading["box"][0] > width and reading["primary"]


def test_empty_scene_counts_as_absent_and_advances_replay_timers():
    run_ffmpeg("-i", "a.mp4", "-vf", "tpad=stop_duration=4:color=gray", "-preset", "ultrafast", "leaves.mp4")
    total = parse_csv(run_analyze("leaves.mp4", "--summary", "--format", "csv")[0])[0]
    assert 2 < float(total["absent_s"]) <= 4
    assert sum(float(total[f"{state}_s"]) for state in STATES) == pytest.approx(6, abs=0.05)
    run_analyze("leaves.mp4", "-o", "leaves.jsonl")
    away = {"from": "here", "to": "away", "when": {"absent": True, "for": 2}}
    behavior = {"name": "b", "initial": "here", "states": ["here", "away"], "transitions": [away]}
    Path("b.yaml").write_text(json.dumps(behavior))
    (moved,) = parse_messages(subprocess.check_output([*HCI, "replay", "b.yaml", "leaves.jsonl"]), "state.changed")
    assert 4 <= moved["t"] < 6


def test_single_user_keeps_id_after_absence():
    away = "drawbox=t=fill:color=gray:enable=between(t\\,1\\,5),fps=10"
    run_ffmpeg("-stream_loop", 2, "-i", "a.mp4", "-vf", away, "-preset", "ultrafast", "away.mp4")
    entered = parse_messages(run_analyze("away.mp4", "--single-user")[0], "person.entered")
    assert [message["person"] for message in entered] == [1, 1]


def test_annotated_video_is_upright_original_with_box():
    run_ffmpeg("-i", "a.mp4", "-vf", "transpose=cclock", "-preset", "ultrafast", "tilted.mp4")
    out, _ = run_analyze("tilted.mp4", "--rotate", "90", "--annotate", "out.mp4")
    with open_source("a.mp4") as original, open_source("out.mp4") as copy:
        before, after = list(zip(original, copy, strict=True))[-1]
    x, y, _, height = parse_messages(out, "reading")[-1]["box"]
    assert mean_difference(before.image, after.image) < 6
    assert mean_difference(before.image[y : y + height, x], after.image[y : y + height, x]) > 20


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.mp4 -o a.mp4", "also an input"),
        ("a.mp4 --annotate ./a.mp4 --overwrite", "also an input"),
        ("--annotate a.mp4 a.png", "a.mp4 exists"),
        ("-o a.png a.mp4", "this is for text"),
        ("a.mp4 a.png --timeline t.png", "give a directory"),
        ("a.mp4 --annotate out.png", "the input is a video"),
        ("a.mp4 -o gone/out.csv", "there is no directory gone"),
        ("gone.mp4 -o earlier.csv --overwrite --timeline t.png", "no such file"),
        ("--report a.mp4 a.png", "ending in .html"),
        ("a.mp4 --behavior b.yaml", "add --report"),
        ("a.mp4 --region left=1,2,3", "left=1,2,3: give x,y,width,height"),
        ("a.mp4 --region 0,0,9,9 --region 9,0,9,9", "give each of several regions a name"),
        ("a.mp4 -o out.xlsx", "use .csv, .parquet or .jsonl"),
    ],
)
def test_invalid_arguments_give_one_line_and_change_no_file(arguments, cause):
    Path("earlier.csv").write_text("earlier")
    before = {name: Path(name).read_bytes() for name in list_files()}
    out, (line,) = run_analyze(*arguments.split(), status=1)
    assert (out, cause in line) == ("", True), line
    assert {name: Path(name).read_bytes() for name in list_files()} == before


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file sizes")
def test_full_disk_gives_one_line_and_no_partial_file():
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))

    _, err = run_analyze(
        "a.mp4",
        "-o",
        "out.jsonl",
        status=1,
        preexec_fn=limit_file_size,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert err == ["hci: cannot write out.jsonl: file too large"]
    assert list_files() == {"a.mp4", "a.png"}


@pytest.mark.parametrize("stop", ["close the pipe", "terminate"])
def test_stopped_run_exits_quietly_without_partial_file(stop):
    if stop == "terminate" and os.name != "posix":
        pytest.skip("needs signals")
    run_ffmpeg("-stream_loop", 100, "-i", "a.mp4", "-c", "copy", "long.mp4")
    command = [*HCI, "analyze", "long.mp4", "--annotate", "out.mp4", "--no-progress"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["source"] == "long.mp4"
        if stop == "terminate":
            process.terminate()
            process.stdout.read()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode != 0
    assert list_files() == {"a.mp4", "a.png", "long.mp4"}


def test_documented_examples_run():
    Path("a.mp4").rename("interview.mp4")
    Path("photos").mkdir()
    shutil.copy(ROOT / "tests/behaviors/released/0.1.0/coach.jsonl", "session.jsonl")
    shutil.copy(ROOT / "tests/behaviors/released/0.1.0/coach.yaml", "tutor.yaml")
    Path("a.png").rename("photos/a.png")
    commands = [shlex.split(line, comments=True) for line in re.findall(r"^hci analyze (.*)", PAGE, re.MULTILINE)]
    table, _, summary, _, photos, _ = (run_analyze(*command)[0] for command in commands)
    assert table.split()[:3] == ["seconds", "person", "emotion"]
    assert [line.split()[0] for line in summary.splitlines() if line[:9].strip()] == ["person", "primary", "1"]
    assert len(parse_csv(photos)) == 1
    created = {
        "report.html",
        "readings.csv",
        "labelled.mp4",
        "timeline.png",
        "messages.jsonl",
        "labelled/a.png.annotated.jpg",
    }
    assert list_files() == created | {"interview.mp4", "photos/a.png", "session.jsonl", "tutor.yaml"}
    (code,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    assert re.match(r" +\d\.\d s  [a-z]+\n", subprocess.check_output([sys.executable, "-c", code], text=True))


@pytest.mark.parametrize(
    ("heading", "columns"),
    [
        ("CSV", (*READING_COLUMNS, *CUES)),
        ("Summary", (*SUMMARY_COLUMNS, "upset_mean", "upset_s", "nod_count", "unseen_s")),
    ],
)
def test_documentation_lists_every_column_in_order(heading, columns):
    section = PAGE.split(f"## {heading} columns")[1].split("##")[0]
    assert tuple(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", section, re.MULTILINE)))) == columns


@pytest.mark.parametrize(
    ("option", "value", "name"),
    [
        ("-o", "out.csv", "out.csv"),
        ("--report", "out.html", "out.html"),
        ("--timeline", "out", "out/a.png.timeline.png"),
    ],
)
def test_earlier_output_is_replaced_only_with_overwrite(option, value, name):
    run_analyze("a.png", option, value)
    original = Path(name).read_bytes()
    Path(name).write_bytes(original + b"a note added by hand")
    assert run_analyze("a.png", option, value, status=1) == (
        "",
        [f"hci: {name} exists: choose another name, or add --overwrite"],
    )
    assert Path(name).read_bytes().endswith(b"by hand")
    run_analyze("a.png", option, value, "--overwrite")
    assert Path(name).read_bytes() == original


@pytest.mark.skipif(sys.platform != "linux", reason="looks at open files in /proc")
def test_killed_run_leaves_no_file():
    run_ffmpeg("-stream_loop", 200, "-i", "a.mp4", "-c", "copy", "long.mp4")
    before, outputs = list_files(), ["--annotate", "b.mp4", "--timeline", "b.png", "-o", "b.csv"]
    with psutil.Popen([*HCI, "analyze", "long.mp4", *outputs], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: process.io_counters().write_chars > 400_000)
        finally:
            process.kill()
    assert list_files() == before


def test_timestamp_gap_counts_as_unseen():
    run_ffmpeg(
        "-i", "a.mp4", "-vf", "setpts='PTS+gte(T,1)*600/TB'", "-fps_mode", "vfr", "-preset", "ultrafast", "gap.mkv"
    )
    row = parse_messages(run_analyze("gap.mkv", "--summary")[0])[0]
    assert sum(row[f"{state}_s"] for state in STATES) == pytest.approx(2, abs=0.1)
    assert 1 < row["attention_s"] < 2.1
    assert row["unseen_s"] == pytest.approx(600, abs=0.1)
    run_analyze("gap.mkv", "-o", "gap.jsonl")
    assert list(replay_recording(make_conditional_behavior("{present: true, for: 60}"), Path("gap.jsonl"))) == []


def test_small_face_entering_large_video_is_detected(tmp_path):
    scene = "scale=110:-2,pad=3840:720:900:300,drawbox=t=fill:enable=lt(t\\,0.5)"
    run_ffmpeg("-i", CLIP, "-t", 2.6, "-r", 5, "-vf", scene, "-preset", "ultrafast", video := tmp_path / "hall.mp4")
    result = subprocess.run([*HCI, "analyze", video, "--format", "csv"], capture_output=True, text=True, check=True)
    assert {(row["person"], row["emotion"]) for row in csv.DictReader(result.stdout.splitlines())} >= {("1", "neutral")}

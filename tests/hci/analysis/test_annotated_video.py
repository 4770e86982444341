import base64
import subprocess
import sys
from contextlib import closing

import av
import numpy as np
import pytest

from hci.analysis.annotated_video import VIDEO_SUFFIXES, AnnotatedMediaWriter, draw_annotations
from hci.analysis.drawing import EMOTION_COLORS
from hci.output_files import OutputFile
from recognizer.sources import open_source
from tests.hci.analysis.frames import make_reading
from tests.media import run_ffmpeg
from tests.webcams import launch_chromium, open_page


def test_annotation_draws_box_and_label_on_copy():
    frame = np.zeros((120, 160), np.uint8)
    image = draw_annotations(frame, [make_reading("happy")])
    assert tuple(image[60, 10]) == EMOTION_COLORS["happy"]
    assert 0.5 < (image[22:40, 10:70] == EMOTION_COLORS["happy"]).all(axis=2).mean() < 0.95
    assert not image[50:70, 15:35].any()
    assert not frame.any()


@pytest.mark.parametrize("suffix", VIDEO_SUFFIXES)
def test_variable_rate_video_keeps_timing(tmp_path, capfd, suffix):
    writer = AnnotatedMediaWriter(OutputFile(tmp_path / f"é{suffix}"), fps=10)
    for t, level in [(0, 0), (0.1, 60), (0.12, 120), (0.4, 180)]:
        writer.write_frame(np.full((49, 65, 3), level, np.uint8), t, [])
    writer.finalize()
    writer.close()
    with open_source(str(tmp_path / f"é{suffix}")) as video:
        assert [round(frame.image.mean() / 60) for frame in video] == [0, 2, 2, 2, 3]
    assert capfd.readouterr().err == ""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file sizes")
@pytest.mark.parametrize("suffix", [*VIDEO_SUFFIXES, ".png"])
def test_full_disk_raises_error_and_prints_nothing(tmp_path, suffix):
    code = """
import pathlib, resource, sys, numpy
from hci.analysis.annotated_video import AnnotatedMediaWriter
from hci.output_files import InputError, OutputFile
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
writer = AnnotatedMediaWriter(OutputFile(pathlib.Path(sys.argv[1])), 10)
try:
    for t, image in enumerate(numpy.random.default_rng(0).integers(0, 256, (20, 64, 64), dtype="u1")):
        writer.write_frame(image, t / 10, [])
    writer.finalize()
except (OSError, InputError):
    sys.exit(7)
finally:
    writer.close()
"""
    result = subprocess.run([sys.executable, "-B", "-c", code, tmp_path / f"a{suffix}"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (7, "")


def test_gap_is_filled_with_black_frames(tmp_path):
    writer = AnnotatedMediaWriter(OutputFile(tmp_path / "a.mp4"), fps=10)
    for t in (0, 0.1, 2.2):
        writer.write_frame(np.full((48, 64, 3), 200, np.uint8), t, [])
    writer.finalize()
    writer.close()
    with open_source(str(tmp_path / "a.mp4")) as video:
        assert [round(frame.image.mean() / 200) for frame in video] == [1, 1, *[0] * 20, 1]


def test_frame_of_another_shape_is_letterboxed(tmp_path):
    with closing(AnnotatedMediaWriter(OutputFile(tmp_path / "a.mp4"), fps=10)) as writer:
        writer.write_frame(np.full((32, 64, 3), 200, np.uint8), 0, [])
        writer.write_frame(np.full((64, 32, 3), 200, np.uint8), 0.1, [])
        writer.finalize()
    with open_source(str(tmp_path / "a.mp4")) as video:
        row = list(video)[-1].image[16, :, 0]
    assert np.flatnonzero(row > 100).tolist() == list(range(24, 40))


def write_annotated_copy(original, path):
    with open_source(str(original)) as source:
        writer = AnnotatedMediaWriter(OutputFile(path), source.fps, original)
        for frame in source:
            writer.write_frame(frame.image, frame.t, [])
    writer.finalize()
    writer.close()
    return path


def find_beep_times(path):
    """Return the start of each beep, in seconds from the first frame."""
    with av.open(path) as file:
        video_stream, starts, last = file.streams.video[0], [], -1
        for frame in file.decode(audio=0):
            samples = np.abs(
                frame.to_ndarray().astype(float)[0, :: 1 if frame.format.is_planar else frame.layout.nb_channels]
            )
            if len(loud := np.flatnonzero(samples > (0.03 if "flt" in frame.format.name else 1000))):
                if frame.time - last > 0.2:
                    starts.append(
                        frame.time + loud[0] / frame.rate - float(video_stream.start_time * video_stream.time_base)
                    )
                last = frame.time
    return starts


RED = ("-f", "lavfi", "-i", "color=0xd02040:s=1280x720:r=2:d=2")
VIDEO_INPUT = ("-f", "lavfi", "-i", "testsrc=s=64x48:r=10:d=2")
BEEP_AT_1_S = ("-f", "lavfi", "-i", "sine=d=0.2:r=44100,adelay=1000,apad=whole_dur=2")
LATIN_1_TITLE = "title=caf\udce9"


@pytest.mark.parametrize(
    ("original", "options", "suffix", "expected"),
    [
        *(("a.mp4", (*VIDEO_INPUT, *BEEP_AT_1_S), suffix, [1]) for suffix in VIDEO_SUFFIXES),
        ("titled.avi", (*VIDEO_INPUT, *BEEP_AT_1_S, "-c:a", "pcm_u8", "-metadata", LATIN_1_TITLE), ".mp4", [1]),
        ("late.mkv", (*VIDEO_INPUT, "-itsoffset", 0.5, *BEEP_AT_1_S, "-c:a", "flac", "-ac", 6), ".mp4", [1.5]),
        (
            "early.mkv",
            ("-itsoffset", 0.5, *VIDEO_INPUT, *BEEP_AT_1_S, "-fps_mode", "vfr", "-c:a", "pcm_u8"),
            ".mp4",
            [0.5],
        ),
        ("joined.ts", (*VIDEO_INPUT, *BEEP_AT_1_S, "-output_ts_offset", 500), ".mp4", [1, 3]),
    ],
)
def test_audio_stays_synchronized(tmp_path, capfd, original, options, suffix, expected):
    original = run_ffmpeg(*options, tmp_path / original)
    if original.suffix == ".ts":
        original.write_bytes(original.read_bytes() * 2)
    assert find_beep_times(write_annotated_copy(original, tmp_path / f"copy{suffix}")) == pytest.approx(
        expected, abs=0.06
    )
    assert capfd.readouterr().err == ""


PLAY = """async (source) => {
    const video = Object.assign(document.createElement("video"), {src: source, muted: true});
    video.playbackRate = 4;
    await new Promise((ended, failed) => Object.assign(video, {onended: ended, onerror: failed}).play());
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    canvas.drawImage(video, 0, 0);
    return [video.duration, video.webkitAudioDecodedByteCount, [...canvas.getImageData(0, 0, 1, 1).data]];
}"""


def test_browser_plays_copy_with_audio_and_correct_colors(tmp_path):
    original = run_ffmpeg(*RED, *BEEP_AT_1_S, "-preset", "ultrafast", tmp_path / "a.mp4")
    with launch_chromium() as launch:
        page = open_page(launch())
        for kind in ("mp4", "webm"):
            data = base64.b64encode(write_annotated_copy(original, tmp_path / f"copy.{kind}").read_bytes()).decode()
            seconds, audio_bytes, color = page.evaluate(PLAY, f"data:video/{kind};base64,{data}")
            assert (seconds, audio_bytes > 0) == (pytest.approx(2, abs=0.1), True)
            assert color == pytest.approx([0xD0, 0x20, 0x40, 255], abs=7), kind

import shutil
import threading
from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recognizer.errors import InputError
from recognizer.sources import open_file, open_source, video_decoder
from tests.media import make_gradient_image, mean_difference, run_ffmpeg

ALL_FRAME_TIMES = pytest.approx([index / 20 for index in range(60)], abs=0.002)


@pytest.fixture(scope="module")
def clean_video(tmp_path_factory):
    """Three seconds at 20 frames a second, with some noise so that each frame takes room in the file."""
    directory = tmp_path_factory.mktemp("video")
    cv2.imwrite(str(directory / "a.png"), make_gradient_image())
    encoding = ["-vf", "noise=alls=4:allf=t", "-crf", 8, "-g", 10, "-pix_fmt", "yuv420p", "-movflags", "+faststart"]
    return run_ffmpeg("-loop", 1, "-r", 20, "-t", 3, "-i", directory / "a.png", *encoding, directory / "clean.mp4")


def read_video(path):
    with open_source(str(path)) as source:
        frames = list(source)
    return source, [frame.t for frame in frames], frames[-1].image


def test_video_yields_every_frame_with_its_timestamp(clean_video):
    source, times, image = read_video(clean_video)
    assert (source.name, source.live, source.fps, source.duration, source.dropped) == (
        str(clean_video),
        False,
        20,
        3,
        0,
    )
    assert times == ALL_FRAME_TIMES
    assert mean_difference(image, make_gradient_image()) < 5


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("A.MOV", "-c copy"),
        ("a.mkv", "-c copy"),
        ("starts late.ts", "-c copy -output_ts_offset 500"),
        ("fragments.mp4", "-c copy -movflags frag_keyframe+empty_moov"),
        ("a.avi", "-c:v mjpeg -q:v 2"),
        ("ten bits.mp4", "-pix_fmt yuv420p10le -preset ultrafast"),
        ("interlaced.mp4", "-flags +ilme+ildct"),
        ("camcorder.mp4", "-vf scale=48:64,setsar=2"),
        ("sound outlasts picture.mkv", "-f lavfi -i sine=d=6:r=8000 -c:v copy"),
        ("sound outlasts picture.mp4", "-f lavfi -i sine=d=6:r=8000 -c:v copy"),
        ("browser.webm", "-c:v libvpx -deadline realtime -live 1"),
    ],
)
def test_container_yields_same_frames_without_warning(clean_video, tmp_path, capfd, name, options):
    source, times, image = read_video(run_ffmpeg("-i", clean_video, *options.split(), tmp_path / name))
    assert times == ALL_FRAME_TIMES
    assert mean_difference(image, make_gradient_image()) < 6
    assert source.warnings == []
    assert (source.duration is None) == (name == "browser.webm")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["été 写真 %03d.MP4", "no_extension", "wrong.jpg"])
def test_file_name_does_not_affect_decoding(clean_video, tmp_path, name):
    assert read_video(shutil.copy(clean_video, tmp_path / name))[1] == ALL_FRAME_TIMES


@pytest.mark.parametrize("scale_filter", ["null", "scale=64:48,setsar=1/2"])
def test_rotation_metadata_is_applied(clean_video, tmp_path, scale_filter):
    path = run_ffmpeg(
        "-i", clean_video, "-vf", f"transpose=cclock,{scale_filter}", "-movflags", "+faststart", tmp_path / "a.mov"
    )
    data = path.read_bytes()
    matrix = data.index(b"tkhd") + 44
    quarter_turn = np.array([0, 1 << 16, 0, -(1 << 16), 0], ">i4").tobytes()
    path.write_bytes(data[:matrix] + quarter_turn + data[matrix + 20 :])
    image = read_video(path)[2]
    assert image.shape[1] / image.shape[0] == 1.5
    assert mean_difference(cv2.resize(image, (96, 64)), make_gradient_image()) < 6


def test_variable_rate_video_keeps_frame_timestamps(clean_video, tmp_path):
    options = ["-vf", "select='lt(n,4)+not(mod(n,20))'", "-fps_mode", "vfr"]
    source, times, _ = read_video(run_ffmpeg("-i", clean_video, *options, tmp_path / "a.mp4"))
    assert times == pytest.approx([0, 0.05, 0.1, 0.15, 1, 2])
    assert source.warnings == []


def test_timestamps_continue_across_concatenated_recordings(clean_video, tmp_path):
    path = run_ffmpeg("-i", clean_video, "-c", "copy", tmp_path / "a.ts")
    path.write_bytes(path.read_bytes() * 2)
    source, times, _ = read_video(path)
    assert (times, source.warnings) == (pytest.approx([index / 20 for index in range(120)], abs=0.002), [])


def test_raw_stream_without_timestamps_gets_increasing_times(clean_video, tmp_path):
    times = read_video(run_ffmpeg("-i", clean_video, "-c", "copy", tmp_path / "a.h264"))[1]
    assert len(times) == 60
    assert all(later - earlier > 0.01 for earlier, later in pairwise(times))


def test_trimmed_video_gives_no_warning(clean_video, tmp_path):
    source, times, _ = read_video(run_ffmpeg("-ss", 1.45, "-i", clean_video, "-c", "copy", tmp_path / "a.mp4"))
    assert (len(times), source.warnings) == (31, [])


def test_4k_video_keeps_its_size(clean_video, tmp_path):
    path = run_ffmpeg(
        "-i", clean_video, "-frames", 2, "-vf", "scale=3840:2160,setsar=1", "-c:v", "mpeg4", tmp_path / "a.mp4"
    )
    assert read_video(path)[2].shape == (2160, 3840, 3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.flv", "a.ts", "a.m2ts"])
def test_truncated_video_yields_remaining_frames_and_warns(clean_video, tmp_path, capfd, name):
    path = run_ffmpeg("-i", clean_video, "-c", "copy", "-movflags", "+faststart", tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    source, times, _ = read_video(path)
    assert 20 <= len(times) <= 35
    (warning,) = source.warnings
    assert warning.startswith("the video is cut short: it ends at 1.")
    assert capfd.readouterr().err == ""


def test_mid_file_damage_loses_only_damaged_frames(clean_video, tmp_path):
    data = bytearray(clean_video.read_bytes())
    data[len(data) // 2 : len(data) // 2 + len(data) // 10] = bytes(len(data) // 10)
    (tmp_path / "a.mp4").write_bytes(data)
    source, times, _ = read_video(tmp_path / "a.mp4")
    assert times[-1] == pytest.approx(2.95)
    assert 45 <= len(times) < 60
    (warning,) = source.warnings
    assert warning.startswith("the video is damaged")


def test_mp4_without_index_raises_error_naming_index(clean_video, tmp_path, capfd):
    path = run_ffmpeg("-i", clean_video, "-c", "copy", tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="cut short and has lost its index"):
        read_video(path)
    assert capfd.readouterr().err == ""


def test_frames_over_size_limit_are_rejected_on_open(clean_video, monkeypatch):
    monkeypatch.setattr(video_decoder, "MAX_PIXELS", 96 * 64 - 1)
    with pytest.raises(InputError, match="96×64 are past the limit"):
        open_source(str(clean_video))


def test_close_from_another_thread_ends_iteration_without_warning(clean_video):
    source = open_source(str(clean_video))
    frames = iter(source)
    next(frames)
    closer = threading.Thread(target=source.close)
    closer.start()
    closer.join()
    assert (list(frames), source.warnings) == ([], [])


@pytest.mark.parametrize("junk", [b"\0", b"\x5a\xc3\x07"], ids=["zeros", "noise"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", "-c copy"),
        ("sound.mkv", "-f lavfi -i sine=d=3:r=8000 -c:v copy"),
        ("browser.webm", "-c:v libvpx -deadline realtime -live 1"),
        ("a.mp4", "-c copy -movflags +faststart"),
        ("a.avi", "-c:v mjpeg -q:v 2"),
        ("a.flv", "-c copy"),
        ("a.ts", "-c copy"),
    ],
)
def test_interrupted_download_gives_truncation_warning(clean_video, tmp_path, capfd, name, options, junk):
    path = run_ffmpeg("-i", clean_video, *options.split(), tmp_path / name)
    data = path.read_bytes()
    path.write_bytes((data[: len(data) // 2] + junk * len(data))[: len(data)])
    source, times, _ = read_video(path)
    assert 0 < len(times) < 50
    (warning,) = source.warnings
    assert warning.startswith("the video is cut short: it ends at")
    assert capfd.readouterr().err == ""


def test_mid_file_matroska_damage_gives_warning(clean_video, tmp_path):
    path = run_ffmpeg("-i", clean_video, "-c", "copy", "-cluster_time_limit", 400, tmp_path / "a.mkv")
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + len(data) // 10] = bytes(len(data) // 10)
    path.write_bytes(data)
    source, times, _ = read_video(path)
    assert len(times) < 60 and times[-1] == pytest.approx(2.95)
    assert source.warnings[0].startswith("the video is damaged")


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 255)), min_size=1, max_size=8))
def test_corrupt_header_gives_frames_or_input_error(clean_video, damage):
    data = bytearray(clean_video.read_bytes()[:20_000])
    for offset, value in damage:
        data[offset] = value
    (path := clean_video.with_name("corrupt.mp4")).write_bytes(data)
    try:
        times = read_video(path)[1]
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        assert times == sorted(times)


def test_frame_size_change_is_followed(clean_video, tmp_path):
    parts = [
        run_ffmpeg("-i", clean_video, "-t", 1, "-vf", video_filter, "-c:v", "libvpx", tmp_path / f"{index}.webm")
        for index, video_filter in enumerate(["null", "transpose=clock"])
    ]
    (tmp_path / "list.txt").write_text("".join(f"file {part.name}\n" for part in parts))
    path = run_ffmpeg("-f", "concat", "-i", tmp_path / "list.txt", "-c", "copy", tmp_path / "turned.webm")
    with open_source(str(path)) as source:
        images = [frame.image for frame in source]
    assert [image.shape for image in images] == [(64, 96, 3)] * 20 + [(96, 64, 3)] * 20
    assert mean_difference(np.rot90(images[-1]), make_gradient_image()) < 6
    assert source.warnings == []


def test_transport_stream_cut_at_packet_boundary_gives_warning(clean_video, tmp_path):
    path = run_ffmpeg("-i", clean_video, "-c", "copy", tmp_path / "a.ts")
    path.write_bytes(path.read_bytes()[: 188 * 10])  # within the first keyframe
    assert read_video(path)[0].warnings[0].startswith("the video is cut short")


def test_transport_stream_is_read_past_long_damage(clean_video, tmp_path):
    path = run_ffmpeg("-i", clean_video, "-c", "copy", tmp_path / "a.ts")
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + bytes(188 * 2000) + data[len(data) // 2 :])
    source, times, _ = read_video(path)
    assert times[-1] == pytest.approx(2.95)
    assert source.warnings[0].startswith("the video is damaged")


def test_truncated_browser_webm_gives_warning(clean_video, tmp_path):
    path = run_ffmpeg("-i", clean_video, "-c:v", "libvpx", "-crf", 4, "-g", 1, "-live", 1, tmp_path / "a.webm")
    path.write_bytes(path.read_bytes()[:-30])
    assert read_video(path)[0].warnings == ["the video is cut short: it ends at 2.9 s"]


def test_truncated_video_gives_same_frames_with_any_thread_count(clean_video, tmp_path):
    (path := tmp_path / "a.mp4").write_bytes(clean_video.read_bytes()[: clean_video.stat().st_size // 2])
    with open_file(str(path), threads=3) as source:
        assert [frame.t for frame in source] == read_video(path)[1]


def test_long_last_frame_gives_no_warning(clean_video, tmp_path):
    options = ["-vf", "setpts='PTS+eq(N,59)*5/TB'", "-fps_mode", "vfr", "-c:v", "mpeg4"]
    path = run_ffmpeg("-i", clean_video, *options, tmp_path / "a.mp4")
    data = path.read_bytes()
    table = data.rindex(b"stts") + 12  # runs of 58, 1 and 1 frames: the last two swap their lengths
    path.write_bytes(
        data[: table + 8] + data[table + 16 : table + 24] + data[table + 8 : table + 16] + data[table + 24 :]
    )
    source, times, _ = read_video(path)
    assert source.duration > 7
    assert (times, source.warnings) == (ALL_FRAME_TIMES, [])

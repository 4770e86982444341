"""`hci record OUT.aedat4`. The files are read back with dv-processing, which did not write them."""

import os
import signal
import subprocess
import sys
import time

import cv2
import dv_processing as dv
import numpy as np
import psutil
import pytest

from benchmarks._dv import serve_recording, write_recording
from hci.recording import aedat
from recognizer.errors import InputError
from recognizer.seen.event_simulator import EventSimulator
from recognizer.sources import Frame, open_source
from recognizer.sources.image_file import StillImageSource
from tests.events import SIZE, flatten_events, make_event_scene
from tests.hubs import HubProcess, wait_until
from tests.media import make_gradient_image

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


def start_recorder(*arguments, **options):
    command = [sys.executable, "-m", "hci", "record", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def wait_for_exit(process):
    errors = process.communicate(timeout=60)[1]
    assert "Traceback" not in errors
    return process.returncode, errors.splitlines()[-1]


def read_recording(path):
    with open_source(str(path)) as source:
        return list(source), source.warnings[1:]


def wait_for_file_size(path, size=3000):
    return wait_until(lambda: path.exists() and path.stat().st_size > size)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "moving.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 20, (96, 64))
    for i in range(20):
        writer.write(np.roll(make_gradient_image()[..., [0, 0, 0]], 4 * i, 1))
    writer.release()
    return path


@pytest.fixture(scope="module")
def davis(tmp_path_factory):
    return write_recording(tmp_path_factory.mktemp("dv") / "scene.aedat4", make_event_scene(), SIZE)


def test_video_is_recorded_as_gray_frames_and_simulated_events(video, tmp_path):
    (out := tmp_path / "Zoë 1.aedat4").write_text("an earlier file")
    status, line = wait_for_exit(start_recorder(out, "--source", video, "--overwrite"))
    frames, warnings = read_recording(out)
    assert (status, line) == (0, f"hci: saved 20 frames and {len(flatten_events(frames)):,} events in {out}")
    assert (len(frames), warnings) == (20, [])
    simulator = EventSimulator()
    with open_source(str(video)) as source:
        for original, saved in zip(source, frames, strict=True):
            image = cv2.cvtColor(original.image, cv2.COLOR_BGR2GRAY)
            expected_events = simulator.step(original.t, image)
            assert (saved.t, saved.image.tolist()) == (original.t, image.tolist())
            assert saved.events[["x", "y", "on"]].tolist() == expected_events[["x", "y", "on"]].tolist()
            assert saved.events["t"] == pytest.approx(expected_events["t"], abs=1e-6)
    assert len(flatten_events(frames)) > 1000


def test_dv_processing_seeks_recording_by_time(tmp_path):
    with aedat.AedatWriter(tmp_path / "x.aedat4", "DAVIS", *SIZE) as writer:
        for frame in make_event_scene():
            writer.write(Frame(cv2.merge([frame.image] * 3), frame.t, frame.events))
    recording = dv.io.MonoCameraRecording(str(writer.path))
    first, last = recording.getTimeRange()
    assert (last - first, first / 1e6) == (360_000, pytest.approx(time.time(), abs=600))
    middle = (first + 100_001, first + 200_001)
    assert [frame.image[0, 0].tolist() for frame in recording.getFramesTimeRange(*middle)] == [
        [i] * 3 for i in (3, 4, 5)
    ]
    assert recording.getEventsTimeRange(*middle).size() == 50


def test_real_events_are_copied_until_seconds_limit(davis, tmp_path):
    assert wait_for_exit(start_recorder(tmp_path / "x.aedat4", "--source", davis, "--seconds", 0.2))[0] == 0
    copy, original = read_recording(tmp_path / "x.aedat4")[0], read_recording(davis)[0][:5]
    assert ([frame.t for frame in copy], flatten_events(copy)) == (
        [frame.t for frame in original],
        flatten_events(original),
    )


def test_large_frames_are_downscaled_with_warning(tmp_path):
    source = StillImageSource(np.zeros((2160, 3840), np.uint8), "4k.png")
    aedat.record_source(tmp_path / "x.aedat4", source)
    assert read_recording(tmp_path / "x.aedat4")[0][0].image.shape == (1080, 1920)
    assert source.warnings == ["its frames were scaled down to 1920×1080"]


@posix
@pytest.mark.parametrize("stop", ["SIGINT", "SIGTERM"])
def test_signal_finalizes_live_recording(davis, tmp_path, stop):
    out = tmp_path / "x.aedat4"
    with serve_recording(davis, loops=1000) as (address, _):
        process = start_recorder(out, "--source", address)
        wait_for_file_size(out)
        process.send_signal(getattr(signal, stop))
        status, line = wait_for_exit(process)
    frames, warnings = read_recording(out)
    assert (status, warnings, out.stat().st_mode & 0o077) == (0, [], 0)
    assert f"saved {len(frames)} frames" in line


@posix
def test_killed_recorder_loses_no_frame_of_static_scene(tmp_path):
    script = """if True:
        import os, pathlib, signal, sys
        from hci.recording.aedat import record_source
        from recognizer.sources import open_source
        die = lambda seconds: seconds >= 2 and os.kill(os.getpid(), signal.SIGKILL)
        record_source(pathlib.Path(sys.argv[1]), open_source(sys.argv[2]), die)
    """
    static_frames = [Frame(np.zeros(SIZE[::-1], np.uint8), i / 25) for i in range(75)]
    source, out = write_recording(tmp_path / "still.aedat4", static_frames, SIZE, "frames"), tmp_path / "x.aedat4"
    assert subprocess.run([sys.executable, "-c", script, out, source]).returncode == -signal.SIGKILL
    frames, warnings = read_recording(out)
    assert (len(frames), warnings) == (50, ["the recording is cut short: it ends at 2.0 s"])


def test_killed_command_leaves_readable_recording(davis, tmp_path):
    out = tmp_path / "x.aedat4"
    with serve_recording(davis, loops=1000) as (address, _), start_recorder(out, "--source", address) as process:
        wait_for_file_size(out)
        process.kill()
    frames, [warning] = read_recording(out)
    assert flatten_events(frames)
    assert "cut short" in warning


def test_killed_camera_process_gives_one_line_and_complete_file(davis, tmp_path):
    out = tmp_path / "x.aedat4"
    with serve_recording(davis, loops=1000) as (address, _):
        process = start_recorder(out, "--source", address)
        wait_for_file_size(out)
        psutil.Process(process.pid).children()[0].kill()
        status, line = wait_for_exit(process)
    frames, warnings = read_recording(out)
    assert (status, warnings) == (1, [])
    assert line.startswith(f"hci: {address}: the camera's process has died; the first {frames[-1].t:.1f} s are saved")


def test_stalled_camera_times_out(davis, tmp_path, monkeypatch):
    monkeypatch.setattr(aedat, "STALL_TIMEOUT_S", 0.1)
    with serve_recording(davis, loops=0) as (address, _), open_source(address) as source:
        with pytest.raises(InputError, match="no frame came"):
            aedat.record_source(tmp_path / "x.aedat4", source)
        assert not list(tmp_path.iterdir())


@posix
@pytest.mark.parametrize("max_bytes", [100, 60_000])
def test_full_disk_gives_one_line_and_keeps_written_frames(video, tmp_path, max_bytes):
    import resource

    out = tmp_path / "x.aedat4"
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))}
    status, line = wait_for_exit(
        start_recorder(out, "--source", video, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}, **limit)
    )
    saved = f"the first {read_recording(out)[0][-1].t:.1f} s are saved" if out.exists() else "nothing was recorded"
    assert (status, line) == (1, f"hci: cannot write {out}: file too large; {saved}")
    assert out.exists() == (max_bytes > 100)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("old.aedat4 --source missing.mp4", "add --overwrite"),
        ("old.aedat4 --source old.aedat4 --overwrite", "also an input"),
        ("old.aedat4 --source missing.mp4 --overwrite", "no such file"),
        ("x.mp4 --source old.aedat4", "end the name in"),
        ("no/x.aedat4 --source old.aedat4", "there is no directory no"),
        ("x.aedat4", "give --source"),
        ("x.aedat4 --source script:sad", "needs frames"),
        ("x.aedat4 --source missing.mp4", "no such file"),
        ("x.aedat4 --source old.aedat4 --seconds 0", "above zero"),
        ("x.jsonl --source old.aedat4", "hci serve"),
    ],
)
def test_invalid_arguments_give_one_line_and_change_no_file(tmp_path, arguments, cause):
    (tmp_path / "old.aedat4").write_text("precious")
    status, line = wait_for_exit(start_recorder(*arguments.split(), cwd=tmp_path))
    assert status == 1
    assert cause in line
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old.aedat4", "precious")]


def test_jsonl_suffix_records_hub(tmp_path):
    with HubProcess("script:sad 0.3", "--wait") as hub:
        status, line = wait_for_exit(
            start_recorder(tmp_path / "x.jsonl", env=hub.environment | {"HCI_RECORD_SOURCE": "davis"})
        )
    assert status == 0
    assert f"saved {len((tmp_path / 'x.jsonl').read_text().splitlines()) - 1} messages" in line


def test_seconds_option_ends_hub_recording(tmp_path):
    with HubProcess("script:sad 600") as hub:
        status, _ = wait_for_exit(start_recorder(tmp_path / "x.jsonl", "--seconds", 1, env=hub.environment))
    assert status == 0
    assert '"reading"' in (tmp_path / "x.jsonl").read_text()

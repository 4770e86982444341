import socket
import subprocess
import sys

import psutil
import pytest

from benchmarks._dv import serve_recording, write_recording
from recognizer.errors import InputError
from recognizer.sources import Frame, SourceLost, dv, open_source
from recognizer.sources.dv.worker_process import WorkerConfig
from tests.events import SIZE, flatten_events, make_event_scene
from tests.hubs import wait_until


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    return write_recording(tmp_path_factory.mktemp("dv") / "scene.aedat4", make_event_scene(), SIZE)


def read_until_last_frame(source):
    frames = [source.read(60)]
    while frames[-1].image[0, 0] < 9:
        frames.append(source.read(60))
    return frames


def is_contiguous_slice(part, whole):
    """Under load the first or last events may be missing, but none in between."""
    return bool(part) and part == whole[whole.index(part[0]) :][: len(part)]


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("streams", ["events frames", "frames events"])
def test_two_ports_in_either_order_form_one_source(recording, streams):
    with (
        serve_recording(recording, streams) as (address, _),
        open_source(address.replace("127.0.0.1", "localhost")) as source,
    ):
        frames = read_until_last_frame(source)
        assert source.read(0.05) is None
    assert source.live
    assert "hci enroll" in source.warnings[0]
    assert len(frames) + source.dropped == 10
    assert all(frame.t == pytest.approx(0.04 * frame.image[0, 0]) for frame in frames)
    assert all((frame.events["t"] <= frame.t).all() for frame in frames)
    assert is_contiguous_slice(flatten_events(frames), flatten_events(make_event_scene()))
    assert not psutil.pid_exists(source.worker.pid)


@pytest.mark.parametrize("limit", [50, 1000])
def test_slow_reader_gets_newest_frame_and_bounded_events(recording, monkeypatch, limit):
    monkeypatch.setattr(dv, "MAX_EVENTS", limit)
    with serve_recording(recording) as (address, _), open_source(address) as source:
        wait_until(lambda: source.dropped == 9)
        frame = source.read(60)
    assert frame.image[0, 0] == 9
    assert 20 < len(frame.events) <= limit
    assert is_contiguous_slice(flatten_events([frame]), flatten_events(make_event_scene()))


def test_frames_arrive_without_events(tmp_path):
    static_frames = [Frame(frame.image, frame.t) for frame in make_event_scene()]
    with (
        serve_recording(write_recording(tmp_path / "still.aedat4", static_frames, SIZE)) as (address, _),
        open_source(address) as source,
    ):
        assert flatten_events(read_until_last_frame(source)) == []


def test_frame_only_stream_has_no_events_or_warning(recording):
    with serve_recording(recording, "frames") as (address, _), open_source(address) as source:
        assert (source.read(60).events, source.warnings) == (None, [])


def test_event_only_stream_is_rejected(recording):
    with (
        serve_recording(recording, "events") as (address, _),
        pytest.raises(InputError, match=r"no intensity frames.*PORT,PORT"),
    ):
        open_source(address)


def test_empty_frame_stream_raises_source_lost(tmp_path):
    with serve_recording(write_recording(tmp_path / "e.aedat4", make_event_scene(), SIZE, "events"), loops=1000) as (
        address,
        _,
    ):
        config = WorkerConfig(
            "network", address, "127.0.0.1", tuple(map(int, address.rpartition(":")[2].split(","))), timeout=2
        )
        with dv.EventCamera(config) as source, pytest.raises(SourceLost, match="no intensity frames"):
            source.read(60)


@pytest.mark.parametrize(("killed_process", "cause"), [("worker", "process has died"), ("server", "disconnected")])
def test_killed_process_raises_source_lost(recording, killed_process, cause):
    with serve_recording(recording, loops=1000) as (address, server), open_source(address) as source:
        assert source.read(60)
        psutil.Process({"worker": source.worker, "server": server}[killed_process].pid).kill()
        with pytest.raises(SourceLost, match=cause):
            list(source)


def test_silent_port_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(InputError, match="no DV stream came"):
        dv.EventCamera(WorkerConfig("network", "dv://silent", "127.0.0.1", (silent.getsockname()[1],), timeout=0.3))


def test_closed_port_error_names_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        with pytest.raises(InputError, match=f"port {port}: the connection was refused"):
            open_source(f"dv://127.0.0.1:{port}")


def test_worker_exits_when_parent_is_killed(recording):
    script = "import sys; from recognizer.sources import *; s = open_source(sys.argv[1]); print(s.worker.pid); input()"
    with serve_recording(recording, loops=0) as (address, _):
        command = [sys.executable, "-uc", script, address]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
            worker = psutil.Process(int(parent.stdout.readline()))
            parent.kill()
        wait_until(lambda: has_exited(worker))


@pytest.mark.parametrize(
    "address", ["dv://", "dv://host", "dv://host:0", "dv://host:70000,1", "dv://u:secret@host:1,2"]
)
def test_invalid_address_error_shows_expected_form(address):
    with pytest.raises(InputError, match=r"as in dv://127\.0\.0\.1:7777,7778") as error:
        open_source(address)
    assert "secret" not in str(error.value)

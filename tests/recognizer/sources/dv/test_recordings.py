import os
import random
import struct
import threading
from dataclasses import replace

import dv_processing as dv
import numpy as np
import psutil
import pytest

from benchmarks._dv import EPOCH, write_recording
from recognizer.errors import InputError
from recognizer.sources import open_source
from recognizer.sources.dv import AedatSource, synchronization
from recognizer.sources.dv.readers import StreamReaders
from recognizer.sources.dv.worker_process import StreamInfo, WorkerConfig
from tests.events import SIZE, flatten_events, make_event_scene, make_events


def read_recording(path):
    with open_source(str(path)) as source:
        return list(source), source


def run_synchronizer(*arrivals):
    """Run an `EventSynchronizer` in this process on dv frames and lists of events."""
    synchronizer, frames = synchronization.EventSynchronizer(StreamReaders(StreamInfo(True), SIZE, None, None)), []
    for arrival in arrivals:
        if isinstance(arrival, dv.Frame):
            frames.append(synchronizer.attach_events(arrival))
        else:
            store = dv.EventStore()
            for t, *rest in arrival:
                store.push_back(EPOCH + t, *rest)
            synchronizer.add_events(store)
    return frames


def make_dv_frame(t, image=None):
    return dv.Frame(EPOCH + t, np.zeros(SIZE[::-1], np.uint8) if image is None else image)


@pytest.fixture
def recording(tmp_path):
    return write_recording(tmp_path / "scene.aedat4", make_event_scene(), SIZE)


def test_frame_has_events_since_previous_frame(recording):
    frames, source = read_recording(recording)
    expected = make_event_scene()
    assert [(frame.t, frame.image[0, 0]) for frame in frames] == [(frame.t, i) for i, frame in enumerate(expected)]
    assert (
        flatten_events(frames[:2]) == flatten_events(expected[:2])[1:]
    )  # the first event has no support, so it is noise
    assert [frame.events.tolist() for frame in frames[2:]] == [frame.events.tolist() for frame in expected[2:]]
    assert (source.live, source.fps, source.duration) == (False, 25, 0.36)
    [warning] = source.warnings
    assert "never seen real events of an eye" in warning
    assert "hci enroll" in warning


def test_hot_pixels_and_out_of_bounds_events_are_dropped(tmp_path):
    hot = [(0.001 * k, 20, 20, True) for k in range(1, 30)]
    off = [(0.03, x, y, True) for x, y in [(32, 3), (32, 4), (3, 24), (4, 24), (-1, 3), (3, -1), (30000, 30000)]]
    edge = [(0.035, 10, 10, True), (0.036, 11, 10, False)]
    first, second = make_event_scene(2)
    path = write_recording(
        tmp_path / "noisy.aedat4", [first, replace(second, events=make_events(*hot, *off, *edge))], SIZE
    )
    assert flatten_events(read_recording(path)[0]) == edge[1:]


def test_frame_keeps_newest_events_over_limit(monkeypatch):
    monkeypatch.setattr(synchronization, "MAX_EVENTS", 10)
    frames = run_synchronizer(
        make_dv_frame(0), *([(t, 5 + t % 2, 7, True)] for t in range(1, 101)), make_dv_frame(1000)
    )
    assert [round(t * 1e6) for t in frames[1].events["t"]] == list(range(92, 101))


@pytest.mark.parametrize("restart", [0, 10**12])
def test_time_continues_across_camera_clock_jump(restart):
    def make_event_burst(t):
        return [(t + k, 5 + k % 2, 7, True) for k in range(1, 5)]

    before = [make_dv_frame(500_000), make_event_burst(520_000), make_event_burst(550_000), make_dv_frame(540_000)]
    frames = run_synchronizer(
        *before, make_dv_frame(restart), make_event_burst(restart + 10_000), make_dv_frame(restart + 40_000)
    )
    assert [frame.t for frame in frames] == pytest.approx([0, 0.04, 0.0733, 0.1133], abs=1e-4)
    assert [len(frame.events) for frame in frames] == [0, 3, 0, 3]
    assert frames[3].events["t"] == pytest.approx([0.0833] * 3, abs=1e-4)


def test_deep_color_and_partial_frames_become_full_8_bit_images():
    deep, alpha = np.full((24, 32), 0x8000, np.uint16), np.full((24, 32, 4), (1, 2, 3, 255), np.uint8)
    part = dv.Frame(EPOCH + 2, 0, 30, 20, np.full((3, 2), 9, np.uint8), dv.FrameSource.SENSOR)
    deep, alpha, part = (
        frame.image for frame in run_synchronizer(make_dv_frame(0, deep), make_dv_frame(1, alpha), part)
    )
    assert (deep.dtype, deep[0, 0], alpha[0, 0].tolist()) == (np.uint8, 128, [1, 2, 3])
    assert (part.shape, part[20:23, 30:].min(), part.sum()) == ((24, 32), 9, 54)


@pytest.mark.parametrize("name", ["LOUD.AEDAT4", "Zoë’s eye 1.aedat4", os.fsdecode(b"caf\xe9.aedat4")])
def test_unusual_file_names_open(recording, name):
    assert len(read_recording(recording.rename(recording.with_name(name)))[0]) == 10


def test_truncated_recording_yields_remaining_frames_and_warns(recording):
    whole, _ = read_recording(recording)
    os.truncate(recording, recording.stat().st_size * 2 // 3)
    before = recording.read_bytes()
    frames, source = read_recording(recording)
    assert 2 < len(frames) < 10
    assert flatten_events(frames) == flatten_events(whole[: len(frames)])
    assert source.warnings[-1] == f"the recording is cut short: it ends at {frames[-1].t:.1f} s"
    assert recording.read_bytes() == before


def test_mid_file_damage_ends_iteration_with_warning(recording):
    data = bytearray(recording.read_bytes())
    start = data.index(struct.pack("<I", 0x184D2204), len(data) // 2)  # where an LZ4 packet begins
    data[start : start + 4] = bytes(4)
    recording.write_bytes(data)
    with AedatSource(WorkerConfig("file", "f", str(recording), timeout=2)) as source:  # the library hangs on this file
        assert 0 < len(list(source)) < 10
    assert "damaged" in source.warnings[-1]


def test_random_damage_never_crashes_or_hangs_reader(recording):
    whole, detected_count = recording.read_bytes(), 0
    for seed in range(8):
        rng, data = random.Random(seed), bytearray(whole)
        for _ in range(4):
            data[rng.randrange(len(data))] = rng.randrange(256)
        recording.write_bytes(data)
        config = WorkerConfig("file", "f", str(recording), timeout=0.5)
        try:
            with AedatSource(config) as source:
                assert all(0 <= x < 32 and 0 <= y < 24 for _, x, y, _ in flatten_events(source))
                detected_count += len(source.warnings) > 1
        except InputError as error:
            assert "\n" not in str(error)
            detected_count += 1
        assert not config.temporary_directory.exists()
    assert detected_count


@pytest.mark.parametrize(
    ("content", "cause"), [(b"#!AER-DAT3.1\r\n", "not an AEDAT 4"), (b"#!AER-DAT4.0\r\n", "damaged")]
)
def test_non_aedat4_file_is_rejected(tmp_path, content, cause):
    (tmp_path / "x.aedat4").write_bytes(content)
    with pytest.raises(InputError, match=f"x.aedat4: cannot be decoded: .*{cause}"):
        read_recording(tmp_path / "x.aedat4")


def test_event_only_file_is_rejected_and_frame_only_file_is_video(tmp_path):
    with pytest.raises(InputError, match="no intensity frames"):
        read_recording(write_recording(tmp_path / "events.aedat4", make_event_scene(), SIZE, "events"))
    frames, source = read_recording(write_recording(tmp_path / "frames.aedat4", make_event_scene(), SIZE, "frames"))
    assert ([frame.events for frame in frames], source.warnings) == ([None] * 10, [])


def test_streams_accept_any_name_but_need_equal_size(tmp_path):
    def write_named_streams(path, size):
        config = dv.io.MonoCameraWriter.Config("camera")
        config.addEventStream(size, "spikes")
        config.addFrameStream(SIZE, "pictures")
        dv.io.MonoCameraWriter(str(path), config).writeFrame(make_dv_frame(0), "pictures")
        return path

    assert len(read_recording(write_named_streams(tmp_path / "named.aedat4", SIZE))[0]) == 1
    with pytest.raises(InputError, match="frames are 32×24 but its events 640×480"):
        read_recording(write_named_streams(tmp_path / "mixed.aedat4", (640, 480)))


def test_close_from_another_thread_ends_iteration_and_worker(recording):
    source = open_source(str(recording))
    frames = iter(source)
    next(frames)
    closer = threading.Thread(target=source.close)
    closer.start()
    closer.join()
    assert (list(frames), len(source.warnings)) == ([], 1)
    assert not psutil.pid_exists(source.worker.pid)


@pytest.mark.parametrize(("name", "count"), [("pendulum", 13), ("street", 4)])
def test_real_davis_recordings_decode(shared, name, count):
    frames, _ = read_recording(shared / f"data/events/davis346_{name}.aedat4")
    assert [frame.t for frame in frames] == pytest.approx([0.04 * i for i in range(count)])
    for frame in frames[1:]:
        assert frame.image.shape == (260, 346)
        assert len(frame.events) > 1000
        assert frame.t - 0.04 - 1e-9 <= frame.events["t"][0] <= frame.events["t"][-1] <= frame.t


def test_real_recording_without_frames_is_rejected(shared):
    with pytest.raises(InputError, match="no intensity frames"):
        read_recording(shared / "data/events/dvxplorer_face.aedat4")

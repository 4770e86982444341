import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from recognizer.errors import InputError
from recognizer.sources import SourceLost, capture_thread, list_cameras, open_source
from tests.hubs import wait_until
from tests.media import make_gradient_image, mean_difference, run_ffmpeg, serve_http, serve_network_camera

without_webcams = pytest.mark.skipif(
    sys.platform != "linux" or any(Path("/dev").glob("video*")), reason="needs a Linux machine with no webcam"
)


def make_numbered_image(index):
    """Return an image whose gray level is `index`, up to 250."""
    return np.full((48, 64, 3), min(index, 250), np.uint8)


@without_webcams
@pytest.mark.parametrize("spec", ["0", "/dev/video2"])
def test_missing_webcam_raises_error_and_prints_nothing(capfd, spec):
    with pytest.raises(InputError, match="no camera found"):
        open_source(spec)
    assert list_cameras() == []
    assert capfd.readouterr() == ("", "")


def test_stream_yields_ordered_frames_and_hides_password(capfd):
    with serve_network_camera(credentials="me:secret") as camera, open_source(camera.url) as source:
        frames = [frame for frame, _ in zip(source, range(5), strict=False)]
    assert (source.live, source.duration, source.name) == (True, None, camera.url.replace("me:secret@", ""))
    assert 0 <= frames[0].t < frames[1].t < frames[4].t
    assert mean_difference(frames[4].image, make_gradient_image()) < 3
    assert capfd.readouterr().err == ""


def test_slow_reader_gets_newest_frame_and_drop_count():
    with serve_network_camera(make_numbered_image) as camera, open_source(camera.url) as source:
        wait_until(lambda: source.dropped >= 10)
        dropped = source.dropped
        assert source.read(30).image.mean() >= min(dropped, 250) - 2


def test_stalled_stream_returns_none_then_resumes():
    with serve_network_camera() as camera, open_source(camera.url) as source:
        before = source.read(30)
        camera.streaming.clear()
        wait_until(lambda: source.read(0.2) is None)
        camera.streaming.set()
        assert source.read(30).t > before.t


@pytest.mark.parametrize("fault", ["disconnects", "stalls"])
def test_disconnected_or_stalled_stream_raises_source_lost(monkeypatch, capfd, fault):
    monkeypatch.setattr(capture_thread, "TIMEOUT_S", 2.0)
    with serve_network_camera(credentials="me:secret") as camera, open_source(camera.url) as source:
        assert source.read(30)
        camera.disconnected.set() if fault == "disconnects" else camera.streaming.clear()
        with pytest.raises(SourceLost, match="stopped sending pictures") as caught:
            list(source)
    assert "secret" not in str(caught.value)
    assert capfd.readouterr().err == ""


def test_closing_stalled_stream_unblocks_reader():
    with serve_network_camera() as camera, open_source(camera.url) as source:
        camera.streaming.clear()
        threading.Timer(0.2, source.close).start()
        list(source)
        with pytest.raises(SourceLost, match="closed"):
            source.read(30)


def test_wrong_password_error_omits_password(capfd):
    with (
        serve_network_camera(credentials="me:right") as camera,
        pytest.raises(InputError, match="user and password") as caught,
    ):
        open_source(camera.url.replace("right", "wr0ng") + "?key=wr0ng")
    assert "wr0ng" not in str(caught.value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_unresponsive_server_times_out(monkeypatch, capfd, scheme):
    monkeypatch.setattr(capture_thread, "TIMEOUT_S", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(InputError, match=r"within 0\.3 s"):
        open_source(f"{scheme}://me:secret@127.0.0.1:{server.getsockname()[1]}/")
    assert capfd.readouterr().err == ""


def test_video_file_over_http_drops_no_frame(tmp_path):
    data = run_ffmpeg(
        "-f", "lavfi", "-i", "testsrc=s=32x32:d=2", "-movflags", "faststart", tmp_path / "a.mp4"
    ).read_bytes()

    def handle_request(request):
        request.send_response(200)
        request.send_header("Content-Length", str(len(data)))
        request.end_headers()
        request.wfile.write(data)

    with serve_http(handle_request) as address, open_source(f"http://{address}/a.mp4") as source:
        assert (source.live, len(list(source)), source.warnings) == (False, 50, [])


def test_process_exits_cleanly_without_closing_source():
    code = "import sys; from recognizer.sources import open_source; print(bool(open_source(sys.argv[1]).read(30)))"
    with serve_network_camera(fps=500) as camera:
        result = subprocess.run([sys.executable, "-c", code, camera.url], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "True\n", "")

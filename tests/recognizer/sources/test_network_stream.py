"""Network cameras, against real servers."""

import re
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import av
import cv2
import numpy as np
import psutil
import pytest

from recognizer.errors import InputError
from recognizer.sources import capture_thread, network_stream, open_source, webcam
from tests.hubs import HubProcess, wait_for_message, wait_until
from tests.media import make_gradient_image, mean_difference, run_ffmpeg, serve_http, serve_network_camera
from tests.streams import create_certificate, find_free_port, serve_https, serve_rtmp, serve_rtsp, start_process


@pytest.fixture(autouse=True)
def clear_certificate_variables(monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory with `a.mkv`, four seconds long with a keyframe every two."""
    directory = tmp_path_factory.mktemp("streams")
    cv2.imwrite(str(directory / "a.png"), make_gradient_image())
    options = ["-g", 40, "-sc_threshold", 0, "-bf", 0, "-crf", 8, "-pix_fmt", "yuv420p"]
    run_ffmpeg("-loop", 1, "-r", 20, "-t", 4, "-i", directory / "a.png", *options, directory / "a.mkv")
    return directory


@pytest.fixture(scope="module")
def tls(directory):
    return create_certificate(directory)


@pytest.fixture(scope="module")
def https(directory, tls):
    with serve_https(directory, *tls) as address:
        yield address


@pytest.fixture(scope="module")
def rtsps(directory, tls):
    with serve_rtsp(directory / "a.mkv", *tls) as url:
        yield url


@pytest.fixture(params=["https", "rtsps"])
def tls_url(request):
    return request.getfixturevalue(request.param) + "/a.mkv" * (request.param == "https")


def assert_stream_decodes(url, **options):
    with open_source(url, **options) as source:
        frames = list(islice(source, 2))
    assert [mean_difference(frame.image, make_gradient_image()) < 4 for frame in frames] == [True, True]
    assert frames[0].t < frames[1].t


def get_open_error(url, **options):
    with pytest.raises(InputError) as caught:
        open_source(url, **options)
    assert "secret" not in "".join(traceback.format_exception(caught.value, limit=0))
    return str(caught.value)


def test_certificate_is_trusted_from_ca_file_or_system_bundle(tls_url, tls, monkeypatch, capfd):
    assert_stream_decodes(tls_url, ca_file=tls[0])
    monkeypatch.setattr("recognizer.sources.tls.LINUX_BUNDLES", ("/no/such/bundle", str(tls[0])))
    assert_stream_decodes(tls_url)
    assert capfd.readouterr().err == ""


def test_untrusted_certificate_error_names_cause(tls_url, tls, tmp_path):
    for options in ({}, {"ca_file": create_certificate(tmp_path)[0]}):
        assert "certificate is not trusted (self-signed certificate): give it as --ca-file" in get_open_error(
            tls_url, **options
        )
    assert "not valid for 'localhost'" in get_open_error(tls_url.replace("127.0.0.1", "localhost"), ca_file=tls[0])
    assert "not a readable PEM" in get_open_error(tls_url, ca_file=tls[1])


def test_certificate_for_another_host_is_rejected(directory, tmp_path):
    pem, key = create_certificate(tmp_path, "DNS:camera.test")
    with serve_rtsp(directory / "a.mkv", pem, key) as url:
        assert "address that its subjectAltName lists" in get_open_error(url, ca_file=pem)


def test_open_failure_names_its_cause(directory, tls, https, rtsps):
    (directory / "page.html").write_text("<html>Log in</html>")
    run_ffmpeg("-f", "lavfi", "-i", "sine=d=1", directory / "sound.wav")
    with serve_network_camera() as plain:
        causes = {
            rtsps.replace("secret", "secret2"): "user and password",
            rtsps.replace("/live", "/other"): "no stream at this path",
            f"{https}/private?key=secret": "may not see it",
            f"{https}/busy": "internal error",
            f"{https}/page.html": "not a web page",
            f"{https}/sound.wav": "has no video",
            plain.url.replace("http", "https"): "try http://",
            f"rtsp://me:secret@127.0.0.1:{find_free_port()}/": "connection was refused",
            "ftp://127.0.0.1/a": "starts with one of",
        }
        for url, cause in causes.items():
            assert cause in get_open_error(url, ca_file=tls[0])


def test_unknown_host_error_names_cause(monkeypatch):
    monkeypatch.setattr(av, "open", mock.Mock(side_effect=av.error.OSError(5, "Input/output error")))
    monkeypatch.setattr(socket, "getaddrinfo", mock.Mock(side_effect=socket.gaierror))
    assert "no host of that name" in get_open_error("rtsp://me:secret@camera.test/live")


def test_rtsp_waits_for_next_keyframe(directory, monkeypatch, caplog):
    late = run_ffmpeg("-i", directory / "a.mkv", "-ss", 0.2, "-c", "copy", "-copyinkf", directory / "late.mkv")
    monkeypatch.setattr(network_stream, "KEYFRAME_WARNING_S", 0.1)
    with serve_rtsp(late) as url:
        assert_stream_decodes(url)
        assert caplog.messages == [
            f"{url.replace('me:secret@', '')}: connected, and waiting for the camera's next keyframe"
        ]
        monkeypatch.setattr(network_stream, "KEYFRAME_TIMEOUT_S", 0)
        assert "shorten the keyframe" in get_open_error(url)


@pytest.mark.parametrize("sound", [False, True], ids=["video only", "with sound"])
def test_rtmp_opens_when_server_delays_video(directory, tmp_path, monkeypatch, sound):
    audio_options = ["-f", "lavfi", "-i", "sine=d=4"] * sound
    monkeypatch.setattr(capture_thread, "TIMEOUT_S", 1.0)
    with serve_rtmp(
        tmp_path, run_ffmpeg("-i", directory / "a.mkv", *audio_options, "-c:v", "copy", tmp_path / "a.flv")
    ) as url:
        assert_stream_decodes(url)


def test_raw_h264_over_tcp_decodes(directory):
    data = run_ffmpeg("-stream_loop", 3, "-i", directory / "a.mkv", "-c", "copy", directory / "a.h264").read_bytes()
    send = "import socket, sys; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1], flush=True);"
    send += "data = sys.stdin.buffer.read(); s.accept()[0].sendall(data)"
    with subprocess.Popen([sys.executable, "-c", send], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sender:
        sender.stdin.write(data)
        sender.stdin.close()
        with open_source(f"tcp://127.0.0.1:{int(sender.stdout.readline())}") as source:
            assert source.live and mean_difference(source.read(30).image, make_gradient_image()) < 4


def test_remote_video_matches_local_file(directory, https, tls):
    options = ["-vf", "transpose=cclock,scale=64:48,setsar=1/2", "-movflags", "+faststart"]
    data = run_ffmpeg("-i", directory / "a.mkv", *options, path := directory / "portrait.mov").read_bytes()
    matrix, quarter_turn = data.index(b"tkhd") + 44, np.array([0, 1 << 16, 0, -(1 << 16), 0], ">i4").tobytes()
    path.write_bytes(data[:matrix] + quarter_turn + data[matrix + 20 :])
    with open_source(str(path)) as file, open_source(f"{https}/portrait.mov", ca_file=tls[0]) as remote:
        for local_frame, remote_frame in zip(file, remote, strict=True):
            assert (remote_frame.t, mean_difference(local_frame.image, remote_frame.image) < 2) == (local_frame.t, True)
    assert (remote.live, remote.fps, remote.duration, remote.warnings) == (False, 20, 4, [])


def test_interrupted_http_download_gives_warning(directory):
    data = (directory / "a.mkv").read_bytes()

    def handle_request(request):
        request.send_response(200)
        request.send_header("Content-Length", str(len(data)))
        request.end_headers()
        request.wfile.write(data[: len(data) * 3 // 4])

    with serve_http(handle_request) as address, open_source(f"http://{address}/a.mkv") as source:
        assert 0 < len(list(source)) < 70
    assert source.warnings[0].startswith("the video is cut short")


def test_commands_accept_ca_file(rtsps, tls, tmp_path):
    with HubProcess(rtsps, "--ca-file", str(tls[0])) as hub, hub.connect() as client:
        assert wait_for_message(client, "status", health="ok").source == rtsps.replace("me:secret@", "")
    for command, name in (("record", "a.aedat4"), ("enroll", "a.json")):
        arguments = [command, tmp_path / name, "--source", rtsps.replace("/live", "/other"), "--ca-file", tls[0]]
        assert b"(404)" in subprocess.run([sys.executable, "-m", "hci", *arguments], capture_output=True).stderr


def test_certificate_without_subject_alt_name_error_says_so(directory, tmp_path):
    pem, key = create_certificate(tmp_path, name=None)
    with serve_rtsp(directory / "a.mkv", pem, key) as url:
        assert "has no subjectAltName: issue one whose subjectAltName lists 127.0.0.1" in get_open_error(
            url, ca_file=pem
        )


def test_loopback_camera_bypasses_http_proxy(https, rtsps, tls, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "")
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{find_free_port()}")
    with serve_network_camera() as camera:
        for url in (camera.url, camera.url.replace("127.0.0.1", "localhost"), f"{https}/a.mkv", rtsps):
            monkeypatch.setenv("no_proxy", "")
            assert_stream_decodes(url, ca_file=tls[0])


@pytest.mark.parametrize(
    ("path", "options"),
    [("/moved.m3u8", ""), ("/protected/vod/a.m3u8", "-hls_segment_type fmp4 -hls_flags single_file")],
    ids=["redirect", "password and byte ranges"],
)
def test_hls_video_over_https_yields_every_frame(directory, https, tls, tmp_path, capfd, path, options):
    (directory / "vod").mkdir(exist_ok=True)
    run_ffmpeg("-i", directory / "a.mkv", "-c", "copy", *options.split(), directory / "vod/a.m3u8")
    url = https.replace("//", "//me:secret@") + path
    with open_source(url, ca_file=tls[0]) as source:
        assert (source.live, len(list(source)), source.warnings) == (False, 80, [])
    assert "certificate is not trusted" in get_open_error(url, ca_file=create_certificate(tmp_path)[0])
    assert capfd.readouterr().err == ""


@pytest.fixture(scope="module")
def live_playlist(directory):
    """FFmpeg publishes `live.m3u8` in real time, in segments of ten frames."""
    command = [
        "ffmpeg",
        "-v",
        "quiet",
        "-re",
        "-stream_loop",
        -1,
        "-i",
        directory / "a.mkv",
        "-g",
        10,
        "-hls_time",
        0.5,
    ]
    with start_process(*command, "-tune", "zerolatency", path := directory / "live.m3u8"):
        wait_until(lambda: path.exists() and path.read_text().count("#EXTINF") > 1)
        yield


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_live_hls_delivers_frames_of_each_segment(directory, live_playlist, https, tls, scheme):
    def handle_request(request):
        request.send_response(200)
        request.end_headers()
        request.wfile.write((directory / request.path[1:]).read_bytes())

    with serve_http(handle_request) as address:
        url = f"{https}/live" if scheme == "https" else f"http://{address}/live.m3u8"
        with open_source(url, ca_file=tls[0]) as source:
            frames = list(islice(source, 25))
    assert source.live and mean_difference(frames[-1].image, make_gradient_image()) < 4
    assert source.dropped < len(frames)  # without pacing, about nine frames in ten are dropped


@contextmanager
def send_like_rpicam_vid(video, port):
    """Send each raw H.264 frame as one datagram, from the middle of a group of pictures, whether or not it is read."""
    with av.open(video) as container:
        packets = [bytes(packet) for packet in container.demux() if packet.size]
    stopped = threading.Event()

    def send_packets():
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            for packet in islice(cycle(packets), 5, None):
                sender.sendto(packet, ("127.0.0.1", port))
                if stopped.wait(1 / 30):
                    return

    threading.Thread(target=send_packets, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def test_raspberry_pi_transport_stays_on_loopback_and_reopens(directory):
    command, url = re.search(r"`(.*)` and give --source (\S+)", webcam.RASPBERRY_PI_HINT).groups()
    assert command.endswith(f"-o {url}") and "--listen" not in command
    assert command in (Path(__file__).parents[3] / "docs/cameras.md").read_text(encoding="utf-8")
    video = run_ffmpeg("-i", directory / "a.mkv", "-t", 3, "-g", 30, "-bf", 0, directory / "pi.h264")
    with send_like_rpicam_vid(video, port := find_free_port()):
        for _ in range(2):  # a hub closes its source during a pause
            with open_source(url.replace("8554", str(port))) as source:
                assert mean_difference(source.read(30).image, make_gradient_image()) < 4
                addresses = [connection.laddr for connection in psutil.Process().net_connections("udp")]
                assert [address.ip for address in addresses if address.port == port] == ["127.0.0.1"]

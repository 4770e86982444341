"""Real frames through the real recognizer: files, and a network camera on loopback that stalls and disconnects."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest

import hci
from hci.hub.feeds.video import build_preview
from recognizer import Settings
from recognizer.arrays import EVENT
from recognizer.errors import InputError
from recognizer.sources import Frame
from tests.hubs import HubProcess, collect_messages, connect_to_hub, create_local_hub, wait_for_message, wait_until
from tests.media import run_ffmpeg

CLIP = Path(hci.__file__).parent / "demo" / "clip.mp4"


@pytest.fixture(scope="module")
def face():
    found, image = cv2.VideoCapture(str(CLIP)).read()
    assert found
    return cv2.imencode(".jpg", image)[1].tobytes()


class MjpegCamera(ThreadingHTTPServer):
    """Streams one image as MJPEG while its `state` is "on"; else it is "stalled" or "gone"."""

    def __init__(self, image):
        super().__init__(("127.0.0.1", 0), MjpegHandler)
        self.image, self.state, self.viewers = image, "on", set()
        self.url = f"http://admin:hunter2@127.0.0.1:{self.server_port}/video.mjpg"


class MjpegHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        camera = self.server
        if camera.state == "gone":
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
        camera.viewers.add(self)
        with suppress(OSError):
            while camera.state != "gone":
                if camera.state == "on":
                    self.wfile.write(part % (len(camera.image), camera.image))
                time.sleep(1 / 30)
        camera.viewers.remove(self)

    def log_message(self, *_):
        pass


@pytest.fixture
def camera(face):
    with MjpegCamera(face) as camera:
        threading.Thread(target=camera.serve_forever, args=(0.05,), daemon=True).start()
        yield camera
        camera.state = "gone"
        camera.shutdown()


def test_webcam_clip_gives_neutral_then_happy_to_another_process(shared):
    with HubProcess(shared / "data/clips/single_face.mp4", "--wait") as hub:
        messages = list(hub.connect(lossless=True))
        assert (hub.process.wait(30), hub.stderr) == (0, "")
    changes = [message.emotion for message in messages if message.type == "emotion.changed" and message.emotion]
    assert changes[:2] == ["neutral", "happy"]
    assert [message.type for message in messages[-2:]] == ["person.left", "status"]


def test_stalled_or_lost_camera_is_reported_and_reopened(camera):
    types = ["tick", "reading", "status", "person.entered", "person.left"]
    with HubProcess(camera.url) as hub, hub.connect(types=types) as client:
        messages = collect_messages(client, "reading")
        for state, health in (("stalled", "stalled"), ("gone", "lost")):
            person, camera.state = messages[-1].person, state
            messages += collect_messages(client, "person.left", person=person) + collect_messages(
                client, "status", health=health
            )
            assert "127.0.0.1" in messages[-1].detail
            messages += collect_messages(client, "tick") + collect_messages(client, "tick")
            camera.state = "on"
            messages += collect_messages(client, "status", health="ok") + collect_messages(client, "reading")
            assert messages[-1].person > person
        camera.state = "stalled"
        assert hub.stop() == 0
        assert hub.stderr.startswith("hci: the source is ") and "hunter2" not in hub.stderr
    assert [message.t for message in messages] == sorted(message.t for message in messages)
    assert not any("hunter2" in message.model_dump_json() for message in messages)


def test_event_camera_with_killed_process_is_reopened(face, tmp_path):
    pytest.importorskip("dv_processing")
    from benchmarks._dv import serve_recording, write_recording

    image = cv2.resize(cv2.imdecode(np.frombuffer(face, np.uint8), cv2.IMREAD_GRAYSCALE), (346, 260))
    frames = (Frame(image, n / 25, np.array([(n / 25, 9, 9, True)], EVENT)) for n in range(1, 500))
    with (
        serve_recording(write_recording(tmp_path / "face.aedat4", frames, (346, 260)), loops=9) as (address, _),
        HubProcess(address) as hub,
        hub.connect() as client,
    ):
        first = wait_for_message(client, "reading")
        for child in psutil.Process(hub.process.pid).children():
            child.kill()
        assert "person.left" in [message.type for message in collect_messages(client, "status", health="lost")]
        assert wait_for_message(client, "reading").person > first.person
        assert "hci enroll" in wait_for_message(client, "status").warnings[0]
        children = psutil.Process(hub.process.pid).children()
        assert hub.stop() == 0
        assert not any(child.is_running() for child in children)


def test_pause_releases_camera_until_resume(camera):
    with (
        create_local_hub(camera.url) as hub,
        connect_to_hub(hub, types=["tick", "reading", "status", "person.left"]) as client,
    ):
        first = wait_for_message(client, "reading")
        client.control("pause")
        assert "person.left" in [message.type for message in collect_messages(client, "status", paused=True)]
        wait_until(lambda: not camera.viewers)
        client.control("calibrate")
        assert "reading" not in [
            message.type for message in collect_messages(client, "error") + collect_messages(client, "tick")
        ]
        client.control("resume")
        assert wait_for_message(client, "reading").person > first.person


def test_by_consent_reads_real_face_only_while_granting_client_is_connected(camera):
    with create_local_hub(camera.url, settings=Settings(mode="by-consent")) as hub, connect_to_hub(hub) as operator:
        with connect_to_hub(hub, app=True) as page:
            person = wait_for_message(page, "reading", primary=True).person
            page.consent(True)
            before_consent = collect_messages(operator, "status", consent=person)
            wait_for_message(operator, "emotion.changed")
            operator.control("calibrate")
        assert "error" not in [message.type for message in collect_messages(operator, "status", consent=None)]
        before_consent += collect_messages(operator, "reading")
    assert {(item.scores, item.unsure) for item in before_consent if item.type == "reading"} == {(None, "not_read")}


@pytest.mark.parametrize("allowed", [True, False])
def test_preview_goes_only_to_operator_and_only_if_enabled(allowed):
    types = ["preview", "reading"]
    with create_local_hub(str(CLIP), preview=allowed, loop=True) as hub:
        operator, app = connect_to_hub(hub, types=types), connect_to_hub(hub, app=True, types=types)
        with operator, app:
            assert (operator.hello.preview, app.hello.preview) == (allowed, False)
            if allowed:
                while not (preview := wait_for_message(operator, "preview")).faces:
                    pass
                x, y, width, height = preview.faces[0]
                assert 0 < x + width / 2 < preview.image.width == 128
                assert 0 < y + height / 2 < len(preview.image.rows())
            without_preview, end = app if allowed else operator, preview.t + 0.6 if allowed else 0.6
            while (message := without_preview.receive(30)).t < end:
                assert message.type != "preview"


def test_build_preview_scales_image_and_boxes():
    image = np.zeros((1080, 1920, 3), np.uint8)
    image[:, 960:] = 200
    preview = build_preview(1.0, image, [(960, 540, 300, 300)], [], np.full((24, 32), 127, np.uint8))
    assert [row[:63] + row[65:] for row in preview.image.rows()] == [bytes([0] * 63 + [200] * 63)] * 72
    assert (preview.faces, preview.events.rows()) == ([(64, 36, 20, 20)], [bytes([127] * 32)] * 24)


def test_photo_source_keeps_one_person(face, tmp_path):
    (tmp_path / "face.jpg").write_bytes(face)
    with create_local_hub(str(tmp_path / "face.jpg")) as hub, connect_to_hub(hub, lossless=True) as client:
        assert {item.person for item in collect_messages(client, "reading", t=0.3) if item.type == "reading"} == {1}


def test_missing_file_raises_and_frees_port(tmp_path):
    with create_local_hub() as hub:
        pass
    with pytest.raises(InputError, match=r"nothing\.mp4"):
        create_local_hub(str(tmp_path / "nothing.mp4"), port=hub.port)
    with create_local_hub(port=hub.port) as again:
        assert connect_to_hub(again).receive(30).type == "hello"


def test_gap_in_file_is_reported_as_stall(tmp_path):
    options = ["-t", 3.6, "-vf", "setpts='PTS+gte(T,0.5)*2.5/TB'", "-fps_mode", "vfr", "-preset", "ultrafast"]
    with create_local_hub(str(run_ffmpeg("-i", CLIP, *options, tmp_path / "gap.mkv"))) as hub:
        messages = list(connect_to_hub(hub, types=["tick", "status", "person.entered"]))
    assert [message.person for message in messages if message.type == "person.entered"] == [1, 2]
    assert "stalled" in [message.health for message in messages if message.type == "status"]
    assert any(1 < message.t < 2.9 for message in messages if message.type == "tick")


EMBEDDED = """
import sys, time, hci

class Slow:  # is freed while Python shuts down, which is when the stream resumes
    def __del__(self, sleep=time.sleep):
        sleep(1)

with hci.Hub(sys.argv[1], port=0, token="x" * 40) as hub, hci.connect(hub.url, hub.token) as client:
    next(message for message in client if message.type == "reading")
    print(flush=True)
    next(message for message in client if message.type == "status" and message.health == "stalled")
slow = Slow()
print(flush=True)
"""


def test_program_exits_cleanly_when_stalled_stream_resumes_during_shutdown(camera):
    command = [sys.executable, "-c", EMBEDDED, camera.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as program:
        program.stdout.readline()
        camera.state = "stalled"
        program.stdout.readline()
        time.sleep(0.5)
        camera.state = "on"
        assert [line for line in program.stderr if not line.startswith(b"the source is ")] == []
        assert program.wait(30) == 0

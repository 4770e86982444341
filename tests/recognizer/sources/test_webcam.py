"""Webcams, with fakes for OpenCV's capture and for macOS."""

import threading
from types import SimpleNamespace

import cv2
import pytest

from hci.cli import diagnostics
from recognizer.errors import InputError
from recognizer.sources import SourceLost, capture_thread, list_cameras, open_source, webcam
from tests.hubs import wait_until
from tests.media import make_gradient_image


class FakeCapture:
    """A `cv2.VideoCapture` whose `read` is the given function."""

    def __init__(self, read, opened=True):
        self.read, self.opened = read, opened

    def isOpened(self):
        return self.opened

    def get(self, _):
        return 30.0

    def set(self, *_):
        pass

    def release(self):
        self.opened = False


def read_working_frame():
    threading.Event().wait(0.01)
    return True, make_gradient_image()


@pytest.fixture
def patch_platform(monkeypatch):
    def patch_platform(platform, capture):
        monkeypatch.setattr(webcam, "sys", SimpleNamespace(platform=platform))
        monkeypatch.setattr(cv2, "VideoCapture", capture)

    monkeypatch.setattr(webcam, "DIALOG_POLL_S", 0.001)
    return patch_platform


def test_webcam_warm_up_is_awaited_and_unplugging_raises_source_lost(patch_platform, monkeypatch):
    monkeypatch.setattr(webcam, "UNPLUGGED_TIMEOUT_S", 0.05)
    reads = iter([*[(False, None)] * 10, read_working_frame()])
    patch_platform("linux", lambda *_: FakeCapture(lambda: next(reads, (False, None))))
    with open_source("0") as source:
        assert (source.name, source.fps, source.read(0).image.shape) == ("camera 0", 30, (64, 96, 3))
        with pytest.raises(SourceLost, match="stopped sending"):
            source.read(30)


@pytest.mark.parametrize("read", ["fails", "blocks"])
def test_webcam_without_frames_error_gives_raspberry_pi_command(patch_platform, monkeypatch, read):
    monkeypatch.setattr(capture_thread, "TIMEOUT_S", 0.1)
    reported = threading.Event()
    device = FakeCapture(lambda: (read == "blocks" and not reported.wait(60), None))
    patch_platform("linux", lambda *_: device)
    with pytest.raises(InputError, match=r"gave no frame within 0\.1 s.*rpicam-vid.*--source udp://127"):
        open_source("0")
    reported.set()
    wait_until(lambda: not device.opened)


def test_doctor_gives_raspberry_pi_command(patch_platform, monkeypatch):
    monkeypatch.setattr(capture_thread, "TIMEOUT_S", 0.1)
    patch_platform("linux", lambda index, _: FakeCapture(lambda: (False, None), opened=index == 0))
    (finding,) = diagnostics._check_webcams()
    assert "rpicam-vid" in str(finding)


class FakeMac:
    """A Mac with one camera. The first open shows the dialog, which gets `answer` after 20 polls."""

    def __init__(self, patch_platform, monkeypatch, answer, reports_permission=True):
        self.permission, self.open_count, self._poll_count = "undecided", 0, 0
        self._answer, self._reports_permission = answer, reports_permission
        patch_platform("darwin", self._open_capture)
        monkeypatch.setattr(webcam, "get_camera_permission", self._get_permission)

    def _get_permission(self):
        self._poll_count += bool(self.open_count)
        self.permission = self._answer if self._poll_count > 20 else self.permission
        return self.permission if self._reports_permission else "unknown"

    def _open_capture(self, index, _):
        self.open_count += 1
        return FakeCapture(read_working_frame, opened=self.permission == "granted" and index == 0)


@pytest.mark.parametrize(("reports_permission", "open_count"), [(True, 2), (False, 22)])
def test_macos_open_waits_for_permission_dialog(patch_platform, monkeypatch, caplog, reports_permission, open_count):
    mac = FakeMac(patch_platform, monkeypatch, "granted", reports_permission)
    with open_source("0") as source:
        assert source.read(0)
    assert mac.open_count == open_count
    assert caplog.messages == ["camera 0: waiting for you to allow the camera in macOS's dialog"]


def test_macos_denied_permission_names_setting_and_does_not_wait_again(patch_platform, monkeypatch, caplog):
    FakeMac(patch_platform, monkeypatch, "refused")
    for _ in range(2):
        with pytest.raises(InputError, match="Privacy & Security > Camera"):
            open_source("0")
    assert len(caplog.messages) == 1


def test_macos_unanswered_dialog_times_out(patch_platform, monkeypatch):
    monkeypatch.setattr(webcam, "DIALOG_TIMEOUT_S", 0.05)
    FakeMac(patch_platform, monkeypatch, "undecided")
    with pytest.raises(InputError, match="nobody answered"):
        open_source("0")


def test_macos_camera_listing_stops_at_first_missing_index(patch_platform, monkeypatch):
    mac = FakeMac(patch_platform, monkeypatch, "granted")
    assert [line.partition(",")[0] for line in list_cameras()] == ["0: 96×64"]
    assert mac.open_count == 3

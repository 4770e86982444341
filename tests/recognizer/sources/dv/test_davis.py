"""No camera is attached, so a fake checks each call against the signature that the installed library declares."""

import re
from datetime import timedelta
from types import SimpleNamespace

import dv_processing as dv
import numpy as np
import pytest

from recognizer.errors import InputError
from recognizer.sources import Frame, open_source
from recognizer.sources.dv import list_event_cameras
from recognizer.sources.dv.readers import open_camera
from recognizer.sources.dv.synchronization import synchronize_live
from recognizer.sources.dv.worker_process import WorkerConfig

library = SimpleNamespace(**vars(dv.io.camera))


def assert_signature_matches(function, *arguments):
    """Fail unless an overload takes arguments of exactly these types, leaving out only those with defaults."""
    argument_types = [kind if isinstance(kind, str) else type(kind).__name__ for kind in arguments]
    for signature in re.findall(rf"{function.__name__}\((.*)\) ->", function.__doc__):
        expected = [p for p in signature.split(", ") if p and not p.startswith("self:") and " = " not in p]
        if [re.split(r"[. ]", parameter)[-1] for parameter in expected] == argument_types:
            return
    pytest.fail(f"{function.__name__} does not take {argument_types}: {function.__doc__}")


class DeviceDescriptor:
    def __init__(self, serial, model):
        self._fields = {"serialNumber": serial, "cameraModel": getattr(library.CameraModel, model)}

    def __getattr__(self, name):
        assert hasattr(library.USBDevice.DeviceDescriptor, name)
        return self._fields[name]


class FakeCamera:
    def __init__(self, real, **return_values):
        self._real, self._return_values, self.calls = real, return_values, {}

    @property
    def __class__(self):
        return self._real

    def __getattr__(self, name):
        def call_method(*arguments):
            assert_signature_matches(getattr(self._real, name), *arguments)
            self.calls[name] = arguments
            return_value = self._return_values.get(name)
            return return_value.pop(0) if isinstance(return_value, list) else return_value

        return call_method


@pytest.fixture
def attach_cameras(monkeypatch):
    def attach_cameras(cameras):
        def open_device(descriptor):
            assert_signature_matches(library.open, descriptor)
            if isinstance(camera := cameras[descriptor.serialNumber, descriptor.cameraModel.name], Exception):
                raise camera
            return camera

        assert_signature_matches(library.discover)
        monkeypatch.setattr(dv.io.camera, "discover", lambda: [DeviceDescriptor(*key) for key in cameras])
        monkeypatch.setattr(dv.io.camera, "open", open_device)

    return attach_cameras


def make_davis(**return_values):
    size = (346, 260)
    return FakeCamera(
        library.DAVIS, isFrameStreamAvailable=True, getFrameResolution=size, getEventResolution=size, **return_values
    )


def make_dvxplorer():
    return FakeCamera(library.DVXplorer, isFrameStreamAvailable=False, getCameraName="DVXplorer_DXB1")


def test_fake_camera_rejects_calls_that_library_rejects():
    with pytest.raises(pytest.fail.Exception):
        make_davis().setFrameInterval(33333)
    with pytest.raises(AttributeError):
        make_davis().setDavisFrameInterval(33333)


def test_davis_is_configured_and_read_until_unplugged(attach_cameras):
    store = dv.EventStore()
    for k in range(4):
        store.push_back(1_010_000 + k, 5 + k % 2, 7, True)
    dv_frames = [dv.Frame(t, np.zeros((260, 346), np.uint8)) for t in (1_000_000, 1_040_000)]
    camera = make_davis(
        isRunning=[True, False],
        getNextFrame=[dv_frames[0], None, dv_frames[1], None],
        getNextEventBatch=[None, dv.EventStore(), store, None],
    )
    attach_cameras({("DXB1", "DVXPLORER"): make_dvxplorer(), ("391", "DAVIS"): camera})
    frames = []
    with pytest.raises(InputError, match="disconnected"):
        for message in synchronize_live(open_camera(WorkerConfig("camera", "davis", "")), timeout=60):
            frames += [(message.t, len(message.events))] if isinstance(message, Frame) else []
    assert frames == [(0, 0), (0.04, 3)]
    assert camera.calls["setFramesRunning"] == camera.calls["setEventsRunning"] == (True,)
    assert camera.calls["setFrameInterval"][0].microseconds == 33333


def test_exposure_stays_at_limit_in_dim_light(attach_cameras):
    def make_frame(milliseconds, gray_level):
        dv_frame = dv.Frame(0, np.full((260, 346), gray_level, np.uint8))
        dv_frame.exposure = timedelta(milliseconds=milliseconds)
        return dv_frame

    exposures = [(8, 120), (35, 120), (50, 200), (20, 60), (20, 180), (12, 120)]
    attach_cameras(
        {("391", "DAVIS"): (camera := make_davis(getNextFrame=[make_frame(*exposure) for exposure in exposures]))}
    )
    streams, automatic = open_camera(WorkerConfig("camera", "davis", "")), []
    for _ in exposures:
        streams.read_frame()
        automatic += camera.calls["setAutoExposure"]
    assert automatic == [True, False, False, False, True, True]
    assert camera.calls["setExposureDuration"] == (timedelta(milliseconds=20),)


@pytest.mark.parametrize("serial", ["00000392", "DAVIS346_00000392"])
def test_serial_number_selects_camera(attach_cameras, serial):
    first, second = make_davis(), make_davis()
    attach_cameras({("00000391", "DAVIS"): first, ("00000392", "DAVIS"): second})
    open_camera(WorkerConfig("camera", "davis", serial))
    assert (bool(first.calls), bool(second.calls)) == (False, True)
    assert list_event_cameras() == ["davis:00000391, DAVIS", "davis:00000392, DAVIS"]


@pytest.mark.parametrize(
    ("serial", "cause"),
    [("7", "no such camera; plugged in: 391, DXB1"), ("391", "close DV"), ("DXB1", "no intensity frames.*DVXplorer")],
)
def test_unusable_camera_error_names_cause(attach_cameras, serial, cause):
    attach_cameras({("391", "DAVIS"): RuntimeError("LIBUSB_ERROR_BUSY"), ("DXB1", "DVXPLORER"): make_dvxplorer()})
    with pytest.raises(InputError, match=cause):
        open_camera(WorkerConfig("camera", "davis", serial))


def test_real_library_without_camera_raises_error():
    if list_event_cameras():
        pytest.skip("an event camera is plugged in")
    with pytest.raises(InputError, match=r"^davis: no event camera found"):
        open_source("davis")

"""Webcams, through OpenCV."""

import ctypes
import logging
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import cv2

from recognizer.arrays import Image
from recognizer.errors import InputError
from recognizer.sources import capture_thread
from recognizer.sources.base import validate_fps
from recognizer.sources.capture_thread import ImageStream, ThreadedCamera

CAPTURE_SIZE = (640, 480)
"""Nearly every webcam sends this size uncompressed at 30 frames a second, so there is nothing to decode."""
MAX_CAMERA_COUNT = 10
UNPLUGGED_TIMEOUT_S = 1.0
"""A webcam that has delivered frames is considered unplugged after its reads fail for this long."""
DIALOG_TIMEOUT_S, DIALOG_POLL_S = 120.0, 0.5
RASPBERRY_PI_HINT = (
    "for a Raspberry Pi camera module, run `rpicam-vid -t 0 -n --inline --intra 30 -o udp://127.0.0.1:8554` "
    "and give --source udp://127.0.0.1:8554"
)


class NoFrameError(InputError):
    """A webcam opened but delivered no frame."""


def open_webcam(spec: str) -> ThreadedCamera:
    """Open a webcam by index or Linux device path, and wait for its first frame. Raises `InputError`.

    On macOS this also waits for the user to answer the permission dialog.
    """
    name = f"camera {spec}" if spec.isdigit() else spec
    capture = _open_after_permission(spec, name) if sys.platform == "darwin" else _open_capture(spec)
    if not capture.isOpened():
        raise InputError(f"{name}: {describe_webcam_failure(spec)}")
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, CAPTURE_SIZE[0])
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, CAPTURE_SIZE[1])
    webcam = ThreadedCamera(name, validate_fps(capture.get(cv2.CAP_PROP_FPS)), _read_images(capture))
    if not webcam.wait_for_frame(capture_thread.TIMEOUT_S):  # the read itself can block for longer
        webcam.close()
        hint = "close other programs that use it" + (f"; {RASPBERRY_PI_HINT}" if sys.platform == "linux" else "")
        raise NoFrameError(f"{name}: it opens, but gave no frame within {capture_thread.TIMEOUT_S:g} s: {hint}")
    return webcam


def describe_webcams(report_warning: Callable[[str], object]) -> list[str]:
    """Return a line for each webcam that delivers a frame. `report_warning` is called for one that only opens."""
    descriptions = []
    for index in range(MAX_CAMERA_COUNT):
        try:
            with open_webcam(str(index)) as webcam:
                frame = webcam.read(0)
        except NoFrameError as error:
            report_warning(str(error))
            continue
        except InputError:
            if sys.platform == "linux":  # only Linux has gaps in its camera indices
                continue
            break
        if frame:
            name_path = Path(f"/sys/class/video4linux/video{index}/name")
            model = f", {name_path.read_text(errors='replace').strip()}" if name_path.exists() else ""
            descriptions.append(f"{index}: {frame.image.shape[1]}×{frame.image.shape[0]}{model}")
    return descriptions


def describe_webcam_failure(spec: str) -> str:
    """Return the likely cause and fix for a webcam that does not open."""
    if sys.platform == "darwin" and (permission := get_camera_permission()) in ("undecided", "refused"):
        if permission == "undecided":
            return "nobody answered macOS's request for the camera: run this again at the Mac itself, and choose Allow"
        return "macOS refuses the camera: allow your terminal under System Settings > Privacy & Security > Camera"
    if sys.platform != "linux":
        return "no camera found: plug one in, close other programs that use it, and allow camera access"
    device = Path(f"/dev/video{int(spec)}" if spec.isdigit() else spec)
    if not device.exists():
        return "no camera found: plug one in, or give a video file as the source"
    if not os.access(device, os.R_OK | os.W_OK):
        return f"no permission to use {device}: add this user to the video group"
    return "cannot be opened: another program may be using it; `hci doctor` lists the cameras that work"


def _open_capture(spec: str) -> cv2.VideoCapture:
    if "OPENCV_LOG_LEVEL" not in os.environ:
        cv2.utils.logging.setLogLevel(0)
    backend = cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY
    return cv2.VideoCapture(int(spec), backend) if spec.isdigit() else cv2.VideoCapture(spec, backend)


def _open_after_permission(spec: str, name: str) -> cv2.VideoCapture:
    """Retry until the permission dialog is answered: OpenCV triggers the dialog, then fails without waiting."""
    permission, capture = get_camera_permission(), _open_capture(spec)
    pending_states, deadline = ("undecided", "unknown"), time.monotonic() + DIALOG_TIMEOUT_S
    if permission in pending_states and not capture.isOpened():
        logging.getLogger("recognizer").warning("%s: waiting for you to allow the camera in macOS's dialog", name)
    while permission in pending_states and not capture.isOpened() and time.monotonic() < deadline:
        time.sleep(DIALOG_POLL_S)
        if (permission := get_camera_permission()) != "undecided":
            capture = _open_capture(spec)
    return capture


def _read_image(capture: cv2.VideoCapture) -> Image | None:
    try:
        succeeded, image = capture.read()
    except cv2.error:
        return None
    return image if succeeded else None


def _read_images(capture: cv2.VideoCapture) -> ImageStream:
    deadline = time.monotonic() + capture_thread.TIMEOUT_S
    try:
        while (image := _read_image(capture)) is not None or time.monotonic() < deadline:
            if image is None:
                time.sleep(0.01)  # retry after a damaged frame, or while the camera warms up
            else:
                deadline = time.monotonic() + UNPLUGGED_TIMEOUT_S
            yield image
    finally:
        capture.release()


type Permission = Literal["undecided", "refused", "granted", "unknown"]
_PERMISSION_BY_STATUS: dict[int, Permission] = {0: "undecided", 1: "refused", 2: "refused", 3: "granted"}
"""AVAuthorizationStatus values. 1 means restricted by the machine's administrator."""


def get_camera_permission() -> Permission:
    """Return `[AVCaptureDevice authorizationStatusForMediaType: AVMediaTypeVideo]`. This shows no dialog."""
    try:
        objc = ctypes.CDLL("/usr/lib/libobjc.A.dylib")
        framework = ctypes.CDLL("/System/Library/Frameworks/AVFoundation.framework/AVFoundation")
    except OSError:
        return "unknown"
    pointer, lookup_type = ctypes.c_void_p, ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)
    device = lookup_type(("objc_getClass", objc))(b"AVCaptureDevice")
    selector = lookup_type(("sel_registerName", objc))(b"authorizationStatusForMediaType:")
    send = ctypes.CFUNCTYPE(ctypes.c_long, pointer, pointer, pointer)(("objc_msgSend", objc))
    return _PERMISSION_BY_STATUS.get(send(device, selector, pointer.in_dll(framework, "AVMediaTypeVideo")), "unknown")

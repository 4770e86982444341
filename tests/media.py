"""Generated images and videos, and a loopback network camera."""

import shutil
import subprocess
import threading
from base64 import b64encode
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest


def make_gradient_image(width=96, height=64):
    """Return a smooth BGR image that differs from each of its rotations and reflections."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([x * 255 / width, y * 255 / height, 255 - (x + y) * 200 / (width + height)]).astype(np.uint8)


def mean_difference(first, second):
    """Return the mean absolute difference of two images of the same shape."""
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


def run_ffmpeg(*arguments):
    """Run FFmpeg and return its last argument, the output; skips the test where FFmpeg is absent."""
    if not shutil.which("ffmpeg"):
        pytest.skip("needs ffmpeg")
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-y", *map(str, arguments)], check=True, capture_output=True)
    return arguments[-1]


@contextmanager
def serve_http(handle_request):
    """Yield the host and port of a loopback HTTP server that calls `handle_request(request)` for each GET."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError):
                handle_request(self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class NetworkCamera:
    """An MJPEG stream of `make_image(n)` at `url`. Clear `streaming` to stall it; set `disconnected` to disconnect."""

    def __init__(self, make_image, fps, credentials):
        self.url = None
        self.sent = 0
        self.streaming = threading.Event()
        self.streaming.set()
        self.disconnected = threading.Event()
        self._make_image, self._fps, self._credentials = make_image, fps, credentials

    def handle_request(self, request):
        if (
            self._credentials
            and request.headers["Authorization"] != f"Basic {b64encode(self._credentials.encode()).decode()}"
        ):
            request.send_response(401)
            request.send_header("WWW-Authenticate", 'Basic realm="camera"')
            request.end_headers()
            return
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        while not self.disconnected.wait(1 / self._fps):
            if self.streaming.is_set():
                jpeg = cv2.imencode(".jpg", self._make_image(self.sent))[1].tobytes()
                header = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                request.wfile.write(header + jpeg + b"\r\n")
                self.sent += 1


@contextmanager
def serve_network_camera(make_image=lambda _: make_gradient_image(), fps=50, credentials=None):
    """Yield a running `NetworkCamera`, which requires `credentials` (`user:password`) if given."""
    camera = NetworkCamera(make_image, fps, credentials)
    with serve_http(camera.handle_request) as address:
        camera.url = f"http://{f'{credentials}@' if credentials else ''}{address}/video"
        try:
            yield camera
        finally:
            camera.disconnected.set()

"""Pushed frames: valid, invalid, too many, and with irregular timestamps."""

import io
import json
import math
import struct
from functools import cache

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import hci
from hci import auth, protocol
from recognizer.errors import InputError
from recognizer.sources.jpeg_frame import PushedFrame
from tests.faces import get_clip_frame
from tests.hubs import connect_to_hub, connect_to_session, create_local_hub, stream_image, wait_for_message


@cache
def get_jpeg(name="happy", *options):
    return cv2.imencode(".jpg", cv2.resize(get_clip_frame(name), (320, 240), interpolation=cv2.INTER_AREA), options)[
        1
    ].tobytes()


def encode_frame(t, image=None):
    return struct.pack(">d", t) + (get_jpeg() if image is None else image)


def forge_jpeg_size(width, height):
    offset = get_jpeg().index(b"\xff\xc0") + 5
    return get_jpeg()[:offset] + struct.pack(">HH", height, width) + get_jpeg()[offset + 4 :]


def receive_message(socket, message_type, **fields):
    while True:
        message = json.loads(socket.recv(60))
        if (fields | {"type": message_type}).items() <= message.items():
            return message


@pytest.fixture(scope="module")
def hub(create_push_hub):
    get_jpeg()
    with create_push_hub() as hub:
        yield hub


@pytest.fixture
def socket(hub):
    with connect(f"{hub.url}?token={auth.derive_app_token(hub.token)}", compression=None) as socket:
        yield socket


def map_timestamps(socket, *timestamps):
    received = []
    for t in timestamps:
        socket.send(encode_frame(t))
        received.append(receive_message(socket, "reading")["t"])
    return received


def test_session_time_follows_client_timestamps(socket):
    first, *others = map_timestamps(socket, 1.8e9, 1.8e9 + 0.9, 1.8e9 + 1.8)
    assert first < 60
    assert [t - first for t in others] == pytest.approx([0.9, 1.8], abs=1e-4)


def test_restarted_repeated_or_leaping_timestamps_keep_time_monotonic(socket):
    received = map_timestamps(socket, 500, 500.1, 0, 0.1, 0.1, 1e308, -1e308, 7)
    assert received == sorted(received) and received[-1] < 60


def test_exif_orientation_is_applied(socket):
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    Image.open(io.BytesIO(get_jpeg())).rotate(90, expand=True).save(file, "JPEG", exif=exif)
    socket.send(encode_frame(0, file.getvalue()))
    assert receive_message(socket, "reading")["emotion"] == "happy"


INVALID_FRAMES = {
    "nan": (lambda: encode_frame(math.nan), "finite number"),
    "infinite": (lambda: encode_frame(math.inf), "finite number"),
    "empty": (lambda: b"", "and then a JPEG"),
    "no time": (get_jpeg, "and then a JPEG"),
    "png": (lambda: encode_frame(0, cv2.imencode(".png", np.zeros((9, 9), np.uint8))[1].tobytes()), "and then a JPEG"),
    "cut": (lambda: encode_frame(0, get_jpeg()[:3000]), "cut short"),
    "no tables": (lambda: encode_frame(0, get_jpeg().replace(b"\xff\xdb", b"\xff\xe5")), "damaged"),
    "no pixels": (lambda: encode_frame(0, forge_jpeg_size(0, 0)), "damaged"),
    "huge": (lambda: encode_frame(0, forge_jpeg_size(30000, 30000)), "30000×30000 is past the limit"),
    "padded": (lambda: encode_frame(0, b"\xff\xd8" + b"\xff" * 400_000 + get_jpeg()[2:]), "damaged"),
    "scans": (lambda: encode_frame(0, get_jpeg()[:-2] + b"\xff\xda" * 99 + b"\xff\xd9"), "scans"),
}


@pytest.mark.parametrize("case", INVALID_FRAMES)
def test_invalid_frame_gets_error_and_next_frame_is_read(socket, case, capfd):
    data, expected_text = INVALID_FRAMES[case]
    socket.send(data())
    error = receive_message(socket, "error")
    assert error["code"] == "malformed" and expected_text in error["message"]
    socket.send(encode_frame(1, get_jpeg("happy", cv2.IMWRITE_JPEG_PROGRESSIVE, 1)))
    assert receive_message(socket, "reading")["emotion"] == "happy"
    assert capfd.readouterr().err == ""


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=4))
def test_corrupt_jpeg_header_is_refused_or_decodes_within_pixel_limit(changes):
    data = bytearray(encode_frame(0))
    for offset, byte in changes:
        data[offset] = byte
    try:
        image = PushedFrame.parse_message(bytes(data)).decode()
    except InputError:
        assert changes
    else:
        assert image.shape[0] * image.shape[1] <= 1920 * 1080


@pytest.mark.parametrize("data", [bytes(protocol.MAX_FRAME_BYTES + 1), " " * (protocol.MAX_MESSAGE_BYTES + 1)], ids=len)
def test_oversized_message_closes_connection(socket, data):
    with pytest.raises(ConnectionClosed) as closed:
        socket.send(data)
        receive_message(socket, "never")
    assert closed.value.rcvd.code == 1009


def test_frame_burst_keeps_newest_and_counts_drops(socket):
    for n in range(300):
        socket.send(encode_frame(n / 1000, get_jpeg("nobody")))
    socket.send(encode_frame(1))
    assert receive_message(socket, "reading")["emotion"] == "happy"
    assert 100 < receive_message(socket, "status")["dropped"] <= 300


def test_frame_flood_is_closed_without_affecting_other_session(hub, socket):
    with stream_image(connect_to_session(hub, "calm"), get_clip_frame("sad")) as other:
        wait_for_message(other, "reading")
        with pytest.raises(ConnectionClosed) as closed:
            for n in range(100_000):
                socket.send(encode_frame(n / 1000))
        assert closed.value.rcvd.code == 1008
        assert wait_for_message(other, "reading").person == 1


def test_silent_client_stalls_and_ticks_continue(socket):
    socket.send(json.dumps({"type": "subscribe", "types": ["tick", "status", "person.left"]}))
    socket.send(encode_frame(0))
    left = receive_message(socket, "person.left")
    assert "stopped sending" in receive_message(socket, "status", health="stalled")["detail"]
    assert receive_message(socket, "tick")["t"] >= left["t"] > 0


def test_send_frame_downscales_and_returns_boxes_in_caller_pixels(hub):
    large = cv2.resize(get_clip_frame("happy"), (2560, 1920))
    boxes = []
    for image in (large, cv2.cvtColor(get_clip_frame("happy"), cv2.COLOR_BGR2GRAY)):
        with connect_to_hub(hub) as client:
            client.send_frame(image)
            boxes.append(wait_for_message(client, "reading", emotion="happy").box)
    assert np.array(boxes[0]) / 4 == pytest.approx(boxes[1], abs=8)


def test_send_frame_burst_sends_newest_and_few_others(hub):
    empty_room = get_clip_frame("nobody")
    with connect_to_hub(hub) as client:
        for _ in range(200):
            client.send_frame(empty_room)
        client.send_frame(get_clip_frame("happy"))
        wait_for_message(client, "person.entered")
        assert wait_for_message(client, "status").dropped < 10


def test_send_frame_with_invalid_image_or_non_push_hub_raises(hub):
    with connect_to_hub(hub) as client, pytest.raises(InputError, match="uint8"):
        client.send_frame(None)
    with create_local_hub() as scripted:
        with connect_to_hub(scripted) as client, pytest.raises(hci.HubError, match="--source push"):
            client.send_frame(get_clip_frame("happy"))
        with connect(f"{scripted.url}?token={scripted.token}") as socket:
            socket.send(encode_frame(0))
            assert "--source push" in receive_message(socket, "error", code="unavailable")["message"]

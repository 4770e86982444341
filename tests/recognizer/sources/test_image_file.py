import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from recognizer.errors import InputError
from recognizer.sources import open_source
from tests.media import make_gradient_image, mean_difference

BGR_IMAGE = make_gradient_image()
GRAY_IMAGE = cv2.cvtColor(BGR_IMAGE, cv2.COLOR_BGR2GRAY)
PILLOW_IMAGE = Image.fromarray(BGR_IMAGE[..., ::-1])


def read_image(path):
    with open_source(str(path)) as source:
        (frame,) = source
        assert (frame.t, source.duration, source.live, source.name) == (0, 0, False, str(path))
    return frame.image


@pytest.mark.parametrize(
    ("name", "mode", "tolerance"),
    [
        ("a.png", "RGB", 0),
        ("a.png", "RGBA", 0),
        ("a.png", "P", 6),
        ("a.gif", "RGB", 6),
        ("a.bmp", "RGB", 0),
        ("a.ppm", "RGB", 0),
        ("a.tif", "CMYK", 0),
        ("a.jpg", "CMYK", 2),
        ("A.JPEG", "RGB", 2),
        ("a.webp", "RGBA", 3),
        ("a.avif", "RGB", 3),
        ("été 100% 写真.PNG", "RGB", 0),
    ],
)
def test_color_format_gives_same_pixels(tmp_path, capfd, name, mode, tolerance):
    PILLOW_IMAGE.convert(mode, palette=Image.Palette.ADAPTIVE).save(tmp_path / name)
    assert mean_difference(read_image(tmp_path / name), BGR_IMAGE) <= tolerance
    assert capfd.readouterr().err == ""


def test_large_photo_is_copied_exactly(tmp_path):
    image = np.random.default_rng(0).integers(0, 256, (333, 1001, 3), dtype=np.uint8)
    cv2.imwrite(str(tmp_path / "a.bmp"), image)
    assert np.array_equal(read_image(tmp_path / "a.bmp"), image)


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("8.png", GRAY_IMAGE),
        ("16.png", GRAY_IMAGE.astype(np.uint16) * 257),
        ("16.tif", GRAY_IMAGE.astype(np.uint16) * 257),
        ("16.pgm", GRAY_IMAGE.astype(np.uint16) * 257),
        ("12.png", np.rint(GRAY_IMAGE * (4095 / 255)).astype(np.uint16)),
        ("float.tif", GRAY_IMAGE / np.float32(255)),
    ],
)
def test_grayscale_depth_gives_same_pixels(tmp_path, name, pixels):
    cv2.imwrite(str(tmp_path / name), pixels)
    assert np.array_equal(read_image(tmp_path / name), GRAY_IMAGE)


def test_16_bit_color_gives_same_pixels(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), BGR_IMAGE.astype(np.uint16) * 257)
    assert np.array_equal(read_image(tmp_path / "a.png"), BGR_IMAGE)


def test_transparent_pixels_become_white(tmp_path):
    alpha = np.full(GRAY_IMAGE.shape, 255, np.uint8)
    alpha[:, :40] = 0
    Image.fromarray(np.dstack([GRAY_IMAGE, alpha])).save(tmp_path / "a.png")
    image = read_image(tmp_path / "a.png")
    assert (image[:, :40] == 255).all()
    assert np.array_equal(image[:, 40:, 1], GRAY_IMAGE[:, 40:])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, "FLIP_LEFT_RIGHT"), (3, "ROTATE_180"), (5, "TRANSPOSE"), (6, "ROTATE_90"), (8, "ROTATE_270")],
)
def test_exif_orientation_is_applied(tmp_path, suffix, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    PILLOW_IMAGE.transpose(Image.Transpose[stored]).save(tmp_path / f"a{suffix}", exif=exif)
    assert mean_difference(read_image(tmp_path / f"a{suffix}"), BGR_IMAGE) < 3


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize("exif", [b"Exif\0\0garbage!", b"Exif\0\0II*\0\xff\xff\xff\x7f"])
def test_invalid_exif_is_ignored(tmp_path, capfd, suffix, exif):
    PILLOW_IMAGE.save(tmp_path / f"a{suffix}", exif=exif)
    assert mean_difference(read_image(tmp_path / f"a{suffix}"), BGR_IMAGE) < 3
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["IMG_1.HEIC", "renamed.jpg"])
def test_tiled_and_rotated_heic_gives_whole_upright_image(tmp_path, capfd, name):
    """Like a phone's photo, `gradient.heic` is stored sideways as a grid of tiles."""
    path = Path(__file__).with_name("gradient.heic").copy(tmp_path / name)
    assert mean_difference(read_image(path), make_gradient_image(192, 128)) < 3
    assert capfd.readouterr().err == ""


def test_mpo_with_depth_map_is_one_photo(tmp_path):
    PILLOW_IMAGE.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[PILLOW_IMAGE.resize((8, 8))])
    assert mean_difference(read_image(tmp_path / "a.jpg"), BGR_IMAGE) < 2


@pytest.mark.parametrize("name", ["no_extension", "wrong.png", "wrong.heic"])
def test_format_is_detected_from_content(tmp_path, name):
    PILLOW_IMAGE.save(tmp_path / name, "JPEG")
    assert mean_difference(read_image(tmp_path / name), BGR_IMAGE) < 2


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.png"])
def test_animation_uses_its_frame_delays(tmp_path, name):
    first, *rest = (Image.new("RGB", (16, 16), (level,) * 3) for level in (0, 100, 200))
    first.save(tmp_path / name, save_all=True, append_images=rest, duration=[50, 300, 50], lossless=True)
    with open_source(str(tmp_path / name)) as source:
        assert [(frame.t, frame.image.mean()) for frame in source] == [(0, 0), (0.05, 100), (0.35, 200)]
        assert (source.fps, source.warnings) == (20, [])


def test_truncated_animation_yields_remaining_frames_and_warns(tmp_path):
    first, *rest = map(Image.fromarray, np.random.default_rng(0).integers(0, 256, (10, 64, 64), dtype=np.uint8))
    path = tmp_path / "a.gif"
    first.save(path, save_all=True, append_images=rest, duration=100)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 55 // 100])
    with open_source(str(path)) as source:
        assert len(list(source)) == 5
        assert source.warnings == ["the animation is cut short: it ends at 0.5 s"]


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.bmp"])
def test_truncated_photo_is_rejected(tmp_path, capfd, name):
    path = tmp_path / name
    PILLOW_IMAGE.save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=f"{name}: cannot be decoded"):
        read_image(path)
    assert capfd.readouterr().err == ""


def test_damaged_tiff_is_rejected_and_prints_nothing(tmp_path, capfd):
    path = tmp_path / "a.tif"
    PILLOW_IMAGE.save(path, compression="tiff_lzw")
    path.write_bytes(path.read_bytes()[:600] + b"\xff" * 300 + path.read_bytes()[900:])
    with pytest.raises(InputError, match="damaged"):
        read_image(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_image_over_pixel_limit_is_rejected_from_header(tmp_path, side):
    path = tmp_path / "a.png"
    PILLOW_IMAGE.save(path)
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(InputError, match="160 megapixels"):
        read_image(path)


@settings(derandomize=True, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck))
@given(
    name=st.sampled_from(["a.jpg", "a.png", "a.gif", "a.webp"]),
    damage=st.lists(st.tuples(st.integers(0, 300), st.integers(0, 255)), min_size=1, max_size=4),
)
def test_damaged_photo_gives_pixels_or_one_line_error(tmp_path, capfd, name, damage):
    path = tmp_path / name
    PILLOW_IMAGE.save(path)
    data = bytearray(path.read_bytes())
    for offset, value in damage:
        data[offset % len(data)] = value
    path.write_bytes(data)
    try:
        with open_source(str(path)) as source:
            assert {frame.image.dtype for frame in source} == {np.dtype(np.uint8)}
    except InputError as error:
        assert str(error).startswith(str(path)) and "\n" not in str(error)
    assert capfd.readouterr().err == ""

import os
import subprocess
import sys

import cv2
import pytest

from recognizer.errors import InputError
from recognizer.sources import open_source
from tests.media import make_gradient_image, run_ffmpeg

HEIC_HEADER = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(100)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("gone.mp4", None, "no such file"),
        ("empty.mp4", b"", "the file is empty"),
        ("empty.aedat4", b"", "the file is empty"),
        ("page.mp4", b"<html>Not found</html>", "cannot be decoded"),
        ("page.jpg", b"<html>Not found</html>", "cannot be decoded"),
        ("notes.txt", b"FFmpeg can play a text file as a film.\n" * 500, "cannot be decoded"),
        ("IMG_1.HEIC", HEIC_HEADER, "cannot be decoded: the image is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file_raises_one_line_error_and_prints_nothing(tmp_path, capfd, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError) as caught:
        open_source(str(tmp_path / name))
    assert str(caught.value).startswith(f"{tmp_path / name}: {cause}")
    assert capfd.readouterr() == ("", "")


def test_directory_is_rejected(tmp_path):
    with pytest.raises(InputError, match="is a directory"):
        open_source(str(tmp_path))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe_is_rejected_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "a.mp4")
    with pytest.raises(InputError, match="pipe or device"):
        open_source(str(tmp_path / "a.mp4"))


def test_photo_over_size_limit_is_rejected_unread(tmp_path):
    with (tmp_path / "a.webp").open("wb") as file:
        file.truncate(1_000_000_001)
    with pytest.raises(InputError, match="limit of 1 GB"):
        open_source(str(tmp_path / "a.webp"))


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_non_utf_8_name_opens_and_is_escaped(tmp_path):
    path = run_ffmpeg("-f", "lavfi", "-i", "testsrc=s=32x32:d=0.2", tmp_path / os.fsdecode(b"caf\xe9.mp4"))
    with open_source(str(path)) as source:
        assert len(list(source)) == 5
        assert source.name.endswith(r"caf\xe9.mp4")


def test_opening_video_imports_no_image_or_event_library(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), make_gradient_image())
    path = run_ffmpeg("-i", tmp_path / "a.png", tmp_path / "a.mp4")
    code = "import sys; from recognizer.sources import open_source; open_source(sys.argv[1]); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code, path], text=True).split())
    assert loaded & {"cv2", "PIL", "dv_processing", "onnxruntime"} == {"cv2"}

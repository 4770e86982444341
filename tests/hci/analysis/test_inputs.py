from pathlib import Path

import pytest

from hci.analysis.inputs import expand_input_path, map_output_paths
from recognizer.errors import InputError


def create_files(directory, *names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def test_directory_expands_to_media_in_natural_order_and_reports_skipped_files(tmp_path):
    media = ["Day 1/a.MP4", "img2.JPG", "img10.jpg", "rec.aedat4"]
    hidden = [".DS_Store", "._img2.JPG", ".git/a.png", "__MACOSX/a.jpg"]
    create_files(tmp_path, *media, *hidden, "Thumbs.db", "notes.txt", "img2.JPG.annotated.jpg")
    warnings = []
    assert expand_input_path(str(tmp_path), warnings.append) == [str(tmp_path / name) for name in media]
    assert warnings == [f"skipped {tmp_path / 'Thumbs.db'} and 2 more: not a photo, video or recording to analyze"]


def test_directory_without_media_raises_error(tmp_path):
    create_files(tmp_path, "notes.txt")
    with pytest.raises(InputError, match="holds no photos"):
        expand_input_path(str(tmp_path), pytest.fail)


@pytest.mark.parametrize("spec", ["rtsp://me:secret@camera.test/a", "script:happy 3"])
def test_live_source_error_suggests_serve_command(spec):
    with pytest.raises(InputError, match="hci serve") as caught:
        expand_input_path(spec, pytest.fail)
    assert "secret" not in str(caught.value)


def test_inputs_with_same_name_get_distinct_output_paths():
    names = map_output_paths(Path("out"), ["study/one/a.mp4", "study/one/../two/a.mp4"])
    assert list(names.values()) == [Path("out/one/a.mp4"), Path("out/two/a.mp4")]

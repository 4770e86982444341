"""`hci evaluate` with the shipped weights, and the examples of docs/training.md."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from hci.cli import build_app
from hci.cli.commands.evaluate import evaluate
from recognizer.errors import InputError
from recognizer.models.onnx_model import WEIGHTS_DIRECTORY
from tests.datasets import (
    load_emotion_images,
    save_image,
    write_ck_plus,
    write_clip,
    write_fer,
    write_image_directories,
    write_raf_db,
    write_ravdess,
)

ROOT = Path(__file__).parents[4]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_evaluate(capsys):
    def run(path, **options):
        evaluate([path], as_json=True, **options)
        return json.loads(capsys.readouterr().out)

    return run


def test_report_and_plot_need_no_torch(tmp_path):
    code = "import sys; sys.modules['torch'] = sys.modules['matplotlib'] = None; from hci.cli import main; main()"
    command = [sys.executable, "-c", code, "evaluate", write_fer(tmp_path / "fer"), "--mask", "--plot", "matrix.png"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"^happy +2 +100.0% +100.0% +100.0%$", printed, re.MULTILINE)
    assert all(words in printed for words in ("Calibration error", "CPU per face", "Faces detected", "PrivateTest"))
    assert len(np.unique(Image.open("matrix.png"))) > 10


def test_ck_plus_and_raf_db_are_scored_by_their_label_files(tmp_path, run_evaluate):
    write_raf_db(tmp_path / "raf/basic", train=4)
    results = [run_evaluate(tmp_path / "raf"), run_evaluate(write_ck_plus(tmp_path / "ck", people=1))]
    assert [(r["dataset"], r["split"], r["count"]) for r in results] == [("raf-db", "test", 4), ("ck+", "all", 8)]
    assert all(result["accuracy"] >= 0.75 for result in results)


def test_photos_and_clips_use_recognizer_and_missing_face_counts_as_error(tmp_path, run_evaluate):
    save_image(tmp_path / "mine/happy/photo.jpg", load_emotion_images()["happy"])
    save_image(tmp_path / "mine/happy/wall.png", np.full((300, 400), 90, np.uint8))
    write_clip(tmp_path / "mine/neutral/clip.mp4", "neutral")
    (tmp_path / "mine/neutral/broken.jpg").write_text("not a picture")
    result = run_evaluate(tmp_path / "mine", mask=True, lighting=True)
    assert (result["split"], result["count"], result["crops"], result["accuracy"]) == ("all", 3, 0, 2 / 3)
    assert result["confusion"][3][-1] == 1
    assert "left out neutral/broken.jpg: cannot be decoded" in result["notes"]
    assert (result["called_masked"], result["masked"]["called_masked"]) == (0, 1)
    assert list(result["lighting"]) == ["normal", "overexposed", "low", "HDR"]
    assert result["lighting"]["normal"]["accuracy"] == 2 / 3


def test_custom_model_is_scored_on_held_out_split(tmp_path, run_evaluate):
    directories = write_image_directories(tmp_path / "faces")
    custom = run_evaluate(directories, model=str(WEIGHTS_DIRECTORY / "face.onnx"))
    assert custom["split"] == "test" and 0 < custom["count"] < 24 == run_evaluate(directories)["count"]
    assert run_evaluate(directories, split="test")["confusion"] == custom["confusion"]
    assert run_evaluate(directories, model="seen")["crops"] == 0


def test_scoring_training_data_adds_note(tmp_path, run_evaluate):
    fer = write_fer(tmp_path / "fer")
    assert run_evaluate(fer)["notes"] == []
    assert "learned from" in run_evaluate(fer, split="train")["notes"][0]
    assert "learned from" not in " ".join(run_evaluate(write_ravdess(tmp_path / "one", actors=[1]))["notes"])
    custom = run_evaluate(
        write_image_directories(tmp_path / "faces"), model=str(WEIGHTS_DIRECTORY / "face.onnx"), split="all"
    )
    assert "has learned from" in custom["notes"][-1]


def test_validation_directory_is_scored_when_test_directory_is_absent(tmp_path, run_evaluate):
    write_image_directories(tmp_path / "faces/train")
    assert run_evaluate(tmp_path / "faces")["count"] == 24
    write_clip(tmp_path / "faces/val/happy/clip.mp4", "happy")
    result = run_evaluate(tmp_path / "faces")
    assert (result["split"], result["count"]) == ("validation", 1)


def test_see_dataset_is_scored_by_its_protocol(tmp_path, run_evaluate):
    from tests.see import write_see

    see = write_see(tmp_path / "SEE")
    assert run_evaluate(see)["protocol"].keys() >= {"WAR", "UAR", "low WAR"}
    with pytest.raises(InputError, match="shows eyes alone"):
        run_evaluate(see, model="face")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": [Path("missing")]}, "no dataset at"),
        ({"model": "runs/face.pt"}, "is a checkpoint"),
        ({"model": "fase"}, "no model at"),
        ({"plot": Path("matrix.pdf")}, "must end in .png"),
        ({"plot": Path("faces/happy/person0/1.png")}, "also an input"),
        ({"data": [Path("faces/happy/person0")]}, "no dataset in"),
    ],
)
def test_invalid_argument_raises_input_error(options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        evaluate(**{"data": [write_image_directories(tmp_path / "faces", people=1)]} | options)


@pytest.mark.timeout(600)
def test_documented_examples_run(tmp_path):
    """Training is cut to one step."""
    import torch

    torch.set_num_threads(1)
    write_image_directories(
        tmp_path / "photos", image=lambda emotion, person: np.roll(load_emotion_images()[emotion], person, 1)
    )
    write_fer(tmp_path / "fer2013")
    write_ravdess(tmp_path / "RAVDESS")
    shutil.copytree(ROOT / "checkpoints", "checkpoints")
    page = (ROOT / "docs/training.md").read_text(encoding="utf-8")
    lines = re.findall(r"^hci (.*)", "".join(re.findall(r"^```sh\n(.*?)^```", page, re.DOTALL | re.M)), re.M)
    assert len(lines) > 5
    for words in map(shlex.split, lines):
        brief = ["--steps", "1", "--batch", "16"] * (words[0] == "train")
        result = CliRunner().invoke(build_app(words[0]), words + brief, catch_exceptions=False)
        assert result.exit_code == 0, result.output


def test_plot_replaces_existing_file_only_with_overwrite(tmp_path):
    data, photo = (
        [write_fer(tmp_path / "fer")],
        save_image(tmp_path / "photo.png", np.full((640, 700, 3), 255, np.uint8)),
    )
    before = photo.read_bytes()
    with pytest.raises(InputError, match="--overwrite"):
        evaluate(data, plot=photo)
    assert photo.read_bytes() == before
    evaluate(data, plot=photo, overwrite=True)
    plain = photo.read_bytes()
    evaluate(data, plot=photo, mask=True, overwrite=True)
    assert len({before, plain, photo.read_bytes()}) == 3

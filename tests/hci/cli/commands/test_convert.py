import json
import runpy
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
import torch

from hci.cli.commands.convert import convert
from recognizer.errors import InputError
from recognizer.models.onnx_model import OnnxModel
from recognizer.seen.model import SeenModel
from recognizer.training import checkpoints
from recognizer.training.config import build_network
from tests.see import TINY, write_published, write_see


@pytest.fixture
def ours(tmp_path):
    checkpoints.save(tmp_path / "seen.pt", "seen", build_network("seen", TINY))
    return tmp_path / "seen.pt"


def edit_checkpoint(path, change):
    contents = torch.load(path)
    change(contents)
    torch.save(contents, path)


def test_published_checkpoint_reproduces_reference_scores(shared, tmp_path):
    reference = runpy.run_path(shared / "seen/reference.py")
    checkpoint = write_published(tmp_path / "save_180.pth", reference["weights"](1))
    subprocess.run([sys.executable, "-m", "hci", "convert", checkpoint, tmp_path / "seen.onnx"], check=True)
    model = SeenModel(tmp_path / "seen.onnx")
    scores = np.array([model.scores(*window) for window in reference["windows"](1)])
    errors = abs(scores - json.loads((shared / "seen/expected.json").read_text())).max(1)
    assert (errors < 0.001).sum() >= 20 and errors.max() < 0.05


def test_convert_accepts_custom_setting_and_data_parallel_prefix(tmp_path):
    convert(write_published(tmp_path / "save.pth", prefix="module."), tmp_path / "seen.onnx", setting="e7-s1")
    model = SeenModel(tmp_path / "seen.onnx")
    assert (model.size, model.steps, model.skip) == (90, 7, 1)
    assert model.scores(np.zeros((2, 90, 90), np.uint8), np.zeros((7, 90, 90), np.uint8)).sum() == pytest.approx(1)


def test_int8_keeps_the_temperature_and_can_be_calibrated_on_data(ours, tmp_path):
    edit_checkpoint(ours, lambda contents: contents.update(temperature=1.5))
    convert(ours, blind := tmp_path / "blind.onnx", "int8")
    convert(ours, fitted := tmp_path / "fitted.onnx", "int8", data=[write_see(tmp_path / "SEE")])
    assert OnnxModel(fitted).metadata.items() >= {"temperature": 1.5, "precision": "int8"}.items()
    assert blind.read_bytes() != fitted.read_bytes()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "no checkpoint at"),
        (lambda path: path.write_text("hello"), "not a checkpoint"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: edit_checkpoint(path, lambda c: c.update(more=Fraction(1, 2))), "more than weights"),
        (lambda path: edit_checkpoint(path, lambda c: c.update(version=99)), "later release"),
        (lambda path: edit_checkpoint(path, lambda c: c["state_dict"].pop("fc2.bias")), "fc2.bias is missing"),
        (lambda path: edit_checkpoint(path, lambda c: c["state_dict"]["fc2.bias"].fill_(torch.nan)), "NaN or infinite"),
        (lambda path: torch.save({"state_dict": {"layer.weight": torch.ones(1)}}, path), "does not fit the paper"),
    ],
)
def test_invalid_checkpoint_raises_and_keeps_existing_model(ours, damage, message):
    damage(ours)
    (out := ours.with_suffix(".onnx")).write_text("earlier")
    with pytest.raises(InputError, match=message):
        convert(ours, out, overwrite=True)
    assert out.read_text() == "earlier"
    assert set(out.parent.iterdir()) <= {ours, out}


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("seen.pt", {}, "does not end in .onnx"),
        ("nowhere/seen.onnx", {}, "there is no directory"),
        ("seen.onnx", {"setting": "4,3"}, "as in E4-S3"),
        ("seen.onnx", {"setting": "E0-S3"}, "from 1 to 32"),
        ("seen.onnx", {"data": ["SEE"]}, "add --precision int8"),
    ],
)
def test_invalid_options_raise_input_error(ours, out, options, message):
    with pytest.raises(InputError, match=message):
        convert(ours, ours.parent / out, **options)


def test_existing_model_is_replaced_only_with_overwrite(ours, tmp_path):
    (out := tmp_path / "seen.onnx").write_text("earlier")
    with pytest.raises(InputError, match="--overwrite"):
        convert(ours, out)
    assert out.read_text() == "earlier"
    convert(ours, out, overwrite=True)
    assert SeenModel(out).steps

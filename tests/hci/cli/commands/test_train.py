"""`hci train` on a small set in SEE's layout."""

import json
import re
import subprocess
import sys
import time

import pytest
import torch

from hci.cli.commands.convert import convert
from hci.cli.commands.train import train
from recognizer.errors import InputError
from recognizer.seen.model import SeenModel
from recognizer.training import checkpoints
from recognizer.training.checkpoints import load_network
from recognizer.training.config import build_network, get_training_config
from recognizer.training.datasets.see import evaluate_see
from recognizer.training.tasks.base import TrainingData
from tests.see import TINY, write_published, write_see

SHAPE = json.dumps(TINY)
ENDLESS = """
import pathlib, sys
from hci.cli.commands.train import train
from recognizer.training import trainer
trainer.SAVE_INTERVAL_S = 0
train("seen", [pathlib.Path(sys.argv[1])], shape=sys.argv[2], steps=10**6)
"""


@pytest.fixture(scope="module")
def see(tmp_path_factory):
    return write_see(tmp_path_factory.mktemp("data") / "SEE")


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    torch.set_num_threads(1)


@pytest.mark.parametrize(("preset", "rate"), [("paper", 0.3), ("seen", None)])  # SGD has few steps on so small a set
def test_training_learns_custom_setting_and_int8_keeps_accuracy(preset, rate, see, tmp_path, capsys):
    train(preset, [see], rate=rate, shape=json.dumps(TINY | {"steps": 7, "skip": 1}))
    printed = capsys.readouterr()
    assert json.loads(printed.out) == {"steps": 158}  # 180 epochs of 28 sequences, in batches of 32
    assert printed.err.count("loss") <= 11
    convert(tmp_path / f"runs/{preset}.pt", tmp_path / "int8.onnx", "int8")
    for path in (f"runs/{preset}.onnx", "int8.onnx"):
        model = SeenModel(path)
        assert (model.steps, model.skip) == (7, 1)
        assert evaluate_see(see, model)["UAR"] > 0.6


def test_paper_preset_uses_published_optimizer_and_schedule(see):
    config, network = get_training_config("paper", [see]), build_network("paper", {})
    assert sum(weight.numel() for weight in network.parameters()) == 6_078_655
    optimizer = config.create_optimizer(network)
    assert isinstance(optimizer, torch.optim.SGD) and config.batch_size == 32
    assert [(group["momentum"], group["weight_decay"]) for group in optimizer.param_groups] == [(0.9, 0.001)]
    rates = [config.get_learning_rate(0, epoch / 180) for epoch in (0, 0.9, 1.1, 179.5)]
    assert rates == pytest.approx([0.015, 0.015, 0.015 * 0.94, 0.015 * 0.94**179])
    assert get_training_config("paper", [see], fine_tuning=True).learning_rate == pytest.approx(0.003)


def test_epoch_samples_each_sequence_once(see):
    network, shown = build_network("paper", TINY), []
    network.register_forward_pre_hook(lambda _, inputs: shown.append(inputs[1]))
    task = get_training_config("paper", [see]).task(network, TrainingData([see]))
    for _ in range(2):
        task.compute_loss(14)
    bars = (torch.cat(shown) - 127).abs().mean((1, 3))
    heights = (bars**2 @ (torch.arange(24) + 0.5) / (bars**2).sum(1) * 7 / 24).long()
    assert heights.bincount().tolist() == [4] * 7


def test_published_checkpoint_fine_tunes_only_with_paper_preset(see, tmp_path):
    published = write_published(tmp_path / "save.pth", prefix="module.")
    with pytest.raises(InputError, match="with `hci train paper`"):
        train("seen", [see], start=published)
    train("paper", [see], start=published, steps=1, batch=2, shape='{"steps": 2}')
    before, after = (load_network(path).network for path in (published, tmp_path / "runs/paper.pt"))
    assert 0 < (after.fc2.bias - before.fc2.bias).abs().max() < 0.01
    assert SeenModel("runs/paper.onnx").steps == 2


def test_killed_run_resumes_and_finished_run_is_not_overwritten(see, tmp_path, capsys):
    command = [sys.executable, "-c", ENDLESS, see, SHAPE]
    checkpoint = tmp_path / "runs/seen.pt"
    with subprocess.Popen(command) as process:
        try:
            while not checkpoint.exists() or checkpoints.read(checkpoint)["unfinished"]["step"] < 5:
                assert process.poll() is None
                time.sleep(0.05)
        finally:
            process.kill()
    reached = checkpoints.read(checkpoint)["unfinished"]["step"]

    with pytest.raises(InputError, match="unfinished run with another preset"):
        train("paper", [see], name="seen", shape=SHAPE)
    with pytest.raises(InputError, match="unfinished run with another --shape"):
        train("seen", [see])
    train("seen", [see], shape=SHAPE, steps=reached + 3)
    assert re.findall(r"step (\d+)", capsys.readouterr().err)[0] == str(reached + 1)

    finished = {path: path.read_bytes() for path in checkpoint.parent.iterdir()}
    assert {path.name for path in finished} == {"seen.pt", "seen.onnx"}
    with pytest.raises(InputError, match="is a finished run"):
        train("seen", [see], start=checkpoint)
    checkpoint.unlink()
    with pytest.raises(InputError, match="is there already"):
        train("seen", [see])
    assert (model := checkpoint.with_suffix(".onnx")).read_bytes() == finished[model]


def test_diverged_run_raises_and_writes_nothing(see, tmp_path):
    with pytest.raises(InputError, match="diverged"):
        train("paper", [see], shape=SHAPE, rate=1e30, steps=20)
    assert not list(tmp_path.glob("runs/*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "sean"}, "unknown preset"),
        ({"preset": "face"}, "for the presets paper and seen"),
        ({"shape": "{steps: 7}"}, "not a JSON object"),
        ({"shape": '{"step": 7}'}, "has no 'step'"),
        ({"shape": '{"steps": "7"}'}, "an integer from 1 to 32"),
        ({"shape": '{"plan": [16, 2]}'}, r"rows of \[channels, stride\]"),
        ({"shape": '{"copy": "no"}'}, "a value like false"),
        ({"start": "missing.pt"}, "no checkpoint at"),
        ({"start": "tiny.pt", "shape": '{"hidden": 8}'}, "does not fit the seen preset with this shape"),
        ({"teacher": "tiny.pt"}, "cannot teach"),
        ({"data": ["missing"]}, "no dataset at"),
        ({"data": ["."]}, "no dataset in"),
    ],
)
def test_invalid_argument_raises_one_line_error_and_writes_nothing(options, message, see, tmp_path):
    checkpoints.save(tmp_path / "tiny.pt", "seen", build_network("seen", TINY))
    given = {"preset": "seen", "data": [see]} | options
    paths = {"start": tmp_path / given["start"]} if "start" in given else {}
    paths |= {"teacher": [tmp_path / given["teacher"]]} if "teacher" in given else {}
    with pytest.raises(InputError, match=message) as error:
        train(**given | paths | {"data": [tmp_path / path for path in given["data"]]})
    assert "\n" not in str(error.value)
    assert not list(tmp_path.glob("runs/*"))

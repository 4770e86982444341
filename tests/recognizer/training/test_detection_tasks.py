import pytest
import torch

from recognizer.training.checkpoints import load_network
from recognizer.training.config import PRESETS, build_network
from recognizer.training.tasks.base import TrainingData
from tests.faces import CLIP

CHECKPOINTS = CLIP.parents[2] / "checkpoints"


@pytest.mark.parametrize("preset", ["proposal", "look", "closeup"])
def test_bundled_detector_checkpoints_halve_untrained_loss(shared, preset):
    trained = load_network(CHECKPOINTS / f"{preset}.pt").network
    task = PRESETS[preset].training.task(trained, TrainingData([shared / "data/scenes.zip", shared / "data/london"]))
    losses = []
    for task.network in (trained, build_network(preset, {}).eval()):
        torch.manual_seed(0)
        losses.append(task.compute_loss(64).item())
    assert losses[0] < losses[1] / 2

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

from recognizer import InputError
from recognizer.training.checkpoints import load_network, transfer_weights
from recognizer.training.config import build_network
from recognizer.training.networks.layers import normalize_contrast
from recognizer.training.networks.seen import SPIKE_THRESHOLD

FACE = Path(__file__).resolve().parents[3] / "checkpoints" / "face.pt"


@torch.no_grad()
def test_transferred_seen_spikes_where_face_cnn_is_active():
    torch.manual_seed(0)
    face = load_network(FACE).network
    eyes = F.interpolate(torch.rand(8, 2, 6, 6) * 255, 48, mode="bicubic")
    spikes = transfer_weights(face, build_network("seen", {})).eval().run_spatial_branch(eyes)[0] > SPIKE_THRESHOLD
    whole = F.avg_pool2d(normalize_contrast(eyes[:, 1:]), 2)  # SEEN has no channel of local contrast
    expected = face.body[:6](torch.cat([whole, 0 * whole], 1)).flatten(1) > SPIKE_THRESHOLD
    assert (spikes & expected).sum() > 0.75 * (spikes | expected).sum()


def test_transfer_rejects_different_layer_specs():
    with pytest.raises(InputError, match="widths and strides"):
        transfer_weights(load_network(FACE).network, build_network("seen", {"stem": 8}))


def test_head_only_moves_the_last_layer_alone():
    network = build_network("seen", {}).train()
    network.freeze_all_but_head()
    before = {name: value.clone() for name, value in network.state_dict().items()}
    network(torch.rand(8, 2, 48, 48) * 255, torch.full((8, 4, 48, 48), 127.0)).square().sum().backward()
    torch.optim.SGD(network.parameters(), 0.1).step()
    moved = {name.split(".")[0] for name, value in network.state_dict().items() if not value.equal(before[name])}
    assert moved == {"fc2"}

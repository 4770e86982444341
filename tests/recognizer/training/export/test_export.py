"""Exported models beside the torch networks that they come from."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from recognizer.models.onnx_model import OnnxModel
from recognizer.training.config import PRESETS, build_network
from recognizer.training.export import export_model
from recognizer.training.export.quantization import synthesize_examples
from tests.see import TINY

SEEN_SHAPES = {
    "normalised": ("seen", {"plan": [[32, 2], [32, 1]]}),
    "linear": ("paper", TINY),
    "one step": ("seen", TINY | {"steps": 1}),
    "thirteen steps": ("seen", TINY | {"steps": 13, "skip": 0}),
    "weight copy": ("seen", TINY | {"copy": True}),
    "own kernels": ("seen", TINY | {"lean": False}),
    "no stride": ("seen", TINY | {"plan": [[8, 1], [16, 1]]}),
    "no events": ("seen", TINY | {"events": False}),
    "unread rows": ("paper", TINY | {"size": 90, "plan": [[16, 2], [16, 4]]}),
    "unread rows twice, odd size": ("seen", TINY | {"size": 97, "plan": [[16, 1], [16, 4], [32, 5]]}),
}


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def make_batch(examples):
    return [torch.tensor(np.concatenate(inputs)).float() for inputs in zip(*examples, strict=True)]


def build_active_network(preset, shape):
    """A random network whose neurons fire and whose norms and attention all matter, with some inputs."""
    torch.manual_seed(0)
    network = build_network(preset, shape)
    examples = synthesize_examples(network, PRESETS[preset].kind)[:24]
    with torch.no_grad():
        for name, weight in network.named_parameters():
            if weight.ndim > 1:
                weight.normal_(0, 1.2 / weight[0].numel() ** 0.5)
            elif "norm" in name or "mlp" in name:
                weight += 0.2 * torch.randn_like(weight)
        for layer in network.modules():
            layer.momentum = 1.0  # one batch settles the norms
        network(*make_batch(examples))
    return network.eval(), examples


def run_onnx(network, kind, examples, path, **options):
    export_model(network, kind, path, **options)
    model = OnnxModel(path, kind)
    with torch.no_grad():
        expected = network(*make_batch(examples)).numpy()
    if network.shape.get("movements"):
        model_outputs = [model.infer(*example) for example in examples]
        return np.vstack([np.hstack([output.logits, output.movements]) for output in model_outputs]), expected
    return np.concatenate([model.run(*example) for example in examples]), expected


def compute_error(got, expected):
    """As a share of how much the outputs differ between inputs."""
    return np.sqrt(((got - expected) ** 2).mean() / expected.var(0).mean())


def assert_same(got, expected):
    """Which rows of SEEN's outputs agree. No spike rounds off the float error in the movements."""
    return (abs(got - expected)[:, :7].max(1) < 1e-4) & (abs(got - expected).max(1) < 1e-3)


def make_inputs(operation, place, path, examples):
    """One input of each such operation in a SEEN model, for all examples."""
    model = onnx.load(path)
    names = [node.input[place] for node in model.graph.node if node.op_type == operation]
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in names)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    runs = [session.run(names, {"frames": frames, "events": events}) for frames, events in examples]
    return [np.array(values, float) for values in zip(*runs, strict=True)]


def get_spikes(path, examples):
    """What SEEN's head is given. A random head is chaotic, so its outputs say little about rounding."""
    return make_inputs("Flatten", 0, path, examples)[0]


@pytest.mark.parametrize("name", SEEN_SHAPES)
def test_folded_graph_matches_torch_and_int8_is_close(name, tmp_path):
    network, examples = build_active_network(*SEEN_SHAPES[name])
    got, expected = run_onnx(network, "seen", examples, tmp_path / "float.onnx")
    assert expected.std(0).mean() > 0.05
    assert assert_same(got, expected).sum() >= 20  # rounding flips an occasional spike
    export_model(network, "seen", tmp_path / "int8.onnx", precision="int8", examples=examples)
    exact, rounded = (get_spikes(tmp_path / file, examples) for file in ("float.onnx", "int8.onnx"))
    assert (exact != rounded).mean() < 0.3 * (exact != np.roll(exact, 1, 0)).mean()


def test_window_without_events_skips_temporal_branch(tmp_path):
    network, examples = build_active_network("seen", TINY)
    blank = [(frames, np.full_like(events, 127)) for frames, events in examples]
    got, expected = run_onnx(network, "seen", blank, tmp_path / "float.onnx")
    assert assert_same(got, expected).sum() >= 20
    with torch.no_grad():
        assert not assert_same(network(*make_batch(examples)).numpy(), expected).all()
        network.shape["events"] = False
        np.testing.assert_array_equal(network(*make_batch(examples)).numpy(), expected)


@pytest.mark.parametrize("preset", ["paper", "seen"])
def test_two_products_of_an_int8_seen_fit_16_bits_even_far_outside_its_calibration(preset, tmp_path):
    network, examples = build_active_network(preset, TINY | {"copy": True})
    export_model(network, "seen", path := tmp_path / "int8.onnx", precision="int8", examples=examples[:1])
    harsh = [[255 * (images > 110).astype(np.uint8) for images in example] for example in examples]
    given, kernels = (make_inputs("QLinearConv", place, path, harsh) for place in (0, 3))
    assert len(kernels) == 6
    assert all(2 * x.max() * abs(kernel).max() < 2**15 for x, kernel in zip(given, kernels, strict=True))


@pytest.mark.parametrize("preset", ["face", "bottleneck", "regions", "look", "proposal"])
def test_exported_cnn_accepts_dynamic_batch_or_size(preset, tmp_path):
    network, _ = build_active_network(preset, {})
    shape = (1, 1, 48, 112) if preset == "proposal" else (3, 1, 48, 48)
    images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    got, expected = run_onnx(network, PRESETS[preset].kind, [[images]], path := tmp_path / "model.onnx")
    np.testing.assert_allclose(got, expected, atol=1e-3)
    for directory in (Path(__file__).parents[4], sys.prefix):
        assert str(directory).encode() not in path.read_bytes()


@pytest.mark.parametrize("preset", ["closeup", "proposal"])
def test_int8_cnn_is_close_and_cannot_saturate(preset, tmp_path):
    network, examples = build_active_network(preset, {})
    path = tmp_path / "int8.onnx"
    assert compute_error(*run_onnx(network, preset, examples, path, precision="int8")) < 0.25
    weights = [onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(path).graph.initializer]
    assert 60 < max(abs(weight.astype(int)).max() for weight in weights if weight.dtype == np.int8) <= 64


def test_half_precision_weights_take_half_the_space_and_shared_kernels_count_once(tmp_path):
    network, examples = build_active_network(
        "paper", {"size": 48, "stem": 16, "plan": [[64, 2], [128, 2]], "hidden": 32}
    )
    export_model(network, "seen", exact := tmp_path / "exact.onnx")
    export_model(network.half().float(), "seen", half := tmp_path / "half.onnx")
    assert exact.stat().st_size < 1.05 * 4 * sum(weight.numel() for weight in network.parameters())
    assert half.stat().st_size < 0.55 * exact.stat().st_size
    assert (get_spikes(exact, examples) != get_spikes(half, examples)).mean() < 0.03


def test_metadata_holds_model_config_and_temperature(tmp_path):
    network, examples = build_active_network("seen", TINY)
    export_model(network, "seen", tmp_path / "seen.onnx", temperature=2.0)
    model = OnnxModel(tmp_path / "seen.onnx", "seen")
    assert model.metadata.items() >= TINY.items()
    np.testing.assert_allclose(2 * model.compute_logits(*examples[0]), model.run(*examples[0]))


def test_failed_write_leaves_no_file(tmp_path):
    (tmp_path / "taken.onnx").mkdir()
    with pytest.raises(OSError):
        export_model(build_network("seen", TINY), "seen", tmp_path / "taken.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["taken.onnx"]


@pytest.mark.parametrize(("preset", "shape", "layer"), [("face", {}, "head"), ("seen", TINY, "fc1_norm")])
def test_second_output_is_last_hidden_layer(tmp_path, preset, shape, layer):
    network, examples = build_active_network(preset, shape)
    export_model(network, preset, tmp_path / "model.onnx")
    model, hidden = OnnxModel(tmp_path / "model.onnx"), []
    network.get_submodule(layer).register_forward_hook(
        lambda _, inputs, output: hidden.append((inputs[0] if preset == "face" else output).mean(0).numpy())
    )
    with torch.no_grad():
        for example in examples:
            network(*make_batch([example]))
    features = np.concatenate([model.infer(*example).features for example in examples])
    assert features.shape[1] == model.signature.feature_count
    assert compute_error(features, np.array(hidden)) < 0.05

"""Static int8 for the convolutional networks."""

import copy
import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
import torch.nn.functional as F
from onnx import ModelProto
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static
from torch import Tensor, nn

from recognizer.arrays import Image
from recognizer.training.augmentation.geometric import sample_log_uniform, sample_uniform
from recognizer.training.augmentation.photometric import per_image, random_lighting, sample_smooth_noise
from recognizer.training.config import get_training_config
from recognizer.training.networks.layers import Network
from recognizer.training.tasks.base import TrainingData

type CalibrationExamples = Sequence[Sequence[Image]]
"""Each example holds a model's uint8 inputs, as `Model.run` takes them."""
EXAMPLE_COUNT, OPTIMIZED_EXAMPLE_COUNT = 128, 32


def _split_into_examples(*batches: Tensor) -> CalibrationExamples:
    return list(zip(*(batch.round().clamp(0, 255).byte().numpy()[:, None] for batch in batches), strict=True))


@torch.enable_grad()
def _match_batch_norm_statistics(network: Network, images: Tensor) -> Tensor:
    """Optimize `images` until each batch norm's input matches its running statistics.

    Noise alone does not activate the channels that respond to faces, so their ranges would be too narrow.
    """
    network, errors = copy.deepcopy(network).cpu().eval().requires_grad_(False), []

    def record_error(norm: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
        expected_variance = norm.get_buffer("running_var") + 1e-5
        shift, spread = (
            (mean - norm.get_buffer("running_mean")) ** 2 / expected_variance,
            ((variance + 1e-5) / expected_variance).log() ** 2,
        )
        errors.append((shift + spread).mean())

    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.register_forward_pre_hook(record_error)
    images = images.clone().requires_grad_()
    optimizer = torch.optim.Adam([images], 6.0, eps=1e-12)
    for _ in range(30):
        errors.clear()
        network(images.clamp(0, 255))
        (images.grad,) = torch.autograd.grad(torch.stack(errors).sum(), images)
        optimizer.step()
    return images.detach()


def synthesize_examples(network: Network, kind: str) -> CalibrationExamples:
    """Return noise images in varied lighting, and for SEEN event frames of varied density along their edges."""
    size = network.shape.get("size", 96)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        shading = sum(sample_smooth_noise(EXAMPLE_COUNT, size, cells) / cells**0.75 for cells in (2, 4, 8, 16, 32))
        patches = (sample_smooth_noise(EXAMPLE_COUNT, size, 8) * 3 - 4).sigmoid()
        images = random_lighting(
            120 + 80 * shading - per_image(sample_uniform(EXAMPLE_COUNT, 0, 120)) * patches, harsh_probability=0.2
        )
        if kind != "seen":
            return _split_into_examples(
                torch.cat(
                    [
                        _match_batch_norm_statistics(network, images[:OPTIMIZED_EXAMPLE_COUNT]),
                        images[OPTIMIZED_EXAMPLE_COUNT:],
                    ]
                )
            )
        before = F.pad(images[..., 1:, 1:], (0, 1, 0, 1), "replicate")
        change = (images - before).expand(-1, network.shape["steps"], -1, -1)
        fires = torch.rand(change.shape) < change.abs() * per_image(sample_log_uniform(EXAMPLE_COUNT, 0.001, 0.1))
        return _split_into_examples(torch.cat([before, images], 1), 127 + 128 * change.sign() * fires)


class _BatchCaptured(Exception):
    """Aborts a task's forward pass, and carries the network's inputs."""


def _capture_batch(_: object, batch: tuple[Tensor, ...]) -> None:
    raise _BatchCaptured(*batch)


def sample_training_examples(
    network: Network, kind: str, data: TrainingData, count: int = 2 * EXAMPLE_COUNT
) -> CalibrationExamples:
    """Return `count` of the network's training inputs for `data`."""
    task = get_training_config(kind, data.paths).task  # each kind has a preset of the same name
    try:
        with torch.random.fork_rng(devices=[]), network.register_forward_pre_hook(_capture_batch):
            torch.manual_seed(0)
            task(network, data).compute_loss(count)
    except _BatchCaptured as captured:
        return _split_into_examples(*captured.args)
    raise AssertionError("every task runs its network")


class _CalibrationReader:
    def __init__(self, name: str, examples: CalibrationExamples) -> None:
        self._feeds = ({name: images} for (images,) in examples)

    def get_next(self) -> dict[str, Image] | None:
        return next(self._feeds, None)


def quantize_model(model: ModelProto, examples: CalibrationExamples) -> ModelProto:
    """Weights get 7 bits, since CPUs without VNNI would saturate on 8.

    All up to the first layer stays float, being faster so. So do the last layer and every fully connected one:
    a byte is too coarse for the few large values there, and moved landmarks by a fifteenth of the face.
    """
    names = [node.name for node in model.graph.node]
    layers = [node.name for node in model.graph.node if node.op_type in ("Conv", "Gemm")]
    logging.disable(logging.WARNING)  # it advises preprocessing, which torch's exporter has done
    try:
        with tempfile.TemporaryDirectory() as directory:
            quantize_static(
                model,
                path := Path(directory, "int8.onnx"),
                _CalibrationReader(model.graph.input[0].name, examples),
                QuantFormat.QDQ,
                ["Conv", "Relu", "Add", "Resize"],
                per_channel=True,
                reduce_range=True,
                activation_type=QuantType.QUInt8,
                nodes_to_exclude=[*names[: names.index(layers[0]) + 1], layers[-1]],
            )
            return onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)

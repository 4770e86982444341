"""The classifier's network, loss and training loop."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from recognizer.analyzers.head_gestures import FEATURE_COUNT, HEAD_GESTURES, KERNEL_SIZES, SAMPLE_RATE_HZ, WINDOW_LENGTH
from recognizer.arrays import Floats
from recognizer.training.head_gestures import recordings, simulation
from recognizer.training.head_gestures.recordings import AngleSeries
from recognizer.training.head_gestures.simulation import GestureLabel, Observation

CHANNEL_COUNTS = FEATURE_COUNT, 24, 40, 48, len(HEAD_GESTURES) + 1
SAMPLE_TIMES = np.arange(simulation.DURATION_S * SAMPLE_RATE_HZ) / SAMPLE_RATE_HZ
OUTPUT_STRIDE = 2
"""The loss is computed on every second window, which halves the cost of training."""
OUTPUT_TIMES = SAMPLE_TIMES[::OUTPUT_STRIDE]
EXAMPLE_COUNT, STEP_COUNT, BATCH_SIZE, LEARNING_RATE = 36_000, 7000, 64, 6e-3
RECORDED_FRACTION = 0.25
"""The fraction of the examples that are augmented copies of recorded series."""
FALSE_POSITIVE_WEIGHT = 3.0
MAX_LATENCY_S, MAX_RELEASE_S = 0.4, 0.9
"""After the end of a gesture, how soon its logit must have been positive, and how soon it must be negative again."""


class GestureExample(NamedTuple):
    """`features` over `SAMPLE_TIMES`, and targets over `OUTPUT_TIMES`. Masks have a column for each gesture."""

    features: Floats
    negative_mask: Floats
    """Where every logit must be negative."""
    detection_mask: Floats
    """Where at least one must be positive."""
    sustain_mask: Floats
    """Where each should be positive, so that a long run is reported early and once."""
    durations: Floats
    """The seconds since the gesture's start, or 0 where there is no target."""


class HeadGestureNetwork(nn.Module):
    """`HeadGestureClassifier` for every window of a sequence at once: dilations replace the strides."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Linear(size * CHANNEL_COUNTS[index], CHANNEL_COUNTS[index + 1])
            for index, size in enumerate(KERNEL_SIZES)
        )

    def forward(self, features: Tensor) -> Tensor:
        """Map [batch, time, FEATURE_COUNT] to [batch, time / OUTPUT_STRIDE, 3], with zeros before the first sample."""
        padded = functional.pad(features, (0, 0, WINDOW_LENGTH - 1, 0))
        values: Tensor = self.layers[0](padded.unfold(1, KERNEL_SIZES[0], OUTPUT_STRIDE).transpose(2, 3).flatten(2))
        for index, size in enumerate(KERNEL_SIZES[1:], 1):
            values, dilation = values.relu(), math.prod(KERNEL_SIZES[:index]) // OUTPUT_STRIDE
            length = values.shape[1] - (size - 1) * dilation
            values = self.layers[index](torch.cat([values.narrow(1, tap * dilation, length) for tap in range(size)], 2))
        return values

    def save(self, path: Path) -> None:
        """Write the file that `HeadGestureClassifier` reads."""
        arrays = {}
        for index, layer in enumerate(self.layers):
            for name, parameter in layer.named_parameters():
                arrays[f"{name}{index}"] = np.ascontiguousarray(parameter.detach().numpy().T)
        np.savez(path, allow_pickle=False, **arrays)


def extract_features(observation: Observation) -> Floats:
    """Return [samples, FEATURE_COUNT]: the rows that `HeadGestureDetector` appends to its window."""
    times, angles, translation, talking = observation
    paths = np.stack([np.interp(SAMPLE_TIMES, times, path) for path in (angles, translation)], 1).view(np.float64)
    changes = np.diff(paths, axis=0, prepend=paths[:1])
    return np.column_stack([np.arcsinh(changes), np.interp(SAMPLE_TIMES, times, talking)]).astype(np.float32)


def _create_mask(name: str, start: float, end: float) -> Floats:
    is_inside = (start <= OUTPUT_TIMES) & (end >= OUTPUT_TIMES)
    return np.outer(is_inside, [name == gesture for gesture in HEAD_GESTURES]).astype(np.float32)


def create_simulated_example(random: Generator) -> GestureExample:
    observation, label = simulation.simulate_example(random)
    name, start, recognizable_at, end = label or GestureLabel("other", 0, 0, 0)
    allowed_mask = _create_mask(name, start + 0.2, end + MAX_RELEASE_S)
    detection_mask = _create_mask(name, start + 0.2, end + MAX_LATENCY_S) * (recognizable_at < OUTPUT_TIMES[-3])
    sustain_mask = _create_mask(name, recognizable_at + 0.1, end + 0.2)
    is_timed = _create_mask(name, start + 0.3, min(end + MAX_LATENCY_S, start + 2.5)).any(1)
    durations = (is_timed * (OUTPUT_TIMES - start)).astype(np.float32)
    return GestureExample(extract_features(observation), 1 - allowed_mask, detection_mask, sustain_mask, durations)


def create_recorded_example(series: AngleSeries, random: Generator) -> GestureExample:
    """Return `series` with a random speed, scale and mirroring, and with a translation that follows its angles."""
    times = np.arange(len(series.angles)) / (recordings.ROW_RATE_HZ * random.uniform(0.85, 1.2))
    if series.label == "other":
        times -= random.uniform(0, max(times[-1] - simulation.DURATION_S, 0))
    gain = complex(simulation.sample_sign(random) * random.uniform(0.8, 1.25), random.uniform(0.8, 1.25))
    angles = simulation.scale_axes(series.angles[:: simulation.sample_sign(random)], gain)
    angles += 0.4 * random.standard_normal(2 * len(times)).view(complex)
    translation = simulation.scale_axes(angles, simulation.sample_neck_gain(random))
    features = extract_features(Observation(times, angles, translation, np.zeros(len(times))))
    mask, zeros = _create_mask(series.label, 0.3, math.inf), np.zeros(len(OUTPUT_TIMES), np.float32)
    return GestureExample(features, 1 - mask, mask, 0 * mask, zeros)


def compute_loss(outputs: Tensor, targets: Sequence[Tensor]) -> Tensor:
    """Return a loss on each sequence's largest logits, since one positive logit is one reported gesture."""
    negative_mask, detection_mask, sustain_mask, durations = targets
    logits, predicted_durations = outputs[..., :-1], outputs[..., -1]

    def pool_logits(mask: Tensor) -> Tensor:
        return (logits - 100 * (1 - mask)).amax((1, 2))

    def average_errors(errors: Tensor, mask: Tensor) -> Tensor:
        return (errors * mask).flatten(1).sum(1) / mask.flatten(1).sum(1).clamp(min=1)

    false_positive = functional.softplus(pool_logits(negative_mask))
    false_negative = functional.softplus(-pool_logits(detection_mask)) * detection_mask.amax((1, 2))
    sustain = average_errors(functional.softplus(-logits), sustain_mask)
    duration = average_errors((predicted_durations - durations).abs(), durations > 0)
    return (FALSE_POSITIVE_WEIGHT * false_positive + false_negative + 0.5 * sustain + duration).mean()


def fit_network(series: Sequence[AngleSeries], seed: int, example_count: int, step_count: int) -> HeadGestureNetwork:
    random = np.random.default_rng(seed)
    examples = [
        create_recorded_example(series[int(random.integers(len(series)))], random)
        if series and random.random() < RECORDED_FRACTION
        else create_simulated_example(random)
        for _ in range(example_count)
    ]
    columns = [torch.from_numpy(np.stack(column)) for column in zip(*examples, strict=True)]
    torch.manual_seed(seed)
    network = HeadGestureNetwork()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.03)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, step_count, pct_start=0.1)
    for _ in range(step_count):
        indices = torch.randint(example_count, (BATCH_SIZE,))
        features, *targets = (column[indices] for column in columns)
        optimizer.zero_grad()
        compute_loss(network(features), targets).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        schedule.step()
    return network


def train_head_gestures(data_directory: Path, output_path: Path, seed: int = 0) -> None:
    """Train the classifier, and write its weights to `output_path`. It depends on none of the other networks."""
    series = recordings.read_angle_series(data_directory / recordings.FILE_NAME, "train")
    fit_network(series, seed, EXAMPLE_COUNT, STEP_COUNT).save(output_path)

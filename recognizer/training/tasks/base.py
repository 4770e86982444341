"""The interface between the training loop and a task, and the data that a task receives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from recognizer.models.onnx_model import DEFAULT_BUNDLE, ModelBundle
from recognizer.training.datasets.base import Sample, Split
from recognizer.training.datasets.discovery import read_samples
from recognizer.training.device_data import FaceTensors
from recognizer.training.networks.layers import Network


@dataclass(frozen=True)
class TrainingData:
    paths: Sequence[Path]
    refit: bool = False
    """Train on the validation clips too."""
    teachers: Sequence[Network] = ()
    teacher_outputs_path: Path | None = None
    """Stored `TeacherOutputs`, in place of `teachers`."""
    caption_logits_path: Path | None = None
    """Zero-shot labels from `write_caption_logits`."""
    landmark_bundle: ModelBundle | None = DEFAULT_BUNDLE
    """Detects the landmarks that a dataset does not store. With None, such faces have none."""
    cache_directory: Path | None = None
    """Holds the decoded faces between runs on the same data."""

    def load_training_faces(self) -> FaceTensors:
        def decode_faces() -> FaceTensors:
            clips = (
                (sample for sample in self._read_samples("validation") if len(sample.frames) > 1) if self.refit else ()
            )
            return FaceTensors.from_samples(chain(self._read_samples("train"), clips))

        faces = self._load_cached("train", decode_faces)
        assert faces is not None
        return faces

    def load_validation_faces(self) -> FaceTensors | None:
        def decode_faces() -> FaceTensors | None:
            samples = [
                sample for sample in self._read_samples("validation") if not (self.refit and len(sample.frames) > 1)
            ]
            return FaceTensors.from_samples(samples) if samples else None

        return self._load_cached("validation", decode_faces)

    def _read_samples(self, split: Split) -> Iterator[Sample]:
        return read_samples(self.paths, split, self.landmark_bundle)

    def _load_cached(self, split: Split, decode_faces: Callable[[], FaceTensors | None]) -> FaceTensors | None:
        if self.cache_directory is None:
            return decode_faces()
        if (path := self.cache_directory / f"{split}.pt").exists():
            return FaceTensors.load(path)
        if (faces := decode_faces()) is not None:
            self.cache_directory.mkdir(parents=True, exist_ok=True)
            faces.save(path)
        return faces


class Task(Protocol):
    def __init__(self, network: Network, data: TrainingData) -> None: ...

    def compute_loss(self, batch_size: int) -> Tensor:
        """Return the network's loss on a new batch."""

    def compute_validation_metrics(self) -> dict[str, float]:
        """Return metrics on data that the network is not trained on."""


class ReplayBuffer:
    """A pool of recent examples, each of which is sampled about `reuse_count` times.

    Augmenting a crop costs more than a small network's training step on it.
    """

    CAPACITY_BATCHES = 128

    def __init__(self, generate_batch: Callable[[int], tuple[Tensor, ...]], reuse_count: int) -> None:
        self._generate_batch, self._reuse_count = generate_batch, reuse_count
        self._pools: list[Tensor] = []
        self._step = self._generated_count = 0

    def sample_batch(self, batch_size: int) -> list[Tensor]:
        """Return `batch_size` examples. `batch_size` must be the same in every call."""
        if self._step % self._reuse_count == 0 or self._generated_count < self.CAPACITY_BATCHES // 4:
            batch = self._generate_batch(batch_size)
            self._pools = self._pools or [part.new_empty((self.CAPACITY_BATCHES, *part.shape)) for part in batch]
            for pool, part in zip(self._pools, batch, strict=True):
                pool[self._generated_count % self.CAPACITY_BATCHES] = part
            self._generated_count += 1
        self._step += 1
        rows = torch.randint(min(self._generated_count, self.CAPACITY_BATCHES) * batch_size, (batch_size,))
        return [pool.flatten(0, 1)[rows] for pool in self._pools]

"""SEEN on the SEE dataset, as published: in each epoch, one random window of every sequence."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recognizer.emotions import EMOTIONS
from recognizer.training.datasets.see import read_see, sample_windows
from recognizer.training.networks.layers import Network
from recognizer.training.tasks.base import TrainingData


class SeeTask:
    def __init__(self, network: Network, data: TrainingData) -> None:
        self.network, size = network, network.shape["size"]
        sequences = [sequence for path in data.paths for sequence in read_see(path, "training")]
        self.lengths = np.array([len(sequence.numbers) for sequence in sequences])
        self.first_rows = self.lengths.cumsum() - self.lengths
        images = np.empty((2, self.lengths.sum(), size, size), np.uint8)

        def load_sequence(i: int) -> None:
            sequence = sequences[i]
            for kind, directory in enumerate((sequence.frames, sequence.events)):
                for index in range(self.lengths[i]):
                    images[kind, self.first_rows[i] + index] = sequence.read_image(directory, index, size)

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(load_sequence, range(len(sequences))))
        self.frames, self.events = torch.as_tensor(images)
        self.labels = torch.tensor([EMOTIONS.index(sequence.label) for sequence in sequences])
        self._epoch_queue: list[int] = []

    def __len__(self) -> int:
        return len(self.lengths)

    def compute_loss(self, batch_size: int) -> Tensor:
        while len(self._epoch_queue) < batch_size:
            self._epoch_queue += torch.randperm(len(self)).tolist()
        rows, self._epoch_queue = self._epoch_queue[:batch_size], self._epoch_queue[batch_size:]
        shape, draws = self.network.shape, torch.rand(batch_size, device="cpu").numpy()
        frame_rows = torch.as_tensor(
            sample_windows(self.lengths[rows], draws, shape["steps"], shape["skip"]) + self.first_rows[rows, None]
        )
        logits = self.network(self.frames[frame_rows[:, [0, -1]]].float(), self.events[frame_rows].float())
        return F.cross_entropy(logits[:, : len(EMOTIONS)].float(), self.labels[rows])

    def compute_validation_metrics(self) -> dict[str, float]:
        """SEE has only a testing subset, which is for `hci evaluate`."""
        return {}

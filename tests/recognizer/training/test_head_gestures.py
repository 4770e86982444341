"""Training the classifier of nods and shakes."""

import numpy as np
import pytest
import torch

from recognizer.analyzers.head_gestures import DEGREES_PER_FACE_SIZE, HeadGestureClassifier, HeadGestureDetector
from recognizer.training.head_gestures import simulation, trainer
from recognizer.training.head_gestures.recordings import read_angle_series


@pytest.fixture
def series_path(tmp_path):
    lines = [
        f"{label}_{index},{label},{index},{row % 2},0"
        for label in ("nod", "other")
        for index in range(3)
        for row in range(9)
    ]
    path = tmp_path / "head_gestures.csv"
    path.write_text("\n".join(["series,label,yaw,pitch,roll", *lines]))
    return path


def test_last_third_of_each_label_is_test_split(series_path):
    def list_series(split):
        return [(label, angles[0].real) for label, angles in read_angle_series(series_path, split)]

    assert list_series("train") == [("nod", 0), ("nod", 1), ("other", 0), ("other", 1)]
    assert list_series("test") == [("nod", 2), ("other", 2)]


def test_weights_depend_only_on_seed(series_path):
    series = read_angle_series(series_path, "train")
    first, second, other = (trainer.fit_network(series, seed, 20, 3).layers[0].weight for seed in (0, 0, 1))
    assert torch.equal(first, second)
    assert not torch.equal(first, other)


@pytest.mark.parametrize("fps", [10, 15, 24])
def test_streaming_inference_matches_training_network(tmp_path, fps):
    outputs = []

    class RecordingClassifier(HeadGestureClassifier):
        def compute_outputs(self, window):
            outputs.append(super().compute_outputs(window))
            return outputs[-1]

    torch.manual_seed(0)
    network, random = trainer.HeadGestureNetwork(), np.random.default_rng(0)
    network.save(tmp_path / "weights.npz")
    times = np.arange(simulation.DURATION_S * fps + 1) / fps
    angles, translation = random.normal(0, 20, (2, 2 * len(times))).view(complex)
    displacements = np.diff(translation, prepend=0).conj() / DEGREES_PER_FACE_SIZE
    detector = HeadGestureDetector(RecordingClassifier(tmp_path / "weights.npz"))
    for arguments in zip(times, angles, displacements, strict=True):
        detector.update(*arguments, talking=0)

    features = trainer.extract_features(simulation.Observation(times, angles, translation, 0 * times))
    expected = network(torch.from_numpy(features)[None])[0].detach().numpy()
    # The detector skips the first sample, which has no motion.
    np.testing.assert_allclose(outputs[1 :: trainer.OUTPUT_STRIDE][: len(expected) - 1], expected[1:], atol=1e-4)

"""Stored teacher outputs, and the targets and losses that the emotion tasks derive from the data."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from recognizer import EMOTIONS, InputError
from recognizer.geometry import LANDMARK_TEMPLATE
from recognizer.models.output_layout import FACE_ATTRIBUTES
from recognizer.training import zero_shot
from recognizer.training.config import PRESETS, build_network
from recognizer.training.datasets.base import MOTION, Sample, encode_one_hot
from recognizer.training.device_data import FaceTensors
from recognizer.training.distillation import TeacherOutputs
from recognizer.training.tasks.base import TrainingData
from recognizer.training.tasks.targets import CLOSED_EYE_LABEL, build_targets

TINY_FACE = {"plan": [[8, 2], [8, 2], [8, 2]]}


def make_sample(name, label, closures=(0.1,), smile=0.0):
    """Return a photo, or with several eyelid `closures` a clip at 25 frames a second."""
    random, count = np.random.default_rng(list(name.encode())), len(closures)
    motion = np.zeros((count, len(MOTION)), np.float32)
    motion[:, MOTION.index("eyes_closed")], motion[:, MOTION.index("smile")] = closures, smile
    frames = [random.integers(0, 255, (8, 8), np.uint8).repeat(8, 0).repeat(8, 1) for _ in closures]
    landmarks = np.tile(LANDMARK_TEMPLATE * 44 + 32 + 32j, (count, 1))
    return Sample(
        name,
        "mine",
        frames,
        landmarks,
        encode_one_hot(label),
        label,
        False,
        motion,
        None,
        [index / 25 for index in range(count)],
    )


def make_faces(*names):
    return FaceTensors.from_samples(make_sample(name, "happy") for name in names)


def create_task(preset, faces, directory):
    faces.save(directory / "train.pt")
    faces.save(directory / "validation.pt")
    return PRESETS[preset].training.task(build_network(preset, TINY_FACE), TrainingData([], cache_directory=directory))


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


def test_stored_outputs_are_realigned_to_other_rows(tmp_path):
    faces, teacher = make_faces("a", "b", "c"), build_network("face", TINY_FACE)
    torch.nn.init.normal_(teacher.head.weight)
    outputs = TeacherOutputs.from_teachers([teacher], faces, torch.ones(3), 40)
    outputs.save(tmp_path / "outputs.npz", faces)
    loaded = TeacherOutputs.load(tmp_path / "outputs.npz", make_faces("c", "new", "a"))
    torch.testing.assert_close(loaded.logits[[2, 0]].softmax(1), outputs.logits[[0, 2]].softmax(1), atol=0.02, rtol=0)
    torch.testing.assert_close(loaded.attributes[[2, 0]], outputs.attributes[[0, 2]], atol=0.011, rtol=0)
    assert loaded.logits[1].isnan().all()
    assert 0 < len(loaded.blend_rows) == (outputs.blend_rows != 1).all(1).sum() and (loaded.blend_rows != 1).all()
    with pytest.raises(InputError, match="none of the training faces"):
        TeacherOutputs.load(tmp_path / "outputs.npz", make_faces("other"))


def test_blink_is_labeled_closed_but_equally_lowered_eyelids_are_not():
    blink, lowered = (
        make_sample("blink", "neutral", [0.1] * 10 + [0.6] * 2 + [0.1] * 10),
        make_sample("lowered", "neutral", [0.6] * 22),
    )
    faces = FaceTensors.from_samples([blink, lowered])
    targets = build_targets(faces, None, dict.fromkeys(zero_shot.CAPTIONS, torch.zeros(len(faces))))
    closures = targets.attributes[:, FACE_ATTRIBUTES.index("eyes_closed")]
    assert closures[10:12].tolist() == pytest.approx([CLOSED_EYE_LABEL] * 2)
    assert closures[22:].max() < 0.35


def test_smile_target_is_removed_from_a_sad_face():
    faces = FaceTensors.from_samples(make_sample(label, label, smile=0.8) for label in ("sad", "happy"))
    smiles = build_targets(faces, None, None).attributes[:, FACE_ATTRIBUTES.index("smile")]
    assert smiles.tolist() == pytest.approx([0, 0.8])


def test_clip_label_tolerates_neutral_frames_but_photo_label_does_not(tmp_path):
    task = create_task("face", FaceTensors.from_samples([make_sample("clip", "angry", [0.1] * 4)]), tmp_path)
    examples = task.get_examples(torch.arange(4), torch.zeros(4, 1, dtype=torch.bool))
    logits = 6 * torch.eye(7)[[EMOTIONS.index(name) for name in ("angry", "angry", "neutral", "neutral")]]
    as_photos = examples._replace(is_clip=~examples.is_clip)
    assert task.compute_emotion_loss(logits, examples) < 1 < 3 < task.compute_emotion_loss(logits, as_photos)


def test_seen_gets_more_events_from_a_moving_clip_than_from_a_static_one(tmp_path):
    moving = FaceTensors.from_samples([make_sample("clip", "angry", [0.1] * 16)])
    event_fractions = []
    for faces in (moving, replace(moving, images=moving.images[[0] * 16])):
        (_, events), _ = create_task("seen", faces, tmp_path).generate_examples(torch.full((64,), 15))
        event_fractions.append(((events - 127).abs() > 20).float().mean())
    assert event_fractions[0] > 3 * event_fractions[1]

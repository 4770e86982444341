"""Stand-ins for what SEEN's authors hand out: a dataset in SEE's layout, and a checkpoint."""

import json
from itertools import product

import cv2
import numpy as np
import torch

from recognizer.training.networks.seen import SeenNet

LABELS = ["angry", "disgust", "fear", "happiness", "neutral", "sadness", "surprise"]
LIGHTINGS = {"normal": 100, "Overexposed": 180, "Low": 30, "HDR": 130}
TINY = {"size": 24, "stem": 8, "plan": [[16, 2], [16, 2]], "hidden": 32}


def write_see(root, events="event"):
    """In each sequence a bar blinks, at a height that gives the emotion away. The `Low` ones are very short."""
    random, database = np.random.default_rng(0), {}
    for number, (subset, label, lighting) in enumerate(product(("training", "testing"), LABELS, LIGHTINGS)):
        length = 5 if lighting == "Low" else 15
        name = f"{number}_7_f_23_0_{lighting}_{label}_{length}_1"
        database[name] = {"subset": subset, "annotations": {"label": label, "segment": [0, length]}}
        bar = slice(4 * LABELS.index(label), 4 * LABELS.index(label) + 4)
        frames = random.normal(LIGHTINGS[lighting], 3, (length, 28, 36))
        frames[:, bar] += 60
        changes = np.full(frames.shape, 127)
        changes[:, bar] = random.choice([0, 127, 255], changes[:, bar].shape)
        for kind, images in (("frame", frames), (events, changes)):
            directory = root / kind / label.replace("neutral", "neutraL") / name
            directory.mkdir(parents=True)
            for i, image in enumerate(images.clip(0, 255).astype(np.uint8)):
                cv2.imencode(".jpg", image)[1].tofile(directory / f"{i:05d}.jpg")
    (root / "emotion.json").write_text(json.dumps({"labels": LABELS, "database": database}))
    return root


def write_published(path, weights=None, prefix=""):
    """A checkpoint as the authors' training saves it."""
    torch.manual_seed(0)
    network = SeenNet()
    optimizer = torch.optim.SGD(network.parameters(), 0.015, 0.9)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.94)
    state = {prefix + name: torch.as_tensor(value) for name, value in (weights or network.state_dict()).items()}
    torch.save(
        {"epoch": 180, "state_dict": state, "optimizer": optimizer.state_dict(), "scheduler": scheduler.state_dict()},
        path,
    )
    return path

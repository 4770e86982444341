"""CREMA-D in its original layout, and the license filter of the scenes."""

import json
from zipfile import ZipFile

import cv2
import numpy as np
import pytest

from recognizer import EMOTIONS
from recognizer.training.datasets.discovery import find_datasets, read_samples
from recognizer.training.datasets.scenes import read_scenes
from tests.datasets import write_clip


def test_original_layout_is_split_by_actor_and_uses_visual_votes(tmp_path):
    (videos := tmp_path / "VideoFlash").mkdir()
    for name in ("1001_IEO_HAP_HI", "1070_IEO_HAP_HI", "1080_DFA_NEU_XX"):
        write_clip(videos / f"{name}.mp4", "happy")
    (tmp_path / "processedResults").mkdir()
    (tmp_path / "processedResults/tabulatedVotes.csv").write_text(
        '"","A","D","F","H","N","S","fileName"\n"200001",0,0,0,5,5,0,"1001_IEO_HAP_HI"\n'
        '"300001",10,0,0,0,0,0,"1001_IEO_HAP_HI"\n'
    )
    (tmp_path / "VideoDemographics.csv").write_text('"ActorID","Age","Sex","Race"\n1080,21,"Female","Asian"\n')
    (dataset,) = find_datasets(tmp_path)
    assert [(item.split, item.label) for item in dataset.items] == [
        ("train", "happy"),
        ("validation", "happy"),
        ("test", "neutral"),
    ]
    assert dataset.items[2].groups == {"actor": "1080", "sex": "female", "race": "asian"}
    (sample,) = read_samples([tmp_path], "train")
    assert dict(zip(EMOTIONS, sample.target, strict=True)) == pytest.approx(
        dict.fromkeys(EMOTIONS, 0) | {"happy": 0.8, "neutral": 0.2}
    )
    assert np.diff(sample.times) == pytest.approx(1 / 30, abs=0.002)


def test_scenes_that_may_forbid_commercial_use_are_read_only_for_testing(tmp_path):
    licenses = ["CC BY 4.0", "Attribution-NonCommercial License", "per-image licence UNKNOWN (mix includes NC and ND)"]
    rows = [
        {"file": f"{index}.png", "photo": str(index), "licence": licenses[index % 3], "faces": []}
        for index in range(150)
    ]
    with ZipFile(path := tmp_path / "scenes.zip", "w") as archive:
        archive.writestr("labels.jsonl", "\n".join(map(json.dumps, rows)))
        for row in rows:
            archive.writestr(row["file"], cv2.imencode(".png", np.zeros((8, 8), np.uint8))[1].tobytes())
    for split, expected in (("train", {0}), ("validation", {0}), ("test", {0, 1, 2})):
        assert {int(scene.name.removesuffix(".png")) % 3 for scene in read_scenes(path, split)} == expected

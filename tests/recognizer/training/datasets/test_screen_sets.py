"""FairFace, Pointing'04 and motion labels, on small sets in their layouts."""

import json
import shutil

import numpy as np
import pytest

from hci.cli.commands.evaluate import evaluate
from hci.cli.commands.train import train
from recognizer.errors import InputError
from recognizer.training.datasets.base import MOTION
from recognizer.training.datasets.blendshape_labels import SHAPES
from recognizer.training.datasets.discovery import find_datasets, read_samples
from tests.datasets import MOMENTS, crop, load_emotion_images, save_image, write_ravdess
from tests.faces import CLIP

NAMES = [f"{part}/{i}.png" for part, count in (("train", 40), ("val", 8)) for i in range(count)]
SHOWN = {name: list(MOMENTS)[i % 4] for i, name in enumerate(NAMES)}


def write_motion(path, rows):
    """Write {key: (smile, pitch)}, with None for a face that was not found."""
    names = sorted({name for shapes in SHAPES.values() for name in shapes})
    known = np.array([row or (0, 0) for row in rows.values()])
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(
        path,
        key=list(rows),
        found=[row is not None for row in rows.values()],
        shape_names=names,
        shapes=np.outer(known[:, 0], [name.startswith("mouthSmile") for name in names]).astype(np.uint8),
        head=np.outer(known[:, 1], [0, 1, 0]),
        landmarks=np.tile(np.float16([[34, 45], [78, 45], [56, 69], [37, 88], [75, 88]]), (len(rows), 1, 1)),
    )
    return path


@pytest.fixture
def fairface(tmp_path):
    for i, name in enumerate(NAMES):
        save_image(tmp_path / "faces" / name, crop(SHOWN[name], i, 112))
    lines = [f"{name},20-29,Female,{'AB'[i % 2]}" for i, name in enumerate(NAMES)]
    (tmp_path / "faces/labels.csv").write_text("\n".join(["file,age,gender,race", *lines]))
    return tmp_path / "faces"


@pytest.fixture
def motion(tmp_path):
    return write_motion(tmp_path / "motion/faces.npz", {name: (90 * (SHOWN[name] == "happy"), 0) for name in NAMES})


def write_zip(directory):
    return directory.with_name(shutil.make_archive(directory, "zip", directory).rpartition("/")[2])


def list_items(path):
    [dataset] = find_datasets(path)
    rows = [
        (item.name, item.split, item.label, item.groups, next(item.frames()).image.shape[:2]) for item in dataset.items
    ]
    return dataset.name, list(dataset.notes), sorted(rows)


def test_fairface_reads_alike_zipped_loose_and_as_a_spreadsheet_saves_it(fairface):
    name, notes, rows = loose = list_items(fairface)
    assert (name, notes, list_items(write_zip(fairface))) == ("fairface", [], loose)
    assert {(row[0][:3], row[1]) for row in rows} == {("tra", "train"), ("tra", "validation"), ("val", "test")}
    text = (fairface / "labels.csv").read_text().replace(",", ";").replace("file;age", "File;Age")
    (fairface / "labels.csv").write_text(text + "\n\n", encoding="utf-8-sig", newline="\r\n")
    assert list_items(fairface) == loose


def test_pointing_is_neutral_and_split_by_person(tmp_path):
    for person in (7, 8, 10):
        save_image(
            tmp_path / f"heads/Person{person:02}/person{person:02}108-60+15.jpg", load_emotion_images()["neutral"]
        )
    name, _, rows = loose = list_items(tmp_path / "heads")
    assert (name, list_items(write_zip(tmp_path / "heads"))) == ("pointing04", loose)
    assert [row[1:3] for row in rows] == [("train", "neutral"), ("validation", "neutral"), ("test", "neutral")]
    assert rows[0][3] == {"sitting": "7.1", "tilt": "-60", "pan": "+15"}


def test_only_a_still_face_that_looks_down_is_learned_as_neutral(fairface, tmp_path):
    labels = write_motion(
        tmp_path / "m.npz", {NAMES[0]: (0, -20), NAMES[1]: (80, -20), NAMES[2]: (0, 0), NAMES[3]: None}
    )
    items = find_datasets(fairface, labels)[0].items[:4]
    assert [item.target.tolist() for item in items] == [[0, 0, 0, 0, 1, 0, 0], *[[0] * 7] * 3]
    assert items[1].motion[0, MOTION.index("smile")] == pytest.approx(0.8)
    assert np.isnan(items[3].motion).all() and items[3].landmarks is None


@pytest.mark.parametrize(("frames", "smiles"), [(15, [index / 100 for index in range(15)]), (2, None)])
def test_clip_gets_per_frame_labels_unless_frame_count_differs(tmp_path, frames, smiles):
    write_ravdess(tmp_path, actors=[1])
    write_motion(tmp_path / "m.npz", {f"01-01-01-01-01-01-01:{i}": (i, 0) for i in range(frames)})
    motion = next(read_samples([tmp_path], "train")).motion
    assert (None if motion is None else motion[:, MOTION.index("smile")].tolist()) == pytest.approx(smiles)


def test_labels_alone_or_damaged_are_refused(fairface, motion):
    with pytest.raises(InputError, match="only motion labels"):
        find_datasets(motion.parent)
    np.savez(motion, **{name: value for name, value in dict(np.load(motion)).items() if name != "shape_names"})
    with pytest.raises(InputError, match=r"faces\.npz is damaged"):
        find_datasets(fairface, motion)


def test_evaluate_gives_faces_found_upset_and_correlations(fairface, motion, capsys):
    (fairface / "val/0.png").write_text("not a picture")
    evaluate([fairface, motion], as_json=True)
    report = json.loads(capsys.readouterr().out)
    assert (report["count"], report["detected"], report["upset"]) == (8, 7 / 8, 2 / 7)
    assert report["groups"]["race"]["B"] == {"count": 4, "detected": 1, "upset": 0.5}
    assert report["cues"]["smile"] > 0.9 and report["cues"]["frown"] is None
    evaluate([fairface, motion])
    assert "correlation" in capsys.readouterr().out


def test_train_learns_from_motion_labels_and_refuses_faces_with_none(fairface, motion, tmp_path, capsys):
    options = {"out": tmp_path, "steps": 2, "batch": 16, "start": CLIP.parents[2] / "checkpoints/face.pt"}
    with pytest.raises(InputError, match="no labels"):
        train("face", [fairface], **options)
    train("face", [fairface, motion], **options)
    assert json.loads(capsys.readouterr().out)["steps"] == 2

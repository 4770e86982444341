"""Datasets as people have them: what is found, how it is split, and what is said."""

import shutil
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recognizer.errors import InputError
from recognizer.geometry import CropTransform, extract_crop
from recognizer.models.face_inference import score_faces
from recognizer.training.datasets.discovery import find_datasets, read_samples
from recognizer.training.datasets.splits import assign_splits_by_hash
from tests.datasets import (
    crop,
    load_emotion_images,
    save_image,
    write_clip,
    write_fer,
    write_image_directories,
    write_ravdess,
)


def get_only_dataset(path):
    (dataset,) = find_datasets(path)
    return dataset


def get_notes(dataset):
    return "\n".join([*dataset.notes, *dataset.split_notes])


def list_items(dataset):
    return [(item.split, item.label, item.media.tobytes()) for item in dataset.items]


def write_emotion_directories(root, names):
    for i, name in enumerate(names):
        save_image(root / name, crop("happy", i))
    return get_only_dataset(root)


def test_shared_data_splits_are_stable(shared):
    found = {dataset.name: dataset for dataset in find_datasets(shared / "data")}
    assert list(found) == [
        "fer2013",
        "crema_d",
        "ravdess",
        "london",
        "pointing04",
        "fairface",
        "diffusionfer",
        "scenes",
    ]
    tested = {name: [i for i in dataset.items if i.split == "test" and i.label] for name, dataset in found.items()}
    assert (len(tested["fer2013"]), len(tested["ravdess"])) == (3328, 208)
    assert all(int(item.name[:3]) % 2 == (item.split == "train") for item in found["london"].items)
    assert all(int(i.name) % 20 == 0 for i in found["fer2013"].items if i.split == "validation")
    actors = defaultdict(set)
    for item in found["ravdess"].items:
        actors[item.split].add(int(item.groups["actor"]))
    assert actors == {"train": {9, 10, 11, 12}, "validation": {13, 14}, "test": {15, 16, 17, 18}}
    people = {(item.split, int(float(item.groups["sitting"]))) for item in found["pointing04"].items}
    assert sorted(people, key=lambda pair: pair[1]) == [
        *zip(["train"] * 7 + ["validation"] * 2 + ["test"] * 3, range(1, 13), strict=True)
    ]
    parts = Counter((item.split, item.name.split("/")[0]) for item in found["fairface"].items)
    assert parts == {("train", "train"): 37_486, ("validation", "train"): 2514, ("test", "val"): 2500}
    assert all(
        item.motion is not None
        for name in set(found) - {"scenes", "crema_d", "diffusionfer"}
        for item in found[name].items
    )
    crema_actors = defaultdict(list)
    for item in found["crema_d"].items:
        crema_actors[item.split].append(int(item.groups["actor"]))
    assert {split: (len(actors), min(actors), max(actors)) for split, actors in crema_actors.items()} == {
        "train": (3175, 1001, 1066),
        "validation": (579, 1067, 1078),
        "test": (638, 1079, 1091),
    }


def test_fer_takes_the_votes_beside_it_under_any_name(tmp_path):
    directory = write_fer(tmp_path / "download")
    table = (directory / "fer2013.csv").rename(directory / "faces.CSV")
    dataset = get_only_dataset(table)
    assert Counter(item.split for item in dataset.items) == {"train": 22, "validation": 2, "test": 8}
    assert dataset.items[1].label == "happy"
    assert dataset.items[1].target == pytest.approx([0, 0, 0, 0.9, 0, 0.1, 0])
    assert list_items(get_only_dataset(directory)) == list_items(dataset) and not get_notes(dataset)

    (directory / "fer2013new.csv").unlink()
    assert list_items(get_only_dataset(directory)) == list_items(dataset)
    assert "its own labels count" in get_notes(get_only_dataset(directory))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";") + ";;\n",
        lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n\r\n",
        lambda text: "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in text.splitlines()),
        lambda text: "\n".join(", ".join(line.split(",")[::-1]) for line in text.splitlines()),
    ],
)
def test_fer_reads_the_same_however_it_was_saved(resave, tmp_path):
    clean = list_items(get_only_dataset(write_fer(tmp_path / "clean")))
    for path in write_fer(tmp_path / "other").iterdir():
        path.write_bytes(resave(path.read_text()).encode())
    assert list_items(get_only_dataset(tmp_path / "other")) == clean


def test_duplicate_of_test_image_is_excluded_from_training(tmp_path):
    table = write_fer(tmp_path, votes=False) / "fer2013.csv"
    lines = table.read_text().splitlines()
    table.write_text("\n".join([*lines, lines[-1].replace("PrivateTest", "Training")]))
    assert len(get_only_dataset(table).items) == 32 and "row 33 of fer2013.csv: an exact copy" in get_notes(
        get_only_dataset(table)
    )


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("fer2013.csv", lambda text: text[:-900], "line 33: pixels must be 2,304 numbers"),
        ("fer2013.csv", lambda text: text.replace("\n3,", "\n3,x", 1), "line 3: pixels must"),
        ("fer2013.csv", lambda text: text.replace("\n3,", "\n9,", 1), "line 3: unknown emotion"),
        ("fer2013.csv", lambda text: text.replace("PublicTest", "Other"), "unknown usage"),
        ("fer2013new.csv", lambda text: text.rsplit("\n", 2)[0], "votes go by position"),
        ("fer2013new.csv", lambda text: text.replace(",9,", ",,", 1), "line 2: the ten votes"),
        ("fer2013.csv", lambda text: text.replace("pixels", "dots"), "must name the columns emotion"),
        ("fer2013new.csv", lambda text: text.replace("happiness", "joy"), "must name the columns neutral"),
    ],
)
def test_damaged_table_error_names_cause(name, damage, message, tmp_path):
    path = write_fer(tmp_path) / name
    path.write_text(damage(path.read_text()))
    with pytest.raises(InputError, match=message):
        find_datasets(tmp_path)


def test_original_ravdess_layout_yields_speech_videos_with_landmarks(tmp_path, caplog):
    root = write_ravdess(tmp_path / "downloads")
    take = root / "Actor_01/01-01-03-01-01-01-01.mp4"
    for name in ("02-01-03-01-01-01-01.mp4", "01-02-03-01-01-01-01.mp4", "03-01-03-01-01-01-01.wav"):
        shutil.copy(take, take.with_name(name))
    take.with_name("01-01-04-01-01-01-01.mp4").write_bytes(b"not a video")
    neutral, happy = read_samples([root], "train")
    assert (neutral.label, happy.label, len(happy.frames)) == ("neutral", "happy", 15)
    assert (
        score_faces([extract_crop(happy.frames[1], CropTransform.from_landmarks(happy.landmarks[1]), 48)])[0].argmax()
        == 3
    )
    assert all(why in caplog.text for why in ("same take", "song", "not a video", "cannot be decoded"))
    assert [sample.name[-2:] for sample in read_samples([root], "test")] == ["20", "20"]


def test_emotion_directories_accept_common_spellings_and_report_unlabeled_files(tmp_path):
    (tmp_path / "Anger").mkdir()
    (tmp_path / "Anger/Thumbs.db").write_text("x")
    names = ["Anger/a.png", "happiness/b.JPG", "5_sadness/c.tiff", "SU/d.bmp", "contempt/e.png", "cover.png"]
    dataset = write_emotion_directories(tmp_path, [*names, "Anger/._a.png", "__MACOSX/Anger/a.png"])
    assert sorted(item.label for item in dataset.items) == ["angry", "happy", "sad", "surprise"]
    assert all(word in get_notes(dataset) for word in ("Thumbs.db", "'contempt' is not one", "cover.png"))
    assert "nothing tells people apart" in get_notes(dataset)


def test_numbered_directories_are_raf_db_or_ck_plus_or_rejected(tmp_path):
    raf = write_emotion_directories(
        tmp_path / "a", [f"{part}/{n}/{part}_0000{n}.jpg" for part in ("test", "train") for n in (1, 4, 7)]
    )
    assert [item.label for item in raf.items if item.split == "test"] == ["surprise", "happy", "neutral"]
    ck = write_emotion_directories(tmp_path / "b", [f"{n}/S00{n}_001_00000011.png" for n in range(1, 8)])
    assert [item.label for item in ck.items] == ["angry", "disgust", "fear", "happy", "sad", "surprise"]
    with pytest.raises(InputError, match="name each for its emotion"):
        write_emotion_directories(tmp_path / "c", [f"{n}/face.png" for n in range(7)])


@pytest.mark.parametrize(
    "pattern",
    [
        "{emotion}/S{person:03d}_001_0000001{take}.png",
        "{emotion}/K{letter}.HA{take}.39.tiff",
        "{emotion}/name{letter}/{take}.png",
        "name{letter}/{emotion}/{take}.png",
        "{emotion}/subject{person}_{take}.png",
    ],
)
def test_splits_share_no_person(pattern, tmp_path):
    people = {
        pattern.format(emotion=emotion, person=person, letter=chr(65 + person), take=take): person
        for emotion in ("happy", "sad")
        for person in range(10)
        for take in range(3)
    }
    dataset = write_emotion_directories(tmp_path, people)
    assert len({(people[item.name], item.split) for item in dataset.items}) == 10
    assert {"train", "test"} <= {item.split for item in dataset.items} and "kept 10 people apart" in get_notes(dataset)


def test_official_split_is_followed_and_leaks_are_reported(tmp_path):
    write_emotion_directories(
        tmp_path, ["train/happy/S001_001_1.png", "train/sad/S002_001_1.png", "Test/happy/S001_001_2.png"]
    )
    shutil.copy(tmp_path / "Test/happy/S001_001_2.png", tmp_path / "train/happy/S003_001_1.png")
    dataset = get_only_dataset(tmp_path)
    assert [item.name for item in dataset.items if item.split == "test"] == ["Test/happy/S001_001_2.png"]
    assert "S003_001_1.png: an exact copy" in get_notes(dataset) and "such as S001, are in two splits" in get_notes(
        dataset
    )
    assert {item.split for item in get_only_dataset(tmp_path / "Test").items} == {"test"}


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.sets(st.binary(), min_size=2), st.sets(st.binary()))
def test_adding_data_never_moves_training_items_to_test(keys, more):
    before, after = assign_splits_by_hash(keys), assign_splits_by_hash(keys | more)
    assert {"train", "test"} <= set(before.values())
    assert sum(before[key] != "test" and after[key] == "test" for key in keys) <= 1  # the one made to fill train


def test_directory_may_mix_crops_photos_and_clips(tmp_path, caplog):
    directory = tmp_path / "train/happy"
    save_image(directory / "crop.png", crop("happy"))
    save_image(directory / "large crop.png", crop("happy", size=224))
    save_image(directory / "photo.jpg", load_emotion_images()["happy"])
    save_image(directory / "wall\x1b[2J.png", np.full((300, 400), 90, np.uint8))
    write_clip(directory / "clip.mp4", "happy", frames=30)
    (tmp_path / "val/happy").mkdir(parents=True)
    save_image(tmp_path / "val/happy/other.png", crop("happy", 1))
    samples = {s.name.split("/")[-1]: s for s in read_samples([tmp_path], "train")}
    shapes = {name: (sample.is_tight_crop, len(sample.frames)) for name, sample in samples.items()}
    assert shapes == {
        "clip.mp4": (False, 30),
        "crop.png": (True, 1),
        "large crop.png": (True, 1),
        "photo.jpg": (False, 1),
    }
    assert not any(np.isnan(sample.landmarks).any() for sample in samples.values())
    assert "wall\\x1b[2J.png: no face was found" in caplog.text


def test_symlinked_directory_is_read_once(tmp_path):
    write_image_directories(tmp_path / "real")
    (tmp_path / "real/loop").symlink_to(tmp_path / "real")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/link").symlink_to(tmp_path / "real")
    assert len(get_only_dataset(tmp_path / "data").items) == 24


AS_SAVED = {
    "a title": lambda text: "My faces, all of them\n\n" + text,
    "sep=": lambda text: "\ufeffsep=;\r\n" + text.replace(",", ";").replace("\n", "\r\n"),
    "capitals": lambda text: text.upper().replace(",", ";"),
}


@pytest.mark.parametrize("saved", AS_SAVED.values(), ids=AS_SAVED)
def test_fer_tables_read_the_same_however_they_were_saved(tmp_path, saved):
    clean = list_items(get_only_dataset(write_fer(tmp_path)))
    for table in tmp_path.glob("*.csv"):
        table.write_bytes(saved(table.read_text()).encode())
    assert list_items(get_only_dataset(tmp_path)) == clean


def london(directory, labels, name="labels.csv"):
    for photo in ("001_neutral.jpg", "002_smiling.jpg"):
        save_image(directory / photo, crop("happy"))
    (directory / name).write_bytes(labels.encode())
    return get_only_dataset(directory)


LABELS = "file,age,gender,ethnicity\n001_neutral.jpg,24,female,white\n002_smiling.jpg, 31.0, male, black\n"


@pytest.mark.parametrize("name", ["labels.csv", "Labels.CSV"])
@pytest.mark.parametrize("saved", AS_SAVED.values(), ids=AS_SAVED)
def test_londons_groups_are_the_same_however_they_were_saved(tmp_path, saved, name):
    dataset = london(tmp_path, saved(LABELS), name)
    groups = [list(item.groups.values()) for item in dataset.items]
    assert (groups, get_notes(dataset)) == ([["white", "female", "under 25"], ["black", "male", "30 and over"]], "")


@pytest.mark.parametrize(
    ("old", "new", "note"),
    [("file", "photo", "must name the columns file"), ("gender", "sex", "no column gender"), ("002", "2", "lacks 1")],
)
def test_missing_london_groups_are_reported(tmp_path, old, new, note):
    assert note in get_notes(london(tmp_path, LABELS.replace(old, new)))

"""CK+ and RAF-DB in their original layouts. Neither may be passed on, so the faces here are stand-ins."""

import shutil
from collections import Counter

import pytest

from recognizer.errors import InputError
from recognizer.training.datasets.discovery import find_datasets, read_samples
from tests.datasets import write_ck_plus, write_fer, write_raf_db

COMPOUND = (("happy", 1), ("angry", 4), ("surprise", 9), ("neutral", 11))
TESTED = ["surprise", "happy", "angry", "neutral"]


def read(path):
    (dataset,) = find_datasets(path)
    return dataset, "\n".join([*dataset.notes, *dataset.split_notes])


def labels(dataset):
    return {item.name: item.label for item in dataset.items}


def test_ck_plus_reads_first_and_last_three_frames_of_labeled_sequences(tmp_path):
    dataset, notes = read(write_ck_plus(tmp_path))
    assert Counter(labels(dataset).values()) == {"neutral": 12, "happy": 18, "surprise": 18}
    assert {name[-5]: label for name, label in labels(dataset).items() if name.startswith("S003_002")} == {
        "1": "neutral",
        **dict.fromkeys("456", "surprise"),
    }
    assert len({(item.name[:4], item.split) for item in dataset.items}) == 6
    assert {"train", "test"} <= {item.split for item in dataset.items} and not dataset.has_official_split
    assert notes.splitlines() == [
        "left out S000_004 and 5 more: no label file gives the sequence an emotion",
        "left out S000_003 and 5 more: contempt is not one of the seven emotions",
        "kept 6 people apart, such as S000",
    ]


def test_ck_plus_skips_truncated_sequence_and_rejects_invalid_label(tmp_path):
    write_ck_plus(tmp_path, people=1)
    (tmp_path / "cohn-kanade-images/S000/001/S000_001_00000006.png").unlink()
    label = tmp_path / "Emotion/S000/002/S000_002_00000006_emotion.txt"
    label.write_bytes("\ufeff3\r\n".encode())
    dataset, notes = read(tmp_path)
    assert set(labels(dataset).values()) == {"neutral", "disgust"} and "S000_001: the frame that" in notes
    for text in ("", "8", "2.5", "nan", "happy"):
        label.write_text(text)
        with pytest.raises(InputError, match=r"S000_002_00000006_emotion\.txt must hold one of"):
            find_datasets(tmp_path)


@pytest.mark.parametrize("half", ["ck/cohn-kanade-images", "ck/Emotion", "raf/EmoLabel", "raf/Image"])
def test_incomplete_dataset_error_names_missing_part(tmp_path, half):
    write_ck_plus(tmp_path / "ck", people=1)
    write_raf_db(tmp_path / "raf", train=4)
    with pytest.raises(InputError, match="with its label files" if half == "raf/Image" else "holds both"):
        find_datasets(tmp_path / half)


def test_raf_db_keeps_official_split_and_skips_compound_subset(tmp_path):
    write_raf_db(tmp_path / "basic")
    write_raf_db(tmp_path / "compound", COMPOUND, train=4)
    dataset, notes = read(tmp_path)
    assert [item.label for item in dataset.items if item.split == "test"] == TESTED
    assert Counter(item.name.split("_")[0] for item in dataset.items if item.split != "test") == {"train": 20}
    assert all(
        item.is_tight_crop and item.media.parts[-4:-1] == ("basic", "Image", "aligned") for item in dataset.items
    )
    assert "compound emotions" in notes and "\n" not in notes
    shutil.rmtree(tmp_path / "basic/Image")
    with pytest.raises(InputError, match="none of the images"):
        find_datasets(tmp_path)


def test_raf_db_falls_back_to_original_photos_and_reports_missing_ones(tmp_path, caplog):
    write_raf_db(tmp_path, train=4)
    shutil.rmtree(tmp_path / "Image/aligned")
    (tmp_path / "Image/original/train_00002.jpg").rename(tmp_path / "Image/original/train_00009.jpg")
    assert [(sample.label, sample.is_tight_crop) for sample in read_samples([tmp_path], "test")] == [
        (e, False) for e in TESTED
    ]
    notes = read(tmp_path)[1]
    assert all(why in notes for why in ("train_00002: its image", "train_00009: it is not in", "7 faces have no"))


def test_raf_db_list_variants_parse_alike_or_report_invalid_line(tmp_path):
    listing = write_raf_db(tmp_path, train=4)
    clean, text = labels(read(tmp_path)[0]), listing.read_text()
    for saved in ("\ufeff" + text.replace("\n", " \r\n") + "\r\n", text.replace(" ", "\t"), text.replace(" ", ",")):
        listing.write_bytes(saved.encode())
        assert labels(read(tmp_path)[0]) == clean
    for line, why in (("test_0009.jpg 0", "give an image"), ("test_0001.jpg 2", "test_0001 has another label")):
        listing.write_text(text + line)
        with pytest.raises(InputError, match=f"line 9: {why}"):
            find_datasets(tmp_path)


@pytest.mark.parametrize("word", ["7", "Contempt"])
def test_contempt_rows_are_skipped_with_note(tmp_path, word):
    table = write_fer(tmp_path, votes=False) / "fer2013.csv"
    table.write_text(table.read_text().replace("\n5,", f"\n{word},"))
    dataset, notes = read(table)
    assert Counter(labels(dataset).values()) == {"neutral": 8, "happy": 8, "angry": 8}
    assert "left out row 3 of fer2013.csv and 7 more: contempt" in notes


def test_table_numbered_from_one_is_rejected(tmp_path):
    table = write_fer(tmp_path, votes=False) / "fer2013.csv"
    table.write_text(table.read_text().replace("\n0,", "\n7,"))
    with pytest.raises(InputError, match="from 1 to 7"):
        find_datasets(table)

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from recognizer.emotions import EMOTIONS
from recognizer.errors import InputError
from recognizer.seen.model import resize_bilinear
from recognizer.training.datasets.see import evaluate_see, is_see, read_see, sample_windows
from tests.see import write_see


class BarReader:
    """Finds the bar of `write_see`, but calls everything in the dark angry."""

    size, steps, skip = 28, 4, 3

    def logits(self, frames, events):
        assert frames.shape == (2, 28, 28) and events.shape == (4, 28, 28)
        return abs(events - 127.0).reshape(4, 7, -1).mean((0, 2)) if frames.mean() > 60 else -np.arange(7)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return write_see(tmp_path_factory.mktemp("see") / "SEE données", events="event_30")


@pytest.fixture
def see(original, tmp_path):
    return shutil.copytree(original, tmp_path / "SEE")


def rewrite_index(see, change):
    index = json.loads((see / "emotion.json").read_text())
    change(index["database"])
    (see / "emotion.json").write_text(json.dumps(index, indent=1), encoding="utf-8-sig", newline="\r\n")


def test_see_layout_is_read_unchanged(original):
    assert is_see(original) and not is_see(original.parent)
    training, testing = read_see(original, "training"), read_see(original, "testing")
    assert len(training) == len(testing) == 28
    assert not {r.name for r in training} & {r.name for r in testing}
    assert {r.label for r in testing} == set(EMOTIONS)
    assert {r.lighting for r in testing} == {"normal", "overexposed", "low", "HDR"}


def test_windows_reach_both_ends_and_short_sequences_repeat():
    drawn = sample_windows(np.array([20, 20, 13, 5]), np.array([0, 0.999, 0.9, 0.9]), steps=4, skip=3)
    assert drawn.tolist() == [[0, 4, 8, 12], [7, 11, 15, 19], [0, 4, 8, 12], [0, 4, 3, 2]]


def test_war_counts_sequences_and_uar_emotions(see):
    def drop_bright_fear(database):
        for name in [name for name in database if "fear" in name and "Low" not in name]:
            del database[name]

    rewrite_index(see, drop_bright_fear)
    figures = evaluate_see(see, BarReader())
    assert figures["WAR"] == pytest.approx(19 / 25)
    assert figures["UAR"] == pytest.approx((1 + 0 + 5 * 0.75) / 7)
    assert (figures["angry recall"], figures["fear recall"], figures["sad recall"]) == (1, 0, 0.75)
    assert (figures["HDR WAR"], figures["normal UAR"], figures["low WAR"]) == (1, 1, pytest.approx(1 / 7))


def test_segment_may_start_after_zero(see):
    rewrite_index(see, lambda database: [entry["annotations"].update(segment=[2, 5]) for entry in database.values()])
    for image in see.rglob("0000[015].jpg"):
        image.unlink()
    assert evaluate_see(see, BarReader())["normal WAR"] == 1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda see: (see / "emotion.json").write_text("{"), "not in SEE's format"),
        (lambda see: (see / "emotion.json").write_text("{}"), "lacks 'database'"),
        (lambda see: rewrite_index(see, dict.clear), "no testing sequence"),
        (lambda see: shutil.rmtree(see / "frame"), "no testing sequence has a directory"),
        (lambda see: [path.unlink() for path in see.rglob("00004.jpg")], "00004.jpg is missing"),
        (lambda see: [path.write_bytes(b"") for path in see.rglob("00004.jpg")], "00004.jpg is damaged"),
    ],
)
def test_damaged_dataset_error_names_file(see, damage, message):
    damage(see)
    with pytest.raises(InputError, match=message):
        evaluate_see(see, BarReader())


def test_published_index_is_read_and_missing_directory_is_logged(see, caplog):
    (see / "emotion.json").rename(see / "emotion_new_adjust2.json")
    shutil.rmtree(see / "frame/fear")
    assert is_see(see)
    assert {recording.label for recording in read_see(see, "testing")} == set(EMOTIONS) - {"fear"}
    assert "and 3 more: it has no directory" in caplog.text


def test_sparse_events_are_averaged_when_they_are_scaled_down():
    random = np.random.default_rng(0)
    events = random.choice(np.uint8([0, 127, 255]), (260, 346), p=[0.02, 0.96, 0.02])
    assert resize_bilinear(events, 90).std() == pytest.approx(events.std() * (2 / 3) * 90 / (260 * 346) ** 0.5, rel=0.1)


def test_see_reader_does_not_import_torch():
    code = "import sys, recognizer.training.datasets.see; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

"""The held-out data of the accuracy benchmark."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from recognizer.arrays import Image
from recognizer.training.datasets.base import Item, Split
from recognizer.training.datasets.crema_d import LABELS
from recognizer.training.datasets.discovery import find_datasets
from recognizer.training.evaluation.synthetic_video import embed_in_frame


def show(name: str, value: str, target: str = "") -> None:
    print(f"{name}: {value}" + (f" (target {target})" if target else ""), flush=True)


def _decode_item(item: Item) -> Item:
    return replace(item, media=list(item.frames()))


def _get_split(dataset_name: str, item: Item) -> Split:
    """No bundled model is trained on RAVDESS, so its training actors count as validation data."""
    return "validation" if dataset_name == "ravdess" and item.split == "train" else item.split


class HeldOut:
    """A subclass's method `report_NAME` is the benchmark's part NAME."""

    def __init__(self, data: Path, models: Sequence[str], split: Split = "test") -> None:
        self.data, self.models, self.split = data, models, split
        self.main = models[0] if models else "auto"
        self.items = {
            dataset.name: [item for item in dataset.items if _get_split(dataset.name, item) == split]
            for dataset in find_datasets(data)
        }
        self.tests = {name: [item for item in items if item.label] for name, items in self.items.items()}
        """The items that have an emotion label."""

    @cached_property
    def clips(self) -> list[Item]:
        return [_decode_item(item) for item in self.tests["ravdess"]]

    @cached_property
    def full_rate_clips(self) -> list[Item]:
        """One CREMA-D actor's six emotions, and a webcam's smile, at 30 frames a second."""
        paths = sorted(self.data.glob("clips/1001_*.flv"))
        items = [Item(path.name, "test", LABELS[path.stem.split("_")[2]], path) for path in paths]
        items.append(Item("single_face.mp4", "test", "happy", self.data / "clips/single_face.mp4"))
        return [_decode_item(item) for item in items]

    @cached_property
    def portraits(self) -> dict[str, Image]:
        return {item.name: embed_in_frame(next(item.frames()).image) for item in self.tests["london"]}

    @cached_property
    def actors(self) -> list[Image]:
        """The middle frame of one clip per RAVDESS actor and emotion. The actors speak, so many are ambiguous."""
        clips = {(clip.groups["actor"], clip.label): list(clip.frames()) for clip in self.clips}
        return [embed_in_frame(frames[len(frames) // 2].image) for frames in clips.values()]

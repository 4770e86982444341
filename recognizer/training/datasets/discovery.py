"""Identify the datasets under a path by their contents, and read them."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from recognizer.errors import InputError
from recognizer.models.onnx_model import DEFAULT_BUNDLE, ModelBundle
from recognizer.sources import MEDIA_SUFFIXES
from recognizer.text import escape_control_characters
from recognizer.training.datasets import fer
from recognizer.training.datasets.base import Dataset, Item, Sample, Split, describe_skipped
from recognizer.training.datasets.blendshape_labels import MotionLabels, is_motion_file
from recognizer.training.datasets.ck_plus import is_ck_plus, read_ck_plus
from recognizer.training.datasets.crema_d import is_crema_d, read_crema_d
from recognizer.training.datasets.diffusion_fer import is_diffusion_fer, read_diffusion_fer
from recognizer.training.datasets.fairface import is_fairface, read_fairface
from recognizer.training.datasets.image_directories import read_image_directories
from recognizer.training.datasets.loading import load_sample
from recognizer.training.datasets.london import is_london, read_london
from recognizer.training.datasets.pointing import is_pointing, read_pointing
from recognizer.training.datasets.raf_db import is_raf_db_image, is_raf_db_list, read_raf_db
from recognizer.training.datasets.ravdess import is_ravdess, read_ravdess
from recognizer.training.datasets.scenes import is_scenes, read_scene_faces
from recognizer.training.datasets.see import is_see
from recognizer.training.datasets.tables import describe_missing_header

LAYOUTS = "FER2013's CSV files, CREMA-D, RAVDESS, SEE, CK+ or RAF-DB with its label files, or one directory per emotion"
MAX_DECODING_THREADS = 6
_log = logging.getLogger(__name__)


def _list_files(root: Path) -> tuple[list[Path], list[Path]]:
    """Return the visible files under a directory, and the copies of SEE, which are not entered."""
    if not root.exists():
        raise InputError(f"no dataset at {root}")
    if not root.is_dir():
        return [root], []
    files, see, visited = list[Path](), [], set()
    for name, directories, names in os.walk(root, followlinks=True):
        directory, is_visited = Path(name), os.path.realpath(name) in visited
        visited.add(os.path.realpath(name))
        directories[:] = sorted(f for f in directories if not f.startswith(".") and f not in ("__MACOSX", "@eaDir"))
        if is_visited or is_see(directory):
            directories.clear()
            see += [directory] * (not is_visited)
        else:
            files += (directory / file for file in sorted(names) if not file.startswith("."))
    return files, see


def find_datasets(*roots: Path) -> list[Dataset]:
    """Return every dataset at or under these paths, with any motion labels among them, or raise `InputError`."""
    found = [_find_in_root(root) for root in roots]
    datasets = [dataset for group, _ in found for dataset in group]
    if not (paths := [path for _, group in found for path in group]):
        return datasets
    if not datasets:
        raise InputError(f"{paths[0].parent} holds only motion labels: give the images' datasets too")
    labels = MotionLabels(paths)
    return [replace(dataset, items=list(map(labels.attach_to, dataset.items))) for dataset in datasets]


def _find_in_root(root: Path) -> tuple[list[Dataset], list[Path]]:
    """Return the datasets under one path, and its files of motion labels."""
    files, see = _list_files(root)
    emotion_directories, files = read_image_directories(root, files) if root.is_dir() else (None, files)

    def pop_matching(test: Callable[[Path], bool], suffix: str = "") -> list[Path]:
        nonlocal files
        matches = [path for path in files if path.name.lower().endswith(suffix) and test(path) and path.is_file()]
        files = sorted({*files} - {*matches}, key=str)
        return matches

    def group_by_directory(paths: list[Path]) -> Iterator[list[Path]]:
        return (list(group) for _, group in groupby(sorted(paths, key=lambda p: p.parent), lambda p: p.parent))

    datasets = [fer.read_fer_arrays(group) for group in group_by_directory(pop_matching(fer.is_fer_arrays, ".npz"))]
    datasets += [fer.read_fer_tables(group) for group in group_by_directory(pop_matching(fer.is_fer_table, ".csv"))]
    datasets += [read(group) for test, read in _BY_NAME if (group := pop_matching(test))]
    labeled = [read_ck_plus(group)] if (group := pop_matching(is_ck_plus)) else []
    for path in sorted(pop_matching(is_raf_db_list, ".txt"), key=lambda path: -len(path.parts)):
        labeled.append(read_raf_db(path, pop_matching(partial(is_raf_db_image, listing=path))))
    datasets += [dataset for dataset in labeled if dataset.items]
    unread_notes = [note for dataset in labeled if not dataset.items for note in dataset.notes]
    for path in pop_matching(is_fairface, ".zip") + pop_matching(is_fairface, ".csv"):
        datasets.append(read_fairface(path))
        listed = {item.media for item in datasets[-1].items}
        files = [file for file in files if file not in listed]
    datasets += map(read_diffusion_fer, pop_matching(is_diffusion_fer, ".zip"))
    datasets += [Dataset("scenes", path) for path in pop_matching(is_scenes, ".zip")]
    datasets += [Dataset("see", path) for path in see]
    datasets += filter(None, [emotion_directories])
    motion = pop_matching(is_motion_file, ".npz")
    if not datasets:
        if motion:
            return [], motion
        if unread_notes:
            raise InputError(unread_notes[0])
        if tables := pop_matching(lambda path: not fer.is_fer_votes(path) and path.stem.lower() == "fer2013", ".csv"):
            raise InputError(describe_missing_header(tables[0], fer.COLUMNS))
        if votes := pop_matching(fer.is_fer_votes, ".csv"):
            raise InputError(f"{votes[0]} holds only votes: give the directory that holds it and fer2013.csv")
        raise InputError(f"no dataset in {root}: give {LAYOUTS}")
    unlabeled_paths = [path.relative_to(root) for path in files if path.suffix.lower() in MEDIA_SUFFIXES]
    notes = [*datasets[-1].notes, *unread_notes, *describe_skipped(unlabeled_paths, "nothing gives it an emotion")]
    datasets[-1] = replace(datasets[-1], notes=notes)
    return datasets, motion


_BY_NAME = (
    (is_crema_d, read_crema_d),
    (is_ravdess, read_ravdess),
    (is_london, read_london),
    (is_pointing, read_pointing),
)


def read_samples(paths: Sequence[Path], split: Split, bundle: ModelBundle | None = DEFAULT_BUNDLE) -> Iterator[Sample]:
    """Read one split of every dataset under `paths`. Skipped items and possible leaks are logged as warnings.

    `bundle` detects the landmarks that a dataset does not store.
    """
    for dataset in find_datasets(*paths):
        notes = [*dataset.notes, *dataset.split_notes]
        if dataset.name == "see":
            notes.append(f"left out {dataset.path}: SEE is trained on by itself")
        elif dataset.items and not any(item.split == "train" for item in dataset.items):
            notes.append("all of it is held out, so nothing is learned from it")
        _log_notes(dataset, notes if split == "train" else [])
        if dataset.name == "scenes":
            yield from read_scene_faces(dataset.path, split)
        yield from _load_samples(dataset, [item for item in dataset.items if item.split == split], bundle)


def _load_samples(dataset: Dataset, items: Sequence[Item], bundle: ModelBundle | None) -> Iterator[Sample]:
    def try_loading(item: Item) -> Sample | str:
        try:
            return load_sample(item, dataset.name, bundle) or "no face was found"
        except InputError:
            return "cannot be decoded"

    skipped: dict[str, list[str]] = {}
    executor = ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_DECODING_THREADS))
    try:
        for item, result in zip(items, executor.map(try_loading, items), strict=True):
            if isinstance(result, Sample):
                yield result
            else:
                skipped.setdefault(result, []).append(item.name)
    finally:
        executor.shutdown(cancel_futures=True)
    _log_notes(dataset, [note for reason, names in sorted(skipped.items()) for note in describe_skipped(names, reason)])


def _log_notes(dataset: Dataset, notes: Sequence[str]) -> None:
    for note in notes:
        _log.warning(escape_control_characters(f"{dataset.name}: {note}"))


def find_scenes(paths: Sequence[Path]) -> Path:
    """Return the archive of scenes under these paths."""
    for file in (file for path in paths for file in _list_files(path)[0]):
        if file.suffix.lower() == ".zip" and is_scenes(file):
            return file
    raise InputError(f"the detector learns from scenes.zip, which is not in {', '.join(map(str, paths))}")

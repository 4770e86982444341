"""Fit the maps with which profiles from earlier releases work with other weights.

    python -m scripts.fit_feature_maps DATA [--model DIRECTORY]

It writes feature_maps.npz into the model directory, by default the bundled one. The earlier models come from git.
"""

import subprocess
import tempfile
from argparse import ArgumentParser, RawTextHelpFormatter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from recognizer.arrays import Floats, Image
from recognizer.errors import InputError
from recognizer.geometry import CropTransform, extract_crop
from recognizer.models.onnx_model import WEIGHTS_DIRECTORY, ModelBundle, OnnxModel
from recognizer.profiles.feature_maps import FEATURE_MAPS_PATH, fit_feature_map, get_feature_map_key
from recognizer.seen.eye_inference import NO_EVENT
from recognizer.training.datasets.discovery import find_datasets
from recognizer.training.datasets.landmarks import has_landmarks
from recognizer.training.datasets.loading import attach_landmarks

RELEASE_COMMITS = ("0394c32", "e6a7628")
ITEM_COUNTS = {"fer2013": 6000, "fairface": 4000, "diffusionfer": 1000, "crema_d": 1000}
"""How many training items of each dataset are used. None of these forbids commercial use."""
FRAME_STRIDE = 12

type _Face = tuple[Image, Floats]
"""An image and its landmarks."""


def load_released_model(commit: str, kind: str) -> OnnxModel:
    command = ["git", "show", f"{commit}:recognizer/weights/{kind}.onnx"]
    result = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, check=False)
    if result.returncode:
        raise InputError(f"git cannot find commit {commit}: use a full clone")
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, f"{kind}.onnx")).write_bytes(result.stdout)
        return OnnxModel(path, kind)


def read_faces(data_directory: Path, bundle: ModelBundle) -> Iterator[_Face]:
    datasets, rng = {dataset.name: dataset for dataset in find_datasets(data_directory)}, np.random.default_rng(0)
    if missing := ITEM_COUNTS.keys() - datasets.keys():
        raise InputError(f"{data_directory} lacks {', '.join(sorted(missing))}")
    for name, count in ITEM_COUNTS.items():
        items = [item for item in datasets[name].items if item.split == "train"]
        for item in (items[index] for index in rng.permutation(len(items))[:count]):
            frames = islice(enumerate(item.frames()), 0, None, FRAME_STRIDE)
            for _, frame, points in attach_landmarks(item, frames, True, bundle):
                if has_landmarks(points):
                    yield frame.image, points


def compute_features(model: OnnxModel, face: _Face) -> Floats:
    """Return a model's features for a face. SEEN gets a motionless eye, with no events."""
    (image, points), size = face, model.metadata["size"]
    transform = CropTransform.from_landmarks(points)
    if model.metadata["kind"] == "face":
        features = model.infer(extract_crop(image, transform, size)[None, None]).features
    else:
        eye = extract_crop(image, transform.get_eye_crop(complex(points[0])), size)
        events = np.full((1, model.metadata["steps"], size, size), NO_EVENT, np.uint8)
        features = model.infer(np.array([[eye, eye]]), events).features
    assert features is not None
    return np.asarray(features[0])


def write_feature_maps(data_directory: Path, bundle: ModelBundle) -> Path:
    """Fit a map from each of `bundle`'s emotion models to each release's. Return the file, in `bundle.directory`."""
    faces, maps = list(read_faces(data_directory, bundle)), {}
    for kind in ("face", "seen"):
        model = bundle.get_model(kind)
        source_features = np.array([compute_features(model, face) for face in faces])
        for released in (load_released_model(commit, kind) for commit in RELEASE_COMMITS):
            if released.signature != model.signature:
                target_features = np.array([compute_features(released, face) for face in faces])
                key = get_feature_map_key(model.signature.fingerprint, released.signature.fingerprint)
                maps[key] = fit_feature_map(source_features, target_features).astype(np.float16)
    np.savez_compressed(path := bundle.directory / FEATURE_MAPS_PATH.name, allow_pickle=False, **maps)
    return path


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path, default=WEIGHTS_DIRECTORY, metavar="DIRECTORY")
    arguments = parser.parse_args()
    try:
        print(f"Wrote {write_feature_maps(arguments.data, ModelBundle.load(arguments.model))}")
    except InputError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()

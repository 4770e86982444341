"""Train every model and fit every constant from data that allows commercial use, with no earlier checkpoint.

    python -m scripts.rebuild_models DATA [--out DIRECTORY] [--only STEP…] [--ship]

Repeat the command to resume after an interruption. `--model DIRECTORY` runs the result, and `--ship` installs it.
"""

import json
import math
import shutil
from argparse import ArgumentParser, RawTextHelpFormatter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from recognizer.errors import InputError
from recognizer.models.onnx_model import WEIGHTS_DIRECTORY, ModelBundle
from recognizer.training import checkpoints, zero_shot
from recognizer.training.calibration.parameters import UNFITTED_PARAMETERS, fit_parameters
from recognizer.training.checkpoints import load_network
from recognizer.training.distillation import TeacherOutputs
from recognizer.training.export import export_model
from recognizer.training.export.quantization import sample_training_examples
from recognizer.training.head_gestures.trainer import train_head_gestures
from recognizer.training.tasks.base import TrainingData
from recognizer.training.tasks.targets import DATASET_WEIGHTS
from recognizer.training.trainer import TrainingRun, get_device, train_network
from scripts.fit_feature_maps import write_feature_maps

ROOT = Path(__file__).resolve().parents[1]
MODEL_KINDS = "proposal", "look", "closeup", "face", "seen"
DETECTOR_DATASETS = "fer2013", "fairface.zip", "pointing04.zip", "london", "scenes.zip", "face_motion"
"""These store their landmarks. No dataset whose terms forbid commercial use may be listed here or below."""
DATASETS = *DETECTOR_DATASETS, "crema_d", "diffusionfer.zip"
BLEND_COUNT = 700_000
LANDMARK_DETECTION_LOGIT = 2.0


@dataclass(frozen=True)
class Stage:
    preset: str
    steps: int
    batch_size: int
    learning_rate: float
    initial_stage: str | None = None
    teacher_stage: str | None = None
    model_config: Mapping[str, Any] = field(default_factory=dict)
    uses_stored_landmarks: bool = False
    """Train on `DETECTOR_DATASETS`. The first detector networks then detect the landmarks of all other data."""


STAGES = {
    "first-proposal": Stage("proposal", 6000, 256, 4e-3, uses_stored_landmarks=True),
    "first-look": Stage("look", 6000, 1536, 4e-3, uses_stored_landmarks=True),
    "closeup": Stage("closeup", 6000, 512, 4e-3, uses_stored_landmarks=True),
    "proposal": Stage("proposal", 6000, 256, 3e-3, "first-proposal"),
    "look": Stage("look", 8000, 1536, 3e-3, "first-look", "first-proposal"),
    "dinov2": Stage("teacher", 2600, 256, 1e-4),
    "siglip": Stage("teacher", 2600, 256, 1e-4, model_config={"backbone": zero_shot.MODEL_NAME, "enlarged": 128}),
    "face": Stage("face", 30_000, 1024, 5e-3),
    "seen": Stage("seen", 15_000, 1024, 4e-3),
}
TEACHER_STAGES = "dinov2", "siglip"


@dataclass(frozen=True)
class Builder:
    """Each method returns a product's path, and first builds it and whatever it depends on if it is missing."""

    data_directory: Path
    output_directory: Path
    minutes: float = math.inf

    def get_data(self, uses_stored_landmarks: bool = False) -> TrainingData:
        work_directory = self.output_directory / "work"
        if uses_stored_landmarks:
            paths = [self.data_directory / name for name in DETECTOR_DATASETS]
            return TrainingData(paths, landmark_bundle=None, cache_directory=work_directory / "detector-faces")
        for kind in ("proposal", "look"):
            if not (path := work_directory / f"{kind}.onnx").exists():
                export_model(load_network(self.train_stage(f"first-{kind}")).network, kind, path)
        bundle = ModelBundle(work_directory, replace(UNFITTED_PARAMETERS, detection_threshold=LANDMARK_DETECTION_LOGIT))
        paths = [self.data_directory / name for name in DATASETS]
        return TrainingData(paths, landmark_bundle=bundle, cache_directory=work_directory / "faces")

    def decode_faces(self, uses_stored_landmarks: bool = False) -> None:
        data = self.get_data(uses_stored_landmarks)
        data.load_training_faces()
        if not uses_stored_landmarks:
            data.load_validation_faces()

    def train_stage(self, name: str) -> Path:
        stage, path = STAGES[name], self.output_directory / "work" / f"{name}.pt"
        if path.exists() and not checkpoints.read(path)["unfinished"]:
            return path
        data = self.get_data(stage.uses_stored_landmarks)
        teachers = [self.train_stage(stage.teacher_stage)] if stage.teacher_stage else []
        if stage.preset in ("face", "seen"):
            teachers, data = [self.store_teacher_outputs()], replace(data, caption_logits_path=self.store_captions())
        run = TrainingRun(
            stage.preset,
            data,
            path,
            stage.steps,
            self.minutes,
            stage.batch_size,
            stage.learning_rate,
            seed=list(STAGES).index(name),
            model_config=stage.model_config,
            initial_checkpoint=self.train_stage(stage.initial_stage) if stage.initial_stage else None,
            teacher_paths=teachers,
        )
        metrics = train_network(
            run, lambda done, step, loss: print(f"{name}: {done:.0%}, step {step}, loss {loss:.3f}", end="\r")
        )
        print(f"\n{name}: {json.dumps({key: round(value, 3) for key, value in metrics.items()})}")
        return path

    def store_teacher_outputs(self) -> Path:
        if not (path := self.output_directory / "work" / "teacher-outputs.npz").exists():
            teachers = [load_network(self.train_stage(name)).network.to(get_device()) for name in TEACHER_STAGES]
            data = self.get_data()
            with get_device():
                faces = data.load_training_faces()
                TeacherOutputs.from_teachers(teachers, faces, faces.compute_weights(DATASET_WEIGHTS), BLEND_COUNT).save(
                    path, faces
                )
        return path

    def store_captions(self) -> Path:
        if not (path := self.output_directory / "work" / "caption-logits.npz").exists():
            data = self.get_data()
            if not (embeddings_path := path.with_name("caption-embeddings.pt")).exists():
                torch.save(zero_shot.embed_captions(), embeddings_path)
            with get_device():
                zero_shot.write_caption_logits(path, data.load_training_faces(), torch.load(embeddings_path))
        return path

    def export_model(self, kind: str) -> Path:
        if not (path := self.output_directory / f"{kind}.onnx").exists():
            trained = load_network(self.train_stage(kind).copy(path.with_suffix(".pt")))
            if kind == "seen":  # int8 rounding would flip its spikes
                export_model(trained.network, kind, path, temperature=trained.temperature)
            else:
                examples = sample_training_examples(trained.network, kind, self.get_data(uses_stored_landmarks=True))
                export_model(
                    trained.network, kind, path, precision="int8", temperature=trained.temperature, examples=examples
                )
        return path

    def fit_constants(self) -> Path:
        if not (path := self.output_directory / "constants.json").exists():
            for kind in MODEL_KINDS:
                self.export_model(kind)
            fit_parameters(self.data_directory, ModelBundle(self.output_directory, UNFITTED_PARAMETERS), print).save(
                path
            )
        return path

    def train_gesture_classifier(self) -> Path:
        if not (path := self.output_directory / "head_gestures.npz").exists():
            train_head_gestures(self.data_directory, path)
        return path

    def fit_feature_maps(self) -> Path:
        if not (path := self.output_directory / "feature_maps.npz").exists():
            write_feature_maps(self.data_directory, ModelBundle.load(self.fit_constants().parent))
        return path

    def ship_bundle(self) -> None:
        shutil.copy(self.fit_feature_maps(), WEIGHTS_DIRECTORY)
        shutil.copy(self.train_gesture_classifier(), WEIGHTS_DIRECTORY)
        shutil.copy(self.fit_constants(), WEIGHTS_DIRECTORY)
        for model_path in map(self.export_model, MODEL_KINDS):
            shutil.copy(model_path, WEIGHTS_DIRECTORY)
            shutil.copy(model_path.with_suffix(".pt"), ROOT / "checkpoints")

    def get_steps(self) -> dict[str, Callable[[], object]]:
        """Return the steps that `--only` names."""
        steps: dict[str, Callable[[], object]] = {"detector-faces": partial(self.decode_faces, True)}
        steps |= {name: partial(self.train_stage, name) for name in STAGES}
        steps |= {
            "faces": self.decode_faces,
            "captions": self.store_captions,
            "teacher-outputs": self.store_teacher_outputs,
        }
        steps |= {f"{kind}.onnx": partial(self.export_model, kind) for kind in MODEL_KINDS}
        return steps | {
            "constants": self.fit_constants,
            "feature-maps": self.fit_feature_maps,
            "head-gestures": self.train_gesture_classifier,
        }


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/rebuilt"))
    parser.add_argument(
        "--only",
        nargs="+",
        choices=list(Builder(ROOT, ROOT).get_steps()),
        metavar="STEP",
        help="run only these steps and their dependencies: %(choices)s",
    )
    parser.add_argument("--minutes", type=float, default=math.inf, help="time limit of each training stage")
    parser.add_argument("--ship", action="store_true")
    arguments = parser.parse_args()
    (arguments.out / "work").mkdir(parents=True, exist_ok=True)
    builder = Builder(arguments.data, arguments.out, arguments.minutes)
    try:
        for name in arguments.only or ["feature-maps", "head-gestures"]:
            builder.get_steps()[name]()
        if arguments.ship:
            builder.ship_bundle()
    except InputError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()

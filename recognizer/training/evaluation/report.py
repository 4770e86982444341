"""Evaluating a model on each of several datasets."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from recognizer.errors import InputError
from recognizer.models.selection import BUNDLED_MODEL_NAMES, ModelSpec
from recognizer.text import escape_control_characters
from recognizer.training.datasets.base import Dataset, Item, Split, describe_skipped
from recognizer.training.datasets.scenes import read_scenes
from recognizer.training.datasets.see import evaluate_see
from recognizer.training.datasets.splits import parse_split_name
from recognizer.training.evaluation.blendshape_metrics import compute_blendshape_correlations
from recognizer.training.evaluation.cue_metrics import compute_correlations, compute_photo_rates, read_photos
from recognizer.training.evaluation.detection_metrics import evaluate_scenes
from recognizer.training.evaluation.evaluator import Evaluator
from recognizer.training.evaluation.metrics import Figures, compute_detection_rates, compute_metrics
from recognizer.training.evaluation.synthetic_video import STOPS

SplitSelection = Split | Literal["all"]
TRAINING_DATASET_NAMES = ("fer2013", "crema_d", "diffusionfer", "london", "scenes", "fairface", "pointing04")
"""The datasets on which the bundled weights were trained."""


@dataclass(frozen=True)
class Evaluation:
    """The evaluation options. With no `split`, each dataset's largest part that was not trained on is scored."""

    model: ModelSpec = "auto"
    split: SplitSelection | None = None
    mask: bool = False
    lighting: bool = False
    track_progress: Callable[[Sequence[Item], str], Iterable[Item]] = lambda items, _: items
    """Wraps the items of each pass over a dataset, given a label for the pass."""

    def evaluate_datasets(self, datasets: Iterable[Dataset]) -> Iterator[Figures]:
        """Yield a report for each dataset that `find_datasets` returned."""
        evaluator = Evaluator(self.model)
        for dataset in datasets:
            notes = list(dataset.notes)
            split = self.split or self._select_default_split(dataset, notes)
            if dataset.has_official_split or split != "all":
                notes += dataset.split_notes
            if split != "test" and self.model not in BUNDLED_MODEL_NAMES:
                notes.append("a model trained on this data has learned from, or was chosen on, what is scored")
            elif split != "test" and dataset.has_official_split and dataset.name != "ravdess":
                condition = (
                    "" if dataset.name in TRAINING_DATASET_NAMES else "if this is a copy of FER2013 or CREMA-D, "
                )
                notes.append(f"{condition}the shipped weights learned from, or were chosen on, all but the test split")
            methods = {"scenes": self._evaluate_scenes, "see": self._evaluate_see, "fairface": self._evaluate_everyday}
            evaluate = methods.get(dataset.name, self._evaluate_emotions)
            header = {
                "dataset": dataset.name,
                "path": str(dataset.path),
                "model": getattr(self.model, "__name__", str(self.model)),
                "split": split,
            }
            yield header | evaluate(dataset, split, evaluator, notes) | {"notes": notes}

    def _select_default_split(self, dataset: Dataset, notes: list[str]) -> SplitSelection:
        present = {item.split for item in dataset.items if item.label or dataset.name == "fairface"}
        if not dataset.has_official_split and self.model in BUNDLED_MODEL_NAMES:
            notes.append("it has no split, so all is scored: add --split test to compare with a model trained on it")
            return "all"
        if not dataset.has_official_split:
            notes.append("scored what `hci train` holds out: add --split all if the model never saw this data")
        if "test" in present or not present:
            return "test"
        directories = {directory for item in dataset.items for directory in item.name.split("/")[:-1]}
        split_name: SplitSelection = "validation" if "validation" in map(parse_split_name, directories) else "all"
        notes.append(f"it has no test split, so {split_name} is scored")
        return split_name

    def _evaluate_emotions(
        self, dataset: Dataset, split: SplitSelection, evaluator: Evaluator, notes: list[str]
    ) -> Figures:
        selected = [item for item in dataset.items if split in (item.split, "all")]
        items = [item for item in selected if item.label]
        if len(items) < len(selected):
            reason = "calm" if dataset.name == "ravdess" else "without a single winner among the seven emotions"
            notes.append(f"left out {len(selected) - len(items):,} that are {reason}")

        def evaluate_variant(name: str, **options: Any) -> Figures:
            predictions = list(
                evaluator.predict_items(
                    self.track_progress(items, escape_control_characters(f"{dataset.name} {name}")), **options
                )
            )
            return compute_metrics(predictions) | (
                compute_detection_rates(predictions) if options.get("detect") else {}
            )

        evaluator.undecodable_names.clear()
        result = evaluate_variant("", detect=self.mask)
        notes += describe_skipped(list(evaluator.undecodable_names), "cannot be decoded")
        if with_motion := [item for item in selected if item.motion is not None]:
            result["cues"] = compute_correlations(
                read_photos(evaluator.recognizer, self.track_progress(with_motion, f"{dataset.name} cues"))
            )
        result |= self._evaluate_blendshapes(dataset, selected)
        if self.mask:
            result["masked"] = evaluate_variant("masked", mask=True, detect=True)
        if self.lighting:
            result["lighting"] = {name: evaluate_variant(name, lighting=name) for name in STOPS}
        return result

    def _evaluate_everyday(
        self, dataset: Dataset, split: SplitSelection, evaluator: Evaluator, notes: list[str]
    ) -> Figures:
        notes += ["masks and lightings are not simulated on FairFace"] * (self.mask or self.lighting)
        items = [item for item in dataset.items if split in (item.split, "all")]
        photos = list(read_photos(evaluator.recognizer, self.track_progress(items, dataset.name)))
        cues = {"cues": compute_correlations(photos)} if any(photo.motion for photo in photos) else {}
        return compute_photo_rates(photos) | cues | self._evaluate_blendshapes(dataset, items)

    def _evaluate_blendshapes(self, dataset: Dataset, items: Sequence[Item]) -> Figures:
        if not (labeled := [item for item in items if item.blendshapes is not None]):
            return {}
        tracked = self.track_progress(labeled, f"{dataset.name} blendshapes")
        return {"blendshapes": compute_blendshape_correlations(self.model, tracked)}

    def _evaluate_scenes(
        self, dataset: Dataset, split: SplitSelection, evaluator: Evaluator, notes: list[str]
    ) -> Figures:
        notes += ["masks and lightings are not simulated on scenes"] * (self.mask or self.lighting)
        split_names = [split_name for split_name in get_args(Split) if split in (split_name, "all")]
        return evaluate_scenes(
            (scene for split_name in split_names for scene in read_scenes(dataset.path, split_name)),
            evaluator.recognizer,
        )

    def _evaluate_see(self, dataset: Dataset, split: SplitSelection, evaluator: Evaluator, notes: list[str]) -> Figures:
        if evaluator.models.seen is None:
            raise InputError(f"{dataset.path} shows eyes alone, which {self.model} cannot read: use a SEEN model")
        if split != "test":
            raise InputError("SEE's protocol scores its testing subset alone: leave out --split")
        notes += ["masks and lightings are not simulated on SEE"] * (self.mask or self.lighting)
        notes.append("SEE has the same people in both subsets, so a model trained on it knows them")
        return {"protocol": evaluate_see(dataset.path, evaluator.models.seen)}

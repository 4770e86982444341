"""The networks' outputs on the validation splits. No other split, and no non-commercial dataset, is opened here."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from recognizer.analyzers.base import Sight
from recognizer.arrays import Image
from recognizer.errors import InputError
from recognizer.models.fitted_parameters import FittedParameters
from recognizer.models.fusion import fuse_logits
from recognizer.models.onnx_model import ModelBundle, ModelOutput
from recognizer.models.output_layout import EYE_MOVEMENTS
from recognizer.sources import Frame
from recognizer.training.datasets.base import Item
from recognizer.training.datasets.discovery import find_datasets
from recognizer.training.evaluation.cue_metrics import pair_with_neutral_clips
from recognizer.training.evaluation.evaluator import apply_mask
from recognizer.training.evaluation.synthetic_video import build_pointing_puppets, generate_head_motions, pad_crop
from recognizer.training.evaluation.traces import Trace, Tracer, concatenate_traces

type DatasetName = Literal["crema_d", "fairface", "fer2013", "pointing04"]


class Example(NamedTuple):
    item: Item
    trace: Trace
    """Never empty. A photo has one sight."""


def load_image(item: Item) -> Image:
    """Return a photo, padded if it is a tight crop, so that its face can be detected."""
    image = next(item.frames()).image
    return pad_crop(image) if item.is_tight_crop else image


class ValidationData:
    """Each part is run through `bundle` once, on first use. Its logits must be uncalibrated."""

    def __init__(self, directory: Path, bundle: ModelBundle) -> None:
        self.directory, self.bundle = directory, bundle
        self._datasets = {dataset.name: dataset for dataset in find_datasets(directory)}

    def get_items(self, name: DatasetName) -> list[Item]:
        items = self._datasets[name].items if name in self._datasets else ()
        if validation_items := [item for item in items if item.split == "validation"]:
            return validation_items
        raise InputError(f"{self.directory} has no validation split of {name}, which is needed to fit constants.json")

    def _trace_photos(self, items: Iterable[Item]) -> list[Example]:
        tracer = Tracer(self.bundle)
        return [Example(item, trace) for item in items if (trace := tracer([Frame(load_image(item), 0)]))]

    @cached_property
    def fairface(self) -> list[Example]:
        """The faces that are readable and unmasked."""
        return [photo for photo in self._trace_photos(self.get_items("fairface")) if "mouth" in photo.trace[0].shows]

    @cached_property
    def pointing(self) -> list[Example]:
        return self._trace_photos(self.get_items("pointing04"))

    @cached_property
    def fer(self) -> list[Example]:
        return self._trace_photos(item for item in self.get_items("fer2013") if item.label)

    @cached_property
    def masked_fer(self) -> list[Example]:
        return self._trace_photos(
            replace(item, media=list(apply_mask(item, item.frames(), True)[0])) for item, _ in self.fer
        )

    @cached_property
    def crema(self) -> list[Example]:
        tracer = Tracer(self.bundle)
        return [Example(item, trace) for item in self.get_items("crema_d") if (trace := tracer(item.frames()))]

    @cached_property
    def crema_after_neutral(self) -> list[tuple[Item, Trace, int]]:
        """Each clip after a neutral one of the same actor, with the index of its own first sight."""
        traces = dict(self.crema)
        return [
            (item, concatenate_traces(traces[neutral], traces[item]), len(traces[neutral]))
            for neutral, item in pair_with_neutral_clips(list(traces))
        ]

    @cached_property
    def silent_head_motions(self) -> list[Trace]:
        """Pointing'04's people, animated between their poses."""
        tracer = Tracer(self.bundle)
        return [
            tracer(motion.render_frames(puppets[motion.axis], 15))
            for puppets in build_pointing_puppets(self.get_items("pointing04"))
            for motion in generate_head_motions()[::2]
        ]


def get_both_outputs(sight: Sight) -> Mapping[str, ModelOutput] | None:
    """Return the outputs by model name, or None unless both the face CNN and SEEN ran."""
    outputs = sight.ensemble_outputs.outputs if sight.ensemble_outputs else {}
    return outputs if outputs.keys() >= {"face", "seen"} else None


def recalibrate_trace(trace: Iterable[Sight], parameters: FittedParameters, eye_only: bool) -> Iterator[Sight]:
    """Yield the readable sights with the cue inputs that `parameters` give: fused, or from SEEN if `eye_only`."""
    weights = np.array([1, parameters.seen_weight_unmasked], np.float32)
    for sight in trace:
        if not ((outputs := get_both_outputs(sight)) and sight.cue_output):
            continue
        face, seen = outputs["face"], outputs["seen"]
        logits, movements = parameters.seen.apply(seen.logits), sight.movements
        if eye_only:
            assert seen.movements is not None
            movements = dict(zip(EYE_MOVEMENTS, (1 / (1 + np.exp(-seen.movements))).tolist(), strict=False))
        else:
            logits = fuse_logits([parameters.face.apply(face.logits), logits], weights)
        cue_output = sight.cue_output._replace(logits=logits)
        yield replace(sight, cue_output=cue_output, movements=movements, cues={} if eye_only else sight.cues)

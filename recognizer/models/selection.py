"""Resolving the `model` argument to an ensemble of bundled models, model files and users' functions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from recognizer.analyzers.base import Sight
from recognizer.emotions import EMOTIONS, SPELLINGS
from recognizer.errors import InputError
from recognizer.models.fitted_parameters import FittedParameters, LogitCalibration
from recognizer.models.fusion import NetworkName
from recognizer.models.onnx_model import DEFAULT_BUNDLE, ModelBundle, ModelOutput, ModelSignature, OnnxModel
from recognizer.models.output_layout import FACE_ATTRIBUTES
from recognizer.seen.model import SeenModel

CustomModel = Callable[[Sight], Mapping[str, float] | None]
"""Takes a sight of a readable face. Returns a probability for each emotion that it knows, or None to abstain."""
ModelSpec = str | Path | ModelBundle | OnnxModel | CustomModel
type EnsembleMember = OnnxModel | SeenModel | CustomModel

BUNDLED_MODEL_NAMES = ("auto", "face", "seen")
MIN_PROBABILITY = 1e-4
"""Added to a custom model's probabilities, so that an emotion that it omits keeps a finite logit."""


def resolve_bundle(specs: ModelSpec | Sequence[ModelSpec]) -> ModelBundle:
    """Return the bundle that detects faces and computes cues: the first model directory in `specs`, or the default."""
    for spec in _to_sequence(specs):
        if isinstance(spec, ModelBundle):
            return spec
        if isinstance(spec, str | Path) and spec not in BUNDLED_MODEL_NAMES and _is_bundle(spec):
            return ModelBundle.load(Path(spec))
    return DEFAULT_BUNDLE


def load_models(specs: ModelSpec | Sequence[ModelSpec]) -> list[ModelSpec]:
    """Return `specs` with each path replaced by its loaded model, so that many recognizers can share them."""

    def load(spec: ModelSpec) -> ModelSpec:
        if not isinstance(spec, str | Path) or spec in BUNDLED_MODEL_NAMES:
            return spec
        return ModelBundle.load(Path(spec)) if _is_bundle(spec) else OnnxModel(spec)

    return [load(spec) for spec in _to_sequence(specs)]


def _is_bundle(spec: str | Path) -> bool:
    return spec in BUNDLED_MODEL_NAMES or Path(spec, "face.onnx").is_file()


def _to_sequence(specs: ModelSpec | Sequence[ModelSpec]) -> Sequence[ModelSpec]:
    return specs if isinstance(specs, list | tuple) else [specs]  # type: ignore[list-item]


def _create_members(spec: ModelSpec, bundle: ModelBundle) -> Iterator[tuple[str, EnsembleMember]]:
    if callable(spec):
        yield "own", spec
    elif not isinstance(spec, str | Path | ModelBundle | OnnxModel):
        raise InputError(f"model is {type(spec).__name__}: give auto, face, seen, a path, or a function of a sight")
    elif isinstance(spec, ModelBundle) or (not isinstance(spec, OnnxModel) and _is_bundle(spec)):
        choice = spec.choice if isinstance(spec, ModelBundle) else spec
        if choice != "seen":
            yield "face", bundle.get_model("face")
        if choice != "face":
            yield "seen", SeenModel(bundle.get_model("seen"))
    elif (model := spec if isinstance(spec, OnnxModel) else OnnxModel(spec)).metadata["kind"] == "seen":
        yield "seen", SeenModel(model)
    else:
        yield "face", model.require_kind("face")


def parse_custom_scores(scores: Mapping[str, float] | None) -> ModelOutput | None:
    """Convert a custom model's probabilities to logits. Names outside `EMOTIONS`, such as contempt, are dropped."""
    if scores is None:
        return None
    if not isinstance(scores, Mapping):
        raise InputError(f'it returned {type(scores).__name__}, and not a mapping such as {{"happy": 0.9, "sad": 0.1}}')
    known = {SPELLINGS[word]: float(score) for name, score in scores.items() if (word := name.lower()) in SPELLINGS}
    probabilities = np.array([known.get(name, 0) for name in EMOTIONS], np.float32)
    if not (probabilities.min() >= 0 and 0 < probabilities.sum() < np.inf):
        raise InputError(f"it must return probabilities, not logits, for some of {', '.join(EMOTIONS)}")
    return ModelOutput(np.log(probabilities / probabilities.sum() + MIN_PROBABILITY), None)


@dataclass(frozen=True, slots=True)
class Ensemble:
    """The models of one recognizer. It holds no per-person state."""

    members: Mapping[str, EnsembleMember]
    """The models whose logits are fused. The first face CNN is named `face`, and the first SEEN `seen`."""
    cue_model: OnnxModel | None
    """The bundle's face CNN, to which the cue parameters were fitted. None if every member is a SEEN model."""
    eye_cue_model: SeenModel | None
    """The bundle's SEEN, which computes the cues when there is no face. None if no member is a SEEN model."""
    parameters: FittedParameters
    calibrations: Mapping[OnnxModel | SeenModel, LogitCalibration]
    """For each network that runs: the members and the two cue models."""

    @classmethod
    def from_spec(cls, specs: ModelSpec | Sequence[ModelSpec]) -> Self:
        bundle, members = resolve_bundle(specs), dict[str, EnsembleMember]()
        for spec in _to_sequence(specs):
            for name, member in _create_members(spec, bundle):
                members[f"{name} {len(members)}" if name in members else name] = member
        if not members:
            raise InputError("the list of models is empty")
        if not all(0 < getattr(member, "weight", 1) < np.inf for member in members.values()):
            raise InputError("a model's weight must be a number above 0")
        eye_members = [member for member in members.values() if isinstance(member, SeenModel)]
        cue_model, eye_cue_model = None if len(eye_members) == len(members) else bundle.get_model("face"), None
        if eye_members:
            bundled = bundle.get_model("seen")
            eye_cue_model = next((eye for eye in eye_members if eye.model is bundled), None) or SeenModel(bundled)
        calibrations = {
            model: bundle.get_calibration(model.model if isinstance(model, SeenModel) else model)
            for model in (*members.values(), cue_model, eye_cue_model)
            if isinstance(model, OnnxModel | SeenModel)
        }
        return cls(members, cue_model, eye_cue_model, bundle.parameters, calibrations)

    @property
    def face(self) -> OnnxModel | None:
        return model if isinstance(model := self.members.get("face"), OnnxModel) else None

    @property
    def seen(self) -> SeenModel | None:
        return model if isinstance(model := self.members.get("seen"), SeenModel) else None

    @property
    def has_blendshapes(self) -> bool:
        return self.cue_model is not None and self.cue_model.attribute_count == len(FACE_ATTRIBUTES)

    def get_seen_weight(self, masked: bool) -> float:
        return self.parameters.seen_weight_masked if masked else self.parameters.seen_weight_unmasked

    def get_weight(self, name: str, masked: bool) -> float:
        member = self.members[name]
        return self.get_seen_weight(masked) if isinstance(member, SeenModel) else getattr(member, "weight", 1.0)

    def calibrate_output(self, model: OnnxModel | SeenModel, output: ModelOutput) -> ModelOutput:
        return ModelOutput(self.calibrations[model].apply(output.logits), output.features, output.movements)

    def get_signatures(self) -> dict[NetworkName, ModelSignature]:
        models: dict[NetworkName, OnnxModel | None] = {
            "face": self.face,
            "seen": self.seen.model if self.seen else None,
        }
        return {network: model.signature for network, model in models.items() if model}

"""The inference stage: it runs the networks on a batch of faces, and stores their outputs in each `Sight`."""

import math
from collections.abc import Sequence

import numpy as np

from recognizer.analyzers import base
from recognizer.analyzers.base import Sight
from recognizer.analyzers.signal_filters import ExponentialMovingAverage
from recognizer.arrays import Floats, compute_sigmoid
from recognizer.detection.quality import Need
from recognizer.models.blendshapes import BlendshapeView
from recognizer.models.face_inference import infer_faces
from recognizer.models.fusion import EnsembleOutputs
from recognizer.models.onnx_model import ModelOutput, OnnxModel
from recognizer.models.output_layout import EYE_MOVEMENTS, FACE_ATTRIBUTES, MOVEMENTS
from recognizer.models.selection import CustomModel, Ensemble, EnsembleMember, parse_custom_scores
from recognizer.seen.eye_inference import EyeSelector, EyeStream
from recognizer.seen.model import SeenModel

MIRROR_AFTER_GAP_S = 0.25
"""After a longer gap, and for a photo, the mirrored face is run too, because smoothing has few samples to average."""
SEEN_RATE_HZ = 7.5
"""SEEN's rate beside a face CNN. Alone, it runs at every inference step, or it would miss blinks."""
EYES_HIDDEN_TIME_CONSTANT_S, EYES_HIDDEN_HYSTERESIS = 0.2, 0.5
"""The smoothing of the `eyes_hidden` logit, and how far past zero it must be to change the flag."""
_EYES_HIDDEN_COLUMN = FACE_ATTRIBUTES.index("eyes_hidden")


def run_inference(requests: Sequence[tuple[PersonInference, Sight]]) -> None:
    """Fill in each sight. Each face CNN runs once, on the faces of all requests that use it."""
    face_outputs = [dict[EnsembleMember, ModelOutput]() for _ in requests]
    batches: dict[OnnxModel, list[int]] = {}
    for index, (inference, sight) in enumerate(requests):
        for model in inference.face_models if "face" in sight.shows else ():
            batches.setdefault(model, []).append(index)
    for model, indices in batches.items():
        sights, size = [requests[index][1] for index in indices], model.metadata["size"]
        outputs = infer_faces(model, [s.cut(size) for s in sights], [s.since > MIRROR_AFTER_GAP_S for s in sights])
        for index, output in zip(indices, outputs, strict=True):
            face_outputs[index][model] = requests[index][0].ensemble.calibrate_output(model, output)
    for (inference, sight), outputs_by_model in zip(requests, face_outputs, strict=True):
        inference.complete_sight(sight, outputs_by_model)


class MovementFusion:
    """Blends SEEN's eye movements into the face CNN's.

    SEEN runs less often, so its output is held as an offset from the face CNN's, which does not delay a blink.
    """

    def __init__(self, seen_weight: float) -> None:
        self._seen_weight, self._offset = seen_weight, np.zeros(len(MOVEMENTS), np.float32)
        self._eye_movements: Floats | None = None

    def update(self, face_movements: Floats, eye_movements: Floats | None) -> Floats:
        """Return logits in the order of `MOVEMENTS`. Between SEEN's runs, `eye_movements` is the same object."""
        if eye_movements is not self._eye_movements and eye_movements is not None:
            self._eye_movements, columns = eye_movements, slice(len(EYE_MOVEMENTS))
            self._offset[columns] = self._seen_weight * (eye_movements - face_movements[columns])
        fused: Floats = face_movements[: len(MOVEMENTS)] + self._offset
        return fused


class PersonInference:
    """The state around one person's inference: SEEN's input windows, and whether the eyes are hidden."""

    needs: Need = "eye"

    def __init__(self, ensemble: Ensemble, warnings: list[str], is_eye_only: bool) -> None:
        self.ensemble, self._warnings, self._is_eye_only = ensemble, warnings, is_eye_only
        self.face_models = [model for model in ensemble.calibrations if isinstance(model, OnnxModel)]
        self.eye_streams = {
            model: EyeStream(model, math.inf if is_eye_only else SEEN_RATE_HZ)
            for model in ensemble.calibrations
            if isinstance(model, SeenModel) and (is_eye_only or model in ensemble.members.values())
        }
        self.eye_selector = EyeSelector()
        self._movement_fusion = MovementFusion(ensemble.parameters.seen_movement_weight)
        self._eyes_hidden_logit, self._eyes_hidden = ExponentialMovingAverage(EYES_HIDDEN_TIME_CONSTANT_S), False

    def complete_sight(self, sight: Sight, outputs: dict[EnsembleMember, ModelOutput]) -> None:
        """Run SEEN and any custom models, and fuse them with the face CNNs' `outputs`."""
        ensemble = self.ensemble
        face = outputs.get(ensemble.cue_model) if ensemble.cue_model else None
        if face and face.movements is not None and len(face.movements) == len(FACE_ATTRIBUTES):
            self._read_attributes(sight, face.movements)
        # On a bystander's whole face, SEEN adds too little accuracy for its cost.
        if self.eye_streams and (self._is_eye_only or sight.primary or sight.masked) and not sight.eyes_hidden:
            eye_crop = self.eye_selector.update(sight.face, sight.crop, sight.head)
            for model, stream in self.eye_streams.items():
                outputs[model] = ensemble.calibrate_output(model, stream.update(sight.frame, eye_crop))
        eye = outputs.get(ensemble.eye_cue_model) if ensemble.eye_cue_model else None
        sight.cue_output = self._fuse_cue_outputs(face, eye, sight.masked) if face and eye else face or eye
        if sight.cue_output and sight.cue_output.movements is not None:
            logits = zip(MOVEMENTS, sight.cue_output.movements[: len(MOVEMENTS)].tolist(), strict=False)
            sight.movements = {name: compute_sigmoid(logit) for name, logit in logits}
        member_outputs = {
            name: output
            for name, member in ensemble.members.items()
            if (output := self._run_custom_model(member, sight) if callable(member) else outputs.get(member))
        }
        if member_outputs:
            weights = np.array([ensemble.get_weight(name, sight.masked) for name in member_outputs], np.float32)
            fingerprint = ensemble.cue_model.signature.fingerprint if ensemble.cue_model else ""
            sight.ensemble_outputs = EnsembleOutputs(
                member_outputs, weights, sight.masked, sight.crop, face, fingerprint
            )

    def _read_attributes(self, sight: Sight, logits: Floats) -> None:
        threshold = -EYES_HIDDEN_HYSTERESIS if self._eyes_hidden else EYES_HIDDEN_HYSTERESIS
        smoothed_logit = self._eyes_hidden_logit.update(sight.t, logits.item(_EYES_HIDDEN_COLUMN))
        sight.eyes_hidden = self._eyes_hidden = smoothed_logit > threshold
        sight.blendshapes = BlendshapeView(logits, shows_eyes=not sight.eyes_hidden, shows_mouth="mouth" in sight.shows)

    def _fuse_cue_outputs(self, face: ModelOutput, eye: ModelOutput, masked: bool) -> ModelOutput:
        assert face.movements is not None
        weight = self.ensemble.get_seen_weight(masked)
        logits = (face.logits + weight * eye.logits) / (1 + weight)
        return ModelOutput(logits, None, self._movement_fusion.update(face.movements, eye.movements))

    def _run_custom_model(self, model: CustomModel, sight: Sight) -> ModelOutput | None:
        if "face" not in sight.shows:
            return None
        try:
            return parse_custom_scores(model(sight))
        except Exception as error:
            base.report_plugin_error(model, error, self._warnings)
            return None

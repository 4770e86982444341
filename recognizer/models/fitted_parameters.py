"""The parameters in a model directory's `constants.json`. `recognizer.training.calibration` fits them."""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter

from recognizer.arrays import Floats
from recognizer.emotions import EMOTIONS
from recognizer.errors import InputError
from recognizer.text import read_text

VERSION = 3
type _Positive = Annotated[float, Field(gt=0)]


@dataclass(frozen=True)
class LogitCalibration:
    """One emotion model's temperature and class prior. The defaults change nothing."""

    temperature: _Positive = 1.0
    logit_bias: Annotated[tuple[float, ...], Field(min_length=len(EMOTIONS), max_length=len(EMOTIONS))] = (0.0,) * 7
    """The log of the class prior, relative to the one that the model learned, in the order of `EMOTIONS`."""

    @cached_property
    def _bias_array(self) -> Floats:
        return np.array(self.logit_bias, np.float32)

    def apply(self, logits: Floats) -> Floats:
        """Return calibrated logits for [7] or [N, 7] `logits`."""
        calibrated: Floats = logits / self.temperature + self._bias_array
        return calibrated


@dataclass(frozen=True, slots=True)
class CueThresholds:
    """Maps a signal whose neutral level differs between people to a cue. All values are in the signal's units."""

    population_baseline: float
    """Where the cue is 0 until the person's own baseline is known."""
    population_threshold: float
    """Where the cue is 0.5 until then."""
    margin: _Positive
    """How far above a person's own baseline the cue is 0.5."""
    min_baseline: float
    max_baseline: float
    """The bounds of an estimated baseline."""
    pose_slope: float
    """The largest rise of the signal that one degree of head rotation can explain."""


@dataclass(frozen=True, slots=True)
class EyeCueParameters:
    """The parameters of the cues and gestures that need only an eye."""

    upset_frown_weight: float
    """The weight of the frown's logit in the signal of `upset`, where the log-odds of the negative emotions have 1."""
    upset: CueThresholds
    frown: CueThresholds
    brow_raise: CueThresholds
    eyes_closed_threshold: _Positive
    """The movement at which `eyes_closed` is 0.5, with a level head."""
    eyes_closed_pitch_slope: float
    """Its increase for each degree of downward pitch: seen from above, lowered eyelids look shut."""
    min_blink_amplitude: _Positive
    """The smallest rise of the `eyes_closed` movement that is a blink."""


@dataclass(frozen=True, slots=True)
class FittedParameters:
    """Everything that is fitted on validation data for one set of models."""

    detection_threshold: float
    """The sum of the proposal and refinement logits that a new face needs."""
    max_head_angle: _Positive
    """The yaw or pitch, in degrees, above which a face is unreadable."""
    min_contrast: _Positive
    """The standard deviation of a crop's gray levels below which a face is unreadable."""
    face: LogitCalibration
    seen: LogitCalibration
    seen_weight_unmasked: float
    seen_weight_masked: float
    """SEEN's weight in the fused logits, where the face CNN's is 1."""
    seen_movement_weight: float
    """SEEN's fraction of the fused eye movements."""
    smile_threshold: _Positive
    mouth_open_threshold: _Positive
    """The movement at which each of these cues is 0.5."""
    min_lip_amplitude: _Positive
    """The smallest oscillation of the lips that counts as speech."""
    face_cues: EyeCueParameters
    """For a whole face."""
    eye_cues: EyeCueParameters
    """For SEEN alone."""

    @classmethod
    def load(cls, path: Path) -> FittedParameters:
        """Read a file of any released version. One that is missing, invalid or newer raises `InputError`."""
        try:
            values = json.loads(read_text(path))
            version = values.pop("version")
            if version <= VERSION:
                return TypeAdapter(cls).validate_python(values if version == VERSION else _migrate_version_2(values))
        except (InputError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"{path} is missing or damaged: a model directory needs it beside the models") from error
        raise InputError(f"{path} was made by a later release: upgrade seen-hci")

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"version": VERSION, **asdict(self)}, indent=2) + "\n", encoding="utf-8")


_MIGRATED_DEGREES_PER_MARGIN = 8
"""Older files have no `pose_slope`. They get one `margin` for this many degrees."""


def _migrate_version_2(values: dict[str, Any]) -> dict[str, Any]:
    """Convert the values of version 2, or of version 1, which lacks the optional keys, to version 3."""
    return {
        "detection_threshold": values["confirmed"],
        "max_head_angle": values["turned"],
        "min_contrast": values["faintest"],
        "face": {"temperature": 1 / values["face_share"], "logit_bias": values["crop_balance"]},
        "seen": {"logit_bias": values.get("eye_balance", [0] * len(EMOTIONS))},
        "seen_weight_unmasked": values["seen_bare"],
        "seen_weight_masked": values["seen_masked"],
        "seen_movement_weight": values.get("seen_moves", 0),
        "smile_threshold": values["smile"],
        "mouth_open_threshold": values["mouth_open"],
        "min_lip_amplitude": values["lips"],
        "face_cues": _migrate_cue_parameters(values),
        "eye_cues": _migrate_cue_parameters(values | values.get("eye_alone", {})),
    }


def _migrate_cue_parameters(values: dict[str, Any]) -> dict[str, Any]:
    thresholds = {
        name: {
            "population_baseline": values[name]["usual"],
            "population_threshold": values[name]["stranger"],
            "margin": values[name]["margin"],
            "min_baseline": values[name]["lowest"],
            "max_baseline": values[name]["always"],
            "pose_slope": values[name]["margin"] / _MIGRATED_DEGREES_PER_MARGIN,
        }
        for name in ("upset", "frown", "brow_raise")
    }
    return thresholds | {
        "upset_frown_weight": values["frown_in_upset"],
        "eyes_closed_threshold": values["eyes_closed"],
        "eyes_closed_pitch_slope": 0,
        "min_blink_amplitude": values["blink"],
    }

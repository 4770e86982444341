"""Fitting all parameters of a model bundle, in the order of their dependencies."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from recognizer.models.fitted_parameters import CueThresholds, EyeCueParameters, FittedParameters, LogitCalibration
from recognizer.models.onnx_model import ModelBundle
from recognizer.training.calibration import cues, detection, emotion
from recognizer.training.calibration.validation_data import ValidationData

_UNFITTED_THRESHOLDS = CueThresholds(0, 0.5, 0.5, 0, 1, 0)
_UNFITTED_CUES = EyeCueParameters(0, _UNFITTED_THRESHOLDS, _UNFITTED_THRESHOLDS, _UNFITTED_THRESHOLDS, 0.5, 0, 0.5)
UNFITTED_PARAMETERS = FittedParameters(
    detection_threshold=0,
    max_head_angle=90,
    min_contrast=1e-3,
    face=LogitCalibration(),
    seen=LogitCalibration(),
    seen_weight_unmasked=0,
    seen_weight_masked=0,
    seen_movement_weight=0,
    smile_threshold=0.5,
    mouth_open_threshold=0.5,
    min_lip_amplitude=0.5,
    face_cues=_UNFITTED_CUES,
    eye_cues=_UNFITTED_CUES,
)
"""Where fitting starts: no face is rejected and no output is adjusted."""


def fit_parameters(data: Path, bundle: ModelBundle, log: Callable[[str], None]) -> FittedParameters:
    """Fit the parameters of `bundle`'s models on the validation splits under `data`, and `log` each one.

    The bundle's own parameters are ignored. A missing dataset raises `InputError`.
    """
    return fit_on_validation_data(ValidationData(data, bundle.with_parameters(UNFITTED_PARAMETERS, "auto")), log)


def fit_on_validation_data(data: ValidationData, log: Callable[[str], None]) -> FittedParameters:
    parameters = UNFITTED_PARAMETERS

    def set_parameter(name: str, value: Any, *, affects_inference: bool = False) -> None:
        nonlocal parameters
        parameters = replace(parameters, **{name: value})
        if affects_inference:
            data.bundle = data.bundle.with_parameters(replace(data.bundle.parameters, **{name: value}))
        log(f"{name}: {value}")

    set_parameter("detection_threshold", detection.fit_detection_threshold(data), affects_inference=True)
    set_parameter("max_head_angle", detection.fit_max_head_angle(data), affects_inference=True)
    set_parameter("min_contrast", detection.fit_min_contrast(data))
    set_parameter("seen_movement_weight", emotion.fit_seen_movement_weight(data), affects_inference=True)
    for name in ("smile", "mouth_open"):
        set_parameter(f"{name}_threshold", cues.fit_movement_threshold(data.fairface, name), affects_inference=True)
    set_parameter("min_lip_amplitude", cues.fit_min_lip_amplitude(data, parameters))
    set_parameter("face", emotion.fit_calibration(data, "face"))
    set_parameter("seen", emotion.fit_calibration(data, "seen"))
    set_parameter("seen_weight_unmasked", emotion.fit_seen_weight([data.fer, data.crema], parameters))
    set_parameter("seen_weight_masked", emotion.fit_seen_weight([data.masked_fer], parameters))
    set_parameter("face_cues", cues.EyeCueFitter(data, parameters, eye_only=False).fit_parameters())
    set_parameter("eye_cues", cues.EyeCueFitter(data, parameters, eye_only=True).fit_parameters())
    return parameters

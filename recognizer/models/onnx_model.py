"""Loading and running ONNX model files, singly and as a directory."""

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple, Self

import onnxruntime

from recognizer.arrays import Floats, Image
from recognizer.errors import InputError
from recognizer.models.fitted_parameters import FittedParameters, LogitCalibration

WEIGHTS_DIRECTORY = Path(__file__).parents[1] / "weights"
METADATA_KEY, VERSION = "seen-hci", 3
"""A model's metadata holds JSON under this key: `version`, `kind`, `temperature`, and its network's shape."""
CHECKSUM_PLACEHOLDER = "checksum:--------"
"""Stands in that JSON until the file's CRC-32 is computed. ONNX Runtime does not detect corrupt weights."""


class ModelSignature(NamedTuple):
    """Identifies the weights that a profile was fitted to."""

    fingerprint: str
    """The file's CRC-32. A model that has only gained outputs keeps the original file's, in its metadata."""
    feature_count: int | None
    """None if the model has no feature output."""


class ModelOutput(NamedTuple):
    """The output of an emotion model."""

    logits: Floats
    features: Floats | None = None
    """[views, width]: the last hidden layer, if the model outputs it."""
    movements: Floats | None = None
    """Logits for the leading names of `FACE_ATTRIBUTES`: all, the movements, or for SEEN the eye's movements."""


def embed_checksum(contents: bytes) -> tuple[bytes, str]:
    """Return a model file with its checksum filled in, and the checksum."""
    prefix, marker, suffix = contents.rpartition(b"checksum:")
    checksum = f"{zlib.crc32(prefix + suffix[8:]):08x}"
    return prefix + marker + checksum.encode() + suffix[8:], checksum


class OnnxModel:
    """A model file. It runs on the calling thread only: spinning worker threads cost more CPU than they save."""

    def __init__(self, path: str | Path, kind: str | None = None) -> None:
        if not Path(path).is_file():
            raise InputError(f"no model at {path}: give auto, face, seen, or the path of an .onnx file")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = False  # each model's arena would retain its peak allocation
        try:
            self._session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
            metadata = self._session.get_modelmeta().custom_metadata_map
            self.metadata: dict[str, Any] = json.loads(metadata.get(METADATA_KEY, "{}"))
        except Exception as error:  # ONNX Runtime's errors share no base class
            if "NOT_IMPLEMENTED" in str(error):
                fix = "upgrade onnxruntime, or make the file again from its checkpoint with `hci convert`"
                raise InputError(f"{path} uses what ONNX Runtime {onnxruntime.__version__} lacks: {fix}") from error
            raise InputError(f"{path} is damaged, or is not a model made by `hci train` or `hci convert`") from error
        if not self.metadata:
            fix = "wrap it in a function, as under 'Your own emotion model' in docs/recognizer.md"
            raise InputError(f"{path} does not say what its outputs mean, as `hci convert` would: {fix}")
        if self.metadata["version"] > VERSION:
            raise InputError(f"{path} was made by a later release: upgrade seen-hci")
        expected_contents, checksum = embed_checksum(contents := Path(path).read_bytes())
        if expected_contents != contents:
            raise InputError(f"{path} is damaged: its checksum is wrong")
        self._path = path
        self.require_kind(kind or self.metadata["kind"])
        self._inputs = [argument.name for argument in self._session.get_inputs()]
        self._outputs = [output.name for output in self._session.get_outputs()]
        feature_count = self._session.get_outputs()[1].shape[-1] if self._outputs[1:] else None
        self.attribute_count: int = self._session.get_outputs()[2].shape[-1] if self._outputs[2:] else 0
        self.signature = ModelSignature(self.metadata.get("fingerprint", checksum), feature_count)

    def require_kind(self, kind: str) -> Self:
        if kind != self.metadata["kind"]:
            raise InputError(f"{self._path} is a {self.metadata['kind']} model, but a {kind} model is needed here")
        return self

    def run(self, *inputs: Image) -> Floats:
        """Return the model's output for uint8 inputs."""
        return self._run(inputs)[0]

    def compute_logits(self, *inputs: Image) -> Floats:
        """Return an emotion model's logits, divided by the temperature in its metadata."""
        return self.infer(*inputs).logits

    def infer(self, *inputs: Image) -> ModelOutput:
        """As `compute_logits`, with the features and any movements."""
        logits, *other_outputs = self._run(inputs)
        return ModelOutput(logits / self.metadata.get("temperature", 1.0), *other_outputs)

    def _run(self, inputs: tuple[Image, ...]) -> list[Floats]:
        outputs: list[Floats] = self._session.run(self._outputs, dict(zip(self._inputs, inputs, strict=True)))
        return outputs


class ModelBundle:
    """A directory of the five models and their fitted parameters. Each model is loaded on first use."""

    def __init__(
        self,
        directory: Path,
        parameters: FittedParameters,
        models: dict[str, OnnxModel] | None = None,
        choice: str = "auto",
    ) -> None:
        self.directory, self.parameters, self.choice = directory, parameters, choice
        """`choice` selects the emotion models: `auto`, `face` or `seen`."""
        self._models = {} if models is None else models

    @classmethod
    def load(cls, directory: Path) -> ModelBundle:
        return cls(directory, FittedParameters.load(directory / "constants.json"))

    def with_parameters(self, parameters: FittedParameters, choice: str | None = None) -> ModelBundle:
        """Return the same models with other `parameters`, and optionally another `choice`."""
        return ModelBundle(self.directory, parameters, self._models, choice or self.choice)

    def get_model(self, kind: str) -> OnnxModel:
        if kind not in self._models:
            self._models[kind] = OnnxModel(self.directory / f"{kind}.onnx", kind)
        return self._models[kind]

    def get_calibration(self, model: OnnxModel) -> LogitCalibration:
        """Return the fitted calibration if `model` has this bundle's weights, and otherwise the identity."""
        kind = model.metadata["kind"]
        if model.signature != self.get_model(kind).signature:
            return LogitCalibration()
        return self.parameters.seen if kind == "seen" else self.parameters.face


DEFAULT_BUNDLE = ModelBundle.load(WEIGHTS_DIRECTORY)


def load_default_model(kind: str) -> OnnxModel:
    """Return the bundled model of this `kind`."""
    return DEFAULT_BUNDLE.get_model(kind)

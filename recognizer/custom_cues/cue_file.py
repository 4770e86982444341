"""The file that `hci train-cues` writes. Loading it imports neither ONNX Runtime nor OpenCV."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from recognizer.emotions import EMOTIONS
from recognizer.models.output_layout import FACE_ATTRIBUTES
from recognizer.profiles.storage import BoundedFloat, StoredModel, VersionedFile

if TYPE_CHECKING:
    from recognizer.custom_cues.analyzer import CustomCueAnalyzer

MAX_CUE_COUNT = 12


class CueClassifier(StoredModel):
    """A linear classifier of `inputs - neutral`. `weights`, `bias` and `directions` have one entry per cue."""

    neutral: Annotated[list[BoundedFloat], Field(min_length=1)]
    """The mean input of the neutral examples."""
    weights: list[list[BoundedFloat]]
    bias: list[BoundedFloat]
    """With `weights`, gives each cue's logit. The logit of neutral is 0."""
    directions: list[list[BoundedFloat]]
    """The unit vector from `neutral` to the mean input of each cue."""

    def has_shape(self, cue_count: int, input_count: int) -> bool:
        rows = (self.neutral, *self.weights, *self.directions)
        cue_counts = {len(self.weights), len(self.bias), len(self.directions)}
        return cue_counts == {cue_count} and all(len(row) == input_count for row in rows)


class CustomCueFile(VersionedFile):
    latest_version = 1
    description = "cue file"
    command = "hci train-cues"

    format: Literal["seen-hci cue file"]
    names: Annotated[list[str], Field(min_length=1, max_length=MAX_CUE_COUNT)]
    fingerprint: str
    features: CueClassifier
    """Takes the hidden features of the face CNN with that fingerprint."""
    attribute_names: list[str]
    attributes: CueClassifier
    """Takes those movements and blendshapes, and the emotion logits. They mean the same with any weights."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if not (
            len(set(self.names)) == len(self.names)
            and set(self.attribute_names) <= set(FACE_ATTRIBUTES)
            and self.features.has_shape(len(self.names), len(self.features.neutral))
            and self.attributes.has_shape(len(self.names), len(self.attribute_names) + len(EMOTIONS))
        ):
            raise ValueError("the classifiers do not match the names")
        return self


class CustomCues:
    """The analyzer factory for one cue file."""

    needs = "mouth"

    def __init__(self, file: CustomCueFile, name: str) -> None:
        self._file, self.__name__ = file, name
        self.cues = dict.fromkeys(file.names, "Resembles the examples given to `hci train-cues`.")

    def __call__(self) -> CustomCueAnalyzer:
        from recognizer.custom_cues.analyzer import CustomCueAnalyzer

        return CustomCueAnalyzer(self._file)


def load_custom_cues(path: Path) -> CustomCues:
    """Raise `InputError` if the file is missing, invalid, or of a later version."""
    return CustomCues(CustomCueFile.load(path), str(path))

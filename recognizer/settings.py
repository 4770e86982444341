"""The recognizer's settings."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, ValidationInfo, field_validator

Mode = Literal["emotion", "presence-only", "by-consent"]
Smoothing = Literal["mean", "vote"]
Rectangle = tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt]


class Settings(BaseModel):
    """Everything about a recognizer but its model. Rectangles are x, y, width, height in the upright image.

    An unknown name or a bad value raises pydantic's `ValidationError`, which is a `ValueError`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    window: Annotated[float, Field(gt=0, le=60)] = 0.6
    """Seconds over which scores are smoothed."""
    smoothing: Smoothing = "mean"
    """Average the scores over that time, or take a majority vote."""
    mode: Mode = "emotion"
    """Whose emotion is computed: everyone's, nobody's, or that of the one person who has consented."""
    region: Rectangle | None = None
    """Only faces whose center is in this rectangle are tracked."""
    eye: Rectangle | None = None
    """Read this fixed rectangle as a close-up eye, with no face detection."""
    rotate: Annotated[float, Field(ge=-360, le=360)] = 0
    """Degrees by which to turn each frame clockwise to make it upright."""
    profile: Path | None = None
    """A personal profile made by `hci enroll`, applied to the primary person."""
    single_user: bool = False
    """Whoever is primary is always person 1, whose baseline survives an absence. Not with `by-consent`."""
    blendshapes: bool = False
    """Add `blendshapes` to each reading."""
    custom_cues: Path | None = None
    """A file made by `hci train-cues`. Its cues are added to each reading."""

    @field_validator("single_user")
    @classmethod
    def _reject_single_user_by_consent(cls, single_user: bool, info: ValidationInfo) -> bool:
        if single_user and info.data.get("mode") == "by-consent":
            raise ValueError("it cannot be combined with by-consent, under which a person who leaves is forgotten")
        return single_user

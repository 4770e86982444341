"""The profile file, which holds linear classifiers and no image, and its application to the networks' outputs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from recognizer.arrays import Floats
from recognizer.emotions import EMOTIONS, Emotion
from recognizer.errors import InputError
from recognizer.models.fusion import EnsembleOutputs, NetworkName, fuse_logits
from recognizer.models.onnx_model import ModelOutput, ModelSignature
from recognizer.profiles.feature_maps import load_feature_map
from recognizer.profiles.storage import BoundedFloat, StoredModel, VersionedFile
from recognizer.profiles.verification import (
    IdentitySubspace,
    IdentityVerifier,
    NeutralAgreementVerifier,
)

MAX_OWNER_BYTES = 20_000
NETWORK_TITLES: dict[NetworkName, str] = {"face": "the face CNN", "seen": "SEEN"}
MIN_PERSONAL_WEIGHT = 0.45
"""The minimum fusion weight of a network whose weights were enrolled. SEEN's usual weight is for unknown people."""
MAPPED_FEATURE_FRACTION = 0.3
"""With other weights, the feature discriminant's fraction of the logits. Its mapped inputs are only approximate."""

EmotionRow = Annotated[list[BoundedFloat], Field(min_length=len(EMOTIONS), max_length=len(EMOTIONS))]


class Discriminant(StoredModel):
    """Personal logits are `inputs @ weights + bias + general * logits`, in the order of the emotions."""

    weights: list[EmotionRow]
    bias: EmotionRow
    general: Annotated[float, Field(ge=0, le=1)]


class ProfilePart(StoredModel):
    """The discriminants that were fitted to one network's outputs."""

    fingerprint: str
    features: Discriminant | None
    """Takes the hidden features of the weights with that fingerprint."""
    scores: Discriminant
    """Takes the seven logits, so it works with any weights."""


class Profile(VersionedFile):
    """Version 2 added `untaught`."""

    latest_version = 2
    description = "profile"
    command = "hci enroll"

    format: Literal["seen-hci profile"]
    parts: Annotated[dict[NetworkName, ProfilePart], Field(min_length=1)]
    owner: Annotated[bytes, Field(max_length=MAX_OWNER_BYTES)] = b""
    """The components that verify the owner's identity. Release 0.1.0 stored none."""
    untaught: dict[Emotion, BoundedFloat] = Field(default_factory=dict, max_length=len(EMOTIONS) - 1)
    """The logit bias of each emotion that was not enrolled."""

    @classmethod
    def create(
        cls, parts: dict[NetworkName, ProfilePart], owner: bytes = b"", untaught: dict[Emotion, float] | None = None
    ) -> Self:
        return cls(
            format="seen-hci profile", version=cls.latest_version, parts=parts, owner=owner, untaught=untaught or {}
        )


def get_discriminant_inputs(output: ModelOutput, uses_features: bool) -> Floats:
    """Return the features averaged over their views, or else the centered logits."""
    logits, features = output.logits, output.features
    if not uses_features or features is None:
        return np.asarray(logits - logits.mean())
    inputs: Floats = features[0] if len(features) == 1 else features.sum(0) / len(features)
    return inputs


def is_personalizable(network: str, outputs: EnsembleOutputs) -> bool:
    """Return whether a profile applies to this network's output. A mask shifts all of the face CNN's features."""
    return network in outputs.outputs and not (outputs.masked and network == "face")


class _PersonalHead(NamedTuple):
    """Personal logits, as an affine function of one network's features and logits."""

    feature_weights: Floats | None
    logit_weights: Floats
    bias: Floats

    def compute_logits(self, output: ModelOutput) -> Floats:
        logits: Floats = output.logits @ self.logit_weights + self.bias
        if self.feature_weights is not None:
            logits += get_discriminant_inputs(output, uses_features=True) @ self.feature_weights
        return logits


def _build_head(part: ProfilePart, signature: ModelSignature) -> _PersonalHead:
    """Return the most accurate classifier that `part` offers for the loaded weights.

    Raise `ValueError` if a discriminant has the wrong number of inputs.
    """
    identity = np.eye(len(EMOTIONS), dtype=np.float32)
    score_weights = (identity - 1 / len(EMOTIONS)) @ np.array(part.scores.weights, np.float32)
    score_bias = np.array(part.scores.bias, np.float32)
    if part.features:
        weights, bias = np.array(part.features.weights, np.float32), np.array(part.features.bias, np.float32)
        general_weights = part.features.general * identity
        if part.fingerprint == signature.fingerprint:
            if len(weights) != signature.feature_count:
                raise ValueError(f"{len(weights)} feature weights, expected {signature.feature_count}")
            return _PersonalHead(weights, general_weights, bias)
        if (feature_map := load_feature_map(signature.fingerprint, part.fingerprint)) is not None:
            mapped, score_fraction = MAPPED_FEATURE_FRACTION * feature_map @ weights, 1 - MAPPED_FEATURE_FRACTION
            blended_bias = mapped[-1] + MAPPED_FEATURE_FRACTION * bias + score_fraction * score_bias
            return _PersonalHead(mapped[:-1], score_fraction * score_weights + general_weights, blended_bias)
    return _PersonalHead(None, score_weights + part.scores.general * identity, score_bias)


class PersonalClassifier:
    """A profile, bound to the loaded networks. `name` identifies it in warnings and errors."""

    def __init__(
        self, profile: Profile, signatures: Mapping[NetworkName, ModelSignature], name: str = "the profile"
    ) -> None:
        parts = {network: part for network, part in profile.parts.items() if network in signatures}
        self._enrolled_networks = {name for name in parts if parts[name].fingerprint == signatures[name].fingerprint}
        is_outdated = len(self._enrolled_networks) < len(parts)
        try:
            self._heads: dict[str, _PersonalHead] = {
                network: _build_head(part, signatures[network]) for network, part in parts.items()
            }
            self._owner = IdentitySubspace(profile.owner) if profile.owner and parts else None
        except ValueError:
            raise InputError(f"{name} is damaged: run `hci enroll` again") from None
        self._needs_neutral_agreement = is_outdated and not self._owner
        untaught = profile.untaught if parts else {}
        self._is_enrolled = np.array([emotion not in untaught for emotion in EMOTIONS]) if untaught else None
        self._unenrolled_bias = np.array([untaught.get(emotion, 0) for emotion in EMOTIONS], np.float32)
        self.warnings: list[str] = []
        if not parts:
            networks = " and ".join(NETWORK_TITLES[network] for network in profile.parts)
            self.warnings.append(f"{name} has no effect, as it was made for {networks} alone: run `hci enroll` again")
        elif is_outdated:
            self.warnings.append(f"{name} was made with other weights, so it helps less: run `hci enroll` again")

    @classmethod
    def load(cls, path: Path, signatures: Mapping[NetworkName, ModelSignature]) -> Self:
        return cls(Profile.load(path), signatures, str(path))

    def create_verifier(self) -> IdentityVerifier | NeutralAgreementVerifier:
        """Return a verifier for one person. With its original weights, a profile with no owner applies to everyone."""
        return NeutralAgreementVerifier() if self._needs_neutral_agreement else IdentityVerifier(self._owner)

    def compute_logits(self, outputs: EnsembleOutputs) -> Floats:
        """Return the [7] personal logits that replace `outputs.logits`."""
        member_logits, weights = [], outputs.weights.copy()
        for index, (network, output) in enumerate(outputs.outputs.items()):
            if network in self._heads and is_personalizable(network, outputs):
                member_logits.append(self._heads[network].compute_logits(output))
                if network in self._enrolled_networks:
                    weights[index] = max(weights[index], MIN_PERSONAL_WEIGHT)
            else:
                member_logits.append(output.logits)
        logits = fuse_logits(member_logits, weights)
        return logits if self._is_enrolled is None else self._add_unenrolled(logits[self._is_enrolled], outputs.logits)

    def _add_unenrolled(self, enrolled_logits: Floats, general_logits: Floats) -> Floats:
        """The general logits give the total probability of the enrolled emotions, and the profile distributes it."""
        logits: Floats = general_logits + self._unenrolled_bias
        enrolled_total = np.logaddexp.reduce(general_logits[self._is_enrolled])
        logits[self._is_enrolled] = enrolled_logits - np.logaddexp.reduce(enrolled_logits) + enrolled_total
        return logits

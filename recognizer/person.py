"""The per-person stages of the pipeline: quality estimation, inference, temporal analysis, and messages."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from recognizer.analyzers.base import Sight
from recognizer.analyzers.chain import AnalyzerChain, AnalyzerConfig, NeutralBaselines
from recognizer.analyzers.inference import PersonInference
from recognizer.detection.quality import QualityEstimator
from recognizer.emotions import Emotion
from recognizer.geometry import Box, CropTransform, clip_box
from recognizer.messages import Gesture, Reading, Unsure
from recognizer.models.fitted_parameters import FittedParameters
from recognizer.preprocessing import PreprocessedFrame
from recognizer.tracking.track import Track


class FaceAnalysis(NamedTuple):
    """The result of one inference step. Each reading repeats it until the next step."""

    unsure: Unsure | None
    emotion: Emotion | None = None
    scores: dict[Emotion, float] | None = None
    cues: Mapping[str, float] = {}
    blendshapes: Mapping[str, float] = {}


def _round_values(values: Mapping[str, float]) -> dict[str, float]:
    return {name: round(value, 3) for name, value in values.items()}


class TrackedPerson:
    def __init__(self, track: Track, parameters: FittedParameters) -> None:
        self.track = track
        self.analyzers: AnalyzerChain | None = None
        self.initial_baselines: NeutralBaselines | None = None
        self.sight: Sight | None = None
        """The last step's observation; None if the face was not visible, or the mode forbids reading it."""
        self.box: Box = (0, 0, 1, 1)
        self._quality = QualityEstimator(parameters)
        self._analysis = FaceAnalysis("not_read")
        self._pending_gestures: list[tuple[str, float]] = []
        self._readable_at = -math.inf

    @property
    def eye(self) -> CropTransform:
        """The eye crop that SEEN reads, or would read."""
        sight, analyzers = self.sight, self.analyzers
        is_selected = sight and sight.primary and "eye" in sight.shows
        selected = analyzers.inference.eye_selector.eye if analyzers and is_selected else None
        return selected.pose if selected else self.track.face.eye

    def prepare_inference(
        self, frame: PreprocessedFrame, config: AnalyzerConfig | None, primary: bool, by_consent: bool
    ) -> tuple[PersonInference, Sight] | None:
        """Return a request for `run_inference`, or None if the face is unreadable or `config` is None.

        With `by_consent`, a track that is not verified is unreadable.
        """
        track, quality, crop = self.track, self._quality, self.track.detection.crop
        if track.is_visible:
            self.box = clip_box(track.face.middle, track.face.box_size, frame.image.shape)
            quality.update(frame.t, track.face, crop, frame.image.shape)
        self.sight = None
        if config is None:
            self.analyzers, self._analysis, self._readable_at = None, FaceAnalysis("not_read"), -math.inf
        elif not track.is_observable(frame.t):
            self._analysis = FaceAnalysis("out_of_sight")
        elif by_consent and not track.is_verified:
            self._analysis = FaceAnalysis(quality.rejection_reason or "out_of_sight")
        else:
            elapsed, regions = frame.t - self._readable_at, quality.visible_regions
            self.sight = Sight(frame, track.face, crop, quality.head, primary, quality.masked, regions, elapsed)
            self.analyzers = self.analyzers or AnalyzerChain(config, track.face.closeup, self.initial_baselines)
            if self.analyzers.inference.needs in regions:
                return self.analyzers.inference, self.sight
        return None

    def analyze(self) -> None:
        """Run the temporal analyzers on this step's `sight`, if there is one."""
        if not ((sight := self.sight) and self.analyzers):
            return
        self.analyzers.analyze_frame(sight)
        if not (rejection_reason := self._quality.rejection_reason):
            self._readable_at = sight.t
        self._pending_gestures = [(name, round(sight.gesture_durations.get(name, 0), 3)) for name in sight.gestures]
        unsure = rejection_reason or (None if sight.emotion else "ambiguous")
        self._analysis = FaceAnalysis(unsure, sight.emotion, sight.scores, _round_values(sight.cues), sight.blendshapes)

    def build_messages(self, t: float, source: str | None, primary: bool, blendshapes: bool) -> list[Reading | Gesture]:
        """Return this frame's reading, and the gestures that have ended since the previous call."""
        analysis, person = self._analysis, self.track.id
        reading = Reading(
            t=t,
            source=source,
            person=person,
            primary=primary,
            box=self.box,
            scores=analysis.scores,
            emotion=analysis.emotion,
            unsure=analysis.unsure,
            masked=self._quality.masked,
            head=self._quality.head if self.track.is_visible else None,
            cues=dict(analysis.cues),
            blendshapes=_round_values(analysis.blendshapes) if blendshapes else None,
        )
        gestures, self._pending_gestures = self._pending_gestures, []
        return [reading, *(Gesture(t=t, source=source, person=person, name=n, duration=d) for n, d in gestures)]
